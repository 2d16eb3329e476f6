"""Finds the customers' rows of `PAST`."""

from collections.abc import Sequence
from datetime import date, datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F


def past(
    messages: DataFrame, outcomes: DataFrame, as_of: date, start: datetime, over: Sequence[str]
) -> DataFrame:
    """These messages, and the conversions that were known when the day began.

    A purchase that followed no message of a campaign does not close it.

    Args:
        over: Campaigns whose conversions no longer matter.
    """
    identity = F.xxhash64("customer_id").alias("identity")
    days = F.datediff("as_of", F.lit(as_of)).alias("days")
    counts = F.col("message_id").isNotNull() | ~F.col("source").eqNullSafe("transactions")
    known = F.greatest("timestamp", "known_at") < F.lit(start)
    converted = outcomes.where((F.col("kind") == "conversion") & known & counts)
    converted = converted.where(~F.col("campaign").isin(*over, ""))
    return messages.select("customer_id", identity, "campaign", "channel", days).unionByName(
        converted.select("customer_id", identity, "campaign"), allowMissingColumns=True
    )
