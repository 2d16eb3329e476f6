from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.allocation.reference import best_value, urgency
from tests.allocation.world import (
    DAY,
    bundles,
    campaign,
    night,
    random_night,
    reasons,
    rulebook,
    sent,
)
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.solver.search import solve
from themecast.allocation.spark.planning import plan_here
from themecast.allocation.summary import campaign_rows, summary_lines

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SEEDS = st.integers(0, 10**6)


def paused_in(planned):
    return {
        name
        for name, short in zip(planned.night.book.names, planned.night.shortfalls, strict=True)
        if short
    }


def rows_of(planned):
    return campaign_rows(planned.night, planned.totals, "test", [])


@settings(max_examples=100)
@given(SEEDS, st.integers(1, 14))
def test_with_every_rule_the_plan_matches_a_plain_cp_sat_model(seed, customers):
    book, facts = random_night(seed, customers)

    planned = plan_here(facts, book, "test")

    paused, messages = paused_in(planned), planned.messages.to_pylist()
    value = sum(float(m["expected_value"]) for m in messages if not m["mandatory"])
    assert value == pytest.approx(best_value(book, facts, planned, paused), abs=1e-4)
    assert value - 1e-4 <= planned.night.optimum.bound <= value + 1e-4
    check_mandatory(book, facts, planned)
    for stopped in (c for c in book.campaigns if c.name in paused and not c.mandatory):
        assert best_value(book, facts, planned, paused - {stopped.name}) is None


def check_mandatory(book, facts, planned):
    paused, messages = paused_in(planned), planned.messages.to_pylist()
    weights = [urgency(book, facts, m["campaign"]) for m in messages if m["mandatory"]]
    assert sum(weights) == best_value(book, facts, planned, paused, mandatory=True)
    for name in (c.name for c in book.campaigns if c.name in paused and c.mandatory):
        unpaused = best_value(book, facts, planned, paused - {name}, mandatory=True)
        higher = sum(weight for weight in weights if weight > urgency(book, facts, name))
        assert unpaused is None or unpaused < higher


@given(SEEDS, st.integers(1, 10))
def test_mandatory_campaigns_get_the_most_messages_in_order_of_priority(seed, customers):
    book, facts = random_night(seed, customers)
    every = tuple(c.model_copy(update={"mandatory": True, "holdout": 0}) for c in book.campaigns)
    book = replace(book, campaigns=every)

    check_mandatory(book, facts, plan_here(facts, book, "test"))


@given(SEEDS, st.sampled_from([0.1, 0.5, 1.0]))
def test_exploration_keeps_every_rule_and_pauses_no_further_campaign(seed, share):
    book, facts = random_night(seed, 30, exploration=share)
    without = replace(book, conf=book.conf.model_copy(update={"exploration": 0}))

    planned = plan_here(facts, book, "test")  # raises unless it passes the audit

    assert paused_in(planned) == paused_in(plan_here(facts, without, "test"))
    assert all(0 < chance <= 1 for chance in planned.decisions["propensity"].to_pylist())
    assert not planned.totals.reasons[:, Reason.NOT_REACHED].any()


@pytest.mark.parametrize("seed", range(6))
def test_prices_and_a_small_core_come_within_a_thousandth_of_the_whole_solve(seed):
    book, facts = random_night(seed, 500)
    small = book.conf.allocation.model_copy(update={"core_size": 400})

    whole = plan_here(facts, book, "test").night
    priced = plan_here(
        facts, replace(book, conf=book.conf.model_copy(update={"allocation": small})), "test"
    ).night

    assert list(priced.shortfalls > 0) == list(whole.shortfalls > 0)
    assert priced.optimum.value == pytest.approx(whole.optimum.value, rel=1e-3)


def test_the_order_of_the_rows_changes_nothing():
    book, facts = random_night(3, 200, exploration=0.3)

    first = plan_here(facts, book, "test")
    second = plan_here(facts.take(np.random.default_rng(0).permutation(200)), book, "test")

    assert first.messages.equals(second.messages)
    assert first.decisions.equals(second.decisions)


def test_a_campaign_short_of_its_minimum_is_paused_and_named_and_the_others_go_out():
    book = rulebook([campaign("a", minimum=5), campaign("b")])

    planned = night(book, [[0.5, 0.5]] * 3 + [[0, 0.5]] * 3)

    assert bundles(planned) == [["b"]] * 6
    assert [row[0] for row in reasons(planned)] == [Reason.PAUSED] * 3 + [Reason.BELOW_COST] * 3
    assert "a: PAUSED tonight, 2 short of its minimum of 5" in summary_lines(rows_of(planned))


def test_of_two_minimums_that_do_not_both_fit_the_less_valuable_is_paused():
    campaigns = [campaign("a", minimum=4), campaign("b", minimum=4, value=20)]

    planned = night(rulebook(campaigns, caps={"per_day": 1}), [[0.5, 0.5]] * 6)

    assert list(planned.night.shortfalls) == [2, 0]
    assert bundles(planned) == [["b"]] * 6


def test_a_minimum_that_needs_everyone_is_met_even_when_everyone_is_explored():
    book = rulebook([campaign("a", minimum=8), campaign("b", value=50)], exploration=1)

    assert all("a" in bundle for bundle in bundles(night(book, [[0.1, 0.9]] * 8)))


