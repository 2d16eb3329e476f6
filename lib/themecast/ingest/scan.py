"""Has Spark read exports, and runs a kernel on each block of rows in its workers."""

import gzip
import io
import pickle
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby, pairwise
from operator import itemgetter
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from themecast.config.sources import Source
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field, as_mapped
from themecast.ingest.files import Export, digest
from themecast.ingest.layout import Layout, is_read_whole, table_layout
from themecast.ingest.plan import Block, Plan, plan_for
from themecast.ingest.records import CHUNK_ROWS, Records, from_batches
from themecast.ingest.rows import Rows
from themecast.ingest.survey import (
    BlockTally,
    Inspect,
    Surveyed,
    survey,
    tally_block,
    with_likely_reading,
)

Kernel = Callable[[Plan, Block, Iterator[Records]], Iterable[pa.RecordBatch]]


def survey_exports(
    spark: SparkSession, plans: Sequence[Plan], inspect: Inspect | None = None
) -> list[Surveyed]:
    """Check every row of the exports, usually in one Spark job."""

    def kernel(plan: Plan, block: Block, chunks: Iterator[Records]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"tally": [pickle.dumps(tally_block(plan, block, chunks, inspect))]})

    def run(pending: Sequence[Plan]) -> list[BlockTally]:
        try:
            found = scan(spark, pending, kernel, "tally binary").collect()
        except Exception as error:  # the JVM's own errors arrive unwrapped
            if not (failed := re.search(r"FAILED_READ_FILE.*? file (\S+?)\.?\s", str(error))):
                raise
            raise ThemecastError(
                f"{unquote(failed[1]).removeprefix('file://')} is damaged, cut short or still "
                "being written. Copy or export it again."
            ) from None
        return [pickle.loads(row.tally) for row in found]

    return survey(with_likely_reading(plans), run)


def scan(
    spark: SparkSession, plans: Sequence[Plan], kernel: Kernel, schema: str | StructType
) -> DataFrame:
    """The rows that `kernel` makes of the exports. Files that are alike share one reader."""
    groups: dict[object, list[Plan]] = defaultdict(list)
    for plan in plans:
        if plan.in_one_block or plan.export.paths != (plan.export.name,):
            groups[plan.export.name].append(plan)
        else:
            groups[is_read_whole(plan.export, plan.source), str(plan.layout.schema)].append(plan)
    parts = [
        _read(spark, group).mapInArrow(partial(_run, group, kernel), schema)
        for group in groups.values()
    ]
    return reduce(lambda rows, more: rows.union(more), parts)


def scan_numbered(
    spark: SparkSession,
    plans: Sequence[Plan],
    kernel: Callable[[Mapping[str, int], Plan, Block, Iterator[Records]], Iterable[pa.RecordBatch]],
    schema: pa.Schema,
) -> DataFrame:
    """As `scan`, for a kernel that gives rows their export's number. Adds its name, `_file`."""
    names = [plan.export.name for plan in plans]
    numbered = partial(kernel, {name: number for number, name in enumerate(names)})
    name = F.lit(names)[F.col("export")] if len(names) > 1 else F.lit(names[0])
    return scan(spark, plans, numbered, from_arrow_schema(schema)).withColumn("_file", name)


def scan_rejections(
    spark: SparkSession, plans: Sequence[Plan], inspect: Inspect | None, load: int
) -> DataFrame:
    """A row of `rejected_rows` for each row that the surveyed plans reject."""

    def kernel(plan: Plan, block: Block, chunks: Iterator[Records]) -> Iterator[pa.RecordBatch]:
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
) -> Plan:
    """A first plan for any export, also one whose columns only Spark can name."""
    layout = None
    if not export.paths:
        columns = open_table(spark, export).columns
        layout = table_layout(export.name, columns, as_mapped(fields, source))
    return plan_for(export, source, fields, timezone, layout)


def stamped(spark: SparkSession, export: Export) -> Export:
    """A catalog table with a stamp from its data files. One without files gets none."""
    files = sorted(open_table(spark, export).inputFiles())
    return replace(export, stamp=digest(files) if files else None)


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


