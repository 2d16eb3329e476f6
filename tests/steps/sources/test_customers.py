from datetime import date

import pytest

from tests.steps.sources.test_ingest import COFFEE, as_in_a_new_process, finish_night, save
from themecast.errors import ThemecastError
from themecast.steps.sources.customers import attribute_versions, usable_attributes
from themecast.steps.sources.ingest import ingest


@pytest.fixture
def files(tmp_path):
    save(tmp_path / "t.csv", COFFEE)
    return tmp_path / "t.csv", tmp_path / "c.csv"


def versions(workspace):
    rows = attribute_versions(workspace).toArrow().to_pylist()
    days = [
        {n: row[n] and str(row[n].date()) for n in ("known_at", "superseded_at")} for row in rows
    ]
    return sorted(tuple((row | day).values()) for row, day in zip(rows, days, strict=True))


def test_a_snapshot_counts_from_the_latest_finished_night(make_workspace, files):
    workspace = make_workspace(transactions=files[0], customers=files[1])
    header = "Customer ID;Age (years);Segment;Postcode;Phone"
    save(files[1], "007;30,5;gold;01234;5550100123", "008;n/a;;99999;5550100124", header=header)
    assert "too particular: phone." in str(ingest(workspace))
    finish_night(workspace, date(2024, 3, 20))
    save(files[1], "007;31;gold;01234;", "008;;;99999;", header=header)
    assert (result := ingest(workspace)).counts["customers_accepted"] == 1
    assert "1 row counts as known from 2024-03-20" in str(result)
    assert attribute_versions(workspace).columns[3:] == ["age_years", "postcode", "segment"]
    assert versions(workspace) == [
        ("007", "1970-01-01", "2024-03-20", 30.5, "01234", "gold"),
        ("007", "2024-03-20", None, 31.0, "01234", "gold"),
        ("008", "1970-01-01", None, None, "99999", None),
    ]


def test_stated_times_and_chosen_attributes(make_workspace, files, monkeypatch):
    source = {"path": files[1], "columns": {"known_at": "since"}, "attributes": {"Tier": "number"}}
    workspace, header = (
        make_workspace(transactions=files[0], customers=source),
        "customer_id,since,tier,x",
    )
    save(files[1], "c,2024-02-01,top,x", header=header)
    with pytest.raises(ThemecastError, match=r"line 2: tier is no number \('top'\)"):
        ingest(workspace)
    assert not (workspace.folder / "tables").exists()
    save(files[1], "c,2024-02-01,9,x", "c,2024-01-01,1,x", "c,2024-02-01,2,x", header=header)
    ingest(workspace)
    assert versions(as_in_a_new_process(workspace, monkeypatch)) == [
        ("c", "2024-01-01", "2024-02-01", 1),
        ("c", "2024-02-01", None, 2),
    ]


def test_protected_attributes_and_card_numbers_stay_out(make_workspace, files):
    card, keys = "4012888888881881", [str(4012888888881880 + n) for n in range(3)]
    header = "customer_id,Faith,group,note,income,key"
    lines = [
        f"a,x,Hindu,paid by {card},10,{keys[0]}",
        f"b,y,Sikh,,{card},{keys[1]}",
        f"c,x,None,,30,{keys[2]}",
    ]
    save(files[1], *lines, header=header)
    listed = {"path": files[1], "attributes": ["Faith", "income", "key", "note"]}
    workspace = make_workspace(transactions=files[0], customers=listed)
    ingest(workspace)
    assert [row[3:] for row in versions(workspace)] == [
        ("x", 10, keys[0], "paid by ****************"),
        ("y", None, keys[1], None),
        ("x", 30, keys[2], None),
    ]

    workspace = make_workspace(transactions=files[0], customers=files[1])
    stored = attribute_versions(workspace).columns[3:]
    assert stored == ["income", "key", "note"]
    assert "as protected: faith, group." in str(ingest(workspace))


def test_features_of_earlier_days_hide_protected_attributes(make_workspace, files, spark):
    features = spark.sql("SELECT named_struct('age', 30, 'religion', 'x') AS attributes")

    def usable(customers):
        workspace = make_workspace(customers=customers)
        return features.select(usable_attributes(workspace, features)).columns

    assert usable(files[1]) == ["age"]
    assert usable({"path": files[1], "attributes": ["age", "Religion"]}) == ["age", "religion"]