def test_mandatory_messages_use_up_the_cap_first_and_reach_holdouts():
    notice = {"name": "notice", "mandatory": True, "cost": 1}
    campaigns = [campaign("a"), campaign("b", value=20), notice]

    assert bundles(night(rulebook(campaigns), [[0.5, 0.5]])) == [["b", "notice"]]
    assert bundles(night(rulebook(campaigns, holdout=1), [[0.5, 0.5]])) == [["notice"]]
    full_week = {0: [sent("old", -day) for day in range(1, 6)]}
    assert bundles(night(rulebook(campaigns), [[0.5, 0.5]], history=full_week)) == [[]]


@pytest.mark.parametrize("customers", [3, 1_000])
def test_the_top_mandatory_message_never_loses_to_two_lower_ones(customers):
    top = campaign("top", mandatory=True, never_with=["b", "c"], quota=customers - 1)
    lower = [campaign(name, mandatory=True) for name in "bc"]
    book = rulebook([top, *lower], allocation={"core_size": 100})

    planned = night(book, [[0.5] * 3] * customers)

    assert planned.totals.by_campaign == {"top": customers - 1, "b": 1, "c": 1}


def test_a_mandatory_message_changes_channel_to_make_room_for_a_lower_one():
    campaigns = [campaign("a", mandatory=True), campaign("b", mandatory=True, channels="sms")]
    book = rulebook(campaigns, channels={"email": {"per_day": 1}, "sms": {"per_day": 1}})

    assert bundles(night(book, [[0.5, 0.5]] * 20)) == [["a", "b"]] * 20


def test_where_the_search_loses_a_higher_mandatory_message_the_earlier_plan_stands(monkeypatch):
    def careless(population, rules, effort):
        found = solve(population, replace(rules, least=0 * rules.least), effort)
        return replace(found, plan=replace(found.plan, rules=rules))

    monkeypatch.setattr("themecast.allocation.stages.solve", careless)
    top = campaign("top", mandatory=True, never_with=["b", "c"], quota=2)
    book = rulebook([top, *(campaign(name, mandatory=True) for name in "bc")])

    assert night(book, [[0, 1, 1]] * 3).totals.by_campaign == {"top": 2, "b": 1, "c": 1}


def test_mandatory_messages_leave_a_scarce_channel_to_the_others():
    campaigns = [{"name": "notice", "mandatory": True}, campaign("a", channels="sms")]
    book = rulebook(campaigns, channels={"email": {}, "sms": {"capacity": 20}})

    assert bundles(night(book, [0.5] * 20)) == [["notice", "a"]] * 20


def test_a_budget_is_paced_over_the_days_that_are_left():
    paced = campaign("a", cost=0.1, budget=10, end=DAY + timedelta(9))

    [row] = rows_of(night(rulebook([paced], spent={"a": Decimal(7)}), [0.5] * 20))

    assert (row["sent"], row["limited_by"]) == (3, "budget")
    assert (row["spend"], row["budget_left"]) == (Decimal("0.3"), Decimal("2.7"))


@pytest.mark.parametrize("overlapping", [False, True])
def test_one_more_unit_of_budget_or_quota_gains_the_reported_price(overlapping):
    scores = np.random.default_rng(5).random((60, 4))

    def rows(budget, quota):
        campaigns = [
            campaign("a", cost=1, budget=budget, end=DAY),
            campaign("b", quota=quota, never_with=["a", "c"] if overlapping else []),
            campaign("c", quota=40),
            campaign("d", quota=35),
        ]
        return rows_of(night(rulebook(campaigns), scores))

    def total(rows):
        return float(sum(row["expected_value"] for row in rows))

    before = rows(budget=20, quota=10)

    assert before[0]["budget_price"] > 0
    assert total(rows(21, 10)) - total(before) == pytest.approx(before[0]["budget_price"], abs=1e-4)
    assert total(rows(20, 11)) - total(before) == pytest.approx(before[1]["price"], abs=1e-4)


def test_the_gain_over_priority_order_is_what_the_first_campaign_wastes():
    book = rulebook([campaign("a", quota=1), campaign("b", quota=1)], caps={"per_day": 1})

    planned = night(book, [[0.5, 0.9], [0.4, 0.1]])

    assert bundles(planned) == [["b"], ["a"]]
    assert planned.night.priority_order_value == pytest.approx(5 + 1)
    assert planned.night.optimum.value == pytest.approx(9 + 4)


@given(SEEDS)
def test_each_funnel_runs_from_the_audience_down_to_the_messages(seed):
    book, facts = random_night(seed, 20, exploration=0.2)

    for row in rows_of(plan_here(facts, book, "test")):
        assert row["audience"] - sum(step["lost"] for step in row["funnel"]) == row["sent"]
        assert row["funnel"][-1]["left"] == row["sent"]


def test_each_loss_to_a_shared_limit_has_its_own_reason():
    campaigns = [
        campaign("best", value=100, channels="sms"),
        campaign("rival", theme="BEST"),
        campaign("texted", channels="sms"),
        campaign("closed", quota=0),
        campaign("broke", cost=1, budget=0, end=DAY),
        campaign("pushed", channels="push"),
    ]
    channels = {"email": {}, "sms": {"per_day": 1}, "push": {"capacity": 0}}

    assert reasons(night(rulebook(campaigns, channels=channels), [[0.5] * 5])) == [
        [
            Reason.SENT,
            Reason.EXCLUSION,
            Reason.CHANNEL_CAP,
            Reason.QUOTA,
            Reason.BUDGET,
            Reason.CHANNEL_CAPACITY,
        ]
    ]


def test_a_message_keeps_its_id_when_its_campaign_is_respelt():
    one, respelt, other = (
        night(rulebook([campaign(name)]), [0.5]).messages["message_id"].to_pylist()
        for name in ("hotel-cashback", "Hotel Cashback", "hotel-points")
    )

    assert one == respelt != other
