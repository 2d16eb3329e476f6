import numpy as np
import pytest

from themecast.causal.qini import SHARES, Qini


def trial(seed, rows=1_000, repeats=1):
    """Half are sent. The message adds 0.4 for those with a positive trait."""
    random = np.random.default_rng(seed)
    trait, sent = random.normal(size=rows), random.random(rows) < 0.5
    converted = random.random(rows) < 0.2 + 0.4 * sent * (trait > 0)
    columns = np.arange(rows), np.zeros(rows), sent - 0.5, converted - 0.3
    return Qini(*(np.repeat(column, repeats) for column in columns)), np.repeat(trait, repeats)


def test_the_true_ranking_collects_the_whole_effect_in_its_first_half():
    judge, trait = trial(0, rows=40_000)
    curve = judge.curve(trait)

    assert curve == pytest.approx(0.4 * np.minimum(SHARES, 0.5), abs=0.015)
    assert judge.coefficient(trait).value == pytest.approx(curve.mean() - curve[-1] / 2, abs=0.004)
    assert judge.coefficient(trait).covers(0.05)


def test_equal_scores_follow_the_diagonal():
    judge, trait = trial(0)
    curve = judge.curve(0 * trait)

    assert curve == pytest.approx(SHARES * curve[-1])
    assert judge.coefficient(0 * trait).value == 0


@pytest.mark.parametrize("repeats", [1, 5])
def test_for_random_scores_the_interval_covers_0_at_its_stated_rate(repeats):
    def covers(seed):
        scores = np.random.default_rng([seed, 1]).random(1_000).repeat(repeats)
        return trial(seed, repeats=repeats)[0].coefficient(scores).covers(0)

    assert 0.93 <= np.mean([covers(seed) for seed in range(500)]) <= 0.97
