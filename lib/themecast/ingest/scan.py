"""Has Spark's workers read exports, a block each, and run a kernel on their rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import ceil

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from themecast.config.sources import Source
from themecast.errors import ThemecastError
from themecast.ingest.blocks import blocks_of, read_block
from themecast.ingest.fields import Field
from themecast.ingest.files import Export
from themecast.ingest.plan import Block, ReadPlan, plan_for
from themecast.ingest.profiling import (
    BlockStats,
    ExportProfile,
    Inspect,
    profile,
    profile_block,
    with_likely_reading,
)
from themecast.ingest.records import Records, from_batches
from themecast.ingest.rows import TYPES, Rows
from themecast.ingest.table_state import TableRead
from themecast.ingest.tables import opened, pinned
from themecast.quoting import quoted
from themecast.runtime.s3 import with_access
from themecast.runtime.tasks import map_partitions

Kernel = Callable[[ReadPlan, Block, Iterator[Records]], Iterable[pa.RecordBatch]]
_Batches = Iterable[pa.RecordBatch]
_Reader = Callable[[_Batches], Iterator[tuple[ReadPlan, Block, Iterator[Records]]]]
"""Turns a task's input into its blocks, each with its rows."""

_TASK_BYTES = 256 << 20
_ROW_BYTES = 50


def spark_plan(
    spark: SparkSession, export: Export, source: Source, fields: Sequence[Field], timezone: str
) -> ReadPlan:
    """A first plan for any export, also a table, whose columns only Spark can name."""
    return plan_for(opened(spark, export), source, fields, timezone)


def profile_exports(
    spark: SparkSession,
    plans: Sequence[ReadPlan],
    inspect: Inspect | None = None,
    copy: Callable[[DataFrame], DataFrame] | None = None,
) -> list[ExportProfile]:
    """Check every row of the exports, usually in one Spark job.

    Args:
        copy: Computes a frame once. It pins a view's rows for the passes that follow.
    """

    def task(read: _Reader, batches: _Batches) -> list[BlockStats]:
        return [profile_block(*block, inspect) for block in read(batches)]

    def run(pending: Sequence[ReadPlan]) -> Iterator[BlockStats]:
        for rows, read in _inputs(spark, pending):
            for found in map_partitions(rows, partial(task, read)):
                yield from found

    plans = [pinned(plan, copy) for plan in plans] if copy else plans
    return profile(with_likely_reading(plans), run)


def typed_frame(frame: DataFrame, plan: ReadPlan) -> DataFrame:
    """A caller's own frame, with the plan's fields read as a file's cells are. Other columns stay.

    Any row that cannot be read is an error.
    """
    export = replace(plan.export, table=TableRead(frame, tuple(frame.columns), is_pinned=False))
    [found] = profile_exports(frame.sparkSession, [replace(plan, export=export)])
    found.refuse_any_rejection()
    plan, places = found.plan, found.plan.layout.positions
    if blank := found.stats.counts["rows"]["skipped"]:
        raise ThemecastError(
            f"{plan.export.name} has {blank:,} rows without {' or '.join(places)}. Fill them in, "
            "or leave them out."
        )

    def convert(batches: _Batches) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            cells = pa.record_batch({name: batch.column(at) for name, at in places.items()})
            values = Rows(next(from_batches([cells])), plan).values
            for name, at in places.items():
                batch = batch.set_column(at, name, values[name])
            yield batch

    columns = list(frame.schema.fields)
    for ours in from_arrow_schema(pa.schema((f.name, TYPES[f.kind]) for f in plan.fields)):
        columns[places[ours.name]] = ours
    return frame.mapInArrow(convert, StructType(columns))


def scan(
    spark: SparkSession,
    plans: Sequence[ReadPlan],
    kernel: Kernel,
    schema: str | StructType,
    combine: Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]] = iter,
) -> DataFrame:
    """The rows that `kernel` makes of the exports, after `combine` has seen each task's."""

    def task(read: _Reader, batches: _Batches) -> Iterator[pa.RecordBatch]:
        return combine(batch for block in read(batches) for batch in kernel(*block))

    inputs = _inputs(spark, plans)
    parts = (rows.mapInArrow(with_access(partial(task, read)), schema) for rows, read in inputs)
    return reduce(lambda rows, more: rows.union(more), parts)


def scan_numbered(
    spark: SparkSession,
    plans: Sequence[ReadPlan],
    kernel: Callable[[Mapping[str, int], ReadPlan, Block, Iterator[Records]], _Batches],
    schema: pa.Schema,
) -> DataFrame:
    """As `scan`, for a kernel that gives rows their export's number. Adds its name, `_file`."""
    names = [plan.export.name for plan in plans]
    numbered = partial(kernel, {name: number for number, name in enumerate(names)})
    name = F.lit(names)[F.col("export")] if len(names) > 1 else F.lit(names[0])
    return scan(spark, plans, numbered, from_arrow_schema(schema)).withColumn("_file", name)


def scan_rejections(
    spark: SparkSession, plans: Sequence[ReadPlan], inspect: Inspect | None, load: int
) -> DataFrame:
    """A row of `rejected_rows` for each row that the profiled plans reject."""

    def kernel(plan: ReadPlan, block: Block, chunks: Iterator[Records]) -> Iterator[pa.RecordBatch]:
        for records in chunks:
            rows = Rows(records, plan)
            if inspect:
                inspect(rows)
            if rows.rejected.any():
                found = rows.rejections(plan.lines_before.get(block, 0))
                yield pa.record_batch(found | {"file": [plan.export.name] * len(found["raw"])})

    schema = "line long, reason string, raw string, customer_id string, day date, file string"
    return scan(spark, plans, kernel, schema).withColumn("load", F.lit(load))


def _inputs(spark: SparkSession, plans: Sequence[ReadPlan]) -> list[tuple[DataFrame, _Reader]]:
    """One for each table, and one for all the files."""
    files = [plan for plan in plans if not plan.export.table]
    tables = [_table_input(plan, plan.export.table.rows) for plan in plans if plan.export.table]
    return [*tables, _files_input(spark, files)] if files else tables


def _files_input(spark: SparkSession, plans: Sequence[ReadPlan]) -> tuple[DataFrame, _Reader]:
    """Workers read the bytes themselves: passing lines through the JVM costs more than parsing."""
    blocks = [(plan, block) for plan in plans for block in blocks_of(plan)]
    size = sum(plan.export.size for plan in plans)
    tasks = min(len(blocks), ceil(size / _TASK_BYTES))
    one_per_core = len(blocks) > 1 and tasks < 8
    # Spark judges a result's size by its input's, and would broadcast one that comes from a few
    # block numbers. So the input has about a row per row, of which one per block is kept.
    step = max(size // _ROW_BYTES // max(len(blocks), 1), 1)
    numbers = spark.range(len(blocks) * step, numPartitions=None if one_per_core else tasks or 1)

    def read(batches: _Batches) -> Iterator[tuple[ReadPlan, Block, Iterator[Records]]]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                plan, block = blocks[number // step]
                yield plan, block, read_block(plan, block)

    return numbers.where(F.col("id") % step == 0), read


def _table_input(plan: ReadPlan, rows: DataFrame) -> tuple[DataFrame, _Reader]:
    def read(batches: _Batches) -> Iterator[tuple[ReadPlan, Block, Iterator[Records]]]:
        task = TaskContext.get()
        yield plan, ("", task.partitionId() if task else 0), from_batches(batches)

    cells = [F.col(quoted(theirs)).alias(ours) for ours, theirs in plan.layout.columns.items()]
    return rows.select(cells), read
