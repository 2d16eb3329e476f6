"""The chance that a customer spends at a merchant within the scoring window.

Two small regressions are fitted on the last weeks of some customers' histories, over all merchants,
so a merchant needs no model of its own and a new campaign no training:

- for a merchant that the customer has visited, whether they come back;
- for any other, their appetite for new merchants in its theme, times the merchant's appeal
  to the customer's `Segments`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from themecast.subjects.segments import Segments
from themecast.subjects.visits import VisitFeatures, Visits, positions

_CUTOFFS, _WEEK = 4, 7
_RIDGE, _STEPS = 10.0, 8
_MOST_PAIRS = 60_000
"""For each cutoff. A regression with thirty terms gains nothing from more."""
_PRIOR_RETURNS, _PRIOR_FIRST_VISITS = 10.0, 3.0
_CONTROLS = 3


@dataclass(frozen=True)
class MerchantModel:
    """The arrays after the coefficients are (merchants,), by ascending id."""

    day: int
    returning: np.ndarray
    trying: np.ndarray
    segments: Segments
    ids: np.ndarray
    themes: np.ndarray
    """Each one's commonest theme id; 0 where none of the customers has been there."""
    loyalty: np.ndarray
    """Added to the log odds of coming back."""
    appeal: np.ndarray
    """(merchants, SEGMENTS): times a stranger's shares and appetite, their rate."""

    @property
    def appetite_themes(self) -> np.ndarray:
        return np.unique(self.themes)

    def predict(self, visits: Visits) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each customer's shares of the segments, and then appetites in `appetite_themes`; the rows
        of `visits` that begin a pair with one of `ids`; and those pairs' rates."""
        features = VisitFeatures(visits, self.day)
        at = positions(self.ids, visits.merchant[visits.firsts])
        logits = _linear(self.returning, features.of_merchants()[:, at >= 0])
        rates = np.logaddexp(0, logits + self.loyalty[at[at >= 0]])
        appetites = _appetites(self.trying, features, self.appetite_themes)
        return np.hstack([self.segments.shares(visits), appetites]), visits.firsts[at >= 0], rates


@dataclass(frozen=True)
class _Lesson:
    """What was known at one cutoff, and what followed."""

    features: VisitFeatures
    inputs: np.ndarray
    """(features, pairs) of the visited merchants."""
    merchant: np.ndarray
    returned: np.ndarray
    tried: Visits
    """The window's visits."""
    is_new: np.ndarray
    """The rows of `tried` that begin a pair with no earlier visit."""

    @classmethod
    def at(cls, visits: Visits, cutoff: int, window: int) -> _Lesson:
        before, after = visits.between(0, cutoff), visits.between(cutoff, cutoff + window)
        known, bought = before.pairs[before.firsts], after.pairs[after.firsts]
        features = VisitFeatures(before, cutoff)
        is_new = ~np.isin(bought, known) & (after.merchant[after.firsts] != 0)
        merchant, returned = before.merchant[before.firsts], np.isin(known, bought)
        return cls(
            features, features.of_merchants(), merchant, returned, after, after.firsts[is_new]
        )


def fit_merchants(
    visits: Visits, ids: Sequence[int], day: int, window: int, late_days: int = 0
) -> MerchantModel:
    """For these merchants on this day. With too little history, it counts visits.

    Args:
        late_days: The last days, whose purchases may not all be known, teach nothing.
    """
    wanted = np.unique(np.array(ids, np.int32))
    first, last = visits.day.min(initial=day), visits.day.max(initial=0)
    day = min(day, int(last) + 1) if len(visits.day) else day  # a late feed is no lapse
    cutoffs = day - late_days - window - _WEEK * np.arange(_CUTOFFS)
    lessons = [_Lesson.at(visits, cutoff, window) for cutoff in cutoffs.tolist() if cutoff > first]
    empty = VisitFeatures(visits.between(0, 0), day)
    returning = _fit_returning(lessons, len(empty.of_merchants()), window)
    trying = _fit_trying(lessons, empty)
    themes = _commonest_themes(visits, wanted)
    loyalty = _loyalty(lessons, returning, wanted)
    appeal = _appeal(lessons, trying, wanted, themes, visits, window)
    segments = Segments.fit(visits)
    affinities = _affinities(segments, VisitFeatures(visits, day), trying, wanted, themes)
    appeal = appeal[:, None] * affinities
    return MerchantModel(day, returning, trying, segments, wanted, themes, loyalty, appeal)


