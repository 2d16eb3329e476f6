from collections import Counter

from themecast.runtime.tasks import bucket_of, map_buckets, map_numbers, total


def test_each_bucket_runs_once_with_its_own_customers_of_every_frame(spark):
    lists = spark.createDataFrame([("a", [1]), ("b", [2, 3])], "customer_id string, x array<int>")
    texts = spark.createDataFrame([("b", "one"), ("b", "two")], "customer_id string, x string")
    home = dict(lists.select("customer_id", bucket_of(5)).collect())

    def rows(bucket, frames):
        return [
            (bucket, name, *row.values()) for name in frames for row in frames[name].to_pylist()
        ]

    found = map_buckets(spark, {"lists": lists, "texts": texts}, 5, rows)

    assert len(found) == 5
    assert sorted(row for bucket in found for row in bucket) == sorted(
        [
            (home["a"], "lists", "a", [1]),
            (home["b"], "lists", "b", [2, 3]),
            (home["b"], "texts", "b", "one"),
            (home["b"], "texts", "b", "two"),
        ]
    )
    assert map_numbers(spark, 5, lambda n: n or None, tasks=2) == [None, 1, 2, 3, 4]


def test_results_add_up_by_position_and_by_key():
    results = [(1, {"a": [1, 2]}, Counter(x=1)), (2, {"a": [3, 4], "b": [5]}, Counter(x=2))]

    assert total(results) == (3, {"a": [4, 6], "b": [5]}, Counter(x=3))
