"""Opens catalog tables, views and Delta folders through Spark, never by their files."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, DataFrameReader, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming import DataStreamReader

from themecast.errors import ThemecastError
from themecast.ingest.fields import clock_of, dating_field
from themecast.ingest.files import Export
from themecast.ingest.plan import ReadPlan
from themecast.ingest.table_state import UNDATED, Checksums, Effect, TableCommit, TableRead
from themecast.ingest.times import swaps_iso
from themecast.quoting import quoted
from themecast.runtime.files import StoragePath

logger = logging.getLogger(__name__)

_RECENT_COMMITS = 10
_NO_DATA_CHANGE = ("OPTIMIZE", "VACUUM", "REORG", "SET TBLPROPERTIES", "UPGRADE PROTOCOL")
_ISO_TIME = r"^\d{4}-\d\d(-\d\d([T ]\d\d:[\d:.]+(Z|[+-]\d\d:\d\d)?)?)?$"
"""Text that Spark's cast and our parser put on the same day."""


def opened(spark: SparkSession, export: Export) -> Export:
    """A table's export with its rows, pinned to the latest version where it has versions."""
    if export.paths or export.table:
        return export
    if commits := history(spark, export, _RECENT_COMMITS):
        with suppress(AnalysisException):  # Unity Catalog has no time travel under a row filter
            rows = _load(spark.read.option("versionAsOf", commits[0].version), export)
            return replace(export, table=TableRead(rows, tuple(rows.columns), True, commits))
    try:
        rows = _load(spark.read, export)
        return replace(export, table=TableRead(rows, tuple(rows.columns), is_pinned=False))
    except AnalysisException as error:
        raise ThemecastError(
            f"Cannot read the table {export.name} ({error.getCondition()}). "
            "Check its name, and that this Spark session may read it."
        ) from None


def open_table(spark: SparkSession, export: Export) -> DataFrame:
    table = opened(spark, export).table
    assert table
    return table.rows


def pinned(plan: ReadPlan, copy: Callable[[DataFrame], DataFrame]) -> ReadPlan:
    """The plan, with a copy of the columns that it reads if its table has no versions."""
    if not (table := plan.export.table) or table.is_pinned:
        return plan
    table = replace(table, rows=copy(wanted(table.rows, plan)), is_pinned=True)
    return replace(plan, export=replace(plan.export, table=table))


def history(spark: SparkSession, export: Export, count: int) -> list[TableCommit]:
    """The latest commits, newest first; none for a view or a table of another format."""
    parts = ["delta", _location(export)] if export.format == "delta" else _parts(export.name)
    try:
        rows = spark.sql(f"DESCRIBE HISTORY {'.'.join(map(quoted, parts))} LIMIT {count}")
        found = rows.withColumn("time", F.unix_micros("timestamp")).collect()
    except PySparkException:
        return []
    return sorted((TableCommit(row.version, row.time, _effect(row)) for row in found), reverse=True)


def appended(
    spark: SparkSession, plan: ReadPlan, after: int, folder: StoragePath
) -> tuple[DataFrame, int] | None:
    """A copy of the rows that were appended after a version, and the last version that they cover.

    A batch read opens every file of a table that has no change feed, so this is a stream that
    runs once. It gives None if rows were also removed, or if the log or a file has expired.
    """
    options = {"startingVersion": str(after + 1), "ignoreMissingFiles": "false"}
    try:
        rows = wanted(_load(spark.readStream.options(**options), plan.export), plan)
        writer = rows.writeStream.option("checkpointLocation", (folder / "offsets").for_spark)
        query = writer.trigger(availableNow=True).start((folder / "rows").for_spark, "parquet")
        try:
            query.awaitTermination()
        finally:
            query.stop()
    except PySparkException as error:
        logger.debug("Cannot stream %s: %s", plan.export.name, error.getCondition())
        return None
    progress = query.lastProgress
    if not (progress and (end := json.loads(progress.json)["sources"][0]["endOffset"])):
        return None
    end = json.loads(end) if isinstance(end, str) else end  # text over Spark Connect
    copy = spark.read.schema(rows.schema).parquet((folder / "rows").for_spark)
    return copy, end["reservoirVersion"] - (end["index"] < 0)  # -1 is before a version's files


