from datetime import date

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from themecast.runtime.buckets import Stored, replace_days
from themecast.runtime.hashing import spark_hash
from themecast.runtime.samples import SAMPLE, one_in, sample
from themecast.tables import Column, Table

DAY = date(2025, 3, 10)
IDS = [f"{'é€'[n % 2] * (n % 3)}{n:0{n % 11}d}" for n in range(600)]
PEOPLE = Table(
    "people", "", (Column("as_of", "date", ""), Column("customer_id", "string", "")), ("as_of",)
)


@pytest.fixture(scope="module")
def hashes(spark):
    ids = spark.createDataFrame(pa.table({"customer_id": IDS}))
    return dict(ids.selectExpr("customer_id", "hash(customer_id)").collect())


def test_the_hash_is_sparks(hashes):
    assert spark_hash(pa.array(IDS)[1:]).tolist() == [hashes[each] for each in IDS[1:]]


def test_a_sample_is_the_same_from_buckets_and_through_spark(make_workspace, hashes, monkeypatch):
    workspace, stored = make_workspace(), Stored(PEOPLE, DAY, ["customer_id"])
    ids = workspace.spark.createDataFrame(pa.table({"customer_id": IDS}))

    def copy(bucket):
        return [("people", batch) for batch in bucket["ids"].to_batches()]

    replace_days(workspace, copy, {"ids": ids}, [PEOPLE], DAY, 4)
    from_files = sample(workspace, stored, 6)
    monkeypatch.setattr(workspace, "day_files", lambda *_: None)

    expected = sorted(each for each in IDS if hashes[each] % 6 == 0)
    assert from_files["customer_id"].to_pylist() == expected
    assert sample(workspace, stored, 6)["customer_id"].to_pylist() == expected


@given(st.integers(1, 10**9))
def test_a_sample_is_bounded_and_not_needlessly_small(customers):
    assert min(customers, SAMPLE / 2) <= customers / one_in(customers) <= SAMPLE
