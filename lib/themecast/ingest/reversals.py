"""Ends the purchases that later rows give as reversed or declined, in Spark.

Rows have the form of `repeats.versions`. Those with a null `superseded_at` are current.
"""

from datetime import datetime

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from themecast.ingest.repeats import ID, as_copy, content, ended, is_elsewhere

REVERSED = "reversed"


def reverse_by_id(
    current: DataFrame, incoming: DataFrame, earlier: DataFrame, not_before: datetime | None
) -> DataFrame:
    """The current rows, ended where an incoming row with their id cancels them.

    A reversal holds in any order of rows, but only once for an id. A decline holds only for the
    same attempt, and not if the same or a later file has the id as completed.

    Args:
        earlier: Superseded rows, which show the ids that were reversed before.
    """
    completed = F.max(F.when(F.col("status").isNull(), F.col("export")))
    marked = incoming.withColumn("completed_in", completed.over(Window.partitionBy(ID)))
    cancels = (
        marked.where("status = 'reversed' OR status = 'declined' AND completed_in IS NULL "
                     "OR status = 'declined' AND completed_in < export")
        .join(earlier.where("reversed_by IS NOT NULL"), ID, "left_anti")
        .groupBy(ID)
        .agg(F.collect_list(F.struct(*incoming.columns)).alias("cancels"))
    )  # fmt: skip
    row = F.struct(*current.columns)

    def applies(cancel: Column) -> Column:
        is_same_attempt = cancel["timestamp"] == F.col("timestamp")
        is_other_amount = F.abs(cancel["amount"]) != F.abs("amount")
        is_older = F.coalesce(cancel["stated_known_at"] < F.col("stated_known_at"), F.lit(False))
        return (
            (cancel["customer_id"] == F.col("customer_id"))
            & ~(is_elsewhere(cancel, row) & is_other_amount)
            & ((cancel["status"] == REVERSED) | (is_same_attempt & ~is_older))
        )

    def noted(cancel: Column) -> Column:
        return F.struct(*(cancel[name].alias(name) for name in ("known_at", "file")))

    first = F.array_min(F.transform(F.filter("cancels", applies), noted))
    hit = current.join(cancels, ID, "left").withColumn("cancel", first)
    return _reversed(hit, F.col("cancel").isNotNull(), not_before).select(current.columns)


def reverse_by_content(
    current: DataFrame, incoming: DataFrame, earlier: DataFrame, not_before: datetime | None
) -> DataFrame:
    """Without ids: the current rows, ended where another file has an equal row as reversed.

    A file accounts for as many purchases as it has completed rows, so only further ones are
    reversed. Stored copies cannot be told apart, so those that remain are stored anew.
    """
    by_file = incoming.groupBy(content().alias("content"), "file").agg(
        F.count_if(F.col("status") == REVERSED).alias("reversals"),
        F.count_if(F.col("status").isNull()).alias("completed"),
        F.min(F.when(F.col("status") == REVERSED, F.col("known_at"))).alias("known_at"),
    )
    claim = F.struct("reversals", (-F.col("completed")).alias("spared"), "known_at", "file")
    cancels = by_file.where("reversals > 0").groupBy("content").agg(F.max(claim).alias("cancel"))
    before = earlier.where("reversed_by IS NOT NULL").groupBy(content().alias("content")).count()
    equal, past = Window.partitionBy("content"), F.coalesce("count", F.lit(0))
    ever = F.count("*").over(equal) + past
    wanted = F.least(F.col("cancel.reversals"), ever + F.col("cancel.spared")) - past
    place = F.row_number().over(equal.orderBy("is_stored", F.desc("load"), "file", "line"))
    rows = (
        current.withColumn("content", content())
        .join(cancels, "content", "left")
        .join(before, "content", "left")
        .withColumn("wanted", F.when(F.col("cancel").isNull(), 0).otherwise(wanted))
        .withColumn("is_hit", place <= F.col("wanted"))
    )
    remains = F.col("is_stored") & ~F.col("is_hit") & (F.col("wanted") > 0)
    replaced = ended(rows.where(remains), "taken back", F.col("known_at"))
    parts = _reversed(rows.where(~remains), F.col("is_hit"), not_before), replaced
    first, second, third = (
        part.select(current.columns) for part in (*parts, as_copy(rows.where(remains)))
    )
    return first.union(second).union(third)


def _reversed(rows: DataFrame, is_hit: Column, not_before: datetime | None) -> DataFrame:
    when = F.greatest("known_at", "cancel.known_at", F.lit(not_before).cast("timestamp"))
    return rows.withColumns(
        {
            "superseded_at": F.when(is_hit, when),
            "reason": F.when(is_hit, REVERSED),
            "reversed_by": F.when(is_hit, F.col("cancel.file")),
        }
    )
