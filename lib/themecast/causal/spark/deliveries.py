"""Joins the logged messages to the delivery that a candidate would have given each."""

from collections import Counter
from collections.abc import Collection, Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from themecast.causal.deliveries import CHOICES, DeliveryLog
from themecast.causal.spark.lookups import join_few
from themecast.causal.spark.passes import SparkPasses
from themecast.causal.verdict import Finding

_MESSAGE = ["as_of", "customer_id", "campaign"]


def judge_deliveries(
    results: DataFrame,
    planned: DataFrame,
    values: Mapping[str, float],
    moved: Collection[str],
    days: int,
    clip: float | None,
) -> Finding | None:
    """None if the candidate sends none of the logged messages.

    Args:
        results: The logged messages, from `spending.with_results`.
        planned: The candidate's messages.
        values: What a conversion earns, for each campaign that counts.
        moved: The candidate's send windows that have other hours than the logged ones.
    """
    # With another reward, it is another offer.
    reward = F.coalesce("reward_per_conversion", F.lit(0)).cast("double").cast("string")
    offer = F.concat_ws("\n", "campaign", "offer", reward)
    logged, planned = (
        join_few(rows.withColumn("offer", offer), "campaign string, each double", [*values.items()])
        for rows in (results, planned)
    )
    window = F.when(F.col("send_window").isin(list(moved)), "").otherwise(F.col("send_window"))
    planned = planned.withColumn("send_window", window)
    earned = F.col("converted").cast("int") * F.col("each") - F.col("paid") - F.col("cost")
    both = logged.join(
        planned.select(*_MESSAGE, *(F.col(name).alias(f"new_{name}") for name in CHOICES)),
        _MESSAGE,
        "inner",
    ).select(
        F.xxhash64("customer_id").alias("unit"),
        earned.cast("double").alias("earned"),
        *("campaign", "score", "timing_propensity", *CHOICES),
        *(f"new_{name}" for name in CHOICES),
    )
    seen, wanted = (_counts(rows) for rows in (both, planned))
    if not seen:
        return None

    known = {(kind[0], at, choice) for kind in seen for at, choice in enumerate(kind[1:])}
    common, totals, unseen = Counter[str](), Counter[str](), 0
    for (campaign, *_), count in seen.items():
        common[campaign] += count
    for (campaign, *choices), count in wanted.items():
        totals[campaign] += count
        unseen += count * any((campaign, *pair) not in known for pair in enumerate(choices))
    deliveries = DeliveryLog(
        {name: sorted({kind[at] for kind in seen}) for at, name in enumerate(CHOICES, 1)},
        {name: totals[name] / common[name] for name in sorted(common)},
    )
    return deliveries.judge(SparkPasses(both, deliveries.log), days, unseen / totals.total(), clip)


def _counts(messages: DataFrame) -> dict[tuple[str, ...], int]:
    """By campaign and then each of CHOICES."""
    return {row[:-1]: row[-1] for row in messages.groupBy("campaign", *CHOICES).count().collect()}
