"""Refuses an export whose customer ids have lost their leading zeros, in Spark."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from themecast.errors import ThemecastError

_MANY = 10
_MANY_AS_A_SHARE = 0.2


def check_zeros(incoming: DataFrame, stored: DataFrame) -> None:
    """Raise if many of a file's new ids are other files' ids but for their leading zeros.

    Both frames have `customer_id`, and `incoming` has `file`.
    """
    name = F.col("customer_id")
    is_number, number = name.rlike("^[0-9]+$"), F.regexp_replace(name, "^0+", "")
    ids = (
        incoming.select("customer_id", "file")
        .union(stored.select("customer_id", F.lit(None).cast("string")))
        .where(is_number)
        .distinct()
        .withColumn("number", number)
        .repartition("number")
    )
    is_stored, length = F.col("file").isNull(), F.length(name)
    same = Window.partitionBy("number")
    judged = ids.select(
        "file",
        (~F.max(is_stored).over(Window.partitionBy("number", "customer_id"))).alias("is_new"),
        # A file that has both spellings means two customers by them.
        (F.count("*").over(Window.partitionBy("number", "file")) == 1).alias("is_alone"),
        (length < F.max(length).over(same)).alias("is_shorter"),
        (length > F.min(F.when(is_stored, length)).over(same)).alias("is_longer"),
    )
    counts = (
        judged.where("is_new")
        .groupBy("file")
        .agg(
            F.count("*").alias("new"),
            F.count_if(F.expr("is_alone AND is_shorter")).alias("lost"),
            F.count_if(F.expr("is_alone AND is_longer")).alias("gained"),
        )
    )
    for file, new, lost, gained in sorted(counts.collect()):
        if max(lost, gained) >= min(_MANY, max(2, _MANY_AS_A_SHARE * new)):
            raise ThemecastError(
                f"{file}: {_fault(new, lost, gained)} If they are other customers, set "
                "`transactions.zeros_matter: true`."
            )


def _fault(new: int, lost: int, gained: int) -> str:
    if lost >= gained:
        return (
            f"{lost:,} of its {new:,} new customer ids are known ids less their leading zeros, as "
            "a spreadsheet leaves them, so nothing was loaded. Export the ids as text."
        )
    return (
        f"{gained:,} of its {new:,} new customer ids are stored without their leading zeros, so "
        "nothing was loaded. Take back the export that lost them with `ingest --undo FILE`."
    )
