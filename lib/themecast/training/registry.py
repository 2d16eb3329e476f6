"""The MLflow registry: versions, the `champion` and `challenger` aliases, and the moves.

Unity Catalog allows a model few and short tags, and its search returns none. So the history is a
file in the champion's run, and one tag of the registered model names it.
"""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from pydantic import TypeAdapter

from themecast.atomic import atomic_write
from themecast.config.training import RegistrySettings
from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.training import embedded, pyfunc
from themecast.training.history import Move, Origin, RegistryHistory, Version

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)

CHAMPION, CHALLENGER = "champion", "challenger"
_HISTORY_TAG, _PENDING = "themecast_history", " pending"
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


@dataclass(frozen=True)
class _Snapshot:
    """The history as it was when the embedded store had this digest."""

    digest: str
    history: RegistryHistory


@dataclass(frozen=True)
class _Record:
    """The stored history, and the aliases that were set with it."""

    history: RegistryHistory
    aliases: dict[str, str]


_RECORD, _SNAPSHOT = TypeAdapter(_Record), TypeAdapter(_Snapshot)


class Registry:
    """One registered model. `folder` holds the embedded store, unless settings name another.

    MLflow takes seconds to import. With the embedded store, reading therefore needs it only
    when the SQLite file has changed since the last read, as when an alias was moved by hand.
    """

    def __init__(self, settings: RegistrySettings, folder: Path | None) -> None:
        if not (settings.tracking_uri or folder):
            raise ThemecastError(
                "MLflow's embedded store needs a local `workspace` folder. Set one, or set "
                "`training.registry.tracking_uri` (on Databricks: `databricks`)."
            )
        self._settings, self._name, self._folder = settings, settings.name, folder
        self._embedded = None if settings.tracking_uri or settings.registry_uri else folder
        self.tracking_uri = settings.tracking_uri or embedded.tracking_uri(Path(str(folder)))
        self._registry_uri = settings.effective_registry_uri or self.tracking_uri
        self._downloaded: dict[str, dict[str, bytes]] = {}
        self._records: dict[str, _Record] = {}

    def history(self) -> RegistryHistory:
        """The registry as it is now."""
        if not self._embedded:
            return self._read_history()
        if not (self._embedded / "mlflow.db").exists():
            return RegistryHistory({})
        unmoved, snapshot = embedded.digest(self._embedded), None
        embedded.point_at(self._embedded / "mlflow.db", self._embedded / "runs")
        digest = embedded.digest(self._embedded)
        saved = self._embedded / f"{self._name}.snapshot.json"
        with suppress(FileNotFoundError, ValueError):
            snapshot = _SNAPSHOT.validate_json(saved.read_bytes())
        if snapshot and snapshot.digest == digest:
            return snapshot.history
        history = (
            snapshot.history if snapshot and snapshot.digest == unmoved else self._read_history()
        )
        with atomic_write(saved) as draft:
            draft.write_bytes(_SNAPSHOT.dump_json(_Snapshot(digest, history)))
        return history

    def files(self, version: Version) -> dict[str, bytes]:
        """A version's weights and card, as the model saved them."""
        if version.run_id not in self._downloaded:
            with self._artifact(version.run_id, "model", f"The files of {version}") as saved:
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
        before = self._read_history()
        number, run_id = self._cut_off(before, origin) or self._log(
            origin, files, parameters, metrics, context
        )
        version = Version(number, run_id, origin)
        self._store(replace(before, versions=before.versions | {number: version}), {})
        return version

    def _cut_off(self, history: RegistryHistory, origin: Origin) -> tuple[str, str] | None:
        """The number and run of a version that a killed run made, and did not get to record."""
        with self._mlflow() as client:
            numbers = set(self._version_numbers() if self._registered() else ())
            for number in sorted(numbers - set(history.versions)):
                found = client.get_model_version(self._name, number)
                is_ours = found.tags.get("origin") == fingerprint(origin)
                if is_ours and self._has_run(str(found.run_id)):
                    return number, str(found.run_id)
        return None

    def _log(
        self,
        origin: Origin,
        files: Mapping[str, bytes],
        parameters: Mapping[str, Any],
        metrics: Mapping[str, float],
        context: Mapping[str, Any],
    ) -> tuple[str, str]:
        with self._mlflow() as client, tempfile.TemporaryDirectory() as folder:
            from mlflow.entities import Metric, Param

            tags = {"model": origin.recipe.model, "as_of": origin.as_of.isoformat()}
            run = client.create_run(self._experiment(), tags=tags, run_name=" ".join(tags.values()))
            run_id, started = run.info.run_id, run.info.start_time
            client.log_batch(
                run_id,
                [Metric(name, value, started, 0) for name, value in metrics.items()],
                [Param(name, str(value)) for name, value in _flattened(parameters)],
            )
            pyfunc.save(Path(folder) / "model", files, context)
            client.log_artifacts(run_id, folder)
            client.set_terminated(run_id)
            if self._registered() is None:
                client.create_registered_model(self._name)
            source = f"{run.info.artifact_uri}/model"
            if self._registry_uri.startswith("databricks-uc") and source.startswith("file:"):
                # That client takes a folder named by a URI for its own download, and deletes it.
                source = unquote(urlsplit(source).path)
            tags["origin"] = fingerprint(origin)
            return str(
                client.create_model_version(self._name, source, run_id, tags).version
            ), run_id

    def record(self, moves: Sequence[Move], challenger: str | None = None) -> RegistryHistory:
        """Add the moves to the record, and point the aliases where they leave them."""
        before = self.history()
        after = replace(before, moves=(*before.moves, *moves))
        aliases = {CHAMPION: [None, *after.line()][-1], CHALLENGER: challenger}
        self._store(after, {alias: number for alias, number in aliases.items() if number})
        return self.history()

    def _store(self, history: RegistryHistory, aliases: dict[str, str]) -> None:
        """Setting the tag is the commit. If the aliases then lag, the next reader sets them."""
        name, record = f"history-{uuid4().hex}.json", _Record(history, aliases)
        text = _RECORD.dump_json(record).decode()
        with self._mlflow() as client:
            home = self._home_of(history)
            pointer = f"{home}/{name}"
            if self._embedded:
                # MLflow remembers a run's folder, and would put a copy's file in the original.
                self._saved(home, name).parent.mkdir(parents=True, exist_ok=True)
                self._saved(home, name).write_text(text, "utf-8")
            else:
                client.log_text(home, text, name)
            self._records[pointer] = record
            if aliases:
                client.set_registered_model_tag(self._name, _HISTORY_TAG, pointer + _PENDING)
            self._settle(pointer)

    def _home_of(self, history: RegistryHistory) -> str:
        """The run that keeps the history. With every version deleted, it gets one of its own."""
        latest = max(history.versions.values(), key=lambda v: int(v.number), default=None)
        if version := history.champion() or latest:
            return version.run_id
        run_id = str(self._client.create_run(self._experiment(), run_name="history").info.run_id)
        self._client.set_terminated(run_id)
        return run_id

    def _settle(self, pointer: str) -> None:
        for alias, number in self._record(pointer).aliases.items():
            with _if_it_exists():
                self._client.set_registered_model_alias(self._name, alias, number)
        self._client.set_registered_model_tag(self._name, _HISTORY_TAG, pointer)

    def _record(self, pointer: str) -> _Record:
        if pointer not in self._records:
            run_id, name = pointer.split("/")
            with self._artifact(run_id, name, f"The records of {self._name}") as saved:
                self._records[pointer] = _RECORD.validate_json(saved.read_bytes())
        return self._records[pointer]

    def _read_history(self) -> RegistryHistory:
        with self._mlflow():
            model = self._registered()
            if model is None:
                return RegistryHistory({})
            pointer = model.tags.get(_HISTORY_TAG, "")
            if pointer and not self._has_run(pointer.split("/")[0]):
                log.warning("MLflow no longer has the champion's run, so training starts anew.")
                return RegistryHistory({})
            if pointer.endswith(_PENDING):
                self._settle(pointer.removesuffix(_PENDING))
                return self._read_history()
            history = self._record(pointer).history if pointer else RegistryHistory({})
            standing = set(self._version_numbers())
        versions = {n: version for n, version in history.versions.items() if n in standing}
        alias = str(model.aliases[CHAMPION]) if CHAMPION in model.aliases else None
        return RegistryHistory(versions, history.moves, alias)

    def _version_numbers(self) -> Iterator[str]:
        token = None
        while True:
            named = f"name = '{self._name}'"
            page = self._client.search_model_versions(named, 1000, page_token=token)
            yield from (str(version.version) for version in page)
            if not (token := page.token):
                return

    def _registered(self) -> Any:
        with _if_it_exists():
            return self._client.get_registered_model(self._name)
        return None

    def _has_run(self, run_id: str) -> bool:
        with _if_it_exists():
            return self._client.get_run(run_id) is not None
        return False

    @contextmanager
    def _artifact(self, run_id: str, name: str, title: str) -> Iterator[Path]:
        """A run's file or folder, on this machine until the block ends."""
        if not self._embedded:
            with self._mlflow() as client, tempfile.TemporaryDirectory() as folder:
                yield Path(client.download_artifacts(run_id, name, folder))
        elif (saved := self._saved(run_id, name)).exists():
            yield saved
        else:
            raise ThemecastError(f"{title} are missing from {saved}. Restore them from a backup.")

    def _saved(self, run_id: str, name: str) -> Path:
        return Path(str(self._embedded), "runs", run_id, "artifacts", name)

    def _experiment(self) -> str:
        """The experiment's id. A database has no place for files, so they go to the workspace."""
        name, location = self._settings.experiment, None
        if self._folder and self.tracking_uri.startswith(_DATABASES):
            location = (self._folder / "runs").as_uri()
        # A deleted experiment keeps its name and takes no runs, so they go to a numbered one.
        number, found = 1, self._client.get_experiment_by_name(name)
        while found and found.lifecycle_stage == "deleted":
            number += 1
            name = f"{self._settings.experiment}-{number}"
            found = self._client.get_experiment_by_name(name)
        if found:
            return str(found.experiment_id)
        if number > 1:
            log.warning("The MLflow experiment was deleted, so runs now go to %r.", name)
        return self._client.create_experiment(name, location)

    @cached_property
    def _client(self) -> MlflowClient:
        os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "true")
        if not log.isEnabledFor(logging.DEBUG):
            os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # we word its errors
            os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
            os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        from mlflow import MlflowClient

        if self._folder and not self._settings.tracking_uri:
            embedded.create(self._folder)
        return MlflowClient(self.tracking_uri, self._registry_uri)

    @contextmanager
    def _mlflow(self) -> Iterator[MlflowClient]:
        """The client. A failure names the setting and never the URI, which may hold a password."""
        try:
            yield self._client
        except Exception as error:
            if not type(error).__module__.startswith(("mlflow", "sqlalchemy", "databricks")):
                raise
            place = self._embedded or "`training.registry.tracking_uri`"
            cause = str(error).splitlines()[0]
            raise ThemecastError(
                f"The MLflow store at {place} could not be used. Check that it is reachable "
                f"and writable. MLflow says: {cause}"
            ) from None


@contextmanager
def _if_it_exists() -> Iterator[None]:
    """Leave the block if MLflow does not have what is asked for."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
            raise


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
