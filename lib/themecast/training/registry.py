"""The MLflow registry: versions, the `champion` and `challenger` aliases, and the moves.

Unity Catalog allows a model few and short tags, and its search returns none. So the history is a
file in the champion's run, and one tag of the registered model names it.
"""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from uuid import uuid4

from pydantic import TypeAdapter

from themecast.config.training import RegistrySettings
from themecast.digests import fingerprint
from themecast.runtime.files import StoragePath
from themecast.training import pyfunc
from themecast.training.history import Move, Origin, RegistryHistory, Version
from themecast.training.mlflow_store import MlflowStore, if_it_exists

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)

CHAMPION, CHALLENGER = "champion", "challenger"
_HISTORY_TAG, _PENDING = "themecast_history", " pending"


@dataclass(frozen=True)
class _CachedHistory:
    """The history as it was when the embedded database had this digest."""

    digest: str
    history: RegistryHistory


@dataclass(frozen=True)
class _Record:
    """The stored history, and the aliases that were set with it."""

    history: RegistryHistory
    aliases: dict[str, str]


_RECORD, _SNAPSHOT = TypeAdapter(_Record), TypeAdapter(_CachedHistory)


class Registry:
    """One registered model. `folder` holds the embedded store, unless settings name another.

    MLflow takes seconds to import. With the embedded store, reading therefore needs it only
    when the SQLite file has changed since the last read, as when an alias was moved by hand.
    `confirm` is called before each write, and raises if this run may no longer write.
    """

    def __init__(
        self,
        settings: RegistrySettings,
        folder: StoragePath | Path | None,
        confirm: Callable[[], None] = lambda: None,
    ) -> None:
        self._settings, self._name = settings, settings.name
        self._mlflow = MlflowStore(settings, StoragePath.of(folder) if folder else None, confirm)
        self._downloaded: dict[str, dict[str, bytes]] = {}
        self._records: dict[str, _Record] = {}

    @property
    def tracking_uri(self) -> str:
        return self._mlflow.tracking_uri

    def history(self) -> RegistryHistory:
        """The registry as it is now."""
        if not (database := self._mlflow.embedded):
            return self._read_history()
        database.fetch()
        before_move, snapshot = database.digest(), None
        database.follow_move()
        if self._settings.registry_uri:
            return self._read_history()
        if not (digest := database.digest()):
            return RegistryHistory({})
        saved = database.folder / f"{self._name}.snapshot.json"
        with suppress(FileNotFoundError, ValueError):
            snapshot = _SNAPSHOT.validate_json(saved.read_bytes())
        if snapshot and snapshot.digest == digest:
            return snapshot.history
        is_same = snapshot and snapshot.digest == before_move
        history = snapshot.history if snapshot and is_same else self._read_history()
        with suppress(OSError):  # it only saves time, and a reader may have no right to write
            saved.write_bytes(_SNAPSHOT.dump_json(_CachedHistory(digest, history)))
        return history

    def files(self, version: Version) -> dict[str, bytes]:
        """A version's weights and card, as the model saved them."""
        if version.run_id not in self._downloaded:
            title = f"The files of {version}"
            with self._mlflow.artifact(version.run_id, "model", title, part="data") as saved:
                self._downloaded[version.run_id] = pyfunc.read_files(saved)
        return self._downloaded[version.run_id]

    def register(
        self,
        origin: Origin,
        files: Mapping[str, bytes],
        parameters: Mapping[str, Any],
        metrics: Mapping[str, float],
        context: Mapping[str, Any],
    ) -> Version:
        """Log a run with a model that `mlflow.pyfunc` loads, and make it the next version."""
        before = self.history()
        with self._mlflow.writing() as client, tempfile.TemporaryDirectory() as folder:
            if not (version := self._unrecorded(client, before, origin)):
                pyfunc.save(model := Path(folder, "model"), files, context)
                tags = {"model": origin.recipe.model, "as_of": origin.as_of.isoformat()}
                name = " ".join(tags.values())
                run = self._mlflow.log_run(name, tags, parameters, metrics, model.parent)
                if self._registered(client) is None:
                    client.create_registered_model(self._name)
                tags["origin"] = fingerprint(origin)
                source = self._source(run.artifact_uri, model)
                made = client.create_model_version(self._name, source, run.run_id, tags)
                version = Version(str(made.version), run.run_id, origin)
        self._store(replace(before, versions=before.versions | {version.number: version}), {})
        return version

    def record(self, moves: Sequence[Move], challenger: str | None = None) -> RegistryHistory:
        """Add the moves to the record, and point the aliases where they leave them."""
        before = self.history()
        after = replace(before, moves=(*before.moves, *moves))
        aliases = {CHAMPION: [None, *after.line()][-1], CHALLENGER: challenger}
        self._store(after, {alias: number for alias, number in aliases.items() if number})
        return self.history()

    def _source(self, artifact_uri: str, model: Path) -> str:
        """Unity Catalog copies the model. It would delete a folder that a `file:` URI names."""
        is_unity = str(self._settings.effective_registry_uri).startswith("databricks-uc")
        is_ours = urlsplit(artifact_uri).scheme not in ("dbfs", "mlflow-artifacts")
        return str(model) if is_unity and is_ours else f"{artifact_uri}/model"

    def _unrecorded(
        self, client: MlflowClient, history: RegistryHistory, origin: Origin
    ) -> Version | None:
        """The version that a killed run made, and did not get to record."""
        numbers = set(self._version_numbers(client) if self._registered(client) else ())
        for number in sorted(numbers - set(history.versions)):
            found = client.get_model_version(self._name, number)
            is_ours = found.tags.get("origin") == fingerprint(origin)
            if is_ours and self._mlflow.has_run(str(found.run_id)):
                return Version(number, str(found.run_id), origin)
        return None

    def _store(self, history: RegistryHistory, aliases: dict[str, str]) -> None:
        """Setting the tag is the commit. If the aliases then lag, the next reader sets them."""
        name, record = f"history-{uuid4().hex}.json", _Record(history, aliases)
        home = self._home_of(history)
        with self._mlflow.writing() as client, tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(_RECORD.dump_json(record))
            self._mlflow.log_files(home, Path(folder))
            self._records[pointer := f"{home}/{name}"] = record
            if aliases:
                client.set_registered_model_tag(self._name, _HISTORY_TAG, pointer + _PENDING)
            self._settle(client, pointer)

    def _home_of(self, history: RegistryHistory) -> str:
        """The run that keeps the history. With every version deleted, it gets one of its own."""
        latest = max(history.versions.values(), key=lambda v: int(v.number), default=None)
        version = history.champion() or latest or self._mlflow.log_run("history", {}, {}, {})
        return version.run_id

    def _settle(self, client: MlflowClient, pointer: str) -> None:
        for alias, number in self._record(pointer).aliases.items():
            with if_it_exists():
                client.set_registered_model_alias(self._name, alias, number)
        client.set_registered_model_tag(self._name, _HISTORY_TAG, pointer)

    def _record(self, pointer: str) -> _Record:
        if pointer not in self._records:
            run_id, name = pointer.split("/")
            with self._mlflow.artifact(run_id, name, f"The records of {self._name}") as saved:
                self._records[pointer] = _RECORD.validate_json(saved.read_bytes())
        return self._records[pointer]

    def _read_history(self) -> RegistryHistory:
        with self._mlflow.client() as client:
            model = self._registered(client)
            if model is None:
                return RegistryHistory({})
            pointer = model.tags.get(_HISTORY_TAG, "")
            if pointer and not self._mlflow.has_run(pointer.split("/")[0]):
                log.warning("MLflow no longer has the champion's run, so training starts anew.")
                return RegistryHistory({})
            if pointer.endswith(_PENDING):
                self._settle(client, pointer.removesuffix(_PENDING))
                return self._read_history()
            history = self._record(pointer).history if pointer else RegistryHistory({})
            standing = set(self._version_numbers(client))
        versions = {n: version for n, version in history.versions.items() if n in standing}
        alias = str(model.aliases[CHAMPION]) if CHAMPION in model.aliases else None
        return RegistryHistory(versions, history.moves, alias)

    def _version_numbers(self, client: MlflowClient) -> Iterator[str]:
        token = None
        while True:
            page = client.search_model_versions(f"name = '{self._name}'", 1000, page_token=token)
            yield from (str(version.version) for version in page)
            if not (token := page.token):
                return

    def _registered(self, client: MlflowClient) -> Any:
        with if_it_exists():
            return client.get_registered_model(self._name)
        return None
