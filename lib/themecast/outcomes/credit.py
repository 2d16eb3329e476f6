"""Outcomes in Spark: DataFrames in, DataFrames out. Days are those of the session's time zone."""

from collections.abc import Sequence
from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from themecast.config.outcomes import Outcomes

_SAME = ("customer_id", "campaign", "kind")
_MICROS_A_DAY = 86_400 * 10**6


def unseen(reports: DataFrame, stored: DataFrame, floor: datetime | None) -> DataFrame:
    """The reports that are not stored yet, each once, as it was first known.

    One that does not say when it became known is known from `floor` at the earliest.
    """
    stated = F.coalesce("known_at", F.lit(floor).cast("timestamp"))
    dated = reports.withColumn("known_at", F.greatest("timestamp", stated))
    same = [*_SAME, "timestamp"]
    return _first_known(dated.join(stored, same, "left_anti"), same, ["value"])


def reported(reports: DataFrame, calendar: DataFrame) -> DataFrame:
    """Reports as events. A conversion without a value gets its campaign's."""
    worth = calendar.select("day", "campaign", F.col("value").alias("usual"))
    events = reports.withColumn("day", F.to_date("timestamp")).join(
        F.broadcast(worth), ["day", "campaign"], "left"
    )
    value = F.when(F.col("kind") == "conversion", F.coalesce("value", "usual")).alias("value")
    return events.select(*_SAME, "timestamp", "known_at", "day", value, _source("reported"))


def purchases(transactions: DataFrame, calendar: DataFrame) -> DataFrame:
    """An event for each purchase and campaign of its theme.

    Args:
        calendar: `day`, `campaign`, `theme`, `value`, for the days on which a campaign counts.
    """
    bought = transactions.where(F.col("amount") > 0).withColumn("day", F.to_date("timestamp"))
    events = bought.join(F.broadcast(calendar), ["day", "theme"], "inner")
    return events.withColumn("kind", F.lit("conversion")).select(
        *_SAME, "timestamp", "known_at", "day", "value", _source("transactions")
    )


def credited(events: DataFrame, messages: DataFrame, conf: Outcomes) -> DataFrame:
    """Rows of `outcomes`: each event with its campaign's latest send before it, if in its window.

    An event at midnight has a date and no time, and counts as the end of its day. A customer's
    purchases on one day that are credited alike are one conversion.
    """
    send = F.struct(F.unix_micros("send_at").alias("at"), "message_id", "as_of")
    sends = messages.groupBy("customer_id", "campaign").agg(F.collect_list(send).alias("sends"))
    is_untimed = F.col("timestamp") == F.col("day").cast("timestamp")
    day_end = F.unix_micros(F.date_add("day", 1).cast("timestamp")) - 1
    moment = F.when(is_untimed, day_end).otherwise(F.unix_micros("timestamp"))
    latest = F.array_max(F.filter("sends", lambda one: one["at"] <= moment))
    window = F.lit(conf.window_days)
    for name, days in conf.windows.items():
        window = F.when(F.col("campaign") == name, days).otherwise(window)
    credit = F.when(moment < latest["at"] + window.cast("long") * _MICROS_A_DAY, latest)
    rows = events.join(sends, ["customer_id", "campaign"], "left").withColumns(
        {
            "message_id": credit["message_id"],
            "sent_on": credit["as_of"],
            "distinct": F.when(F.col("source") == "reported", F.col("timestamp")),
        }
    )
    same = [*_SAME, "day", "source", "message_id", "sent_on", "distinct"]
    return _first_known(rows, same, ["timestamp", "value"])


def send_log(
    messages: DataFrame,
    rewards: DataFrame,
    decisions: DataFrame,
    features: Sequence[str],
    share: float,
) -> DataFrame:
    """Rows of `bandits.learning.LOG`. A message counts once, however many rewards it has.

    Args:
        share: Of the customers on each day, those whose sends get a row of their own.
    """
    sampled = F.pmod(F.xxhash64("customer_id", "as_of"), F.lit(2**30)) < share * 2**30
    first = rewards.groupBy("message_id").agg(F.min("known_at").alias("known_at"))
    contexts = decisions.where(sampled & (F.size("context") > 0))
    sends = messages.join(first, "message_id", "left").join(
        contexts.select("as_of", "customer_id", "context"), ["as_of", "customer_id"], "left"
    )
    context = F.array("score", *(F.try_element_at("context", F.lit(n)) for n in features[1:]))
    single = {name: F.col(name) for name in ("message_id", "placement", "position")}
    return sends.groupBy(
        F.col("as_of").alias("sent_on"),
        "campaign",
        "channel",
        "send_window",
        F.datediff(F.to_date("known_at"), "as_of").alias("lag"),
        *(F.when(sampled, c).alias(name) for name, c in (single | {"context": context}).items()),
    ).agg(F.count("*").alias("sends"))


def _first_known(rows: DataFrame, same: Sequence[str], others: Sequence[str]) -> DataFrame:
    first = F.min(F.struct("known_at", *others)).alias("first")
    return rows.groupBy(*same).agg(first).select(*same, "first.*")


def _source(name: str) -> Column:
    return F.lit(name).alias("source")
