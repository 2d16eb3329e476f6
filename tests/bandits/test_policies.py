import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn.linear_model import Ridge

from tests.bandits.logs import everything
from themecast import hash_random
from themecast.bandits.evidence import BanditExamples, Counts
from themecast.bandits.neural import NeuralThompson
from themecast.bandits.policies import LinUCB, Ranking, Rearmed, draw, with_floor

COUNTS = Counts(np.array([10.0, 14, 30, 2]), np.array([[100.0, 100, 100, 10]]))


def choose(policy, context, allowed, keys, floor):
    return draw(with_floor(policy.probabilities(context, allowed), allowed, floor), keys)


def some_policy(kind, random):
    """For four arms and three features."""
    return [
        Ranking.thompson(COUNTS, random),
        Ranking.epsilon_greedy(COUNTS, 0.2),
        Ranking.ucb1(COUNTS),
        LinUCB(random.normal(size=(4, 3)), random.normal(size=(4, 3, 3))),
        NeuralThompson(random.normal(size=(5, 3)), random.normal(size=(4, 8, 6))),
        Rearmed(Ranking(random.random((9, 3))), np.eye(4, 3, -1, bool)[:, ::-1]),
    ][kind]


@given(st.integers(0, 5), st.integers(0, 99))
def test_an_arm_that_is_ruled_out_has_probability_0_and_the_others_sum_to_1(kind, seed):
    random = np.random.default_rng(seed)
    allowed = random.random((300, 4)) < 0.4
    allowed[np.arange(300), random.integers(4, size=300)] = True
    policy, context = some_policy(kind, random), random.normal(size=(300, 3))

    probabilities = with_floor(policy.probabilities(context, allowed), allowed, 0.1)
    arms, chances = choose(policy, context, allowed, np.arange(300), 0.1)

    assert probabilities.sum(axis=1) == pytest.approx(1)
    np.testing.assert_array_equal(probabilities >= 0.1 / 4 - 1e-12, allowed)
    assert not probabilities[~allowed].any()
    assert allowed[np.arange(300), arms].all()
    assert chances == pytest.approx(probabilities[np.arange(300), arms])


@pytest.mark.parametrize("kind", range(6))
def test_frequencies_match_the_logged_probabilities_however_the_rows_are_split(kind):
    random, size = np.random.default_rng(kind), 40_000
    policy, context = some_policy(kind, random), random.normal(size=(size, 3))
    keys, allowed = hash_random.bits(np.arange(size)), everything(size, 4)

    arms, chances = choose(policy, context, allowed, keys, 0.2)

    # Weighted by its logged probability, each arm stands for every decision once.
    assert np.bincount(arms, 1 / chances) / size == pytest.approx(1, abs=0.07)
    for part in np.array_split(random.permutation(size), 8):
        again, _ = choose(policy, context[part], allowed[part], keys[part], 0.2)
        np.testing.assert_array_equal(again, arms[part])


def test_thompson_plays_each_arm_as_often_as_it_is_best():
    alphas, betas = COUNTS.beta()
    posteriors = [stats.beta(a, b) for a, b in zip(alphas, betas[0], strict=True)]

    def is_best(arm):
        others = [other for other in posteriors if other is not arm]
        return integrate.quad(lambda x: arm.pdf(x) * np.prod([o.cdf(x) for o in others]), 0, 1)[0]

    policy = Ranking.thompson(COUNTS, np.random.default_rng(0))

    found = policy.probabilities(np.zeros((1, 0)), everything(1, 4))[0]
    assert found == pytest.approx([is_best(arm) for arm in posteriors], abs=0.025)


def test_epsilon_greedy_takes_the_best_rate_and_ucb1_the_best_bound():
    asked = np.zeros((1, 0)), everything(1, 4)
    ucb1 = Ranking.ucb1(COUNTS)

    greedy = Ranking.epsilon_greedy(COUNTS, 0.2).probabilities(*asked)[0]

    assert greedy == pytest.approx([0.05, 0.05, 0.85, 0.05])
    assert ucb1.scores[0, 3] == pytest.approx(0.2 + np.sqrt(2 * np.log(310) / 10))
    assert ucb1.probabilities(*asked).tolist() == [[0, 0, 0, 1]]


def test_linucb_is_ridge_regression_with_a_bonus():
    random = np.random.default_rng(0)
    context, arms = random.normal(size=(600, 3)), random.integers(4, size=600)
    trials, successes = random.uniform(0.2, 1, 600), 1.0 * (random.random(600) < 0.3)
    asked, bounds = random.normal(size=(200, 3)), []
    for its in arms == np.arange(4)[:, None]:
        fitted = Ridge(1, fit_intercept=False).fit(
            context[its], (successes / trials)[its], trials[its]
        )
        inverse = np.linalg.inv(np.eye(3) + context[its].T @ np.diag(trials[its]) @ context[its])
        bounds.append(fitted.predict(asked) + 2 * np.sqrt(np.diag(asked @ inverse @ asked.T)))

    policy = LinUCB.fit(BanditExamples(context, arms, successes, trials), 4, optimism=2)

    found = policy.probabilities(asked, everything(200, 4))
    np.testing.assert_array_equal(found.argmax(axis=1), np.argmax(bounds, axis=0))


def test_an_arm_added_since_the_fit_gets_an_even_share():
    knows_b_is_best = Ranking(np.array([[0.0, 1.0, 2.0]]))  # then: a, b, and c, now retired
    same = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0]], bool)  # now: new, b, a
    allowed = np.array([[1, 1, 1], [1, 0, 0], [0, 0, 1]], bool)

    found = Rearmed(knows_b_is_best, same).probabilities(np.zeros((3, 0)), allowed)

    np.testing.assert_allclose(found, [[1 / 3, 2 / 3, 0], [1, 0, 0], [0, 0, 1]])
