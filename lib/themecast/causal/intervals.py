"""Estimates with 95% intervals, from sums over independent units such as customers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import copysign, inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

_STEP = 1e-30


@dataclass(frozen=True)
class Estimate:
    """A score interval: each end uses the variance that holds if the truth lies at that end.

    With rare or skewed outcomes, a sample that missed the large ones has both too low a mean and
    too low a variance, so the same margin on either side would miss far too often on one of them.
    """

    value: float
    variance: float
    freedom: float
    """The degrees of freedom of Student's t. Below 1, the interval has no ends."""
    extra_low: float = 0.0
    """The further variance at the lower end."""
    extra_high: float = 0.0

    @property
    def low(self) -> float:
        return self.value - self._margin(self.variance + self.extra_low)

    @property
    def high(self) -> float:
        return self.value + self._margin(self.variance + self.extra_high)

    def covers(self, truth: float) -> bool:
        return self.low <= truth <= self.high

    def times(self, factor: float) -> Estimate:
        extras = (self.extra_low, self.extra_high)[:: -1 if factor < 0 else 1]
        low, high = (extra * factor**2 for extra in extras)
        return Estimate(self.value * factor, self.variance * factor**2, self.freedom, low, high)

    def __add__(self, other: Estimate) -> Estimate:
        """Of independent estimates, by the method of variance estimates recovery (MOVER)."""
        return Estimate(
            self.value + other.value,
            self.variance + other.variance,
            min(self.freedom, other.freedom),
            self.extra_low + other.extra_low,
            self.extra_high + other.extra_high,
        )

    def __sub__(self, other: Estimate) -> Estimate:
        return self + other.times(-1)

    def with_events(self, size: float, variance: float = 0.0) -> Estimate:
        """Allow for events that the sample may have missed, as Wilson's interval does.

        Args:
            size: How far one event moves the estimate, up or down. A truth that lies a distance
                d away on that side has d / size more events, and so d × size more variance.
            variance: The least variance to start from on that side.
        """
        if size < 0:
            return self.times(-1).with_events(-size, variance).times(-1)
        if self.freedom < 1 or not isfinite(size):
            return self
        start, t = max(self.variance + self.extra_high, variance, 0), self._margin(1)
        half = t**2 * size / 2
        distance = half + sqrt(half**2 + t**2 * start)
        return replace(self, extra_high=start + size * distance - self.variance)

    def _margin(self, variance: float) -> float:
        from scipy.special import stdtrit

        if self.freedom < 1:
            return inf
        return float(stdtrit(self.freedom, 0.975)) * sqrt(max(variance, 0))

    def plain(self) -> dict[str, float | None]:
        """For JSON, which has no infinity."""
        figures = {"value": self.value, "low": self.low, "high": self.high}
        return {name: number if isfinite(number) else None for name, number in figures.items()}

    def __format__(self, spec: str) -> str:
        if not isfinite(self.value):
            return "undefined"
        if not isfinite(self.high):
            return f"{self.value:{spec}} (no interval)"
        return format(Interval.of(self), spec)


class Interval(NamedTuple):
    """An estimate as it is stored and shown."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, estimate: Estimate) -> Interval:
        return cls(estimate.value, estimate.low, estimate.high)

    def less(self, amount: float) -> Interval:
        return Interval(*(number - amount for number in self))

    def reaching(self, *numbers: float) -> Interval:
        """Widened to hold these too."""
        return Interval(self.value, min(self.low, *numbers), max(self.high, *numbers))

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True)
class Moments:
    """Some terms' sums and cross products, over units. Those of different units add."""

    count: int
    sums: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, terms: np.ndarray) -> Moments:
        """From (units, terms)."""
        return cls(len(terms), terms.sum(axis=0), terms.T @ terms)

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            self.count + other.count, self.sums + other.sums, self.products + other.products
        )

    def take(self, terms: Sequence[int]) -> Moments:
        """Those of the terms at these positions."""
        return Moments(self.count, self.sums[[*terms]], self.products[np.ix_(terms, terms)])

    @property
    def scatter(self) -> np.ndarray:
        """The cross products about the means."""
        return self.products - np.outer(self.sums, self.sums) / max(self.count, 1)

    def dispersion(self, variance: float, term: int = 0) -> float:
        """A variance per unit of the term's mean: about the size of one event.

        Where both signs occur the mean may be near 0, so no more than the largest unit can be.
        """
        if not (total := float(self.sums[term])):
            return 0.0
        largest = sqrt(self.products[term, term])
        return copysign(min(variance * self.count / abs(total), largest), total)

    def estimate(self, function: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        """A smooth function of the sums, by the delta method. It must take complex numbers."""
        with np.errstate(all="ignore"):
            value = float(np.real(function(self.sums)))
            if not isfinite(value):
                return Estimate(np.nan, inf, 0)
            steps = self.sums + 1j * _STEP * np.eye(len(self.sums))
            slopes = np.imag([function(step) for step in steps]) / _STEP
        variance = slopes @ self.scatter @ slopes * self.count / max(self.count - 1, 1)
        return Estimate(value, float(variance), self.count - 1)


def by_unit(units: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """(units, terms): the rows of (rows, terms) added up within each unit."""
    found, which = np.unique(units, return_inverse=True)
    return np.column_stack([np.bincount(which, column, len(found)) for column in terms.T])
