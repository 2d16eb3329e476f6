"""Narrows down the stored transactions that a load's rows could repeat."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import reduce
from operator import or_

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from themecast.ingest import ids
from themecast.ingest.feed_end import TIMES
from themecast.ingest.overlaps import Spans, overlap
from themecast.ingest.profiling import ExportProfile
from themecast.ingest.repeats import ID
from themecast.ingest.scan import scan
from themecast.ingest.transactions import WEEK
from themecast.tables.ingest import SUPERSEDED_TRANSACTIONS, TRANSACTIONS
from themecast.workspace import Workspace

_MOST_RANGES = 20


def overlapping(
    new: Sequence[ExportProfile], stored: Sequence[Spans], columns: Sequence[str]
) -> list[Spans]:
    spans = (found.stats.spans for found in new)
    return [own for own in spans if any(overlap(own, other, columns) for other in stored)]


def within(rows: DataFrame, spans: Sequence[Spans], columns: Sequence[str]) -> DataFrame:
    """The rows inside the spans' hull, as a filter by which Delta skips whole files."""
    for name in columns:
        if spans and all(name in span for span in spans):
            ends = [end for span in spans for end in span[name]]
            low, high = F.lit(min(ends)), F.lit(max(ends))
            if name in TIMES:
                low, high = F.timestamp_micros(low), F.timestamp_micros(high)
            rows = rows.where(F.col(name).between(low, high))
    return rows if spans else rows.limit(0)


def time_range(profiled: Sequence[ExportProfile]) -> slice:
    """From the exports' first timestamp to past their last."""
    ends = [end // 10**6 for found in profiled for end in found.stats.spans["timestamp"]]
    return slice(*(datetime.fromtimestamp(second, UTC) for second in (min(ends), max(ends) + 1)))


def in_weeks(weeks: Iterable[str]) -> Column:
    """Narrower than a span, which one very late row stretches over the whole history."""
    numbers = np.sort([int(week) for week in weeks])
    gaps = np.diff(numbers)
    widest = np.argsort(-gaps)[: min(_MOST_RANGES - 1, int((gaps > 1).sum()))]
    ranges = (
        F.col("timestamp").between(
            *(F.timestamp_micros(F.lit(int(n) * WEEK)) for n in (run[0], run[-1] + 1))
        )
        for run in np.split(numbers, np.sort(widest) + 1)
    )
    return reduce(or_, ranges)


def has_repeated_ids(
    workspace: Workspace, profiled: Sequence[ExportProfile], near: Sequence[Spans]
) -> bool:
    """Whether an id comes twice in the files, or is stored already."""
    plans, repeats = [found.plan for found in profiled], []
    if hashes := [part for found in profiled for part in found.stats.id_hashes]:
        if ids.any_repeat(np.concatenate(hashes)):
            return True
    else:
        buckets = scan(workspace.spark, plans, ids.hash_buckets, "bucket long, hashes binary")
        gathered = buckets.groupBy("bucket").agg(F.collect_list("hashes").alias("hashes"))
        repeats.append(gathered.mapInArrow(ids.repeats_in, "repeats boolean"))
    if near:
        incoming = scan(workspace.spark, plans, ids.id_column, f"{ID} string")
        stored = workspace.read(TRANSACTIONS).select(ID)
        if workspace.exists(SUPERSEDED_TRANSACTIONS):  # a reversed id is there only
            stored = stored.union(workspace.read(SUPERSEDED_TRANSACTIONS).select(ID))
        stored = within(stored, near, [ID])
        repeats.append(stored.join(incoming, ID, "left_semi").selectExpr("true AS repeats"))
    return any(found.count() for found in repeats)
