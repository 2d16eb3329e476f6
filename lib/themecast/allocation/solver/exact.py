"""What the two exact solvers share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from themecast.allocation.solver.problem import Block, Rules

TIE_BREAK = 1e-8
"""Enough jitter for keys, and not a solver's habits, to choose among equal plans."""


@dataclass(frozen=True)
class Exact:
    """An exact solver's plan. It keeps every maximum, and falls short of a minimum if it must."""

    chosen: np.ndarray
    """(customers, options) Boolean."""
    worth: np.ndarray
    """(resources,): what raising each maximum by one would gain."""
    bound: float
    """No plan for these customers that meets the minimums is worth more."""


def customer_sets(
    block: Block, rules: Rules, rows: np.ndarray, options: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """For each exclusive set and channel, largest first, the customers whom it can bind.

    Args:
        rows, options: The open entries of the block, in row order.

    Yields:
        Those customers' entries in the set; each entry's customer, numbered from 0; the position
        of each customer's first entry; and each customer's limit.
    """
    sets = np.vstack([rules.exclusive, rules.channels])
    limits = [np.ones(len(block), int)] * len(rules.exclusive) + list(block.channel_caps.T)
    for index in np.argsort(-sets.sum(axis=1), kind="stable"):
        entries = np.flatnonzero(sets[index][options])
        binds = np.bincount(rows[entries], minlength=len(block)) > limits[index]
        entries = entries[binds[rows[entries]]]
        customers, first, which = np.unique(rows[entries], return_index=True, return_inverse=True)
        yield entries, which, first, limits[index][customers]
