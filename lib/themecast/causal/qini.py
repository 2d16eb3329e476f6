"""Qini curves: how much of the messages' effect a ranking puts first."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from themecast.causal.intervals import Estimate, Moments, by_unit

SHARES = np.arange(21) / 20


@dataclass(frozen=True)
class Qini:
    """Judges rankings on held-out rows. Customers are ranked within each campaign.

    A row's evidence is the product of two surprises, whether it was sent and whether it
    converted, which favours no ranking. Rows count by how far either arm was possible.
    """

    customers: np.ndarray
    campaigns: np.ndarray
    sent_surprise: np.ndarray
    """(rows,): whether it was sent, less the chance of that."""
    converted_surprise: np.ndarray
    """(rows,): whether it converted, less the chance of that over both arms."""

    @property
    def _weights(self) -> np.ndarray:
        return self.sent_surprise**2

    @property
    def _gains(self) -> np.ndarray:
        return self.sent_surprise * self.converted_surprise

    def curve(self, ranking: np.ndarray) -> np.ndarray:
        """Extra conversions per customer from sending only to each of SHARES, best first."""
        first, last = self._places(ranking)
        inside = ((share - first) / (last - first) for share in SHARES)
        return np.array([part.clip(0, 1) @ self._gains for part in inside]) / self._weights.sum()

    def coefficient(self, ranking: np.ndarray, over: np.ndarray | None = None) -> Estimate:
        """The area between its curve and that of another ranking, or else of a random one."""
        other = 0.5 if over is None else self._places(over).mean(axis=0)
        lead = other - self._places(ranking).mean(axis=0)
        _, campaign = np.unique(self.campaigns, return_inverse=True)
        usual = np.bincount(campaign, self._gains) / np.bincount(campaign, self._weights)
        terms = [lead * (self._gains - usual[campaign] * self._weights), self._weights]
        moments = Moments.of(by_unit(self.customers, np.column_stack(terms)))
        return moments.estimate(lambda sums: sums[0] / sums[1])

    def _places(self, ranking: np.ndarray) -> np.ndarray:
        """(2, rows): the shares of its campaign between which each row and its ties stand."""
        places = np.zeros((2, len(ranking)))
        for campaign in np.unique(self.campaigns):
            rows = self.campaigns == campaign
            _, level = np.unique(-ranking[rows], return_inverse=True)
            edges = np.append(0, np.bincount(level, self._weights[rows]).cumsum())
            places[:, rows] = np.array([edges[level], edges[level + 1]]) / edges[-1]
        return places
