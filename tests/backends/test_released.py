"""The release's own notebooks and settings, from `released.tar.xz`, which is never made anew."""

import runpy
import tarfile
from pathlib import Path

import pytest
import yaml

from themecast.config.settings import load_settings

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(Path(__file__).with_name("released.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_its_example_settings_are_read(released):
    loaded = {path.stem: load_settings(path) for path in released.glob("conf/*.yaml")}

    assert loaded["themecast"].campaigns[0].themes == ("Hotels",)
    assert loaded["databricks"].catalog_schema and loaded["products"].holdings


@pytest.mark.slow
@pytest.mark.parametrize("schema", [None, "released_notebooks"], ids=["folder", "catalog"])
def test_its_notebooks_run(released, spark, tmp_path, monkeypatch, request, schema):
    notebooks = sorted(released.glob("notebooks/*.py"))
    today = {path.read_text() for path in ROOT.glob("notebooks/*.py")}
    if not schema and all(path.read_text() in today for path in notebooks):
        pytest.skip("they are today's, which tests/deploy/test_notebooks.py runs in a folder")
    if schema:
        request.addfinalizer(lambda: spark.sql(f"DROP SCHEMA IF EXISTS {schema} CASCADE"))
        spark.sql(f"CREATE SCHEMA {schema} LOCATION '{(tmp_path / 'catalog').as_uri()}'")
        dump = yaml.safe_dump  # with which the first one writes the settings

        def with_schema(given, *others, **options):
            return dump(
                given | {"schema": schema} if "campaigns" in given else given, *others, **options
            )

        monkeypatch.setattr(yaml, "safe_dump", with_schema)
        # This session's catalog ends with it, which themecast would refuse.
        monkeypatch.setattr("themecast.workspace.compute.require_catalog", lambda *_: None)
    monkeypatch.setenv("THEMECAST_NOTEBOOKS", str(tmp_path))

    for notebook in notebooks:
        shown = []
        found = runpy.run_path(str(notebook), {"display": shown.append})
        assert shown and all("<td>" in each._repr_html_() for each in shown), notebook.name

    assert len(notebooks) == 5 and found["messages"].count() > 100
    assert found["cast"].conf.catalog_schema == schema
