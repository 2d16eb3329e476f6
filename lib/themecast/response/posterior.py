"""Finds the response model's posterior: Fisher scoring, with a Laplace approximation.

A row converts by its age with chance 1 - exp(-own rate × share known - caused rate × share known).
Between steps, each group's prior variance is estimated again from its evidence (MacKay's rule),
so that terms which explain nothing shrink away, and those that explain much are let go.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from themecast.response.censoring import LagCurves
from themecast.response.terms import BASE, LIFT, Cell, Prior, Terms

_FEWEST_STEPS, _MOST_STEPS = 4, 20
_SETTLED = 0.2
"""It stops at a step that gains less log likelihood than this: one within the noise."""
_FIRMNESS = 0.3
"""A stated prior variance counts as much as this many well-measured coefficients."""
_ROUNDS = 3
_LARGEST_VARIANCE = 1.0
"""Beyond it, a rate that tends to 0 would be chased for ever."""
_CELLS_AT_ONCE = 512
_LOG_RATES = (-25.0, 4.0)


@dataclass(frozen=True)
class Data:
    """Trials, sorted by cell. The arrays are (rows,) unless they say otherwise."""

    cells: Sequence[Cell]
    starts: np.ndarray
    """(cells + 1,): each cell's first row."""
    columns: np.ndarray
    """(columns, rows) float32."""
    offset: np.ndarray
    """The log of the customer's own rate, by the score."""
    sent: np.ndarray
    weight: np.ndarray
    age: np.ndarray
    lag: np.ndarray
    """Of the outcome; -1 for none yet."""
    curves: tuple[LagCurves, LagCurves]
    """For BASE and LIFT, before any evidence."""


@dataclass(frozen=True)
class Posterior:
    mode: np.ndarray
    """(parameters,)."""
    root: np.ndarray
    """(parameters, parameters): the covariance is `root @ root.T`."""
    slopes: np.ndarray
    """(rows,): the slope of each row's log likelihood in the log of its caused rate."""
    information: np.ndarray
    """(rows,): the variance of that slope."""


