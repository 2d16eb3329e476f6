"""Draws the customers and cutoffs that a model learns from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from themecast.features.point_in_time import NEVER
from themecast.training.labels import Labels
from themecast.training.shards import Shards
from themecast.training.workers import Worker

SPACING = 4
"""Days between a customer's latest cutoffs."""
_THINNING_DAYS = 730
"""The spacing doubles for cutoffs this much older, as habits drift."""
_DORMANT_DAYS = 60
_IDLE_WEIGHT, _DORMANT_WEIGHT = 4, 20
_BLOCK = 8192


class Cutoffs(NamedTuple):
    """Examples in order of customer and day.

    All cutoffs with a purchase in their window are kept, with weight 1. Idle ones are thinned,
    and weigh more to make up for it, which keeps the window's probabilities calibrated.
    """

    customers: np.ndarray
    as_of: np.ndarray
    weights: np.ndarray

    def take(self, at: np.ndarray | slice) -> Cutoffs:
        return Cutoffs(*(column[at] for column in self))


@dataclass(frozen=True)
class Examples:
    """The examples of one fit. Every cutoff in its two ranges has a whole window of labels."""

    shards: Shards
    window_days: int
    training_days: range
    validation_days: range
    seed: int

    @property
    def all_days(self) -> range:
        return range(self.training_days.start, self.validation_days.stop)

    def draw(
        self, days: range, worker: Worker, turn: int = 0, spacing: float = SPACING
    ) -> Iterator[tuple[Labels, Cutoffs, np.random.Generator]]:
        """A worker's examples, a block of customers at a time. Each turn draws other cutoffs.

        Blocks come in random order, so a reader may stop when it has had enough.
        """
        count = len(self.shards)
        own = np.arange(count)[worker.rank % count :: worker.of]
        sharers = range(worker.rank % count, worker.of, count)
        for shard in np.random.default_rng([self.seed, turn]).permutation(own):
            rng = np.random.default_rng([self.seed, turn, shard, worker.rank])
            labels = Labels(self.shards.timeline(int(shard)), self.window_days)
            timeline = labels.timeline
            first_known = np.full(len(timeline), NEVER, timeline.known.dtype)
            np.minimum.at(first_known, timeline.events.rows, timeline.known)
            customers = np.flatnonzero(first_known < days.stop)
            customers = rng.permutation(customers[sharers.index(worker.rank) :: len(sharers)])
            for start in range(0, len(customers), _BLOCK):
                block = np.sort(customers[start : start + _BLOCK])
                as_of = _spread(days, spacing, len(block), rng)
                row, stratum = np.nonzero(as_of >= np.maximum(first_known[block, None], days.start))
                cutoffs = _thin_idle(labels, block[row], as_of[row, stratum], rng)
                if len(cutoffs.customers):
                    yield labels, cutoffs, rng


def _spread(days: range, spacing: float, customers: int, rng: np.random.Generator) -> np.ndarray:
    """(customers, strata) days in rising order: a random one from each stratum of the past.

    The oldest may lie before the range.
    """
    scale = _THINNING_DAYS / np.log(2)
    strata = int(np.ceil(-np.expm1(-len(days) / scale) * scale / spacing))
    mass = (np.arange(strata)[::-1] + rng.random((customers, strata))) * spacing / scale
    return days.stop - 1 - (-scale * np.log(np.maximum(1 - mass, 1e-30))).astype(np.int64)


def _thin_idle(
    labels: Labels, customers: np.ndarray, as_of: np.ndarray, rng: np.random.Generator
) -> Cutoffs:
    is_active, idle_days = labels.activity(customers, as_of)
    weights = np.select([is_active, idle_days > _DORMANT_DAYS], [1, _DORMANT_WEIGHT], _IDLE_WEIGHT)
    drawn = Cutoffs(customers, as_of, weights.astype(np.float32))
    return drawn.take(rng.random(len(weights)) * weights < 1)
