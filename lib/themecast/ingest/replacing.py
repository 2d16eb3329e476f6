"""Takes files' rows back and reads files again, in Spark, leaving finished nights as they were.

Rows have the form of `repeats.versions`. `start` is the start of the latest finished night:
what was known before it stays known until then, and every change counts from then on.
"""

from collections.abc import Mapping
from datetime import datetime

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from themecast.ingest.repeats import ID, as_copy, content, ended

TAKEN_BACK = "taken back"


def is_among(files: Mapping[str, int], file: str = "file", load: str = "load") -> Column:
    """Whether a row came from one of these files, in the given load or a later one."""
    return F.coalesce(F.col(load) >= lookup(files, file), F.lit(False))


def lookup(loads: Mapping[str, int], file: str = "file") -> Column:
    """The load that is given for a row's file; null for other files."""
    if not loads:
        return F.lit(None).cast("int")
    by_file = F.map_from_arrays(F.lit(list(loads)), F.lit(list(loads.values())))
    return F.try_element_at(by_file, F.col(file))


def still_valid(superseded: DataFrame, files: Mapping[str, int]) -> DataFrame:
    """The superseded rows as they are once these files, and their reversals, are taken back."""
    is_undone = is_among(files) | is_among(files, "reversed_by", "superseded_load")
    is_gone = is_among(files) | (is_undone & F.col(ID).isNull())
    reversal = F.when(~is_among(files, "reversed_by", "superseded_load"), F.col("reversed_by"))
    reason = F.when(is_gone, TAKEN_BACK).otherwise(F.coalesce("reason", F.lit("corrected")))
    return superseded.withColumns({"reason": reason, "reversed_by": reversal})


def restored(current: DataFrame, superseded: DataFrame, files: Mapping[str, int]) -> DataFrame:
    """Copies of the other files' rows that these files had corrected or reversed."""
    is_unreversed = is_among(files, "reversed_by", "superseded_load")
    valid = still_valid(superseded, files)
    lost = (
        current.where(is_among(files)).select(ID).union(superseded.where(is_unreversed).select(ID))
    )
    settled = current.where(~is_among(files)).select(ID)
    settled = settled.union(valid.where("reversed_by IS NOT NULL").select(ID))
    has_counted = F.coalesce("version", F.lit(1)) > 0
    newest_first = (F.desc(key) for key in (has_counted, "superseded_load", "version", "known_at"))
    last = (
        valid.where(F.col("reason") != TAKEN_BACK)
        .join(lost, ID, "left_semi")
        .join(settled, ID, "left_anti")
        .withColumn("place", F.row_number().over(Window.partitionBy(ID).orderBy(*newest_first)))
        .where("place = 1")
    )
    plain = superseded.where(is_unreversed & F.col(ID).isNull() & ~is_among(files))
    rows = last.select(superseded.columns).union(plain.where(F.col("reason") != TAKEN_BACK))
    return as_copy(rows.withColumn("known_at", F.col("superseded_at"))).select(current.columns)


def split_outranked(
    incoming: DataFrame, stored: DataFrame, again: Mapping[str, int], first_loads: Mapping[str, int]
) -> tuple[DataFrame, DataFrame]:
    """Rows with ids that are read again: the possibly current, and those that later files ended.

    The second are ended as they begin. They are kept in case the later file is undone.

    Args:
        stored: Every valid version, current or not.
        again: The files that are read again, each with the load that first read it.
        first_loads: The same for every loaded file.
    """
    brought, reversal = (
        F.struct(F.least(load, lookup(first_loads, file)).alias("load"), F.col(file).alias("file"))
        for load, file in (("load", "file"), ("superseded_load", "reversed_by"))
    )
    latest = stored.groupBy(ID).agg(
        F.max(F.when(F.col("reversed_by").isNull(), brought).otherwise(reversal)).alias("latest"),
        F.max("stated_known_at").alias("latest_stated"),
    )
    own = F.struct(lookup(again).cast("int").alias("load"), "file")
    is_newer = F.coalesce(F.col("stated_known_at") > F.col("latest_stated"), F.lit(False))
    is_outranked = own["load"].isNotNull() & F.coalesce(F.col("latest") > own, F.lit(False))
    rows = incoming.join(latest, ID, "left").withColumn("is_outranked", is_outranked & ~is_newer)
    unseen = (
        rows.where("is_outranked")
        .withColumn("content", content())
        .join(stored.select(ID, content().alias("content")), [ID, "content"], "left_anti")
        .dropDuplicates([ID, "content"])
    )
    outranked = ended(unseen, "corrected", F.col("known_at")).withColumn("version", F.lit(0))
    return rows.where("NOT is_outranked").select(incoming.columns), outranked.select(
        incoming.columns
    )


def replacing(new: DataFrame, old: DataFrame, start: datetime | None) -> DataFrame:
    """The new rows and the ended old ones. One whose features are the same keeps `known_at`.

    Returns:
        Their columns, with `is_unchanged` on both of such a pair.
    """
    floor = F.lit(start).cast("timestamp")
    is_current = F.col("superseded_at").isNull()
    rows = new.withColumn("is_old", F.lit(False)).union(old.withColumn("is_old", F.lit(True)))
    seen = "customer_id", "timestamp", "amount", "theme_id", "sensitive", "merchant_id"
    rows = rows.withColumn("key", F.xxhash64(*seen, is_current))
    copies = Window.partitionBy("key", "is_old").orderBy("known_at")
    pair = Window.partitionBy("key", "copy")
    known = [
        F.max(F.when(F.col("is_old") == side, F.col("known_at"))).over(pair)
        for side in (True, False)
    ]
    rows = (
        rows.repartition("key")
        .withColumn("copy", F.row_number().over(copies))
        .withColumns({"was_known": known[0], "is_known": known[1]})
        .withColumn(
            "is_unchanged", is_current & F.expr("was_known IS NOT NULL AND is_known IS NOT NULL")
        )
    )
    is_carried = F.col("is_unchanged") & (F.col("was_known") < floor) & (F.col("is_known") == floor)
    end = F.when(is_carried, F.col("known_at")).otherwise(F.greatest("known_at", floor))
    return rows.withColumns(
        {
            "known_at": F.when(is_carried, F.col("was_known")).otherwise(F.col("known_at")),
            "superseded_at": F.when(F.col("is_old"), end).otherwise(F.col("superseded_at")),
            "reason": F.when(F.col("is_old"), TAKEN_BACK).otherwise(F.col("reason")),
        }
    ).select(*new.columns, "is_unchanged")


def cleared(
    superseded: DataFrame, files: Mapping[str, int], load: int, start: datetime | None
) -> DataFrame:
    """The superseded rows after a load took these files back, less those that no day sees."""
    is_own = F.col("superseded_load") == load
    rows = still_valid(superseded.where(~is_own), files).union(superseded.where(is_own))
    end = F.least("superseded_at", F.greatest("known_at", F.lit(start).cast("timestamp")))
    is_gone = (F.col("reason") == TAKEN_BACK) & is_among(files)
    rows = rows.withColumn("superseded_at", F.when(is_gone, end).otherwise(F.col("superseded_at")))
    is_seen = (F.col("superseded_at") > F.col("known_at")) | F.col("reversed_by").isNotNull()
    return rows.where((F.col("reason") != TAKEN_BACK) | is_seen)
