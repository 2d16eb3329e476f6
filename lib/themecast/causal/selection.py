"""Fits both uplift learners, and lets one allocate once it beats propensity on held-out data."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from themecast import hash_random
from themecast.causal.examples import UpliftExamples, UpliftInputs
from themecast.causal.intervals import Estimate
from themecast.causal.learners import LEARNERS, UpliftArrays, UpliftModel, cross_fit, fit
from themecast.causal.qini import Qini

MIN_CUSTOMERS = 150
"""Sent to, and held out, each."""
MIN_CONVERSIONS = 50
MIN_PER_CAMPAIGN = 100
"""Examples on each side, below which the model leaves a campaign to its scores."""
_FOLD_ENDS = (0.3, 0.6)
"""Two folds of customers to learn from; the rest are held out."""
_LEAST_EFFECT_PER_SCORE = 0.01


@dataclass(frozen=True)
class RankingResult:
    """How one way to rank customers did on the held-out ones."""

    curve: np.ndarray
    """At `qini.SHARES`."""
    qini: Estimate
    gain: Estimate
    """Its Qini coefficient, less that of propensity."""


@dataclass(frozen=True)
class Selection:
    verdict: str
    model: UpliftModel | None = None
    """The winner, fitted on every example. None leaves allocation to propensity."""
    rankings: dict[str, RankingResult] = field(default_factory=dict)


def select(examples: UpliftExamples, in_force: bool = False) -> Selection:
    """To take over, a learner's gain needs an interval above 0; to stay, an estimate above 0.

    Args:
        in_force: Whether the last selection gave a model.
    """
    examples = _of_known_campaigns(examples)
    if lack := _lack(examples):
        return Selection(f"Too little data for an uplift model: {lack}")
    inputs = UpliftInputs.describing(examples)
    encoded = inputs.encode(examples.traits, len(examples))
    matrix = inputs.matrix(examples.campaigns, examples.scores, encoded)
    rows = UpliftArrays(examples.customers, matrix, examples.sent, examples.converted)
    folds = np.searchsorted(_FOLD_ENDS, hash_random.uniform("uplift folds", rows.customers))
    nuisance, learning = cross_fit(rows, folds), folds < len(_FOLD_ENDS)

    test, (chance, without, with_message) = rows.where(~learning), nuisance.where(~learning)
    expected = chance * with_message + (1 - chance) * without
    judge = Qini(test.customers, test.matrix[:, 0], test.sent - chance, test.converted - expected)
    orders = {"propensity": test.matrix[:, 1]} | {
        name: fit(name, rows.where(learning), nuisance.where(learning)).effects(test.matrix)
        for name in LEARNERS
    }
    rankings = {
        name: RankingResult(
            judge.curve(order),
            judge.coefficient(order),
            judge.coefficient(order, over=orders["propensity"]),
        )
        for name, order in orders.items()
    }

    def proof(name: str) -> float:
        return rankings[name].gain.value if in_force else rankings[name].gain.low

    best = max(LEARNERS, key=lambda name: (proof(name) > 0, rankings[name].gain.value))
    gain = f"Qini gain {rankings[best].gain:+.4f}"
    if not proof(best) > 0:
        return Selection(f"No uplift model beats propensity ({best}: {gain})", None, rankings)
    learner, sent = fit(best, rows, nuisance), matrix[rows.sent]
    scale = learner.effects(sent).sum(dtype=float) / max(sent[:, 1].sum(dtype=float), 1)
    model = UpliftModel(learner, inputs, max(float(scale), _LEAST_EFFECT_PER_SCORE))
    return Selection(f"The {best} is ahead of propensity: {gain}", model, rankings)


def _of_known_campaigns(examples: UpliftExamples) -> UpliftExamples:
    names, which = np.unique(examples.campaigns, return_inverse=True)
    sides = [np.bincount(which[side], None, len(names)) for side in (examples.sent, ~examples.sent)]
    return examples.take(np.flatnonzero(np.minimum(*sides)[which] >= MIN_PER_CAMPAIGN))


def _lack(examples: UpliftExamples) -> str | None:
    if not len(examples):
        return f"no campaign has {MIN_PER_CAMPAIGN} examples both sent and held out"
    for name, side in (("held out", ~examples.sent), ("sent to", examples.sent)):
        if (count := len(np.unique(examples.customers[side]))) < MIN_CUSTOMERS:
            return f"{count} customers were {name}, and it needs {MIN_CUSTOMERS}"
    if (count := int(examples.converted.sum())) < MIN_CONVERSIONS:
        return f"{count} examples converted, and it needs {MIN_CONVERSIONS}"
    return None
