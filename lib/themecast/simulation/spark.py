"""The simulator on Spark: the same rows as in one process, at any size."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from themecast.simulation.bank import Bank
from themecast.simulation.export import SCHEMA, batches
from themecast.simulation.population import customers

_ROWS_PER_PARTITION = 2_000_000


def transactions_frame(
    spark: SparkSession,
    bank: Bank,
    start: date | None = None,
    end: date | None = None,
    partitions: int | None = None,
) -> DataFrame:
    """The rows of `simulation.transactions`, by default about two million to a partition."""
    days = ((end or bank.end) - (start or bank.start)).days
    partitions = partitions or _partitions(bank.customers * bank.daily_rate * days)
    return _generate(spark, bank, partitions, SCHEMA, lambda part: batches(bank, part, start, end))


def customers_frame(spark: SparkSession, bank: Bank) -> DataFrame:
    """The rows of `simulation.customers`."""
    partitions, schema = _partitions(bank.customers), customers(bank, range(1)).schema
    return _generate(spark, bank, partitions, schema, lambda p: customers(bank, p).to_batches())


def _partitions(rows: float) -> int:
    return 2 * (1 + int(rows / _ROWS_PER_PARTITION / 2))


def _generate(
    spark: SparkSession,
    bank: Bank,
    partitions: int,
    schema: pa.Schema,
    make: Callable[[range], Iterable[pa.RecordBatch]],
) -> DataFrame:
    def run(parts: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in parts:
            for part in batch["id"].to_pylist():
                first, stop = (bank.customers * edge // partitions for edge in (part, part + 1))
                yield from make(range(first, stop))

    parts = spark.range(partitions, numPartitions=partitions)
    return parts.mapInArrow(run, from_arrow_schema(schema))
