"""`uplift` and `evaluate-policy` on real nights, with conversions of known cause.

Two campaigns persuade the young and put the old off. Their window is one day. The young
like email best, and one offer better than the other.
"""

import re
from dataclasses import replace
from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.readers import assert_other_readers_agree
from themecast import Themecast, simulation
from themecast.causal.periods import periods
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.steps.decisions.decide import replay_day
from themecast.steps.decisions.explain import explain
from themecast.steps.learning import uplift
from themecast.steps.learning.uplift_inputs import campaign_log, conversions
from themecast.steps.learning.uplift_measure import measure_all
from themecast.tables.decisions import DECISIONS, MESSAGES
from themecast.tables.outcomes import OUTCOMES
from themecast.tables.uplift import OFFER_RESULTS, QINI_CURVES, UPLIFT, UPLIFT_MODELS
from themecast.workspace import Workspace

BANK = simulation.Bank(customers=4_000, days=60, rows_per_customer=12)
FIRST, LAST = BANK.end - timedelta(1), BANK.end
DINE = {"name": "dine", "theme": "Restaurants", "value": 10, "cost": 0.01, "quota": 2_000}
DINE |= {"reward": 0.1, "offers": ["bold", "meek"]}
SHOP = {"name": "shop", "theme": "Groceries", "value": 4, "quota": 2_000, "holdout": 0.25}
VALUES = {"dine": 10, "shop": 4}
USUAL, YOUNG, OLD, BY_EMAIL, MEEK = 0.3, 0.45, -0.25, 0.25, -0.25

PEOPLE = simulation.customers(BANK).select(["customer_id", "age"])
AGES = PEOPLE.to_pandas().set_index("customer_id")["age"]
IS_YOUNG = AGES.median() > AGES


def table(workspace, which, **equal):
    return workspace.collect(which, **equal).to_pandas()


def effects(messages):
    liked = BY_EMAIL * (messages["channel"] == "email") + MEEK * (messages["offer"] == "meek")
    return (YOUNG + liked).where(messages["customer_id"].map(IS_YOUNG), OLD)


def write_conversions(workspace, path):
    sent, random, rows = table(workspace, MESSAGES), np.random.default_rng(0), []
    for name in VALUES:
        own = sent[sent["campaign"] == name]
        added = effects(own).set_axis(own["customer_id"]).reindex(AGES.index, fill_value=0)
        buyers = AGES.index[random.random(len(added)) < USUAL + added]
        rows.append(pd.DataFrame({"customer_id": buyers, "campaign": name, "kind": "conversion"}))
    events = pd.concat(rows).assign(timestamp=datetime.combine(FIRST, time(22)))
    late = events.assign(timestamp=datetime.combine(FIRST, time(23)), known_at=pd.Timestamp(LAST))
    late = late.assign(customer_id=np.resize(sent["customer_id"], len(late)))
    pd.concat([events.assign(known_at=events["timestamp"]), late]).to_parquet(path, index=False)


@pytest.fixture(scope="module")
def conf(spark, tmp_path_factory):
    """The settings of a bank that has run two nights."""
    folder = tmp_path_factory.mktemp("bank")
    pq.write_table(simulation.transactions(BANK), folder / "cards.parquet")
    pq.write_table(PEOPLE, folder / "customers.parquet")
    conf = {
        "workspace": folder / "workspace",
        "transactions": folder / "cards.parquet",
        "customers": folder / "customers.parquet",
        "outcomes": {
            "path": folder / "outcomes.parquet",
            "from_transactions": False,
            "window_days": 1,
            "late_days": 0,
        },
        "training": {"models": ["frequency"]},
        "consent": "everyone",
        "caps": {"cooldown_days": 0},
        "currency": "EUR",
        "channels": ["email", "sms"],
        "send_windows": {"day": "08:00-21:00"},
        "uplift": {"allocate": True},
        "holdout": 0.25,
        "exploration": 0.5,
        "allocation": {"temperature": 1},
        "campaigns": [c | {"stop_after_conversion": False} for c in (DINE, SHOP)],
    }
    Themecast(conf, spark).nightly(FIRST)
    write_conversions(Workspace(load_settings(conf), spark), folder / "outcomes.parquet")
    Themecast(conf | {"exploration": 0}, spark).nightly(LAST)
    return conf


