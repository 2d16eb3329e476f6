"""Where tables live: a catalog or URI that Spark reaches, or a local folder."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from themecast.quoting import quoted
from themecast.runtime.bucket_files import dataset_of, mergeable_schema
from themecast.runtime.remote import frame_of
from themecast.tables import Table

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset
    from pyspark.sql import DataFrame, SparkSession

Mode = Literal["append", "overwrite", "ignore"]

# With deletion vectors or column mapping, delta-rs and Polars could not read the tables.
_PROPERTIES = {"delta.enableDeletionVectors": "false", "delta.columnMapping.mode": "none"}
_STATS_COLUMNS = "delta.dataSkippingStatsColumns"
_FEW_FILES = 120
"""Past this, opening every file costs more than Delta's own choice among them."""
_GLOB = re.compile(r"[*?\[\]{}\\]")


@dataclass(frozen=True)
class Commit:
    """A table's latest write."""

    version: int
    rows: int


class Store:
    """Tables under a URI or in a catalog schema. Everything goes through Spark."""

    def __init__(self, spark: Callable[[], SparkSession], root: str, in_catalog: bool) -> None:
        self._spark, self._root, self._in_catalog = spark, root, in_catalog

    def path(self, table: Table) -> str:
        return f"{self._root}/tables/{table.name}"

    def sql_name(self, table: Table) -> str:
        if self._in_catalog:
            return f"{self._schema}.`{table.name}`"
        return f"delta.{quoted(self.path(table))}"

    def name_to_change(self, table: Table) -> str:
        """The table's name, for SQL of the caller's own."""
        return self.sql_name(table)

    def as_only_writer(self) -> AbstractContextManager[None]:
        """The span in which nothing else writes to the tables."""
        return nullcontext()

    def exists(self, table: Table) -> bool:
        from pyspark.errors import AnalysisException

        if self._in_catalog:
            return self._spark().catalog.tableExists(self.sql_name(table))
        try:
            return bool(self.read(table).columns)
        except AnalysisException as error:
            missing = ("PATH_NOT_FOUND", "DELTA_PATH_DOES_NOT_EXIST", "DELTA_TABLE_NOT_FOUND")
            if error.getCondition() in (*missing, "DELTA_MISSING_DELTA_TABLE"):
                return False
            raise

    def read(self, table: Table) -> DataFrame:
        if self._in_catalog:
            return _with_declared(table, self._spark().table(self.sql_name(table)))
        return _with_declared(table, self._spark().read.format("delta").load(self.path(table)))

    def read_now(self, table: Table, as_of: date | None = None) -> DataFrame:
        """For a query that runs at once. With a day, other days may be left out."""
        return self.read(table)

    def collect(
        self,
        table: Table,
        columns: Sequence[str] | None,
        equal: Mapping[str, Any],
        limit: int | None = None,
    ) -> pa.Table:
        if not self.exists(table):
            return table.rows([]).select(columns or table.arrow_schema.names)
        return self._collect(table, columns, equal, limit)

    def _collect(
        self,
        table: Table,
        columns: Sequence[str] | None,
        equal: Mapping[str, Any],
        limit: int | None,
    ) -> pa.Table:
        rows = self.read(table)
        for name, value in equal.items():
            rows = rows.where(_matches(rows[name], value))
        rows = rows.select(*columns or "*")
        return (rows.limit(limit) if limit else rows).toArrow()

    def last_commit(self, table: Table) -> Commit:
        history = self._spark().sql(f"DESCRIBE HISTORY {self.sql_name(table)} LIMIT 1")
        return _commit(history.collect()[0].asDict())

    def write(
        self, table: Table, rows: DataFrame | pa.Table, mode: Mode, where: str | None
    ) -> None:
        from pyspark.sql import functions as F

        if isinstance(rows, pa.Table):
            rows = frame_of(self._spark(), rows)
        declared = rows.select(
            [
                F.col(f"`{c.name}`").cast(c.type).alias(c.name, metadata={"comment": c.comment})
                for c in table.columns
            ]
        )
        writer = declared.write.format("delta").mode(mode).partitionBy(*table.partition_by)
        if not self.exists(table):
            writer = writer.options(**_PROPERTIES)
            if indexed := table.indexed_columns:
                writer = writer.option(_STATS_COLUMNS, ",".join(indexed))
            elif indexed is not None:
                writer = writer.option("delta.dataSkippingNumIndexedCols", "0")
            if self._in_catalog:
                self._spark().sql(f"CREATE SCHEMA IF NOT EXISTS {self._schema}")
        elif where and self._in_catalog:
            # `saveAsTable` would replace the table's entry in the catalog too.
            named = declared.writeTo(self.sql_name(table)).option("mergeSchema", "true")
            named.overwrite(F.expr(where))
            return
        elif where:
            writer = writer.option("replaceWhere", where)
        replaces_all = mode == "overwrite" and not where
        writer = writer.option("overwriteSchema" if replaces_all else "mergeSchema", "true")
        if self._in_catalog:
            writer.saveAsTable(self.sql_name(table))
        else:
            writer.save(self.path(table))

    @property
    def _schema(self) -> str:
        return ".".join(f"`{part}`" for part in self._root.split("."))


