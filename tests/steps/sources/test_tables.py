"""Tables and views as sources. The expected rows are what Spark reads from them."""

import shutil
from collections import Counter
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import urlparse
from uuid import uuid4

import pytest

from tests.steps.sources.test_ingest import finish_night
from themecast.digests import fingerprint
from themecast.steps.base import StepResult, step
from themecast.steps.learning.learn_outcomes import load_reports
from themecast.steps.sources.customers import attribute_versions
from themecast.steps.sources.holdings import parts_in_force, rows_of
from themecast.steps.sources.ingest import ingest
from themecast.steps.sources.loader import Loader
from themecast.tables.ingest import LOADS, REJECTED_ROWS, SUPERSEDED_TRANSACTIONS, TRANSACTIONS
from themecast.tables.lists import UNSUBSCRIBES
from themecast.tables.outcomes import REPORTED_OUTCOMES

COLUMNS = "transaction_id string, customer_id string, timestamp timestamp, amount int, category int"
VECTORS = "'delta.enableDeletionVectors' = true"


class Source:
    """A catalog table, and a workspace that loads it."""

    def __init__(self, spark, folder, make_workspace):
        self.spark, self.folder, self.name = spark, folder / "source", f"t{uuid4().hex}"
        self.open = make_workspace

    def create(self, columns=COLUMNS, using="delta", properties="", **settings):
        self.sql(
            f"CREATE TABLE {{}} ({columns}) USING {using} LOCATION '{self.folder}'"
            + f" TBLPROPERTIES ({properties})" * bool(properties)
        )
        self.workspace = self.open(**settings or {"transactions": {"table": self.name}})

    def sql(self, statement):
        return self.spark.sql(statement.replace("{}", self.name))

    def add(self, *rows, how="INTO"):
        """Each is an id, a day of March and an amount."""
        values = (
            f"({f'{id}' if id else 'null'}, 'c', timestamp'2024-03-{day:02} 12:00', {amount}, 5411)"
            for id, day, amount in rows
        )
        self.sql(f"INSERT {how} {{}} VALUES {', '.join(values)}")

    def load(self, expected=None, **how):
        """The number of rows read, once the stored ones are seen to be the table's."""
        result = ingest(self.workspace, **how)
        columns = ["transaction_id", "amount"]
        stored = self.workspace.collect(TRANSACTIONS, columns).to_pylist()
        rows = self.sql(expected or "SELECT * FROM {}").select(columns).collect()
        assert Counter(tuple(row.values()) for row in stored) == Counter(map(tuple, rows))
        return result.counts["read"]

    def files(self):
        return [Path(urlparse(uri).path) for uri in self.spark.table(self.name).inputFiles()]


@pytest.fixture
def source(spark, tmp_path, make_workspace):
    yield (source := Source(spark, tmp_path, make_workspace))
    source.sql("DROP VIEW IF EXISTS {}_view")
    source.sql("DROP TABLE IF EXISTS {}")


def test_appended_rows_are_read_without_the_others_from_one_version(source, monkeypatch):
    source.create()
    source.add((None, 1, 3), (1, 1, 5))
    begin = Loader.begin

    def commit_meanwhile(*given, **more):
        monkeypatch.undo()
        source.sql("INSERT INTO {} VALUES (2, 'c', timestamp'2024-03-02', 90, 7011)")
        begin(*given, **more)

    [old, *_] = source.files()
    monkeypatch.setattr(Loader, "begin", commit_meanwhile)
    assert source.load("SELECT * FROM {} VERSION AS OF 1") == 2

    source.add((None, 1, 3))  # a second purchase, equal to the first
    old.write_bytes(b"not to be opened")
    assert ingest(source.workspace).counts["accepted"] == 2
    themes = source.workspace.collect(TRANSACTIONS).sort_by("amount")["theme"].to_pylist()
    assert themes == ["Groceries"] * 3 + ["Hotels"]
    assert not ingest(source.workspace).changed


