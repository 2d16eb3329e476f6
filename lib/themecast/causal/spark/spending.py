"""What each period's messages cost and paid out, and what came of each offer."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from themecast.causal.intervals import Moments
from themecast.causal.measurement import Spending
from themecast.causal.offers import TERMS
from themecast.causal.periods import Period
from themecast.causal.spark.lookups import join_few
from themecast.causal.spark.passes import moments_by

_CERTAIN = 1 - 1e-6


def with_results(messages: DataFrame, conversions: DataFrame) -> DataFrame:
    """Each message with whether it `converted`, the `value` of that, and the reward `paid`."""
    credited = (
        conversions.where(F.col("message_id").isNotNull())
        .groupBy("message_id")
        .agg(F.sum("value").alias("value"), F.lit(True).alias("converted"))
    )
    owed = F.when(F.col("converted"), F.col("reward_per_conversion"))
    return (
        messages.join(credited, "message_id", "left")
        .withColumn("paid", F.coalesce(owed, F.lit(0)))
        .fillna({"value": 0.0, "converted": False})
    )


def spending(
    periods: Sequence[Period], results: DataFrame, bounces: DataFrame, unsent: DataFrame
) -> list[Spending]:
    """One for each period.

    Args:
        results: From `with_results`, for the messages that went out.
        bounces: The `message_id` of those that bounced, each once.
        unsent: The messages that were withheld.
    """
    sent = results.join(bounces.withColumn("bounced", F.lit(True)), "message_id", "left")
    rows = sent.withColumn("sent", F.lit(True)).unionByName(
        unsent.select("as_of", "campaign", F.lit(False).alias("sent")), allowMissingColumns=True
    )
    days = [(d.campaign, d.as_of, at) for at, period in enumerate(periods) for d in period.days]
    totals = (
        join_few(rows, "campaign string, as_of date, period int", days, keys=2)
        .groupBy("period")
        .agg(
            F.count_if("sent"),
            F.count_if(~F.col("sent")),
            F.count("bounced"),
            *(F.coalesce(F.sum(name), F.lit(0)) for name in ("cost", "paid")),
        )
    )
    found = {period: Spending(*sums) for period, *sums in totals.collect()}
    return [found.get(at, Spending()) for at in range(len(periods))]


def offer_moments(periods: Sequence[Period], results: DataFrame) -> dict[int, dict[str, Moments]]:
    """Of `offers.TERMS` over customers, by the period's position and the offer."""
    days = [(at, day) for at, period in enumerate(periods) for day in period.offer_days]
    offers = sorted({(at, offer) for at, day in days for offer in day.offers})
    if not offers:
        return {}
    numbers = {pair: number for number, pair in enumerate(offers)}
    wanted = [
        (day.campaign, day.as_of, offer, at, numbers[at, offer])
        for at, day in days
        for offer in day.offers
    ]
    ddl = "campaign string, as_of date, offer string, period int, number int"
    # A tight budget may leave a customer only the cheapest offer, and then nothing was drawn.
    rows = join_few(results.where(F.col("offer_propensity") < _CERTAIN), ddl, wanted, keys=3)
    weight, earned = 1 / F.col("offer_propensity"), F.col("value") - F.col("paid")
    converted = F.col("converted").cast("int")
    terms = {
        "messages": F.lit(1),
        "cost": F.col("cost"),
        "rewards": F.col("paid"),
        "conversions": converted,
        "earned": earned,
        "weight": weight,
        "weighted_conversions": weight * converted,
        "weighted_earned": weight * earned,
        "weighted_cost": weight * F.col("cost"),
    }
    customers = rows.groupBy("customer_id", "number").agg(
        *(F.sum(terms[name]).alias(name) for name in TERMS)
    )
    found: dict[int, dict[str, Moments]] = {}
    for number, moments in sorted(moments_by(customers, F.col("number"), TERMS).items()):
        at, offer = offers[number]
        found.setdefault(at, {})[offer] = moments
    return found
