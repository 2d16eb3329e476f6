"""Nights that hold only the pairs that are open."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.allocation.world import DAY, campaign, facts, night, random_night, rulebook
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.pairs import Pairs
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.screening import screen
from themecast.allocation.spark.planning import plan_here


@given(st.integers(0, 10**6))
def test_pairs_are_found_where_a_dense_table_has_them(seed):
    random = np.random.default_rng(seed)
    for_all, is_open = random.random(5) < 0.3, random.random((7, 5)) < random.random()
    rows, campaigns = random.permutation(np.argwhere(is_open & ~for_all).repeat(2, axis=0)).T

    pairs = Pairs.of(7, for_all, rows, campaigns)

    is_open |= for_all
    places = np.where(is_open.T, is_open.T.cumsum().reshape(5, 7) - 1, -1)
    assert pairs.find(*np.indices((5, 7)).reshape(2, -1)[::-1]).tolist() == places.ravel().tolist()
    assert pairs.find(np.array([0]), np.array([-1])) == -1


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_open_campaigns_holds_what_the_arrays_hold_for_each_audience(seed):
    book, table = random_night(seed, 20, exploration=0.2)
    arrays = plan_here(table, book, "test")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("themecast.allocation.decision_rows.MOST_IN_ARRAYS", 1)
        maps = plan_here(table, book, "test")

    assert maps.messages.equals(arrays.messages)
    for whole, row in zip(arrays.decisions.to_pylist(), maps.decisions.to_pylist(), strict=True):
        fields = ("score", "uplift", "reason", "expected_value")
        expected = [
            (at, {name: whole[f"{name}s"][at] for name in fields})
            for at, reason in enumerate(whole["reasons"])
            if reason not in (Reason.NOT_RUNNING, Reason.ELIGIBILITY)
        ]
        held = [
            book.names[at] for at, _ in expected if book.names[at] in whole["campaign_holdouts"]
        ]
        assert (row["open_campaigns"], row["campaign_holdouts"]) == (expected, held)
        assert row["reasons"] is row["scores"] is whole["open_campaigns"] is None


def test_a_thousand_campaigns_store_only_their_audiences():
    targeted = [campaign(f"k{n}", theme="T", eligibility="age > 30") for n in range(1_000)]
    book = rulebook(targeted, caps={"per_day": 2})
    table = facts(book, [0.5] * 3, meets={0: [999, 7], 1: [7]})

    planned = plan_here(table, book, "test")

    assert len(screen(Facts(table, book), 0).reasons) == 3
    stored = planned.decisions.sort_by("customer_id")["open_campaigns"].to_pylist()
    assert [[at for at, _ in row] for row in stored] == [[7, 999], [7], []]
    assert {pair["reason"] for _, pair in stored[0]} == {Reason.SENT, Reason.EXCLUSION}
    assert planned.totals.reasons[[0, 7, 999], Reason.ELIGIBILITY].tolist() == [3, 1, 2]


def test_a_small_audience_gets_as_large_a_first_trial_as_a_whole_bank():
    dear = campaign("a", cost=4, eligibility="age > 30")
    book = rulebook([dear], uplift={})

    planned = night(book, [0.1] * 4_000, meets=dict.fromkeys(range(400), (0,)))

    assert 70 < len(planned.messages) < 130


def test_a_sample_tries_the_same_share_of_its_customers():
    book = replace(rulebook([campaign("a", cost=4)], uplift={}), sample_rate=0.2)

    assert 8 < len(night(book, [0.1] * 2_000).messages) < 35


def test_shares_of_spend_give_each_customer_a_value_and_a_reward_of_their_own():
    shares = campaign("a", value="10%", reward="2%", budget=3.1, end=DAY)

    planned = night(rulebook([shares]), [0.5] * 3, expected_spends={0: [0], 1: [50], 2: [100]})

    # Whoever buys spends 0, 100 or 200, and half of them buy.
    columns = ["reward_per_conversion", "reward", "expected_value"]
    rows = planned.messages.sort_by("customer_id").select(columns).to_pylist()
    assert [[*map(float, row.values())] for row in rows] == [[2, 1, 4], [4, 2, 8]]
