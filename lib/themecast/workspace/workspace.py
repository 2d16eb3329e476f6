"""The one door through which steps read and write tables."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4
from zoneinfo import ZoneInfo

import pyarrow as pa

from themecast.config.base import is_uri
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.runtime import s3
from themecast.runtime.bucket_files import adopt_day
from themecast.runtime.caching import CachingStore
from themecast.runtime.files import StoragePath, mounted
from themecast.runtime.locks import FolderLock, lock_for
from themecast.runtime.remote import check_server, is_connect
from themecast.runtime.runs import Manifest
from themecast.runtime.stores import Commit, LocalStore, Mode, Store
from themecast.tables import Table
from themecast.tables.ingest import TRANSACTIONS
from themecast.workspace.session import require_catalog, require_spark_4, start_spark

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    DayRows = DataFrame | pa.Table | Path | Sequence[StoragePath]

_WRITER = "writer-"
_SMALL_BYTES = 40_000_000
"""A few million transactions. Below this the JVM's best compiler costs more than it saves."""
_LARGE_BYTES = 250_000_000
_FEW_ROWS = 1_000_000
_USUAL_SHARE = 0.01
"""What a night that builds on the last one asks of the JVM, beside a pass over the history."""


@dataclass
class Lineage:
    """The Delta versions of the tables that a step read and wrote."""

    inputs: dict[str, int] = field(default_factory=dict)
    outputs: dict[str, int] = field(default_factory=dict)


