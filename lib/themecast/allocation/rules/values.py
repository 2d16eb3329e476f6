"""What a message earns and what it spends. An *arm* is one offer on one channel."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from themecast.allocation.choosing import Chances, net_values
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.rulebook import MICROS

_TOKEN = 1e-5
"""Of a conversion's value."""
_HIGHEST_TOLL = 0.99
"""Of a message's value: fatigue reorders customers, and stops no message that pays."""


def expected_rewards(rewards: np.ndarray, base: np.ndarray, added: np.ndarray) -> np.ndarray:
    """In whole millionths, so that sums of them are exact."""
    return np.rint(np.clip(base + added, 0, 1) * (rewards * MICROS))


@dataclass(frozen=True)
class ArmValues:
    """Arrays of one shape, whose last axis is some pairs of a customer and a campaign."""

    worths: np.ndarray
    """What the solver maximises: the net value less its toll, or a token for one on trial."""
    values: np.ndarray
    """The net value. It and the worth are -inf without a consented arm."""
    uplifts: np.ndarray

    @classmethod
    def of(
        cls, facts: Facts, chances: Chances, at: int, its: slice, rows: np.ndarray | slice
    ) -> Self:
        """(offers, channels, pairs) each, for the campaign `at` with `its` pairs and their rows."""
        added, (value, rewards) = chances.added[at], facts.payments(at, rows)
        costs, rewards = facts.book.costs_of(at)[:, :, None], rewards[:, None]
        values = net_values(value, rewards, costs, chances.base[its], added).astype(np.float32)
        worths = values
        if chances.tolls is not None:
            worths = values - np.minimum(chances.tolls[its], _HIGHEST_TOLL * np.maximum(values, 0))
        if at in chances.on_trial:
            # A message on trial is worth next to nothing, so it takes only what others leave.
            scale = np.maximum(value - rewards, 1e-6).astype(np.float32)
            tokens = _TOKEN * scale / (1 + np.abs(values) / scale)
            worths = np.where(chances.on_trial[at] & (values <= 0), tokens, worths)
        return cls(worths, values, added)

    @classmethod
    def closed(cls, pairs: int) -> Self:
        worths, values = np.full((2, pairs), -np.inf, np.float32)
        return cls(worths, values, np.zeros(pairs, np.float32))

    @classmethod
    def best_of(cls, candidates: Iterable[tuple[Self, np.ndarray]], pairs: int) -> Self:
        """For each pair, the first best of these (pairs,) candidates, where each is allowed."""
        best = cls.closed(pairs)
        for found, allowed in candidates:
            better = allowed & (found.worths > best.worths)
            if better.all():
                best = found
            elif better.any():
                parts = zip(vars(found).values(), vars(best).values(), strict=True)
                best = cls(*(np.where(better, new, old) for new, old in parts))
        return best

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in (cls.closed(0), *parts)), strict=True)
        return cls(*map(np.concatenate, columns))

    def arm(self, offer: int, channel: int) -> Self:
        return type(self)(*(part[offer, channel] for part in vars(self).values()))