@pytest.fixture
def workspace(conf, spark):
    return Workspace(load_settings(conf), spark)


def true_values(messages):
    return effects(messages) * messages["campaign"].map(VALUES)


def test_a_night_measures_what_the_messages_caused_from_outcomes_known_by_then(workspace):
    sent, rows = table(workspace, MESSAGES, as_of=FIRST), table(workspace, UPLIFT, as_of=LAST)
    rows = rows.fillna({"campaign": "all"}).set_index("campaign")

    assert rows["holdout"].to_dict() == {"all": "global", "dine": "global", "shop": "campaign"}
    for name, row in rows.iterrows():
        own = sent if name == "all" else sent[sent["campaign"] == name]
        assert row["messages"] == len(own)
        assert 0 < row["incremental_conversions_low"] < effects(own).sum()
        assert effects(own).sum() < row["incremental_conversions_high"]
        assert row["incremental_value_low"] < true_values(own).sum() < row["incremental_value_high"]
    converted = table(workspace, OUTCOMES, campaign="dine").dropna(subset="message_id")
    on_time = converted[converted["known_at"].dt.date < LAST]["message_id"].nunique()
    dine = rows.loc["dine"]
    assert (float(dine["cost"]), float(dine["rewards"])) == pytest.approx(
        (0.01 * dine["messages"], 0.1 * on_time)
    )
    assert dine["net_value_low"] == dine["incremental_value_low"] - dine["cost"] - dine["rewards"]


def test_the_better_offer_is_found_with_its_lead(workspace):
    rows = table(workspace, OFFER_RESULTS, as_of=LAST).set_index("offer")
    young = table(workspace, MESSAGES, as_of=FIRST, campaign="dine")["customer_id"].map(IS_YOUNG)
    summary = "\n".join(workspace.runs.latest("uplift").summary)

    assert rows["favoured"].to_dict() == {"bold": True, "meek": False}
    assert rows["lead_low"]["bold"] < -MEEK * young.mean() * 9.9 < rows["lead_high"]["bold"]
    assert re.search(r"bold earns most: it leads by [\d.]+ EUR", summary)


def test_once_a_model_beats_propensity_those_who_are_put_off_get_neither_campaign(workspace):
    curves = table(workspace, QINI_CURVES, as_of=LAST).set_index("ranking")
    before, after = (table(workspace, MESSAGES, as_of=day) for day in (FIRST, LAST))
    best_single = YOUNG * VALUES["dine"] * after["customer_id"].nunique()

    assert (curves.loc[["t_learner", "dr_learner"], "gain_low"] > 0).all()
    put_off = true_values(before) < 0
    assert put_off.mean() > 0.4
    assert (true_values(after) < 0).sum() == 0
    assert true_values(after).sum() > max(best_single, 2 * true_values(before).sum())
    assert table(workspace, DECISIONS, as_of=LAST)["uplifts"].notna().all()
    assert ", uplift -0." in repr(explain(workspace, LAST, before["customer_id"][put_off].min()))


def test_a_rerun_gives_the_same_tables_and_nights_refit_weekly(workspace):
    tables = (UPLIFT, OFFER_RESULTS, QINI_CURVES, UPLIFT_MODELS)
    before = [workspace.collect(each).to_pylist() for each in tables]

    workspace.spark.conf.set("spark.sql.shuffle.partitions", "3")
    try:
        uplift.uplift(workspace, LAST)
    finally:
        workspace.spark.conf.set("spark.sql.shuffle.partitions", "2")

    assert [workspace.collect(each).to_pylist() for each in tables] == before
    due = [uplift.is_due(workspace, FIRST + timedelta(n)) for n in (0, 1, 7, 8)]
    assert due == [False, False, False, True]
    assert not uplift.uplift(workspace, FIRST).changed


