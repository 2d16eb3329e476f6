"""Purchases as conversions: which campaigns each counts for, and what it is worth."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from themecast.config.subjects import MERCHANT_MARK

_MONEY = "decimal(24,6)"


def purchases(
    transactions: DataFrame, calendar: DataFrame, among: DataFrame | None = None
) -> DataFrame:
    """An event for each purchase and campaign of its theme or merchant.

    Args:
        calendar: `day`, `campaign`, `topics` and `value`, for the days on which a campaign counts.
        among: `customer_id` and `campaign`, each pair once: only these count. If it has `days` and
            `reach`, they count up to `reach` days after one of those days.
    """
    topics = F.array("theme", F.concat(F.lit(MERCHANT_MARK), "merchant"))
    bought = transactions.where(F.col("amount") > 0).select(
        *("customer_id", "timestamp", "known_at", "theme"),
        F.col("amount").cast(_MONEY).alias("spend"),
        F.to_date("timestamp").alias("day"),
        topics.alias("about"),
    )
    if among is None:
        counted = calendar.select("day", "campaign", "value", F.explode("topics").alias("topic"))
        events = bought.withColumn("topic", F.explode("about")).join(
            F.broadcast(counted), ["day", "topic"], "inner"
        )
    else:
        counted = calendar.select("day", "campaign", "value", "topics")
        events = bought.join(among, "customer_id", "inner")
        events = events.join(F.broadcast(counted), ["day", "campaign"], "inner")
        events = events.where(F.arrays_overlap("about", "topics"))
        if "days" in among.columns:
            is_near = F.exists(
                "days", lambda day: F.datediff("day", day).between(0, F.col("reach"))
            )
            events = events.where(is_near)
    return events.select(
        *("customer_id", "campaign", "timestamp", "known_at", "day", "value", "spend", "theme"),
        F.lit("conversion").alias("kind"),
        F.lit("transactions").alias("source"),
        F.lit(None).cast("string").alias("named"),
        # Two purchases may be alike in everything, and both count toward the spend.
        F.monotonically_increasing_id().alias("purchase"),
    )


def with_share_values(rows: DataFrame, calendar: DataFrame) -> DataFrame:
    """Rows of a campaign whose value is a share of spend get that share of their `spend`."""
    terms = calendar.where(F.col("share") > 0).select("day", "campaign", "share", "ceiling")
    earned = F.least(F.col("share") * F.col("spend"), F.col("ceiling")).cast(_MONEY)
    has_both = F.col("share").isNotNull() & F.col("spend").isNotNull()
    return (
        rows.join(F.broadcast(terms), ["day", "campaign"], "left")
        .withColumn("value", F.when(has_both, earned).otherwise(F.col("value")))
        .select(rows.columns)
    )
