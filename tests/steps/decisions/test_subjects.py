"""Two real nights with a list of themes, a merchant, no theme and a notice, from a spreadsheet."""

from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest

from themecast import Themecast
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.steps.decisions.decide_subjects import PILOT_QUOTA
from themecast.steps.learning import calendar
from themecast.steps.learning.learn import learn
from themecast.steps.learning.uplift import uplift
from themecast.tables.decisions import DECISIONS, MESSAGES
from themecast.tables.outcomes import OUTCOMES
from themecast.tables.uplift import UPLIFT
from themecast.workspace import Workspace

pytestmark = pytest.mark.slow

FIRST, LAST = date(2025, 3, 3), date(2025, 3, 4)
CARDS, CARDLESS = [f"c{n}" for n in range(600)], [f"n{n}" for n in range(200)]
SHOPS = {
    "BEAN THERE #12": 5812,
    "PASTA PLACE": 5812,
    "GRAND HOTEL": 7011,
    "QUICK FUEL": 5541,
    "CORNER CHEMIST": 5912,
}
SHEET = """name,theme,merchant,value,mandatory
trip,"hotels; fuel",,4,
beans,,Bean There,9,
activate,none,,20,
terms,,,,yes
"""


def purchases(customers, merchant, day, amount=10):
    at = datetime.combine(day, time(22))
    about = {"merchant": merchant, "category": SHOPS[merchant], "amount": amount}
    return pd.DataFrame({"customer_id": list(customers), "timestamp": at} | about)


def table(workspace, which, **equal):
    return workspace.collect(which, **equal).to_pandas()


@pytest.fixture(scope="module")
def conf(spark, tmp_path_factory):
    """Every third customer likes beans. Everyone who is told of them moves over from pasta."""
    folder, random = tmp_path_factory.mktemp("subjects"), np.random.default_rng(0)
    (folder / "cards").mkdir()
    rates = dict.fromkeys(SHOPS, 0.05) | {"BEAN THERE #12": 0.3 * (np.arange(600) % 3 == 0)}
    past = [
        purchases(np.array(CARDS)[random.random(600) < rate], shop, FIRST - timedelta(back))
        for back in range(1, 60)
        for shop, rate in rates.items()
    ]
    pd.concat(past).to_csv(folder / "cards" / "past.csv", index=False)
    (folder / "campaigns.csv").write_text(SHEET)
    consent = [f"{who},{'no' if who == 'n0' else 'yes'}" for who in (*CARDS, *CARDLESS, "C1")]
    (folder / "consent.csv").write_text("\n".join(["customer_id,email", *consent]))
    (folder / "stop.csv").write_text("customer_id\nn1\n")
    conf = {
        "workspace": folder / "workspace",
        "transactions": folder / "cards",
        "outcomes": {"path": folder / "outcomes.csv", "window_days": 1, "late_days": 0},
        "training": {"models": ["frequency"]},
        "consent": folder / "consent.csv",
        "suppression": folder / "stop.csv",
        "caps": {"per_day": 4, "per_week": 9},
        "channels": ["email"],
        "send_windows": {"day": "08:00-21:00"},
        "holdout": 0.3,
        "exploration": 0,
        "campaigns": folder / "campaigns.csv",
    }
    Themecast(conf, spark).nightly(FIRST)

    sent = table(Workspace(load_settings(conf), spark), MESSAGES).groupby("campaign")["customer_id"]
    told = set(sent.get_group("beans"))
    today = [
        purchases(sorted(told), "BEAN THERE #12", FIRST),
        purchases(sorted(set(CARDS) - told), "PASTA PLACE", FIRST),
        *(purchases(CARDS[:300], shop, FIRST, 30) for shop in ("GRAND HOTEL", "QUICK FUEL")),
    ]
    pd.concat(today).to_csv(folder / "cards" / "today.csv", index=False)
    activated = sorted({*sent.get_group("activate").sort_values()[::2], *CARDLESS[::4]})
    reports = {"campaign": "activate", "kind": "conversion", "timestamp": f"{FIRST} 22:00"}
    reports = pd.DataFrame({"customer_id": activated} | reports)
    reports.to_csv(folder / "outcomes.csv", index=False)
    Themecast(conf, spark).nightly(LAST)
    return conf


