"""Past campaigns as a head start, and what is kept out of the evidence, on real nights."""

from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest

from tests.readers import assert_other_readers_agree
from themecast import Themecast, simulation
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.steps.learning.learn_trials import read_trials
from themecast.tables.decisions import MESSAGES
from themecast.tables.learning import PAST_SENDS
from themecast.workspace import Workspace

BANK = simulation.Bank(customers=2_000, days=90, rows_per_customer=14)
THEN, DAY = BANK.end - timedelta(40), BANK.end - timedelta(1)
PEOPLE = simulation.customers(BANK).select(["customer_id", "region"]).to_pandas()
IS_KEEN = PEOPLE["region"] == "north"


@pytest.fixture(scope="module")
def bank(spark, tmp_path_factory):
    """A past campaign made half of the keen buy. Another went to hand-picked buyers."""
    folder, random = tmp_path_factory.mktemp("past"), np.random.default_rng(0)
    sent = random.random(len(PEOPLE)) < 0.6
    cards = simulation.transactions(BANK).to_pandas()
    moved = PEOPLE["customer_id"][sent & IS_KEEN & (random.random(len(PEOPLE)) < 0.5)]
    when = pd.Timestamp(THEN + timedelta(2), tz="UTC")
    caused = pd.DataFrame({"customer_id": moved, "transaction_id": "m" + moved})
    caused = caused.assign(timestamp=when, known_at=when, amount=80.0, category="7011")
    pd.concat([cards, caused]).to_parquet(folder / "cards.parquet")
    PEOPLE.to_csv(folder / "customers.csv", index=False)
    past = PEOPLE[["customer_id"]].assign(Date=f"{THEN:%d %b %Y}")
    pd.concat(
        [
            past.assign(Campaign="Spring stay", Group=np.where(sent, "Sent", "Kontrolle")),
            past.assign(Campaign="picked", Group=np.where(IS_KEEN, "control", "sent")),
            past.assign(Campaign="blast", Group="sent"),
        ]
    ).to_csv(folder / "past.csv", sep=";", index=False)
    conf = {
        "workspace": folder / "workspace",
        "transactions": folder / "cards.parquet",
        "customers": folder / "customers.csv",
        "training": {"models": ["frequency"]},
        "report": {"nightly": False},
        "consent": "everyone",
        "exploration": 0,
        "past_campaigns": {
            "path": folder / "past.csv",
            "randomised": ["spring stay", "blast"],
            "groups": {"Kontrolle": False},
        },
        "campaigns": [
            {"name": "stay", "formerly": "spring-stay", "theme": "Hotels", "value": 9, "quota": 200}
        ],
    }
    return conf, Themecast(conf, spark).nightly(DAY), set(moved)


def test_the_first_night_already_goes_to_those_whom_a_past_experiment_moved(bank, spark):
    conf, night, moved = bank
    workspace = Workspace(load_settings(conf), spark)

    messages, past = (workspace.collect(table).to_pandas() for table in (MESSAGES, PAST_SENDS))

    assert messages["customer_id"].isin(PEOPLE["customer_id"][IS_KEEN]).mean() > 0.95
    assert messages["uplift"].mean() == pytest.approx(0.48, abs=0.12)
    assert past["converted"][past["customer_id"].isin(moved)].all()
    assert "incremental and measured" in str(night)
    assert_other_readers_agree(spark, conf["workspace"], "past_campaigns")


def test_what_was_not_randomised_or_had_no_holdout_is_named_and_proves_nothing(bank, spark):
    conf, night, _ = bank

    kept = Workspace(load_settings(conf), spark).collect(PAST_SENDS)["campaign"]

    assert set(kept.to_pylist()) == {"Spring stay"}
    assert "not randomised, which proves no effect: 'picked'" in str(night)
    assert "a held-out group: 'blast'" in str(night)
    assert not Themecast(conf, spark).learn(DAY).changed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": {}}, r"past\.csv.*past_campaigns\.groups"),
        ({"randomised": "sping stay"}, "Did you mean"),
    ],
)
def test_an_unknown_word_or_campaign_is_refused(bank, spark, change, message):
    conf = bank[0] | {"past_campaigns": bank[0]["past_campaigns"] | change}

    with pytest.raises(ThemecastError, match=message):
        Themecast(conf, spark).learn(DAY)


def test_messages_that_were_withheld_or_bounced_are_no_trials(bank, spark, tmp_path):
    conf = bank[0] | {"suppression": tmp_path / "stop.csv", "outcomes": tmp_path / "events.csv"}
    workspace = Workspace(load_settings(conf), spark)
    receivers = workspace.collect(MESSAGES).to_pandas()[["customer_id", "campaign"]]
    receivers[:10][["customer_id"]].to_csv(tmp_path / "stop.csv", index=False)
    events = receivers[10:40].assign(kind=["bounce"] * 20 + ["click"] * 10)
    events.assign(timestamp=datetime.combine(DAY, time(23))).to_csv(
        tmp_path / "events.csv", index=False
    )
    cast = Themecast(conf, spark)

    cast.deliver(DAY, out=tmp_path / "out")
    cast.learn(DAY + timedelta(1))

    trials = read_trials(workspace, DAY + timedelta(1), 30, 10_000)
    assert trials["sent"].sum() == 170 and (trials["clicked"] == 0).sum() == 10
    assert len(read_trials(workspace, DAY + timedelta(1), 30, 50)) <= 50
