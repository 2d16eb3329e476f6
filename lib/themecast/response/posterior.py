"""Finds the response model's posterior: Fisher scoring, with a Laplace approximation.

A row converts by its age with chance 1 - exp(-own rate × share known - caused rate × share known).
Between steps, each group's prior variance is estimated again from its evidence (MacKay's rule),
so that terms which explain nothing shrink away, and those that explain much are let go.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from themecast.response.curvature import Covariance
from themecast.response.design import Data, Design
from themecast.response.terms import BASE, LIFT, Prior, Terms

_FEWEST_STEPS, _MOST_STEPS = 4, 20
_SETTLED = 0.2
"""It stops at a step that gains less log likelihood than this: one within the noise."""
_FIRMNESS = 0.3
"""A stated prior variance counts as much as this many well-measured coefficients."""
_ROUNDS = 3
_LARGEST_VARIANCE = 1.0
"""Beyond it, a rate that tends to 0 would be chased for ever."""
_LOG_RATES = (-25.0, 4.0)


@dataclass(frozen=True)
class Posterior:
    mode: np.ndarray
    """(parameters,)."""
    covariance: Covariance
    slopes: np.ndarray
    """(rows,): the slope of each row's log likelihood in the log of its caused rate."""
    information: np.ndarray
    """(rows,): the variance of that slope."""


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
        covariance = Covariance(gram, 1 / variance)
        move = covariance.times(gradient - (values - prior.mean) / variance)
        before, gain = loss(values, hazards), 0.0
        for share in 0.5 ** np.arange(8):
            moved = rates_at(values + share * move)
            if (gain := before - loss(values + share * move, moved * known)) >= 0:
                values, rates = values + share * move, moved
                break
        if step >= _FEWEST_STEPS and gain < _SETTLED:
            break
        if step:
            variance = _variances(prior, values, covariance.diagonal(), variance)
            at_lag = rates * [curve.at(last) for curve in curves]
            events = data.weight * converted * at_lag / at_lag.sum(axis=0)
            own, caused = (
                curve.refit(data.weight * rates[side], events[side], last)
                for side, curve in enumerate(curves)
            )
            curves = own, caused
    return Posterior(values, covariance, scales[LIFT] * residuals, scales[LIFT] ** 2)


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
