"""`themecast evaluate-policy --candidate`: would other settings have earned more?"""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import date, timedelta
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from themecast.causal.deliveries import CHOICES
from themecast.causal.intervals import Interval
from themecast.causal.periods import CampaignDay, closed
from themecast.causal.replay import PLANS, Replay
from themecast.causal.verdict import Finding
from themecast.causal.wording import money
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.config.spend_shares import SpendShare
from themecast.errors import ThemecastError
from themecast.ingest.text import key
from themecast.response.policy import label_of
from themecast.runtime.remote import frame_of
from themecast.steps.base import StepResult, step
from themecast.steps.decisions.decide import replay_day
from themecast.steps.decisions.decide_checks import check_settings, with_themes
from themecast.steps.history.outputs import sent_messages, with_former_names
from themecast.steps.learning.outputs import campaign_log, conversions, known_before
from themecast.steps.products.outputs import was_refreshed_since
from themecast.tables.decisions import DECISIONS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

_REPLAYED = ("campaigns", "caps", "channels", "send_windows", "consent", "suppression", "uplift")
"""The candidate's settings that are planned with, on the scores and models as they were."""
_PLANNED = ["customer_id", "campaign", "reward_per_conversion", *CHOICES]
_OTHER_SEED = 0x5EED_5EED_5EED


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
    other = conf.model_copy(update={name: getattr(candidate, name) for name in _REPLAYED})
    plans = dict(zip(PLANS, map(_for_replay, (other, conf)), strict=True))
    given = [check_settings(settings) for settings in plans.values()]
    logged, known = _usable_days(workspace, as_of, days)
    logged, left_out = _replayable(workspace, logged, [c for each in given for c in each])
    span = sorted({row.as_of for row in logged})
    given = [
        with_former_names(workspace, as_of, with_themes(workspace, span[-1], each)).campaigns
        for each in given
    ]
    campaigns, called = _judged(*given)
    labels = {label_of(c): c.name for c in campaigns}
    called |= {row.campaign: labels[row.label] for row in logged if row.label in labels}
    called = {old: new for old, new in called.items() if old != new}
    if redelivers := _delivers_otherwise(other, conf, *given):
        plans = {name: _reseeded(settings) for name, settings in plans.items()}

    from themecast.causal.spark.deliveries import judge_deliveries
    from themecast.causal.spark.passes import SparkPasses
    from themecast.causal.spark.replays import baseline, census, drawn, replayed_rows, under_names
    from themecast.causal.spark.spending import with_results

    names = {day: [labels.get(row.label) for row in logged if row.as_of == day] for day in span}
    windows = {c.name: conf.outcomes.window(c.name) for c in campaigns}
    mandatory = [name for c in given[1] if c.mandatory for name in c.all_names]
    decisions = workspace.read(DECISIONS, as_of=slice(span[0], span[-1] + timedelta(1)))
    delivery = None
    converted = conversions(workspace, span[0], known, logged, drawn(decisions, logged))
    converted = workspace.scratch(under_names(converted, called))
    decisions, values = under_names(decisions, called), _values(campaigns, converted)
    results = with_results(
        under_names(sent_messages(workspace, span[0], span[-1]), called), converted
    )
    with ExitStack() as scratch:
        messages = under_names(_replayed(workspace, plans, span, scratch), called)
        rows = replayed_rows(messages, decisions, converted, results, names, windows, mandatory)
        rows = workspace.scratch(rows)
        if redelivers:
            hours = conf.send_windows
            moved = [name for name, own in other.send_windows.items() if own != hours.get(name)]
            planned = messages.where(messages["plan"] == PLANS[0])
            delivery = judge_deliveries(results, planned, values, moved, len(span), clip)
    counted = census(rows)
    if not counted.explored:
        raise ThemecastError(
            "Neither plan sends a message to any customer who was explored, so nothing can be "
            "estimated. Check the campaigns' dates, or raise --days or `exploration`."
        )

    held = sum(row.eligible * min(row.holdout + row.global_holdout, 1) for row in logged)
    replay = Replay(
        list(windows),
        np.array(list(values.values())),
        baseline(decisions, converted, names, windows, conf.uplift.examples / max(held, 1)),
        {day: [own.index(c) if c in own else -1 for c in windows] for day, own in names.items()},
    )
    passes = SparkPasses(rows.where("explored"), replay.log)
    finding = replay.judge(passes, counted.rows / len(span), counted.never_logged, clip)
    finding = finding.plus(delivery) if delivery else finding

    verdict, *figures = finding.lines(",.2f", conf.money_unit)
    measure = "adds" if replay.baseline.customers.any() else "is credited with (no holdout)"
    lines = [
        verdict,
        f"What the candidate {measure} in a day, less costs and rewards, from {span[0]} to "
        f"{span[-1]}:",
        *figures,
        f"The plans' campaigns differ for {counted.differing:,} of {counted.rows:,} customer-days.",
    ]
    if delivery:
        lines.append(_delivery_line(delivery, conf.money_unit))
    if left_out:
        lines.append(f"{left_out} days are left out: their product recommendations were replaced.")
    if ignored := _ignored(conf, candidate):
        lines.append(f"Not judged, though the candidate changes them: {', '.join(ignored)}.")
    details = finding.plain() | {
        "delivery": delivery and delivery.plain(),
        "currency": conf.money_unit or None,
        "days": [str(day) for day in span],
        "not_judged": ignored,
    }
    return StepResult(lines, {"rows": counted.explored}, details, changed=False)