@pytest.fixture
def workspace(conf, spark):
    return Workspace(load_settings(conf), spark)


def test_a_merchants_own_customers_score_highest(workspace):
    sent = table(workspace, MESSAGES, as_of=FIRST, campaign="beans").set_index("customer_id")
    likes = sent.index.isin(CARDS[::3])

    assert sent["score"][likes].min() > 0.5 > 0.1 > sent["score"][~likes].max()
    assert set(sent["merchant"]) == {"BEAN THERE"}


def test_customers_with_no_card_get_only_what_needs_none_and_only_with_consent(workspace):
    sent, decided = (table(workspace, which, as_of=FIRST) for which in (MESSAGES, DECISIONS))
    theirs = sent[sent["customer_id"].isin(CARDLESS)].groupby("campaign")["customer_id"].agg(set)
    held_out = set(decided["customer_id"][decided["holdout"]])

    assert theirs.to_dict() == {"terms": {*CARDLESS[2:]}, "activate": {*CARDLESS[2:]} - held_out}
    assert sorted(decided["customer_id"]) == sorted(CARDS + CARDLESS[1:])


def test_each_kind_is_credited_and_measured(workspace):
    rows = table(workspace, UPLIFT, as_of=LAST).set_index("campaign")
    trips, beans = table(workspace, OUTCOMES, campaign="trip"), rows.loc["beans"]
    moved = 10 * int(beans["messages"])

    assert trips.groupby("customer_id")["spend"].sum().to_dict() == dict.fromkeys(CARDS[:300], 60)
    assert rows.loc["activate", "incremental_conversions_low"] > 0
    assert pd.isna(rows.loc["trip", "sales"]) and beans["sales"] == moved
    assert 0.8 * moved < beans["incremental_sales_low"] <= moved <= beans["incremental_sales_high"]
    assert beans["other_merchants_sales_low"] <= -moved <= beans["other_merchants_sales_high"] < 0
    assert beans["share_shift"] == pytest.approx(beans["messages"] / beans["customers"], abs=0.02)


def test_explain_covers_a_customer_with_no_card(conf, spark):
    found = Themecast(conf, spark).explain(customer="n1", as_of=FIRST).details["campaigns"]

    assert found["terms"]["reason"] == found["activate"]["reason"] == "suppression"


@pytest.mark.parametrize(
    ("campaign", "words"),
    [
        ({"name": "new", "merchant": "Been There"}, "Did you mean 'BEAN THERE'"),
        ({"name": "new", "merchant": ["Quick Fuel", "Corner Chemist"]}, "sensitive"),
        ({"name": "trip"}, "now has no theme"),
    ],
)
def test_a_wrong_merchant_or_a_lost_theme_is_refused(conf, spark, campaign, words):
    changed = Themecast(conf | {"campaigns": [campaign | {"value": 1}]}, spark)

    with pytest.raises(ThemecastError, match=words):
        changed.decide(LAST, dry_run=True)


@pytest.mark.thorough
def test_a_forgotten_theme_reaches_few_and_raises_an_alert(conf, spark):
    forgotten = [{"name": "hotel-deal", "value": 9, "offer": "deal"}]

    result = Themecast(conf | {"campaigns": forgotten}, spark).decide(LAST, dry_run=True)

    assert result.counts["messages"] == PILOT_QUOTA
    assert "ALERT: No theme and no audience" in "\n".join(result.lines)


@pytest.mark.thorough
def test_with_very_many_campaigns_outcomes_are_fewer_and_measure_the_same(conf, spark, monkeypatch):
    # Another `windows` has every day credited again.
    again = conf | {"outcomes": conf["outcomes"] | {"windows": {"trip": 1}}}
    workspace = Workspace(load_settings(again), spark)
    before, everyone = workspace.collect(UPLIFT).to_pylist(), len(table(workspace, OUTCOMES))
    monkeypatch.setattr(calendar, "MOST_IN_FULL", 1)

    learn(workspace, LAST)
    uplift(workspace, LAST)

    assert len(table(workspace, OUTCOMES)) < everyone
    assert workspace.collect(UPLIFT).to_pylist() == before
