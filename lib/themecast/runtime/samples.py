"""A bounded sample of a day's customers, which is the same whatever the partitioning.

A customer is in a sample of one in `every` if Spark's hash of the id divides by `every`. Buckets
go by the same hash, so most of a large day's files need not be opened.
"""

from __future__ import annotations

from math import ceil, gcd
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from themecast.runtime.bucket_files import bucket_in
from themecast.runtime.buckets import Stored
from themecast.runtime.hashing import spark_hash
from themecast.runtime.tasks import bucket_of

if TYPE_CHECKING:
    from themecast.workspace.workspace import Workspace

SAMPLE = 6_000
"""About the most customers in a sample."""
_RICH_IN_DIVISORS = (1, 2, 4, 6, 12, 24, 36, 60, 120, 180, 240, 360, 720, 840, 1_680, 2_520)


def one_in(customers: int) -> int:
    """How thinly to sample so many customers."""
    least, last = customers / SAMPLE, _RICH_IN_DIVISORS[-1]
    return next((n for n in _RICH_IN_DIVISORS if n >= least), last * ceil(least / last))


def sample(workspace: Workspace, stored: Stored, every: int) -> pa.Table:
    """The sampled customers' rows, in the order of their ids."""
    if (files := workspace.day_files(stored.table, stored.as_of)) is None:
        rows = stored.frame(workspace).where(bucket_of(every) == 0).toArrow()
        return rows.sort_by("customer_id").combine_chunks()
    schema, parts = pa.schema(map(stored.table.arrow_schema.field, stored.columns)), []
    for file in files:
        bucket, buckets = bucket_in(file.name) or (0, 1)
        if bucket % gcd(buckets, every) == 0:
            for batch in pq.ParquetFile(file.open()).iter_batches(columns=schema.names):
                kept = batch.filter(spark_hash(batch["customer_id"]) % every == 0)
                parts.append(kept.cast(schema))
    return pa.Table.from_batches(parts, schema).sort_by("customer_id").combine_chunks()
