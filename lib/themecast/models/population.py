"""What everyone bought, day by day: the source of the models' inputs for trend and season."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from themecast.features.events import days_of
from themecast.features.ragged import Ragged, pack

SIGNALS = (
    "holidays_ahead",
    "holidays_behind",
    "last_year_level",
    "last_year_share",
    "share_7d",
    "share_28d",
    "share_84d",
)
"""Of a cutoff and a theme. Each is 0 where nothing is unusual, or nothing is known."""
USUAL_WEIGHTS = (-0.4, 0.0, 0.5, 0.5, 0.15, 0.3, 0.1)
"""What a fit starts from, as each signal's effect on log odds."""
CLOSED = 0.55
"""Fits pass over a window in which a day, unforeseen, has under this share of its purchases."""
MAX_LAG = 35
"""Days. A row that is posted later than this is a back load, not a slow posting."""

_YEAR = 364
"""Days: whole weeks, so that weekdays line up."""
_YEARS = 3
_USUAL_DAYS = 84
_LEAST_USUAL_DAYS = 28
_USUAL_WEEKS = 16
_PRIOR_BUYERS = 10
"""Added to both sides of a ratio of counts, so that a rare theme's stays near 1."""


@dataclass(frozen=True, eq=False)
class PopulationCounts:
    """Counts only: nothing in it is about one customer."""

    first_day: int
    buyers: np.ndarray
    """(days, vocabulary) customers who bought in the theme on each day from `first_day` on."""
    posted: np.ndarray
    """(MAX_LAG + 1, vocabulary) the share of a day's purchases that is known n + 1 days later."""
    holidays: np.ndarray
    """The days of public holidays, past and to come, if purchases are seen to fall on them."""
    _signals: dict[tuple[int, int], np.ndarray] = field(
        default_factory=dict, init=False, repr=False
    )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> PopulationCounts:
        return cls(int(arrays["first_day"]), arrays["buyers"], arrays["posted"], arrays["holidays"])

    def arrays(self) -> dict[str, np.ndarray]:
        counts = {"buyers": self.buyers, "posted": self.posted, "holidays": self.holidays}
        return {"first_day": np.array(self.first_day), **counts}

    def updated(self, as_of: int, latest: np.ndarray) -> PopulationCounts:
        """With the (days, vocabulary) buyers of the days just before `as_of`, as known then."""
        latest = latest[max(0, self.first_day - (as_of - len(latest))) :]
        earlier = self.between(self.first_day, max(self.first_day, as_of - len(latest)))
        return replace(self, buyers=np.concatenate([earlier, latest], dtype=np.float32))

    def between(self, start: int, stop: int) -> np.ndarray:
        """(days, vocabulary) buyers; 0 on days that the table lacks."""
        at = np.arange(start, stop) - self.first_day
        held = (at >= 0) & (at < len(self.buyers))
        buyers = np.zeros((len(at), self.buyers.shape[1]))
        buyers[held] = self.buyers[at[held]]
        return buyers

    def posted_by(self, as_of: int, days: np.ndarray) -> np.ndarray:
        """(days, vocabulary) the share of each earlier day's purchases that is known at `as_of`."""
        return self.posted[np.clip(as_of - 1 - days, 0, MAX_LAG)]

    def weekday_shares(self, as_of: int) -> np.ndarray:
        """(7,) each weekday's share of a usual week's purchases, indexed by `day % 7`."""
        totals = self.between(as_of - _USUAL_DAYS, as_of).sum(axis=1)
        by_weekday = np.bincount(np.arange(as_of - _USUAL_DAYS, as_of) % 7, totals) + 1
        return by_weekday / by_weekday.sum()

    def is_disrupted(self, as_of: np.ndarray, window_days: int, quiet: float) -> np.ndarray:
        """Whether each window has a quiet day that nothing foretold.

        An outage of the feed, or a closure that is no public holiday, says nothing of other weeks.

        Args:
            quiet: The share of its weekday's usual purchases under which a day counts.
        """
        days = self.first_day + np.flatnonzero(self._unforeseen_lows < quiet)
        start, stop = (np.searchsorted(days, as_of + n) for n in (0, window_days))
        return stop > start

    @cached_property
    def _unforeseen_lows(self) -> np.ndarray:
        """(days,) purchases over the usual, where they are clearly fewer and no calendar says why.

        Elsewhere it is 1.
        """
        days = self.first_day + np.arange(len(self.buyers))
        totals = self.buyers.sum(axis=1, dtype=np.float64)
        earlier = np.arange(len(days))[:, None] - 7 * np.arange(1, _USUAL_WEEKS + 1)
        usual = np.quantile(np.where(earlier >= 0, totals[earlier.clip(0)], 0), 0.75, axis=1)
        whole_weeks = np.convolve(usual, np.ones(7))[: len(days)]
        themes = self.buyers.sum(axis=0) + 1e-9
        due = usual * (self.posted_by(days[-1] + 1, days) @ themes / themes.sum())
        ratios = totals / np.maximum(due, 1)
        is_low = (due - totals > 3 * np.sqrt(due)) & (usual > whole_weeks / 20)
        was_low = np.isin(days - _YEAR, days[is_low & (ratios < 0.7)]) & (ratios > 0.05)
        return np.where(is_low & ~was_low & ~np.isin(days, self.holidays), ratios, 1)

    def signals(self, as_of: np.ndarray, window_days: int) -> tuple[np.ndarray, np.ndarray]:
        """(distinct cutoffs, vocabulary, SIGNALS) from earlier days alone, and each row's place."""
        days, places = np.unique(as_of, return_inverse=True)
        table = np.empty((len(days), self.buyers.shape[1], len(SIGNALS)), np.float32)
        for place, day in enumerate(days.tolist()):
            if (day, window_days) not in self._signals:
                self._signals[day, window_days] = self._signals_of(day, window_days)
            table[place] = self._signals[day, window_days]
        return table, places

    def _signals_of(self, as_of: int, window_days: int) -> np.ndarray:
        days = np.arange(as_of - _USUAL_DAYS, as_of)
        usual, weekdays = self.between(days[0], as_of), self.weekday_shares(as_of)
        # Themes post at different speeds. A day counts in full unless the table ends soon after.
        posted = self.posted_by(self.first_day + len(self.buyers), days)
        exposure = usual.sum(axis=1, keepdims=True) * posted / posted.mean(axis=1)[:, None]
        shares = usual.sum(axis=0) / np.maximum(exposure.sum(axis=0), 1)
        ever = self.buyers[: max(0, as_of - self.first_day)].sum(axis=0, dtype=np.float64)

        def on_holiday(start: int, length: int) -> float:
            its = self.holidays[(self.holidays >= start) & (self.holidays < start + length)]
            return float(weekdays[its % 7].sum() * 7 / length)

        years = [
            start
            for start in range(as_of - _YEAR, as_of - _YEAR * (_YEARS + 1), -_YEAR)
            if start - _LEAST_USUAL_DAYS >= self.first_day
        ]
        # Earlier years' counts hold those years' holidays already.
        counted = np.mean([on_holiday(start, window_days) for start in years] or [0])
        columns = [
            on_holiday(as_of, window_days) - counted,
            on_holiday(as_of - 7, 7),
            *self._earlier_years(years, window_days),
            *(
                _log_ratio(usual[-n:].sum(axis=0), exposure[-n:].sum(axis=0) * shares)
                for n in (7, 28)
            ),
            _log_ratio(usual.sum(axis=0), ever * usual.sum() / max(ever.sum(), 1)),
        ]
        return np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.float32)

    def _earlier_years(self, starts: list[int], window_days: int) -> tuple[float, np.ndarray]:
        """How that window stood to the weeks before it: in all, and in each theme's share."""
        levels = []
        observed, expected = np.zeros((2, self.buyers.shape[1]))
        for start in starts:
            before = self.between(max(start - _USUAL_DAYS, self.first_day), start)
            then = self.between(start, start + window_days).sum(axis=0)
            if before.any() and then.any():
                levels.append(_log_ratio(then.sum(), before.sum() * window_days / len(before)))
                observed += then
                expected += before.sum(axis=0) * then.sum() / before.sum()
        level = float(np.clip(np.median(levels), -1.5, 1.5)) if levels else 0.0
        return level, _log_ratio(observed, expected)


def daily_buyers(events: Ragged, columns: np.ndarray, width: int, days: range) -> np.ndarray:
    """(days, width) customers with a purchase. `columns` has the column of each theme id."""
    day = days_of(events.values) - days.start
    inside = np.flatnonzero((day >= 0) & (day < len(days)))
    cells = day[inside].astype(np.int64) * width + columns[events.values["theme"][inside]]
    visits = np.sort(pack(events.rows[inside], cells, 32))
    distinct = visits[np.diff(visits, prepend=-1) != 0] & 0xFFFFFFFF
    return np.bincount(distinct, minlength=len(days) * width).reshape(len(days), width)


def _log_ratio(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.log((observed + _PRIOR_BUYERS) / (expected + _PRIOR_BUYERS))
