"""What each campaign has used of its budget."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from themecast.allocation.rules.rulebook import Rulebook
from themecast.config.spend_shares import SpendShare
from themecast.ingest.text import key
from themecast.runtime.remote import frame_of
from themecast.steps.decisions.decide_past import credited_conversions
from themecast.steps.history.outputs import (
    half_replaced_days,
    has_unsent,
    replaced_days,
    sent_messages,
    unsent,
)
from themecast.tables.decisions import CAMPAIGNS, MESSAGES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

Row = dict[str, Any]
_SHARES = pa.schema(
    {
        "as_of": pa.date32(),
        "campaign": pa.string(),
        "offer": pa.string(),
        "share": pa.decimal128(9, 8),
        "ceiling": pa.decimal128(24, 6),
    }
)


def spent(workspace: Workspace, book: Rulebook, before: date = date.max) -> dict[str, Decimal]:
    """What each campaign with a budget has spent on other days, whatever its dates are now.

    That is the cost of the messages that count as sent, and the rewards that they have earned or
    may yet earn. The days' own totals serve where they can, which needs no Spark.
    """
    if all(campaign.budget is None for campaign in book.campaigns):
        return {}
    plans = workspace.collect(CAMPAIGNS, ["as_of", "campaign", "spend", "rewards"])
    plans = [row for row in plans.to_pylist() if book.as_of != row["as_of"] < before]
    days = {row["as_of"] for row in plans}
    unrecorded = days - {run.as_of for run in workspace.runs.of("decide")}
    days -= {day for day in unrecorded if not workspace.has_rows(MESSAGES, as_of=day)}
    plans = [row for row in plans if row["as_of"] in days]
    ours = [row for row in plans if _budgeted(book, row["campaign"])]

    unsure = days.intersection(half_replaced_days(workspace))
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
    """A reward is owed in full after a conversion, and as expected until none can be credited.

    One that is a share of spend is owed on what was spent, where that is known.
    """
    from pyspark.sql import functions as F

    conf = workspace.conf.outcomes
    learnt = workspace.runs.last_day("learn", before=book.as_of + timedelta(1))
    if not (learnt and (conf.is_reported or conf.from_transactions)):
        return _by_campaign(sent, expected_spend())
    known = F.greatest("timestamp", "known_at") < F.lit(workspace.start_of(book.as_of))
    converted = credited_conversions(workspace).where((F.col("kind") == "conversion") & known)
    by_message = converted.where("message_id IS NOT NULL").groupBy("message_id")
    converted = by_message.agg(F.sum("spend").alias("spent"))
    rows = sent.join(converted.withColumn("converted", F.lit(True)), "message_id", "left")
    is_open = F.col("as_of") >= learnt - timedelta(conf.longest_window + conf.late_days)
    earned = F.col("reward_per_conversion")
    if (shares := _shares(workspace, book)) is not None:
        rows = rows.join(shares, ["as_of", "campaign", "offer"], "left")
        paid = F.least((F.col("share") * F.col("spent")).cast("decimal(24,6)"), "ceiling")
        earned = F.when(F.col("share").isNull() | F.col("spent").isNull(), earned)
        earned = earned.otherwise(F.greatest(paid, F.lit(0)))
    reward = F.when(F.col("converted"), earned).when(is_open, F.col("reward"))
    return _by_campaign(rows, F.col("cost") + F.coalesce(reward, F.lit(0)))


def _shares(workspace: Workspace, book: Rulebook) -> DataFrame | None:
    """Each day's rewards that were a share of spend, as that day offered them; None for none."""
    plans, rows = workspace.collect(CAMPAIGNS, ["as_of", "campaign", "rules"]), []
    for plan in plans.filter(pc.match_substring(plans["rules"], "%")).to_pylist():
        rules = json.loads(plan["rules"])
        offers = rules.get("offers") or [{"name": rules.get("offer") or rules["name"]}]
        for offer in offers if _budgeted(book, plan["campaign"]) else ():
            if "%" in (reward := str(offer.get("reward") or rules.get("reward"))):
                rows.append(plan | {"offer": offer["name"]} | vars(SpendShare.parse(reward)))
    return frame_of(workspace.spark, pa.Table.from_pylist(rows, _SHARES)) if rows else None


def _by_campaign(rows: DataFrame, spend: Column) -> list[Row]:
    from pyspark.sql import functions as F

    return rows.groupBy("campaign").agg(F.sum(spend).alias("spend")).toArrow().to_pylist()


def _on(rows: DataFrame, days: set[date]) -> DataFrame:
    return rows.where(rows["as_of"].isin(sorted(days)))


def _budgeted(book: Rulebook, name: str) -> str | None:
    at = book.positions.get(key(name))
    return None if at is None or book.campaigns[at].budget is None else book.campaigns[at].name
