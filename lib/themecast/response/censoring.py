"""How much of a rate has had the time to show, so that pending outcomes are no failures."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

_PRIOR_OUTCOMES = 10
_LATE = 0.1
"""What a day after the window brings at first, beside a day within it."""


@dataclass(frozen=True)
class LagCurves:
    """The share of a rate that becomes known at each lag, for each kind of row."""

    kind: np.ndarray
    """(rows,)."""
    prior: np.ndarray
    """(kinds, lags), as are the shares. Each sums to 1."""
    shares: np.ndarray

    @classmethod
    def assumed(
        cls, channel: np.ndarray, window: np.ndarray, late_days: int, decay: float
    ) -> LagCurves:
        """A curve for each channel and window, which falls by exp(-decay) over the window."""
        longest = window.max(initial=0) + 1
        kinds, kind = np.unique(channel * longest + window, return_inverse=True)
        lags, windows = np.arange(longest + late_days), kinds[:, None] % longest
        prior = np.exp(-decay * np.minimum(lags / np.maximum(windows, 1), 2))
        prior *= np.where(lags <= windows, 1, _LATE)
        prior /= prior.sum(axis=1, keepdims=True)
        return cls(kind, prior, prior)

    def known(self, age: np.ndarray) -> np.ndarray:
        """(rows,): the share that is known by each row's age."""
        return self.shares.cumsum(axis=1)[self.kind, self._bin(age)]

    def at(self, lag: np.ndarray) -> np.ndarray:
        return self.shares[self.kind, self._bin(lag)]

    def refit(self, rates: np.ndarray, events: np.ndarray, last: np.ndarray) -> LagCurves:
        """An EM step: events over exposure, lag by lag.

        Args:
            rates: (rows,), weighted.
            events: (rows,): the weight of each row's outcome that this rate accounts for.
            last: (rows,): the lag of its outcome, or else its age.
        """
        bins = self.kind * self.prior.shape[1] + self._bin(last)

        def table(values: np.ndarray) -> np.ndarray:
            return np.bincount(bins, values, self.prior.size).reshape(self.prior.shape)

        at_risk = table(rates)[:, ::-1].cumsum(axis=1)[:, ::-1] - table(rates * (events > 0)) / 2
        shares = (table(events) + _PRIOR_OUTCOMES * self.prior) / (at_risk + _PRIOR_OUTCOMES)
        return replace(self, shares=shares / shares.sum(axis=1, keepdims=True))

    def _bin(self, lag: np.ndarray) -> np.ndarray:
        return lag.clip(0, self.prior.shape[1] - 1)
