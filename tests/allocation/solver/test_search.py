from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from themecast import hash_random
from themecast.allocation.solver.choice import best_bundles
from themecast.allocation.solver.counts import apportion
from themecast.allocation.solver.problem import Block, InMemory
from themecast.allocation.solver.rules import OptionSets, Rules
from themecast.allocation.solver.search import Effort, solve


def population(values, cap=2, blocks=4):
    parts = np.array_split(np.arange(len(values)), blocks)
    return InMemory(
        [
            Block.of_matrix(
                n,
                hash_random.bits(rows),
                values[rows],
                np.full(len(rows), cap),
                np.zeros((len(rows), 0), int),
            )
            for n, rows in enumerate(parts)
        ]
    )


@given(st.integers(0, 10**6))
def test_the_best_bundle_under_overlapping_sets_matches_enumeration(seed):
    random = np.random.default_rng(seed)
    exclusive, channels = random.random((4, 8)) < 0.3, random.integers(3, size=8) == [[0], [1]]
    sets = OptionSets(np.eye(8, dtype=bool), exclusive, channels)
    gains, cap, room = (
        random.normal(0.5, 1, (30, 8)),
        random.integers(1, 5, 30),
        random.integers(1, 3, (30, 2)),
    )

    block = Block.of_matrix(0, np.arange(30), np.ones((30, 8)), cap, room)

    bundles = best_bundles(block, gains.ravel(), sets)

    every = np.array(list(product([0, 1], repeat=8)))
    every = every[(every @ exclusive.T <= 1).all(axis=1)]
    for row, chosen in enumerate(bundles.chosen(block).reshape(30, 8)):
        legal = every[
            (every.sum(axis=1) <= cap[row]) & (every @ channels.T <= room[row]).all(axis=1)
        ]
        assert chosen.tolist() in legal.tolist()
        assert gains[row] @ chosen == pytest.approx(bundles.gains[row])
        assert bundles.gains[row] == pytest.approx((legal @ gains[row]).max())


def test_at_the_time_limit_the_plan_is_legal_and_its_gap_is_honest():
    values, quotas = np.random.default_rng(0).random((40_000, 8)), np.arange(1, 9) * 1_500
    everyone, rules = population(values), Rules.of_quotas(quotas)

    hurried = solve(everyone, rules, Effort(core_size=400, deadline=0))

    chosen = np.concatenate(everyone.map(hurried.plan.choose)).reshape(values.shape)
    assert hurried.timed_out
    assert (chosen.sum(axis=0) <= quotas).all()
    assert chosen.sum(axis=1).max() <= 2
    assert hurried.value == pytest.approx(values[chosen].sum())
    assert hurried.value < solve(everyone, rules, Effort()).value < hurried.bound
    assert 0 < hurried.gap < 0.25


def test_the_driver_holds_no_more_than_the_core_and_still_meets_minimums():
    values = np.random.default_rng(1).random((30_000, 4)) * [1, 5, 9, 9]
    rules = replace(Rules.of_quotas(np.full(4, 20_000)), least=np.array([12_000, 9_000, 0, 0]))

    priced = solve(population(values), rules, Effort(core_size=4_000))

    assert len(priced.plan.core) <= 4_000
    assert priced.sent[0] == 12_000
    assert priced.value == pytest.approx(solve(population(values), rules, Effort()).value, rel=3e-5)
    assert priced.gap <= 3e-5


@pytest.mark.parametrize("seed", range(4))
def test_a_core_of_a_small_problem_gives_the_optimum_and_the_prices_of_one_flow(seed, monkeypatch):
    random = np.random.default_rng(seed)
    values = random.random((2_000, 4)).repeat(3, axis=1) * random.uniform(1, 9, 12)
    values[random.random(values.shape) < 0.3] = -np.inf
    quotas, themes = random.integers(0, 400, 12), np.arange(12) // 3 == np.arange(3)[:, None]
    sets = OptionSets(np.eye(12, dtype=bool), themes, themes[:0])
    rules = Rules(sets, quotas, quotas * (np.arange(12) == seed))

    whole = solve(population(values), rules, Effort())
    monkeypatch.setattr("themecast.allocation.solver.whole._AT_ONCE", 0)
    by_core = solve(population(values), rules, Effort())

    assert by_core.sent.tolist() == whole.sent.tolist()
    assert (by_core.value, by_core.bound) == pytest.approx((whole.value, whole.bound), rel=1e-9)
    assert by_core.worth == pytest.approx(whole.worth, abs=1e-6)


def test_campaigns_that_all_rank_customers_alike_take_them_in_order_of_value():
    scores, worths = np.sort(np.random.default_rng(0).beta(0.6, 6, 4_000)), np.arange(10, 70)
    values, quotas = np.outer(scores, worths), np.full(60, 50)

    found = solve(population(values, cap=1), Rules.of_quotas(quotas), Effort(core_size=3_000))

    best = scores[-3_000:] @ worths.repeat(50)
    assert found.value == pytest.approx(best, rel=1e-4) and best <= found.bound


def test_a_minimum_that_cannot_be_met_is_approached_as_nearly_as_it_can_be():
    values = np.random.default_rng(0).random((8_000, 3))
    values[700:, 0] = -np.inf
    rules = replace(Rules.of_quotas(np.full(3, 3_000)), least=np.array([1_000, 0, 0]))

    found = solve(population(values, cap=1), rules, Effort(core_size=2_000))

    assert (found.sent.tolist(), found.shortfall[0]) == ([700, 3_000, 3_000], 300)


@given(st.lists(st.integers(0, 10**7), min_size=1).filter(any), st.floats(0, 1))
def test_shares_add_up_and_none_exceeds_its_weight(weights, share):
    total = int(share * sum(weights))

    shares = apportion(total, np.array(weights))

    assert shares.sum() == total
    assert ((shares >= 0) & (shares <= weights)).all()
