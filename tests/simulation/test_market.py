from dataclasses import replace
from datetime import UTC, datetime, time, timedelta

import numpy as np
import pyarrow as pa
import pytest

from themecast.errors import ThemecastError
from themecast.simulation import Bank, transactions
from themecast.simulation.market import Market

BANK = Bank(customers=6_000, days=20, rows_per_customer=20)
DAY, WEEK = BANK.end, timedelta(7)


@pytest.fixture(scope="module")
def untouched():
    return Market(BANK, ["Groceries", "Fuel"], days=70)


def to_everyone(market, day=DAY, channel="email", hour=19, theme="Groceries"):
    same = {
        "campaign": theme,
        "theme": theme,
        "channel": channel,
        "send_at": datetime.combine(day, time(hour), UTC),
        "placement": "home",
        "position": 1,
    }
    ids = market.people["customer_id"]
    return pa.table({"customer_id": ids} | {k: [value] * len(ids) for k, value in same.items()})


def test_the_stated_effects_are_what_happens_to_each_segment(untouched):
    market = untouched.afresh()

    effects = market.send(DAY, to_everyone(market))

    before, after = (m.bought(DAY, DAY + WEEK)[:, 0].astype(int) for m in (untouched, market))
    segments = np.array(market.people["segment"].to_pylist())
    for segment, sign in {"urban": 1, "trader": 0, "retired": -1}.items():
        theirs = segments == segment
        assert (after - before)[theirs].mean() == pytest.approx(effects[theirs].mean(), abs=0.02)
        assert np.sign(effects[theirs].sum()) == sign
    assert (effects[before == 1] <= 0).all()  # sure things


def test_without_messages_the_export_is_the_banks_and_with_them_it_changes(untouched):
    market, rows = untouched.afresh(), transactions(BANK, None, DAY, DAY + WEEK)
    market.send(DAY, to_everyone(market))

    changed = market.transactions(DAY, DAY + WEEK)

    assert untouched.transactions(DAY, DAY + WEEK).equals(rows)
    assert len(changed) - len(rows) == len(market.purchases) - len(untouched.purchases) > 0
    assert len(changed["transaction_id"].unique()) == len(changed)


def test_other_messages_tire_customers_and_the_best_hour_drifts(untouched):
    def gain(day, hour, after=()):
        market = untouched.afresh()
        for earlier in after:
            market.send(earlier, to_everyone(market, earlier, theme="Fuel"))
        return market.send(day, to_everyone(market, day, hour=hour)).clip(0).sum()

    later, late = DAY + WEEK, DAY + timedelta(60)
    assert gain(later, 19, after=[DAY]) == pytest.approx(0.85 * gain(later, 19))
    assert gain(DAY, 19) > 1.3 * gain(DAY, 14)
    assert gain(late, 14) > 1.3 * gain(late, 19)


def test_email_is_slower_than_push_and_both_meet_the_same_luck(untouched):
    caused = {}
    for channel in ("email", "push"):
        market = untouched.afresh()
        market.send(DAY, to_everyone(market, channel=channel))
        caused[channel] = market.purchases[market.purchases["row"] < 0]

    assert caused["email"]["time"].mean() - caused["push"]["time"].mean() > 86_400
    assert set(caused["push"]["who"]) < set(caused["email"]["who"])


def test_a_theme_that_is_not_simulated_is_refused():
    with pytest.raises(ThemecastError, match="Did you mean 'Hotels'"):
        Market(replace(BANK, customers=5), ["Hotles"], 1)
