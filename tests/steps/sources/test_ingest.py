from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest
from pyspark import SparkContext

from tests.readers import assert_other_readers_agree
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.steps.base import StepResult, step
from themecast.steps.nights import today
from themecast.steps.sources.freshness import check_feed
from themecast.steps.sources.ingest import allowed, ingest, labelling, latest_load, theme_names
from themecast.steps.sources.known_at import latest_night_start
from themecast.steps.sources.loader import Loader
from themecast.tables.ingest import REJECTED_ROWS, SUPERSEDED_TRANSACTIONS, TRANSACTIONS
from themecast.workspace import Workspace

HEADER = "customer_id,timestamp,amount,category,merchant"
WITH_IDS = "transaction_id,customer_id,timestamp,amount,category"
COFFEE = "007,2024-03-15,3.50,5814,Cafe #1"
HOTEL = "007,2024-03-16,90,7011,Inn"
REFUND = "008,2024-03-17,-9,8011,Surgery"


@step("score")
def finish_night(workspace, as_of):
    return StepResult([])


@pytest.fixture
def exports(tmp_path):
    (tmp_path / "it's [here]").mkdir()
    return tmp_path / "it's [here]"


def as_in_a_new_process(workspace, monkeypatch):
    """The workspace again, where no column can be built until it has asked for Spark."""
    spark = workspace.spark

    def start(*_, **__):
        monkeypatch.setattr(SparkContext, "_active_spark_context", spark.sparkContext)
        return spark

    monkeypatch.setattr("themecast.workspace.compute.start_spark", start)
    monkeypatch.setattr(SparkContext, "_active_spark_context", None)
    return Workspace(workspace.conf)


def save(path, *lines, header=HEADER):
    path.write_text("\n".join([header, *lines]) + "\n")


def fates(result):
    return [result.counts[name] for name in ("read", "accepted", "rejected", "repeated", "skipped")]


def stored(workspace, *columns, table=TRANSACTIONS):
    rows = workspace.collect(table, columns).to_pylist()
    return sorted(tuple(v.day if isinstance(v, datetime) else v for v in r.values()) for r in rows)


def test_overlapping_and_changed_files_count_each_purchase_once(make_workspace, exports):
    workspace = make_workspace(transactions={"path": exports, "max_rejected": 0.5})
    save(exports / "a.csv", COFFEE, COFFEE, "", "4111111111111111,2024-03-15,1,5411,x", HOTEL)
    save(exports / "b.csv", COFFEE, HOTEL.lower())
    assert fates(ingest(workspace)) == [7, 3, 1, 2, 1]
    assert stored(workspace, "line", "raw", "customer_id", table=REJECTED_ROWS) == [
        (5, "****************,2024-03-15,1,5411,x", None)
    ]

    finish_night(workspace, date(2024, 3, 20))
    save(exports / "a.csv", COFFEE, COFFEE, COFFEE, HOTEL, REFUND)
    assert fates(result := ingest(workspace)) == [5, 2, 0, 3, 0]
    assert "2 rows count as known from 2024-03-20" in str(result)
    assert Counter(stored(workspace, "amount", "timestamp", "known_at", "load")) == {
        (3.5, 15, 15, 1): 2,
        (90, 16, 16, 1): 1,
        (3.5, 15, 20, 2): 1,  # late rows leave the finished night as it was
        (-9, 17, 20, 2): 1,
    }
    assert stored(workspace, "line", table=REJECTED_ROWS) == []

    save(exports / "c.csv", COFFEE, HOTEL, HOTEL.replace("2024", "2021"))
    with pytest.raises(ThemecastError, match=r"another columns\.merchant"):
        ingest(make_workspace(transactions={"path": exports, "columns": {"merchant": []}}))
    assert fates(ingest(workspace)) == [3, 1, 0, 2, 0]

    idle = Workspace(workspace.conf)
    assert not ingest(idle).changed
    assert "spark" not in vars(idle)


