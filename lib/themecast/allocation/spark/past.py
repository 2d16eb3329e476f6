"""Finds the customers' rows of `PAST`."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from themecast.allocation.rules.rulebook import Rulebook


def past(
    messages: DataFrame, outcomes: DataFrame, book: Rulebook, start: datetime, over: Sequence[str]
) -> DataFrame:
    """The messages near the day, later ones included, and the conversions known when it began.

    A purchase that followed no message of a campaign does not close it.

    Args:
        over: Campaigns whose conversions no longer matter.
    """
    reach, identity = timedelta(book.reach), F.xxhash64("customer_id").alias("identity")
    near = messages.where(F.col("as_of").between(book.as_of - reach, book.as_of + reach))
    days = F.datediff("as_of", F.lit(book.as_of)).alias("days")
    counts = F.col("message_id").isNotNull() | ~F.col("source").eqNullSafe("transactions")
    known = F.greatest("timestamp", "known_at") < F.lit(start)
    converted = outcomes.where((F.col("kind") == "conversion") & known & counts)
    converted = converted.where(~F.col("campaign").isin(*over, ""))
    return near.select(identity, "campaign", "channel", days).unionByName(
        converted.select(identity, "campaign"), allowMissingColumns=True
    )
