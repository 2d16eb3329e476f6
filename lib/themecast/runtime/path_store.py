"""Tables at a path, in a folder or on S3. They adopt the tasks' files.

delta-rs reads their logs and commits, in milliseconds. Delta takes seconds to start in a JVM, and
is left to write the frames that are too large for the driver.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from time import time
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.fs import SubTreeFileSystem

from themecast.errors import TryLaterError
from themecast.quoting import quoted
from themecast.runtime.bucket_files import DayFile, day_folder, moved_into
from themecast.runtime.conditions import Where, comparisons, in_arrow, in_sql, selected
from themecast.runtime.files import StoragePath
from themecast.runtime.stores import (
    STATS_COLUMNS,
    HistoryEntry,
    Mode,
    Store,
    declared,
    no_rows,
    rows_written,
    with_declared,
    write_options,
)
from themecast.tables import Table
from themecast.tables.ingest import TRANSACTIONS

if TYPE_CHECKING:
    from deltalake import DeltaTable
    from deltalake.transaction import AddAction, RemoveAction
    from pyarrow.dataset import Dataset
    from pyspark.sql import DataFrame, SparkSession

_FEW_FILES = 120
"""Past this, opening every file that may match costs more than Delta's own choice among them."""
_FEW_DAY_FILES = 2_000
"""Likewise where Spark skips files by their folders' names, and only looks each one up."""
_HELD_BYTES = 4 << 20
"""Up to this size, a table of bookkeeping is read once in a run."""
_GLOB = re.compile(r"[*?\[\]{}\\]")


@dataclass
class _Snapshot:
    delta: DeltaTable
    rows: pa.Table | None = None


