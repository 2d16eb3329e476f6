"""The one door through which steps read and write tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from themecast.config.base import is_uri
from themecast.config.settings import Settings
from themecast.runtime import s3
from themecast.runtime.bucket_files import FileWriter, day_folder, new_file
from themecast.runtime.catalog import Catalog
from themecast.runtime.catalog_store import CatalogStore
from themecast.runtime.conditions import Where
from themecast.runtime.files import StoragePath
from themecast.runtime.locks import lock_for
from themecast.runtime.path_store import PathStore
from themecast.runtime.path_upkeep import PathUpkeep
from themecast.runtime.remote import check_server, is_on_one_machine
from themecast.runtime.runs import Manifest
from themecast.runtime.stores import Mode, Store
from themecast.runtime.upkeep import CatalogUpkeep, Upkeep
from themecast.tables import Table
from themecast.workspace.scratch import ScratchSpace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    DayRows: TypeAlias = DataFrame | pa.Table | Sequence[StoragePath]

_SMALL_BYTES = 40_000_000
"""A few million transactions. Below this the JVM's best compiler costs more than it saves."""
_FEW_ROWS = 1_000_000
_USUAL_SHARE = 0.01
"""What a night that builds on the last one asks of the JVM, beside a pass over the history."""


@dataclass(frozen=True)
class Commit:
    """A write: the table's version after it, and the rows that it was given."""

    version: int
    rows: int


@dataclass
class Lineage:
    """The Delta versions of the tables that a step read and wrote."""

    inputs: dict[str, int] = field(default_factory=dict)
    outputs: dict[str, int] = field(default_factory=dict)