def test_a_correction_keeps_the_earlier_version_even_if_cut_off(
    make_workspace, exports, monkeypatch
):
    workspace = make_workspace(transactions=exports)
    first = "1,c,2024-03-15,10,5411", "2,c,2024-03-15,20,5411", "2,c,2024-03-15,21,5411"
    save(exports / "a.csv", *first, header=WITH_IDS)
    assert ingest(workspace).counts["corrected"] == 1
    finish_night(workspace, date(2024, 3, 20))
    second = "1,c,2024-03-14,11,5411", first[1], "3,c,2024-03-19,30,5411", ",c,2024-03-19,40,5411"
    save(exports / "b.csv", *second, header=WITH_IDS)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loader, "write_rejections", interrupt)
        ingest(workspace)
    with pytest.raises(ThemecastError, match="did not finish"):
        latest_load(workspace)

    assert fates(ingest(as_in_a_new_process(workspace, monkeypatch))) == [4, 3, 0, 1, 0]
    assert stored(workspace, "amount", "known_at", "load") == [
        (11, 20, 2),
        (21, 15, 1),
        (30, 20, 2),
        (40, 20, 2),
    ]
    columns = "amount", "known_at", "superseded_at", "superseded_load"
    assert stored(workspace, *columns, table=SUPERSEDED_TRANSACTIONS) == [
        (10, 15, 20, 2),
        (20, 15, 15, 1),
    ]
    assert latest_load(workspace) == 2


def interrupt(*_):
    raise KeyboardInterrupt


def test_stated_known_at_times_order_the_versions(make_workspace, exports):
    workspace, header = make_workspace(transactions=exports), f"{WITH_IDS},known_at"

    def line(number, amount, known):
        return f"{number},c,2024-03-01,{amount},5411,2024-03-{known:02}"

    save(exports / "a.csv", line(1, 11, 5), line(1, 10, 2), line(2, 20, 2), header=header)
    ingest(workspace)
    finish_night(workspace, date(2024, 3, 9))
    save(exports / "b.csv", line(1, 99, 3), line(2, 21, 2), header=header)
    assert fates(result := ingest(workspace)) == [2, 1, 0, 1, 0]
    assert "1 row counts as known from 2024-03-09" in str(result)
    assert stored(workspace, "amount", "known_at") == [(11, 5), (21, 9)]
    earlier = stored(workspace, "amount", "superseded_at", table=SUPERSEDED_TRANSACTIONS)
    assert earlier == [(10, 5), (20, 9)]


def test_only_a_scored_or_decided_day_that_has_begun_is_a_finished_night(tmp_path):
    workspace = Workspace(load_settings({"workspace": tmp_path, "timezone": "Asia/Tokyo"}))

    def run(name, day):
        step(name)(lambda workspace, as_of: StepResult([]))(workspace, day)
        return latest_night_start(workspace)

    assert run("features", date(2024, 6, 1)) is None
    assert run("score", date(2024, 3, 20)) == datetime(2024, 3, 19, 15, tzinfo=UTC)
    assert run("decide", date(2024, 3, 21)) == datetime(2024, 3, 20, 15, tzinfo=UTC)
    assert run("score", today(workspace) + timedelta(1)) == datetime(2024, 3, 20, 15, tzinfo=UTC)


def test_a_refused_load_writes_nothing(make_workspace, exports):
    workspace = make_workspace(transactions=exports)
    save(exports / "a.csv", COFFEE, "007,someday,1,5411,x")
    with pytest.raises(ThemecastError, match=r"a\.csv, line 3: timestamp is no date"):
        ingest(workspace)
    row_numbers = [f"{n % 2},c{n},2024-03-1{n},1,5411" for n in range(4)]
    save(exports / "a.csv", *row_numbers, header=WITH_IDS)
    with pytest.raises(ThemecastError, match="ids are not unique"):
        ingest(workspace)
    assert not (workspace.folder / "tables").exists()


def test_purchases_that_share_a_placeholder_id_are_refused_until_it_is_declared(
    make_workspace, exports
):
    workspace, first = make_workspace(transactions=exports), "0,a,2024-03-15,1,5411"
    save(exports / "a.csv", first, header=WITH_IDS)
    ingest(workspace)
    save(exports / "b.csv", first, "0,b,2024-03-15,2,5411", header=WITH_IDS)
    with pytest.raises(ThemecastError, match=r"b\.csv, line 3: .*'0'.*placeholder_ids"):
        ingest(workspace)
    workspace = make_workspace(transactions={"path": exports, "placeholder_ids": [0]})
    assert fates(ingest(workspace)) == [2, 1, 0, 1, 0]
    assert stored(workspace, "customer_id", "amount") == [("a", 1), ("b", 2)]