class PathStore(Store):
    def __init__(
        self,
        spark: Callable[[], SparkSession],
        confirm: Callable[[], None],
        root: Callable[[], StoragePath],
    ) -> None:
        super().__init__(spark, confirm)
        self._root = root
        self._snapshots: dict[str, _Snapshot | None] = {}

    @contextmanager
    def as_only_writer(self) -> Iterator[None]:
        self._is_only_writer, self._snapshots, self._changed_by_sql = True, {}, set()
        try:
            yield
        finally:
            self._is_only_writer, self._snapshots = False, {}

    def folder_for(self, table: Table) -> StoragePath:
        return self._root() / "tables" / table.name

    def sql_name(self, name: str) -> str:
        return f"delta.{quoted((self._root() / 'tables' / name).for_spark)}"

    def exists(self, table: Table) -> bool:
        return self._snapshot(table) is not None

    def open(self, table: Table) -> DeltaTable:
        """A table that exists. The only writer commits on the version that it has read."""
        snapshot = self._snapshot(table)
        assert snapshot
        return snapshot.delta

    def version(self, table: Table) -> int:
        return self.open(table).version()

    def history_bytes(self) -> float:
        return _size(self.open(TRANSACTIONS)) if self.exists(TRANSACTIONS) else 0

    def day_files(self, table: Table, as_of: date) -> list[StoragePath]:
        if not self.exists(table):
            return []
        uris = self.open(table).file_uris(file_pruning_predicate=[("as_of", "=", as_of)])
        folder = day_folder(self.folder_for(table), as_of)
        return [folder / uri.rpartition("/")[2] for uri in uris]

    def collect(
        self, table: Table, columns: Sequence[str] | None, where: Where, limit: int | None = None
    ) -> pa.Table:
        if not (snapshot := self._snapshot(table)):
            return no_rows(table, columns)
        is_kept = table.is_bookkeeping and self._snapshots.get(table.name)
        if is_kept and snapshot.rows is None and _size(snapshot.delta) < _HELD_BYTES:
            snapshot.rows = self._dataset(table, snapshot.delta, ()).to_table()
        if snapshot.rows is not None and set(table.arrow_schema.names) <= {
            *snapshot.rows.schema.names
        }:
            return selected(snapshot.rows, columns, where)[:limit]
        days = {name: where[name] for name in table.partition_by if name in where}
        files = self._dataset(table, snapshot.delta, [days])
        rows = files.scanner(list(columns) if columns else None, filter=in_arrow(where))
        return rows.head(limit) if limit else rows.to_table()

    def write(
        self, table: Table, rows: DataFrame | pa.Table, mode: Mode, where: Where | str | None
    ) -> int:
        if not isinstance(rows, pa.Table):
            return self._write_by_spark(table, rows, mode, where)
        from deltalake import write_deltalake

        snapshot, folder = self._snapshot(table), self.folder_for(table)
        replaces_all, indexed = mode == "overwrite" and not where, table.indexed_columns
        merges = snapshot and not replaces_all
        schema = _mergeable(table, snapshot.delta) if snapshot and merges else table.arrow_schema
        with self.committing(table) as fenced:
            write_deltalake(  # type: ignore[call-overload, misc]
                snapshot.delta if snapshot else str(folder),
                rows.select(schema.names).cast(schema),
                mode=mode if snapshot else "error",
                predicate=in_sql(where) if snapshot and where else None,
                configuration={STATS_COLUMNS: ",".join(indexed)}
                if indexed and not snapshot
                else None,
                partition_by=list(table.partition_by),
                description=table.comment,
                schema_mode="overwrite" if snapshot and replaces_all else "merge",
                storage_options=folder.delta_options,
                **fenced,
            )
        return len(rows)

    def write_day(
        self, table: Table, as_of: date, files: Sequence[StoragePath], *, append: bool
    ) -> int:
        adopted = moved_into(day_folder(self.folder_for(table), as_of), files)
        stored = pa.schema(self.open(table).schema()) if self.exists(table) else None
        if stored is None or pa.unify_schemas([stored, table.arrow_schema]) != stored:
            self.write(table, table.rows([]), "append", None)
        day = None if append else [("as_of", "=", as_of.isoformat())]
        self.commit(table, [added(as_of, file) for file in adopted], day)
        return sum(file.rows for file in adopted)

    def commit(
        self,
        table: Table,
        actions: Sequence[AddAction | RemoveAction],
        replacing: list[tuple[str, str, str]] | None = None,
    ) -> None:
        """Change a table of days by these actions. They may replace the days that meet a filter."""
        delta, mode = self.open(table), "overwrite" if replacing else "append"
        with self.committing(table) as fenced:
            delta.create_write_transaction(
                list(actions), mode, delta.schema(), "as_of", replacing, **fenced
            )

    @contextmanager
    def committing(self, table: Table) -> Iterator[dict[str, Any]]:
        """Yields delta-rs's options for a commit that fails if another run's came first."""
        from deltalake import CommitProperties
        from deltalake.exceptions import CommitFailedError, DeltaError

        self._confirm()
        snapshot = self._snapshots.pop(table.name, None)
        try:
            yield {"commit_properties": CommitProperties(max_commit_retries=0)}
        except DeltaError as error:
            if not (isinstance(error, CommitFailedError) or "already exists" in str(error)):
                raise
            raise TryLaterError(
                f"Something else wrote to {table.name} during this run. Try again when it is done."
            ) from error
        if snapshot:
            snapshot.delta.update_incremental()
            self._snapshots[table.name] = _Snapshot(snapshot.delta)

    def _write_by_spark(
        self, table: Table, rows: DataFrame, mode: Mode, where: Where | str | None
    ) -> int:
        before = self.version(table) if self.exists(table) else -1
        writer = declared(table, rows).write.format("delta").partitionBy(*table.partition_by)
        writer = writer.mode(mode).options(**write_options(table, mode, where, before < 0))
        with self.committing(table):
            writer.save(self.folder_for(table).for_spark)
        versions = range(before + 1, self.version(table) + 1)
        return rows_written(self._commit_info(table, version) for version in versions)

    def _commit_info(self, table: Table, version: int) -> HistoryEntry:
        """Read from the log, as delta-rs finds no history under a path that holds # or ?."""
        actions = (self.folder_for(table) / f"_delta_log/{version:020d}.json").read_bytes()
        return next(
            filter(None, (json.loads(a).get("commitInfo") for a in actions.splitlines())), {}
        )

    def _snapshot(self, table: Table) -> _Snapshot | None:
        is_kept = self._is_only_writer and table.name not in self._changed_by_sql
        if is_kept and table.name in self._snapshots:
            return self._snapshots[table.name]
        self._snapshots.pop(table.name, None)
        folder, snapshot = self.folder_for(table), None
        if (folder / "_delta_log").exists():
            from deltalake import DeltaTable
            from deltalake.exceptions import TableNotFoundError

            try:
                snapshot = _Snapshot(DeltaTable(str(folder), storage_options=folder.delta_options))
            except TableNotFoundError:  # its first commit was cut off
                snapshot = None
        if is_kept:
            self._snapshots[table.name] = snapshot
        return snapshot

    def _from_table(self, table: Table) -> DataFrame:
        return self._spark().read.format("delta").load(self.folder_for(table).for_spark)

    def _from_files(self, table: Table, any_of: Sequence[Where]) -> DataFrame | None:
        folder, files = self.folder_for(table), self._dataset(table, self.open(table), any_of)
        most = _FEW_DAY_FILES if table.partition_by and folder.local else _FEW_FILES
        if len(files.files) > most or _GLOB.search(str(folder)):
            return None
        return self._parquet(files.schema, folder, [folder / name for name in files.files])

    def _dataset(self, table: Table, delta: DeltaTable, any_of: Sequence[Where]) -> Dataset:
        """The files that may have such rows. They are opened by Arrow's file system: with that of
        delta-rs, which calls back into Python, a read that runs ahead aborts an ending process."""
        storage, path = self.folder_for(table).arrow
        filters = [comparisons(where) for where in any_of]
        files = delta.to_pyarrow_dataset(
            filesystem=SubTreeFileSystem(path, storage),
            file_pruning_predicate=filters if filters and all(filters) else None,
        )
        return files.replace_schema(with_declared(table, files.schema))


def added(as_of: date, file: DayFile) -> AddAction:
    from deltalake.transaction import AddAction

    name, stats = f"{file.path.parent.name}/{file.path.name}", json.dumps({"numRecords": file.rows})
    return AddAction(name, file.size, {"as_of": as_of.isoformat()}, int(time() * 1000), True, stats)


def _size(delta: DeltaTable) -> int:
    return pc.sum(pa.table(delta.get_add_actions())["size_bytes"]).as_py() or 0


def _mergeable(table: Table, delta: DeltaTable) -> pa.Schema:
    """The declared columns, with the comments that they were stored with, if they were.

    delta-rs refuses to merge two comments for a column, and a release may reword one.
    """
    stored = {field.name: field.metadata or {} for field in pa.schema(delta.schema())}
    return pa.schema(f.with_metadata(stored.get(f.name, f.metadata)) for f in table.arrow_schema)