@pytest.mark.slow
def test_updates_and_deletes_read_their_days_and_leave_finished_nights_alone(source):
    source.create(properties=VECTORS)
    source.add((1, 1, 10), (2, 2, 20), (3, 2, 30), *[(None, 3, 7)] * 3, (None, 4, 8), (None, 4, 9))
    assert source.load() == 8
    finish_night(source.workspace, date(2024, 3, 9))
    source.sql("DELETE FROM {} WHERE amount = 30")
    source.sql("UPDATE {} SET amount = amount + 1 WHERE amount IN (20, 9)")
    assert source.load() == 3
    ended = source.workspace.collect(SUPERSEDED_TRANSACTIONS).to_pylist()
    assert {(row["amount"], row["reason"], row["superseded_at"].day) for row in ended} == {
        (9, "taken back", 9),
        (20, "corrected", 9),
        (30, "taken back", 9),
    }
    new = source.workspace.collect(TRANSACTIONS, load=2)["known_at"].to_pylist()
    assert new == [datetime(2024, 3, 9, tzinfo=UTC)] * 2

    rows = (1, 1, 10), (2, 2, 20), (3, 2, 30), *[(None, 3, 7)] * 2, (None, 4, 8), (None, 4, 10)
    source.add(*rows, how="OVERWRITE")  # a version returns, and one of three equal rows goes
    assert source.load() == 4


@pytest.mark.thorough
@pytest.mark.parametrize("at_path", [False, True])
def test_upkeep_and_a_new_table_under_the_old_name_cost_only_the_days_that_differ(source, at_path):
    where = {"path": source.folder} if at_path else {"table": source.name}
    feed = "'delta.enableChangeDataFeed' = true" * at_path
    source.create(properties=feed, transactions=where)
    source.add((None, 1, 1), (None, 2, 2))
    source.load()
    source.add((None, 2, 2))
    source.sql("OPTIMIZE {}")
    assert source.load() == 1
    source.sql("ALTER TABLE {} SET TBLPROPERTIES ('owned.by' = 'cards')")
    assert not ingest(source.workspace).changed

    source.add((None, 3, 3))
    source.sql("OPTIMIZE {}")
    for file in {*source.folder.glob("*.parquet")} - {*source.files()}:  # as VACUUM does
        file.unlink()
    assert source.load() == 1

    source.sql("DROP TABLE {}")
    shutil.rmtree(source.folder)
    source.create(transactions=where)
    for amount in range(9):  # past the version that was loaded
        source.add(*[(None, 4, amount)] + [(None, 1, 1), (None, 2, 2), (None, 3, 3)] * (not amount))
    assert source.load() == 10
    assert source.load(reload=True) == 12
    source.add((None, 5, 5))
    assert source.load() == 1
    assert "Took back 13 rows" in str(ingest(source.workspace, undo=next(iter(where.values()))))
    assert "Left out since --undo" in str(ingest(source.workspace))


@pytest.mark.slow
def test_a_view_is_read_by_its_changed_days_and_old_days_may_leave_it(source):
    source.create(using="parquet", transactions={"table": f"{source.name}_view"})
    source.add((1, 1, 1), (2, 2, 2), (3, 3, 3), (4, 3, 40))
    source.sql("CREATE VIEW {}_view AS SELECT *, null AS merchant FROM {} WHERE amount < 10")
    assert source.load("SELECT * FROM {}_view") == 3
    assert not ingest(source.workspace).changed
    source.sql("ALTER VIEW {}_view AS SELECT *, null AS merchant FROM {} WHERE amount > 1")
    assert source.load() == 2


@pytest.mark.thorough
def test_a_few_new_rows_are_read_and_judged_as_the_whole_table_is(source):
    where = {"table": source.name, "max_rejected": 0.4}
    source.create(COLUMNS.replace("timestamp timestamp", "timestamp string"), transactions=where)
    source.sql(
        "INSERT INTO {} VALUES (1, 'c', '03/25/2024', 1, 5411), (2, 'c', '3/26/24', 2, 5411)"
    )
    source.load()
    source.sql("INSERT INTO {} VALUES (3, 'c', '04/03/2024', 3, 5411), (4, 'c', 'never', 4, 5411)")
    assert source.load("SELECT * FROM {} WHERE amount < 4") == 2
    assert source.workspace.collect(TRANSACTIONS, load=2)["timestamp"][0].as_py().month == 4
    source.sql("DELETE FROM {} WHERE amount IN (2, 4)")
    assert source.load() == 2
    assert not source.workspace.has_rows(REJECTED_ROWS)


