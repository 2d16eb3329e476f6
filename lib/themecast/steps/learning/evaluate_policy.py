"""`themecast evaluate-policy --candidate`: would other settings have earned more?"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import date
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from themecast.causal.holdouts import Baseline
from themecast.causal.periods import CampaignDay, closed, label
from themecast.causal.replay import PLANS, Replay
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.steps.base import StepResult, step
from themecast.steps.decisions.decide import replay_day
from themecast.steps.decisions.decide_checks import check_settings, with_themes
from themecast.steps.learning import uplift_inputs as inputs
from themecast.steps.products.products_month import was_refreshed_since
from themecast.workspace import Workspace
from themecast.workspace.remote import frame_of
from themecast.workspace.tables.decisions import DECISIONS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

_REPLAYED = ("campaigns", "caps", "channels", "consent", "suppression", "uplift")
"""The candidate's settings that decide who gets which campaign, on the scores as they were."""


@step("evaluate-policy", reads_only=True)
def evaluate_policy(
    workspace: Workspace,
    as_of: date,
    candidate: Settings,
    *,
    days: int = 14,
    clip: float | None = None,
) -> StepResult:
    """Plan the last `days` complete days again under both settings, and judge by the explored."""
    conf = workspace.conf
    current = _for_replay(conf)
    other = current.model_copy(update={name: getattr(candidate, name) for name in _REPLAYED})
    plans = dict(zip(PLANS, (other, current), strict=True))
    given = [check_settings(settings) for settings in plans.values()]
    logged, known = _usable_days(workspace, as_of, days)
    logged, left_out = _replayable(workspace, logged, [c for each in given for c in each])
    span = sorted({row.as_of for row in logged})
    campaigns = _judged(*(with_themes(workspace, span[-1], each) for each in given))
    labels = {label(c.name, c.subject): c.name for c in campaigns}

    from themecast.causal.spark.examples import sample
    from themecast.causal.spark.passes import InSpark
    from themecast.causal.spark.replays import census, replayed_rows

    names = {day: [labels.get(row.label) for row in logged if row.as_of == day] for day in span}
    windows = {c.name: conf.outcomes.window(c.name) for c in campaigns}
    mandatory = [c.name for c in given[1] if c.mandatory]
    decisions = workspace.read(DECISIONS)
    conversions = workspace.scratch(inputs.conversions(workspace, span[0], known))
    with ExitStack() as scratch:
        messages = _replayed(workspace, plans, span, scratch)
        rows = replayed_rows(messages, decisions, conversions, names, windows, mandatory)
        rows = workspace.scratch(rows)
    counted = census(rows)
    if not counted.explored:
        raise ThemecastError(
            "Neither plan sends a message to any customer who was explored, so nothing can be "
            "estimated. Check the campaigns' dates, or raise --days or `exploration`."
        )

    examples = sample(logged, decisions, conversions, conf.outcomes, conf.uplift.examples)
    replay = Replay(
        list(windows),
        np.array([float(c.value or 0) for c in campaigns]),
        np.array([float(c.cost) for c in campaigns]),
        Baseline.of(examples, list(labels)),
        {day: [own.index(c) if c in own else -1 for c in windows] for day, own in names.items()},
    )
    passes = InSpark(rows.where("explored"), replay.log)
    finding = replay.judge(passes, counted.rows / len(span), counted.never_logged, clip)

    verdict, *figures = finding.lines(",.2f")
    measure = "adds" if replay.baseline.customers.any() else "is credited with (no holdout)"
    lines = [
        verdict,
        f"What the candidate {measure} in a day, less cost, from {span[0]} to {span[-1]}:",
        *figures,
        f"The plans differ for {counted.differing:,} of {counted.rows:,} customer-days.",
    ]
    if left_out:
        lines.append(f"{left_out} days are left out: their product recommendations were replaced.")
    if ignored := _ignored(conf, candidate):
        lines.append(f"Not judged, though the candidate changes them: {', '.join(ignored)}.")
    details = finding.plain() | {"days": [str(day) for day in span], "not_judged": ignored}
    return StepResult(lines, {"rows": counted.explored}, details, changed=False)


