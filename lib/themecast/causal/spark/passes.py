"""Runs the passes of an off-policy evaluation as Spark jobs."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from themecast.causal.off_policy import Log, T


@dataclass(frozen=True)
class InSpark:
    """Each task returns its sums alone, so the driver holds no row of the log."""

    rows: DataFrame
    """With the column `unit`."""
    to_log: Callable[[pa.RecordBatch], Log]

    def __call__(self, function: Callable[[Iterable[Log]], T | None]) -> T | None:
        to_log = self.to_log

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            if (sums := function(to_log(batch) for batch in batches if len(batch))) is not None:
                yield pa.record_batch({"sums": [pickle.dumps(sums)]})

        in_order = self.rows.repartition("unit").sortWithinPartitions("unit")
        parts = sorted(row.sums for row in in_order.mapInArrow(task, "sums binary").collect())
        return reduce(add, map(pickle.loads, parts)) if parts else None


def with_units(log: DataFrame) -> DataFrame:
    """Adds `unit`: the customer, or else the row itself, whatever the order of the rows.

    Equal rows are numbered, so that they are separate units and fall into different folds.
    """
    copy = F.row_number().over(Window.partitionBy(*log.columns).orderBy(F.lit(0)))
    is_named = F.col("customer_id").isNotNull()
    unit = F.when(is_named, F.xxhash64("customer_id")).otherwise(F.xxhash64(*log.columns, copy))
    return log.withColumn("unit", unit)