def wanted(rows: DataFrame, plan: ReadPlan) -> DataFrame:
    """The columns that a plan reads. Parquet cannot hold a view's column of bare nulls."""
    types = dict(rows.dtypes)
    columns = {name: F.col(quoted(name)) for name in sorted({*plan.layout.columns.values()})}
    return rows.select(
        [(c.cast("string") if types[n] == "void" else c).alias(n) for n, c in columns.items()]
    )


def checksums(rows: DataFrame, plan: ReadPlan) -> Checksums:
    """Of the columns that a plan reads, in one pass that never crosses Python."""
    cells = []
    for name, kind in (rows := wanted(rows, plan)).dtypes:
        cell = F.col(quoted(name))
        cell = cell.cast("string") if "<" in kind or kind == "variant" else cell
        cells += [cell, cell.isNull()]  # Spark's hash skips nulls
    hashes = F.shiftright(F.xxhash64(*cells), 20)  # leaves room for their sum
    found = rows.groupBy(_day(rows, plan).alias("day")).agg(F.count("*"), F.sum(hashes))
    days = found.withColumn("day", F.col("day").cast("string")).collect()
    return {day or UNDATED: [count, total] for day, count, total in days}


def on_days(rows: DataFrame, plan: ReadPlan, days: Sequence[str]) -> DataFrame:
    """The rows under these keys of `checksums`."""
    day, dates = _day(rows, plan), [F.lit(d).cast("date") for d in sorted(days) if d != UNDATED]
    # Delta skips files by the range.
    is_dated = day.between(dates[0], dates[-1]) & day.isin(dates) if dates else F.lit(False)
    return rows.where(is_dated | day.isNull() if UNDATED in days else is_dated)


def _day(rows: DataFrame, plan: ReadPlan) -> Column:
    """A row's day, or its month's first; null where our parser might read another."""
    field, columns, source = dating_field(plan.fields), plan.layout.columns, plan.source
    if not field or field.name not in columns or "time_zone" in columns:
        return F.lit(None).cast("date")
    kind, cell = dict(rows.dtypes)[columns[field.name]], F.col(quoted(columns[field.name]))
    is_instant = kind == "timestamp" and clock_of(field.name) not in columns
    if kind == "string" and not swaps_iso(source.date_format):
        kind, cell = "timestamp", F.when(cell.rlike(_ISO_TIME), cell.try_cast("timestamp"))
    if kind not in ("date", "timestamp", "timestamp_ntz") or (source.timezone and not is_instant):
        return F.lit(None).cast("date")
    return F.trunc(cell, "month") if field.kind == "month" else cell.cast("date")


def _load(reader: DataFrameReader | DataStreamReader, export: Export) -> DataFrame:
    if export.format == "delta":
        return reader.format("delta").load(_location(export))
    return reader.table(export.name)


def _parts(name: str) -> list[str]:
    """Of a name such as main.`card data`.rows, without the quotes."""
    found = re.findall(r"`((?:[^`]|``)*)`|([^.`]+)", name)
    return [inner.replace("``", "`") or plain.strip() for inner, plain in found]


def _location(export: Export) -> str:
    return StoragePath.of(export.name).for_spark


def _effect(commit: Row) -> Effect:
    """A first guess, which spares a stream that would fail. The stream itself refuses removals."""
    operation, given = commit.operation or "", commit.operationParameters or {}
    metrics = commit.operationMetrics or {}
    if operation.startswith(_NO_DATA_CHANGE):
        return "none"
    touched = (metrics.get(f"numTargetRows{how}") for how in ("Updated", "Deleted"))
    only_inserts = operation == "MERGE" and set(touched) == {"0"}
    mode = (given.get("mode") or given.get("outputMode") or "").strip('"')
    is_append = operation in ("WRITE", "STREAMING UPDATE") and mode == "Append"
    return "append" if is_append or only_inserts or operation == "COPY INTO" else "other"
