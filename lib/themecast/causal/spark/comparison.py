"""Adds up each customer's conversions and covariates, for the holdouts and for the rest."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from themecast.allocation.spark.decisions import open_campaigns
from themecast.causal.intervals import Moments
from themecast.causal.measurement import OUTCOMES
from themecast.causal.periods import IN_AUDIENCE, CampaignDay, Period, families
from themecast.causal.spark.lookups import join_few
from themecast.causal.spark.passes import moments_by
from themecast.features.events import DAY, MILLS, day_number
from themecast.features.point_in_time import NEVER
from themecast.ingest.merchants import merchant_ids

OVERALL = -1
"""In place of a period's position: all of them together."""

_KEYS = ["customer_id", "period"]
_SPANS = (30, 90, 365)
_SUREST = 0.999
_THEME = 1 << 32
"""Added to a theme's id, to tell it from a merchant's."""


def group_moments(
    periods: Sequence[Period],
    members: DataFrame,
    conversions: DataFrame,
    scores: DataFrame,
    spend: Callable[[DataFrame], DataFrame],
) -> dict[tuple[int, bool], Moments]:
    """Of `OUTCOMES` and then covariates, by the period's position and whether it is held out.

    Args:
        members: From `audiences`.
        conversions: From `uplift_inputs.conversions`.
        scores: From `earlier_scores`.
        spend: From `earlier_spend`.
    """
    rate = -F.log1p(-F.least(F.coalesce("score", F.lit(0.0)), F.lit(_SUREST)))
    daily = {  # the most telling first, since a small audience uses only the first few
        "rate": rate,
        "days": F.lit(1),
        "score": F.col("score"),
        **{f"days_{n}": F.col(f"days_{n}") for n in _SPANS},
        "log_spend": F.col("log_spend"),
        "rate_worth": rate * F.col("each"),
        "days_worth": F.col("days_90") * F.col("each"),
    }
    facts = [(at, p.stop, p.latest.value, bool(p.latest.holdout)) for at, p in enumerate(periods)]
    members = members.join(_bought(periods, conversions), _KEYS, "left")
    rows = (
        join_few(
            _converted(members, periods),
            "period int, stop date, each double, has_own boolean",
            facts,
        )
        .join(scores, _KEYS, "left")
        .transform(spend)
        .withColumns({name: term * F.datediff("stop", "entered") for name, term in daily.items()})
    )
    groups = F.array(own_group(), 2 * OVERALL + F.col("holdout").cast("int"))
    customers = (
        rows.withColumn("group", F.explode(F.array_compact(groups)))
        .groupBy("customer_id", "group")
        .agg(*(F.sum(name).alias(name) for name in (*OUTCOMES, *daily)))
    )
    # Sorted, a batch holds a few groups, and not a row or two of each of thousands.
    found = moments_by(customers.sortWithinPartitions("group"), F.col("group"), [*OUTCOMES, *daily])
    return {(group // 2, bool(group % 2)): moments for group, moments in found.items()}


def own_group() -> Column:
    """Twice a member's period, plus 1 if they are held out. Null for neither group.

    A campaign's own holdout is drawn from those outside the global one.
    """
    held = F.when(~F.col("has_own"), F.col("holdout")).when(~F.col("holdout"), F.col("own_holdout"))
    return 2 * F.col("period") + held.cast("int")


def audiences(periods: Sequence[Period], decisions: DataFrame) -> DataFrame:
    """A row per period and customer, with the day on which they `entered` its audience.

    That comes before the campaign's first message to them, and they stay whatever happens later.
    """
    ran = [
        (day.as_of, day.position, at, day.min_score, day.campaign)
        for at, period in enumerate(periods)
        for day in period.days
    ]
    codes = sorted(map(int, IN_AUDIENCE))
    scores = F.transform_values(
        F.map_filter(open_campaigns(), lambda _, found: found.reason.isin(codes)),
        lambda _, found: found.score,
    )
    known = ("customer_id", "as_of", "holdout", "campaign_holdouts")
    pairs = (
        decisions.where(F.col("as_of").isin(sorted({day for day, *_ in ran})))
        .select(*known, scores.alias("scores"))
        .repartition("customer_id")
        .select(*known, F.explode("scores").alias("position", "score"))
    )
    return (
        join_few(pairs, "as_of date, position int, period int, least float, name string", ran, 2)
        # Only the first reason is logged, so a cool-down would hide a score below the minimum.
        .where(F.col("score") >= F.col("least"))
        .groupBy(_KEYS)
        .agg(
            F.min("as_of").alias("entered"),
            F.max("holdout").alias("holdout"),
            F.max(F.array_contains("campaign_holdouts", F.col("name"))).alias("own_holdout"),
        )
    )


def earlier_scores(days: Sequence[CampaignDay | None], decisions: DataFrame) -> DataFrame:
    """The `score` for each customer and period, from that period's day, if it has one."""
    wanted = [(day.as_of, day.position, at) for at, day in enumerate(days) if day]
    pairs = decisions.where(F.col("as_of").isin(sorted({day for day, *_ in wanted}))).select(
        "customer_id", "as_of", F.explode(open_campaigns()).alias("position", "found")
    )
    return join_few(pairs, "as_of date, position int, period int", wanted, 2).select(
        *_KEYS, F.nanvl("found.score", F.lit(0)).alias("score")
    )


def earlier_spend(
    periods: Sequence[Period], timeline: DataFrame, theme_ids: Mapping[str, int], before: date
) -> Callable[[DataFrame], DataFrame]:
    """Adds covariates to rows of a customer and period. No message may have gone out by `before`.

    Purchases are added up by theme and merchant, so that their cost does not grow with campaigns.
    """
    topics = [
        [_THEME + theme_ids[theme] for theme in period.latest.themes if theme in theme_ids]
        + merchant_ids(pa.array(period.latest.merchants, pa.string())).to_pylist()
        for period in periods
    ]
    age = day_number(before) - F.floor(F.col("time") / DAY)
    is_purchase = (F.col("until") == NEVER) & (F.col("theme") > 0) & age.between(1, max(_SPANS))
    own = F.explode(F.array(F.col("theme") + _THEME, F.col("merchant").cast("long")))
    purchases = timeline.where(is_purchase).withColumn("topic", own)
    days = (
        join_few(purchases, "topic long", [(topic,) for topic in set().union(*topics)])
        .repartition("customer_id")
        .groupBy("customer_id", "topic", age.alias("age"))
        .agg(F.sum("mills").alias("mills"))
    )
    totals = {f"days_{n}": F.count_if(F.col("age") <= n) for n in _SPANS}
    totals["mills"] = F.sum(F.when(F.col("age") <= _SPANS[1], F.col("mills")).otherwise(0))
    by_customer = (
        days.groupBy("customer_id", "topic")
        .agg(*(total.alias(name) for name, total in totals.items()))
        .groupBy("customer_id")
        .agg(F.collect_list(F.struct("topic", *totals)).alias("earlier"))
    )

    def total(name: str) -> Column:
        return F.aggregate("earlier", F.lit(0).cast("long"), lambda so_far, it: so_far + it[name])

    def add(rows: DataFrame) -> DataFrame:
        rows = rows.join(by_customer, "customer_id", "left")
        rows = join_few(rows, "period int, topics array<long>", list(enumerate(topics)))
        its_own = F.filter("earlier", lambda it: F.array_contains("topics", it.topic))
        sums = {f"days_{n}": total(f"days_{n}") for n in _SPANS}
        sums["log_spend"] = F.log1p(total("mills") / MILLS)
        return rows.withColumn("earlier", its_own).withColumns(sums).drop("earlier", "topics")

    return add


def _bought(periods: Sequence[Period], conversions: DataFrame) -> DataFrame:
    """Each customer's conversions in each period, as a list.

    Those of different campaigns are one purchase if they agree in day, `topic` and `receipt`.
    """
    spans = [
        (name, at, p.stop, min(p.latest.topics), merchants, p.reach, [*{d.value for d in p.days}])
        for at, (p, family) in enumerate(zip(periods, families(periods), strict=True))
        for merchants in [family if p.latest.merchants else None]
        for name in p.names
    ]
    ddl = "campaign string, period int, stop date, topic string, merchants int, reach double"
    rows = join_few(conversions, f"{ddl}, usual array<double>", spans)
    rows = rows.where(F.col("day") < F.col("stop"))
    columns = {
        "topic": F.coalesce("theme", "topic"),
        "receipt": F.when(~F.array_contains("usual", F.col("receipt")), F.col("receipt")),
        "credited": F.col("message_id").isNotNull(),
        **{name: F.col(name) for name in ("value", "merchants", "reach")},
    }
    if len(spans) > len(periods):  # for a window after a rename, both names count a purchase
        rows = rows.groupBy(*_KEYS, "day").agg(*(F.max(c).alias(n) for n, c in columns.items()))
    else:
        rows = rows.withColumns(columns)
    return rows.groupBy(_KEYS).agg(F.collect_list(F.struct("day", *columns)).alias("bought"))


def _converted(members: DataFrame, periods: Sequence[Period]) -> DataFrame:
    """The members with their `OUTCOMES`. Campaigns share a purchase by their reach."""
    own = F.filter("bought", lambda one: one.day >= F.col("entered"))
    rows = members.select(*members.drop("bought").columns, F.inline_outer(own))
    purchase, merchants = ("customer_id", "topic", "day", "receipt"), F.col("merchants")

    def with_sharers(term: Column) -> Column:
        in_theme = F.sum(term).over(Window.partitionBy(*purchase))
        if not any(period.latest.merchants for period in periods):
            return in_theme
        # Two merchants of a theme made two sales, and each shares its own with the theme's.
        of_themes = F.when(merchants.isNull(), term).otherwise(0)
        alike = F.sum(term).over(Window.partitionBy(*purchase, "merchants"))
        alike += F.sum(of_themes).over(Window.partitionBy(*purchase))
        return F.when(merchants.isNull(), in_theme).otherwise(alike)

    whole, credited = F.col("day").isNotNull().cast("int"), F.col("credited").cast("int")
    credits, share = with_sharers(credited), F.col("reach") / with_sharers(F.col("reach"))
    shares = {"share": share, "whole": whole, "rival": (credits > credited).cast("int")}
    terms = {f"{name}_conversions": part for name, part in shares.items()}
    terms |= {f"{name}_value": part * F.col("value") for name, part in shares.items()}
    terms["unprompted"] = share * (credits == 0).cast("int")
    return (
        rows.withColumns(terms)
        .groupBy(members.drop("bought").columns)
        .agg(*(F.sum(name).alias(name) for name in OUTCOMES))
    )
