"""The workspace's own MLflow database: a SQLite file, with the runs' files beside it."""

import hashlib
import os
import re
import sqlite3
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from themecast.runtime.files import StoragePath

PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
"""No call of MLflow's changes these, so its versions are pinned and a test checks the list."""
_FILE = "mlflow.db"


class EmbeddedDatabase:
    """On a disk, SQLite opens the file where it is."""

    def __init__(self, folder: StoragePath) -> None:
        self.folder = folder

    @staticmethod
    def of(folder: StoragePath) -> "EmbeddedDatabase":
        # SQLAlchemy 2.0 has no way to spell a question mark in a path.
        can_open = folder.for_spark.startswith("file:") and "?" not in str(folder)
        return EmbeddedDatabase(folder) if can_open else CopiedDatabase(folder)

    @property
    def _working_folder(self) -> Path:
        return Path(str(self.folder))

    @property
    def uri(self) -> str:
        return _sqlite_uri(self._working_folder)

    def digest(self) -> str | None:
        """Changes whenever the database does. None if there is none yet."""
        if not (self._working_folder / _FILE).exists():
            return None
        files = sorted(self._working_folder.glob(f"{_FILE}*"))
        return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()

    def follow_move(self) -> None:
        """MLflow keeps absolute paths, which are wrong in a moved or copied workspace."""
        point_at(self._working_folder / _FILE, mlflow_uri(self.folder / "runs"))

    def create(self) -> None:
        """Make it appear whole: MLflow cannot open one that was killed while it was set up."""
        from mlflow import MlflowClient

        if not (path := self._working_folder / _FILE).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix="draft-", dir=path.parent) as draft:
                MlflowClient(_sqlite_uri(Path(draft))).search_experiments(max_results=1)
                Path(draft, _FILE).replace(path)

    def fetch(self) -> None:
        """See what other runs have stored. On a disk, SQLite does so by itself."""

    def store(self) -> None:
        """Make the changes last. Likewise."""


class CopiedDatabase(EmbeddedDatabase):
    """SQLite cannot work on object storage, so it gets a copy, which is stored back whole."""

    _fetched: bytes | None = None
    _copies = 0

    @cached_property
    def _temporary(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="themecast-mlflow-")

    @property
    def _working_folder(self) -> Path:
        # MLflow keeps its connections open, so each copy needs a path of its own.
        return Path(self._temporary.name, str(self._copies))

    def digest(self) -> str | None:
        return None if self._fetched is None else hashlib.sha256(self._fetched).hexdigest()

    def fetch(self) -> None:
        stored = self.folder / _FILE
        if stored.exists() and (content := stored.read_bytes()) != self._fetched:
            self._fetched, self._copies = content, self._copies + 1
            self._working_folder.mkdir()
            (self._working_folder / _FILE).write_bytes(content)

    def store(self) -> None:
        with closing(sqlite3.connect(self._working_folder / _FILE)) as database:
            content = database.serialize()
        (self.folder / _FILE).write_bytes(content)
        self._fetched = content


def mlflow_uri(path: StoragePath) -> str:
    """The path as MLflow spells it."""
    return path.local.as_uri() if path.local else re.sub("^s3a:", "s3:", str(path))


def point_at(database: Path, runs_uri: str) -> None:
    """Have every path into a workspace's `mlflow/runs` lead to this one."""
    if not os.access(database, os.W_OK):
        return
    ours = "artifact_location LIKE '%:%/mlflow/runs' AND artifact_location != ?"
    # A damaged database is left for MLflow to refuse.
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(database)) as store, store:
        moved = store.execute(f"SELECT artifact_location FROM experiments WHERE {ours}", [runs_uri])
        for (old,) in moved.fetchall():
            for table, column in PATH_COLUMNS:
                store.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old, "new": runs_uri},
                )


def _sqlite_uri(folder: Path) -> str:
    return f"sqlite:///{folder}/{_FILE}"
