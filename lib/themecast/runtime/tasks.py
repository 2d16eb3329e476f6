"""Runs a function in Spark's tasks, and brings back its small results.

It runs over numbers, over a frame's partitions, or over buckets of whole customers. Bulky results
go to files, which the function names in what it returns.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from themecast.quoting import quoted
from themecast.runtime.s3 import with_access

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession

T = TypeVar("T")

_SOURCE = "_source"
_MARKERS_PER_BUCKET = 40
"""Enough that the chance of a bucket's getting none is 4e-18."""
_BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"


def map_partitions(
    rows: DataFrame, function: Callable[[Iterator[pa.RecordBatch]], T | None]
) -> list[T]:
    """The result for each partition's non-empty batches, in order. None is left out."""

    def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if (result := function(filter(len, batches))) is not None:
            yield pa.record_batch({"result": [pickle.dumps(result, protocol=5)]})

    found = rows.mapInArrow(with_access(task), "result binary").collect()
    return [pickle.loads(row.result) for row in found]


def map_numbers(
    spark: SparkSession, count: int, function: Callable[[int], T], *, tasks: int | None = None
) -> list[T]:
    """The result for each number below `count`, in order. By default each has a task of its own."""

    def each(batches: Iterator[pa.RecordBatch]) -> list[T]:
        return [function(number) for batch in batches for number in batch["id"].to_pylist()]

    numbers = spark.range(count, numPartitions=max(min(tasks or count, count), 1))
    return [result for results in map_partitions(numbers, each) for result in results]


def map_buckets(
    spark: SparkSession,
    frames: Mapping[str, DataFrame],
    buckets: int,
    function: Callable[[int, dict[str, pa.Table]], T],
) -> list[T]:
    """The result for each bucket's number and rows, in order. A task holds its bucket whole.

    Args:
        frames: By name; each has `customer_id`. One with no rows in a bucket is left out there.
    """
    if not frames:
        return map_numbers(spark, buckets, lambda bucket: function(bucket, {}))
    columns = {name: frame.columns for name, frame in frames.items()}
    usual = str(spark.conf.get(_BATCH_ROWS))
    spark.conf.set(_BATCH_ROWS, 100_000)  # small batches save no memory here, and cost time
    try:
        rows = _bucketed(spark, list(frames.values()), buckets)
        found = map_partitions(rows, lambda batches: [function(*_split(batches, columns))])
    finally:
        spark.conf.set(_BATCH_ROWS, usual)
    return [result for (result,) in found]


def bucket_of(buckets: int) -> Column:
    """The bucket of a row's `customer_id`. Spark's own `repartition` uses the same hash."""
    from pyspark.sql import functions as F

    return F.pmod(F.hash("customer_id"), F.lit(buckets))


def total(results: Iterable[T]) -> T:
    """The sum of one or more results. Lists and tuples add up by position, and dicts by key."""

    def plus(left: Any, right: Any) -> Any:
        if type(left) in (list, tuple):
            return type(left)(plus(a, b) for a, b in zip(left, right, strict=True))
        if type(left) is dict:
            return left | {k: plus(left[k], v) if k in left else v for k, v in right.items()}
        return add(left, right)

    return reduce(plus, results)


def _bucketed(spark: SparkSession, frames: list[DataFrame], buckets: int) -> DataFrame:
    """A partition per bucket, with each frame's number in `_source`.

    Marker rows make sure that a bucket with no rows still runs. They store bucket b as -1 - b.
    """
    from pyspark.sql import functions as F

    markers = spark.range(buckets * _MARKERS_PER_BUCKET, numPartitions=1)
    markers = markers.select(F.col("id").cast("string").alias("customer_id"))
    own = [
        (number, field)
        for number, frame in enumerate(frames)
        for field in frame.schema
        if field.name != "customer_id"
    ]

    def widened(frame: DataFrame, source: Column, at: int | None) -> DataFrame:
        def cell(number: int, field: Any) -> Column:
            if number == at:
                return F.col(quoted(field.name))
            # Spark hands runs of null lists to Python in quadratic time.
            blank = F.array() if field.dataType.typeName() == "array" else F.lit(None)
            return blank.cast(field.dataType)

        cells = (cell(number, field).alias(f"{number}_{field.name}") for number, field in own)
        return frame.select("customer_id", source.alias(_SOURCE), *cells)

    parts = [widened(frame, F.lit(number), number) for number, frame in enumerate(frames)]
    parts.append(widened(markers, -1 - bucket_of(buckets), None))
    return reduce(lambda rows, more: rows.union(more), parts).repartition(buckets, "customer_id")


def _split(
    batches: Iterable[pa.RecordBatch], columns: Mapping[str, list[str]]
) -> tuple[int, dict[str, pa.Table]]:
    """A partition's bucket, and its rows by frame."""
    parts: dict[str, list[pa.RecordBatch]] = {}
    names, buckets = list(columns), set()
    for batch in batches:
        sources = pc.unique(batch[_SOURCE]).to_pylist()
        for source in sources:
            if source < 0:
                buckets.add(-1 - source)
                continue
            wanted = columns[names[source]]
            held = [name if name == "customer_id" else f"{source}_{name}" for name in wanted]
            rows = batch.select(held).rename_columns(wanted)
            if len(sources) > 1:
                rows = rows.filter(pc.equal(batch[_SOURCE], source))
            parts.setdefault(names[source], []).append(rows)
    (bucket,) = buckets
    return bucket, {name: pa.Table.from_batches(each) for name, each in parts.items()}
