"""What customers went on to buy after a cutoff."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from themecast.features.events import MILLS
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.features.ragged import Ragged, pack, spans


class WindowPurchases(NamedTuple):
    """An entry for each purchase in the windows that follow some cutoffs, in order of `rows`."""

    size: int
    """How many cutoffs there are."""
    rows: np.ndarray
    events: np.ndarray
    shares: np.ndarray
    """The purchases of a row's first active day share 1, as feeds give no order within a day."""

    def dense(self, columns: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """(cutoffs, width) targets for the next theme, and whether each theme was bought.

        `columns` has the column of each theme id.
        """
        cells = self.rows * width + columns[self.events["theme"]]
        targets = np.bincount(cells, self.shares, self.size * width).reshape(self.size, width)
        bought = np.zeros((self.size, width), bool)
        bought.put(cells, True)
        return targets, bought

    def spent(self, columns: np.ndarray, width: int) -> np.ndarray:
        """(cutoffs, width) amounts."""
        cells, amounts = self.rows * width + columns[self.events["theme"]], self.events["mills"]
        return np.bincount(cells, amounts / MILLS, self.size * width).reshape(self.size, width)


class Labels:
    """Answers from a timeline's final rows: those that nothing has superseded."""

    def __init__(self, timeline: PointInTimeEvents, window_days: int) -> None:
        final = timeline.until == NEVER
        self.timeline, self.window_days = timeline, window_days
        self._events: Ragged = timeline.events.where(final)
        self._keys = pack(self._events.rows, timeline.days[final])

    def at(self, customers: np.ndarray, as_of: np.ndarray | int) -> WindowPurchases:
        start, stop = self._span(customers, as_of)
        places, rows = spans(start, stop - start), np.repeat(np.arange(len(start)), stop - start)
        is_first = self._keys[places] == self._keys[start[rows]]
        shares = is_first / np.bincount(rows, is_first)[rows]
        return WindowPurchases(len(customers), rows, self._events.values.take(places), shares)

    def activity(self, customers: np.ndarray, as_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each window holds a purchase, and a number of idle days before it.

        That number is very large where nothing came before.
        """
        start, stop = self._span(customers, as_of)
        return stop > start, pack(customers, as_of) - np.append(-NEVER, self._keys)[start]

    def _span(
        self, customers: np.ndarray, as_of: np.ndarray | int
    ) -> tuple[np.ndarray, np.ndarray]:
        cutoffs = pack(customers, np.asarray(as_of))
        start, stop = (
            np.searchsorted(self._keys, cutoffs + days) for days in (0, self.window_days)
        )
        return start, stop
