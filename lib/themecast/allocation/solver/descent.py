"""BFGS for prices: convex, piecewise linear, bounded, with a crease where a price is zero.

SciPy's bounded method keeps a limited memory and rescales it at each step. It stalled where
some campaigns' values are tied and others' are not, since their curvatures differ 100,000-fold.
A full Hessian has a row per resource, so it costs nothing here, and it carries over between calls.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_TRIALS = 12
_EASED = 0.7


@dataclass(frozen=True)
class Point:
    prices: np.ndarray
    dual: float
    used: np.ndarray


@dataclass
class Descent:
    """Minimises a dual whose slope in each price is the limit less the use."""

    least: np.ndarray
    most: np.ndarray
    hessian: np.ndarray
    """Learned in place."""

    def minimise(
        self,
        evaluate: Callable[[np.ndarray], Point],
        start: np.ndarray,
        bounds: tuple[np.ndarray, np.ndarray],
        tolerance: float,
    ) -> tuple[np.ndarray, float]:
        """The prices, and the most messages by which any resource is still off its limit."""
        floor, ceiling = bounds
        point = evaluate(np.clip(start, floor, ceiling))
        stalls = 0
        for step in range(40 + 3 * len(start)):
            slope = self._slope(point, floor, ceiling)
            if np.abs(slope).max() <= tolerance:
                break
            # One step keeps each price on one side of zero.
            charged = (point.prices > 0) | ((point.prices == 0) & (slope < 0))
            low = np.where(charged, np.maximum(floor, 0), floor)
            high = np.where(charged, ceiling, 0)
            # Some steps move only the prices that are off: the creases of a valuable campaign
            # would otherwise hide one whose values are tiny.
            free = np.abs(slope) > tolerance
            if step % 2 == 0:
                free |= (slope != 0) | ((point.prices > low) & (point.prices < high))
            direction = self._direction(point.prices, slope, free, (low, high))
            limits = np.where(charged, self.most, self.least)
            moved = _line_search(evaluate, point, direction, limits, (low, high))
            stalls = stalls + 1 if moved is point else 0
            if stalls == 2:
                break
            self._learn(moved.prices - point.prices, point.used - moved.used)
            point = moved
        return point.prices, float(np.abs(self._slope(point, floor, ceiling)).max())

    def _slope(self, point: Point, floor: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
        """The steepest way down for each price; zero where there is none."""
        up = np.where(point.prices >= 0, self.most, self.least) - point.used
        down = np.where(point.prices > 0, self.most, self.least) - point.used
        return np.minimum(up, 0) * (point.prices < ceiling) + np.maximum(down, 0) * (
            point.prices > floor
        )

    def _direction(
        self,
        prices: np.ndarray,
        slope: np.ndarray,
        free: np.ndarray,
        box: tuple[np.ndarray, np.ndarray],
    ) -> np.ndarray:
        """Newton's step for the free prices that it does not push against a bound."""
        low, high = box
        scale = self.hessian.diagonal() ** -0.5
        even = self.hessian * np.outer(scale, scale) + 1e-12 * np.eye(len(prices))
        while True:
            direction = np.zeros(len(prices))
            direction[free] = -np.linalg.solve(even[np.ix_(free, free)], (slope * scale)[free])
            stuck = ((prices <= low) & (direction < 0)) | ((prices >= high) & (direction > 0))
            if not stuck.any():
                return direction * scale
            free &= ~stuck

    def _learn(self, step: np.ndarray, change: np.ndarray) -> None:
        expected = self.hessian @ step
        before, seen = step @ expected, step @ change
        if before <= 0:
            return
        if seen < 0.01 * before:  # Powell's damping: a flat stretch must not make it singular
            share = 0.99 * before / (before - seen)
            change = share * change + (1 - share) * expected
        self.hessian += np.outer(change, change / (step @ change))
        self.hessian -= np.outer(expected, expected / before)


def _line_search(
    evaluate: Callable[[np.ndarray], Point],
    start: Point,
    direction: np.ndarray,
    limits: np.ndarray,
    box: tuple[np.ndarray, np.ndarray],
) -> Point:
    """A lower point at which the slope has eased (strong Wolfe); `start` if there is none."""

    def slope_at(point: Point) -> float:
        moving = np.where(direction > 0, point.prices < box[1], point.prices > box[0])
        return float((direction * moving) @ (limits - point.used))

    first = slope_at(start)
    best, length = start, 1.0
    near, far = (0.0, start.dual, first), None
    for _ in range(_TRIALS if first < 0 else 0):
        point = evaluate(np.clip(start.prices + length * direction, *box))
        slope = slope_at(point)
        lower = point.dual < best.dual
        if lower and abs(slope) <= -_EASED * first:
            return point
        best = point if lower else best
        if slope < 0 and point.dual < near[1]:
            near = (length, point.dual, slope)
        else:
            far = (length, point.dual, slope)
        if far is None:
            length *= 4
            continue
        # Where the two tangents meet: the crease itself, if a crease is what lies between.
        width = far[0] - near[0]
        bend = (far[2] - near[2]) * width
        share = (near[1] - far[1] + far[2] * width) / bend if far[2] > 0 else 0.3
        length = near[0] + width * min(max(share, 0.01), 0.9)
    return best
