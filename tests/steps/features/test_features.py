"""The features step, through real files and tables, against plain pandas."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from tests.features.oracle import DECLARED, EVERY_KIND, feature
from themecast import Themecast, ThemecastError
from themecast.steps.features.outputs import customer_view

FIRST = date(2025, 3, 8)  # the clocks change in Chicago on the 9th
ZONE = "America/Chicago"
HEADER = "transaction_id,customer_id,timestamp,known_at,amount,category,merchant\n"


@pytest.fixture
def bank(spark, tmp_path):
    """Opens a workspace that reads every CSV file in the test's folder."""

    def open_bank(name="workspace", **settings):
        given = {"transactions": str(tmp_path / "cards*.csv"), "themes": "as_given"}
        return Themecast({"workspace": tmp_path / name} | given | settings, spark)

    yield open_bank
    spark.conf.set("spark.sql.session.timeZone", "UTC")


def random_versions(seed):
    """Purchases and refunds, some known days or months late, and some corrected afterwards."""
    random, n = np.random.default_rng(seed), 400
    end = pd.Timestamp(FIRST + timedelta(6))
    happened = end - pd.to_timedelta(random.integers(0, 100 * 24, n), "h")
    rows = pd.DataFrame(
        {
            "transaction_id": [f"t{number}" for number in range(n)],
            "customer_id": random.choice([f"00{number}" for number in range(12)], n),
            "timestamp": happened.tz_localize("UTC"),
            "amount": random.choice([-5, 2.5, 10.01, 99.99], n),
            "category": random.choice(["Cafes", "Fuel", "Hotels"], n),
            "merchant": random.choice(["Ash", "Birch", "Cedar"], n),
        }
    )
    these_nights = end.tz_localize("UTC") - pd.to_timedelta(random.integers(0, 6 * 24, n), "h")
    late = (random.random(n) < 0.03) & (these_nights > rows.timestamp)
    rows["known_at"] = rows.timestamp.mask(late, these_nights)
    corrected = rows.assign(known_at=these_nights, amount=7.77, category="Fuel")[
        (random.random(n) < 0.02) & (these_nights > rows.known_at)
    ]
    return rows, corrected


def expected(versions, day):
    start = pd.Timestamp(day, tz=ZONE)
    rows = versions[versions.known_at < start].drop_duplicates("transaction_id", keep="last")
    local_days = rows.timestamp.dt.tz_convert(ZONE).dt.tz_localize(None).dt.normalize()
    return rows.assign(age=(pd.Timestamp(day) - local_days).dt.days)[rows.amount > 0]


def assert_matches(row, purchases):
    assert sorted(row["themes"]) == sorted(set(purchases.category))
    for d in DECLARED.definitions():
        groups = [purchases[purchases.category == theme] for theme in row["themes"]]
        wanted = (
            [feature(d, group) for group in groups] if d.per == "theme" else feature(d, purchases)
        )
        np.testing.assert_allclose(
            np.array(row[d.name], float), wanted, 1e-6, 1e-20, err_msg=d.name
        )


def test_nights_a_rebuild_and_a_spine_all_match_pandas(bank, tmp_path, spark):
    originals, corrections = random_versions(seed=1)
    held_back = originals.index % 40 == 0
    declared = {"aggregates": EVERY_KIND, "sequence": {"length": 4, "fields": ["timestamp"]}}
    cast = bank(timezone=ZONE, features=declared)
    days = [FIRST + timedelta(n) for n in (0, 1, 2, 5)]  # two nights are skipped
    files = {days[0]: originals[~held_back], days[1]: originals[held_back], days[2]: corrections}

    loaded = []
    for day in days:
        if day in files:
            loaded.append(files[day])
            files[day].to_csv(tmp_path / f"cards-{day}.csv", index=False)
            cast.ingest()
        result = cast.features(day)
        rows = cast.table("customer_features").where(f"as_of = '{day}'").toArrow()

        assert ("whole history" in result.lines[0]) == (day == FIRST)
        purchases = expected(pd.concat(loaded), day)
        for row in rows.to_pylist():
            own = purchases[purchases.customer_id == row["customer_id"]]
            assert_matches(row, own)
            assert row["sequence_timestamp"] == sorted(own.timestamp)[-4:]

    cast.features(day, rebuild=True)
    rebuilt = cast.table("customer_features").where(f"as_of = '{day}'").toArrow()
    assert len(rows) == 12
    assert rebuilt.drop(["summary"]).sort_by("customer_id").to_pylist() == (
        rows.drop(["summary"]).sort_by("customer_id").to_pylist()
    )

    requests = [(f"00{n}", FIRST + timedelta(n - 6)) for n in range(12)]
    spine = spark.createDataFrame(requests, "customer_id string, as_of date")
    served = cast.features(spine=spine, wide=True).toArrow().to_pylist()
    assert len(served) == 12
    for row in served:
        purchases = expected(pd.concat(loaded), row["as_of"])
        assert_matches(row, purchases[purchases.customer_id == row["customer_id"]])


