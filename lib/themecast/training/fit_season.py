"""Fits the effect of trend and season on a model that was fitted without them."""

from __future__ import annotations

import numpy as np

from themecast.models.base import ThemeModel
from themecast.models.population import CLOSED, SIGNALS, USUAL_WEIGHTS
from themecast.training.examples import Examples
from themecast.training.workers import Worker

_CELLS = 2_000_000
"""Of the sample: its examples times the vocabulary."""
_MOST_EXAMPLES = 20_000
_PRIOR_PRECISION = 20
_STEPS = 8


def fit_season(model: ThemeModel, examples: Examples) -> tuple[float, ...]:
    """`Card.season`: regressions on the signals, with the model's own predictions as offsets."""
    card, width = model.card, len(model.card.vocabulary)
    assert card.population
    labels, cutoffs, rng = next(examples.draw(examples.all_days, Worker()))
    some = rng.permutation(len(cutoffs.as_of))[: min(_CELLS // width, _MOST_EXAMPLES)]
    cutoffs = cutoffs.take(np.sort(some))
    signals, places = card.signals(cutoffs.as_of)
    columns = card.vocabulary.columns(labels.timeline.theme_names)
    targets, bought = labels.at(cutoffs.customers, cutoffs.as_of).dense(columns, width)
    next_theme, chances = model.predict(labels.timeline.at(cutoffs.customers, cutoffs.as_of))
    is_usual = ~card.population.is_disrupted(cutoffs.as_of, card.window_days, CLOSED)
    counts = (cutoffs.weights * is_usual)[:, None]

    def by_cutoff(values: np.ndarray) -> np.ndarray:
        sums = np.zeros(signals.shape[:2])
        np.add.at(sums, places, values)
        return sums

    # The next theme's shares sum to 1, so only a signal's difference between themes moves them.
    expected = by_cutoff(next_theme * targets.sum(axis=1, keepdims=True))
    mean = np.einsum("ct,cts->cs", expected / (expected.sum(axis=1)[:, None] + 1e-9), signals)
    weights = [
        _poisson(signals - mean[:, None], by_cutoff(targets), expected),
        _poisson(signals, by_cutoff(bought * counts), by_cutoff(chances * counts)),
    ]
    return tuple(np.concatenate(weights).round(4).tolist())


def _poisson(signals: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The signals' weights, drawn toward the usual ones. The level is the nightly update's job."""
    terms = np.column_stack([signals.reshape(-1, len(SIGNALS)), np.ones(observed.size)])
    weights = prior = np.append(USUAL_WEIGHTS, 0)
    for _ in range(_STEPS):  # Newton's method
        means = expected.ravel() * np.exp(terms @ weights)
        slope = (observed.ravel() - means) @ terms - _PRIOR_PRECISION * (weights - prior)
        curvature = (terms.T * means) @ terms + _PRIOR_PRECISION * np.eye(len(prior))
        weights = weights + np.linalg.solve(curvature, slope).clip(-1, 1)
    return weights[:-1]
