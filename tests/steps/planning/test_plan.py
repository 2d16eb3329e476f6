"""Plans on a real workspace, after one night."""

import json
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

from themecast import Themecast, ThemecastError, simulation
from themecast.cli import main

BANK = simulation.Bank(customers=300, days=100, rows_per_customer=30)
NIGHT, NEXT = BANK.end, BANK.end + timedelta(1)
SHOP = {"name": "shop", "theme": "Groceries", "value": 9, "stop_after_conversion": False}
STAY = {"name": "stay", "theme": "Hotels", "value": 90, "cost": 0.01, "budget": 1}
SETTINGS = {
    "workspace": "workspace",
    "transactions": "cards.parquet",
    "consent": "everyone",
    "currency": "EUR",
    "training": {"models": ["frequency"]},
    "exploration": 0,
    "campaigns": [SHOP, STAY | {"end": NIGHT + timedelta(4)}],
}


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    pq.write_table(simulation.transactions(BANK), folder / "cards.parquet")
    (folder / "themecast.yaml").write_text(yaml.safe_dump(SETTINGS))
    Themecast(folder / "themecast.yaml", spark).nightly(NIGHT)
    return folder


def cast_in(folder, spark, **changes):
    places = {"workspace": folder / "workspace", "transactions": folder / "cards.parquet"}
    return Themecast(SETTINGS | places | changes, spark)


def stored(folder):
    files = (path for path in (folder / "workspace").rglob("*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in files if path.suffix != ".html"}


def messages_of(result, campaign):
    days = result.to_pandas("campaign_days")
    return days[days.campaign == campaign].messages.tolist()


@pytest.mark.slow
def test_it_counts_what_was_sent_and_changes_no_table(folder, spark):
    cast, before = cast_in(folder, spark), stored(folder)
    sent = cast.table("messages").where("campaign = 'shop'").count()

    result = cast.plan(NEXT, days=8)

    assert messages_of(result, "shop") == [0] * 7 + [sent] and sent > 250
    assert messages_of(result, "stay") == [20] * 4 + [0] * 4
    assert result.to_pandas().cost.tolist() == [0, 0.8]
    assert Path(result.details["path"]).name == f"plan-{NEXT}.html"
    assert stored(folder) == before


@pytest.mark.thorough
def test_the_first_day_of_a_published_night_is_that_night(folder, spark, capsys):
    night = cast_in(folder, spark).table("campaigns").orderBy("position").toPandas()
    conf = ["--conf", str(folder / "themecast.yaml"), "--as-of", str(NIGHT)]

    main(["plan", *conf, "--days", "1", "--json"])

    rows = json.loads(capsys.readouterr().out)["campaigns"]
    assert [row["messages"] for row in rows] == night.sent.tolist()
    assert [row["value"] for row in rows] == pytest.approx(night.expected_value.astype(float), 1e-3)


@pytest.mark.thorough
def test_other_settings_of_every_kind_are_planned_on_a_sample(folder, spark):
    ids = sorted(set(simulation.transactions(BANK)["customer_id"].to_pylist()))
    (folder / "few.csv").write_text("\n".join(["customer_id", *ids[:6]]))
    merchant = cast_in(folder, spark).table("transactions").where("theme = 'Fuel'").first().merchant
    campaigns = [
        {"name": "travel", "theme": ["Hotels", "Airlines"], "value": "3%", "quota": 7},
        {
            "name": "one shop",
            "merchant": merchant,
            "value": 5,
            "quota": 2,
            "start": NEXT + timedelta(1),
        },
        {"name": "activate", "value": 5, "audience": str(folder / "few.csv")},
        SHOP | {"name": "dated", "eligibility": f"as_of = '{NEXT + timedelta(2)}'", "quota": 9},
    ]
    given = {"allocation": {"core_size": 100}, "holdout": 0, "caps": {"per_day": 4}}

    result = cast_in(folder, spark, campaigns=campaigns, **given).plan(NEXT, days=3)

    assert (result.details["sampled"], result.details["customers"]) == (100, 300)
    assert [messages_of(result, c["name"]) for c in campaigns] == [
        [7, 7, 7],
        [0, 2, 2],
        [6, 0, 0],
        [0, 0, 9],
    ]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"days": 0}, "--days is 0"),
        ({"days": 367}, "from 1 to 366"),
        ({"budget": float("nan")}, "--budget is nan"),
        ({"out": "plan.csv"}, "End it in .html"),
        ({}, f"No day up to {NIGHT} is scored"),
    ],
)
def test_what_cannot_be_planned_is_refused_at_once(tmp_path, monkeypatch, given, words):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(ThemecastError, match=words):
        Themecast(SETTINGS).plan(NIGHT, **given)
