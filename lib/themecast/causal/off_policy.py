"""Estimates a policy's mean reward from another policy's log, in two passes of mergeable sums.

The first pass fits a linear reward model for each fold of units, on the other folds. The second
adds up each estimator's terms within units, which gives intervals that allow for repeated rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from themecast import hash_random
from themecast.causal.intervals import Estimate, Moments, by_unit
from themecast.errors import ThemecastError

FOLDS = 5
_RIDGE = 0.1
_TYPICAL, _LARGEST = 2, 3
"""Most samples of heavy-tailed rewards understate their sizes. These factors keep each tail of an
interval under 2.5% for log-normal rewards with a sigma of up to 2."""

T = TypeVar("T")


class TargetPolicy(NamedTuple):
    """What a policy would have done in each row of a log."""

    probabilities: np.ndarray
    """(rows,): its chance of taking the logged action."""
    features: np.ndarray
    """(rows, features): those of its own action, averaged over its chances."""
    acts: np.ndarray
    """(rows,) Boolean. Where it does nothing, its reward is known to be 0."""


@dataclass(frozen=True)
class Log:
    """Some rows of a log."""

    units: np.ndarray
    """(rows,) integers. Rows of one unit, such as a customer, need not be independent."""
    rewards: np.ndarray
    propensities: np.ndarray
    features: np.ndarray
    """(rows, features) of the context and the logged action, each about 0 to 1."""
    policies: tuple[TargetPolicy, TargetPolicy]
    """The target, and the one to compare it with."""

    @property
    def folds(self) -> np.ndarray:
        return (hash_random.uniform("reward folds", self.units) * FOLDS).astype(int)


class Passes(Protocol):
    def __call__(self, function: Callable[[Iterable[Log]], T | None]) -> T | None:
        """Apply a function to each part of the log, and add the results up; None for no rows.

        A part holds whole units, and a unit's rows come together, in ascending order of units.
        """
        ...


@dataclass(frozen=True)
class LogStats:
    """The first pass."""

    rows: int
    grams: np.ndarray
    """(folds, features, features)."""
    crosses: np.ndarray
    """(folds, features), with the reward."""
    wanted: np.ndarray
    """(policies, features): the sums of the policies' features."""

    def __add__(self, other: LogStats) -> LogStats:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return LogStats(*(ours + theirs for ours, theirs in pairs))


class EstimatorTerms(NamedTuple):
    """One policy's part of the second pass: a column for each row, or their sums."""

    rows: np.ndarray
    acts: np.ndarray
    weights: np.ndarray
    weights_squared: np.ndarray
    weighted: np.ndarray
    weighted_sizes: np.ndarray
    weighted_squared: np.ndarray
    clipped: np.ndarray
    predicted: np.ndarray
    influence: np.ndarray
    """How far the row moves the sum of `predicted`, through the fit."""
    correction: np.ndarray
    excess: np.ndarray
    """By how much its weight passes the other policy's, if it does."""
    excess_squared: np.ndarray

    @property
    def doubly_robust(self) -> np.ndarray:
        return (self.predicted + self.correction) / self.rows


_TERMS = 2 * len(EstimatorTerms._fields)


class Sizes(NamedTuple):
    """The first three powers of the positive ones among some numbers; or their sums."""

    first: np.ndarray
    second: np.ndarray
    third: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray) -> Sizes:
        positive = numbers.clip(min=0)
        return cls(positive, positive**2, positive**3)

    def event(self, weight: float) -> float:
        """From sums: what a row of this weight adds, each number counting by its size."""
        return _TYPICAL * weight * _ratio(self.second, self.first)

    @property
    def largest(self) -> float:
        """From sums: about the largest number that another sample might hold."""
        return _LARGEST * _ratio(self.third, self.second)


@dataclass(frozen=True)
class Evaluation:
    """Both passes. Policy 0 is the target, and policy 1 what it is compared with."""

    stats: LogStats
    moments: Moments
    clip: float

    def sums(self, policy: int) -> EstimatorTerms:
        return _split(self.moments.sums)[policy]

    def estimate(self, policy: int, formula: Callable[[EstimatorTerms], np.ndarray]) -> Estimate:
        return self.moments.estimate(lambda sums: formula(_split(sums)[policy]))

    def estimates(self, policy: int) -> dict[str, Estimate]:
        """The mean reward per row, by each estimator."""
        of, sums = partial(self.estimate, policy), self.sums(policy)
        direct = of(lambda t: (t.predicted + t.influence) / t.rows)
        rewards, errors = self._sizes
        weight = _ratio(sums.weights_squared, sums.weights)

        def skewed(estimate: Estimate, sizes: list[Sizes], weight: float) -> Estimate:
            up, down = (max(s.event(weight), min(weight, 1) * s.largest) for s in sizes)
            return self._with_events(estimate, up, down)

        return {
            "ips": skewed(of(lambda t: t.weighted / t.rows), rewards, weight),
            "clipped_ips": skewed(
                of(lambda t: t.clipped / t.rows), rewards, min(weight, self.clip)
            ),
            "snips": skewed(of(lambda t: t.weighted / t.weights * t.acts / t.rows), errors, weight),
            "dm": skewed(replace(direct, value=float(sums.predicted / sums.rows)), errors, weight),
            "dr": skewed(of(lambda t: t.doubly_robust), errors, weight),
        }

    @property
    def difference(self) -> Estimate:
        """The target less the other, doubly robust. Rows on which they agree cancel."""
        estimate = self.moments.estimate(
            lambda sums: np.subtract(*(terms.doubly_robust for terms in _split(sums)))
        )
        more, less = (_ratio(t.excess_squared, t.excess) for t in _split(self.moments.sums))
        above, below = self._sizes[1]
        up = max(above.event(more), below.event(less))
        return self._with_events(estimate, up, max(below.event(more), above.event(less)))

    @property
    def _sizes(self) -> list[list[Sizes]]:
        """Of the rewards, and of the reward model's errors: above 0, and below."""
        pairs = self.moments.sums[_TERMS:].reshape(2, 2, -1)
        return [[Sizes(*sums) for sums in pair] for pair in pairs]

    def _with_events(self, estimate: Estimate, up: float, down: float) -> Estimate:
        """Any reward of the log could have come in a row with a large weight."""
        return estimate.with_events(up / self.stats.rows).with_events(-down / self.stats.rows)


