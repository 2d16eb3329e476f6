"""What `uplift` and `evaluate-policy` read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from themecast.causal.periods import CampaignDay
from themecast.errors import ThemecastError
from themecast.steps.history.outputs import half_replaced
from themecast.steps.learning.calendar import Calendar
from themecast.tables.decisions import CAMPAIGNS, DECISIONS
from themecast.tables.outcomes import OUTCOMES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_COLUMNS = [
    "as_of",
    "campaign",
    "position",
    "rules",
    "status",
    "audience",
    "funnel",
    "sent",
    "spend",
]


def campaign_log(workspace: Workspace, as_of: date) -> list[CampaignDay]:
    """The campaigns of the days that were decided before this one, and still have decisions."""
    days = {run.as_of for run in workspace.runs.of("decide") if run.as_of}
    days &= set(workspace.upkeep.days(DECISIONS) if days else ())
    within, log = slice(min(days, default=as_of), as_of), []
    firsts = workspace.collect(CAMPAIGNS, ["as_of", "night"], as_of=within, position=0).to_pylist()
    nights = {
        row["as_of"]: row for row in firsts if row["as_of"] in days and not half_replaced(row)
    }
    for batch in workspace.collect(CAMPAIGNS, _COLUMNS, as_of=within).to_batches(1_000):
        rows = (row for row in batch.to_pylist() if row["as_of"] in nights)
        log += [CampaignDay.of(row | nights[row["as_of"]]) for row in rows]
    unseen = _unobserved(workspace, log)
    hidden: dict[str, Any] = {"is_measurable": False, "is_observed": False}
    log = [replace(row, **hidden) if row.identity in unseen else row for row in log]
    return sorted(log, key=lambda row: (row.as_of, row.position))


def _unobserved(workspace: Workspace, log: Sequence[CampaignDay]) -> set[str]:
    """The identities of those whose conversions must be reported, and of which none has been."""
    reported = {
        row.campaign: row.identity
        for row in log
        if row.is_measurable and not (row.themes or row.merchants)
    }
    if not (reported and workspace.exists(OUTCOMES)):
        return set(reported.values())
    rows = workspace.read(
        OUTCOMES, day=slice(min(row.as_of for row in log), None), kind="conversion"
    )
    seen = rows.where(rows["campaign"].isin(list(reported))).select("campaign").distinct()
    return set(reported.values()) - {reported[name] for (name,) in seen.collect()}


def known_before(workspace: Workspace, as_of: date) -> date:
    """The day, or the latest that `learn` has run for: what it has not loaded is no failure."""
    learnt = workspace.runs.last_day("learn")
    if learnt is None:
        raise ThemecastError(f"No outcome is loaded. Run `themecast learn --as-of {as_of}`.")
    return min(as_of, learnt)


def conversions(
    workspace: Workspace,
    since: date,
    before: date,
    log: Sequence[CampaignDay] = (),
    among: DataFrame | None = None,
) -> DataFrame:
    """A row per `customer_id`, `campaign` and `day` with a conversion, after a message or not.

    Its `value` is what was reported for that day, or else the campaign's. `message_id` is the
    credited message, if any. `receipt` is the value of one that is known only from a report: where
    that is the report's own, it tells this conversion from other campaigns' on the same day.
    `theme` is that of a purchase.

    Args:
        log: Says which campaigns' values are a share of spend.
        among: The pairs of `customer_id` and `campaign` that matter, each once. On days with many
            campaigns `outcomes` lacks most of their purchases, which are then read anew.
    """
    from pyspark.sql import functions as F

    from themecast.causal.spark.lookups import join_few

    is_known = F.col("known_at") < F.lit(workspace.start_of(before))
    rows = workspace.read(OUTCOMES, day=slice(since, None), kind="conversion")
    keys, source, value = ("customer_id", "campaign", "day"), F.col("source"), F.col("value")
    derives = workspace.conf.transactions and workspace.conf.outcomes.from_transactions
    calendar = Calendar(workspace, since, before)
    if among is not None and derives and calendar.is_crowded:
        again = calendar.valued(calendar.on_crowded_days(among))
        again = again.select(*keys, "known_at", "value", "theme", F.lit("again").alias("source"))
        rows = rows.unionByName(again, allowMissingColumns=True)
    reported, earned = F.sum(F.when(source == "reported", value)).cast("double"), F.max(value)
    if ceilings := {row.campaign: row.ceiling for row in log if row.ceiling}:
        rows = join_few(rows, "campaign string, ceiling double", [*ceilings.items()], how="left")
        total = F.coalesce(*(F.sum(F.when(source == n, value)) for n in ("again", "transactions")))
        most = F.max("ceiling")
        earned = F.when(most.isNull() | total.isNull(), earned).otherwise(F.least(total, most))
    return (
        rows.where(is_known)
        .groupBy(*keys)
        .agg(
            F.coalesce(reported, earned.cast("double")).alias("value"),
            F.max("message_id").alias("message_id"),
            F.when(F.bool_and(source == "reported"), reported).alias("receipt"),
            F.min("theme").alias("theme"),
        )
    )


def bounces(workspace: Workspace, since: date, before: date) -> DataFrame:
    """The `message_id` of each message of these days that was known to have bounced."""
    from pyspark.sql import functions as F

    is_known = F.col("known_at") < F.lit(workspace.start_of(before))
    rows = workspace.read(OUTCOMES, day=slice(since - timedelta(1), None), kind="bounce")
    return rows.where(is_known).select("message_id").distinct()
