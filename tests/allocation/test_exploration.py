from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.allocation.world import by_customer, campaign, night, rulebook
from themecast import hash_random
from themecast.allocation.exploration import Lottery, thin
from themecast.allocation.partners import Partners
from themecast.allocation.solver.problem import Block, InMemory
from themecast.allocation.solver.rules import OptionSets, Rules

# Campaign 0 has two options; options 1 and 2 share a channel that has a cap.
CAMPAIGN_OF = np.array([0, 0, 1, 2, 3])
SETS = OptionSets(
    resources=np.eye(5, dtype=bool),
    exclusive=np.array([[1, 1, 0, 0, 0], [0, 0, 0, 1, 1]], bool),
    channels=np.array([[0, 1, 1, 0, 0]], bool),
)
RULES = replace(Rules.of_quotas(np.full(5, 99)), sets=SETS)
LOTTERY = Lottery(RULES, temperature=0.7, prices=np.array([0.5, 0, 1, 0.2, 0]))


def customers(seed, count):
    random = np.random.default_rng(seed)
    values = np.where(random.random((count, 5)) < 0.85, random.random((count, 5)) + 0.01, -np.inf)
    caps = random.integers(1, 4, count), random.integers(1, 3, (count, 1))
    return Block.of_matrix(0, hash_random.bits(seed, np.arange(count)), values, *caps)


def as_matrix(block, amounts, absent=0):
    matrix = np.full((len(block), 5), absent, amounts.dtype)
    matrix[block.rows, block.options] = amounts
    return matrix


@given(st.integers(0, 10**6))
def test_each_entrys_partners_match_a_list_of_all_pairs_however_the_weights_differ(seed):
    random, block = np.random.default_rng(seed), customers(seed, 20)
    sets = replace(SETS, exclusive=random.random((random.integers(4), 5)) < 0.4)
    weights = np.exp(random.uniform(-5, 5, len(block.values)))
    weights[np.unique(block.rows, return_index=True)[1]] *= 1e15

    found = Partners(block, sets).weight(weights)

    for entry, (row, option) in enumerate(zip(block.rows, block.options, strict=True)):
        every = np.vstack([sets.exclusive, sets.channels[block.channel_caps[row] < 2]])
        apart = every[every[:, option]].any(axis=0) | (np.arange(5) == option)
        expected = weights[(block.rows == row) & ~apart[block.options]].sum()
        assert found[entry] == pytest.approx(expected * (block.cap[row] > 1), rel=1e-9)


def enumerated(block, row, others, quotas):
    """The chance of each set of options, over every draw and every way to thin it."""
    weights = np.exp(
        as_matrix(block, block.values, -np.inf)[row] / LOTTERY.temperature - LOTTERY.prices
    )
    barred = [(0, 1), (3, 4)] + [(1, 2)] * int(block.channel_caps[row, 0] < 2)
    pairs = [
        pair for pair in combinations(range(5), 2) if pair not in barred and block.cap[row] > 1
    ]
    draws = {
        bundle: np.prod(weights[list(bundle)])
        for bundle in [(), *combinations(range(5), 1), *pairs]
    }
    survives, chances = np.minimum(quotas / (others + 1), 1), defaultdict(float)
    for bundle, weight in draws.items():
        for kept in (kept for size in range(3) for kept in combinations(bundle, size)):
            thinning = np.prod([survives[o] if o in kept else 1 - survives[o] for o in bundle])
            chances[kept] += weight / sum(draws.values()) * thinning
    return chances


@given(st.integers(0, 10**6), st.lists(st.integers(0, 3), min_size=5, max_size=5))
def test_propensities_match_enumeration_with_binding_quotas(seed, quotas):
    block, quotas = customers(seed, 8), np.array(quotas)
    draws = thin(InMemory([block]), 1.0, LOTTERY, quotas, hash_random.bits(seed))

    entries = draws.choose(block)

    chosen = as_matrix(block, entries)
    assert (chosen.sum(axis=0) <= quotas).all()
    others = draws.drawn - as_matrix(block, LOTTERY.draw(Partners(block, SETS)))
    for row, logged in enumerate(draws.propensities(block, entries, CAMPAIGN_OF).T):
        chances = enumerated(block, row, others[row], quotas)
        bundle = sum(
            chance
            for options, chance in chances.items()
            if list(CAMPAIGN_OF[list(options)]) == list(CAMPAIGN_OF[chosen[row]])
        )
        given_bundle = chances[tuple(np.flatnonzero(chosen[row]))] / bundle
        assert logged == pytest.approx([bundle, given_bundle], rel=1e-12)


