"""Runs an Arrow kernel over buckets of whole customers, from tables to tables.

Moving rows between the JVM and Python costs several times what our kernels do. So in a local
folder each task reads and writes its own Parquet files, named for its bucket, and the driver
commits them. Anywhere else, and for files that are not named so, rows travel through Spark.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import partial, reduce
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from themecast.runtime.bucket_files import BucketWriter, bucket_files, commit_day, read_file
from themecast.runtime.tasks import map_buckets
from themecast.tables import Column, Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from themecast.workspace.workspace import Workspace

T = TypeVar("T")
Kernel = Callable[[Mapping[str, pa.Table]], Iterable[tuple[str, pa.RecordBatch]]]
"""From one bucket's inputs, by name, to batches for the named tables, or for COUNTS."""

COUNTS = Table(
    "counts", "Sums for the driver.", (Column("key", "string", ""), Column("n", "long", ""))
)
_SOURCE = "_source"
_MARKERS_PER_BUCKET = 40


@dataclass(frozen=True)
class Stored:
    """Some columns of one day of a table. They include `customer_id`."""

    table: Table
    as_of: date
    columns: Sequence[str]

    def frame(self, workspace: Workspace) -> DataFrame:
        return workspace.read_day(self.table, self.as_of).select(*self.columns)


@dataclass(frozen=True)
class Written:
    rows: Counter[str] = field(default_factory=Counter)
    """By table."""
    counts: Counter[str] = field(default_factory=Counter)


def over_buckets(
    workspace: Workspace,
    inputs: Mapping[str, DataFrame | Stored],
    buckets: int,
    function: Callable[[int, dict[str, pa.Table]], T],
) -> list[T]:
    """As `map_buckets`. A stored day that has a file for each bucket is read by the tasks."""
    frames, files = {}, {}
    for name, source in inputs.items():
        if isinstance(source, Stored):
            path = workspace.local_path(source.table, to_read=True)
            if path and (named := bucket_files(path, source.as_of, buckets)):
                files[name] = named, source.columns
                continue
        frames[name] = _frame(workspace, source)

    def task(bucket: int, rows: dict[str, pa.Table]) -> T:
        stored = {
            n: read_file(f[bucket], wanted) for n, (f, wanted) in files.items() if bucket in f
        }
        return function(bucket, rows | stored)

    return map_buckets(workspace.spark, frames, buckets, task)


def replace_days(
    workspace: Workspace,
    kernel: Kernel,
    inputs: Mapping[str, DataFrame | Stored],
    outputs: Sequence[Table],
    as_of: date,
    buckets: int,
) -> Written:
    """Replace a day of each output, in their order, with what the kernel makes of the inputs.

    A task holds its bucket whole. An input with no rows in a bucket is left out there.
    """
    if not workspace.local_path(outputs[0]):
        return _through_spark(workspace, kernel, inputs, outputs, as_of, buckets)
    frames, files = {}, {}
    for name, source in inputs.items():
        if isinstance(source, Stored):
            path = workspace.local_path(source.table, to_read=True)
            if path and (named := bucket_files(path, source.as_of, buckets)):
                files[name] = named, source.columns
                continue
        frames[name] = _frame(workspace, source)
    writers = {t.name: BucketWriter(t, str(workspace.local_path(t)), as_of) for t in outputs}
    task = partial(_on_files, kernel, _columns(frames), files, writers, buckets)
    report = "name string, key string, n long"
    written, added = Written(), {table.name: {} for table in outputs}  # type: ignore[var-annotated]
    with _large_batches(workspace):
        reports = _bucketed(workspace, frames, buckets).mapInArrow(task, report).collect()
    for name, key, n in reports:
        if name == COUNTS.name:
            written.counts[key] += n
        else:
            written.rows[name] += n
            added[name][key] = n
    for table in outputs:
        commit_day(table, writers[table.name].root, as_of, added[table.name])
        workspace.wrote(table)
    return written


@contextmanager
def _large_batches(workspace: Workspace) -> Iterator[None]:
    """A task holds its bucket whole, so small Arrow batches save nothing and cost time."""
    conf, setting = workspace.spark.conf, "spark.sql.execution.arrow.maxRecordsPerBatch"
    usual = str(conf.get(setting))
    conf.set(setting, 100_000)
    try:
        yield
    finally:
        conf.set(setting, usual)


