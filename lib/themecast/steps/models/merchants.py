"""`themecast merchants`: fit the two-tower model, measure it, and retrieve for every customer."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from themecast.errors import ThemecastError
from themecast.features.events import day_date, day_number
from themecast.features.point_in_time import PointInTimeEvents
from themecast.features.ragged import pack
from themecast.runtime.files import StoragePath
from themecast.steps.base import StepResult, step
from themecast.steps.models.shards import ShardedEvents, TrainingEvents, check_workers
from themecast.steps.sources.outputs import allowed
from themecast.tables.ingest import TRANSACTIONS
from themecast.tables.training import MERCHANT_RECOMMENDATIONS
from themecast.training.recall import Recall, recall
from themecast.training.replay import with_history
from themecast.training.splits import held_out_cutoffs
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from themecast.models.two_tower import TwoTower

log = logging.getLogger(__name__)

MAX_TOP = 1_000
_RETRIEVED = pa.schema(
    {"customer_id": "string", "rank": "int32", "merchant_id": "int32", "score": "float32"}
)


@step("merchants")
def merchants(
    workspace: Workspace, as_of: date, *, top: int = 10, new_only: bool = False
) -> StepResult:
    """Write each customer's `top` merchants; with `new_only`, those never yet visited.

    The model is fitted on the rows before the latest week, on which its recall is measured.
    """
    from pyspark.sql import functions as F

    from themecast.training.retrieval import fit_two_tower

    if not 1 <= top <= MAX_TOP:
        raise ThemecastError(f"--top is {top:,}, and must be from 1 to {MAX_TOP:,}.")
    check_workers(workspace)
    conf, purchases = workspace.conf, TrainingEvents.of(workspace, as_of)
    (cutoff,) = held_out_cutoffs(purchases.end, 1, conf.models.window_days)
    timeline = ShardedEvents(workspace, purchases, purchases.split(workspace, cutoff))
    log.info("Training the two-tower model on %s purchases", f"{timeline.fitted_rows:,}")
    shards = timeline.for_fitting(conf.features.retention())
    model = fit_two_tower(shards, timeline.split, conf.models, workspace.spark)

    parts = workspace.scratch_folder()
    retrieve = partial(_retrieve, model, cutoff, day_number(as_of), top, new_only, parts)
    (measured,) = timeline.total(retrieve)
    named = workspace.read(TRANSACTIONS).where(allowed(conf))
    names = named.groupBy("merchant_id").agg(F.min("merchant").alias("merchant"))
    files = [parts / f"{number}.parquet" for number in range(len(timeline.paths))]
    rows = workspace.read_files(files).join(names, "merchant_id", "inner")
    written = workspace.replace_day(MERCHANT_RECOMMENDATIONS, as_of, rows).rows
    return StepResult(
        [
            f"Wrote {written:,} recommendations from {len(model.merchants):,} merchants. "
            f"On the days from {day_date(cutoff)}, which the model has not seen:",
            *(f"  {line}" for line in measured.lines()),
        ],
        {"recommendations": written, "merchants": len(model.merchants)},
        {"top": top, "new_only": new_only},
    )


def _retrieve(
    model: TwoTower,
    cutoff: int,
    as_of: int,
    top: int,
    new_only: bool,
    parts: StoragePath,
    timeline: PointInTimeEvents,
    number: int,
) -> tuple[Recall]:
    """One shard's recall at `cutoff`. Its merchants for `as_of` go to a file in `parts`."""
    with (
        (parts / f"{number}.parquet").writing() as draft,
        pq.ParquetWriter(draft, _RETRIEVED) as writer,
    ):
        for rows in _best(model, timeline, as_of, top, new_only):
            writer.write_table(rows)
    return (recall(model, timeline, cutoff, sorted({top, 50})),)


def _best(
    model: TwoTower, timeline: PointInTimeEvents, as_of: int, top: int, new_only: bool
) -> Iterator[pa.Table]:
    for customers, histories in with_history(timeline, as_of, max(top, 100)):
        # The model passes over recent merchants only, so ask for enough to drop the older too.
        past = timeline.events.take(customers if new_only else customers[:0])
        visited = np.unique(pack(past.rows, past.values["merchant"].astype(np.uint32), 32))
        spare = int(np.bincount(visited >> 32).max(initial=0))
        found, scores = model.retrieve(histories, top + spare, new_only)
        pairs = pack(np.arange(len(customers))[:, None], found.astype(np.uint32), 32)
        wanted = ~np.isin(pairs, visited)
        ranks = wanted.cumsum(axis=1)
        kept = wanted & (ranks <= top)
        ids = timeline.customer_ids.take(customers[np.nonzero(kept)[0]])
        yield pa.table([ids, ranks[kept], found[kept], scores[kept]], schema=_RETRIEVED)
