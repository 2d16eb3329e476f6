"""Scenarios built by hand, with no Spark. A message is worth its score times its value."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from tests.allocation import world
from themecast.allocation.rules.past import PAST
from themecast.planning.rollout import Scenario
from themecast.planning.sample import WeightedSample
from themecast.response.policy import ResponsePolicy


def recurring(name, **rules):
    return world.campaign(name, **{"stop_after_conversion": False} | rules)


def scenario(campaigns, customers, days, scores=None, past=(), columns=None, **settings):
    """`past` has (customer, campaign, days) for a message, and None days for a conversion."""
    book = world.rulebook(campaigns, **settings)
    book = replace(book, response=ResponsePolicy.assumed(book.conf, book.campaigns, book.as_of))
    shape = customers, len(book.subjects)
    scores = (
        np.random.default_rng(0).beta(1, 4, shape) if scores is None else np.full(shape, scores)
    )
    facts = world.facts(book, scores, **columns or {})
    rows = [
        {"identity": facts["identity"][row].as_py()} | world.sent(name, ago)
        for row, name, ago in past
    ]
    return Scenario(book, days, WeightedSample.of(facts), pa.Table.from_pylist(rows, PAST))


def daily(rollout, campaign=0, figure=0):
    its = rollout.messages.campaigns == campaign
    return np.bincount(
        rollout.days, rollout.weights * rollout.figures[figure] * its, len(rollout.paused)
    )
