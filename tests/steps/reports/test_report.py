"""Reports on a real workspace: a first night, and a day on which that night has matured."""

import os
import shutil
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from deltalake import DeltaTable

from tests.readers import assert_other_readers_agree
from tests.reports.browser import opened, scrolls_sideways
from tests.reports.oracle import realised
from themecast import Themecast, ThemecastError, simulation
from themecast.cli import main
from themecast.steps.reports import report as report_step
from themecast.steps.reports.report_files import remove_customer_pages
from themecast.workspace import Workspace

BANK = simulation.Bank(customers=150, days=100, rows_per_customer=50, late_share=0.3)
NIGHT = BANK.end - timedelta(14)
MATURED = NIGHT + timedelta(10)
THEME, FILE, PAUSED = "<i>food", "=<b>cards.parquet", "<script>alert(1)</script>"
SETTINGS = {
    "workspace": "workspace",
    "transactions": "*.parquet",
    "themes": "as_given",
    "sensitive_themes": "allow",
    "consent": "everyone",
    "training": {"models": ["frequency"]},
    "campaigns": [
        {"name": "eat", "theme": THEME, "value": 2, "quota": 20},
        {"name": PAUSED, "theme": THEME, "value": 2, "minimum": 1000},
    ],
}


def cards():
    rows = simulation.transactions(BANK).to_pandas()
    rows["customer_id"] = "card-" + rows.customer_id
    rows["category"] = ("mcc " + rows.category).replace("mcc 5411", THEME)
    rows.loc[:1, "customer_id"] = None
    return rows