def _read(spark: SparkSession, plans: Sequence[Plan]) -> DataFrame:
    """`_path` and `_start` of each row's block, then its line, its file or a column per field."""
    first = plans[0]
    export, layout = first.export, first.layout
    # Spark takes every path for a pattern.
    paths = [re.sub(r"([\\*?\[\]{}])", r"\\\1", p) for plan in plans for p in plan.export.paths]
    path, start = F.col("_metadata.file_path"), F.col("_metadata.file_block_start")
    cells = [
        F.col("`{}`".format(layout.header[at].replace("`", "``"))).alias(name)
        for name, at in layout.positions.items()
    ]
    if not export.paths:
        rows, path, start = open_table(spark, export), F.lit(""), F.spark_partition_id()
    elif layout.schema is not None:
        # Spark has no type for nanoseconds, in which pandas writes times.
        if any(getattr(kind, "unit", "") == "ns" for kind in layout.schema.types):
            spark.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")
        base = {} if export.paths == (export.name,) else {"basePath": export.name}
        rows = spark.read.options(**base).parquet(*paths)
    elif is_read_whole(export, first.source):
        rows, start, cells = (
            spark.read.format("binaryFile").load(paths),
            F.lit(0),
            [F.col("content")],
        )
    else:
        rows, cells = spark.read.text(paths), [F.col("value").cast("binary")]
    start = F.lit(0) if first.in_one_block else start
    rows = rows.select(path.alias("_path"), start.alias("_start"), *cells)
    return rows.coalesce(1) if first.in_one_block else rows


def _run(
    plans: Sequence[Plan], kernel: Kernel, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    by_path = {_bare(path): plan for plan in plans for path in plan.export.paths}
    for block, parts in groupby(_by_block(batches), itemgetter(0)):
        plan = plans[0] if len(plans) == 1 else by_path[_bare(unquote(block[0]))]
        yield from kernel(plan, block, _records(plan, block, _gathered(p for _, p in parts)))


def _bare(path: str) -> str:
    return re.sub(r"^(\w+:)?/*", "", path)


def _by_block(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Block, pa.RecordBatch]]:
    for batch in batches:
        paths, starts = batch["_path"], batch["_start"]
        cells = batch.drop_columns(["_path", "_start"])
        edges = [0, len(batch)]
        if len(batch) and (paths[0], starts[0]) != (paths[-1], starts[-1]):
            changes = pc.or_(
                pc.not_equal(paths[1:], paths[:-1]), pc.not_equal(starts[1:], starts[:-1])
            )
            edges[1:1] = [at + 1 for at in pc.indices_nonzero(changes).to_pylist()]
        for low, high in pairwise(edges):
            if high > low:
                yield (paths[low].as_py(), starts[low].as_py()), cells[low:high]


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Spark's small batches joined into large ones, in which more values repeat."""
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows >= CHUNK_ROWS:
            yield pa.concat_batches(held)
            held, rows = [], 0
    if held:
        yield pa.concat_batches(held)


def _records(plan: Plan, block: Block, batches: Iterator[pa.RecordBatch]) -> Iterator[Records]:
    if is_read_whole(plan.export, plan.source):
        content = next(batches)["content"][0].as_py()
        content = gzip.decompress(content) if block[0].lower().endswith(".gz") else content
        return plan.split_stream(io.BytesIO(content))
    if plan.export.format in ("csv", "jsonl"):
        lines = (_decoded(batch.column(0), plan.source.encoding) for batch in batches)
        return plan.split_lines(lines, from_top=block[1] == 0)
    return from_batches(_with_nanoseconds(batch, plan.layout) for batch in batches)


def _decoded(lines: pa.Array, encoding: str) -> pa.Array:
    if encoding != "utf-8":
        return pa.array([line.decode(encoding) for line in lines.to_pylist()], pa.string())
    try:
        return lines.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise UnicodeError from error


def _with_nanoseconds(batch: pa.RecordBatch, layout: Layout) -> pa.RecordBatch:
    """The batch with the times that Spark has read as plain integers made times again."""
    for number, (name, at) in enumerate(layout.positions.items()):
        stored = layout.schema.types[at] if layout.schema else pa.null()
        if pa.types.is_timestamp(stored) and pa.types.is_int64(batch[name].type):
            batch = batch.set_column(number, name, batch[name].cast(stored))
    return batch