@pytest.mark.thorough
def test_rejected_rows_follow_the_table(source):
    source.create(transactions={"table": source.name, "max_rejected": 0.9})
    source.add((1, 1, 1), (2, 2, "null"))
    source.load(good := "SELECT * FROM {} WHERE amount > 0")
    source.add((3, 3, "null"))
    source.load(good)
    assert len(source.workspace.collect(REJECTED_ROWS)) == 2
    source.sql("UPDATE {} SET amount = 2 WHERE transaction_id = '2'")
    assert source.load(good) == 1
    assert source.workspace.collect(REJECTED_ROWS)["day"].to_pylist() == [date(2024, 3, 3)]


@pytest.mark.thorough
def test_a_table_that_was_stamped_by_its_files_is_not_loaded_again(source):
    source.create()
    source.add((None, 1, 1), (None, 2, 2))
    source.load()
    [entry] = source.workspace.collect(LOADS).to_pylist()
    files = sorted(source.spark.table(source.name).inputFiles())
    entry["stamp"] = fingerprint([fingerprint(files), None])
    entry["facts"] = entry["facts"].replace('"table', '"unknown')
    source.workspace.overwrite(LOADS, LOADS.rows([entry]))
    assert not ingest(source.workspace).changed
    source.add((None, 2, 2))
    assert source.load() == 1


@pytest.mark.thorough
def test_names_stay_out_of_the_attributes_however_few_customers_are_new(source, tmp_path):
    (feed := tmp_path / "a.csv").write_text(
        "customer_id,timestamp,amount,category\n1,2024-03-01,1,1\n"
    )
    columns = "customer_id int, surname string, age int"
    source.create(columns, transactions=feed, customers={"table": source.name})
    source.sql("INSERT INTO {} SELECT id, concat('name ', id), 30 FROM range(50)")
    ingest(source.workspace)
    source.sql("INSERT INTO {} VALUES (50, 'name 50', 40)")
    assert ingest(source.workspace).counts["customers_read"] == 1
    source.sql("UPDATE {} SET age = 41 WHERE customer_id = 50")
    assert ingest(source.workspace).counts["customers_accepted"] == 1
    rows = attribute_versions(source.workspace)
    assert "surname" not in rows.columns
    assert rows.agg({"age": "sum"}).first()[0] == 50 * 30 + 41


@pytest.mark.thorough
def test_holdings_are_read_by_their_changed_months(source):
    columns = "customer_id int, month date, product string"
    source.create(columns, properties=VECTORS, holdings={"table": source.name})
    source.sql("INSERT INTO {} SELECT id, make_date(2024, 1 + id % 3, 28), 'loan' FROM range(9)")
    ingest(source.workspace)
    source.sql("DELETE FROM {} WHERE customer_id = 4")
    source.sql("INSERT INTO {} VALUES (9, date'2024-02-01', 'card')")
    assert ingest(source.workspace).counts["holdings_read"] == 3
    held = rows_of(source.workspace, parts_in_force(source.workspace)).collect()
    assert sorted(int(row.customer_id) for row in held) == [0, 1, 2, 3, 5, 6, 7, 8, 9]


@pytest.mark.thorough
def test_outcomes_and_unsubscribes_are_read_by_their_new_rows(source):
    columns = "customer_id string, campaign string, kind string, timestamp timestamp"
    source.create(columns, outcomes={"table": source.name})
    load = step("learn")(lambda workspace: StepResult(load_reports(workspace)))
    for day, kinds in enumerate([("click", "unsubscribe"), ("conversion", "complaint")], 1):
        rows = (f"('{kind}', 'fuel', '{kind}', timestamp'2024-03-0{day} 10:00')" for kind in kinds)
        source.sql(f"INSERT INTO {{}} VALUES {', '.join(rows)}")
        assert "Read 1 outcomes" in str(load(source.workspace))
    source.sql("DELETE FROM {} WHERE kind = 'unsubscribe'")
    load(source.workspace)
    assert not load(source.workspace).lines
    stored = (source.workspace.collect(table) for table in (REPORTED_OUTCOMES, UNSUBSCRIBES))
    assert [len(rows) for rows in stored] == [2, 2]
