"""Reads what a forecast starts from, through the readers of `decide`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from themecast.allocation.rules.past import PAST, with_past
from themecast.allocation.rules.rulebook import Rulebook
from themecast.errors import ThemecastError
from themecast.planning.forecast import sample_size
from themecast.planning.rollout import Scenario
from themecast.planning.sample import WeightedSample, undated
from themecast.runtime.tasks import map_buckets
from themecast.steps.decisions.outputs import check_settings, day_facts, past_of, rulebook
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_BUCKET_SIZE = 25_000
_AS_OF = re.compile(r"\bas_of\b", re.IGNORECASE)


def read_scenario(workspace: Workspace, as_of: date, days: int) -> tuple[Scenario, int, list[str]]:
    """The scenario, the number of all customers, and notes on what it rests on.

    Messages and spend are those before `as_of`. Scores, audiences and lists are those of the latest
    scored day up to it, so that a plan can start on a day that has not come.
    """
    campaigns, scored = check_settings(workspace.conf), _scored_day(workspace, as_of)
    first, renames = rulebook(workspace, as_of, campaigns, before=as_of, scored=scored)
    anyday = replace(undated(first, days), as_of=scored)
    day = day_facts(workspace, anyday, allow_shorter_lists=True)
    dated = (
        campaign.model_copy(update={"start": given.start, "weekdays": given.weekdays})
        for campaign, given in zip(day.book.campaigns, first.campaigns, strict=True)
    )
    book = replace(day.book, as_of=as_of, campaigns=tuple(dated))
    with day.blaming():
        sample = _sample(workspace, day.rows, day.customers, undated(book, days))
        if day.meets_on and any(_AS_OF.search(c.eligibility) for c in book.campaigns):
            daily = [day.meets_on(as_of + timedelta(night)) for night in range(days)]
            sample = sample.with_audiences(_for_sample(workspace, daily, sample))
    past = past_of(workspace, book, as_of)
    if len(sample) < day.customers:
        sampled = workspace.spark.createDataFrame(sample.facts.select(["identity"]))
        past = past.join(sampled.hint("broadcast"), "identity", "left_semi")
    notes = [*_day_notes(workspace, as_of, scored), *renames, *day.notes]
    return Scenario(book, days, sample, past.toArrow()), day.customers, notes


def _scored_day(workspace: Workspace, as_of: date) -> date:
    step = "score" if workspace.conf.transactions else "products"
    if day := workspace.runs.last_day(step, before=as_of + timedelta(1)):
        return day
    raise ThemecastError(
        f"No day up to {as_of} is scored, and a plan starts from the customers' scores. Run "
        f"`themecast nightly --as-of {as_of}`. Without `campaigns`, a night sends nothing."
    )


def _sample(workspace: Workspace, facts: DataFrame, size: int, book: Rulebook) -> WeightedSample:
    """Each bucket ranks its customers for every campaign, and returns its part of the sample."""
    wanted, nothing = sample_size(book), PAST.empty_table()
    if size <= wanted:
        return WeightedSample.of(with_past(facts.toArrow(), nothing))
    buckets = min(-(-size // _BUCKET_SIZE), wanted)

    def draw(bucket: int, tables: dict[str, pa.Table]) -> WeightedSample:
        everyone = WeightedSample.of(with_past(tables["facts"], nothing))
        return everyone.draw(book, wanted // buckets, buckets)

    return WeightedSample.join(map_buckets(workspace.spark, {"facts": facts}, buckets, draw))


def _for_sample(
    workspace: Workspace, daily: Sequence[DataFrame], sample: WeightedSample
) -> list[pa.ChunkedArray]:
    """Each frame's `meets` for the sample's customers, from one Spark job."""
    ids = sample.facts["customer_id"]
    sampled = workspace.spark.createDataFrame(pa.table({"customer_id": ids})).hint("broadcast")
    parts = (
        rows.join(sampled, "customer_id", "left_semi").selectExpr("*", f"{night} AS night")
        for night, rows in enumerate(daily)
    )
    found = reduce(lambda rows, more: rows.union(more), parts).toArrow()
    nights = (found.filter(pc.field("night") == night) for night in range(len(daily)))
    return [rows["meets"].take(pc.index_in(ids, rows["customer_id"])) for rows in nights]


def _day_notes(workspace: Workspace, as_of: date, scored: date) -> list[str]:
    notes = [f"Scores, audiences and lists are those of {scored}"] if scored < as_of else []
    decided = workspace.runs.last_day("decide")
    if decided and decided >= as_of:
        notes.append(
            f"Nights up to {decided} are published. From {as_of} on they are planned afresh; to "
            f"count all their messages as sent, plan from {decided + timedelta(1)}"
        )
    elif decided and (gap := (as_of - decided).days - 1):
        notes.append(
            f"The last published night is {decided}. The plan takes it that nothing is sent "
            f"{'on the day' if gap == 1 else f'in the {gap} days'} between that and {as_of}"
        )
    return notes
