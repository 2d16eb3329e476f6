import numpy as np
import pytest

from tests.bandits.logs import everything
from themecast.bandits.evidence import BanditExamples
from themecast.bandits.neural import NeuralThompson, _kinship, _Loss

SLOTS = [(placement, position) for placement in "ab" for position in (1, 2)]


def examples(rates, size, trials=lambda arms: np.ones(len(arms))):
    random = np.random.default_rng(0)
    context = np.column_stack([random.normal(size=(size, 2)), np.ones(size)])
    arms = random.integers(4, size=size)
    successes = random.random(size) < rates(context, arms) * trials(arms)
    return BanditExamples(context, arms, successes.astype(float), trials(arms))


def test_the_gradient_is_the_slope_of_the_loss():
    random = np.random.default_rng(0)
    loss = _Loss(examples(lambda *_: 0.3, 500), _kinship(SLOTS), random)
    point, direction = random.normal(size=(2, loss.size))

    slope = (loss(point + 1e-3 * direction)[0] - loss(point - 1e-3 * direction)[0]) / 2e-3

    assert loss(point)[1] @ direction == pytest.approx(slope, rel=0.02)


def test_it_learns_a_best_slot_that_no_line_through_the_context_gives():
    def best(context):
        return np.where(np.abs(context[:, 0]) > 0.67, 0, 3)

    seen = examples(lambda context, arms: np.where(arms == best(context), 0.3, 0.1), 12_000)

    policy = NeuralThompson.fit(seen, SLOTS, np.random.default_rng(0))

    found = policy.probabilities(seen.context, everything(12_000, 4))
    assert found[np.arange(12_000), best(seen.context)].mean() > 0.85


def test_a_slot_whose_outcomes_are_mostly_pending_is_not_taken_for_a_bad_one():
    seen = examples(
        lambda _, arms: np.where(arms == 1, 0.4, 0.2),
        8_000,
        lambda arms: np.where(arms == 1, 0.2, 1),
    )

    policy = NeuralThompson.fit(seen, SLOTS, np.random.default_rng(0))

    assert policy.probabilities(seen.context, everything(8_000, 4))[:, 1].mean() > 0.9
