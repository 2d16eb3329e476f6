"""Sums of what everyone bought lately. Those of any parts of the customers add up."""

from __future__ import annotations

from operator import add
from typing import NamedTuple

import numpy as np

from themecast.features.definitions import Retention
from themecast.features.events import MILLS, days_of
from themecast.features.ragged import Ragged
from themecast.models.base import Card
from themecast.models.population import daily_buyers

_MOST_DAYS = 120


class RecentPurchases(NamedTuple):
    """Whole numbers, so that the sums are the same in any order."""

    customers: int
    """How many have ever bought."""
    buyers: np.ndarray
    """(days, vocabulary) on each of the days before the cutoff that histories keep in full."""
    amounts: np.ndarray
    """(3, vocabulary) over those days: purchases, mills, and thousandths of their logarithms."""

    @classmethod
    def of(
        cls,
        card: Card,
        theme_names: tuple[str, ...],
        retention: Retention,
        as_of: int,
        events: Ragged,
    ) -> RecentPurchases:
        """From a row of EVENT records for each customer, as known at `as_of`."""
        columns, width = card.vocabulary.columns(theme_names), len(card.vocabulary)
        days = range(as_of - min(retention.days, _MOST_DAYS), as_of)
        customers = int(np.count_nonzero(events.lengths))
        events = events.where(days_of(events.values) >= days.start)
        at, mills = columns[events.values["theme"]], events.values["mills"].astype(np.float64)
        sums = [np.bincount(at, w, width) for w in (None, mills, np.rint(log_amounts(mills) * 1e3))]
        return cls(
            customers, daily_buyers(events, columns, width, days), np.array(sums, np.float64)
        )

    def __add__(self, other: RecentPurchases) -> RecentPurchases:  # type: ignore[override]
        return RecentPurchases(*map(add, self, other))

    def usual_amounts(self, prior: float = 5) -> np.ndarray:
        """(3, vocabulary): a purchase's mean amount and mean logarithm, and a buyer's day's spend.

        Each theme's are drawn toward those of all themes, as if by `prior` purchases.
        """
        purchases, mills, logs = self.amounts
        sums = np.array([mills / MILLS, logs / 1e3, mills / MILLS])
        counts = np.array([purchases, purchases, self.buyers.sum(axis=0)])
        if not purchases.any():
            return np.ones_like(sums)
        overall = sums.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True)
        return (sums + prior * overall) / (counts + prior)


def log_amounts(mills: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(mills, 1) / MILLS)
