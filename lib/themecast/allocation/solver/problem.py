"""The customers of an allocation problem, in blocks that hold only the options open to each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self, TypeVar

import numpy as np

from themecast.allocation.solver.rules import UNLIMITED as UNLIMITED
from themecast.allocation.solver.rules import OptionSets

T = TypeVar("T")


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(start, start + size)` for each start and size, joined."""
    return (starts - sizes.cumsum() + sizes).repeat(sizes) + np.arange(sizes.sum())


@dataclass(frozen=True)
class Block:
    """Some customers. An *entry* is one option of one customer, as in a CSR matrix.

    Entries are in order of customer, and then of option. A choice of messages is a Boolean for
    each entry. An option that a full cap rules out is absent, or has the value -inf.
    """

    ids: np.ndarray
    """(customers,) ascending: the block's number in the high 32 bits, the row in the low."""
    keys: np.ndarray
    """(customers,) random bits, from which every draw for the customer comes."""
    cap: np.ndarray
    """(customers,) messages."""
    channel_caps: np.ndarray
    """(customers, channels) messages."""
    sizes: np.ndarray
    """(customers,) entries."""
    options: np.ndarray
    """(entries,)"""
    values: np.ndarray
    """(entries,): above 0, or -inf where the entry is closed."""
    spends: np.ndarray | None = None
    """(entries,): what each uses of the resource in `Rules.budget_of`."""
    arms: np.ndarray | None = None
    """For `budgets`. The solver never reads it, and a part of a block does not have it."""

    @classmethod
    def of_matrix(
        cls,
        number: int,
        keys: np.ndarray,
        values: np.ndarray,
        cap: np.ndarray,
        channel_caps: np.ndarray,
    ) -> Self:
        """From (customers, options) values, of which those above 0 are open."""
        customers, width = values.shape
        is_open = values > 0
        is_open[cap == 0] = False
        at = np.flatnonzero(is_open)
        sizes = np.diff(at.searchsorted(np.arange(customers + 1) * width))
        options = np.tile(np.arange(width, dtype=np.min_scalar_type(width)), customers).take(at)
        return cls(
            ids_of(number, customers), keys, cap, channel_caps, sizes, options, values.take(at)
        )

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        names = ["ids", "keys", "cap", "channel_caps", "sizes", "options", "values"]
        if blocks[0].spends is not None:
            names.append("spends")
        return cls(*(np.concatenate([getattr(block, name) for block in blocks]) for name in names))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def number(self) -> int:
        return int(self.ids[0] >> 32)

    @property
    def open(self) -> np.ndarray:
        return self.values > 0

    @cached_property
    def starts(self) -> np.ndarray:
        """(customers + 1,): where each one's entries begin."""
        return np.append(0, self.sizes.cumsum())

    @cached_property
    def rows(self) -> np.ndarray:
        """(entries,): each one's customer."""
        return np.arange(len(self)).repeat(self.sizes)

    def entries_of(self, rows: np.ndarray) -> np.ndarray:
        return ranges(self.starts[rows], self.sizes[rows])

    def take(self, rows: np.ndarray) -> Self:
        """These customers, with all their entries."""
        customers = (part[rows] for part in (self.ids, self.keys, self.cap, self.channel_caps))
        return type(self)(*customers, self.sizes[rows], *self._entries(self.entries_of(rows)))

    def select(self, entries: np.ndarray) -> Self:
        """All customers, with only the entries at these ascending positions."""
        sizes = np.diff(entries.searchsorted(self.starts))
        customers = self.ids, self.keys, self.cap, self.channel_caps
        return type(self)(*customers, sizes, *self._entries(entries))

    def _entries(self, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        spends = None if self.spends is None else self.spends.take(at)
        return self.options.take(at).astype(np.intp, copy=False), self.values.take(at), spends

    def only(self, keep: np.ndarray) -> Self:
        """Close the entries outside `keep`. They keep their places."""
        return replace(self, values=np.where(keep, self.values, -np.inf))

    def after(self, chosen: np.ndarray, sets: OptionSets) -> Self:
        """What stays open once the chosen entries are sent."""
        values, cap, room = self.values.copy(), self.cap.copy(), self.channel_caps.copy()
        at = np.flatnonzero(chosen)
        rows = self.rows[at]
        turns = np.arange(len(at)) - rows.searchsorted(rows)
        for turn in range(turns.max(initial=-1) + 1):
            self.rule_out(values, room, rows[turns == turn], at[turns == turn], sets)
        cap -= np.bincount(rows, None, len(self))
        values[(cap <= 0).repeat(self.sizes)] = -np.inf
        return replace(self, values=values, cap=cap, channel_caps=room)

    def rule_out(
        self,
        gains: np.ndarray,
        room: np.ndarray,
        rows: np.ndarray,
        taken: np.ndarray,
        sets: OptionSets,
    ) -> None:
        """In place: close the entry that each of these customers took, and all that it excludes.

        Args:
            gains: (entries,), set to -inf where an entry closes.
            room: (customers, channels) messages that are left.
        """
        gains[taken] = -np.inf
        options = self.options[taken]
        if len(sets.exclusive):
            bound = sets.conflict(options, options)
            others, sizes = self.entries_of(rows[bound]), self.sizes[rows[bound]]
            gains[
                others[sets.conflict(options[bound].repeat(sizes), self.options[others])]
            ] = -np.inf
        for channel, members in enumerate(sets.channels):
            users = rows[members.take(options)]
            room[users, channel] -= 1
            others = self.entries_of(users[room[users, channel] <= 0])
            gains[others[members.take(self.options[others])]] = -np.inf

    def row_max(self, amounts: np.ndarray, empty: float = -np.inf) -> np.ndarray:
        """(customers,): the highest of each one's (entries,) amounts."""
        result, (rows, starts) = np.full(len(self), empty, float), self._with_entries
        result[rows] = np.maximum.reduceat(amounts, starts)
        return result

    def row_sum(self, amounts: np.ndarray) -> np.ndarray:
        """(customers,): the sum of each one's (entries,) amounts."""
        return np.bincount(self.rows, amounts, len(self)).astype(float, copy=False)

    @cached_property
    def _with_entries(self) -> tuple[np.ndarray | slice, np.ndarray]:
        rows = slice(None) if self.sizes.all() else np.flatnonzero(self.sizes)
        return rows, self.starts[:-1][rows]

    def count(self, marked: np.ndarray, options: int) -> np.ndarray:
        """(options,): how many of each one's entries are marked."""
        return np.bincount(self.options[marked], None, options)

    def value_of(self, chosen: np.ndarray) -> float:
        return float(self.values[chosen].sum(dtype=np.float64))


def ids_of(number: int, customers: int) -> np.ndarray:
    """`Block.ids` for the block of this number."""
    return (number << 32) + np.arange(customers)


class Population(Protocol):
    """All customers, in non-empty blocks that are the same whatever the partitioning."""

    @property
    def size(self) -> int: ...

    def map(self, function: Callable[[Block], T]) -> list[T]:
        """One pass: a small result from each block, in the blocks' order."""
        ...

    def transform(self, function: Callable[[Block], Block]) -> "Population":
        """The same entries with other values or caps."""
        ...


@dataclass(frozen=True)
class InMemory:
    """A population that the driver holds."""

    blocks: Sequence[Block]

    @property
    def size(self) -> int:
        return sum(map(len, self.blocks))

    def map(self, function: Callable[[Block], T]) -> list[T]:
        return [function(block) for block in self.blocks]

    def transform(self, function: Callable[[Block], Block]) -> "InMemory":
        return InMemory(self.map(function))
