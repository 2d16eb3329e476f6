import pytest

from themecast.config.settings import load_settings
from themecast.tables.ingest import THEMES
from themecast.workspace import Workspace


@pytest.mark.parametrize("folder", ["bank #2", "why?", "50%20 off"])
def test_tables_are_kept_under_signs_that_mean_something_in_a_uri(tmp_path, folder):
    workspace = Workspace(load_settings({"workspace": tmp_path / folder}))
    rows = [{"theme_id": 1, "theme": "Bars"}, {"theme_id": 2, "theme": "Fuel"}]

    commits = [workspace.append(THEMES, THEMES.rows([row])) for row in rows]

    assert [(commit.version, commit.rows) for commit in commits] == [(0, 1), (1, 1)]
    assert workspace.collect(THEMES).sort_by("theme_id").to_pylist() == rows
    assert [path.name for path in tmp_path.iterdir()] == [folder]