def _for_replay(conf: Settings) -> Settings:
    """Without exploration, and without rules on delivery that name what a candidate may drop."""
    slate = conf.bandits.slate.model_copy(update={"forbidden": ()})
    changes = {
        "exploration": 0.0,
        "bandits": conf.bandits.model_copy(update={"past": (), "slate": slate}),
        "outcomes": conf.outcomes.model_copy(update={"windows": {}}),
    }
    return conf.model_copy(update=changes)


def _usable_days(workspace: Workspace, as_of: date, days: int) -> tuple[list[CampaignDay], date]:
    """The campaigns of the latest days that are complete and explored; and what is known."""
    if days < 1:
        raise ThemecastError(f"--days is {days}. Give 1 or more.")
    explored = [row for row in inputs.campaign_log(workspace, as_of) if row.explored]
    if not explored:
        raise ThemecastError(
            f"No day before {as_of} was decided with `exploration` above 0. Without random draws, "
            "the decisions cannot judge another policy."
        )
    known, outcomes = inputs.known_before(workspace, as_of), workspace.conf.outcomes
    if not (usable := closed(explored, outcomes, known)):
        raise ThemecastError(
            f"No explored day's outcomes were complete by {known}: they take "
            f"{outcomes.longest_window + outcomes.late_days} days. Try again after more nights."
        )
    first = sorted({row.as_of for row in usable})[-days:][0]
    return [row for row in usable if row.as_of >= first], known


def _replayable(
    workspace: Workspace, logged: list[CampaignDay], campaigns: Sequence[Campaign]
) -> tuple[list[CampaignDay], int]:
    """The days whose product scores, if they matter, still stand; and how many others there are."""
    days = {row.as_of for row in logged}
    matter = {day for day in days if any(c.product and c.runs_on(day) for c in campaigns)}
    replaced = {day for day in matter if was_refreshed_since(workspace, day)}
    if replaced == days:
        raise ThemecastError(
            "The product recommendations of these days were replaced after they were decided, so "
            "the days cannot be planned again. Raise --days, or try again after more nights."
        )
    return [row for row in logged if row.as_of not in replaced], len(replaced)


def _judged(candidate: Sequence[Campaign], current: Sequence[Campaign]) -> list[Campaign]:
    """The campaigns that count. Both plans are valued at the current values and costs."""
    campaigns = {campaign.name: campaign for campaign in current}
    for campaign in candidate:
        if campaigns.setdefault(campaign.name, campaign).subject != campaign.subject:
            raise ThemecastError(
                f"The candidate gives campaign {campaign.name!r} another theme or product, which "
                "makes it another campaign. Give it a name of its own."
            )
    return [c for c in campaigns.values() if not (c.mandatory and c in current)]


def _replayed(
    workspace: Workspace, plans: Mapping[str, Settings], days: Sequence[date], scratch: ExitStack
) -> DataFrame:
    """The messages that each plan would have sent. They can be read until `scratch` closes."""
    from pyspark.sql import functions as F

    spark, frames = workspace.spark, []
    for plan, settings in plans.items():
        theirs = Workspace(settings, spark)
        scratch.enter_context(theirs.tracking())
        for day in days:
            log.info("Replaying %s under the %s settings", day, plan)
            sent, columns = replay_day(theirs, day).messages, ["customer_id", "campaign"]
            if isinstance(sent, pa.Table):
                frame = frame_of(spark, sent.select(columns))
            else:
                frame = spark.read.parquet(str(sent)).select(columns)
            frames.append(frame.withColumns({"as_of": F.lit(day), "plan": F.lit(plan)}))
    return reduce(lambda rows, more: rows.unionByName(more), frames)


def _ignored(conf: Settings, candidate: Settings) -> list[str]:
    names = set(Settings.model_fields) - {*_REPLAYED, "workspace", "catalog_schema", "spark"}
    return sorted(name for name in names if getattr(conf, name) != getattr(candidate, name))
