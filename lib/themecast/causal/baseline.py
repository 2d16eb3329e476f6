"""What held-out customers bought, as a function of their score."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

import numpy as np

from themecast.causal.intervals import Estimate

POWERS = 3


@dataclass(frozen=True)
class Baseline:
    """The chance of converting with no message: for each campaign, a parabola in its score."""

    coefficients: np.ndarray
    """(campaigns × POWERS,), as `score_powers` orders them."""
    covariance: np.ndarray
    customers: np.ndarray
    """(campaigns,): the held-out customers behind each curve."""

    @classmethod
    def of(
        cls,
        units: np.ndarray,
        campaigns: np.ndarray,
        scores: np.ndarray,
        converted: np.ndarray,
        count: int,
    ) -> Baseline:
        """By least squares on (rows,) of held-out customers, with campaigns numbered below `count`.

        A customer's days are not independent.
        """
        from scipy import sparse

        everyone, unit = np.unique(units, return_inverse=True)
        curves, influences, customers = [], [], []
        for campaign in range(count):
            rows = np.flatnonzero(campaigns == campaign)
            design = score_powers(scores[rows])
            solver = np.linalg.pinv(design, 1e-6)
            curves.append(solver @ converted[rows])
            pulls = np.zeros((len(everyone), POWERS))
            np.add.at(pulls, unit[rows], (solver * (converted[rows] - design @ curves[-1])).T)
            influences.append(sparse.csc_array(pulls))
            customers.append(len(np.unique(unit[rows])))
        influence = sparse.hstack(influences)
        return cls(np.ravel(curves), (influence.T @ influence).toarray(), np.array(customers))

    def error(self, weights: np.ndarray) -> Estimate:
        """0, with the uncertainty of the coefficients' sum under these weights."""
        error = Estimate(0, float(weights @ self.covariance @ weights), inf)
        one_more = np.where(self.customers, weights[::POWERS] / self.customers.clip(1), 0)
        return error.with_events(max(one_more.max(), 0)).with_events(min(one_more.min(), 0))


def score_powers(scores: np.ndarray) -> np.ndarray:
    """1, the score and its square, along a new last axis."""
    return scores[..., None].astype(float) ** np.arange(POWERS)