def _delivery_line(delivery: Finding, unit: str) -> str:
    subject = "Its offers, channels and times alone"
    if delivery.faults:
        return f"{subject} get no verdict: {'; '.join(delivery.faults)}."
    change = money(Interval.of(delivery.difference), unit, "z,.2f")
    messages = delivery.evaluation.stats.rows
    return f"{subject} are {delivery.verdict}: {change} a day, judged on {messages:,} messages."


def _delivers_otherwise(
    candidate: Settings, current: Settings, theirs: Sequence[Campaign], ours: Sequence[Campaign]
) -> bool:
    """Whether a message that both send may get another offer, channel or window."""

    def choices(conf: Settings, campaign: Campaign) -> object:
        offers = {
            (offer.name, offer.cost - campaign.cost, offer.reward) for offer in campaign.all_offers
        }
        channels = {name: conf.channels[name].cost for name in campaign.channels or conf.channels}
        return offers, channels, conf.send_windows

    now = {label_of(campaign): choices(current, campaign) for campaign in ours}
    return any(now.get(label_of(c), own := choices(candidate, c)) != own for c in theirs)


def _reseeded(conf: Settings) -> Settings:
    """Under the log's own seed, a replay would repeat the logged draws, and not make its own."""
    allocation = conf.allocation.model_copy(update={"seed": conf.allocation.seed ^ _OTHER_SEED})
    return conf.model_copy(update={"allocation": allocation})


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
    explored = [row for row in campaign_log(workspace, as_of) if row.explored]
    if not explored:
        raise ThemecastError(
            f"No day before {as_of} was decided with `exploration` above 0. Without random draws, "
            "the decisions cannot judge another policy."
        )
    known, outcomes = known_before(workspace, as_of), workspace.conf.outcomes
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


def _judged(
    candidate: Sequence[Campaign], current: Sequence[Campaign]
) -> tuple[list[Campaign], dict[str, str]]:
    """The campaigns that count, and their names by those that the candidate gives them.

    Both plans are valued at the current values.
    """
    campaigns, called = {key(campaign.all_names[0]): campaign for campaign in current}, {}
    for campaign in candidate:
        same = campaigns.setdefault(key(campaign.all_names[0]), campaign)
        called[campaign.name] = same.name
        if label_of(same) != label_of(campaign):
            raise ThemecastError(
                f"The candidate gives campaign {campaign.name!r} another theme, merchant or "
                "product, which makes it another campaign. Give it a name of its own."
            )
    return [c for c in campaigns.values() if not (c.mandatory and c in current)], called


def _values(campaigns: Sequence[Campaign], converted: DataFrame) -> dict[str, float]:
    """What a conversion earns. For a share of spend, it is the mean of those that there were."""
    shares = any(isinstance(campaign.value, SpendShare) for campaign in campaigns)
    averages = converted.groupBy("campaign").avg("value").collect() if shares else []
    means = {row[0]: row[1] for row in averages}
    return {
        c.name: float((means.get(c.name) if isinstance(c.value, SpendShare) else c.value) or 0)
        for c in campaigns
    }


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
            sent = replay_day(theirs, day).messages
            if isinstance(sent, pa.Table):
                frame = frame_of(spark, sent.select(_PLANNED))
            else:
                frame = spark.read.parquet(str(sent)).select(_PLANNED)
            frames.append(frame.withColumns({"as_of": F.lit(day), "plan": F.lit(plan)}))
    return reduce(lambda rows, more: rows.unionByName(more), frames)


def _ignored(conf: Settings, candidate: Settings) -> list[str]:
    names = set(Settings.model_fields) - {*_REPLAYED, "workspace", "catalog_schema", "spark"}
    return sorted(name for name in names if getattr(conf, name) != getattr(candidate, name))
