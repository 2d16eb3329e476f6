import numpy as np
import pytest
from scipy import stats

from themecast import hash_random

KEYS = np.arange(50_000)


def test_a_draw_depends_on_its_keys_and_not_on_its_neighbours():
    assert hash_random.uniform("a", KEYS)[777] == hash_random.uniform("a", 777)[0]
    assert hash_random.bits(1, 2) != hash_random.bits(2, 1)


def test_uniform_and_normal_draws_follow_their_laws_and_streams_are_unrelated():
    assert stats.kstest(hash_random.uniform("a", KEYS), "uniform").pvalue > 0.01
    assert stats.kstest(hash_random.normal("a", KEYS), "norm").pvalue > 0.01
    assert (
        abs(np.corrcoef(hash_random.uniform("a", KEYS), hash_random.uniform("b", KEYS))[0, 1])
        < 0.02
    )


@pytest.mark.parametrize("mean", [0.0, 0.3, 1.0, 150.0])
def test_poisson_counts_are_scipys_quantiles(mean):
    expected = stats.poisson.ppf(hash_random.uniform(KEYS[:2_000]), mean)
    assert np.array_equal(hash_random.poisson(mean, KEYS[:2_000]), expected)
