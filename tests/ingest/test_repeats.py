import random
from collections import Counter
from functools import reduce
from operator import or_

from pyspark.sql import functions as F

from themecast.ingest.repeats import versions, without_repeats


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


def test_another_customers_purchase_is_told_from_a_correction(spark):
    def frame(*rows):
        columns = "transaction_id string, customer_id string, amount int, known int, line int"
        known = F.timestamp_seconds("known")
        blank = dict.fromkeys(("converted_from", "category", "merchant", "merchant_raw"), F.lit(""))
        times = {"timestamp": F.timestamp_seconds(F.lit(0)), "known_at": known}
        made = spark.createDataFrame(list(rows), columns)
        return made.withColumns(blank | times | {"stated_known_at": known})

    ids = "corrected", "moved", "other amount", "posted earlier"
    current = frame(*[(name, "a", 1, 5, 0) for name in ids])
    incoming = frame(
        ("corrected", "a", 2, 6, 1),
        ("moved", "b", 1, 5, 2),
        ("other amount", "b", 2, 6, 3),
        ("posted earlier", "b", 2, 4, 4),
        ("one file", "a", 1, 5, 5),
        ("one file", "b", 1, 5, 6),
    ).withColumn("export", F.lit(0))
    found = versions(incoming, current, current.limit(0), None).where("is_other_purchase")
    assert sorted(row.line for row in found.collect()) == [3, 4, 6]
