"""Fits the frequency model's few numbers, by maximum likelihood on a sample."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from themecast.features.histories import Histories
from themecast.models.base import Card
from themecast.models.frequency import Frequency, activity, by_column, decayed_counts
from themecast.training.examples import Examples
from themecast.training.workers import Worker

_CELLS = 2_000_000
"""Of the sample: its examples times the vocabulary."""


def fit_frequency(card: Card, examples: Examples) -> Frequency:
    return fit_to_cases(card, *_sample(card, examples))


def fit_to_cases(
    card: Card, histories: Histories, targets: np.ndarray, bought: np.ndarray, weights: np.ndarray
) -> Frequency:
    """From (rows, vocabulary) labels, and a weight for each row."""
    counts = decayed_counts(histories)
    model = Frequency(
        card, {"blend": _blend(card, histories, counts, targets), "window": np.zeros(0)}
    )
    log_shares, customers = np.log(model.shares(histories, counts)), activity(histories, counts)
    weights = weights[:, None] / weights.sum()

    def window_loss(window: np.ndarray) -> tuple[float, np.ndarray]:
        logits = window[0] * log_shares + customers.dot(window[1:])[:, None]
        chance = expit(logits)
        error = (chance - bought) * weights
        loss = -(np.log(np.abs(~bought - chance) + 1e-12) * weights).sum()
        return loss, np.append((error * log_shares).sum(), error.sum(axis=1) @ customers)

    model.window = _minimise(window_loss, np.append(1.0, np.zeros(customers.shape[1])))
    return model


def _blend(card: Card, histories: Histories, counts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The weight of each half-life's counts, and of the popularity, with the best log loss."""
    rows, columns = np.nonzero(targets)
    shares = targets[rows, columns] / max(targets.sum(), 1)
    parts = [by_column(card, histories, each) for each in counts.T]
    own = np.column_stack([*(p[rows, columns] for p in parts), np.array(card.popularity)[columns]])
    totals = np.column_stack([*(p.sum(axis=1)[rows] for p in parts), np.ones(len(rows))])

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        blend = np.exp(logs)
        mass, whole = own @ blend, totals @ blend
        return shares @ np.log(whole / mass), blend * (
            (shares / whole) @ totals - (shares / mass) @ own
        )

    return np.exp(_minimise(loss, np.zeros(own.shape[1])))


def _minimise(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray
) -> np.ndarray:
    """The bounds keep a tiny sample from making the model certain."""
    bounds = [(-5, 5)] * len(start)
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x


def _sample(card: Card, examples: Examples) -> tuple[Histories, np.ndarray, np.ndarray, np.ndarray]:
    width = len(card.vocabulary)
    wanted = min(_CELLS // width, 20_000)
    parts, labelled = [], []
    for labels, cutoffs, rng in examples.draw(examples.all_days, Worker()):
        chosen = cutoffs.take(rng.permutation(len(cutoffs.as_of))[:wanted])
        parts.append(labels.timeline.at(chosen.customers, chosen.as_of, events=False))
        columns = card.vocabulary.columns(labels.timeline.theme_names)
        labelled.append(
            (*labels.at(chosen.customers, chosen.as_of).dense(columns, width), chosen.weights)
        )
        wanted -= len(chosen.as_of)
        if not wanted:
            break
    targets, bought, weights = map(np.concatenate, zip(*labelled, strict=True))
    return Histories.concat(parts), targets, bought, weights
