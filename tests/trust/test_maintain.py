import os
from datetime import UTC, date, datetime, timedelta

import pytest
from deltalake import DeltaTable

from tests.sample import bank
from themecast import Themecast
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.runtime.bucket_files import bucket_in
from themecast.runtime.runs import Run
from themecast.steps.upkeep.maintain import is_due, maintain
from themecast.tables.all import TABLES
from themecast.workspace import Workspace

LATEST = date(2025, 12, 31)
AGES = [400, 190, 189, 35, 34, 0]
DAILY = [table for table in TABLES.values() if "as_of" in table.partition_by]


def finish(workspace, step, day, **details):
    workspace.runs.record(Run(step, day, datetime.now(UTC), 0, {}, {}, {}, [], details))


def aged(folder, **settings):
    """Each daily table has a row at each age; the embeddings were last made long ago."""
    workspace = Workspace(load_settings({"workspace": folder, **settings}), spark=pytest.fail)
    for table in DAILY:
        ages = AGES[:2] if table.name == "customer_embeddings" else AGES
        workspace.append(table, table.rows({"as_of": LATEST - timedelta(age)} for age in ages))
    finish(workspace, "decide", LATEST)
    return workspace


def ages_kept(workspace, name):
    return [(LATEST - day).days for day in workspace.upkeep.days(TABLES[name])]


def test_by_default_only_days_go_that_can_be_rebuilt_and_that_nothing_reads(tmp_path):
    workspace = aged(tmp_path)
    finish(workspace, "score", LATEST + timedelta(20), days_past_feed=20)
    finish(workspace, "score", LATEST + timedelta(100), days_past_feed=100)
    finish(workspace, "decide", LATEST + timedelta(100))  # both are a mistaken --as-of

    maintain(workspace)

    assert ages_kept(workspace, "customer_scores") == [34, 0]
    assert ages_kept(workspace, "customer_features") == [34, 0]
    assert ages_kept(workspace, "customer_embeddings") == [190]
    for name in ("messages", "decisions", "theme_predictions", "bandit_models"):
        assert ages_kept(workspace, name) == AGES


def test_decisions_go_when_asked_but_never_those_that_learning_reads(tmp_path):
    workspace = aged(tmp_path, retention={"decision_days": 190, "derived_days": 7})

    maintain(workspace)

    assert ages_kept(workspace, "decisions") == [189, 35, 34, 0]
    assert ages_kept(workspace, "messages") == AGES
    with pytest.raises(ThemecastError, match="learning reads 190 days"):
        load_settings({"workspace": tmp_path, "retention": {"decision_days": 189}})


def test_it_is_due_each_week(tmp_path):
    workspace, due = Workspace(load_settings({"workspace": tmp_path})), []
    for night in range(16):
        finish(workspace, "score", LATEST + timedelta(night))
        if is_due(workspace):
            due.append(night)
            maintain(workspace)

    assert due == [7, 14] and not is_due(workspace)
    assert len(DeltaTable(tmp_path / "tables" / "runs").file_uris()) == 3


def test_it_changes_no_row_and_deletes_only_what_is_old_and_unused(later_conf, spark):
    folder, cast = later_conf["workspace"], Themecast(later_conf, spark)
    before, long_ago = bank.tables(folder), datetime(2020, 1, 1).timestamp()
    orphans = {age: folder / "tables/transactions" / f"{age}.parquet" for age in ("old", "new")}
    for orphan in orphans.values():
        orphan.write_text("torn")
    for path in set(folder.glob("tables/**/*")) - {orphans["new"]}:
        os.utime(path, (long_ago, long_ago))

    result = cast.maintain()

    after = bank.tables(folder)
    assert before | {"runs": len(before["runs"]) + 1} == after | {"runs": len(after["runs"])}
    assert result.counts["merged_files"] > 20 and not cast.ingest().changed
    bank.assert_text_can_be_filtered(folder)
    assert [orphan.exists() for orphan in orphans.values()] == [False, True]
    assert not (folder / "tables/runs/_delta_log" / f"{1:020d}.json").exists()
    assert all(map(bucket_in, DeltaTable(folder / "tables/customer_features").file_uris()))
    latest = max(row["known_at"] for row in after["transactions"])
    rows = cast.table("transactions")
    assert rows.where(rows["known_at"] >= latest).count() > 0  # by delta-rs's statistics


def test_its_failure_does_not_fail_a_published_night(later_conf, spark, monkeypatch):
    monkeypatch.setattr("themecast.steps.upkeep.maintain.maintain", lambda workspace: 1 / 0)

    night = Themecast(later_conf | {"retention": {"every_days": 1}}, spark).nightly(bank.THIRD)

    assert "MAINTAIN FAILED" in str(night) and night.details["report"]["path"]


def test_a_day_that_was_removed_is_not_scored_as_empty(conf, spark):
    cast = Themecast(conf, spark)
    Workspace(cast.conf).upkeep.delete(TABLES["customer_features"], f"as_of = '{bank.FIRST}'")

    with pytest.raises(ThemecastError, match=f"removed by `maintain`.*--as-of {bank.FIRST}"):
        cast.score(bank.FIRST, afresh=True)
