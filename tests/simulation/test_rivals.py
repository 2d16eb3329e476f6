from collections import Counter
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise, product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.simulation.comparison import Comparison
from themecast.simulation.rivals import Expert, Oracle
from themecast.simulation.worlds import WORLDS

MARKET, USUAL = WORLDS["usual"].build(400, 0, 12)
DAY, GROCERIES = MARKET.bank.end, MARKET.themes.index("Groceries")
SHOP = {"name": "shop", "theme": "Groceries", "value": 2, "quota": 20}


def entered(side, market=MARKET, **changes):
    conf = load_settings(USUAL | {"holdout": 0} | changes)
    return side(market, conf, load_campaigns(conf))


def sent_by(rival, days):
    rows, play = [], rival.play

    def recorded(day, messages):
        rows.extend(row | {"night": (day - DAY).days} for row in messages.to_pylist())
        play(day, messages)

    rival.play = recorded
    rival.run(days)
    return rows


def to_everyone(market, channel="email", hour=19, placement="home", offer="shop"):
    same = {
        "campaign": "shop",
        "offer": offer,
        "theme": "Groceries",
        "channel": channel,
        "send_at": datetime.combine(DAY, time(hour), UTC),
        "placement": placement,
        "position": 1,
    }
    ids = market.people["customer_id"]
    return pa.table({"customer_id": ids} | {k: [value] * len(ids) for k, value in same.items()})


def test_the_expert_sends_to_the_top_scores_by_email_in_the_evening_at_the_top_of_home():
    sent = sent_by(entered(Expert, campaigns=[SHOP]), 1)

    top = np.argsort(-MARKET.scores(DAY)[:, GROCERIES])[:20]
    assert {int(row["customer_id"]) - 1 for row in sent} == set(top)
    ways = {(r["channel"], r["send_at"].time(), r["placement"], r["position"]) for r in sent}
    assert ways == {("email", time(19), "home", 1)}


def test_the_expert_skips_what_would_not_pay_even_if_it_caused_the_conversion():
    dear = SHOP | {"quota": 400, "reward": 1, "cost": 0.6}

    sent = sent_by(entered(Expert, campaigns=[dear]), 1)

    assert 0 < len(sent) == (MARKET.scores(DAY)[:, GROCERIES] * (2 - 1) > 0.6).sum() < 400


@pytest.mark.parametrize("side", [Expert, Oracle])
@settings(max_examples=8, derandomize=True, deadline=None)
@given(per_day=st.integers(0, 3), per_week=st.integers(1, 5), cooldown=st.integers(0, 8))
def test_the_rivals_keep_the_caps_the_cool_down_and_the_quotas(side, per_day, per_week, cooldown):
    caps = {"per_day": per_day, "per_week": per_week, "cooldown_days": cooldown}

    sent = sent_by(entered(side, caps=caps), 10)

    def most(*columns, rows=sent):
        return max(Counter(tuple(r[c] for c in columns) for r in rows).values(), default=0)

    assert most("night", "campaign") == 10 * bool(per_day)
    assert most("night", "customer_id") <= per_day
    assert most("night", "customer_id", "placement", "position") <= 1
    for first in range(4):
        week = [row for row in sent if first <= row["night"] < first + 7]
        assert most("customer_id", rows=week) <= per_week
    ordered = sorted((row["customer_id"], row["campaign"], row["night"]) for row in sent)
    assert all(a[:2] != b[:2] or b[2] - a[2] > cooldown for a, b in pairwise(ordered))


def test_the_rivals_hold_out_the_same_share_and_the_same_customers():
    expert, oracle = (
        {row["customer_id"] for row in sent_by(rival, 9)}
        for rival in (
            entered(side, holdout=0.3, campaigns=[SHOP | {"quota": None}])
            for side in (Expert, Oracle)
        )
    )

    assert len(expert) / 400 == pytest.approx(0.7, abs=0.06)
    assert oracle and oracle < expert


def test_the_oracle_gives_each_customer_the_arm_that_does_most_when_every_arm_is_tried():
    market, _ = WORLDS["channels"].build(400, 0, 1)
    windows = {"morning": "09:00-11:00", "afternoon": "13:00-15:00", "evening": "18:00-20:00"}
    arms = list(product(["email", "push", "sms"], [10, 14, 19], ["home", "offers", "account"]))
    tried = np.array([market.afresh().send(DAY, to_everyone(market, *arm)) for arm in arms])

    sent = sent_by(entered(Oracle, market, campaigns=[SHOP], send_windows=windows), 1)

    would_buy = market.bought(DAY, DAY + timedelta(7))[:, GROCERIES]
    chosen = {int(r["customer_id"]) - 1: r for r in sent}
    seen = [(who, row) for who, row in chosen.items() if not would_buy[who]]
    assert len(seen) > 10 and len({row["channel"] for row in sent}) > 1
    for who, row in seen:
        arm = arms.index((row["channel"], row["send_at"].hour, row["placement"]))
        assert tried[arm, who] == pytest.approx(tried[:, who].max(), abs=0.01)


def test_costs_are_paid_for_every_message_and_rewards_to_sure_things_too():
    offers = [{"name": "plain"}, {"name": "cash", "cost": 0.02, "reward": 0.5}]
    channels = {"email": {"cost": 0.01}, "sms": {"cost": 1}}
    comparison = entered(Comparison, campaigns=[SHOP | {"offers": offers}], channels=channels)
    messages, twin = to_everyone(MARKET, hour=0, offer="cash"), MARKET.afresh()

    comparison.play(DAY, messages)

    added = 2 * twin.send(DAY, messages).sum()
    buyers = twin.bought(DAY, DAY + timedelta(7))[:, GROCERIES].sum()
    assert buyers > added
    assert comparison.earned == pytest.approx(added - 400 * 0.03 - 0.5 * buyers)


def test_the_rivals_fill_their_quotas_though_the_policy_sends_nothing():
    comparison = entered(Comparison, campaigns=[SHOP])

    for night in range(3):
        comparison.play(DAY + timedelta(night), to_everyone(MARKET)[:0])

    assert (comparison.messages, comparison.earned) == (0, 0)
    assert comparison.expert.messages == comparison.oracle.messages == 60
    assert comparison.oracle.earned > comparison.expert.earned
    assert comparison.expert.earned == entered(Expert, campaigns=[SHOP]).run(3).earned


@pytest.mark.parametrize(
    "about",
    [
        {"theme": ["Hotels", "Fuel"]},
        {"merchant": "ACME"},
        {"theme": "Opera"},
        {},
        {"theme": "Fuel", "value": "2%"},
    ],
)
def test_a_campaign_to_which_nobody_would_respond_is_refused(about):
    with pytest.raises(ThemecastError, match="'other' cannot be simulated"):
        entered(Comparison, campaigns=[SHOP, {"name": "other", "value": 1} | about])