def test_a_spine_keeps_repeats_and_labels_and_sees_a_late_row_only_once_known(bank, tmp_path):
    (tmp_path / "cards.csv").write_text(
        HEADER
        + "1,007,2025-03-01,2025-03-04,20,Hotels,Inn\n2,007,2025-01-01,2025-01-01,1,Fuel,Gas\n"
        + "2,007,2025-01-01,2025-03-04,5,Fuel,Gas\n"
    )
    (tmp_path / "spine.csv").write_text(
        "Customer ID;As Of;label\n007;2025-03-04;a\n"
        "007;2025-03-05;b\n007;2025-03-05;c\n8;2025-03-05;d\n"
    )

    bank().features(spine=tmp_path / "spine.csv", out=tmp_path / "out.parquet")

    rows = pd.read_parquet(tmp_path / "out.parquet").sort_values(["label", "theme"])
    assert rows[
        ["label", "theme", "count_30d", "spend_90d", "days_since_last"]
    ].values.tolist() == [
        ["a", "Fuel", 0, 1, 62],
        ["b", "Fuel", 0, 5, 63],
        ["b", "Hotels", 1, 20, 4],
        ["c", "Fuel", 0, 5, 63],
        ["c", "Hotels", 1, 20, 4],
    ]

    bank().features("2025-03-04")  # the very instant at which both late rows became known
    nightly = bank().table("customer_features").select("themes", "spend_90d")
    assert nightly.collect() == [(["Fuel"], [1])]

    typed = {"customer_id": ["007"], "As Of": pd.to_datetime(["2025-03-05"])}
    labels = {"bought": True, "row": 2**60 + 1, "note": " as typed "}
    pd.DataFrame(typed | labels).to_parquet(tmp_path / "spine.parquet")
    bank().features(spine=tmp_path / "spine.parquet", out=tmp_path / "out.parquet", wide=True)
    (row,) = pd.read_parquet(tmp_path / "out.parquet").to_dict("records")
    assert {name: row[name] for name in labels} == labels and sum(row["count_90d"]) == 2


@pytest.mark.parametrize("in_catalog", [False, True])
def test_sensitive_rows_are_no_input_and_customers_without_spend_count_zero(
    bank, tmp_path, in_catalog, spark, request
):
    (tmp_path / "cards.csv").write_text(
        HEADER + "1,a,2025-03-01,,20,Hotels,Inn\n2,a,2025-03-01,,5,Legal Services,Law\n"
        "3,b,2025-03-08,,9,Fuel,Gas\n"
    )
    (tmp_path / "customers.csv").write_text(
        "customer_id,age,known_at\nb,30,2025-01-01\nc,41,2025-01-01\n"
    )
    request.addfinalizer(lambda: spark.sql("DROP SCHEMA IF EXISTS features_test CASCADE"))
    place = {"schema": "features_test"} if in_catalog else {}
    cast = bank(customers=str(tmp_path / "customers.csv"), **place)
    cast.ingest()

    cast.features("2025-03-08")
    cast.features("2025-03-09")

    view = customer_view(cast._workspace, date(2025, 3, 9), ["Hotels"]).orderBy("customer_id")
    assert [tuple(row) for row in view.select("customer_id", "age", "count_30d").collect()] == [
        ("a", None, {"Hotels": 1}),
        ("b", 30, {"Hotels": 0, "Fuel": 1}),
        ("c", 41, {"Hotels": 0}),
    ]
    with pytest.raises(ThemecastError, match="built with other settings"):
        bank(sensitive_themes="allow", **place).score("2025-03-09")
    retyped = {"aggregates": [{"type": "sum", "name": "count", "windows": [30]}]}
    with pytest.raises(ThemecastError, match="count_30d is stored as"):
        bank(features=retyped, **place).features("2025-03-09")


def test_a_schema_that_would_be_forgotten_is_refused(spark):
    with pytest.raises(ThemecastError, match="catalog that outlives the run"):
        Themecast({"schema": "main.bank"}).features("2025-03-09")