def test_a_missing_file_or_column_is_refused_before_spark_starts(exports, tmp_path):
    workspace = Workspace(load_settings({"workspace": tmp_path / "w", "transactions": exports}))
    with pytest.raises(ThemecastError, match="no file to read"):
        ingest(workspace)
    save(exports / "a.csv", header=HEADER.replace("category", "mcc"))
    with pytest.raises(ThemecastError, match="no column 'category'"):
        ingest(workspace)
    assert "spark" not in vars(workspace)
    assert not (tmp_path / "w").exists()


def test_another_time_zone_is_refused_once_rows_are_stored(make_workspace, exports):
    save(exports / "a.csv", COFFEE)
    ingest(make_workspace(transactions=exports))
    save(exports / "b.csv", HOTEL)
    moved = make_workspace(transactions=exports, timezone="America/Chicago")
    for use in (ingest, latest_load):
        with pytest.raises(ThemecastError, match=r"time zone UTC.*now America/Chicago"):
            use(moved)
    assert stored(moved, "amount") == [(3.5,)]


def test_other_themes_relabel_the_stored_rows(make_workspace, exports, monkeypatch):
    save(exports / "a.csv", COFFEE, HOTEL, HOTEL, REFUND, "007,2024-03-16,1,0001,Kiosk")
    workspace = make_workspace(transactions=exports)
    assert ingest(workspace).counts["unknown_category"] == 1
    before = labelling(workspace)
    workspace = make_workspace(transactions=exports, themes="merchants")
    ingest(as_in_a_new_process(workspace, monkeypatch))
    names = theme_names(workspace)
    assert labelling(workspace) != before
    assert (names[1], names[5:]) == ("Hotels", ("INN", "CAFE", "KIOSK", "SURGERY"))
    kept = workspace.read(TRANSACTIONS).where(allowed(workspace.conf)).collect()
    assert {(row.theme, names[row.theme_id]) for row in kept} == {(n, n) for n in names[5:8]}


def test_spark_outputs_are_read_a_job_at_a_time_and_tables_whole(make_workspace, spark, exports):
    moment = datetime(2024, 3, 15, 3, tzinfo=UTC)
    columns = "customer_id long, timestamp timestamp, amount decimal(9,2), category int"
    coffees = spark.createDataFrame([(7, moment, None, 742)] * 2, columns).fillna(3)
    coffees.write.partitionBy("category").parquet(str(parts := exports.parent / "parts"))
    workspace = make_workspace(transactions=parts, timezone="Asia/Tokyo")
    assert fates(ingest(workspace)) == [2, 2, 0, 0, 0]
    more = coffees.limit(1).fillna(0).replace(7, 8)
    more.write.mode("append").partitionBy("category").parquet(str(parts))
    assert fates(ingest(workspace)) == [1, 1, 0, 0, 0]
    assert set(workspace.collect(TRANSACTIONS)["timestamp"].to_pylist()) == {moment}

    coffees.write.format("delta").save(str(delta := exports.parent / "delta"))
    for source in (delta, {"table": f"delta.`{delta}`"}):
        workspace = make_workspace(transactions=source, timezone="Asia/Tokyo")
        assert fates(ingest(workspace)) == [2, 0, 0, 2, 0]
        assert not ingest(workspace).changed
    with pytest.raises(ThemecastError, match="Cannot read the table nowhere"):
        ingest(make_workspace(transactions={"table": "nowhere"}, timezone="Asia/Tokyo"))


def test_a_stale_feed_stops_a_night_unless_allowed(make_workspace, exports, monkeypatch):
    save(exports / "a.csv", *[f"c{n},2024-03-{n % 28 + 1:02},1,5411,x" for n in range(280)])
    workspace = make_workspace(transactions=exports)
    ingest(workspace)
    check_feed(as_in_a_new_process(workspace, monkeypatch), date(2024, 3, 31))
    assert_other_readers_agree(workspace.spark, workspace.folder, "check_feed")
    with pytest.raises(
        ThemecastError, match=r"03-29 had 0 rows \(usually 10\).*03-31.*of 2024-03-28"
    ):
        check_feed(workspace, date(2024, 4, 1))
    check_feed(
        make_workspace(transactions={"path": exports, "allow_stale": True}), date(2025, 1, 1)
    )
