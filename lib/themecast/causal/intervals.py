"""Estimates with 95% intervals, from sums over independent units such as customers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, isfinite, sqrt

import numpy as np

_STEP = 1e-30


@dataclass(frozen=True)
class Estimate:
    value: float
    variance: float
    freedom: float
    """The degrees of freedom of Student's t. Below 1, the interval has no ends."""

    @property
    def margin(self) -> float:
        from scipy.special import stdtrit

        if self.freedom < 1:
            return inf
        return float(stdtrit(self.freedom, 0.975)) * sqrt(max(self.variance, 0))

    @property
    def low(self) -> float:
        return self.value - self.margin

    @property
    def high(self) -> float:
        return self.value + self.margin

    def covers(self, truth: float) -> bool:
        return self.low <= truth <= self.high

    def times(self, factor: float) -> Estimate:
        return replace(self, value=self.value * factor, variance=self.variance * factor**2)

    def plain(self) -> dict[str, float | None]:
        """For JSON, which has no infinity."""
        figures = {"value": self.value, "low": self.low, "high": self.high}
        return {name: number if isfinite(number) else None for name, number in figures.items()}

    def __format__(self, spec: str) -> str:
        if not isfinite(self.value):
            return "undefined"
        if not isfinite(self.margin):
            return f"{self.value:{spec}} (no interval)"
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

    @property
    def scatter(self) -> np.ndarray:
        """The cross products about the means."""
        return self.products - np.outer(self.sums, self.sums) / max(self.count, 1)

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
