"""Tells new transactions from repeats and corrections, in Spark."""

from datetime import datetime
from functools import reduce
from operator import and_

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from themecast.ingest.transactions import ACCEPTED

ID = "transaction_id"
COPY = -1
"""The `export` of a row that is made from a stored one."""
_PURCHASE = ("timestamp", "amount", "category", "merchant")
_ENDING = {
    "superseded_at": "timestamp",
    "superseded_load": "int",
    "reason": "string",
    "reversed_by": "string",
    "version": "int",
}
_OPTIONAL = _ENDING | {"export": "int", "line": "bigint", "status": "string", "clash": "string"}
_STORED = [name for name in (*ACCEPTED.names, "file", "load") if name not in _OPTIONAL]


def as_versions(rows: DataFrame, is_stored: bool = False) -> DataFrame:
    """Rows in the form of `versions`, with null for the columns that they lack."""
    have = set(rows.columns)
    others = (n if n in have else f"CAST(NULL AS {t}) AS {n}" for n, t in _OPTIONAL.items())
    return rows.selectExpr(*(f"`{name}`" for name in _STORED), *others, f"{is_stored} AS is_stored")


def as_stored(rows: DataFrame) -> DataFrame:
    return as_versions(rows, is_stored=True)


def as_copy(rows: DataFrame) -> DataFrame:
    """Stored rows as new, current ones."""
    blank = {name: F.lit(None).cast(kind) for name, kind in _ENDING.items()}
    return rows.withColumns(blank | {"export": F.lit(COPY), "is_stored": F.lit(False)})


def ended(rows: DataFrame, reason: str, when: Column) -> DataFrame:
    return rows.withColumns({"superseded_at": when, "reason": F.lit(reason)})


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


def without_repeats(
    incoming: DataFrame, stored: DataFrame, files_overlap: bool = True
) -> DataFrame:
    """Incoming rows without ids, less those that are stored or that another file also has.

    Equal rows within one file are separate purchases, so a row ends up stored as many times as
    the file with the most copies of it has. Where files do not overlap, a row can only repeat one
    that was stored from its own file.
    """
    key = content() if files_overlap else F.xxhash64(content(), "file")
    equal = Window.partitionBy("content").orderBy("export", "line")
    # Both ranks share one sort: a copy's number is its place less that of its file's first copy.
    place = F.row_number().over(equal)
    starts_file = ~F.lag("export").over(equal).eqNullSafe(F.col("export"))
    numbered = (
        incoming.withColumn("content", key)
        .withColumns({"place": place, "start": F.when(starts_file, place)})
        .withColumn("copy", F.col("place") - F.max("start").over(equal) + 1)
    )
    before = equal.rowsBetween(Window.unboundedPreceding, -1)
    first_seen = numbered.withColumn("earlier", F.max("copy").over(before))
    held = stored.groupBy(key.alias("content")).agg(F.count("*").alias("held"))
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
        The columns of `superseded_transactions`, with `superseded_at` null in the latest version;
        `export`, `line` and `status` as read; `is_stored`; and `clash`, which says what other
        purchase has the id, if one does.
    """
    ids = incoming.select(ID)
    stored = [
        rows.join(ids, ID, "left_semi").withColumn("rank", F.lit(rank))
        for rank, rows in enumerate([superseded, current])
    ]
    everything = (
        incoming.withColumn("rank", F.lit(2))
        .unionByName(stored[0].unionByName(stored[1]))
        .withColumn("content", content())
    )
    of_id = Window.partitionBy(ID)
    in_order = of_id.orderBy("rank", "stated_known_at", "export", "line")
    same = Window.partitionBy(ID, "content").orderBy("rank", "export", "line")
    in_file = Window.partitionBy(ID, "export").orderBy("stated_known_at", "line")
    is_stored, stated = F.col("rank") == 1, F.col("stated_known_at")
    row = F.struct("customer_id", *_PURCHASE, "stated_known_at", "export")
    held = F.max(F.when(is_stored, row)).over(of_id)
    is_older = F.coalesce(stated < held["stated_known_at"], F.lit(False))
    is_outdated = is_older & ~_is_other_customers(row, held)
    is_new = (F.col("rank") == 2) & (F.row_number().over(same) == 1) & ~is_outdated
    shares_id = (F.col("rank") == 2) & _is_other_purchase(row, F.lag(row).over(in_file))
    kept = (
        everything.repartition(ID)
        .withColumns({"is_new": is_new, "is_stored": is_stored, "shares_id": shares_id})
        .where("is_new OR is_stored OR shares_id")
    )
    # A correction that keeps its posting date was not known then: finished nights stay as they are.
    is_restated = stated <= F.lag("stated_known_at").over(in_order)
    floor = F.when(is_restated, F.lit(not_before).cast("timestamp"))
    is_theirs = _is_other_customers(row, F.lag(row).over(in_order))
    clash = F.when(is_theirs, "another customer's purchase").when(
        F.col("shares_id"), "a different purchase in the same file"
    )
    return (
        kept.withColumn("known_at", F.greatest("known_at", floor))
        .withColumn("known_at", F.max("known_at").over(in_order))
        .withColumns(
            {
                "superseded_at": F.lead("known_at").over(in_order),
                "version": F.row_number().over(in_order),
                "clash": clash,
            }
        )
        .withColumn("reason", F.when(F.col("superseded_at").isNotNull(), "corrected"))
        .where("is_new OR superseded_at IS NOT NULL OR clash IS NOT NULL")
        .select(incoming.columns)
    )


def is_elsewhere(row: Column, other: Column) -> Column:
    """Whether two rows differ in merchant and in category, or in the only one that they have."""
    merchant, category = (F.upper(row[n]) != F.upper(other[n]) for n in ("merchant", "category"))
    return F.coalesce(merchant & category, merchant, category, F.lit(False))


def _is_other_purchase(row: Column, other: Column) -> Column:
    """Whether two rows of one file differ by more than a correction would change.

    A correction changes the amount, the day or the place; two of these make another purchase, as
    does a refund. Of rows that posted at different times, only the place and one more do.
    """
    amount = row["amount"] != other["amount"]
    day = F.to_date(row["timestamp"]) != F.to_date(other["timestamp"])
    place = ~_same(row, other, "merchant", "category")
    is_refund = F.signum(row["amount"]) * F.signum(other["amount"]) < 0
    together = _same(row, other, "stated_known_at") & ((amount & day) | (place & (amount | day)))
    return other.isNotNull() & (is_refund | together | (is_elsewhere(row, other) & (amount | day)))


def _is_other_customers(row: Column, other: Column) -> Column:
    """A correction may move a purchase to another customer, but only later and otherwise intact."""
    is_moved = _same(row, other, *_PURCHASE) & ~_same(row, other, "export", "stated_known_at")
    return (row["customer_id"] != other["customer_id"]) & ~is_moved


def _same(row: Column, other: Column, *names: str) -> Column:
    return reduce(and_, (row[name].eqNullSafe(other[name]) for name in names))
