"""MLflow's tracking store: the client, the experiment, and runs with their files."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from themecast.config.training import RegistrySettings
from themecast.errors import ThemecastError, outages_named
from themecast.runtime.files import StoragePath
from themecast.training.embedded import EmbeddedDatabase, mlflow_uri

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)

_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_MODEL_MARK = "MLmodel"
"""Copied last, so that a model's folder that has it is whole."""


class MlflowStore:
    """Runs keep their files in `folder`, unless a server has a place that all drivers reach.

    We read and write the files in `folder` ourselves: MLflow would need further packages and
    credentials for each storage, and remembers the path of a workspace that was since copied.
    """

    def __init__(
        self, settings: RegistrySettings, folder: StoragePath | None, confirm: Callable[[], None]
    ) -> None:
        if not (settings.tracking_uri or folder):
            raise ThemecastError(
                "MLflow's embedded store needs a `workspace`. Set one, or set "
                "`training.registry.tracking_uri` (on Databricks: `databricks`)."
            )
        self._settings, self._folder, self._confirm = settings, folder, confirm
        self.embedded = (
            EmbeddedDatabase.of(folder) if folder and not settings.tracking_uri else None
        )
        self._clients: dict[str, MlflowClient] = {}

    @property
    def tracking_uri(self) -> str:
        return self.embedded.uri if self.embedded else str(self._settings.tracking_uri)

    @contextmanager
    def client(self) -> Iterator[MlflowClient]:
        """A failure names the setting and never the URI, which may hold a password."""
        with outages_named():
            try:
                yield self._connect()
            except Exception as error:
                if not type(error).__module__.startswith(("mlflow", "sqlalchemy", "databricks")):
                    raise
                place = self._folder if self.embedded else "`training.registry.tracking_uri`"
                cause = str(error).splitlines()[0]
                raise ThemecastError(
                    f"The MLflow store at {place} could not be used. Check that it is reachable "
                    f"and writable. MLflow says: {cause}"
                ) from None

    @contextmanager
    def writing(self) -> Iterator[MlflowClient]:
        """The client, for the run that holds the workspace."""
        self._confirm()
        with self.client() as client:
            yield client
        if self.embedded:
            self._confirm()
            self.embedded.store()

    def log_run(
        self,
        name: str,
        tags: Mapping[str, str],
        parameters: Mapping[str, Any],
        metrics: Mapping[str, float],
        files: Path | None = None,
    ) -> Any:
        """Make a finished run, with all that is in the folder `files`. Returns its RunInfo."""
        with self.writing() as client:
            from mlflow.entities import Metric, Param

            run = client.create_run(self._experiment(client), tags=dict(tags), run_name=name).info
            client.log_batch(
                run.run_id,
                [Metric(key, value, run.start_time, 0) for key, value in metrics.items()],
                [Param(key, str(value)) for key, value in _flattened(parameters)],
            )
            if files:
                self.log_files(run.run_id, files)
            client.set_terminated(run.run_id)
            return run

    def log_files(self, run_id: str, files: Path) -> None:
        """Add all that is in a folder to a run's files."""
        if self._is_kept_here(run_id):
            _copy(StoragePath.of(files), self._files_of(run_id))
        else:
            with self.client() as client:
                client.log_artifacts(run_id, str(files))

    def has_run(self, run_id: str) -> bool:
        with self.client() as client, if_it_exists():
            return client.get_run(run_id) is not None
        return False

    @contextmanager
    def artifact(self, run_id: str, name: str, title: str, part: str = "") -> Iterator[Path]:
        """A run's file or model, here until the block ends. Of a model, `part` may be enough."""
        kept = self._files_of(run_id) / name if self._folder else None
        wanted = f"{name}/{part}".rstrip("/")
        with tempfile.TemporaryDirectory() as folder:
            if kept and (kept.info().is_file or (kept / _MODEL_MARK).exists()):
                if not kept.local:
                    _copy(self._files_of(run_id) / wanted, StoragePath.of(folder) / wanted)
                yield kept.local or Path(folder, name)
                return
            if self.embedded:
                raise ThemecastError(
                    f"{title} are missing from {kept}. Restore them from a backup."
                )
            with self.client() as client:
                if kept and self._is_kept_here(run_id):  # so far only this driver's disk has it
                    _copy(StoragePath.of(client.download_artifacts(run_id, name, folder)), kept)
                else:
                    client.download_artifacts(run_id, wanted, folder)
            yield Path(folder, name)

    def _files_of(self, run_id: str) -> StoragePath:
        assert self._folder
        return self._folder / "runs" / run_id / "artifacts"

    def _is_kept_here(self, run_id: str) -> bool:
        if self.embedded or not self._folder:
            return bool(self.embedded)
        with self.client() as client:
            place = client.get_run(run_id).info.artifact_uri
        return place == mlflow_uri(self._files_of(run_id)) or self._is_drivers_own(place)

    def _is_drivers_own(self, place: str) -> bool:
        """Whether a place is on one machine's disk, while the workspace is not."""
        is_shared = self._folder and not self._folder.local
        return bool(is_shared) and urlsplit(place).scheme in ("", "file")

    def _experiment(self, client: MlflowClient) -> str:
        """The experiment's id. One that cannot take our runs gives way to a numbered one."""
        first = name = self._settings.experiment
        number = 1
        while found := client.get_experiment_by_name(name):
            is_deleted = found.lifecycle_stage == "deleted"
            if not (is_deleted or self._is_drivers_own(found.artifact_location)):
                return str(found.experiment_id)
            fault = "was deleted" if is_deleted else "keeps its files on one machine's disk"
            number += 1
            name = f"{first}-{number}"
        if number > 1:
            log.warning("The MLflow experiment %s, so runs now go to %r.", fault, name)
        return client.create_experiment(name, self._place_for_runs())

    def _place_for_runs(self) -> str | None:
        """Left to itself, a database would use `mlruns` in the driver's working directory."""
        uri = self.tracking_uri
        if self._folder:
            is_ours = uri.startswith(_DATABASES) or (uri[:4] == "http" and not self._folder.local)
            return mlflow_uri(self._folder / "runs") if is_ours else None
        if uri.startswith("sqlite:///"):
            return Path(uri.removeprefix("sqlite:///")).absolute().with_name("mlruns").as_uri()
        if uri.startswith(_DATABASES):
            raise ThemecastError(
                "A database holds no files, so the models need a place. Set `workspace` to a "
                "folder or URI that every run reaches; `schema` still says where tables go."
            )
        return None

    def _connect(self) -> MlflowClient:
        if (uri := self.tracking_uri) not in self._clients:
            os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "true")
            os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "4")  # half a minute
            if not log.isEnabledFor(logging.DEBUG):
                os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")  # we word its errors
                os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
                os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
            from mlflow import MlflowClient

            if self.embedded:
                self.embedded.create()
            self._clients[uri] = MlflowClient(uri, self._settings.effective_registry_uri or uri)
        return self._clients[uri]


@contextmanager
def if_it_exists() -> Iterator[None]:
    """Leave the block if MLflow does not have what is asked for."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
            raise


def _copy(source: StoragePath, target: StoragePath) -> None:
    """A file, or all that is in a folder."""
    if source.info().is_file:
        target.write_bytes(source.read_bytes())
        return
    for file in sorted(source.files(recursive=True), key=lambda file: file.name == _MODEL_MARK):
        (target / file.relative_to(source)).write_bytes(file.read_bytes())


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
