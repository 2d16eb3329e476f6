"""Tells new transactions from repeats and corrections, in Spark."""

from datetime import datetime
from functools import reduce
from operator import and_

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

_PURCHASE = ("timestamp", "amount", "category", "merchant")


def content() -> Column:
    """A hash of what a row says, whatever its file, letter case or exchange rate."""
    return F.xxhash64(
        "customer_id",
        "timestamp",
        F.coalesce(F.unix_micros("stated_known_at"), F.lit(0)),
        F.when(F.col("converted_from").isNull(), F.col("amount")),
        "converted_from",
        F.coalesce(F.upper("category"), F.lit("")),
        F.upper("merchant_raw"),
    )


def without_repeats(incoming: DataFrame, stored: DataFrame) -> DataFrame:
    """Incoming rows without ids, less those that are stored or that another file also has.

    Equal rows within one file are separate purchases, so a row ends up stored as many times as
    the file with the most copies of it has.
    """
    equal = Window.partitionBy("content").orderBy("export", "line")
    # Both ranks share one sort: a copy's number is its place less that of its file's first copy.
    place = F.row_number().over(equal)
    starts_file = ~F.lag("export").over(equal).eqNullSafe(F.col("export"))
    numbered = (
        incoming.withColumn("content", content())
        .withColumns({"place": place, "start": F.when(starts_file, place)})
        .withColumn("copy", F.col("place") - F.max("start").over(equal) + 1)
    )
    before = equal.rowsBetween(Window.unboundedPreceding, -1)
    first_seen = numbered.withColumn("earlier", F.max("copy").over(before))
    held = stored.groupBy(content().alias("content")).agg(F.count("*").alias("held"))
    return (
        first_seen.join(held, "content", "left")
        .where(F.col("copy") > F.greatest("earlier", "held", F.lit(0)))
        .select(incoming.columns)
    )


def versions(
    incoming: DataFrame, current: DataFrame, superseded: DataFrame, not_before: datetime | None
) -> DataFrame:
    """For each id with something new, its current row and its new versions, in order.

    A version seen before is a repeat, and so is one that states an older known-at time than the
    current row. Otherwise later known-at times win, then later files, then later lines.

    Returns:
        The incoming columns, with `is_stored`, `superseded_at` (null in the latest version) and
        `is_other_purchase` (it is another customer's purchase than the version before).
    """
    ids = incoming.select("transaction_id")
    stored = [
        rows.join(ids, "transaction_id", "left_semi").withColumn("rank", F.lit(rank))
        for rank, rows in enumerate([superseded.select(current.columns), current])
    ]
    everything = (
        incoming.withColumn("rank", F.lit(2))
        .unionByName(stored[0].union(stored[1]), allowMissingColumns=True)
        .withColumn("content", content())
    )
    of_id = Window.partitionBy("transaction_id")
    same = Window.partitionBy("transaction_id", "content").orderBy("rank", "export", "line")
    is_stored, stated = F.col("rank") == 1, F.col("stated_known_at")
    row = F.struct("customer_id", *_PURCHASE, "stated_known_at", "export")
    held = F.max(F.when(is_stored, row)).over(of_id)
    is_older = F.coalesce(stated < held["stated_known_at"], F.lit(False))
    is_outdated = is_older & ~_is_other_purchase(row, held)
    is_new = (F.col("rank") == 2) & (F.row_number().over(same) == 1) & ~is_outdated
    kept = (
        everything.repartition("transaction_id")
        .withColumns({"is_new": is_new, "is_stored": is_stored})
        .where("is_new OR is_stored")
    )
    in_order = of_id.orderBy("rank", "stated_known_at", "export", "line")
    # A correction that keeps its posting date was not known then: finished nights stay as they are.
    is_restated = stated <= F.lag("stated_known_at").over(in_order)
    floor = F.when(is_restated, F.lit(not_before).cast("timestamp"))
    return (
        kept.withColumn("known_at", F.greatest("known_at", floor))
        .withColumn("known_at", F.max("known_at").over(in_order))
        .withColumns(
            {
                "superseded_at": F.lead("known_at").over(in_order),
                "is_other_purchase": _is_other_purchase(row, F.lag(row).over(in_order)),
            }
        )
        .where("is_new OR superseded_at IS NOT NULL")
        .select(*incoming.columns, "is_stored", "superseded_at", "is_other_purchase")
    )


def _is_other_purchase(row: Column, other: Column) -> Column:
    """A correction may move a purchase to another customer, but only later and otherwise intact."""

    def same(*names: str) -> Column:
        return reduce(and_, (row[name].eqNullSafe(other[name]) for name in names))

    is_moved = same(*_PURCHASE) & ~same("export", "stated_known_at")
    return (row["customer_id"] != other["customer_id"]) & ~is_moved