def test_over_many_nights_inverse_propensities_recover_each_bundle_once():
    """Weighting by 1 / propensity must count each possible bundle once a night, on average."""
    whole, nights = customers(7, 6), 1_500
    values, cap = np.full((6, 5), 0.4), np.full(6, 2)
    quotas, weights = np.array([1, 1, 1, 2, 1]), defaultdict(lambda: np.zeros(nights))
    for at in range(nights):
        keys = hash_random.bits(at, np.arange(6))
        blocks = [
            Block.of_matrix(n, keys[rows], values[rows], cap[rows], whole.channel_caps[rows])
            for n, rows in enumerate([slice(0, 2), slice(2, 6)])
        ]
        draws = thin(InMemory(blocks), 1.0, LOTTERY, quotas, hash_random.bits(at))
        for block in blocks:
            chosen = draws.choose(block)
            for row, chance in zip(
                as_matrix(block, chosen),
                draws.propensities(block, chosen, CAMPAIGN_OF)[0],
                strict=True,
            ):
                weights[block.number, tuple(CAMPAIGN_OF[row])][at] += 1 / chance / len(block)

    assert len(weights) == 2 * (1 + 4 + 5)
    for nightly in weights.values():
        assert abs(nightly.mean() - 1) < 4 * nightly.std() / np.sqrt(nights)
    assert np.mean([nightly.mean() for nightly in weights.values()]) == pytest.approx(1, abs=0.04)


def test_the_logged_propensities_of_a_whole_night_are_the_frequencies():
    campaigns = [campaign("a", quota=900), campaign("b", quota=2_000), campaign("c", theme="B")]

    planned = night(
        rulebook(campaigns, exploration=1, allocation={"temperature": 1}), [[0.3, 0.2]] * 6_000
    )

    rows = planned.decisions.to_pylist()
    seen = Counter(tuple(row["bundle"]) for row in rows)
    assert set(seen) == {(), ("a",), ("b",), ("c",), ("a", "b"), ("a", "c")}
    for bundle, count in seen.items():
        expected = 6_000 * np.mean(
            [row["propensity"] for row in rows if tuple(row["bundle"]) == bundle]
        )
        assert abs(count - expected) < 4 * np.sqrt(expected)
    assert 0.9 * 900 < planned.totals.by_campaign["a"] <= 900


@pytest.mark.parametrize("sms", [{"per_week": 2}, {"capacity": 600}])
def test_the_delivery_propensity_is_the_frequency_where_the_lottery_picks_the_channel(sms):
    settings = {"channels": {"email": {}, "sms": sms}, "bandits": {"slate": {"placements": []}}}

    planned = night(rulebook([campaign("a")], exploration=1, **settings), [0.5] * 3_000)

    rows = [row for row in planned.decisions.to_pylist() if row["bundle"]]
    logged = {(*r["channels"], *r["send_windows"]): r["delivery_propensity"] for r in rows}
    seen = Counter((*row["channels"], *row["send_windows"]) for row in rows)
    assert len(logged) == 6
    assert sum(logged.values()) == pytest.approx(1, abs=1e-3)
    assert {arm: n / len(rows) for arm, n in seen.items()} == pytest.approx(logged, abs=0.025)


def test_by_default_a_tenth_is_explored_and_the_others_take_what_it_leaves():
    scores = np.random.default_rng(0).beta(1, 4, (4_000, 2))
    book = rulebook([campaign("a", quota=500), campaign("b", quota=800)], exploration=0.1)

    planned = night(book, scores)

    explored, chances = (
        np.array(by_customer(planned, name)) for name in ("explored", "propensity")
    )
    assert explored.mean() == pytest.approx(0.1, abs=0.02)
    assert (chances[~explored] == 1).all()
    assert (chances[explored] < 1).all()
    assert planned.totals.by_campaign == {"a": 500, "b": 800}
    assert planned.totals.values.sum() > 0.95 * planned.night.optimum.value


def test_a_value_far_above_the_others_overflows_nothing():
    book = rulebook([campaign("a", value=10**9), campaign("b")], exploration=1)

    planned = night(book, [[1.0, 0.5]] + [[1e-12, 0.5]] * 999)

    assert "a" in by_customer(planned, "bundle")[0]
    assert all(0 < chance <= 1 for chance in by_customer(planned, "propensity"))
