"""Joins what two plans would have sent to what was decided, and to what came of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from themecast.allocation.rules.reasons import Reason
from themecast.allocation.spark.decisions import open_campaigns
from themecast.causal.baseline import Baseline
from themecast.causal.periods import CampaignDay, funnel_from
from themecast.causal.replay import PLANS
from themecast.causal.spark.lookups import join_few

_MOST_DRAWN = 2
_LUCK = 1 << 30


@dataclass(frozen=True)
class Census:
    """Counts of the customers and days on which either plan sends something."""

    rows: int
    explored: int
    differing: int
    never_logged: tuple[float, float]
    """For each plan, the share of its bundles that the logged rules gave no chance."""


def replayed_rows(
    messages: DataFrame,
    decisions: DataFrame,
    conversions: DataFrame,
    results: DataFrame,
    logged: Mapping[date, Sequence[str | None]],
    windows: Mapping[str, int],
    mandatory: Sequence[str],
) -> DataFrame:
    """The rows that `Replay` reads, explored or not, with the campaigns that were `possible`.

    Args:
        messages: `as_of`, `customer_id`, `campaign`, and the `plan` that would have sent it.
        results: The logged messages, from `spending.with_results`.
        logged: Each day's campaigns by position; None for one that the plans do not have.
        windows: Days, for each campaign that counts.
        mandatory: These go out whatever is drawn, so they are left out of every bundle.
    """
    campaign = F.col("campaign")
    bundles = (
        messages.where(campaign.isin(list(windows)))
        .groupBy("as_of", "customer_id")
        .agg(*(F.collect_list(F.when(F.col("plan") == p, campaign)).alias(p) for p in PLANS))
    )
    paid = (
        results.where(campaign.isin(list(windows)))
        .groupBy("as_of", "customer_id")
        .agg(F.sum(F.col("cost") + F.col("paid")).cast("double").alias("paid"))
    )
    was_open = [int(reason) for reason in (Reason.SENT, *funnel_from(Reason.EXPLORATION))]
    rows = (
        _with_converted(decisions, conversions, list(logged), windows)
        .join(bundles, ["as_of", "customer_id"], "inner")
        .join(paid, ["as_of", "customer_id"], "left")
    )
    positions = F.map_keys(F.map_filter("open", lambda _, found: found.reason.isin(was_open)))
    every = F.transform("names", lambda _, at: F.nvl(F.try_element_at("open", at).score, F.lit(0)))
    # Only the explored are read for their scores.
    scores = F.when(F.col("explored"), F.coalesce("scores", every)).otherwise(F.array())
    return join_few(rows, "as_of date, names array<string>", list(logged.items())).select(
        F.xxhash64("customer_id").alias("unit"),
        *("as_of", "explored", "propensity", "cap", "converted", *PLANS),
        scores.alias("scores"),
        F.coalesce("paid", F.lit(0.0)).alias("paid"),
        F.array_except("bundle", F.lit(mandatory).cast("array<string>")).alias("bundle"),
        F.transform(positions, lambda at: F.get("names", at)).alias("possible"),
    )


def drawn(decisions: DataFrame, logged: Sequence[CampaignDay]) -> DataFrame:
    """The pairs of `customer_id` and `campaign` whose conversions a replay reads, each once."""
    is_drawn = F.col("explored") | F.col("holdout") | (F.size("campaign_holdouts") > 0)
    rows = decisions.where(F.col("as_of").isin(sorted({row.as_of for row in logged})) & is_drawn)
    pairs = rows.select("as_of", "customer_id", F.explode(open_campaigns()).alias("position", "_"))
    ran = [(row.as_of, row.position, row.campaign) for row in logged]
    named = join_few(pairs, "as_of date, position int, campaign string", ran, keys=2)
    return named.select("customer_id", "campaign").distinct()


def under_names(rows: DataFrame, names: Mapping[str, str]) -> DataFrame:
    """The rows with these other names for campaigns, in whichever columns hold some."""
    if not names:
        return rows
    known = F.create_map(*(F.lit(name) for pair in names.items() for name in pair))

    def renamed(name: Column) -> Column:
        return F.coalesce(F.try_element_at(known, name), name)

    columns = {name: F.transform(name, renamed) for name in ("bundle", "campaign_holdouts")}
    columns["campaign"] = renamed(F.col("campaign"))
    return rows.withColumns({name: c for name, c in columns.items() if name in rows.columns})


def baseline(
    decisions: DataFrame,
    conversions: DataFrame,
    logged: Mapping[date, Sequence[str | None]],
    windows: Mapping[str, int],
    share: float,
) -> Baseline:
    """For the campaigns of `windows`, from this share of the customers whom a holdout kept back."""
    is_drawn = F.pmod(F.xxhash64("customer_id", F.lit("baseline")), F.lit(_LUCK)) < share * _LUCK
    is_held = F.col("holdout") | (F.size("campaign_holdouts") > 0)
    rows = _with_converted(decisions.where(is_held & is_drawn), conversions, list(logged), windows)
    pairs = rows.select(
        *("as_of", "customer_id", "holdout", "campaign_holdouts", "converted"),
        F.explode("open").alias("position", "found"),
    )
    numbers = {name: at for at, name in enumerate(windows)}
    ran = [
        (day, at, name, numbers[name])
        for day, names in logged.items()
        for at, name in enumerate(names)
        if name
    ]
    name = F.col("name")
    table = (
        join_few(pairs, "as_of date, position int, name string, campaign int", ran, keys=2)
        .where(F.col("holdout") | F.array_contains("campaign_holdouts", name))
        .where(F.col("found.reason").isin([int(r) for r in funnel_from(Reason.CONVERTED)]))
        .select(
            F.xxhash64("customer_id").alias("unit"),
            *("campaign", "found.score"),
            F.coalesce(F.array_contains("converted", name), F.lit(False)).alias("bought"),
        )
        .toArrow()
    )
    table = table.sort_by([(column, "ascending") for column in table.column_names])
    units, campaigns, scores, bought = (column.to_numpy() for column in table.columns)
    return Baseline.of(units, campaigns, scores, bought, len(windows))


def census(rows: DataFrame) -> Census:
    def share_impossible(plan: str) -> Column:
        is_barred = F.size(F.array_except(plan, "possible")) > 0
        is_too_many = F.size(plan) > F.least("cap", F.lit(_MOST_DRAWN))
        return F.avg(F.when(F.size(plan) > 0, (is_barred | is_too_many).cast("int")))

    differs = F.array_sort(PLANS[0]) != F.array_sort(PLANS[1])
    count, explored, differing, candidate, current = rows.agg(
        F.count("*"), F.count_if("explored"), F.count_if(differs), *map(share_impossible, PLANS)
    ).collect()[0]
    return Census(count, explored, differing, (candidate or 0.0, current or 0.0))


def _with_converted(
    decisions: DataFrame,
    conversions: DataFrame,
    logged: Sequence[date],
    windows: Mapping[str, int],
) -> DataFrame:
    """The logged days' decisions with their `open` campaigns, and those that `converted`."""
    days = decisions.where(F.col("as_of").isin(list(logged))).withColumn("open", open_campaigns())
    bought = (
        join_few(conversions, "campaign string, window int", list(windows.items()))
        .groupBy("customer_id")
        .agg(F.collect_list(F.struct("campaign", "day", "window")).alias("bought"))
    )
    in_window = F.filter("bought", lambda b: F.datediff(b.day, "as_of").between(0, b.window - 1))
    converted = F.transform(in_window, lambda b: b.campaign)
    return days.join(bought, "customer_id", "left").withColumn("converted", converted)
