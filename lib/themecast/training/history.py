"""Which model was champion on which day, worked out from the record of moves."""

from dataclasses import dataclass
from datetime import date
from itertools import takewhile
from typing import Any, Literal


@dataclass(frozen=True)
class ModelRecipe:
    """A kind of model and the settings that decide how it is built."""

    model: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Origin:
    """How a registered version came to be.

    Attributes:
        as_of: The day of its training run. It has seen, in the gate, rows up to that day.
        fitted_before: Its weights have seen no row from this day on.
        basis: The settings that give its inputs and outputs their meaning. Under others it
            must not score.
        data: A digest of the purchases that were known on `as_of`.
    """

    recipe: ModelRecipe
    as_of: date
    fitted_before: date
    basis: dict[str, Any]
    data: str


@dataclass(frozen=True)
class Version:
    """A registered version and the MLflow run that holds its files."""

    number: str
    run_id: str
    origin: Origin

    def __str__(self) -> str:
        return f"version {self.number} ({self.origin.recipe.model})"


@dataclass(frozen=True)
class Move:
    """A gate's verdict or a change of champion, in force from `as_of`.

    Attributes:
        action: `manual` is an alias that someone moved, or removed, in MLflow.
        version: The challenger that was judged, or the version that became champion.
        previous: The champion until then.
        gain: The challenger's lead on the gate's metric.
        inside_gate: Whether that lead, either way, was smaller than the margin. Only each
            training run's best challenger has it.
    """

    as_of: date
    action: Literal["promote", "reject", "rollback", "manual"]
    version: str | None
    previous: str | None
    reason: str
    gain: float | None = None
    inside_gate: bool | None = None


@dataclass(frozen=True)
class RegistryHistory:
    """A registry's versions by number, its moves as recorded, and where `champion` points."""

    versions: dict[str, Version]
    moves: tuple[Move, ...] = ()
    alias: str | None = None

    def line(self, as_of: date = date.max) -> list[str | None]:
        """The champions up to a day, oldest first, without those that were rolled back."""
        line: list[str | None] = []
        for move in self._until(as_of):
            if move.action == "rollback" and move.version in line:
                while line[-1] != move.version:
                    line.pop()
            elif move.action != "reject":
                line.append(move.version)
        return line

    def champion(self, as_of: date = date.max) -> Version | None:
        """The champion in force on a day. It is never one that was trained on a later day."""
        for number in reversed(self.line(as_of)):
            if number is None:
                return None
            if number in self.versions and self.versions[number].origin.as_of <= as_of:
                return self.versions[number]
        return None

    def predecessor(self) -> Version | None:
        """The version that a rollback restores."""
        earlier = (self.versions.get(number or "") for number in reversed(self.line()[:-1]))
        return next((v for v in earlier if v and v.number != self.alias), None)

    def moved_by_hand(self) -> bool:
        """Whether the alias points elsewhere than the recorded moves say."""
        return [None, *self.line()][-1] != self.alias

    def last_day(self) -> date | None:
        """The day of the latest move."""
        return max((move.as_of for move in self.moves), default=None)

    def judged(self, as_of: date) -> list[Version]:
        """The versions that have had a verdict by a day, oldest first."""
        numbers = (move.version for move in self._verdicts(as_of))
        return [self.versions[number] for number in numbers if number in self.versions]

    def inside_gate_in_a_row(self, as_of: date) -> int:
        """How many of the latest challengers landed inside the gate."""
        landed = [m.inside_gate for m in self._verdicts(as_of) if m.inside_gate is not None]
        return len(list(takewhile(bool, reversed(landed))))

    def _verdicts(self, as_of: date) -> list[Move]:
        return [move for move in self._until(as_of) if move.action in ("promote", "reject")]

    def _until(self, as_of: date) -> list[Move]:
        return sorted((m for m in self.moves if m.as_of <= as_of), key=lambda move: move.as_of)
