"""Reads transactions the way that ingest does, without Spark."""

from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from themecast.config.transactions import TransactionSource
from themecast.ingest.blocks import blocks_of, read_all, read_block
from themecast.ingest.files import find_exports
from themecast.ingest.guards import check_load
from themecast.ingest.labels import Labeller
from themecast.ingest.plan import plan_for
from themecast.ingest.profiling import merged, profile, run_here, total
from themecast.ingest.rows import Rows
from themecast.ingest.transactions import FIELDS, Feed

HEADER = "customer_id,timestamp,amount,category,merchant"


@dataclass
class Loaded:
    rows: list[dict]
    faults: list[str]
    counts: dict[str, int]

    def __getitem__(self, name):
        return [row[name] for row in self.rows]


def rows_of(source, fields, timezone="UTC"):
    """Any source's rows; a bad one is an error."""
    plans = [plan_for(export, source, fields, timezone) for export in find_exports(source)]
    table = []
    for found in profile(plans, run_here):
        found.refuse_any_rejection()
        for records in read_all(found.plan):
            rows = Rows(records, found.plan)
            table += pa.record_batch(rows.values).filter(rows.good).to_pylist()
    return table


def load(path, themes="builtin", timezone="UTC", block_bytes=1 << 20, own_zone=None, **settings):
    source = TransactionSource(path=path, timezone=own_zone, **settings)
    feed = Feed(source, Labeller.of(str(themes)))
    plans = [plan_for(export, source, FIELDS, timezone) for export in find_exports(source)]
    plans = [replace(plan, block_bytes=block_bytes) for plan in plans]
    profiled = profile(plans, partial(run_here, inspect=feed.inspect))
    check_load(profiled, source, None)
    feed = Feed(source, feed.labeller.with_ids([""], merged(profiled, "themes")))
    rows = [
        row
        for plan in (found.plan for found in profiled)
        for block in blocks_of(plan)
        for batch in feed.accepted({plan.export.name: 0}, plan, block, read_block(plan, block))
        for row in batch.to_pylist()
    ]
    counts = {name: total(profiled, name) for name in ("read", "good", "rejected", "skipped")}
    return Loaded(rows, [line for found in profiled for line in found.rejections()], counts)
