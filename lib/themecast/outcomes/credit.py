"""Outcomes in Spark: DataFrames in, DataFrames out. Days are those of the session's time zone."""

from collections.abc import Sequence
from datetime import datetime

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from themecast.config.outcomes import Outcomes

_SAME = ("customer_id", "campaign", "kind")
_CREDITED = ("sent_on", "message_id", "channel", "send_window")
_OF_PURCHASES = {"spend": "decimal(24,6)", "theme": "string", "purchase": "long"}
_MICROS_A_DAY = 86_400 * 10**6


def unseen(reports: DataFrame, stored: DataFrame, floor: datetime | None) -> DataFrame:
    """The reports that are not stored yet, each once, as it was first known.

    One that does not say when it became known is known from `floor` at the earliest.
    """
    stated = F.coalesce("known_at", F.lit(floor).cast("timestamp"))
    dated = reports.withColumn("known_at", F.greatest("timestamp", stated))
    same = [*_SAME, "timestamp"]
    return _first_known(dated.join(stored, same, "left_anti"), same, ["value", "message_id"])


def with_messages(reports: DataFrame, messages: DataFrame) -> DataFrame:
    """A report that names one of these messages gets its customer and campaign.

    Any other `message_id` is the sender's own, and is dropped.
    """
    ours = messages.select(
        "message_id", F.col("customer_id").alias("receiver"), F.col("campaign").alias("sent")
    )
    rows = reports.join(ours, "message_id", "left")
    named = {
        "customer_id": F.coalesce("receiver", "customer_id"),
        "campaign": F.coalesce("sent", "campaign"),
        "message_id": F.when(F.col("receiver").isNotNull(), F.col("message_id")),
    }
    return rows.withColumns(named).select(reports.columns)


def reported(reports: DataFrame, calendar: DataFrame) -> DataFrame:
    """Reports as events. A conversion without a value gets its campaign's."""
    worth = calendar.select("day", "campaign", F.col("value").alias("usual"))
    events = reports.withColumn("day", F.to_date("timestamp")).join(
        F.broadcast(worth), ["day", "campaign"], "left"
    )
    value = F.when(F.col("kind") == "conversion", F.coalesce("value", "usual")).alias("value")
    named = F.col("message_id").alias("named")
    unknown = (F.lit(None).cast(kind).alias(name) for name, kind in _OF_PURCHASES.items())
    source = F.lit("reported").alias("source")
    return events.select(*_SAME, "timestamp", "known_at", "day", value, source, named, *unknown)


def credited(
    events: DataFrame, messages: DataFrame, conf: Outcomes, bounced: DataFrame | None = None
) -> DataFrame:
    """Rows of `outcomes`: each event with the message that it belongs to, if any.

    A customer's purchases on one day that are credited alike are one conversion.

    Args:
        bounced: The `message_id` of the messages that get their bounce and nothing else.
    """
    suits = F.lit(True)
    if bounced is not None:
        messages = messages.join(bounced.withColumn("bounced", F.lit(True)), "message_id", "left")
        suits = F.col("bounced").isNotNull() == (F.col("kind") == "bounce")
    rows = _with_message(events, messages, conf, suits)
    rows = rows.withColumn("distinct", F.when(F.col("source") == "reported", F.col("timestamp")))
    same = [*_SAME, "day", "source", *_CREDITED, "distinct"]
    first = F.min(F.struct("known_at", "timestamp", "value")).alias("first")
    totals = F.sum("spend").cast("decimal(24,6)").alias("spend"), F.min("theme").alias("theme")
    return rows.groupBy(*same).agg(first, *totals).select(*same, "first.*", "spend", "theme")


def bounced(events: DataFrame, messages: DataFrame, conf: Outcomes) -> DataFrame:
    """The `message_id` of each message that bounced, unless a retry delivered it afterwards."""
    bounces = events.where(F.col("kind") == "bounce")
    retries = events.where(F.col("kind") == "delivery").join(bounces, "customer_id", "left_semi")
    rows = _with_message(bounces.unionByName(retries), messages, conf, F.lit(True))
    last = F.max_by("kind", F.struct("timestamp", F.col("kind") == "bounce")).alias("kind")
    rows = rows.where(F.col("message_id").isNotNull()).groupBy("message_id").agg(last)
    return rows.where(F.col("kind") == "bounce").select("message_id")


def last_moment(time: Column) -> Column:
    """In microseconds. A time at midnight is a date alone, and counts as the end of its day."""
    day = F.to_date(time)
    day_end = F.unix_micros(F.date_add(day, 1).cast("timestamp")) - 1
    return F.when(time == day.cast("timestamp"), day_end).otherwise(F.unix_micros(time))


def _with_message(
    events: DataFrame, messages: DataFrame, conf: Outcomes, suits: Column
) -> DataFrame:
    """Adds the message that an event names, or else its campaign's latest before it.

    Either must be in its window. A bounce may name no campaign.
    """
    moment, window = last_moment(F.col("timestamp")), F.lit(conf.window_days)
    for name, days in conf.windows.items():
        window = F.when(F.col("sent") == name, days).otherwise(window)
    names = {"customer_id": "receiver", "campaign": "sent", "as_of": "sent_on"}
    sends = messages.withColumnsRenamed(names).withColumn("at", F.unix_micros("send_at"))
    sends = sends.select("receiver", "sent", "at", *_CREDITED, *{"bounced"} & {*sends.columns})
    is_alike = F.coalesce(
        F.col("named") == F.col("message_id"),
        (F.col("campaign") == F.col("sent")) | (F.col("campaign") == ""),
    )
    # A sender that is handed the whole day may send before `send_at`.
    may_be_early = F.col("named").isNotNull() | (F.col("kind") == "bounce")
    is_after = moment >= F.col("at")
    has_begun = is_after | (may_be_early & (F.col("day") >= F.col("sent_on")))
    in_window = has_begun & (moment - F.col("at") < window.cast("long") * _MICROS_A_DAY)
    belongs = (F.col("customer_id") == F.col("receiver")) & is_alike & in_window & suits
    # No hash join: it cannot spill, and crediting months again brings millions of events.
    pairs = events.join(sends, belongs, "left")
    latest = F.max(F.struct(is_after.alias("is_after"), "at", "sent", *_CREDITED)).alias("latest")
    rows = pairs.groupBy(*events.columns).agg(latest).select(*events.columns, "latest.*")
    return rows.withColumn("campaign", F.coalesce("sent", "campaign"))


def _first_known(rows: DataFrame, same: Sequence[str], others: Sequence[str]) -> DataFrame:
    first = F.min(F.struct("known_at", *others)).alias("first")
    return rows.groupBy(*same).agg(first).select(*same, "first.*")