def test_without_the_conversions_of_the_unmessaged_no_gain_is_claimed(workspace, monkeypatch):
    decided, every = campaign_log(workspace, LAST), conversions(workspace, FIRST, LAST)
    monkeypatch.setattr(uplift.inputs, "conversions", lambda *_: every.dropna(subset="message_id"))
    spans = periods(decided, workspace.conf.outcomes, LAST)
    nobody_held = [replace(day, holdout=0, global_holdout=0) for day in decided]

    found = measure_all(workspace, decided, spans, LAST)
    without = measure_all(
        workspace, decided, periods(nobody_held, workspace.conf.outcomes, LAST), LAST
    )

    assert [fault["kind"] for fault in found.faults] == ["outcomes"] * 3
    assert all(row["warning"] and row["net_value_low"] <= 0 for row in found.uplift)
    assert not without.uplift and without.offer_results


def planned_value(conf, spark):
    """What the first day's messages would truly have added under these settings."""
    plain = Workspace(load_settings(conf | {"exploration": 0}), spark)
    with plain.tracking():
        sent = replay_day(plain, FIRST).messages.to_pandas()
    rewards = (USUAL + effects(sent)) * sent["reward_per_conversion"].astype(float)
    return (true_values(sent) - rewards - sent["cost"].astype(float)).sum()


def test_a_candidate_that_spares_the_old_should_be_switched_to(conf, spark):
    young = {"eligibility": f"age < {AGES.median()}", "stop_after_conversion": False}
    candidate = conf | {"campaigns": [DINE | young, SHOP | young], "quiet_hours": "22:00-07:00"}

    found = Themecast(conf, spark).evaluate_policy(candidate, LAST).details

    assert (found["verdict"], found["not_judged"]) == ("better", ["quiet_hours"])
    assert found["dr"]["low"] < planned_value(candidate, spark) < found["dr"]["high"]
    assert found["delivery"] is None


def test_a_candidate_with_the_better_channel_and_offer_should_be_switched_to(conf, spark):
    dine, shop = conf["campaigns"]
    candidate = conf | {"campaigns": [dine | {"offers": ["bold"]}, shop], "channels": ["email"]}
    truth = planned_value(candidate, spark) - planned_value(conf, spark)

    found = Themecast(conf, spark).evaluate_policy(candidate, LAST).details

    assert (found["verdict"], found["delivery"]["verdict"]) == ("better", "better")
    assert found["difference"]["low"] < truth < found["difference"]["high"]


@pytest.mark.thorough
def test_a_window_with_other_hours_was_never_tried(conf, spark):
    candidate = conf | {"send_windows": {"day": "08:00-10:00"}}

    found = Themecast(conf, spark).evaluate_policy(candidate, LAST).details

    assert found["verdict"] is None
    assert "100.0% of what the candidate's delivery does was never logged" in found["reasons"][0]


def test_a_candidate_is_refused_until_there_are_decisions_with_complete_outcomes(conf, spark):
    slow = conf | {"outcomes": conf["outcomes"] | {"late_days": 1}}

    with pytest.raises(ThemecastError, match="No day before"):
        Themecast(conf, spark).evaluate_policy(conf, FIRST)
    with pytest.raises(ThemecastError, match="they take 2 days"):
        Themecast(slow, spark).evaluate_policy(conf, LAST)


def test_other_readers_see_the_rows_that_spark_sees(conf, spark):
    assert_other_readers_agree(spark, conf["workspace"], "uplift")


@pytest.mark.thorough
def test_days_under_a_former_name_judge_a_candidate_as_they_did_before(conf, spark):
    def judged(dine, shop):
        candidate = conf | {"campaigns": [dine | {"eligibility": f"age < {AGES.median()}"}, shop]}
        current = Themecast(conf | {"campaigns": [dine, shop]}, spark)
        return current.evaluate_policy(candidate, LAST).details

    dine, shop = conf["campaigns"]
    renamed = (c | {"name": f"{c['name']} 2", "formerly": c["name"]} for c in (dine, shop))
    before, after = judged(dine, shop), judged(*renamed)

    assert after["verdict"] == before["verdict"] == "better"
    assert after["difference"] == pytest.approx(before["difference"])
