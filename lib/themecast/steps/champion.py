"""The workspace's registry: its record of moves, and the model in force on a day."""

from dataclasses import asdict
from datetime import date
from typing import Any, NamedTuple

from themecast.errors import ThemecastError
from themecast.models.base import Card
from themecast.models.files import card_of
from themecast.steps.customers import attribute_versions
from themecast.steps.ingest import labelling
from themecast.training.history import History, Move, Version
from themecast.training.registry import Registry
from themecast.workspace import Workspace
from themecast.workspace.tables.training import MODEL_MOVES


class Champion(NamedTuple):
    """The registry's version number, and the files for `models.files.from_files`."""

    version: str
    files: dict[str, bytes]


def champion(workspace: Workspace, as_of: date) -> Champion:
    """The model that scores a day: the champion in force then, never one trained later."""
    store = ModelStore(workspace)
    version = store.history.champion(as_of)
    if version is None:
        fault = f"There is no champion for {as_of}"
        if later := store.history.champion():
            fault += f": {later} was trained on {later.origin.as_of} and has seen later rows"
        raise ThemecastError(f"{fault}. Run `themecast train --as-of {as_of}`.")
    if misfit := store.misfit(version):
        raise ThemecastError(
            f"The champion, {version}, no longer fits: {misfit}. "
            f"Run `themecast train --as-of {as_of}`, or undo the change."
        )
    return Champion(version.number, store.registry.files(version))


class ModelStore:
    """The registry and its history, in which an alias that was moved by hand is on record."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        folder = workspace.folder / "mlflow" if workspace.folder else None
        self.registry = Registry(workspace.conf.training.registry, folder)
        self.history = history = self.registry.history()
        if history.alias and history.alias not in history.versions:
            raise ThemecastError(
                f"The `champion` alias points at version {history.alias}, which `themecast train` "
                "did not register. Point it at a version that it did, or remove the alias."
            )
        if history.moved_by_hand():
            previous, reason = [None, *history.line()][-1], "the alias was changed in MLflow"
            self.record([Move(self.present(), "manual", history.alias, previous, reason)])

    def present(self) -> date:
        """The latest day that was scored or trained for. A change by hand holds from that day."""
        days = [self._workspace.runs.last_day("score"), self.history.last_day()]
        days += [version.origin.as_of for version in self.history.versions.values()]
        return max(day for day in days if day)

    def record(self, moves: list[Move], challenger: str | None = None) -> None:
        self.history = self.registry.record(moves, challenger)
        self.publish()

    def publish(self) -> None:
        """Bring `model_moves` up to date with the registry."""
        rows = _move_rows(self.history)
        if self._workspace.collect(MODEL_MOVES).sort_by("move").to_pylist() != rows:
            self._workspace.overwrite(MODEL_MOVES, MODEL_MOVES.rows(rows))

    def basis(self) -> dict[str, Any]:
        """The settings that give a model's themes and probabilities their meaning."""
        conf = self._workspace.conf
        return {
            "themes": labelling(self._workspace),
            "sensitive_themes": sorted(conf.sensitive_themes),
            "models.window_days": conf.models.window_days,
        }

    def misfit(self, version: Version) -> str | None:
        """Why a version cannot score under today's settings, if it cannot."""
        for setting, value in self.basis().items():
            if version.origin.basis.get(setting) != value:
                return f"`{setting}` has changed since it was trained"
        return self._missing_input(card_of(self.registry.files(version)))

    def _missing_input(self, card: Card) -> str | None:
        declared = self._workspace.conf.features
        retention, definitions = declared.retention(), declared.definitions()
        if card.name == "transformer" and card.retention.length > retention.length:
            return f"it reads {card.retention.length} purchases, and `features` keeps fewer"
        for used in card.definitions:
            if not retention.covers(used) or (used.function and used not in definitions):
                return f"it reads the feature {used.name!r}, which `features` no longer gives"
        if card.attributes:
            versions = attribute_versions(self._workspace)
            given = dict(versions.dtypes) if versions is not None else {}
            for attribute in card.attributes:
                if given.get(attribute.name) != ("string" if attribute.levels else "double"):
                    return f"it reads the attribute {attribute.name!r}, which `customers` lacks"
        return None


def _move_rows(history: History) -> list[dict[str, Any]]:
    models = {number: version.origin.recipe.model for number, version in history.versions.items()}
    return [
        asdict(move) | {"move": number, "model": models.get(move.version or "")}
        for number, move in enumerate(history.moves, 1)
    ]