def evaluate(passes: Passes, *, clip: float | None = None, predicted: bool = False) -> Evaluation:
    """Run both passes.

    Args:
        clip: The largest weight in clipped IPS. Left out, the square root of the rows.
        predicted: The one feature is a reward model's prediction, to be used as it is.
    """
    if clip is not None and not 0 < clip < np.inf:
        raise ThemecastError(f"--clip is {clip}. Give a weight above 0, such as 10.")
    stats = passes(_profile)
    if stats is None:
        raise ThemecastError("The log has no rows.")
    if predicted:
        slopes, pulls = np.ones((FOLDS, 1)), np.zeros((2, 1))
    else:
        gram = stats.grams.sum(axis=0) + _RIDGE * np.eye(stats.grams.shape[1])
        others = (stats.crosses.sum(axis=0) - stats.crosses)[:, :, None]
        slopes = np.linalg.solve(gram - stats.grams, others)[:, :, 0]
        pulls = np.linalg.solve(gram, stats.wanted.T).T
    clip = clip or stats.rows**0.5
    moments = passes(partial(_moments, partial(_terms, slopes, pulls, clip)))
    assert moments
    return Evaluation(stats, moments, clip)


def _profile(logs: Iterable[Log]) -> LogStats | None:
    total = None
    for log in logs:
        if not ((log.propensities > 0) & (log.propensities <= 1)).all():
            raise ThemecastError(
                "The log has a propensity that is missing, 0 or above 1. It must be logged with "
                "each decision, and cannot be made up afterwards."
            )
        folds = np.arange(FOLDS)[:, None] == log.folds
        part = LogStats(
            len(log.units),
            np.array([log.features[fold].T @ log.features[fold] for fold in folds]),
            np.array([log.rewards[fold] @ log.features[fold] for fold in folds]),
            np.array([policy.features.sum(axis=0) for policy in log.policies]),
        )
        if part.rows:
            total = total + part if total else part
    return total


def _terms(slopes: np.ndarray, pulls: np.ndarray, clip: float, log: Log) -> np.ndarray:
    """(rows, terms): each policy's `EstimatorTerms`, then the `Sizes` of rewards and errors."""
    own = slopes[log.folds]
    errors = log.rewards - (log.features * own).sum(axis=1)
    columns: list[np.ndarray] = []
    both = np.array([p.acts * p.probabilities / log.propensities for p in log.policies])
    for policy, pull, weights in zip(log.policies, pulls, both, strict=True):
        weighted, excess = weights * log.rewards, weights - both.min(axis=0)
        columns += EstimatorTerms(
            rows=np.ones(len(weights)),
            acts=policy.acts,
            weights=weights,
            weights_squared=weights**2,
            weighted=weighted,
            weighted_sizes=np.abs(weighted),
            weighted_squared=weighted**2,
            clipped=np.minimum(weights, clip) * log.rewards,
            predicted=(policy.features * own).sum(axis=1),
            influence=log.features @ pull * errors,
            correction=weights * errors,
            excess=excess,
            excess_squared=excess**2,
        )
    for numbers in (log.rewards, -log.rewards, errors, -errors):
        columns += Sizes.of(numbers)
    return np.column_stack(columns)


def _moments(terms_of: Callable[[Log], np.ndarray], logs: Iterable[Log]) -> Moments | None:
    """A batch's last unit is held back, because the next batch may have more of its rows."""
    last_unit, last = np.zeros(0, np.int64), np.zeros((0, _TERMS + 4 * len(Sizes._fields)))
    total = Moments.of(last)
    for log in logs:
        if len(log.units):
            units = np.append(last_unit, log.units)
            sums = by_unit(units, np.vstack([last, terms_of(log)]))
            total += Moments.of(sums[:-1])
            last_unit, last = units.max(keepdims=True), sums[-1:]
    return total + Moments.of(last) if len(last) else None


def _split(sums: np.ndarray) -> list[EstimatorTerms]:
    return [EstimatorTerms(*half) for half in sums[:_TERMS].reshape(2, -1)]


def _ratio(total: np.ndarray, over: np.ndarray) -> float:
    return float(total / over) if over else 0.0
