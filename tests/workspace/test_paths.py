from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from themecast.config.settings import load_settings
from themecast.tables.ingest import THEMES, TRANSACTIONS
from themecast.workspace import Workspace


@pytest.mark.parametrize("folder", ["bank #2", "why?", "50%20 off"])
def test_tables_are_kept_under_signs_that_mean_something_in_a_uri(tmp_path, folder):
    workspace = Workspace(load_settings({"workspace": tmp_path / folder}))
    rows = [{"theme_id": 1, "theme": "Bars"}, {"theme_id": 2, "theme": "Fuel"}]

    writes = workspace.overwrite, workspace.append
    commits = [write(THEMES, THEMES.rows([row])) for write, row in zip(writes, rows, strict=True)]

    assert [(commit.version, commit.rows) for commit in commits] == [(0, 1), (1, 1)]
    assert workspace.collect(THEMES).sort_by("theme_id").to_pylist() == rows
    assert [path.name for path in tmp_path.iterdir()] == [folder]


def test_a_condition_leaves_out_only_the_files_that_cannot_match(tmp_path, monkeypatch):
    """So a night's cost does not grow with the files of earlier nights."""
    workspace = Workspace(load_settings({"workspace": tmp_path}))
    midnight, tick = datetime(2025, 3, 3, tzinfo=ZoneInfo("Asia/Tokyo")), timedelta(microseconds=1)
    for load, time in enumerate([midnight - timedelta(seconds=1), midnight + 2 * tick]):
        workspace.append(TRANSACTIONS, TRANSACTIONS.rows([{"load": load, "known_at": time}]))
    store = workspace._store
    monkeypatch.setattr(store, "_parquet", lambda schema, folder, files: files)

    def loads(*any_of):
        files = store._from_files(TRANSACTIONS, any_of)
        return sorted(file.read_table()["load"][0].as_py() for file in files)

    assert loads({"known_at": slice(midnight + tick, None)}) == [1]
    assert loads({"known_at": slice(None, midnight)}) == [0]
    assert loads({"known_at": slice(midnight, None)}, {"load": 0}) == [0, 1]
    assert loads({"load": slice(2, None)}) == []
