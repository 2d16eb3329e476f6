"""Counting, the rival for the chance of spending in a window: how often a customer has lately."""

from __future__ import annotations

import numpy as np

from themecast.features.point_in_time import PointInTimeEvents
from themecast.features.ragged import Ragged, pack

_HALF_LIFE_DAYS = 140
_PRIOR_WINDOWS = 2


class Counting:
    """A customer's decayed share of past windows with a purchase in the theme.

    It is drawn toward that share among all of the timeline's customers.
    """

    def __init__(
        self, timeline: PointInTimeEvents, columns: np.ndarray, width: int, as_of: int, days: int
    ) -> None:
        """`columns` has the column of each theme id, and `days` is the window's length."""
        visible = (timeline.known <= as_of) & (as_of < timeline.until)
        rows, ages = timeline.events.rows[visible], (as_of - 1 - timeline.days[visible]) // days
        themes = columns[timeline.events.values["theme"][visible]]
        active = np.unique(pack(pack(rows, themes), ages))
        weights = 0.5 ** (np.arange(ages.max(initial=0) + 1) * days / _HALF_LIFE_DAYS)
        self._windows = np.zeros(len(timeline))
        np.maximum.at(self._windows, rows, weights.cumsum()[ages])
        self._active, self._weights = Ragged.of_rows(active >> 32, active, len(timeline)), weights
        self._rates = np.bincount(active >> 16 & 0xFFFF, weights[active & 0xFFFF], width) / max(
            self._windows.sum(), 1
        )

    def chances(self, customers: np.ndarray) -> np.ndarray:
        """(customers, width), for rows of the timeline."""
        own, width = self._active.take(customers), len(self._rates)
        cells = own.rows * width + (own.values >> 16 & 0xFFFF)
        counts = np.bincount(cells, self._weights[own.values & 0xFFFF], len(customers) * width)
        return (counts.reshape(-1, width) + _PRIOR_WINDOWS * self._rates) / (
            self._windows[customers, None] + _PRIOR_WINDOWS
        )
