"""Compares customers who could be messaged with those who were held out at random."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from themecast.causal.examples import Examples
from themecast.causal.intervals import Estimate, Moments

POWERS = 3
_FEW_CONVERSIONS = 30


@dataclass(frozen=True)
class Lift:
    """Totals over the customers who could be messaged, whether or not they were."""

    conversions: Estimate
    value: Estimate
    variance_reduction: float
    """The share of the conversions' variance that earlier spend removed."""


def lift(open_to: Moments, held_out: Moments) -> Lift:
    """The difference between the two groups, adjusted by regression on earlier spend.

    A unit is a customer. The terms are conversions, their value, and then any covariates from
    before the first message.
    """
    pooled = open_to.scatter + held_out.scatter
    scales = np.sqrt(pooled.diagonal()[2:].clip(1e-12))
    related = pooled[2:] / scales[:, None]
    slopes = np.linalg.pinv(related[:, 2:] / scales, 1e-9, hermitian=True) @ related[:, :2]
    conversions, value = (
        _difference(open_to, held_out, contrast)
        for contrast in np.vstack([np.eye(2), -slopes / scales[:, None]]).T
    )
    plain = _difference(open_to, held_out, np.eye(len(pooled))[0]).variance
    return Lift(conversions, value, 1 - conversions.variance / plain if plain > 0 else 0.0)


def _difference(open_to: Moments, held_out: Moments, contrast: np.ndarray) -> Estimate:
    groups = (open_to, held_out)
    means = [contrast @ group.sums / group.count for group in groups]
    spreads = [contrast @ group.scatter @ contrast / max(group.count - 1, 1) for group in groups]
    if held_out.sums[0] < _FEW_CONVERSIONS:  # a few conversions understate their own spread
        spreads[1] = max(spreads)
    variance = spreads[0] / open_to.count + spreads[1] / held_out.count
    freedom = min(open_to.count, held_out.count) - 1
    return Estimate(float(means[0] - means[1]), float(variance), freedom).times(open_to.count)


@dataclass(frozen=True)
class Baseline:
    """The chance of converting with no message: for each campaign, a parabola in its score."""

    coefficients: np.ndarray
    """(campaigns × POWERS,), as `score_powers` orders them."""
    covariance: np.ndarray
    customers: np.ndarray
    """(campaigns,): the held-out customers behind each curve."""

    @classmethod
    def of(cls, examples: Examples, campaigns: Sequence[str]) -> Baseline:
        """By least squares on the held-out examples. A customer's days are not independent."""
        from scipy import sparse

        held = examples.take(np.flatnonzero(~examples.sent))
        everyone, unit = np.unique(held.customers, return_inverse=True)
        curves, influences, customers = [], [], []
        for name in campaigns:
            rows = np.flatnonzero(held.campaigns == name)
            design, converted = score_powers(held.scores[rows]), held.converted[rows]
            solver = np.linalg.pinv(design, 1e-6)
            curves.append(solver @ converted)
            pulls = np.zeros((len(everyone), POWERS))
            np.add.at(pulls, unit[rows], (solver * (converted - design @ curves[-1])).T)
            influences.append(sparse.csc_array(pulls))
            customers.append(len(np.unique(unit[rows])))
        influence = sparse.hstack(influences)
        return cls(np.ravel(curves), (influence.T @ influence).toarray(), np.array(customers))


def score_powers(scores: np.ndarray) -> np.ndarray:
    """1, the score and its square, along a new last axis."""
    return scores[..., None].astype(float) ** np.arange(POWERS)