def _through_spark(
    workspace: Workspace,
    kernel: Kernel,
    inputs: Mapping[str, DataFrame | Stored],
    outputs: Sequence[Table],
    as_of: date,
    buckets: int,
) -> Written:
    from pyspark.sql import functions as F

    frames = {name: _frame(workspace, source) for name, source in inputs.items()}
    columns = {
        c.name: c for table in (*outputs, COUNTS) for c in table.columns if c.name != "as_of"
    }
    mixed = Table("", "", (Column(_SOURCE, "string", ""), *columns.values()))
    task = partial(_on_rows, kernel, _columns(frames), mixed.arrow_schema)
    results = workspace.scratch(_bucketed(workspace, frames, buckets).mapInArrow(task, mixed.ddl))
    written = Written()
    for table in outputs:
        rows = results.where(F.col(_SOURCE) == table.name)
        written.rows[table.name] = workspace.replace_day(table, as_of, rows).rows
    sums = results.where(F.col(_SOURCE) == COUNTS.name).groupBy("key").sum("n")
    written.counts.update({key: n for key, n in sums.collect()})  # noqa: C416  rows are no pairs
    return written


def _frame(workspace: Workspace, source: DataFrame | Stored) -> DataFrame:
    return source.frame(workspace) if isinstance(source, Stored) else source


def _columns(frames: Mapping[str, DataFrame]) -> dict[str, list[str]]:
    return {name: frame.columns for name, frame in frames.items()}


def _bucketed(workspace: Workspace, frames: Mapping[str, DataFrame], buckets: int) -> DataFrame:
    """A partition per bucket. `_source` numbers the frames; markers have minus one less than
    their bucket, and make sure that a bucket with no rows still runs and knows its number."""
    from pyspark.sql import functions as F

    if not frames:
        numbers = workspace.spark.range(buckets, numPartitions=buckets)
        return numbers.select((-1 - F.col("id")).alias(_SOURCE))
    name = F.col("id").cast("string")
    markers = workspace.spark.range(buckets * _MARKERS_PER_BUCKET, numPartitions=1).select(
        name.alias("customer_id"), (-1 - F.pmod(F.hash(name), F.lit(buckets))).alias(_SOURCE)
    )
    tagged = [frame.withColumn(_SOURCE, F.lit(n)) for n, frame in enumerate(frames.values())]
    union = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), [*tagged, markers])
    return union.repartition(buckets, "customer_id")


def _split(
    batches: Iterable[pa.RecordBatch], columns: Mapping[str, list[str]]
) -> tuple[int, dict[str, pa.Table]]:
    """A partition's bucket, and its rows by input."""
    parts: dict[str, list[pa.RecordBatch]] = {}
    names, buckets = list(columns), set()
    for batch in batches:
        sources = pc.unique(batch[_SOURCE]).to_pylist()
        for source in sources:
            if source < 0:
                buckets.add(-1 - source)
                continue
            rows = batch.select(columns[names[source]])
            if len(sources) > 1:
                rows = rows.filter(pc.equal(batch[_SOURCE], source))
            parts.setdefault(names[source], []).append(rows)
    (bucket,) = buckets  # Spark partitions by the same hash as it gives the markers
    return bucket, {name: pa.Table.from_batches(each) for name, each in parts.items()}


def _on_rows(
    kernel: Kernel,
    columns: Mapping[str, list[str]],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for name, batch in kernel(_split(batches, columns)[1]):
        given = dict(zip(batch.schema.names, batch.columns, strict=True))
        given[_SOURCE] = pa.repeat(name, len(batch))
        cells = [given.get(f.name, pa.nulls(len(batch), f.type)).cast(f.type) for f in schema]
        yield pa.record_batch(cells, schema=schema)


def _on_files(
    kernel: Kernel,
    columns: Mapping[str, list[str]],
    files: Mapping[str, tuple[Mapping[int, str], Sequence[str]]],
    writers: Mapping[str, BucketWriter],
    buckets: int,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    bucket, inputs = _split(batches, columns)
    for name, (paths, wanted) in files.items():
        if bucket in paths:
            inputs[name] = read_file(paths[bucket], wanted)
    for name, batch in kernel(inputs):
        if name == COUNTS.name:
            yield batch.add_column(0, "name", pa.repeat(name, len(batch)))
        else:
            writers[name].write(batch, bucket, buckets)
    for name, writer in writers.items():
        if finished := writer.close():
            yield pa.record_batch({"name": [name], "key": [finished[0]], "n": [finished[1]]})
