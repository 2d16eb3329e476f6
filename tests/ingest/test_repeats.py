import random
from collections import Counter
from functools import reduce
from operator import or_

from pyspark.sql import functions as F

from themecast.ingest.repeats import as_versions, versions, without_repeats
from themecast.ingest.reversals import reverse_by_id


def test_each_row_ends_up_as_often_as_its_fullest_file_has_it(spark):
    draw = random.Random(0)
    stored, *files = (Counter(f"c{draw.randrange(200)}" for _ in range(300)) for _ in range(5))

    def frame(counters):
        rows = [
            (c, n, at) for n, file in enumerate(counters) for at, c in enumerate(file.elements())
        ]
        same = (
            "timestamp",
            "stated_known_at",
            "amount",
            "converted_from",
            "category",
            "merchant_raw",
        )
        return spark.createDataFrame(rows, "customer_id string, export int, line int").withColumns(
            {name: F.lit(None) for name in same}
        )

    added = without_repeats(frame(files), frame([stored])).collect()
    assert Counter(row.customer_id for row in added) == reduce(or_, files) - stored


def frame(spark, *rows, is_stored=False):
    """Rows of id, customer, day, amount, place, day known and status, all from one file."""
    columns = "transaction_id string, customer_id string, day int, amount int, merchant string, "
    made = spark.createDataFrame(
        [(*row, *[None] * (7 - len(row)), line) for line, row in enumerate(rows)],
        columns + "known int, status string, line long",
    )
    blank = ("converted_from", "currency", "theme", "theme_id", "sensitive", "merchant_id", "load")
    day, known = (F.timestamp_seconds(F.col(name) * 86_400) for name in ("day", "known"))
    made = made.withColumns(
        dict.fromkeys(blank, F.lit(0))
        | dict.fromkeys(("category", "merchant_raw"), F.col("merchant"))
        | {"timestamp": day, "known_at": F.coalesce(known, day), "stated_known_at": known}
        | {"converted_from": F.lit(None).cast("string"), "file": F.lit("a")}
    )
    return as_versions(made if is_stored else made.withColumn("export", F.lit(0)), is_stored)


def test_another_purchase_is_told_from_a_correction(spark):
    ids = "corrected", "moved", "other amount", "posted earlier", "stored, and a fee"
    current = frame(spark, *[(name, "a", 1, 10, "inn", 5) for name in ids], is_stored=True)
    pairs = {
        "two customers": ("b", 1, 10, "inn", 5),
        "a tip": ("a", 1, 12, "inn", 5),
        "renamed": ("a", 1, 10, "hotel", 5),
        "posted with a tip": ("a", 2, 12, "inn", 6),
        "another day's": ("a", 2, 12, "inn", 5),
        "a refund": ("a", 1, -10, "inn", 5),
        "stored, and a fee": ("a", 1, 1, "bank", 6),
    }
    incoming = frame(
        spark,
        ("corrected", "a", 2, 20, "bar", 6),
        ("moved", "b", 1, 10, "inn", 5),
        ("other amount", "b", 1, 20, "inn", 6),
        ("posted earlier", "b", 1, 20, "inn", 4),
        *[(name, *row) for name, other in pairs.items() for row in (("a", 1, 10, "inn", 5), other)],
    )
    found = versions(incoming, current, current.limit(0), None).where("clash IS NOT NULL")
    assert {row.transaction_id for row in found.collect()} == {
        *("other amount", "posted earlier", "two customers"),
        *("another day's", "a refund", "stored, and a fee"),
    }


def test_only_a_purchases_own_reversal_or_decline_ends_it(spark):
    later = {
        "reversed": ("a", 3, -10, "inn", None, "reversed"),
        "failed": ("a", 1, 10, "inn", None, "declined"),
        "another attempt": ("a", 0, 10, "inn", None, "declined"),
        "retried": ("a", 1, 10, "inn", None, "declined"),
        "its fee reversed": ("a", 1, 1, "bank", None, "reversed"),
        "another customer's": ("b", 1, 10, "inn", None, "reversed"),
    }
    current = frame(spark, *[(name, "a", 1, 10, "inn") for name in later], is_stored=True)
    incoming = frame(
        spark, ("retried", "a", 1, 10, "inn"), *[(n, *row) for n, row in later.items()]
    )
    found = reverse_by_id(current, incoming, current.limit(0), None)
    ended = found.where("superseded_at IS NOT NULL").collect()
    assert {row.transaction_id for row in ended} == {"reversed", "failed"}
