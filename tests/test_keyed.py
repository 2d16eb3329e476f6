import numpy as np
import pytest
from scipy import stats

from themecast import keyed

KEYS = np.arange(50_000)


def test_a_draw_depends_on_its_keys_and_not_on_its_neighbours():
    assert keyed.uniform("a", KEYS)[777] == keyed.uniform("a", 777)[0]
    assert keyed.bits(1, 2) != keyed.bits(2, 1)


def test_uniform_and_normal_draws_follow_their_laws_and_streams_are_unrelated():
    assert stats.kstest(keyed.uniform("a", KEYS), "uniform").pvalue > 0.01
    assert stats.kstest(keyed.normal("a", KEYS), "norm").pvalue > 0.01
    assert abs(np.corrcoef(keyed.uniform("a", KEYS), keyed.uniform("b", KEYS))[0, 1]) < 0.02


@pytest.mark.parametrize("mean", [0.0, 0.3, 1.0, 150.0])
def test_poisson_counts_are_scipys_quantiles(mean):
    expected = stats.poisson.ppf(keyed.uniform(KEYS[:2_000]), mean)
    assert np.array_equal(keyed.poisson(mean, KEYS[:2_000]), expected)
