from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.simulation.account import Account
from themecast.simulation.worlds import WORLDS
from themecast.steps.simulate import simulate

WEEK = timedelta(7)


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    random, size = np.random.default_rng(0), 60_000
    rows = {
        "customer_id": [f"c{who}" for who in (3_000 * random.random(size) ** 2).astype(int)],
        "date": [date(2020, 1, 1) + timedelta(int(day)) for day in random.integers(300, size=size)],
        "amount": random.uniform(5, 60, size),
        "theme": random.choice(["Tea", "Ink", "OTHER"], size, p=[0.4, 0.1, 0.5]),
    }
    path = tmp_path_factory.mktemp("histories") / "cards.parquet"
    pd.DataFrame(rows).to_parquet(path)
    return path


def to_everyone(market, campaign, channel="email", hour=10, offer="large-cashback"):
    same = {
        "campaign": campaign["name"],
        "offer": offer,
        "theme": campaign["theme"],
        "channel": channel,
        "send_at": datetime.combine(market.bank.end, time(hour), UTC),
        "placement": "home",
        "position": 1,
    }
    ids = market.people["customer_id"]
    return pa.table({"customer_id": ids} | {k: [value] * len(ids) for k, value in same.items()})


@pytest.mark.parametrize("name", ["habit", "channels", "rewards"])
def test_the_stated_effects_are_what_happens(name, histories):
    untouched, settings = WORLDS[name].build(3_000, 0, 1, histories)
    market, day, campaign = untouched.afresh(), untouched.bank.end, settings["campaigns"][-1]

    effects = market.send(day, to_everyone(market, campaign, "sms"))

    before, after = (m.bought(day, day + WEEK)[:, -1].sum() for m in (untouched, market))
    assert effects.sum() > 30
    assert after - before == pytest.approx(effects.sum(), abs=3 * np.abs(effects).sum() ** 0.5)


def test_in_the_habit_world_a_message_does_more_for_regulars(histories):
    market, settings = WORLDS["habit"].build(3_000, 0, 1, histories)
    day = market.bank.end
    bought = market.counts(day - timedelta(90), day)[:, 0]

    effects = market.send(day, to_everyone(market, settings["campaigns"][0]))

    regulars, strangers = (effects[who & (effects > 0)].mean() for who in (bought > 3, bought == 0))
    assert market.themes == ["Tea", "Ink"]
    assert regulars > 5 * strangers


def test_real_histories_are_exported_as_given_and_attributes_know_only_the_past(histories):
    market, _ = WORLDS["habit"].build(500, 1, 1, histories)
    bank, ids = market.bank, market.people["customer_id"].to_pylist()

    exported = market.transactions(bank.start, bank.end).to_pandas()

    rows = pd.read_parquet(histories)
    rows = rows[rows["customer_id"].isin(ids) & (rows["date"] >= bank.start)]
    past = rows[rows["date"] < bank.end]
    assert len(ids) == 500
    assert list(exported["timestamp"].dt.date) == list(past["date"])
    assert list(exported["amount"]) == list(past["amount"])
    monthly = past["customer_id"].value_counts()[ids] / 6
    np.testing.assert_allclose(market.people["purchases_a_month"], monthly, atol=0.01)


def test_in_the_channels_world_the_young_see_push_and_the_old_see_sms():
    market, settings = WORLDS["channels"].build(1_000, 0, 1)
    age, hotels = market.people["age"].to_numpy(), settings["campaigns"][0]

    push, sms = (
        market.afresh().send(market.bank.end, to_everyone(market, hotels, channel))
        for channel in ("push", "sms")
    )

    assert push[age < 25].mean() > 2 * sms[age < 25].mean()
    assert sms[age > 65].mean() > 2 * push[age > 65].mean()


def test_in_the_rewards_world_cashback_to_top_scores_pays_on_hotels_and_not_on_groceries():
    market, settings = WORLDS["rewards"].build(1_000, 0, 1)
    conf, earned = load_settings(settings), {}

    for campaign, scores in zip(
        settings["campaigns"], market.scores(market.bank.end).T, strict=True
    ):
        account = Account(market, conf, load_campaigns(conf))
        account.play(market.bank.end, to_everyone(market, campaign).take(np.argsort(-scores)[:200]))
        earned[campaign["theme"]] = account.earned

    assert earned["Hotels"] > 0 > earned["Groceries"]


def test_what_a_world_cannot_run_on_is_refused_before_anything_is_written(tmp_path, histories):
    rows = pd.read_parquet(histories)
    files = {
        "at least 247 days": rows[rows["date"] < date(2020, 6, 1)],
        "Cannot read the histories.*theme": rows.drop(columns="theme"),
        "1 of its 60,000 rows": rows.assign(amount=rows["amount"].mask(rows.index == 5, -1)),
    }
    cases = {
        "Did you mean 'habit'": {"world": "habits"},
        "Give --histories": {"world": "habit"},
        "Leave out --histories": {"histories": histories},
        "Cannot read the histories": {"world": "habit", "histories": tmp_path / "none.parquet"},
        "Lower --days by": {"world": "habit", "histories": histories, "days": 200},
    }
    for at, (message, unfit) in enumerate(files.items()):
        unfit.to_parquet(tmp_path / f"{at}.parquet")
        cases[message] = {"world": "habit", "histories": tmp_path / f"{at}.parquet"}

    for message, arguments in cases.items():
        with pytest.raises(ThemecastError, match=message):
            simulate(tmp_path / "runs", **{"days": 2, "customers": 200} | arguments)

    assert not (tmp_path / "runs").exists()
