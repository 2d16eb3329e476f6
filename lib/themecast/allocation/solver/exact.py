"""What the two exact solvers share."""

from dataclasses import dataclass

import numpy as np

from themecast.allocation.solver.problem import Block, ranges
from themecast.allocation.solver.rules import OptionSets

TIE_BREAK = 1e-8
"""Enough jitter for keys, and not a solver's habits, to choose among equal plans."""


@dataclass(frozen=True)
class Exact:
    """An exact solver's plan. It keeps every maximum, and falls short of a minimum if it must."""

    chosen: np.ndarray
    """(entries,) Boolean. Of weighted customers: the entries that any share of one takes."""
    prices: np.ndarray
    """(resources,): what raising each maximum by one would gain, or the subsidy of a minimum."""
    bound: float
    """No plan for these customers that meets the minimums is worth more."""


@dataclass(frozen=True)
class CustomerLimits:
    """Each exclusive set or capped channel that can bind a customer; the largest sets first."""

    rows: np.ndarray
    most: np.ndarray
    """(limits,) each: the customer, and the messages that the limit allows."""
    limits: np.ndarray
    entries: np.ndarray
    """Each entry under each limit; in order of entry, and then of limit."""

    @classmethod
    def of(cls, block: Block, sets: OptionSets) -> "CustomerLimits":
        every = np.vstack([sets.exclusive, sets.channels])
        order = np.argsort(-every.sum(axis=1), kind="stable")
        options, of_option = np.nonzero(every[order].T)
        counts = np.bincount(options, None, every.shape[1])
        sizes = counts[block.options]
        entries = np.arange(len(sizes)).repeat(sizes)
        in_set = of_option[ranges((counts.cumsum() - counts)[block.options], sizes)]
        codes, limits, members = np.unique(
            in_set * len(block) + block.rows[entries], return_inverse=True, return_counts=True
        )
        which, rows = np.divmod(codes, max(len(block), 1))
        channels, most = order[which] - len(sets.exclusive), np.ones(len(rows), int)
        most[channels >= 0] = block.channel_caps[rows[channels >= 0], channels[channels >= 0]]
        binds = members > most
        kept = binds[limits]
        return cls(rows[binds], most[binds], (binds.cumsum() - 1)[limits[kept]], entries[kept])
