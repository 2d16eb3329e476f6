"""The MLflow registry: versions, the `champion` and `challenger` aliases, and the moves."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from pydantic import TypeAdapter

from themecast.config.training import RegistrySettings
from themecast.errors import ThemecastError
from themecast.training import pyfunc
from themecast.training.history import History, Move, Origin, Version

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION, CHALLENGER = "champion", "challenger"
_ORIGIN_TAG, _MOVES_TAG = "themecast_origin", "themecast_moves_"
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


@dataclass(frozen=True)
class _Snapshot:
    """The history as it was when the embedded store had this digest."""

    digest: str
    history: History


_ORIGIN, _MOVES, _SNAPSHOT = TypeAdapter(Origin), TypeAdapter(list[Move]), TypeAdapter(_Snapshot)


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
        escaped = str(folder).replace("%", "%25").replace("?", "%3F")
        self.tracking_uri = settings.tracking_uri or f"sqlite:///{escaped}/mlflow.db"
        self._registry_uri = settings.registry_uri or self.tracking_uri
        self._downloaded: dict[str, dict[str, bytes]] = {}

    def history(self) -> History:
        """The registry as it is now."""
        if not self._embedded:
            return self._read_history()
        if not (self._embedded / "mlflow.db").exists():
            return History({})
        store = sorted(self._embedded.glob("mlflow.db*"))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in store)).hexdigest()
        saved = self._embedded / f"{self._name}.snapshot.json"
        with suppress(FileNotFoundError, ValueError):
            snapshot = _SNAPSHOT.validate_json(saved.read_bytes())
            if snapshot.digest == digest:
                return snapshot.history
        history = self._read_history()
        draft = saved.with_suffix(f".{uuid4().hex}")
        draft.write_bytes(_SNAPSHOT.dump_json(_Snapshot(digest, history)))
        draft.replace(saved)
        return history

    def files(self, version: Version) -> dict[str, bytes]:
        """A version's weights and card, as the model saved them."""
        if self._embedded:
            saved = self._embedded / "runs" / version.run_id / "artifacts" / "model"
            if not saved.is_dir():
                raise ThemecastError(
                    f"The files of {version} are missing from {saved}. Restore them, or move the "
                    "`champion` alias in MLflow."
                )
            return pyfunc.read_files(saved)
        if version.run_id not in self._downloaded:
            with self._mlflow() as client, tempfile.TemporaryDirectory() as folder:
                copy = client.download_artifacts(version.run_id, "model", folder)
                self._downloaded[version.run_id] = pyfunc.read_files(Path(copy))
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
            tags[_ORIGIN_TAG] = _ORIGIN.dump_json(origin).decode()
            source = f"{run.info.artifact_uri}/model"
            number = client.create_model_version(self._name, source, run_id, tags).version
            return Version(str(number), run_id, origin)

    def record(self, moves: Sequence[Move], challenger: str | None = None) -> History:
        """Point the aliases where these moves leave them, and add the moves to the record."""
        before = self.history()
        line = replace(before, moves=(*before.moves, *moves)).line()
        with self._mlflow() as client:
            for alias, number in {CHAMPION: [None, *line][-1], CHALLENGER: challenger}.items():
                if number:
                    client.set_registered_model_alias(self._name, alias, number)
            # One tag for all the moves, so that a crash records all of them or none.
            tag, text = f"{_MOVES_TAG}{len(before.moves):06d}", _MOVES.dump_json(list(moves))
            client.set_registered_model_tag(self._name, tag, text.decode())
        return self.history()

    def _read_history(self) -> History:
        with self._mlflow() as client:
            model = self._registered()
            if model is None:
                return History({})
            found = client.search_model_versions(f"name = '{self._name}'")
        versions = [
            Version(str(v.version), str(v.run_id), _ORIGIN.validate_json(v.tags[_ORIGIN_TAG]))
            for v in found
            if _ORIGIN_TAG in v.tags
        ]
        batches = (text for tag, text in sorted(model.tags.items()) if tag.startswith(_MOVES_TAG))
        moves = tuple(move for text in batches for move in _MOVES.validate_json(text))
        alias = str(model.aliases[CHAMPION]) if CHAMPION in model.aliases else None
        return History({version.number: version for version in versions}, moves, alias)

    def _registered(self) -> Any:
        from mlflow.exceptions import MlflowException

        try:
            return self._client.get_registered_model(self._name)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise

    def _experiment(self) -> str:
        """The experiment's id. A database has no place for files, so they go to the workspace."""
        name, location = self._settings.experiment, None
        if self._folder and self.tracking_uri.startswith(_DATABASES):
            location = (self._folder / "runs").as_uri()
        found = self._client.get_experiment_by_name(name)
        if self._embedded and found and found.artifact_location != location:
            # The workspace was moved or copied, and an experiment's location cannot change.
            name = f"{name} in {self._embedded}"
            found = self._client.get_experiment_by_name(name)
        return found.experiment_id if found else self._client.create_experiment(name, location)

    @cached_property
    def _client(self) -> MlflowClient:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "true")
        if not logging.getLogger(__name__).isEnabledFor(logging.DEBUG):
            os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
            os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
            os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        from mlflow import MlflowClient

        if self._folder and not self._settings.tracking_uri:
            self._folder.mkdir(parents=True, exist_ok=True)
        return MlflowClient(self.tracking_uri, self._registry_uri)

    @contextmanager
    def _mlflow(self) -> Iterator[MlflowClient]:
        """The client. A failure names the setting and never the URI, which may hold a password."""
        try:
            yield self._client
        except Exception as error:
            if not type(error).__module__.startswith(("mlflow", "sqlalchemy")):
                raise
            place = self._embedded or "`training.registry.tracking_uri`"
            cause = re.sub(r"://[^/\s]*@", "://", str(error).splitlines()[0])
            raise ThemecastError(
                f"The MLflow store at {place} could not be used. Check that it is reachable "
                f"and writable. MLflow says: {cause}"
            ) from None


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
