"""Adds up each customer's conversions and earlier spend, for the holdouts and for the rest."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import reduce
from itertools import combinations_with_replacement

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from themecast.causal.intervals import Moments
from themecast.causal.periods import Period
from themecast.causal.spark.lookups import join_few
from themecast.features.events import DAY, MILLS, day_number
from themecast.features.ledger import NEVER

OVERALL = -1
"""In place of a period's position: all of them together."""

_SPANS = (30, 90, 365)
_TERMS = ("conversions", "value", *(f"days_{n}" for n in _SPANS), "log_spend", "worth")


def group_moments(
    periods: Sequence[Period], decisions: DataFrame, conversions: DataFrame, earlier: DataFrame
) -> dict[tuple[int, bool], Moments]:
    """By the period's position, and whether the group is held out.

    Args:
        conversions: A row per `customer_id`, `campaign` and `day`, with its `value`.
        earlier: From `earlier_spend`.
    """
    parts = [_groups(periods, decisions), _converted(periods, conversions), earlier]
    customers = (
        reduce(lambda rows, more: rows.unionByName(more, allowMissingColumns=True), parts)
        .groupBy("customer_id", "period")
        .agg(
            F.max("held_out").alias("held_out"),
            *(F.coalesce(F.sum(name).cast("double"), F.lit(0.0)).alias(name) for name in _TERMS),
        )
        .where(F.col("held_out").isNotNull())
    )
    pairs = combinations_with_replacement(_TERMS, 2)
    groups = customers.groupBy("period", "held_out").agg(
        F.count("*"),
        F.array(*map(F.sum, _TERMS)),
        F.array(*(F.sum(F.col(one) * F.col(other)) for one, other in pairs)),
    )
    found, upper = {}, np.triu_indices(len(_TERMS))
    for period, held_out, count, sums, triangle in groups.collect():
        products = np.zeros((len(_TERMS),) * 2)
        products[upper] = products.T[upper] = triangle
        found[period, held_out] = Moments(count, np.array(sums), products)
    return found


def earlier_spend(
    periods: Sequence[Period], ledger: DataFrame, theme_ids: Mapping[str, int], before: date
) -> DataFrame:
    """Covariates for each customer, period and theme. No message may have gone out by `before`."""
    values = [(at, p.latest.theme or "", p.latest.value) for at, p in enumerate(periods)]
    values += [(OVERALL, *pair) for pair in dict(sorted(v[1:] for v in values)).items()]
    wanted = [(theme_ids[theme], at, value) for at, theme, value in values if theme in theme_ids]
    age = day_number(before) - F.floor(F.col("time") / DAY)
    purchases = ledger.where((F.col("until") == NEVER) & age.between(1, max(_SPANS)))
    days = (
        join_few(purchases, "theme int, period int, each double", wanted)
        .groupBy("customer_id", "period", "theme", "each", age.alias("age"))
        .agg(F.sum("mills").alias("mills"))
    )
    is_recent = F.col("age") <= _SPANS[1]
    return days.groupBy("customer_id", "period").agg(
        *(F.count_if(F.col("age") <= n).alias(f"days_{n}") for n in _SPANS),
        F.log1p(F.sum(F.when(is_recent, F.col("mills"))) / MILLS).alias("log_spend"),
        F.sum(F.when(is_recent, F.col("each"))).alias("worth"),
    )


def _groups(periods: Sequence[Period], decisions: DataFrame) -> DataFrame:
    """A row per period and customer who had ever been eligible for a message.

    That first happens before their first message, so it cannot depend on their group. Later
    eligibility does: only those who were messaged are in a cool-down.
    """
    day = F.col("as_of")
    own = {
        at: F.max(F.array_contains("campaign_holdouts", p.latest.campaign) & (day >= p.first))
        for at, p in enumerate(periods)
        if p.latest.holdout
    }
    customers = (
        decisions.where(day < max(p.stop for p in periods))
        .groupBy("customer_id")
        .agg(
            F.min(F.when(F.col("eligible"), day)).alias("entered"),
            F.max(F.col("holdout") & (day >= min(p.first for p in periods))).alias("holdout"),
            *(flag.alias(f"own_{at}") for at, flag in own.items()),
        )
    )

    def group(at: int, last: date) -> Column:
        held = F.when(~F.col("holdout"), F.col(f"own_{at}")) if at in own else F.col("holdout")
        held = F.when(F.col("entered") <= last, held)
        return F.struct(F.lit(at).alias("period"), held.alias("held_out"))

    lasts = {at: p.latest.as_of for at, p in enumerate(periods)}
    lasts[OVERALL] = max(lasts.values())
    return customers.select("customer_id", F.inline(F.array([group(*x) for x in lasts.items()])))


def _converted(periods: Sequence[Period], conversions: DataFrame) -> DataFrame:
    """A row per conversion and period. Overall, a purchase that suits two campaigns is one."""
    spans = [
        (p.latest.campaign, at, p.latest.theme, p.first, p.stop) for at, p in enumerate(periods)
    ]
    return (
        join_few(
            conversions, "campaign string, own int, theme string, first date, stop date", spans
        )
        .where((F.col("day") >= F.col("first")) & (F.col("day") < F.col("stop")))
        .withColumn("period", F.explode(F.array("own", F.lit(OVERALL))))
        .groupBy("customer_id", "period", "theme", "day")
        .agg(F.max("value").alias("value"))
        .select("customer_id", "period", F.lit(1).alias("conversions"), "value")
    )
