"""Metrics with intervals, resampled by customer, from sums whose size never grows with the data.

The resampling is a Poisson bootstrap. A customer's weight in each resample is keyed by the
customer's id, so all_sums of any parts of the data add up, and two models' all_sums are paired.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from themecast import hash_random
from themecast.evaluation.metrics import (
    HIGHER_IS_BETTER,
    WIDTH,
    case_sums,
    metric_of,
    weight_of,
)

RESAMPLES = 200
HISTORY_EDGES = (1, 10, 30, 100, 300)
_Z_95 = 1.96

Slice = tuple[str, int]
ALL: Slice = ("all", 0)
NEW_THEMES: Slice = ("new", 0)


class MetricEstimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Cases:
    """What some customers did after one cutoff. The matrices are (cases, themes).

    Attributes:
        as_of: The cutoff, in days since 1970.
        purchases: How many purchases each customer had made before it.
        seen: Whether the customer had bought in the theme before it.
        targets: Each theme's share of the next active day's purchases; all 0 without any.
        bought: Whether the customer spent in the theme within the window.
    """

    as_of: int
    customer_ids: Sequence[str]
    purchases: np.ndarray
    seen: np.ndarray
    targets: np.ndarray
    bought: np.ndarray


@dataclass(frozen=True)
class MetricSums:
    """One model's sums, (1 + RESAMPLES, WIDTH) per slice; the first row is the data as it is.

    The slices are ALL, NEW_THEMES, ("week", cutoff) and ("history", one of HISTORY_EDGES).
    """

    sums: dict[Slice, np.ndarray] = field(default_factory=dict)

    WIDTH: ClassVar[int] = WIDTH
    metric_of = staticmethod(metric_of)

    @classmethod
    def of(cls, cases: Cases, next_theme: np.ndarray, in_window: np.ndarray) -> "MetricSums":
        """Judge a model's (cases, themes) probabilities."""
        weights = resampling_weights(cases.customer_ids)
        judged = (next_theme, in_window, cases.targets, cases.bought)
        each = case_sums(*judged, np.ones_like(cases.seen))
        total = weights @ each
        sums = {ALL: total, ("week", cases.as_of): total}
        sums[NEW_THEMES] = weights @ case_sums(*judged, ~cases.seen)
        band = np.digitize(cases.purchases, HISTORY_EDGES[1:])
        for number in np.unique(band):
            inside = band == number
            sums["history", HISTORY_EDGES[number]] = weights[:, inside] @ each[inside]
        return cls(sums)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            {part: self._sums(part) + other._sums(part) for part in self.sums | other.sums}
        )

    def cases(self, part: Slice = ALL) -> float:
        """How many cases had a target."""
        return float(weight_of(self._sums(part)[0]))

    def estimate(self, metric: str, part: Slice = ALL) -> MetricEstimate:
        """A metric and its interval; NaN without cases."""
        value, low, high = _interval(self.metric_of(self._sums(part), metric))
        ceiling = np.inf if metric == "log_loss" else 1.0
        return MetricEstimate(value, float(np.maximum(low, 0)), float(np.minimum(high, ceiling)))

    def gain_over(self, other: "MetricSums", metric: str) -> MetricEstimate:
        """How much better this model is than another on the same cases; above 0 is better."""
        own, theirs = (
            self.metric_of(metric_sums._sums(ALL), metric) for metric_sums in (self, other)
        )
        difference = own - theirs
        return _interval(difference if metric in HIGHER_IS_BETTER else -difference)

    def _sums(self, part: Slice) -> np.ndarray:
        return self.sums[part] if part in self.sums else np.zeros((1 + RESAMPLES, self.WIDTH))


def resampling_weights(customer_ids: Sequence[str]) -> np.ndarray:
    """(1 + RESAMPLES, cases): 1 for the data as it is, then each resample's weights."""
    weights = np.ones((1 + RESAMPLES, len(customer_ids)))
    weights[1:] = hash_random.poisson(
        1.0, np.arange(RESAMPLES)[:, None], hash_random.text_keys(customer_ids)
    )
    return weights


def _interval(values: np.ndarray) -> MetricEstimate:
    """The first value, give or take the spread of the resamples that drew any case."""
    resampled = values[1:][np.isfinite(values[1:])]
    reach = _Z_95 * resampled.std(ddof=1) if len(resampled) > 1 else np.nan
    return MetricEstimate(float(values[0]), float(values[0] - reach), float(values[0] + reach))
