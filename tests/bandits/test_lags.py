import numpy as np
import pytest

from themecast.bandits.lags import chain_ladder

TRUTH = np.array([0.1, 0.3, 0.2, 0.25, 0.15])


def triangle(outcomes):
    """Row a can show the lags 0 to a."""
    return np.tril(outcomes)


def test_the_curve_is_the_actuaries_chain_ladder():
    arrivals = triangle(np.random.default_rng(0).integers(1_000, 9_000, (5, 5)))
    running = arrivals.cumsum(axis=1)
    factors = [running[lag:, lag].sum() / running[lag:, lag - 1].sum() for lag in range(1, 5)]
    expected = [1 / np.prod(factors[lag:]) for lag in range(5)]

    curves = chain_ladder(arrivals, 4_000, np.random.default_rng(0))

    assert curves.mean(axis=0) == pytest.approx(expected, abs=1e-3)
    assert (np.diff(curves, axis=1) >= 0).all()


def test_its_intervals_cover_the_true_curve():
    random, covered = np.random.default_rng(1), []
    for _ in range(300):
        curves = chain_ladder(triangle(random.poisson(80 * TRUTH, (5, 5))), 400, random)
        low, high = np.quantile(curves[:, :-1], [0.025, 0.975], axis=0)
        covered.append((low <= TRUTH.cumsum()[:-1]) & (TRUTH.cumsum()[:-1] <= high))

    assert 0.92 <= np.mean(covered) <= 0.98
