"""The pairs of a customer and a campaign that a night considers. No other pair is ever stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from themecast.allocation.solver.problem import ranges


@dataclass(frozen=True)
class Pairs:
    """In order of campaign, and then of customer, as in a CSC matrix."""

    customers: int
    sizes: np.ndarray
    """(campaigns,) pairs."""
    rows: np.ndarray
    """(pairs,): each one's customer."""

    @classmethod
    def of(
        cls, customers: int, for_all: np.ndarray, rows: np.ndarray, campaigns: np.ndarray
    ) -> Self:
        """Every customer with each campaign that is (campaigns,) `for_all`; and the given pairs."""
        codes = np.sort(campaigns.astype(int) * customers + rows)
        campaigns, rows = np.divmod(codes[np.diff(codes, prepend=-1) > 0], customers)
        sizes = np.where(for_all, customers, np.bincount(campaigns, None, len(for_all)))
        every = ranges(np.zeros_like(sizes), sizes)
        every[(~for_all).repeat(sizes)] = rows
        return cls(customers, sizes, every)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def starts(self) -> np.ndarray:
        """(campaigns,): where each one's pairs begin."""
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def campaigns(self) -> np.ndarray:
        """(pairs,)"""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def by_campaign(
        self, wanted: np.ndarray | bool = True
    ) -> Iterator[tuple[int, slice, np.ndarray | slice]]:
        """Yields each (campaigns,) `wanted` one that has pairs, with those and their customers."""
        for at in np.flatnonzero((self.sizes > 0) & wanted).tolist():
            its = slice(self.starts[at], self.starts[at] + self.sizes[at])
            yield at, its, slice(None) if self.sizes[at] == self.customers else self.rows[its]

    def of_customers(self, flags: np.ndarray) -> np.ndarray:
        """(pairs,), from (customers,) Boolean."""
        return flags.take(self.rows) if flags.any() else np.zeros(len(self), bool)

    def of_campaigns(self, values: np.ndarray) -> np.ndarray:
        """(pairs,), from (campaigns,)."""
        return values.repeat(self.sizes)

    def find(self, rows: np.ndarray, campaigns: np.ndarray) -> np.ndarray:
        """Where each of these pairs is; -1 if it is none of them, or its campaign is -1."""
        found = self.starts[campaigns] + rows
        some = np.flatnonzero((self.sizes[campaigns] < self.customers) & (campaigns >= 0))
        if len(some):
            wanted = campaigns[some] * self.customers + rows[some]
            at = self._codes.searchsorted(wanted)
            found[some] = np.where(self._codes[at] == wanted, at, -1)
        return np.where(campaigns >= 0, found, -1)

    @cached_property
    def _codes(self) -> np.ndarray:
        """A number for each pair, ascending, and one beyond all."""
        beyond = len(self.sizes) * self.customers
        return np.append(self.campaigns * self.customers + self.rows, beyond)

    def marked(self, rows: np.ndarray, campaigns: np.ndarray) -> np.ndarray:
        """(pairs,) Boolean: those that are among these."""
        return self.at(self.find(rows, campaigns))

    def at(self, places: np.ndarray) -> np.ndarray:
        """(pairs,) Boolean: those at these places, of which -1 is none."""
        marked = np.zeros(len(self) + 1, bool)
        marked[places] = True
        return marked[:-1]


def in_order_of(numbers: np.ndarray) -> np.ndarray:
    """A stable `argsort` of rows or positions. Small whole numbers sort in linear time."""
    return np.argsort(numbers.astype(np.min_scalar_type(numbers.max(initial=0))), kind="stable")


def groups_of(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each distinct one of these rows or positions, with its places, ascending."""
    order, counts = in_order_of(numbers), np.bincount(numbers)
    ends = counts.cumsum()
    for number in np.flatnonzero(counts).tolist():
        yield number, order[ends[number] - counts[number] : ends[number]]
