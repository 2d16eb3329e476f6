import random
from collections import Counter
from functools import reduce
from operator import or_

from pyspark.sql import functions as F

from themecast.ingest.repeats import without_repeats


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
