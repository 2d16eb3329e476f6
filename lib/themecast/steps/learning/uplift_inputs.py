"""What `uplift` and `evaluate-policy` read, and the uplift model that `decide` applies."""

from __future__ import annotations

import json
from dataclasses import replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from themecast.allocation.rules.rulebook import Rulebook
from themecast.causal.periods import CampaignDay
from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.steps.decisions.decide_record import half_replaced
from themecast.steps.features.features import built_for
from themecast.workspace import Workspace
from themecast.workspace.local_upkeep import upkeep_of
from themecast.workspace.runs import Run
from themecast.workspace.tables.decisions import CAMPAIGNS, DECISIONS
from themecast.workspace.tables.features import CUSTOMER_FEATURES
from themecast.workspace.tables.outcomes import OUTCOMES
from themecast.workspace.tables.uplift import UPLIFT_MODELS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from themecast.causal.spark.examples import Context

_DAY = timedelta(1)


def campaign_log(workspace: Workspace, as_of: date) -> list[CampaignDay]:
    """The campaigns of the days that were decided before this one, and still have decisions."""
    days = {run.as_of for run in workspace.runs.of("decide")}
    days &= set(upkeep_of(workspace).days(DECISIONS) if days else ())
    rows = workspace.collect(CAMPAIGNS).drop_columns("funnel").to_pylist()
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

    Its `value` is what was reported for that day, or else the campaign's.
    """
    from pyspark.sql import functions as F

    outcomes = workspace.read(OUTCOMES)
    is_known = F.col("known_at") < F.lit(workspace.start_of(before))
    reported = F.sum(F.when(F.col("source") == "reported", F.col("value")))
    return (
        outcomes.where((F.col("kind") == "conversion") & is_known & (F.col("day") >= since))
        .groupBy("customer_id", "campaign", "day")
        .agg(F.coalesce(reported, F.max("value")).cast("double").alias("value"))
    )


def context(workspace: Workspace, as_of: date, features: DataFrame) -> Context:
    from themecast.causal.spark.examples import Context

    columns = _features_run(workspace, as_of).details["columns"]
    return Context(
        features.select("as_of", "customer_id", *columns),
        workspace.conf.features.definitions(),
        "attributes" in columns,
    )


def basis(workspace: Workspace, as_of: date) -> str:
    """Changes when a model's inputs do."""
    details = _features_run(workspace, as_of).details
    return fingerprint([details["declared"], details["columns"]])


def latest_fit(workspace: Workspace, as_of: date) -> dict[str, Any] | None:
    """The row of `uplift_models` that holds on a day."""
    days = workspace.collect(UPLIFT_MODELS, ["as_of"])["as_of"].to_pylist()
    day = max((day for day in days if day <= as_of), default=None)
    return workspace.collect(UPLIFT_MODELS, as_of=day).to_pylist()[0] if day else None


def apply_uplift(
    workspace: Workspace, book: Rulebook, facts: DataFrame
) -> tuple[DataFrame, list[str]]:
    """The facts with their `uplifts`, and a note, if a model has beaten propensity."""
    fit = latest_fit(workspace, book.as_of) if book.conf.uplift.allocate else None
    if not (fit and fit["learner"]):
        return facts, []
    if fit["basis"] != basis(workspace, book.as_of):
        raise ThemecastError(
            f"The uplift model of {fit['as_of']} reads features that have changed since. Run "
            f"`themecast uplift --as-of {book.as_of}`, or set `uplift: {{allocate: false}}`."
        )
    from themecast.causal.spark.examples import with_uplifts

    day = context(workspace, book.as_of, workspace.read_day(CUSTOMER_FEATURES, book.as_of))
    note = f"Values are incremental, from the {fit['learner']} of {fit['as_of']}"
    return with_uplifts(facts, day, book, fit["card"], fit["boosters"]), [note]


def _features_run(workspace: Workspace, as_of: date) -> Run:
    return built_for(workspace, workspace.runs.last_day("features", before=as_of + _DAY) or as_of)
