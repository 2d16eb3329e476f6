"""What each campaign has used of its budget."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from themecast.allocation.rules.rulebook import Rulebook
from themecast.ingest.text import key
from themecast.steps.history.outputs import (
    half_replaced,
    has_unsent,
    replaced_days,
    sent_messages,
    unsent,
)
from themecast.tables.decisions import CAMPAIGNS, MESSAGES
from themecast.tables.outcomes import OUTCOMES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

Row = dict[str, Any]


def spent(workspace: Workspace, book: Rulebook, before: date = date.max) -> dict[str, Decimal]:
    """What each campaign with a budget has spent on other days, whatever its dates are now.

    That is the cost of the messages that count as sent, and the rewards that they have earned or
    may yet earn. The days' own totals serve where they can, which needs no Spark.
    """
    if all(campaign.budget is None for campaign in book.campaigns):
        return {}
    plans = workspace.collect(CAMPAIGNS, ["as_of", "campaign", "spend", "rewards", "night"])
    plans = [row for row in plans.to_pylist() if book.as_of != row["as_of"] < before]
    days = {row["as_of"] for row in plans}
    unrecorded = days - {run.as_of for run in workspace.runs.of("decide")}
    days -= {day for day in unrecorded if not workspace.has_rows(MESSAGES, as_of=day)}
    plans = [row for row in plans if row["as_of"] in days]
    ours = [row for row in plans if _budgeted(book, row["campaign"])]

    unsure = {row["as_of"] for row in plans if half_replaced(row)}
    unsure |= {row["as_of"] for row in ours if row["rewards"]}
    unsure |= days.intersection(replaced_days(workspace))
    rows = [row for row in ours if row["as_of"] not in unsure]
    sure = {row["as_of"] for row in rows}
    if sure and has_unsent(workspace, min(sure), max(sure)):
        rows += _by_campaign(_on(unsent(workspace), sure), -expected_spend())
    if unsure:
        rows += _owed(
            workspace, book, _on(sent_messages(workspace, min(unsure), max(unsure)), unsure)
        )
    return budget_totals(book, rows)


def budget_totals(book: Rulebook, rows: Iterable[Row]) -> dict[str, Decimal]:
    """The sums of `spend` for the campaigns with a budget, from rows under any of their names."""
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for row in rows:
        if name := _budgeted(book, row["campaign"]):
            totals[name] += row["spend"]
    return dict(totals)


def expected_spend() -> Column:
    """Of a row of `messages`."""
    from pyspark.sql import functions as F

    return F.col("cost") + F.coalesce("reward", F.lit(0))


def _owed(workspace: Workspace, book: Rulebook, sent: DataFrame) -> list[Row]:
    """A reward is owed in full after a conversion, and as expected until none can be credited."""
    from pyspark.sql import functions as F

    conf = workspace.conf.outcomes
    learnt = workspace.runs.last_day("learn", before=book.as_of + timedelta(1))
    if not (learnt and (conf.is_reported or conf.from_transactions)):
        return _by_campaign(sent, expected_spend())
    known = F.greatest("timestamp", "known_at") < F.lit(workspace.start_of(book.as_of))
    converted = workspace.read(OUTCOMES).where((F.col("kind") == "conversion") & known)
    converted = converted.where("message_id IS NOT NULL").select("message_id").distinct()
    rows = sent.join(converted.withColumn("converted", F.lit(True)), "message_id", "left")
    is_open = F.col("as_of") >= learnt - timedelta(conf.longest_window + conf.late_days)
    reward = F.when(F.col("converted"), F.col("reward_per_conversion")).when(
        is_open, F.col("reward")
    )
    return _by_campaign(rows, F.col("cost") + F.coalesce(reward, F.lit(0)))


def _by_campaign(rows: DataFrame, spend: Column) -> list[Row]:
    from pyspark.sql import functions as F

    return rows.groupBy("campaign").agg(F.sum(spend).alias("spend")).toArrow().to_pylist()


def _on(rows: DataFrame, days: set[date]) -> DataFrame:
    return rows.where(rows["as_of"].isin(sorted(days)))


def _budgeted(book: Rulebook, name: str) -> str | None:
    at = book.positions.get(key(name))
    return None if at is None or book.campaigns[at].budget is None else book.campaigns[at].name