class Design:
    """The map from parameters to each row's two log rates, worked out a cell at a time."""

    def __init__(self, data: Data, terms: Terms) -> None:
        self._data, self._terms, count = data, terms, len(data.columns)
        used, self._column = np.unique(terms.side * count + terms.column, return_inverse=True)
        self._sides = [slice(0, (used < count).sum()), slice((used < count).sum(), len(used))]
        self._used = used % count
        self._spans = list(map(slice, data.starts[:-1], data.starts[1:]))
        levels = [terms.of_cell(cell) for cell in data.cells]
        ends = np.cumsum([0, *map(len, levels)])
        marks = np.ones(ends[-1], np.float32), np.concatenate(levels), ends
        self._membership = csr_array(marks, (len(levels), len(terms.levels)))

    @cached_property
    def _blocks(self) -> list[np.ndarray]:
        """(used columns, rows) for each cell."""
        return [self._data.columns[self._used, span] for span in self._spans]

    def log_rates(self, values: np.ndarray) -> np.ndarray:
        """(2, rows), without the offset."""
        by_level = np.zeros((len(self._terms.levels), len(self._used)), np.float32)
        by_level[self._terms.level, self._column] = values
        result = np.empty((2, len(self._data.offset)), np.float32)
        for span, block, own in zip(
            self._spans, self._blocks, self._membership @ by_level, strict=True
        ):
            for side, part in enumerate(self._sides):
                np.matmul(own[part], block[part], out=result[side, span])
        return result

    def normal_equations(
        self, scales: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """J'J and J'r, where J is the design with each row's sides scaled by (2, rows) `scales`."""
        level, width, count = self._terms.level, len(self._used), len(self._terms.level)
        gram, gradient = np.zeros((count, count)), np.zeros(count)
        bounds = np.searchsorted(level, np.arange(len(self._terms.levels) + 1))
        for first in range(0, len(self._spans), _CELLS_AT_ONCE):
            some = slice(first, first + _CELLS_AT_ONCE)
            members = self._membership[some]
            squares = np.empty((members.shape[0], width, width), np.float32)
            sums = np.empty((members.shape[0], width), np.float32)
            for at, (span, block) in enumerate(
                zip(self._spans[some], self._blocks[some], strict=True)
            ):
                scaled = np.empty_like(block)
                for side, part in enumerate(self._sides):
                    np.multiply(block[part], scales[side, span], out=scaled[part])
                squares[at], sums[at] = scaled @ scaled.T, scaled @ residuals[span]
            gradient += (members.T @ sums)[level, self._column]
            marks = members.toarray()
            for at in np.flatnonzero(marks.any(axis=0) & (np.diff(bounds) > 0)).tolist():
                own, cells = slice(bounds[at], bounds[at + 1]), np.flatnonzero(marks[:, at])
                met = marks[cells].any(axis=0) & (np.arange(marks.shape[1]) >= at)
                others = np.flatnonzero(met[level])
                shared = squares[np.ix_(cells, self._column[own])]
                summed = np.tensordot(marks[cells][:, met], shared, (0, 0))
                gram[others, own] += summed[
                    met.cumsum()[level[others]] - 1, :, self._column[others]
                ]
        return gram, gradient  # the lower triangle is whole


def fit(data: Data, terms: Terms, prior: Prior) -> Posterior:
    design, values, variance = Design(data, terms), prior.mean, prior.deviation**2
    curves, converted = data.curves, data.lag >= 0
    last = np.where(converted, data.lag, data.age)

    def rates_at(values: np.ndarray) -> np.ndarray:
        logs = design.log_rates(values)
        logs[BASE] += data.offset
        rates = np.exp(logs.clip(*_LOG_RATES))
        rates[LIFT] *= data.sent
        return rates

    def loss(values: np.ndarray, hazards: np.ndarray) -> float:
        total = hazards.sum(axis=0)
        fits = np.where(converted, np.log(-np.expm1(-total)), -total)
        return float(
            ((values - prior.mean) ** 2 / variance).sum() / 2 - data.weight @ fits.astype(float)
        )

    rates = rates_at(values)
    for step in range(_MOST_STEPS):
        known = np.array([curve.known(data.age) for curve in curves], np.float32)
        hazards = rates * known
        total = hazards.sum(axis=0).clip(1e-9, 30)
        odds = np.expm1(total)
        scales = hazards * np.sqrt(data.weight / odds)
        residuals = np.sqrt(data.weight * odds) * np.where(converted, 1 / odds, -1)
        gram, gradient = design.normal_equations(scales, residuals.astype(np.float32))
        root = _inverse_root(gram, 1 / variance)
        move = root @ (root.T @ (gradient - (values - prior.mean) / variance))
        before, gain = loss(values, hazards), 0.0
        for share in 0.5 ** np.arange(8):
            moved = rates_at(values + share * move)
            if (gain := before - loss(values + share * move, moved * known)) >= 0:
                values, rates = values + share * move, moved
                break
        if step >= _FEWEST_STEPS and gain < _SETTLED:
            break
        if step:
            variance = _variances(prior, values, (root**2).sum(axis=1), variance)
            at_lag = rates * [curve.at(last) for curve in curves]
            events = data.weight * converted * at_lag / at_lag.sum(axis=0)
            own, caused = (
                curve.refit(data.weight * rates[side], events[side], last)
                for side, curve in enumerate(curves)
            )
            curves = own, caused
    return Posterior(values, root, scales[LIFT] * residuals, scales[LIFT] ** 2)


def _inverse_root(gram: np.ndarray, precision: np.ndarray) -> np.ndarray:
    # The sums are in single precision, and terms are collinear: the ridge keeps this definite.
    np.fill_diagonal(gram, gram.diagonal() * (1 + 1e-5) + precision)
    lower, failed = lapack.dpotrf(gram, lower=True)
    if failed:
        return _inverse_root(gram, gram.diagonal() * 1e-3)
    return lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T


def _variances(
    prior: Prior, values: np.ndarray, posterior: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """MacKay's rule, several times over, with what the data say of each parameter held fixed."""
    group, stated = prior.group + 1, prior.deviation**2
    precision, pull = (1 / posterior - 1 / variance).clip(0), (values - prior.mean) / posterior
    for _ in range(_ROUNDS):
        posterior = 1 / (precision + 1 / variance)
        squares = np.bincount(group, (pull * posterior) ** 2)[group]
        measured = np.bincount(group, precision * posterior)[group]
        found = (squares + _FIRMNESS * stated) / (measured + _FIRMNESS)
        variance = np.where(group, found.clip(max=_LARGEST_VARIANCE), stated)
    return variance
