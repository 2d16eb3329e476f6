"""Groups of merchants that the same customers visit, such as those of one town.

A topic model (PLSA) of who has visited whom. It says which strangers are near to a merchant.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from themecast.subjects.visits import Visits, positions

SEGMENTS = 16
_MOST_MERCHANTS, _FEWEST_VISITORS = 2_000, 3
_ROUNDS, _AFFINITY_ROUNDS = 30, 15
_PRIOR_VISITORS = 5


@dataclass(frozen=True)
class Segments:
    ids: np.ndarray
    """(merchants,) ascending: the most visited."""
    of_merchants: np.ndarray
    """(merchants, SEGMENTS). Each row sums to 1."""
    usual: np.ndarray
    """(SEGMENTS,): everyone's shares, which count as one more visit."""

    @classmethod
    def fit(cls, visits: Visits) -> Segments:
        ids, visitors = np.unique(visits.merchant[visits.firsts], return_counts=True)
        top = np.argsort(-visitors, kind="stable")[:_MOST_MERCHANTS]
        ids = np.sort(ids[top[(visitors[top] >= _FEWEST_VISITORS) & (ids[top] != 0)]])
        visited, random = _visited(visits, ids), np.random.default_rng(0)
        rows = np.arange(visits.customers).repeat(np.diff(visited.indptr))
        customers, merchants = (random.uniform(0.5, 1.5, (n, SEGMENTS)) for n in visited.shape)
        for _ in range(_ROUNDS):
            visited.data = 1 / np.einsum("ij,ij->i", customers[rows], merchants[visited.indices])
            customers, merchants = (
                customers * (visited @ merchants) + 1e-3,
                merchants * (visited.T @ customers) + 1e-3,
            )
            merchants /= merchants.sum(axis=0)
        sizes = customers.sum(axis=0) + 1e-3
        merchants *= sizes
        return cls(ids, merchants / merchants.sum(axis=1, keepdims=True), sizes / sizes.sum())

    def shares(self, visits: Visits) -> np.ndarray:
        """(customers, SEGMENTS). Each row sums to 1."""
        totals = self._totals(visits)
        return totals / totals.sum(axis=1, keepdims=True)

    def affinities(self, visits: Visits, ids: np.ndarray) -> np.ndarray:
        """(ids, SEGMENTS): how much likelier than everyone each segment is to visit each merchant.

        A visitor's shares are taken without that merchant, as a stranger's will be.
        """
        totals, at = self._totals(visits), positions(ids, visits.merchant[visits.firsts])
        everyone = (totals.sum(axis=0) + self.usual) / (totals.sum() + 1)
        own = np.vstack([self.of_merchants, np.zeros(SEGMENTS)])[positions(self.ids, ids)]
        visitors, at = visits.customer[visits.firsts][at >= 0], at[at >= 0]
        theirs = (totals[visitors] - own[at]).clip(1e-9)
        by_merchant = csr_array((np.ones(len(at)), (at, np.arange(len(at)))), (len(ids), len(at)))
        found = np.ones((len(ids), SEGMENTS))
        for _ in range(_AFFINITY_ROUNDS):
            drawn = theirs * found[at]
            counts = by_merchant @ (drawn / drawn.sum(axis=1, keepdims=True))
            counts += _PRIOR_VISITORS * everyone
            found = counts / counts.sum(axis=1, keepdims=True) / everyone
        return found

    def _totals(self, visits: Visits) -> np.ndarray:
        return _visited(visits, self.ids) @ self.of_merchants + self.usual


def _visited(visits: Visits, ids: np.ndarray) -> csr_array:
    """(customers, ids), with a 1 for each pair."""
    at = positions(ids, visits.merchant[visits.firsts])
    cells = visits.customer[visits.firsts][at >= 0], at[at >= 0]
    return csr_array((np.ones(len(cells[0])), cells), (visits.customers, len(ids)))
