"""Spark jobs whose tasks return sums alone, such as the passes of an off-policy evaluation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from themecast.causal.intervals import Moments
from themecast.causal.off_policy import Log, T
from themecast.runtime.tasks import map_partitions, total


@dataclass(frozen=True)
class SparkPasses:
    """Each task returns its sums alone, so the driver holds no row of the log."""

    rows: DataFrame
    """With the column `unit`."""
    to_log: Callable[[pa.RecordBatch], Log]

    def __call__(self, function: Callable[[Iterable[Log]], T | None]) -> T | None:
        to_log = self.to_log
        in_order = self.rows.repartition("unit").sortWithinPartitions("unit")
        parts = map_partitions(in_order, lambda batches: function(map(to_log, batches)))
        return total(parts) if parts else None


def moments_by(rows: DataFrame, group: Column, terms: Sequence[str]) -> dict[int, Moments]:
    """The moments of the terms, by an integer group. A row is a unit, and a null counts as 0."""

    def add_up(batches: Iterable[pa.RecordBatch]) -> dict[int, Moments]:
        return total([{}, *map(_grouped, batches)])

    numbers = (F.coalesce(F.col(name).cast("double"), F.lit(0.0)).alias(name) for name in terms)
    return total([{}, *map_partitions(rows.select(group.alias("group"), *numbers), add_up)])


def _grouped(batch: pa.RecordBatch) -> dict[int, Moments]:
    groups, *terms = (column.to_numpy() for column in batch.columns)
    numbers = np.column_stack(terms)
    return {int(group): Moments.of(numbers[groups == group]) for group in np.unique(groups)}


def with_units(log: DataFrame) -> DataFrame:
    """Adds `unit`: the customer, or else the row itself, whatever the order of the rows.

    Equal rows are numbered, so that they are separate units and fall into different folds.
    """
    copy = F.row_number().over(Window.partitionBy(*log.columns).orderBy(F.lit(0)))
    is_named = F.col("customer_id").isNotNull()
    unit = F.when(is_named, F.xxhash64("customer_id")).otherwise(F.xxhash64(*log.columns, copy))
    return log.withColumn("unit", unit)
