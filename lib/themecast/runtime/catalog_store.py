"""Tables in a catalog. Each write is staged as files, of which Spark publishes one copy.

A commit or a query through Delta costs the JVM up to a second. So the only writer reads staged
copies where it can, and goes on with its work while a thread commits its writes, in their order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from math import inf
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from themecast.runtime.bucket_files import day_folder, moved_into, new_file
from themecast.runtime.catalog import Catalog
from themecast.runtime.commit_queue import CommitQueue
from themecast.runtime.conditions import Where, in_arrow, matches, selected, without
from themecast.runtime.files import StoragePath
from themecast.runtime.remote import frame_of
from themecast.runtime.staging import StagedCopy, files_of, load_index, save_index
from themecast.runtime.stores import Mode, Store, no_rows, rows_written, with_declared
from themecast.tables import Table
from themecast.tables.decisions import MESSAGES
from themecast.tables.features import CUSTOMER_FEATURES

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_HELD_ROWS = 200_000
"""A table of bookkeeping with more rows is not staged."""
_FEW_ROWS = 20_000
_COMMITS_PER_SAVE = 100
"""A long run, such as a backfill, drops old staged days this often."""


class CatalogStore(Store):
    def __init__(
        self,
        spark: Callable[[], SparkSession],
        confirm: Callable[[], None],
        catalog: Catalog,
        folder: Callable[[], StoragePath | None],
    ) -> None:
        """`folder` holds the staged copies. Without one, they last only as long as the lock."""
        super().__init__(spark, confirm)
        self._catalog, self._folder = catalog, folder
        self._reset()

    def _reset(self) -> None:
        self._is_only_writer, self._changed_by_sql, self._unsaved = False, set(), 0
        self._names: set[str] | None = None
        self._index: dict[str, StagedCopy] = {}
        self._checks: dict[str, Future[StagedCopy | None]] = {}
        self._copies: dict[str, StagedCopy | None] = {}
        self._held: dict[str, pa.Table] = {}
        self._commits = CommitQueue()

    @contextmanager
    def as_only_writer(self) -> Iterator[None]:
        folder, checker = self._folder(), ThreadPoolExecutor(1)
        try:
            self._names, self._index = self._catalog.names(), load_index(folder) if folder else {}
            self._is_only_writer = True
            _ = self._index and self._catalog.light_session  # made in the user's own thread
            for name, copy in self._index.items():
                if copy.was_used:
                    self._checks[name] = checker.submit(self._checked, name, copy)
            try:
                yield
            except Exception:
                with suppress(Exception):  # what was written stands, but this error is the cause
                    self.save()
                raise
            self.save()
        finally:
            self._commits.close()
            checker.shutdown(cancel_futures=True)
            self._reset()

    def flush(self) -> None:
        self._commits.wait()

    def end_step(self) -> None:
        if self._unsaved > _COMMITS_PER_SAVE:
            self.save()

    def unstage(self, table: Table) -> None:
        """Delete a table's staged files. Reads fall back to the table."""
        self.flush()
        for known in (self._index, self._checks, self._copies, self._held):
            known.pop(table.name, None)
        if folder := self._folder():
            (folder / table.name).remove()

    def sql_name(self, name: str) -> str:
        return self._catalog.sql_name(name)

    def exists(self, table: Table) -> bool:
        if not self._is_only_writer:
            return self._catalog.exists(table.name)
        if self._names is None or table.name in self._changed_by_sql:
            return self._copy(table) is not None
        return table.name in self._names

    def version(self, table: Table) -> int:
        copy = self._copy(table)
        assert copy
        return copy.version

    def history_bytes(self) -> float:
        """A day of features, which packs each customer's recent purchases, stands in for them."""
        folder = self._folder()
        days = (folder / CUSTOMER_FEATURES.name).listing() if folder else ()
        return sum(info.size or 0 for info in max(days).listing().values()) if days else inf

    def folder_for(self, table: Table) -> StoragePath | None:
        folder = self._folder()
        return folder / table.name if folder and self._is_only_writer else None

    def day_files(self, table: Table, as_of: date) -> list[StoragePath] | None:
        return self._staged_days(table, [{"as_of": as_of}])

    def collect(
        self, table: Table, columns: Sequence[str] | None, where: Where, limit: int | None = None
    ) -> pa.Table:
        if not self.exists(table):
            return no_rows(table, columns)
        if (held := self._all_rows(table)) is not None:
            return selected(held, columns, where)[:limit]
        if (files := self._staged_days(table, [where])) is None:
            rows = self.read(table, [where]).select(*columns or "*")
            return (rows.limit(limit) if limit else rows).toArrow()
        if not files:
            return no_rows(table, columns)
        from pyarrow import dataset

        storage, folder = files[0].parent.parent.arrow
        found = dataset.dataset(
            [file.arrow[1] for file in files],
            _schema(table, files[-1]),
            filesystem=storage,
            partitioning=dataset.partitioning(pa.schema({"as_of": pa.date32()}), flavor="hive"),
            partition_base_dir=folder,
        ).scanner(list(columns) if columns else None, filter=in_arrow(where))
        return found.head(limit) if limit else found.to_table()

    def write(
        self, table: Table, rows: DataFrame | pa.Table, mode: Mode, where: Where | str | None
    ) -> int:
        if not isinstance(rows, pa.Table):
            return self._write_now(table, rows, mode, where)
        rows = rows.select(table.arrow_schema.names).cast(table.arrow_schema)
        if not self._is_only_writer or isinstance(where, str) or (table.partition_by and len(rows)):
            return self._write_now(table, frame_of(self._spark(), rows), mode, where, len(rows))
        held = self._all_rows(table) if where or mode == "append" else rows[:0]
        if held is not None and where:
            held, before = without(held, where), held
            if len(held) == len(before):  # an append costs a quarter of an overwrite
                mode, where = "append", None
        if mode == "append" and not len(rows) and self.exists(table):
            return 0
        after = pa.concat_tables([held, rows]) if held is not None else None
        if folder := self.folder_for(table):
            (file := new_file(folder)).write_table(rows)
            source = partial(self._staged_rows, rows.schema, [file], len(rows))
        else:
            source = partial(frame_of, self._spark(), rows)
        copy = self._publish(table, source, mode, where)
        if table.partition_by and mode == "overwrite":
            for day in _days(copy, [where or {}]):
                copy.days[day] = None
                if set(where or ()) <= {"as_of"}:
                    del copy.days[day]
        if after is not None and table.is_bookkeeping:
            self._hold(table, copy, after)
        return len(rows)

    def write_day(
        self, table: Table, as_of: date, files: Sequence[StoragePath], *, append: bool
    ) -> int:
        from pyspark.sql import functions as F

        def source(files: Sequence[StoragePath], rows: int) -> DataFrame:
            return self._staged_rows(table.day_schema, files, rows).withColumn(
                "as_of", F.lit(as_of)
            )

        day, folder = {"as_of": as_of}, self.folder_for(table)
        earlier = self.day_files(table, as_of)
        if not files:
            is_idle = append or (earlier == [] and table.name != MESSAGES.name)
            return self.write(table, table.rows([]), *_how(day, is_idle))
        if not folder:
            return self._write_now(table, source(files, _FEW_ROWS), *_how(day, append))
        staged = moved_into(day_folder(folder, as_of), files)
        paths, rows = [file.path for file in staged], sum(file.rows for file in staged)
        # An overwrite costs more, but fails if a run that has taken our place wrote the same day.
        is_added = append or (earlier == [] and table.name != MESSAGES.name)
        copy = self._publish(table, partial(source, paths, rows), *_how(day, is_added))
        kept = earlier if append else []
        copy.days[as_of] = None if kept is None else [file.name for file in (*kept, *paths)]
        return rows

    def _publish(
        self, table: Table, source: Callable[[], DataFrame], mode: Mode, where: Where | None
    ) -> StagedCopy:
        """Queue a commit."""
        copy = self._copy(table) or StagedCopy(is_filled=True)
        is_new, note = copy.version < 0, copy.note_commit()
        at, _ = -len(copy.stamps), self._catalog.light_session

        def commit() -> None:
            self._confirm()
            self._catalog.write(table, source(), mode, where, is_new=is_new, note=note)
            if is_new or (mode == "overwrite" and not where):  # `saveAsTable` drops the note
                copy.stamps[at] = self._fresh_copy(table).stamps[0]

        self._commits.add(table.name, commit)
        self._unsaved += 1
        self._know(table, copy)
        return copy

    def _write_now(
        self,
        table: Table,
        rows: DataFrame,
        mode: Mode,
        where: Where | str | None,
        count: int | None = None,
    ) -> int:
        """Rows that are not staged, after all that is queued."""
        self.flush()
        before = self._copy(table) or StagedCopy()
        self._confirm()
        self._catalog.write(table, rows, mode, where, is_new=before.version < 0, note="themecast")
        self._held.pop(table.name, None)
        after = self._fresh_copy(table)
        if table.partition_by and isinstance(where, dict) and isinstance(where.get("as_of"), date):
            after.is_filled, after.days = before.is_filled, before.days | {where["as_of"]: None}
        if self._is_only_writer:
            self._know(table, after)
        if count is not None or after.version == before.version:  # Delta commits no empty append
            return count or 0
        commits = self._catalog.history(table.name, after.version - before.version + 10)
        return rows_written(c for c in commits if c["version"] > before.version)

    def _fresh_copy(self, table: Table) -> StagedCopy:
        return StagedCopy().checked(partial(self._catalog.history, table.name))

    def _know(self, table: Table, copy: StagedCopy) -> None:
        self._copies[table.name] = copy
        if self._names is not None:
            self._names.add(table.name)

    def _copy(self, table: Table) -> StagedCopy | None:
        """What is known of a table, checked against its history; None if it does not exist."""
        name = table.name
        if not self._is_only_writer:
            folder = self._folder() if table.is_bookkeeping else None
            index = load_index(folder, with_days=False) if folder else {}
            return self._checked(name, index.get(name))
        if name not in self._copies:
            check = self._checks.pop(name, None)
            is_stale = not check or check.cancel() or name in self._changed_by_sql
            found = check.result() if check and not is_stale else None
            self._copies[name] = found or self._checked(name, self._index.get(name))
        elif name in self._changed_by_sql:
            self.flush()
            self._copies[name] = found = self._checked(name, self._copies[name])
            if not (found and found.is_filled):
                self._held.pop(name, None)
        return self._copies[name]

    def _checked(self, name: str, copy: StagedCopy | None) -> StagedCopy | None:
        if not self._has(name):
            return None
        return (copy or StagedCopy()).checked(partial(self._catalog.history, name))

    def _has(self, name: str) -> bool:
        return self._catalog.exists(name) if self._names is None else name in self._names

    def _all_rows(self, table: Table) -> pa.Table | None:
        """Those of a table of bookkeeping, if it is small."""
        if not table.is_bookkeeping:
            return None
        if not (copy := self._copy(table)):
            return table.rows([])
        rows, folder = self._held.get(table.name), self._folder()
        if rows is None and copy.file and folder:
            try:
                rows = (folder / table.name / copy.file).read_table()
            except (FileNotFoundError, pa.ArrowInvalid):
                copy.is_filled = False
            else:
                self._held |= {table.name: rows} if self._is_only_writer else {}
        if rows is None and self._is_only_writer and not copy.is_filled:
            self._hold(table, copy, self._from_table(table).limit(_HELD_ROWS + 1).toArrow())
            rows = self._held.get(table.name)
        if rows is None:
            return None
        names, schema = rows.column_names, table.arrow_schema
        cells = [rows[f.name] if f.name in names else pa.nulls(len(rows), f.type) for f in schema]
        return pa.table(cells, schema.names).cast(schema)

    def _hold(self, table: Table, copy: StagedCopy, rows: pa.Table) -> None:
        copy.is_filled, copy.file, self._held[table.name] = True, None, rows
        if len(rows) > _HELD_ROWS:
            del self._held[table.name]

    def _staged_days(self, table: Table, any_of: Sequence[Where]) -> list[StoragePath] | None:
        """The files of the days that may have such rows, if those days are all staged."""
        if not (table.partition_by and (folder := self.folder_for(table))):
            return None
        if not (copy := self._copy(table)):
            return []
        if not copy.is_filled:
            days = self._from_table(table).select("as_of").distinct().collect()
            copy.is_filled, copy.days = True, {row.as_of: None for row in days} | copy.days
        found = [files_of(folder, copy, day) for day in _days(copy, any_of or [{}])]
        return None if None in found else [file for files in found for file in files or ()]

    def _from_files(self, table: Table, any_of: Sequence[Where]) -> DataFrame | None:
        if (files := self._staged_days(table, any_of)) is None:
            return None
        if not files and table.name == CUSTOMER_FEATURES.name:  # only the table has its columns
            return None
        schema, folder = _schema(table, files[-1]) if files else table.arrow_schema, self._folder()
        assert folder
        return self._parquet(schema, folder / table.name, files)

    def _from_table(self, table: Table) -> DataFrame:
        self._commits.wait(table.name)
        return self._catalog.read(table.name)

    def _staged_rows(self, schema: pa.Schema, files: Sequence[StoragePath], rows: int) -> DataFrame:
        from pyspark.sql.pandas.types import from_arrow_schema

        spark = self._catalog.light_session if rows < _FEW_ROWS else self._spark()
        return spark.read.schema(from_arrow_schema(schema)).parquet(*(f.for_spark for f in files))

    def save(self) -> None:
        """Wait for the commits, write the index, and delete the files that it does not name."""
        self.flush()
        self._unsaved, folder = 0, self._folder()
        used = {name: copy for name, copy in self._copies.items() if copy}
        if not (folder and used):
            return
        self._confirm()
        for name, copy in used.items():
            copy.was_used = True
            if name in self._held and not copy.file:
                (file := new_file(folder / name)).write_table(self._held[name])
                copy.file = file.name
        idle = {n: c for n, c in self._index.items() if n not in self._copies and self._has(n)}
        for copy in idle.values():
            copy.was_used = False
        save_index(folder, used | idle)


def _how(day: Where, append: bool) -> tuple[Mode, Where | None]:
    return ("append", None) if append else ("overwrite", day)


def _days(copy: StagedCopy, any_of: Sequence[Where]) -> list[date]:
    """Those that may have rows that meet any of the conditions."""
    tests = [{"as_of": where["as_of"]} if "as_of" in where else {} for where in any_of]
    return [d for d in sorted(copy.days) if any(matches(t, {"as_of": d}.get, True) for t in tests)]


def _schema(table: Table, file: StoragePath) -> pa.Schema:
    """A day's own columns. Those of `customer_features` follow the settings."""
    with file.open() as stream:
        stored = pq.read_schema(stream)
    return with_declared(table, stored.insert(0, pa.field("as_of", pa.date32())))
