import numpy as np
import pytest

from benchmarks.causal import intervals
from themecast.causal.examples import Examples
from themecast.causal.holdouts import Baseline, lift, score_powers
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


def test_repeating_each_customer_does_not_make_the_baseline_surer():
    random = np.random.default_rng(0)
    scores = random.random(500)
    converted, never = random.random(500) < scores**2, np.zeros(500, bool)
    once = Examples(
        np.arange(500), np.full(500, "a"), scores, scores[:, None], None, never, converted
    )
    first, second = (Baseline.of(Examples.join([once] * n), ["a", "new"]) for n in (1, 7))

    assert score_powers(np.array(0.5)) @ first.coefficients[:3] == pytest.approx(0.25, abs=0.06)
    assert second.covariance == pytest.approx(first.covariance)
    assert second.customers.tolist() == [500, 0]


def test_estimates_from_the_real_allocator_under_binding_quotas_are_near_the_truth():
    for name, estimate, truth in intervals(seed=0):
        assert abs(estimate.value - truth) < 3 * estimate.variance**0.5, name
