"""Adds up each customer's conversions and covariates, for the holdouts and for the rest."""

from collections.abc import Mapping, Sequence
from datetime import date

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from themecast.causal.intervals import Moments
from themecast.causal.measurement import OUTCOMES
from themecast.causal.periods import IN_AUDIENCE, CampaignDay, Period, families
from themecast.causal.spark.lookups import join_few
from themecast.causal.spark.passes import moments_by
from themecast.features.events import DAY, MILLS, day_number
from themecast.features.point_in_time import NEVER

OVERALL = -1
"""In place of a period's position: all of them together."""

_KEYS = ["customer_id", "period"]
_SPANS = (30, 90, 365)
_SUREST = 0.999


def group_moments(
    periods: Sequence[Period],
    decisions: DataFrame,
    conversions: DataFrame,
    scores: DataFrame,
    spend: DataFrame,
) -> dict[tuple[int, bool], Moments]:
    """Of `OUTCOMES` and then covariates, by the period's position and whether it is held out.

    Args:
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
    members = audiences(periods, decisions).join(_bought(periods, conversions), _KEYS, "left")
    rows = (
        join_few(_converted(members), "period int, stop date, each double, has_own boolean", facts)
        .join(scores, _KEYS, "left")
        .join(spend, _KEYS, "left")
        .withColumns({name: term * F.datediff("stop", "entered") for name, term in daily.items()})
    )
    # A campaign's own holdout is drawn from those outside the global one.
    own = F.when(~F.col("has_own"), F.col("holdout")).when(~F.col("holdout"), F.col("own_holdout"))
    groups = F.array(
        2 * F.col("period") + own.cast("int"), 2 * OVERALL + F.col("holdout").cast("int")
    )
    customers = (
        rows.withColumn("group", F.explode(F.array_compact(groups)))
        .groupBy("customer_id", "group")
        .agg(*(F.sum(name).alias(name) for name in (*OUTCOMES, *daily)))
    )
    found = moments_by(customers, F.col("group"), [*OUTCOMES, *daily])
    return {(group // 2, bool(group % 2)): moments for group, moments in found.items()}


def audiences(periods: Sequence[Period], decisions: DataFrame) -> DataFrame:
    """A row per period and customer, with the day on which they `entered` its audience.

    That comes before the campaign's first message to them, and they stay whatever happens later.
    """
    by_day: dict[date, list[dict[str, object]]] = {}
    for at, period in enumerate(periods):
        for day in period.days:
            own = {"position": day.position, "least": day.min_score, "name": day.campaign}
            by_day.setdefault(day.as_of, []).append({"period": at, **own})
    ddl = "as_of date, ran array<struct<period:int,position:int,least:float,name:string>>"
    days = join_few(decisions.where(F.col("as_of").isin(list(by_day))), ddl, list(by_day.items()))
    codes, reasons, scores = sorted(map(int, IN_AUDIENCE)), F.col("reasons"), F.col("scores")
    # Only the first reason is logged, so a cool-down would hide a score below the minimum.
    entered = F.filter(
        "ran", lambda c: reasons[c.position].isin(codes) & (scores[c.position] >= c.least)
    )
    marked = F.transform(
        entered,
        lambda c: F.struct(
            c.period.alias("period"), F.array_contains("campaign_holdouts", c["name"]).alias("own")
        ),
    )
    return (
        days.select("customer_id", "as_of", "holdout", marked.alias("marked"))
        .repartition("customer_id")
        .select("customer_id", "as_of", "holdout", F.inline("marked"))
        .groupBy(_KEYS)
        .agg(
            F.min("as_of").alias("entered"),
            F.max("holdout").alias("holdout"),
            F.max("own").alias("own_holdout"),
        )
    )


def earlier_scores(days: Sequence[CampaignDay | None], decisions: DataFrame) -> DataFrame:
    """The `score` for each customer and period, from that period's day, if it has one."""
    wanted = [(day.as_of, at, day.position) for at, day in enumerate(days) if day]
    scored = decisions.where(F.col("as_of").isin(sorted({day for day, *_ in wanted})))
    return join_few(scored, "as_of date, period int, position int", wanted).select(
        *_KEYS, F.nanvl(F.col("scores")[F.col("position")], F.lit(0)).alias("score")
    )


def earlier_spend(
    periods: Sequence[Period], timeline: DataFrame, theme_ids: Mapping[str, int], before: date
) -> DataFrame:
    """Covariates for each customer and period. No message may have gone out by `before`."""
    themes = [(theme, at) for at, p in enumerate(periods) for theme in p.latest.themes]
    wanted = [(theme_ids[theme], at) for theme, at in themes if theme in theme_ids]
    age = day_number(before) - F.floor(F.col("time") / DAY)
    purchases = timeline.where((F.col("until") == NEVER) & age.between(1, max(_SPANS)))
    days = (
        join_few(purchases, "theme int, period int", wanted)
        .groupBy(*_KEYS, age.alias("age"))
        .agg(F.sum("mills").alias("mills"))
    )
    recent = F.sum(F.when(F.col("age") <= _SPANS[1], F.col("mills")))
    return days.groupBy(_KEYS).agg(
        *(F.count_if(F.col("age") <= n).alias(f"days_{n}") for n in _SPANS),
        F.log1p(recent / MILLS).alias("log_spend"),
    )


def _bought(periods: Sequence[Period], conversions: DataFrame) -> DataFrame:
    """Each customer's conversions in each period, as a list."""
    spans = [
        (name, at, period.stop, family, period.reach, sorted({day.value for day in period.days}))
        for at, (period, family) in enumerate(zip(periods, families(periods), strict=True))
        for name in period.names
    ]
    is_credited = F.col("message_id").isNotNull().alias("credited")
    receipt = F.when(~F.array_contains("usual", F.col("receipt")), F.col("receipt"))
    one = F.struct("day", "value", receipt.alias("receipt"), "family", "reach", is_credited)
    ddl = "campaign string, period int, stop date, family int, reach double, usual array<double>"
    return (
        join_few(conversions, ddl, spans)
        .where(F.col("day") < F.col("stop"))
        .groupBy(_KEYS)
        .agg(F.collect_list(one).alias("bought"))
    )


def _converted(members: DataFrame) -> DataFrame:
    """The members with their `OUTCOMES`. Campaigns share a purchase by their reach."""
    own = F.filter("bought", lambda one: one.day >= F.col("entered"))
    rows = members.select(*members.drop("bought").columns, F.inline_outer(own))
    purchase = Window.partitionBy("customer_id", "family", "day", "receipt")
    whole, credited = F.col("day").isNotNull().cast("int"), F.col("credited").cast("int")
    credits = F.sum(credited).over(purchase)
    share = F.col("reach") / F.sum("reach").over(purchase)
    shares = {"share": share, "whole": whole, "rival": (credits > credited).cast("int")}
    terms = {f"{name}_conversions": part for name, part in shares.items()}
    terms |= {f"{name}_value": part * F.col("value") for name, part in shares.items()}
    terms["unprompted"] = share * (credits == 0).cast("int")
    return (
        rows.withColumns(terms)
        .groupBy(members.drop("bought").columns)
        .agg(*(F.sum(name).alias(name) for name in OUTCOMES))
    )
