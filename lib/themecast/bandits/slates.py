"""Gives each of a customer's messages a slot of its own."""

from collections.abc import Callable, Sequence

import numpy as np

from themecast.bandits.bandit import Arm
from themecast.bandits.policies import draw, with_floor
from themecast.config.bandits import Slate

NO_SLOT = -1


def slots_of(slate: Slate) -> list[Arm]:
    return [(name, at + 1) for name in slate.placements for at in range(slate.positions)]


def permitted(slate: Slate, campaigns: Sequence[str], channels: Sequence[str]) -> np.ndarray:
    """(campaigns, channels, slots) Boolean."""
    slots = slots_of(slate)
    allowed = np.ones((len(campaigns), len(channels), len(slots)), bool)
    for rule in slate.forbidden:
        matches = np.ix_(
            [rule.campaign in (None, name) for name in campaigns],
            [rule.channel in (None, name) for name in channels],
            [rule.placement in (None, name) and rule.position in (None, at) for name, at in slots],
        )
        allowed[matches] = False
    return allowed


def fill(
    probabilities: Callable[[np.ndarray, np.ndarray], np.ndarray],
    customers: np.ndarray,
    allowed: np.ndarray,
    keys: np.ndarray,
    floor: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each message's slot, and its probability given the customer's earlier messages' slots.

    The product over a customer's messages is the probability of the whole slate. A message that
    has no slot left gets NO_SLOT, with probability 1.

    Args:
        probabilities: From some messages' positions and their free slots, each slot's chance.
        customers: (messages,) ascending. Of a customer's messages, the first chooses first.
        allowed: (messages, slots) Boolean.
    """
    slots, chances = np.full(len(keys), NO_SLOT), np.ones(len(keys))
    first = np.searchsorted(customers, customers)
    turns, taken = np.arange(len(keys)) - first, np.zeros(allowed.shape, bool)
    for turn in np.unique(turns):
        rows = np.flatnonzero(turns == turn)
        free = allowed[rows] & ~taken[first[rows]]
        rows, free = rows[free.any(axis=1)], free[free.any(axis=1)]
        if rows.size:
            spread = with_floor(probabilities(rows, free), free, floor)
            slots[rows], chances[rows] = draw(spread, keys[rows])
            taken[first[rows], slots[rows]] = True
    return slots, chances
