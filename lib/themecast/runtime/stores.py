"""What the two kinds of store share: Delta tables as Spark reads and writes them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from themecast.runtime.conditions import Where, comparisons, in_sql, matches
from themecast.runtime.files import StoragePath
from themecast.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Mode = Literal["append", "overwrite"]
HistoryEntry = Mapping[str, Any]
"""A row of `DESCRIBE HISTORY`."""

STATS_COLUMNS = "delta.dataSkippingStatsColumns"
# With deletion vectors or column mapping, delta-rs and Polars could not read the tables.
_PROPERTIES = {"delta.enableDeletionVectors": "false", "delta.columnMapping.mode": "none"}
_HOUSEKEEPING = ("OPTIMIZE", "VACUUM", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "COMPUTE STATS")
_LISTED_BY_DRIVER = "spark.sql.sources.parallelPartitionDiscovery.threshold"


class Store(ABC):
    """The tables. Tasks write a day's files, and a store publishes them in one commit."""

    def __init__(self, spark: Callable[[], SparkSession], confirm: Callable[[], None]) -> None:
        """`confirm` raises if this run may no longer write. It is called before each commit."""
        self._spark, self._confirm = spark, confirm
        self._is_only_writer = False
        self._changed_by_sql: set[str] = set()

    @abstractmethod
    def as_only_writer(self) -> AbstractContextManager[None]:
        """The span in which nothing else writes, so that what was read of a table stays true."""

    @abstractmethod
    def sql_name(self, name: str) -> str: ...

    @abstractmethod
    def exists(self, table: Table) -> bool: ...

    @abstractmethod
    def version(self, table: Table) -> int:
        """Of a table that exists."""

    @abstractmethod
    def collect(
        self, table: Table, columns: Sequence[str] | None, where: Where, limit: int | None = None
    ) -> pa.Table:
        """Rows for the driver; none if the table does not exist."""

    @abstractmethod
    def write(
        self, table: Table, rows: DataFrame | pa.Table, mode: Mode, where: Where | str | None
    ) -> int:
        """Returns the number of rows written. `where` limits what an overwrite removes."""

    @abstractmethod
    def folder_for(self, table: Table) -> StoragePath | None:
        """Where tasks write the files that `write_day` will keep, if it keeps any."""

    @abstractmethod
    def write_day(
        self, table: Table, as_of: date, files: Sequence[StoragePath], *, append: bool
    ) -> int:
        """Publish Parquet files that lack only `as_of`, and use them up. Returns their rows."""

    @abstractmethod
    def day_files(self, table: Table, as_of: date) -> list[StoragePath] | None:
        """The files with just that day's rows, if they can be read without Spark."""

    @abstractmethod
    def history_bytes(self) -> float:
        """About the size of the stored transactions, known without Spark; else infinity."""

    def flush(self) -> None:  # noqa: B027
        """Wait until all writes so far are committed."""

    def end_step(self) -> None:  # noqa: B027
        """No frame from before this call is used after it."""

    def name_to_change(self, table: Table) -> str:
        """The table's name for SQL of the caller's own, which may run at any time from now on."""
        self.flush()
        self._confirm()
        self._changed_by_sql.add(table.name)
        return self.sql_name(table.name)

    def read(self, table: Table, any_of: Sequence[Where] = ()) -> DataFrame:
        """The rows of a table that exists: all, or those that meet any of the conditions.

        The only writer gets the rows as they are now. Any other frame follows the table, as it
        may be a notebook's, which outlives files.
        """
        from pyspark.sql import functions as F

        rows = self._from_files(table, any_of) if self._is_only_writer else None
        rows = self._from_table(table) if rows is None else rows
        stored = rows.columns
        # An earlier release may not have stored every declared column.
        added = {c.name: F.lit(None).cast(c.type) for c in table.columns if c.name not in stored}
        rows = rows.withColumns(added) if added else rows
        if not (any_of and all(map(comparisons, any_of))):
            return rows
        return rows.where(reduce(or_, (matches(where, F.col, F.lit(True)) for where in any_of)))

    @abstractmethod
    def _from_files(self, table: Table, any_of: Sequence[Where]) -> DataFrame | None:
        """At least those rows, from named Parquet files, which spares the JVM Delta's log."""

    def _from_table(self, table: Table) -> DataFrame:
        return self._spark().table(self.sql_name(table.name))

    def _parquet(
        self, schema: pa.Schema, folder: StoragePath, files: Sequence[StoragePath]
    ) -> DataFrame:
        """Files of a folder that may be partitioned."""
        from pyspark.sql.pandas.types import from_arrow_schema

        spark = self._spark()
        if not files:
            return spark.createDataFrame([], from_arrow_schema(schema)).limit(0)
        if len(files) > 32:  # past which Spark would run a job to look them up
            spark.conf.set(_LISTED_BY_DRIVER, 2_000)
        reader = spark.read.schema(from_arrow_schema(schema)).option("basePath", folder.for_spark)
        return reader.parquet(*(file.for_spark for file in files)).select(schema.names)


def declared(table: Table, rows: DataFrame) -> DataFrame:
    """The declared columns only, cast and commented."""
    from pyspark.sql import functions as F

    return rows.select(
        [
            F.col(f"`{c.name}`").cast(c.type).alias(c.name, metadata={"comment": c.comment})
            for c in table.columns
        ]
    )


def write_options(
    table: Table, mode: Mode, where: Where | str | None, is_new: bool
) -> dict[str, str]:
    """For Spark's Delta writer."""
    options = {"overwriteSchema" if mode == "overwrite" and not where else "mergeSchema": "true"}
    if not is_new:
        return options | ({"replaceWhere": in_sql(where)} if where else {})
    if indexed := table.indexed_columns:
        options[STATS_COLUMNS] = ",".join(indexed)
    elif indexed is not None:
        options["delta.dataSkippingNumIndexedCols"] = "0"
    return options | _PROPERTIES


def changes_rows(commit: HistoryEntry) -> bool:
    """False for housekeeping, such as the compaction that Databricks may run after a write."""
    return not str(commit.get("operation")).startswith(_HOUSEKEEPING)


def rows_written(commits: Iterable[HistoryEntry]) -> int:
    metrics = (commit.get("operationMetrics") or {} for commit in filter(changes_rows, commits))
    return sum(int(found.get("numOutputRows", 0)) for found in metrics)


def with_declared(table: Table, schema: pa.Schema) -> pa.Schema:
    """With the declared columns that an earlier release did not store."""
    return pa.schema([*schema, *(f for f in table.arrow_schema if f.name not in schema.names)])


def no_rows(table: Table, columns: Sequence[str] | None) -> pa.Table:
    return table.rows([]).select(columns or table.arrow_schema.names)
