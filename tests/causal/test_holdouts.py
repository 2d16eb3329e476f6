import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.causal import CASES, intervals, misses, skewed_intervals
from themecast.causal.baseline import Baseline, score_powers
from themecast.causal.holdouts import lift
from themecast.causal.intervals import Moments


def customers(seed, effect=0.3, count=3_000):
    """Conversions, their value and earlier spend; and who is held out."""
    random = np.random.default_rng(seed)
    rates, held = random.gamma(1, 3, count), random.random(count) < 0.1
    conversions, earlier = random.poisson(rates + effect * ~held), random.poisson(4 * rates)
    return np.column_stack([conversions, 5 * conversions, earlier]).astype(float), held


def compare(terms, held):
    return lift(Moments.of(terms[~held]), Moments.of(terms[held]))


def test_the_lift_is_the_group_coefficient_of_a_regression_on_earlier_spend():
    terms, held = customers(0)
    design = np.column_stack([~held, np.ones(len(held)), terms[:, 2]])
    each = np.linalg.lstsq(design, terms[:, 0])[0][0]
    redundant = np.column_stack([terms, 1e6 * terms[:, 2], np.zeros(len(held))])

    for found in (compare(terms, held), compare(redundant, held)):
        assert found.conversions.value == pytest.approx(each * (~held).sum())
        assert found.value.high == pytest.approx(5 * found.conversions.high)


@pytest.mark.parametrize("effect", [0, 0.3])
def test_intervals_cover_the_truth_and_earlier_spend_narrows_them(effect):
    worlds = [customers(seed, effect) for seed in range(400)]
    lifts = [(compare(terms, held), effect * (~held).sum()) for terms, held in worlds]

    assert 0.93 <= np.mean([found.conversions.covers(truth) for found, truth in lifts]) <= 0.97
    assert min(found.variance_reduction for found, _ in lifts) > 0.5


def test_a_small_holdout_in_which_nobody_converted_proves_nothing():
    conversions = (np.arange(2_000) % 100 == 99).astype(float)
    terms = np.column_stack([conversions, conversions, np.zeros(2_000)])

    assert compare(terms, np.arange(2_000) < 50).conversions.covers(0)


@pytest.mark.parametrize("case", CASES)
def test_neither_tail_holds_more_than_its_share_however_skewed_the_values(case):
    found = misses(each for seed in range(250) for each in skewed_intervals(CASES[case], seed))

    assert np.max(list(found.values())) <= stats.binom.isf(0.01, 250, 0.025) / 250


def test_a_real_gain_still_shows_through_skewed_values():
    case = CASES["sigma 1"]._replace(customers=20_000, factor=1.4)
    found = [next(skewed_intervals(case, seed))[1] for seed in range(50)]

    assert np.mean([estimate.low > 0 for estimate in found]) > 0.9


@pytest.mark.parametrize("bought", [0, 1, 5])
def test_with_rare_conversions_the_holdouts_end_is_that_of_wilsons_interval(bought):
    held = np.arange(2_001_000) < 1_000
    conversions = np.where(held, np.arange(len(held)) < bought, np.arange(len(held)) % 100 == 0)
    wilson = stats.binomtest(bought, 1_000).proportion_ci(method="wilson").high

    found = compare(np.column_stack([conversions] * 2).astype(float), held).conversions

    assert 0.01 - found.low / 2_000_000 == pytest.approx(wilson, rel=0.02)


@given(st.integers(0, 999), st.integers(20, 300), st.sampled_from([-3.0, 1e-3, 1e6]))
def test_an_interval_holds_its_estimate_and_scales_with_the_values(seed, count, factor):
    random = np.random.default_rng(seed)
    values = random.lognormal(0, 2, count) * random.choice([0, 1, -0.2], count)
    terms = np.column_stack([values, factor * values, random.random(count), np.ones(count)])

    found = compare(terms, np.arange(count) < 10)

    ends = factor * found.conversions.low, factor * found.conversions.high
    assert found.value.low <= found.value.value <= found.value.high
    assert [found.value.low, found.value.high] == pytest.approx(sorted(ends))


def test_repeating_each_customer_does_not_make_the_baseline_surer():
    random = np.random.default_rng(0)
    scores = random.random(500)
    once = np.arange(500), np.zeros(500), scores, random.random(500) < scores**2
    first, second = (Baseline.of(*(np.tile(column, n) for column in once), 2) for n in (1, 7))

    assert score_powers(np.array(0.5)) @ first.coefficients[:3] == pytest.approx(0.25, abs=0.06)
    assert second.covariance == pytest.approx(first.covariance)
    assert second.customers.tolist() == [500, 0]


def test_estimates_from_the_real_allocator_under_binding_quotas_are_near_the_truth():
    for name, estimate, truth in intervals(seed=0):
        assert abs(estimate.value - truth) < 3 * estimate.variance**0.5, name
