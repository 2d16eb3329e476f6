"""What `uplift` and `evaluate-policy` read."""

from __future__ import annotations

import json
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

from themecast.causal.periods import CampaignDay
from themecast.errors import ThemecastError
from themecast.runtime.local_upkeep import upkeep_of
from themecast.steps.history.outputs import half_replaced
from themecast.tables.decisions import CAMPAIGNS, DECISIONS
from themecast.tables.outcomes import OUTCOMES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def campaign_log(workspace: Workspace, as_of: date) -> list[CampaignDay]:
    """The campaigns of the days that were decided before this one, and still have decisions."""
    days = {run.as_of for run in workspace.runs.of("decide")}
    days &= set(upkeep_of(workspace).days(DECISIONS) if days else ())
    rows = workspace.collect(CAMPAIGNS).to_pylist()
    rows = [row for row in rows if not half_replaced(row)]
    log = [CampaignDay.of(row) for row in rows if row["as_of"] in days and row["as_of"] < as_of]
    products = {row["campaign"] for row in rows if json.loads(row["rules"]).get("product")}
    unseen = {name for name in products if not _is_observed(workspace, name)}
    log = [replace(row, is_measurable=False) if row.campaign in unseen else row for row in log]
    return sorted(log, key=lambda row: (row.as_of, row.position))


def _is_observed(workspace: Workspace, campaign: str) -> bool:
    """A product's conversions must be reported. With none, a model would learn that none occur."""
    return workspace.has_rows(OUTCOMES, campaign=campaign, kind="conversion")


def known_before(workspace: Workspace, as_of: date) -> date:
    """The day, or the latest that `learn` has run for: what it has not loaded is no failure."""
    learnt = workspace.runs.last_day("learn")
    if learnt is None:
        raise ThemecastError(f"No outcome is loaded. Run `themecast learn --as-of {as_of}`.")
    return min(as_of, learnt)


def conversions(workspace: Workspace, since: date, before: date) -> DataFrame:
    """A row per `customer_id`, `campaign` and `day` with a conversion, after a message or not.

    Its `value` is what was reported for that day, or else the campaign's. `message_id` is the
    credited message, if any. `receipt` is the value of one that is known only from a report: where
    that is the report's own, it tells this conversion from other campaigns' on the same day.
    """
    from pyspark.sql import functions as F

    outcomes = workspace.read(OUTCOMES)
    is_known = F.col("known_at") < F.lit(workspace.start_of(before))
    is_reported = F.col("source") == "reported"
    reported = F.sum(F.when(is_reported, F.col("value"))).cast("double")
    return (
        outcomes.where((F.col("kind") == "conversion") & is_known & (F.col("day") >= since))
        .groupBy("customer_id", "campaign", "day")
        .agg(
            F.coalesce(reported, F.max("value").cast("double")).alias("value"),
            F.max("message_id").alias("message_id"),
            F.when(F.bool_and(is_reported), reported).alias("receipt"),
        )
    )


def bounces(workspace: Workspace, before: date) -> DataFrame:
    """The `message_id` of each message that was known to have bounced."""
    from pyspark.sql import functions as F

    is_known = F.col("known_at") < F.lit(workspace.start_of(before))
    rows = workspace.read(OUTCOMES).where((F.col("kind") == "bounce") & is_known)
    return rows.select("message_id").distinct()