def _fit_returning(lessons: Sequence[_Lesson], features: int, window: int) -> np.ndarray:
    counting = np.zeros(features + 1)
    counting[:2] = np.log(window), 1
    inputs, returned = [np.zeros((features, 0))], [np.zeros(0)]
    for lesson in lessons:
        named = np.flatnonzero(lesson.merchant)
        some = named[:: len(named) // _MOST_PAIRS + 1]
        inputs.append(lesson.inputs[:, some])
        returned.append(lesson.returned[some])
    return _logistic(np.hstack(inputs), np.concatenate(returned), counting)


def _fit_trying(lessons: Sequence[_Lesson], empty: VisitFeatures) -> np.ndarray:
    """Tells those who tried a merchant from customers taken at random, in the same theme."""
    nobody = np.zeros(0, int)
    inputs, tried, random = [empty.of_themes(nobody, nobody)], [nobody], np.random.default_rng(0)
    for lesson in lessons:
        new = lesson.is_new[:: len(lesson.is_new) * _CONTROLS // _MOST_PAIRS + 1]
        others = random.integers(lesson.tried.customers, size=_CONTROLS * len(new))
        customers = np.append(lesson.tried.customer[new], others)
        themes = np.tile(lesson.tried.theme[new], 1 + _CONTROLS)
        inputs.append(lesson.features.of_themes(customers, themes))
        tried.append(np.arange(len(customers)) < len(new))
    return _logistic(np.hstack(inputs), np.concatenate(tried), np.zeros(len(inputs[0]) + 1))


def _loyalty(lessons: Sequence[_Lesson], returning: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """One Newton step for each merchant's own term, which is drawn toward 0."""
    surplus, information = np.zeros((2, len(ids)))
    for lesson in lessons:
        at = positions(ids, lesson.merchant)
        chances = _sigmoid(_linear(returning, lesson.inputs[:, at >= 0]))
        surplus += np.bincount(at[at >= 0], lesson.returned[at >= 0] - chances, len(ids))
        information += np.bincount(at[at >= 0], chances * (1 - chances), len(ids))
    return np.log1p((surplus / (information + _PRIOR_RETURNS)).clip(-0.9))


def _appeal(
    lessons: Sequence[_Lesson],
    trying: np.ndarray,
    ids: np.ndarray,
    themes: np.ndarray,
    visits: Visits,
    window: int,
) -> np.ndarray:
    """First visits over the appetite of those who had not been, drawn toward the longer run's."""
    columns, column = np.unique(themes, return_inverse=True)
    firsts, appetite = np.zeros((2, len(ids)))
    for lesson in lessons:
        appetites, before = _appetites(trying, lesson.features, columns), lesson.features.visits
        at = positions(ids, lesson.merchant)
        theirs = appetites[before.customer[before.firsts][at >= 0], column[at[at >= 0]]]
        appetite += appetites.sum(axis=0)[column] - np.bincount(at[at >= 0], theirs, len(ids))
        firsts += _count(ids, lesson.tried.merchant[lesson.is_new])
    visitors = _count(ids, visits.merchant[visits.firsts]) + 0.5
    if not lessons:
        days = np.ptp(visits.day) + 1 if len(visits.day) else 1
        return visitors / max(visits.customers, 1) * window / (days + 4 * window)
    usual = visitors * (sum(len(lesson.is_new) for lesson in lessons) + 1) / len(visits.firsts)
    firsts = usual * (firsts + _PRIOR_FIRST_VISITS) / (usual + _PRIOR_FIRST_VISITS)
    return firsts / (appetite.clip(0) + 1)


def _affinities(
    segments: Segments,
    features: VisitFeatures,
    trying: np.ndarray,
    ids: np.ndarray,
    themes: np.ndarray,
) -> np.ndarray:
    """Scaled so that they move a merchant's first visits between strangers, and add none."""
    visits, (columns, column) = features.visits, np.unique(themes, return_inverse=True)
    appetites, shares = _appetites(trying, features, columns), segments.shares(visits)
    strangers = (appetites.T @ shares)[column] + segments.usual
    at = positions(ids, visits.merchant[visits.firsts])
    visitors, at = visits.customer[visits.firsts][at >= 0], at[at >= 0]
    np.subtract.at(strangers, at, appetites[visitors, column[at], None] * shares[visitors])
    found = segments.affinities(visits, ids)
    return found * (strangers.sum(axis=1) / (strangers * found).sum(axis=1))[:, None]


def _appetites(trying: np.ndarray, features: VisitFeatures, themes: np.ndarray) -> np.ndarray:
    """(customers, themes). Theme 0 has no visits, so it gives that of any theme never bought."""
    everyone = np.arange(features.visits.customers)
    logs = _linear(trying, features.of_themes(everyone, np.zeros_like(everyone)))
    logs = np.repeat(logs[:, None], len(themes), axis=1)
    customers, active = features.active_themes
    at = positions(themes, active)
    own = features.of_themes(customers[at >= 0], active[at >= 0])
    logs[customers[at >= 0], at[at >= 0]] = _linear(trying, own)
    return np.exp(logs)


def _commonest_themes(visits: Visits, ids: np.ndarray) -> np.ndarray:
    at = positions(ids, visits.merchant)
    pairs, counts = np.unique((at << 16 | visits.theme)[at >= 0], return_counts=True)
    pairs, themes = pairs[np.lexsort([counts, pairs >> 16])], np.zeros(len(ids), int)
    is_last = np.diff(pairs >> 16, append=-1) != 0
    themes[pairs[is_last] >> 16] = pairs[is_last] & 0xFFFF
    return themes


def _logistic(inputs: np.ndarray, outcomes: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Newton's method for a ridge regression toward `prior`. The intercept comes first."""
    design, found = np.vstack([np.ones(len(outcomes)), inputs]), prior

    def loss(values: np.ndarray) -> float:
        logits = values @ design
        penalty = _RIDGE * ((values - prior) ** 2).sum() / 2
        return float(np.logaddexp(0, logits).sum() - logits @ outcomes + penalty)

    least = loss(found)
    for _ in range(_STEPS):
        chances = _sigmoid(found @ design)
        scaled = design * np.sqrt(chances * (1 - chances))
        gradient = design @ (outcomes - chances) - _RIDGE * (found - prior)
        move = np.linalg.solve(scaled @ scaled.T + _RIDGE * np.eye(len(prior)), gradient)
        if move @ gradient < 0.5:
            break
        for share in 0.5 ** np.arange(6):
            if (tried := loss(found + share * move)) < least:
                found, least = found + share * move, tried
                break
    return found


def _linear(coefficients: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return coefficients[0] + coefficients[1:] @ inputs


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _count(ids: np.ndarray, merchants: np.ndarray) -> np.ndarray:
    return np.bincount(positions(ids, merchants) + 1, minlength=len(ids) + 1)[1:]
