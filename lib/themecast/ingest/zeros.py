"""Refuses an export whose ids have lost their leading zeros, in Spark."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from themecast.errors import ThemecastError

_MANY = 10
_MANY_AS_A_SHARE = 0.2
_LOST = (
    "known ids less their leading zeros, as a spreadsheet leaves them, so nothing was loaded. "
    "Export the ids as text."
)
_GAINED = (
    "stored without their leading zeros, so nothing was loaded. Take back the export that lost "
    "them with `themecast ingest --undo FILE`."
)


def check_zeros(incoming: DataFrame, stored: DataFrame, column: str) -> None:
    """Raise if many of a file's new ids are other files' ids but for their leading zeros.

    Both frames have the column of ids, and `incoming` has `file`.
    """
    name = F.col(column)
    is_number, number = name.rlike("^[0-9]+$"), F.regexp_replace(name, "^0+", "")
    ids = (
        incoming.select(column, "file")
        .union(stored.select(column, F.lit(None).cast("string")))
        .where(is_number)
        .distinct()
        .withColumn("number", number)
        .repartition("number")
    )
    is_stored, length = F.col("file").isNull(), F.length(name)
    same = Window.partitionBy("number")
    judged = ids.select(
        "file",
        (~F.max(is_stored).over(Window.partitionBy("number", column))).alias("is_new"),
        # A file that has both spellings means two ids by them.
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
            ids_are = f"{max(lost, gained):,} of its {new:,} new {column.replace('_', ' ')}s are"
            raise ThemecastError(
                f"{file}: {ids_are} {_LOST if lost >= gained else _GAINED} If they do differ, set "
                "`transactions.zeros_matter: true`."
            )
