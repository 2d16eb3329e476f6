from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.allocation import SHAPES, make_problem, whole_flow
from themecast.allocation import allocate
from themecast.allocation.kernel import allocate_with_bound
from themecast.errors import ThemecastError


def brute_force(values, quotas, caps):
    plans = np.array(list(product([False, True], repeat=values.size))).reshape(-1, *values.shape)
    legal = (plans.sum(axis=1) <= quotas).all(axis=1) & (plans.sum(axis=2) <= caps).all(axis=1)
    return (plans[legal] * np.nan_to_num(values, nan=-1e9)).sum(axis=(1, 2)).max()


@given(
    arrays(float, (4, 3), elements=st.sampled_from([np.nan, -1, 0, 1, 2]) | st.floats(0.01, 9)),
    arrays(int, 3, elements=st.integers(0, 4)),
    arrays(int, 4, elements=st.integers(0, 3)),
    st.sampled_from([1e-12, 1, 1e12]),
)
def test_small_problems_match_brute_force_at_any_scale(values, quotas, caps, scale):
    chosen = allocate(values * scale, quotas, caps)

    assert (chosen.sum(axis=0) <= quotas).all()
    assert (chosen.sum(axis=1) <= caps).all()
    assert (values[chosen] > 0).all()
    assert values[chosen].sum() == pytest.approx(brute_force(values, quotas, caps))


@pytest.mark.parametrize("shape", SHAPES)
def test_past_the_core_it_matches_min_cost_flow_on_the_whole_problem(shape):
    values, quotas, minimums = make_problem(shape, 51_000, 7)

    chosen, bound = allocate_with_bound(values, quotas, 2, minimums)

    best = values[whole_flow(values, quotas, 2, minimums)].sum()
    assert (minimums <= chosen.sum(axis=0)).all() and (chosen.sum(axis=0) <= quotas).all()
    assert chosen.sum(axis=1).max() <= 2
    assert max(best, values[chosen].sum()) <= bound <= values[chosen].sum() * (1 + 3e-5)


@pytest.mark.parametrize("shape", ["themes", "sparse", "identical", "minimums"])
def test_with_hundreds_of_campaigns_the_proven_gap_is_small_and_true(shape):
    values, quotas, minimums = make_problem(shape, 3_600, 300)

    chosen, bound = allocate_with_bound(values, quotas, 2, minimums)

    assert (minimums <= chosen.sum(axis=0)).all() and (chosen.sum(axis=0) <= quotas).all()
    assert chosen.sum(axis=1).max() <= 2
    best = values[whole_flow(values, quotas, 2, minimums)].sum()
    assert best <= bound <= values[chosen].sum() * (1 + 3e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_up_to_a_million_values_the_plan_is_the_optimum(shape):
    values, quotas, minimums = make_problem(shape, 4_000, 12)
    values = np.ceil(values / np.nanmax(values) * 10**5)  # which the baseline does not round
    caps = np.arange(4_000) % 3 + 1

    chosen, _ = allocate_with_bound(values, quotas, caps, minimums)

    assert (minimums <= chosen.sum(axis=0)).all() and (chosen.sum(axis=0) <= quotas).all()
    assert (chosen.sum(axis=1) <= caps).all()
    assert values[chosen].sum() == values[whole_flow(values, quotas, caps, minimums)].sum()


def test_a_rare_audience_a_quota_of_one_and_a_closed_campaign_are_served_exactly():
    values = np.random.default_rng(0).random((80_000, 4))
    values[5:, 0] = np.nan

    chosen = allocate(values, [3, 1, 0, np.inf], 4)

    assert chosen.sum(axis=0).tolist() == [3, 1, 0, 80_000]
    assert chosen[values[:, 1].argmax(), 1]
    assert chosen[np.argsort(values[:5, 0])[2:], 0].all()


def test_small_quotas_go_to_the_outliers_of_a_heavy_tail():
    values, quotas = np.random.default_rng(2).lognormal(0, 2, (60_000, 8)), 4 ** np.arange(8)

    best = values[whole_flow(values, quotas, 2)].sum()

    assert values[allocate(values, quotas, 2)].sum() >= best * (1 - 3e-5)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (3, 3), (60_000, 2)])
def test_nobody_eligible_gives_an_empty_plan(shape):
    chosen = allocate(np.full(shape, np.nan), np.ones(shape[1]), 2)

    assert (chosen.shape, chosen.dtype, chosen.any()) == (shape, bool, False)


def test_the_values_are_left_as_they_were():
    values = np.asfortranarray([[1, np.nan], [-2, 3]], dtype=np.float32)

    assert allocate(values, [1, 1], [0, 1]).tolist() == [[False, False], [False, True]]
    np.testing.assert_array_equal(values, [[1, np.nan], [-2, 3]])


@pytest.mark.parametrize(
    ("values", "quotas", "cap", "cause"),
    [
        ([1, 2], [1], 1, "customers × campaigns"),
        ([[1, 2]], [1], 1, "one per campaign"),
        ([[1, 2]], [1, 1], [1, 1], "one per customer"),
        ([[1, 2]], [1, -1], 1, "whole numbers"),
        ([[1, 2]], [1, np.nan], 1, "whole numbers"),
        ([[1, 2]], [1, 1], 1.5, "whole numbers"),
        ([[1, np.inf]], [1, 1], 1, "infinity"),
        ([["a", 2]], [1, 1], 1, "must hold numbers"),
    ],
)
def test_bad_input_is_named(values, quotas, cap, cause):
    with pytest.raises(ThemecastError, match=cause):
        allocate(values, quotas, cap)


@pytest.mark.parametrize("kind", [int, np.float32, float])
def test_a_masked_value_is_not_eligible(kind):
    values = np.ma.array([[1, 2], [3, 4]], kind, mask=[[0, 1], [0, 0]])

    assert allocate(values, [2, 2]).tolist() == [[True, False], [True, True]]
    with pytest.raises(ThemecastError, match="quotas must hold whole numbers"):
        allocate(values, values[0])