class LocalStore(Store):
    """Tables in a local folder. delta-rs does the small jobs, in milliseconds and with no JVM."""

    def __init__(self, spark: Callable[[], SparkSession], root: str) -> None:
        super().__init__(spark, root, in_catalog=False)

    def exists(self, table: Table) -> bool:
        return any(Path(self.path(table), "_delta_log").glob("[0-9]*.json"))

    def read_now(self, table: Table, as_of: date | None = None) -> DataFrame:
        """Few files go to Spark by name, as delta-rs reads the log in a hundredth of the time."""
        from pyspark.sql.pandas.types import from_arrow_schema

        root, is_daily = self.path(table), as_of and "as_of" in table.partition_by
        files = self._dataset(table, _pruning("as_of", as_of) if is_daily else ())
        if not 0 < len(files.files) <= _FEW_FILES or _GLOB.search(root):
            return self.read(table)
        reader = self._spark().read.schema(from_arrow_schema(files.schema)).option("basePath", root)
        return reader.parquet(*(f"{root}/{file}" for file in files.files)).select(
            files.schema.names
        )

    def _collect(
        self,
        table: Table,
        columns: Sequence[str] | None,
        equal: Mapping[str, Any],
        limit: int | None,
    ) -> pa.Table:
        wanted = pc.scalar(True)
        for name, value in equal.items():
            wanted &= _matches(pc.field(name), value)
        days = [
            test
            for name in table.partition_by
            if name in equal
            for test in _pruning(name, equal[name])
        ]
        rows = self._dataset(table, days).scanner(list(columns) if columns else None, filter=wanted)
        return rows.head(limit) if limit else rows.to_table()

    def _dataset(self, table: Table, pruning: Sequence[tuple[str, str, Any]]) -> Dataset:
        """With null for the declared columns that an earlier version did not store."""
        files = dataset_of(self.path(table), pruning)
        added = [field for field in table.arrow_schema if field.name not in files.schema.names]
        return files.replace_schema(pa.schema([*files.schema, *added])) if added else files

    def last_commit(self, table: Table) -> Commit:
        """Read from the log, as delta-rs finds no history under a path that holds # or ?."""
        last = max(Path(self.path(table), "_delta_log").glob("[0-9]" * 20 + ".json"))
        with last.open("rb") as actions:
            infos = (json.loads(line).get("commitInfo") for line in actions)
            said: dict[str, Any] = next(filter(None, infos), {})
        return _commit(said | {"version": int(last.stem)})

    def write(
        self, table: Table, rows: DataFrame | pa.Table, mode: Mode, where: str | None
    ) -> None:
        from deltalake import write_deltalake

        if not isinstance(rows, pa.Table):
            return super().write(table, rows, mode, where)
        exists, replaces_all = self.exists(table), mode == "overwrite" and not where
        merges = exists and not replaces_all
        schema = mergeable_schema(table, self.path(table)) if merges else table.arrow_schema
        indexed = None if exists else table.indexed_columns
        write_deltalake(  # type: ignore[call-overload]
            self.path(table),
            rows.select(schema.names).cast(schema),
            mode=mode,
            predicate=where if exists else None,
            configuration={_STATS_COLUMNS: ",".join(indexed)} if indexed else None,
            partition_by=list(table.partition_by),
            description=table.comment,
            schema_mode="overwrite" if replaces_all else "merge",
        )


def _with_declared(table: Table, rows: DataFrame) -> DataFrame:
    """With null for the declared columns that an earlier version did not store."""
    from pyspark.sql import functions as F

    stored = rows.columns
    added = {c.name: F.lit(None).cast(c.type) for c in table.columns if c.name not in stored}
    return rows.withColumns(added) if added else rows


def _matches(column: Any, value: Any) -> Any:
    """For Spark's columns and Arrow's fields alike."""
    if isinstance(value, slice):
        return (column >= value.start) & (column < value.stop)
    return column == value


def _pruning(name: str, value: Any) -> list[tuple[str, str, Any]]:
    if isinstance(value, slice):
        return [(name, ">=", value.start), (name, "<", value.stop)]
    return [(name, "=", value)]


def _commit(entry: Mapping[str, Any]) -> Commit:
    metrics = entry.get("operationMetrics") or {}
    rows = metrics.get("numOutputRows", metrics.get("num_added_rows", 0))
    return Commit(entry["version"], int(rows))
