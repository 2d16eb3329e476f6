"""Has Spark's workers read exports, a block each, and run a kernel on their rows."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import ceil

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from themecast.config.sources import Source
from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.ingest.blocks import blocks_of, read_block
from themecast.ingest.fields import Field, as_mapped
from themecast.ingest.files import Export
from themecast.ingest.layout import table_layout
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
from themecast.quoting import quoted

Kernel = Callable[[ReadPlan, Block, Iterator[Records]], Iterable[pa.RecordBatch]]

_TASK_BYTES = 256 << 20
_ROW_BYTES = 50


def survey_exports(
    spark: SparkSession, plans: Sequence[ReadPlan], inspect: Inspect | None = None
) -> list[ExportProfile]:
    """Check every row of the exports, usually in one Spark job."""
    return _profile(with_likely_reading(plans), partial(scan, spark), inspect)


def typed_frame(frame: DataFrame, plan: ReadPlan) -> DataFrame:
    """A caller's own frame, with the plan's fields read as a file's cells are. Other columns stay.

    Any row that cannot be read is an error.
    """
    [found] = _profile([plan], lambda plans, *how: _scan_frame(frame, plans[0], *how), None)
    found.refuse_any_rejection()
    plan, places = found.plan, found.plan.layout.positions
    if blank := found.stats.counts["rows"]["skipped"]:
        raise ThemecastError(
            f"{plan.export.name} has {blank:,} rows without {' or '.join(places)}. Fill them in, "
            "or leave them out."
        )

    def convert(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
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


def _profile(
    plans: Sequence[ReadPlan],
    scanned: Callable[[Sequence[ReadPlan], Kernel, str], DataFrame],
    inspect: Inspect | None,
) -> list[ExportProfile]:
    def kernel(plan: ReadPlan, block: Block, chunks: Iterator[Records]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch(
            {"stats": [pickle.dumps(profile_block(plan, block, chunks, inspect))]}
        )

    def run(pending: Sequence[ReadPlan]) -> list[BlockStats]:
        found = scanned(pending, kernel, "stats binary").collect()
        return [pickle.loads(row.stats) for row in found]

    return profile(plans, run)


def scan(
    spark: SparkSession, plans: Sequence[ReadPlan], kernel: Kernel, schema: str | StructType
) -> DataFrame:
    """The rows that `kernel` makes of the exports."""
    files = [plan for plan in plans if plan.export.paths]
    tables = [plan for plan in plans if not plan.export.paths]
    parts = [_scan_frame(open_table(spark, plan.export), plan, kernel, schema) for plan in tables]
    parts += [_scan_files(spark, files, kernel, schema)] if files else []
    return reduce(lambda rows, more: rows.union(more), parts)


def scan_numbered(
    spark: SparkSession,
    plans: Sequence[ReadPlan],
    kernel: Callable[
        [Mapping[str, int], ReadPlan, Block, Iterator[Records]], Iterable[pa.RecordBatch]
    ],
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

    schema = "line long, reason string, raw string, customer_id string, file string"
    return scan(spark, plans, kernel, schema).withColumn("load", F.lit(load))


def spark_plan(
    spark: SparkSession, export: Export, source: Source, fields: Sequence[Field], timezone: str
) -> ReadPlan:
    """A first plan for any export, also one whose columns only Spark can name."""
    layout = None
    if not export.paths:
        columns = open_table(spark, export).columns
        layout = table_layout(export.name, columns, as_mapped(fields, source))
    return plan_for(export, source, fields, timezone, layout)


def stamped(spark: SparkSession, export: Export) -> Export:
    """A catalog table with a stamp from its data files. One without files gets none."""
    files = sorted(open_table(spark, export).inputFiles())
    return replace(export, stamp=fingerprint(files) if files else None)


def open_table(spark: SparkSession, export: Export) -> DataFrame:
    try:
        if export.format == "delta":
            table = spark.read.format("delta").load(export.name)
        else:
            table = spark.table(export.name)
        table.schema  # noqa: B018  Spark Connect looks the table up only now
    except AnalysisException as error:
        raise ThemecastError(
            f"Cannot read the table {export.name} ({error.getCondition()}). "
            "Check its name, and that this Spark session may read it."
        ) from None
    return table


def _scan_files(
    spark: SparkSession, plans: Sequence[ReadPlan], kernel: Kernel, schema: str | StructType
) -> DataFrame:
    """Workers read the bytes themselves: passing lines through the JVM costs more than parsing."""
    blocks = [(plan, block) for plan in plans for block in blocks_of(plan)]
    size = sum(plan.export.size for plan in plans)
    tasks = min(len(blocks), ceil(size / _TASK_BYTES))
    one_per_core = len(blocks) > 1 and tasks < 8
    # Spark judges a result's size by its input's, and would broadcast one that comes from a few
    # block numbers. So the input has about a row per row, of which one per block is kept.
    step = max(size // _ROW_BYTES // max(len(blocks), 1), 1)
    numbers = spark.range(len(blocks) * step, numPartitions=None if one_per_core else tasks or 1)

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                plan, block = blocks[number // step]
                yield from kernel(plan, block, read_block(plan, block))

    return numbers.where(F.col("id") % step == 0).mapInArrow(run, schema)


def _scan_frame(
    frame: DataFrame, plan: ReadPlan, kernel: Kernel, schema: str | StructType
) -> DataFrame:
    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task = TaskContext.get()
        yield from kernel(plan, ("", task.partitionId() if task else 0), from_batches(batches))

    cells = [F.col(quoted(theirs)).alias(ours) for ours, theirs in plan.layout.columns.items()]
    return frame.select(cells).mapInArrow(run, schema)
