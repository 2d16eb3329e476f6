"""A forecast on a sample, against the same forecast on everyone."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.allocation.world import DAY, random_night
from tests.planning.scenarios import daily, recurring, scenario
from themecast.allocation.rules.past import PAST
from themecast.planning.rollout import COST, GROSS, MESSAGES, REWARDS, Scenario, roll_out
from themecast.planning.sample import WeightedSample
from themecast.response.policy import ResponsePolicy

CAMPAIGNS = [
    recurring("large", quota=800),
    recurring("tiny quota", quota=2),
    recurring("tiny audience", eligibility="vip", cooldown_days=3),
    recurring("rewarded", reward=2, cost=0.1, budget=400, end=DAY + timedelta(9)),
    recurring("by post", channels="post", cooldown_days=30),
]
CHANNELS = {"email": {}, "post": {"capacity": 60, "cost": 1}}


@pytest.fixture(scope="module")
def everyone():
    columns = {"meets": {row: [2] for row in range(25)}}
    return scenario(CAMPAIGNS, 20_000, 10, columns=columns, channels=CHANNELS, exploration=0.1)


@pytest.mark.slow
def test_small_quotas_and_audiences_are_forecast_as_well_as_large_ones(everyone):
    whole, sampled = (roll_out(each).totals() for each in (everyone, everyone.thinned(1_000)))

    assert whole[MESSAGES, 1] == 20 and 0 < whole[MESSAGES, 2] <= 75
    np.testing.assert_allclose(sampled[MESSAGES], whole[MESSAGES], rtol=0.08)
    np.testing.assert_allclose(sampled[[COST, REWARDS]].sum(0), whole[[COST, REWARDS]].sum(0), 0.05)
    np.testing.assert_allclose(sampled[GROSS], whole[GROSS], rtol=0.08)


def test_the_buckets_samples_stand_for_everyone(everyone):
    facts = everyone.sample.facts
    buckets = [WeightedSample.of(facts[first : first + 5_000]) for first in range(0, 20_000, 5_000)]

    sample = WeightedSample.join([bucket.draw(everyone.book, 250, 4) for bucket in buckets])

    assert len(sample) == 1_000
    assert sample.weights.min() == 1 and sample.weights.max() <= 40
    assert sample.weights.sum() == pytest.approx(20_000, rel=0.01)
    assert sample.weights[sample.facts["meets"].is_valid().to_numpy()].tolist() == [1] * 25


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_weighted_messages_keep_every_limit(seed):
    book, facts = random_night(seed, 150, exploration=0.1)
    book = replace(book, response=ResponsePolicy.assumed(book.conf, book.campaigns, DAY))
    small = Scenario(book, 3, WeightedSample.of(facts), PAST.empty_table()).thinned(40)

    rollout = roll_out(small)

    assert (rollout.weights > 0).all()
    for at, campaign in enumerate(book.campaigns):
        assert daily(rollout, at).max() <= book.quotas[at] + 1e-6
        if campaign.budget is not None:
            assert (
                rollout.totals()[[COST, REWARDS], at].sum()
                <= float(book.budget_left(campaign)) + 1e-4
            )
    for at, channel in enumerate(book.conf.channels.values()):
        sent = np.bincount(rollout.days, rollout.weights * (rollout.messages.channels == at), 3)
        assert channel.capacity is None or sent.max() <= channel.capacity + 1e-6
