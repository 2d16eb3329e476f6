"""Costs, rewards, offers and the budgets that cover them."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from tests.allocation.world import (
    DAY,
    by_customer,
    campaign,
    facts,
    night,
    random_night,
    reasons,
    rulebook,
    sent,
)
from themecast.allocation.night import plan_night
from themecast.allocation.records import record
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.screening import screen
from themecast.allocation.solver.problem import InMemory
from themecast.allocation.spark.planning import plan_here
from themecast.allocation.summary import campaign_rows, summary_lines
from themecast.config.campaigns import Offer

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COSTS = {"email": {"cost": 0.01}, "push": {"cost": 0.03}, "sms": {"cost": 0.1}}
BY_EFFECT = {"uplift": {}}


def spend(messages, name="a"):
    return sum(m["cost"] + m["reward"] for m in messages.to_pylist() if m["campaign"] == name)


def test_a_message_is_worth_what_it_adds_less_its_cost_and_every_conversions_reward():
    offers = ["plain", {"name": "five", "cost": 0.2, "reward": 0.5}]
    book = rulebook(
        [campaign("a", value=100, cost=0.1, offers=offers)], channels=COSTS, **BY_EFFECT
    )

    messages = night(book, np.linspace(0.05, 0.5, 300)).messages.to_pylist()

    assert {m["offer"] for m in messages} == {"plain", "five"}
    for m in messages:
        cost, reward = {"plain": (0.1, 0), "five": (0.2, 0.5)}[m["offer"]]
        cost += COSTS[m["channel"]]["cost"]
        value = m["uplift"] * (100 - reward) - m["base_chance"] * reward - cost
        found = [float(m[n]) for n in ("cost", "reward_per_conversion", "reward", "expected_value")]
        paid = (m["base_chance"] + m["uplift"]) * reward
        assert found == pytest.approx([cost, reward, paid, value], abs=1e-5)


def test_a_sure_thing_is_not_paid_a_reward():
    def reason(reward):
        return reasons(night(rulebook([campaign("a", reward=reward)], **BY_EFFECT), [0.95]))[0][0]

    assert (reason(0), reason(2)) == (Reason.SENT, Reason.BELOW_COST)


def test_a_dear_channel_is_used_only_for_those_who_are_worth_it():
    book = rulebook([campaign("a", value=1)], channels=COSTS)

    planned = night(book, [0.05, 0.05, 0.2], consent={0: 0b001, 1: 0b100, 2: 0b100})

    assert by_customer(planned, "channels") == [["email"], [], ["sms"]]
    assert by_customer(planned, "expected_values") == [
        pytest.approx([v]) for v in (0.04, -0.05, 0.1)
    ]


def test_a_campaign_that_seems_to_lose_money_is_tried_on_a_few_with_what_others_leave():
    campaigns = [campaign("a", cost=4), campaign("b")]

    def messages(per_day):
        book = rulebook(campaigns, caps={"per_day": per_day}, **BY_EFFECT)
        return night(book, [[0.1, 0.1]] * 1_000).messages.to_pylist()

    tried = [m for m in messages(2) if m["campaign"] == "a"]
    assert 50 < len(tried) < 150
    assert all(m["on_trial"] and m["expected_value"] < 0 for m in tried)
    assert {m["campaign"] for m in messages(1)} == {"b"}


def most_value(scores, consent, rules):
    """The linear relaxation, with a variable per customer, campaign and channel, and a cap of 1."""
    who, what, how = np.nonzero(np.broadcast_to(consent[:, None], (*scores.shape, 3)))
    values, rewards = (np.array([c.get(n, 0) for c in rules])[what] for n in ("value", "reward"))
    spends = np.array([c["cost"] for c in COSTS.values()])[how] + scores[who, what] * rewards
    rows = [sparse.csr_matrix((np.ones(len(who)), (who, np.arange(len(who)))))]
    limits = [1] * rows[0].shape[0]
    for at, its in enumerate(rules):
        for name, uses in (("budget", spends), ("quota", 1.0)):
            if name in its:
                rows.append(sparse.csr_matrix((what == at) * uses))
                limits.append(its[name])
    return -linprog(spends - scores[who, what] * values, sparse.vstack(rows), limits).fun


@pytest.mark.parametrize("alike", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_budgets_come_near_the_optimum_of_a_linear_programme(seed, alike):
    random = np.random.default_rng(seed)
    scores = np.full((600, 3), 0.3) if alike else random.random((600, 3)) ** 2
    consent = random.choice([0b001, 0b010, 0b100], 600)
    rules = [
        campaign("a", value=3, budget=int(random.integers(2, 9)), end=DAY),
        campaign("b", value=4, reward=1, budget=int(random.integers(20, 60)), quota=150, end=DAY),
        campaign("c", value=2, quota=100),
    ]
    book = rulebook(rules, channels=COSTS, caps={"per_day": 1})

    planned = night(book, scores, consent=dict(enumerate(consent)))

    best = most_value(scores, consent[:, None] == [1, 2, 4], rules)
    assert 0.985 * best < planned.totals.values.sum() < best + 1e-3
    assert best - 1e-3 < planned.night.bound < 1.01 * best
    assert all(spend(planned.messages, c["name"]) <= c["budget"] for c in rules[:2])


@pytest.mark.parametrize("budget", [3, 30])
def test_a_budget_is_nearly_all_used_under_the_default_settings(budget):
    offers = ["plain", {"name": "gift", "cost": 0.05, "reward": 0.5}]
    rules = campaign("a", value=60, offers=offers, budget=budget, end=DAY)
    book = rulebook([rules], channels=COSTS, holdout=0.05, exploration=0.1, **BY_EFFECT)
    random = np.random.default_rng(0)

    planned = night(
        book, random.random(3_000) / 2, consent=dict(enumerate(random.integers(1, 8, 3_000)))
    )

    assert 0.9 * budget < spend(planned.messages) <= budget
    assert len(set(planned.messages["channel"].to_pylist())) > 1
    [row] = campaign_rows(planned.night, planned.totals, "test", [])
    assert (row["limited_by"], row["spend"]) == ("budget", spend(planned.messages))


def test_a_budget_holds_over_many_blocks_and_a_sampled_price():
    rules = campaign("a", value=3, reward=0.5, budget=40, end=DAY)
    book = rulebook([rules], channels=COSTS, exploration=0.1, allocation={"core_size": 1_000})
    random = np.random.default_rng(1)
    table = facts(book, random.random(6_000), consent=dict(enumerate(random.integers(1, 8, 6_000))))
    parts = [Facts(table.slice(start, 500), book) for start in range(0, 6_000, 500)]

    screenings = [screen(part, number) for number, part in enumerate(parts)]

    planned = plan_night(InMemory([screening.block for screening in screenings]), book)

    messages = [
        record(*both, planned, "test").messages for both in zip(parts, screenings, strict=True)
    ]
    assert 36 < sum(map(spend, messages)) <= 40
    assert sum(map(len, messages)) == planned.sent.sum()


@given(st.integers(0, 10**6), st.integers(1, 60), st.sampled_from([0, 0.1, 1]), st.booleans())
def test_with_every_rule_no_budget_is_overspent(seed, customers, share, by_effect):
    book, table = random_night(seed, customers, exploration=share, **BY_EFFECT if by_effect else {})
    random = np.random.default_rng(seed)

    def amount(most):
        return Decimal(int(random.integers(0, 100 * most))) / 100

    def with_money(old):
        offers = tuple(Offer(name=n, cost=amount(0.5), reward=amount(1)) for n in "xy"[: seed % 3])
        money = {"offers": offers, "budget": amount(customers / 4), "end": DAY + timedelta(1)}
        return old.model_copy(update=money)

    channels = {
        n: c.model_copy(update={"cost": amount(0.3)}) for n, c in book.conf.channels.items()
    }
    book = replace(
        book,
        conf=book.conf.model_copy(update={"channels": channels}),
        campaigns=tuple(map(with_money, book.campaigns)),
    )

    planned = plan_here(table, book, "test")  # raises unless it passes the audit

    assert len(planned.messages) == planned.night.sent.sum()
    for rules in book.campaigns:
        left = max(rules.budget - book.spent.get(rules.name, 0), 0)
        assert spend(planned.messages, rules.name) <= left / 2
    assert summary_lines(campaign_rows(planned.night, planned.totals, "test", []))


def test_a_minimum_is_met_with_cheap_messages_where_the_best_ones_would_break_the_budget():
    book = rulebook([campaign("a", value=1, minimum=40, budget=1, end=DAY)], channels=COSTS)

    planned = night(
        book, [0.9] * 50 + [0.02] * 50, consent={n: 4 if n < 50 else 1 for n in range(100)}
    )

    assert planned.totals.by_campaign["a"] >= 40
    assert spend(planned.messages) <= 1


def test_a_mandatory_message_reaches_as_many_as_its_budget_allows():
    notice = {"name": "a", "mandatory": True, "budget": 1, "end": DAY}
    book = rulebook([notice], channels=COSTS)

    planned = night(book, np.zeros((100, 0)), consent=dict.fromkeys(range(50), 0b100))

    assert (len(planned.messages), planned.totals.by_channel["sms"]) == (55, 5)


def test_a_budget_is_paced_over_its_own_weekdays():
    paced = campaign("a", cost=1, budget=12, weekdays="Mon, Fri", end=DAY + timedelta(7))

    assert night(rulebook([paced]), [0.5] * 20).totals.by_campaign == {"a": 4}


def test_every_amount_in_the_summary_has_its_currency():
    rules = [campaign("a", quota=1, reward=2, cost=0.5), campaign("b", cost=1, budget=1, end=DAY)]
    planned = night(rulebook(rules, currency="EUR"), [[0.5, 0.5], [0.25, 0.25]])

    lines = summary_lines(campaign_rows(planned.night, planned.totals, "test", []))

    assert lines[1] == "Expected value 7.50 EUR; gap 0.000% to a proven bound of 7.50 EUR"
    assert lines[3:] == [
        "a: 1 sent for 1.50 EUR, of which 1.00 EUR in expected rewards; one more is worth 1.50 EUR",
        "b: 1 sent for 1.00 EUR; one more EUR of budget is worth 1.50 EUR",
    ]


def test_a_renamed_campaign_keeps_its_past_its_holdout_and_its_message_ids():
    past = {
        "history": {0: [sent("old", -2)]},
        "converted": {1: ["old"]},
        "suppressed": {2: ["OLD"]},
    }

    before, after = (
        night(rulebook([campaign(name, theme="T", holdout=0.3, **rules)]), [0.5] * 60, **past)
        for name, rules in (("old", {}), ("new", {"formerly": "old"}))
    )

    assert reasons(after)[:3] == [[Reason.COOLDOWN], [Reason.CONVERTED], [Reason.SUPPRESSION]]
    assert reasons(after) == reasons(before)
    columns = ["message_id", "channel", "send_at"]
    assert after.messages.select(columns) == before.messages.select(columns)