class Workspace(ScratchSpace):
    """Settings, a Spark session, scratch files and the tables.

    Writes take a DataFrame, or an Arrow table (`Table.rows`) for the few rows that the driver
    holds. They keep the declared columns only, cast and commented. Other processes see them in
    their order, at the latest once `flush` returns or the lock is released.
    """

    def __init__(self, conf: Settings, spark: SparkSession | None = None) -> None:
        super().__init__(conf, spark)
        self._lock = lock_for(conf.workspace, conf.catalog_schema, lambda: self.spark)
        self._store, self.upkeep = self._open_tables()
        self.runs = Manifest(self._store)
        self.while_locked: dict[str, Any] = {}
        """What steps have read once, kept until the lock is released."""
        self.reads_history = False
        """Whether all stored transactions are about to be read, which Spark is started to suit."""
        self._server_fits = False
        self._lineages: list[Lineage] = []

    @property
    def spark(self) -> SparkSession:
        """The session. A step, unlike a reader of tables, needs a cluster's workers too."""
        if self._lineages and not self._server_fits and not is_on_one_machine(self._session):
            check_server(self._session, self.folder)
            self._server_fits = True
        return self._session

    def exists(self, table: Table) -> bool:
        return self._store.exists(table)

    def version(self, table: Table) -> int | None:
        return self._store.version(table) if self.exists(table) else None

    def sql_name(self, table: Table) -> str:
        """The table's quoted name, for SQL. After a MERGE or DELETE, call `wrote`."""
        return self._store.name_to_change(table)

    def read(self, table: Table, *any_of: Where, **where: Any) -> DataFrame:
        """The table; no rows if it does not exist yet. A condition here spares opening files.

        Args:
            any_of: Only the rows that meet one of these conditions.
            where: Only the rows whose columns equal these values, or lie in these slices.
        """
        self._catch_up()
        if not self._note_read(table):
            return self.spark.createDataFrame([], table.ddl).limit(0)
        return self._store.read(table, [{**each, **where} for each in any_of or [{}]])

    def read_day(self, table: Table, as_of: date) -> DataFrame:
        return self.read(table, as_of=as_of)

    def day_files(self, table: Table, as_of: date) -> list[StoragePath] | None:
        """The Parquet files with a day's rows, less `as_of`, if they may be read without Spark."""
        return self._store.day_files(table, as_of) if self._note_read(table) else []

    def collect(self, table: Table, columns: Sequence[str] | None = None, **where: Any) -> pa.Table:
        """The rows whose columns equal these values, or lie in these slices. For few rows only."""
        self._note_read(table)
        return self._store.collect(table, columns, where)

    def has_rows(self, table: Table, **where: Any) -> bool:
        return len(self._store.collect(table, [table.columns[0].name], where, limit=1)) > 0

    def if_few(self, rows: DataFrame) -> DataFrame | pa.Table:
        """Rows to write. In a small run, up to a million come to the driver.

        Publishing those spares the seconds that Delta takes to start, or to write, in a JVM.
        """
        if self._is_small() and len(few := rows.limit(_FEW_ROWS + 1).toArrow()) <= _FEW_ROWS:
            return few
        return rows

    def append(self, table: Table, rows: DataFrame | pa.Table) -> Commit:
        return self._write(table, rows, "append", None)

    def overwrite(self, table: Table, rows: DataFrame | pa.Table) -> Commit:
        return self._write(table, rows, "overwrite", None)

    def replace_where(self, table: Table, where: Where | str, rows: DataFrame | pa.Table) -> Commit:
        """In one commit, swap the rows that meet a condition for these, which must meet it.

        Args:
            where: SQL, or values and slices by column. A catalog takes the latter much faster.
        """
        return self._write(table, rows, "overwrite", where)

    def replace_day(self, table: Table, as_of: date, rows: DayRows) -> Commit:
        """Replace one day's rows and touch no other. `as_of` is filled in.

        Args:
            rows: They may be Parquet files with the table's other columns, which this uses up.
        """
        return self._write_day(table, as_of, rows, append=False)

    def append_day(self, table: Table, as_of: date, rows: DayRows) -> Commit:
        """Add to one day's rows. They are given as to `replace_day`."""
        return self._write_day(table, as_of, rows, append=True)

    def folder_for_day(self, table: Table, as_of: date) -> StoragePath:
        """Where tasks write a day's files so that publishing need not move them."""
        folder = self._store.folder_for(table)
        return day_folder(folder, as_of) if folder else self.scratch_folder()

    def flush(self) -> None:
        """Wait until every write is committed, before acting on that outside the workspace."""
        self._store.flush()

    def wrote(self, table: Table) -> int:
        """Note the table's version as an output of the running step, and return it."""
        version = self._store.version(table)
        for lineage in self._lineages[-1:]:
            lineage.outputs[table.name] = version
        return version

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the one run that may write, or raise TryLaterError. It may be nested."""
        if self.is_locked:
            yield
            return
        with ExitStack() as stack:
            if not self._lineages:
                self._refresh_settings()
            self.runs.check_format()  # before even the lock is written
            stack.enter_context(self._lock.held())
            self.is_locked = True
            stack.callback(self.while_locked.clear)
            stack.callback(setattr, self, "is_locked", False)
            stack.enter_context(self._store.as_only_writer())
            self.runs.refresh()  # the last holder may have finished a step just now
            self.runs.check_format()
            self.remove_scratch()
            yield

    def confirm_lock(self) -> None:
        """Raise if this run held the lock, and has lost it."""
        if self.is_locked:
            self._lock.confirm()

    @contextmanager
    def tracking(self) -> Iterator[Lineage]:
        """The span of one step: gathers its lineage, and removes its scratch files."""
        self._catch_up()
        self._lineages.append(Lineage())
        try:
            with self._scratch_removed():
                yield self._lineages[-1]
        finally:
            self._lineages.pop()
        if not self._lineages:
            self._store.end_step()

    def _open_tables(self) -> tuple[Store, Upkeep]:
        place, schema = self.conf.workspace or "", self.conf.catalog_schema
        if not schema and (not is_uri(place) or place.partition(":")[0] in s3.SCHEMES):
            at_path = PathStore(
                lambda: self.spark, self.confirm_lock, lambda: StoragePath.of(place)
            )
            return at_path, PathUpkeep(at_path)

        def staged() -> StoragePath | None:
            return self.root and self.root / "staged" / (schema or "tables").lower()

        uri = "" if schema else StoragePath.of(place).for_spark
        catalog = Catalog(lambda: self._session, schema, uri)
        store = CatalogStore(lambda: self.spark, self.confirm_lock, catalog, staged)
        return store, CatalogUpkeep(store, lambda: self.spark)

    def _catch_up(self) -> None:
        """At the start of a command, see what other processes and a notebook have changed."""
        if not (self._lineages or self.is_locked):
            self.runs.refresh()
            self._refresh_settings()
        self.runs.check_format()

    def _is_small(self) -> bool:
        # A catalog cannot be asked before Spark starts, and knows its size only from a night.
        has_night = isinstance(self._store, CatalogStore) or self.runs.latest("features")
        share = _USUAL_SHARE if has_night and not self.reads_history else 1
        return self._store.history_bytes() * share + self.incoming_bytes < _SMALL_BYTES

    def _note_read(self, table: Table) -> bool:
        if not self.exists(table):
            return False
        for lineage in self._lineages[-1:]:
            if table.name not in lineage.inputs:
                lineage.inputs[table.name] = self._store.version(table)
        return True

    def _write_day(self, table: Table, as_of: date, rows: DayRows, *, append: bool) -> Commit:
        if isinstance(rows, pa.Table) and table.partition_by and self._store.folder_for(table):
            with FileWriter(table.day_schema, new_file(self.folder_for_day(table, as_of))) as file:
                file.write(rows)
            rows = [file.path] if file.rows else []
        if isinstance(rows, Sequence):
            count = self._store.write_day(table, as_of, rows, append=append)
            return Commit(self.wrote(table), count)
        if isinstance(rows, pa.Table):
            rows = rows.select([name for name in rows.column_names if name != "as_of"])
            rows = rows.append_column("as_of", pa.repeat(as_of, len(rows)))
        else:
            from pyspark.sql import functions as F

            rows = rows.withColumn("as_of", F.lit(as_of))
        if append:
            return self.append(table, rows)
        return self.replace_where(table, {"as_of": as_of}, rows)

    def _write(
        self, table: Table, rows: DataFrame | pa.Table, mode: Mode, where: Where | str | None
    ) -> Commit:
        count = self._store.write(table, rows, mode, where)
        return Commit(self.wrote(table), count)