class Workspace:
    """Settings, a Spark session that starts when first needed, and the tables.

    Writes take a DataFrame, or an Arrow table (`Table.rows`) for the few rows that the driver
    holds. They keep the declared columns only, cast and commented.
    """

    def __init__(self, conf: Settings, spark: SparkSession | None = None) -> None:
        self.conf, self._given_spark = conf, spark
        s3.use_settings(self._hadoop_setting)
        place = mounted(conf.workspace or "")
        self.folder = Path(place) if place and not is_uri(place) else None
        """The workspace as a local folder, where it is one."""
        self._lock = lock_for(conf.workspace, conf.catalog_schema, lambda: self.spark)
        if conf.catalog_schema or not self.folder:
            root = conf.catalog_schema or str(conf.workspace).rstrip("/")
            self._store: Store = CachingStore(lambda: self.spark, root, bool(conf.catalog_schema))
        else:
            self._store = LocalStore(lambda: self.spark, str(self.folder))
        self.is_locked = False
        """Whether this run is the one that may write."""
        self.while_locked: dict[str, Any] = {}
        """What steps have read once, kept until the lock is released."""
        self.runs = Manifest(self._store)
        self.incoming_bytes = 0
        """The size of the files that are about to be loaded, which Spark is started to suit."""
        self.reads_history = False
        """Whether all stored transactions are about to be read; likewise."""
        self._server_fits = False
        self._lineages: list[Lineage] = []
        self._scratch: list[StoragePath] = []

    @cached_property
    def root(self) -> StoragePath | None:
        """The workspace, on whatever storage. A catalog may have none."""
        return StoragePath.of(self.conf.workspace) if self.conf.workspace else None

    def _hadoop_setting(self, name: str) -> str | None:
        given = self.conf.spark.get(f"spark.hadoop.{name}")
        if any(key.startswith("spark.hadoop.fs.s3a.") for key in self.conf.spark):
            return None if given is None else str(given)
        conf = self._session.conf
        return conf.get(name, None) or conf.get(f"spark.hadoop.{name}", None)

    @property
    def spark(self) -> SparkSession:
        """The session. A step, unlike a reader of tables, needs a Connect server's workers too."""
        if self._lineages and not self._server_fits and is_connect(self._session):
            check_server(self._session, self.folder)
            self._server_fits = True
        return self._session

    @cached_property
    def _session(self) -> SparkSession:
        # Looking for repeats in a large load shuffles it, at twenty times its size if unpacked.
        packed = {"spark.shuffle.compress": "true"} if self.incoming_bytes > _LARGE_BYTES else {}
        spark = self._given_spark or start_spark(packed | self.conf.spark, small=self._is_small())
        require_spark_4(spark.version)
        if self.conf.catalog_schema and not self._given_spark:
            require_catalog(spark, self.conf.catalog_schema)
        spark.conf.set("spark.sql.session.timeZone", self.conf.timezone)
        return spark

    def start_of(self, day: date) -> datetime:
        """The instant at which a day begins in the configured zone."""
        return datetime.combine(day, time(), ZoneInfo(self.conf.timezone)).astimezone(UTC)

    def partitions(self, load: float) -> int:
        """How many tasks to split a job into that would fill `load` tasks' memory."""
        setting = self.spark.conf.get("spark.sql.shuffle.partitions") or ""
        slots = int(setting) if setting.isdigit() else 200  # Databricks says "auto"
        return ceil(load / slots) * slots if load > slots else max(1, min(slots, ceil(load * 20)))

    def exists(self, table: Table) -> bool:
        return self._store.exists(table)

    def sql_name(self, table: Table) -> str:
        """The table's quoted name, for SQL. After a MERGE or DELETE, call `wrote`."""
        return self._store.name_to_change(table)

    def local_path(self, table: Table, *, to_read: bool = False) -> str | None:
        """The table's folder, if it is a local one. To be read, it must exist too."""
        if isinstance(self._store, LocalStore) and (not to_read or self._note_read(table)):
            return self._store.path(table)
        return None

    def version(self, table: Table) -> int | None:
        return self._store.last_commit(table).version if self.exists(table) else None

    def read(self, table: Table) -> DataFrame:
        """The whole table; no rows if it does not exist yet."""
        return self._read(table, None)

    def read_day(self, table: Table, as_of: date) -> DataFrame:
        return self._read(table, as_of).where(_day(as_of))

    def if_few(self, rows: DataFrame) -> DataFrame | pa.Table:
        """Rows to write. In a small local run, up to a million come to the driver.

        delta-rs writes those, which spares the seconds that Delta takes to start in a JVM.
        """
        if self._is_small() and len(few := rows.limit(_FEW_ROWS + 1).toArrow()) <= _FEW_ROWS:
            return few
        return rows

    def collect(self, table: Table, columns: Sequence[str] | None = None, **equal: Any) -> pa.Table:
        """The rows whose columns equal these values, or lie in these slices. For few rows only."""
        self._note_read(table)
        return self._store.collect(table, columns, equal)

    def has_rows(self, table: Table, **equal: Any) -> bool:
        """Whether any row's columns equal these values."""
        return len(self._store.collect(table, [table.columns[0].name], equal, limit=1)) > 0

    def append(self, table: Table, rows: DataFrame | pa.Table) -> Commit:
        return self._write(table, rows, "append", None)

    def overwrite(self, table: Table, rows: DataFrame | pa.Table) -> Commit:
        return self._write(table, rows, "overwrite", None)

    def replace_where(self, table: Table, condition: str, rows: DataFrame | pa.Table) -> Commit:
        """In one commit, swap the rows that meet a SQL condition for these, which must meet it."""
        return self._write(table, rows, "overwrite", condition)

    def replace_day(self, table: Table, as_of: date, rows: DayRows) -> Commit:
        """Replace one day's rows and touch no other. `as_of` is filled in.

        Args:
            rows: They may be a scratch folder of Parquet files, which this uses up.
        """
        return self._write_day(table, as_of, rows, append=False)

    def append_day(self, table: Table, as_of: date, rows: DayRows) -> Commit:
        """Add to one day's rows. They are given as to `replace_day`."""
        return self._write_day(table, as_of, rows, append=True)

    def wrote(self, table: Table) -> Commit:
        """Note the table's latest commit as an output of the running step."""
        commit = self._store.last_commit(table)
        for lineage in self._lineages[-1:]:
            lineage.outputs[table.name] = commit.version
        return commit

    def scratch_folder(self) -> StoragePath:
        """A new folder that the driver and the workers reach, removed when the step ends."""
        if self.root:
            path = self.root / "scratch" / f"{_WRITER * self.is_locked}{uuid4().hex}"
        elif not is_connect(self.spark) and str(self.spark.conf.get("spark.master"))[:5] == "local":
            path = StoragePath.of(tempfile.mkdtemp(prefix="themecast-"))
        else:
            raise ThemecastError(
                "This step needs a place for files that the driver and the workers reach. Set "
                "`workspace` to a volume or a URI; `schema` still says where tables go."
            )
        self._scratch.append(path)
        return path

    def scratch_dir(self) -> Path:
        path = Path(str(self.scratch_folder()))
        path.mkdir(parents=True, exist_ok=True)
        return path

    def scratch(self, rows: DataFrame) -> DataFrame:
        """Compute rows once, to be read several times before the step ends."""
        path = (self.scratch_folder() / "rows").for_spark
        rows.write.parquet(path)
        return self.spark.read.schema(rows.schema).parquet(path)

    def scratch_files(self, rows: DataFrame) -> list[StoragePath]:
        """Have Spark write rows as Parquet files, and name those that it committed."""
        folder = self.scratch_folder() / "rows"
        rows.write.parquet(folder.for_spark)
        written = self.spark.read.schema(rows.schema).parquet(folder.for_spark).inputFiles()
        return sorted(folder / uri.rpartition("/")[2] for uri in written)

    def read_files(self, files: Sequence[StoragePath]) -> DataFrame:
        """One or more Parquet files, as a frame."""
        return self.spark.read.parquet(*(file.for_spark for file in files))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the one run that may write, or raise TryLaterError. It may be nested."""
        if self.is_locked:
            yield
            return
        with ExitStack() as stack:
            self._catch_up()
            stack.enter_context(self._lock.held())
            stack.enter_context(self._store.as_only_writer())
            self.runs.refresh()  # the last holder may have finished a step just now
            self.runs.check_format()
            self.remove_scratch()
            self.is_locked = True
            stack.callback(self.while_locked.clear)
            stack.callback(setattr, self, "is_locked", False)
            yield

    def confirm_lock(self) -> None:
        """Raise if this run held the lock, and has lost it."""
        if self.is_locked:
            self._lock.confirm()

    def remove_scratch(self, *, readers_too: bool = False) -> None:
        """Remove what killed runs left. A run that may still be alive is given a day.

        That is a reader, which takes no lock, or a writer whose lease has expired.
        """
        stale, is_sure = datetime.now().timestamp() - 86_400, isinstance(self._lock, FolderLock)
        for path in list(self.folder.glob("scratch/*")) if self.folder else ():
            if ours := re.fullmatch(f"({_WRITER})?[0-9a-f]{{32}}", path.name):
                with suppress(FileNotFoundError):
                    if readers_too or (ours[1] and is_sure) or path.stat().st_mtime < stale:
                        shutil.rmtree(path)

    @contextmanager
    def tracking(self) -> Iterator[Lineage]:
        """The span of one step: gathers its lineage, and removes its scratch files."""
        self._catch_up()
        self._lineages.append(Lineage())
        earlier = len(self._scratch)
        try:
            yield self._lineages[-1]
        finally:
            self._lineages.pop()
            while len(self._scratch) > earlier:
                with suppress(OSError):
                    self._scratch.pop().remove()

    def _catch_up(self) -> None:
        """At the start of a command, see what other processes and a notebook have changed."""
        if not (self._lineages or self.is_locked):
            self.runs.refresh()
            if "_session" in vars(self):
                self.spark.conf.set("spark.sql.session.timeZone", self.conf.timezone)
        self.runs.check_format()

    def _is_small(self) -> bool:
        if not (path := self.local_path(TRANSACTIONS)):
            return False
        stored = sum(file.stat().st_size for file in Path(path).glob("*.parquet"))
        is_usual = not self.reads_history and self.runs.latest("features")
        return stored * (_USUAL_SHARE if is_usual else 1) + self.incoming_bytes < _SMALL_BYTES

    def _read(self, table: Table, as_of: date | None) -> DataFrame:
        self._catch_up()
        if not self._note_read(table):
            return self.spark.createDataFrame([], table.ddl).limit(0)
        # A frame that outlives the lock, as a notebook's does, must follow the table.
        return self._store.read_now(table, as_of) if self.is_locked else self._store.read(table)

    def _note_read(self, table: Table) -> bool:
        if not self.exists(table):
            return False
        for lineage in self._lineages[-1:]:
            if table.name not in lineage.inputs:
                lineage.inputs[table.name] = self._store.last_commit(table).version
        return True

    def _write_day(self, table: Table, as_of: date, rows: DayRows, *, append: bool) -> Commit:
        if isinstance(rows, Path):
            rows = [StoragePath.of(file) for file in sorted(rows.glob("*.parquet"))]
        if isinstance(rows, Sequence):
            if root := self.local_path(table):
                if self.is_locked:
                    self._lock.confirm()
                adopt_day(table, root, as_of, [Path(str(f)) for f in rows], append=append)
                return self.wrote(table)
            rows = self.read_files(rows) if rows else table.rows([])
        if isinstance(rows, pa.Table):
            rows = rows.select([name for name in rows.column_names if name != "as_of"])
            rows = rows.append_column("as_of", pa.repeat(as_of, len(rows)))
        else:
            from pyspark.sql import functions as F

            rows = rows.withColumn("as_of", F.lit(as_of))
        return self.append(table, rows) if append else self.replace_where(table, _day(as_of), rows)

    def _write(
        self, table: Table, rows: DataFrame | pa.Table, mode: Mode, where: str | None
    ) -> Commit:
        if self.is_locked:
            self._lock.confirm()
        self._store.write(table, rows, mode, where)
        return self.wrote(table)


def _day(as_of: date) -> str:
    return f"as_of = '{as_of.isoformat()}'"