@pytest.fixture(scope="module")
def built(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    pq.write_table(pa.table(cards()), folder / FILE)
    (folder / "themecast.yaml").write_text(yaml.safe_dump(SETTINGS))
    cast = Themecast(folder / "themecast.yaml", spark)
    night = cast.nightly(NIGHT)
    assert night.details["report"]["path"] == str(page_of(folder, NIGHT))
    cast.features(MATURED)
    cast.score(MATURED)
    cast.report(MATURED)
    return folder


@pytest.fixture
def folder(built, tmp_path):
    shutil.copytree(built / "workspace", tmp_path / "workspace")
    return tmp_path


def cast_in(folder, spark, **changes):
    return Themecast(SETTINGS | {"workspace": folder / "workspace"} | changes, spark)


def page_of(folder, day, suffix=""):
    return folder / "workspace" / "reports" / f"report-{day}{suffix}.html"


def table(folder, name):
    return (
        DeltaTable(folder / "workspace/tables" / name).to_pyarrow_dataset().to_table().to_pandas()
    )


def test_the_first_night_leads_with_its_troubles_and_admits_what_is_unknown(built):
    with opened(page_of(built, NIGHT), 360) as page:
        assert page.locator("h1").inner_text() == "20 messages for 20 customers"
        paused, rejected, _ = page.locator(".alerts p").all_text_contents()
        assert paused.startswith(f"{PAUSED} is paused")
        assert rejected.startswith(f"2 of {len(cards()):,} rows rejected Why: customer_id has no")
        assert "The first figures come on" in "".join(page.locator(".empty").all_inner_texts())
        assert page.get_by_text(FILE).is_visible() and page.locator("td", has_text=THEME).count()
        assert "no attention to show" in page.locator("#labs .how").first.inner_text()
        assert not scrolls_sideways(page)


def test_realised_accuracy_is_that_of_the_export_and_the_published_predictions(built):
    rows = cards().dropna(subset="customer_id").query("amount > 0")
    start = pd.Timestamp(NIGHT, tz="UTC")
    days = {"day": (rows.timestamp - start).dt.days, "known": (rows.known_at - start).dt.days + 1}
    published = table(built, "theme_predictions").query("as_of == @NIGHT")

    (found,) = table(built, "realised_accuracy").query("model == 'champion'").to_dict("records")

    assert (found["as_of"], found["judged_on"]) == (NIGHT, MATURED)
    for name, value in realised(published, rows.assign(theme=rows.category, **days), 0, 10).items():
        assert found[name] == pytest.approx(value, abs=1e-5), name
    drift = table(built, "drift").query("as_of == @MATURED and measure == 'top_themes'").iloc[0]
    tops = published.query("rank == 1").theme.value_counts()
    assert list(drift.reference[:-1]) == [tops.get(name, 0) for name in drift.bins[:-1]]


def test_a_past_days_report_knows_nothing_later(folder, capsys):
    conf = folder / "themecast.yaml"
    conf.write_text(yaml.safe_dump(SETTINGS))

    main(["report", "--conf", str(conf), "--as-of", str(NIGHT), "--out", str(folder / "a/b.html")])

    assert f"Wrote {folder / 'a/b.html'}" in capsys.readouterr().out
    assert "no night can be judged yet" in (folder / "a/b.html").read_text("utf-8")
    assert "no night can be judged yet" not in page_of(folder, MATURED).read_text("utf-8")


def test_figures_are_computed_once_and_outlive_the_rows_behind_them(folder, spark):
    for name in ("customer_features", "theme_predictions"):
        shutil.rmtree(folder / "workspace/tables" / name)

    result = cast_in(folder, spark, campaigns=[]).report(MATURED)

    page = Path(result.details["path"]).read_text("utf-8")
    assert not result.changed
    assert "against the baseline" in page and "the stability index is" in page
    assert "No campaigns are set" in page and "Value added" not in page


def test_no_customer_is_shown_or_stored_unless_asked_for(folder, spark):
    cast, customer = cast_in(folder, spark), cards().customer_id.iloc[-1]

    result = cast.report(MATURED, customer=customer)

    assert result.details["path"] == str(page_of(folder, MATURED, "-customer"))
    assert f"Customer {customer}" in Path(result.details["path"]).read_text("utf-8")
    remove_customer_pages(Workspace(cast.conf))
    pages = sorted(page_of(folder, NIGHT).parent.iterdir())
    assert pages == [page_of(folder, NIGHT), page_of(folder, MATURED)]
    kept = [page.read_text("utf-8") for page in pages]
    kept += [table(folder, name).to_csv() for name in ("report_labs", "runs", "drift")]
    assert not any(each in text for each in set(cards().customer_id.dropna()) for text in kept)


def test_only_the_last_pages_stay(folder, spark):
    mine = page_of(folder, NIGHT).with_name("mine.html")
    mine.touch()
    os.utime(mine, (0, 0))

    cast_in(folder, spark, report={"keep": 1}).report(NIGHT)

    assert sorted(mine.parent.iterdir()) == [mine, page_of(folder, NIGHT)]


def test_mistakes_are_named(folder, spark):
    cast, export = cast_in(folder, spark), folder / "cards.csv"
    export.write_text("mine")

    with pytest.raises(ThemecastError, match=f"not been scored.*{MATURED}, the latest"):
        cast.report(MATURED + timedelta(1))
    with pytest.raises(ThemecastError, match="not known before"):
        cast.report(NIGHT, customer="nobody")
    with pytest.raises(ThemecastError, match="is no HTML file"):
        cast.report(NIGHT, out=export)
    with pytest.raises(ThemecastError, match="this is an HTML page"):
        cast.report(NIGHT, out=folder / "new.csv")
    assert export.read_text() == "mine"


def test_a_failing_report_fails_no_night_and_spoils_no_page(built, spark, monkeypatch):
    before = page_of(built, NIGHT).read_bytes()
    monkeypatch.setattr(report_step, "render", lambda facts: 1 / 0)

    night = Themecast(built / "themecast.yaml", spark).nightly(NIGHT)

    assert night.counts["decide.messages"] == 20 and night.counts["report.failed"] == 1
    assert page_of(built, NIGHT).read_bytes() == before


def test_other_readers_see_the_rows_that_spark_sees(built, spark):
    assert_other_readers_agree(spark, built / "workspace", "report")
