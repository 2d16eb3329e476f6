"""The workspace's registry: its record of moves, and the model in force on a day."""

from collections.abc import Container
from dataclasses import asdict
from datetime import date
from typing import Any, NamedTuple

from themecast.errors import ThemecastError
from themecast.models.files import card_of
from themecast.steps.nights import finished_days
from themecast.steps.sources.outputs import attribute_versions, labelling
from themecast.tables.training import MODEL_MOVES
from themecast.training.history import Move, RegistryHistory, Version
from themecast.training.registry import Registry
from themecast.workspace import Workspace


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
    if incompatibility := store.incompatibility(version):
        raise ThemecastError(
            f"The champion, {version}, no longer fits: {incompatibility}. "
            f"Run `themecast train --as-of {as_of}`, or undo the change."
        )
    return Champion(version.number, store.registry.files(version))


class ModelStore:
    """The registry and its history, in which an alias that was moved by hand is on record.

    This one holds the next-theme models. A subclass holds another kind, under a name of its own.
    """

    SETTINGS, SCORED_BY = "training", "score"
    """The section that lists its candidates, and the step that uses its champion."""
    MOVES, NAME_SUFFIX = MODEL_MOVES, ""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        folder = workspace.root / "mlflow" if workspace.root else None
        settings = workspace.conf.training.registry
        named = settings.model_copy(update={"name": settings.name + self.NAME_SUFFIX})
        self.registry = Registry(named, folder, workspace.confirm_lock)
        self.history = history = self.registry.history()
        if history.alias and history.alias not in history.versions:
            raise ThemecastError(
                f"The `champion` alias points at version {history.alias}, which themecast "
                "did not register. Point it at a version that it did, or remove the alias."
            )
        if history.moved_by_hand():
            previous, reason = [None, *history.line()][-1], "the alias was changed in MLflow"
            self.record([Move(self.present(), "manual", history.alias, previous, reason)])
        elif workspace.is_locked:
            self.publish()  # a run may have been killed between the registry and the table

    def fitting_champion(self, as_of: date) -> Version | None:
        """The day's champion, if it can score under today's settings."""
        version = self.history.champion(as_of)
        return None if version is None or self.incompatibility(version) else version

    def newest(self, models: Container[str], as_of: date) -> Version | None:
        """The champion if it is one of these models, or else the latest of them that fits."""
        for version in (self.history.champion(as_of), *reversed(self.history.judged(as_of))):
            if (
                version
                and version.origin.recipe.model in models
                and not self.incompatibility(version)
            ):
                return version
        return None

    def present(self) -> date:
        """The latest day that was scored or trained for. A change by hand holds from that day."""
        days = [*finished_days(self._workspace, self.SCORED_BY), self.history.last_day()]
        days += [version.origin.as_of for version in self.history.versions.values()]
        return max(day for day in days if day)

    def record(self, moves: list[Move], challenger: str | None = None) -> None:
        with self._workspace.locked():
            self.history = self.registry.record(moves, challenger)
            self.publish()

    def publish(self) -> None:
        """Bring the table of moves up to date with the registry."""
        rows = _move_rows(self.history)
        if self._workspace.collect(self.MOVES).sort_by("move").to_pylist() != rows:
            self._workspace.overwrite(self.MOVES, self.MOVES.rows(rows))

    def basis(self) -> dict[str, Any]:
        """The settings that give a model's themes and probabilities their meaning."""
        conf = self._workspace.conf
        return {
            "themes": labelling(self._workspace),
            "sensitive_themes": sorted(conf.sensitive_themes),
            "models.window_days": conf.models.window_days,
        }

    def incompatibility(self, version: Version) -> str | None:
        """Why a version cannot score under today's settings, if it cannot."""
        for setting, value in self.basis().items():
            if version.origin.basis.get(setting) != value:
                return f"`{setting}` has changed since it was trained"
        return self.missing_input(version)

    def missing_input(self, version: Version) -> str | None:
        card, declared = card_of(self.registry.files(version)), self._workspace.conf.features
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


def _move_rows(history: RegistryHistory) -> list[dict[str, Any]]:
    models = {number: version.origin.recipe.model for number, version in history.versions.items()}
    return [
        asdict(move) | {"move": number, "model": models.get(move.version or "")}
        for number, move in enumerate(history.moves, 1)
    ]
