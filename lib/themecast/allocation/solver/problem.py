"""The customers of an allocation problem, in blocks that hold only the options open to each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Protocol, Self, TypeVar

import numpy as np

from themecast.allocation.solver.rules import OptionSets

T = TypeVar("T")


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(start, start + size)` for each start and size, joined."""
    return (starts - sizes.cumsum() + sizes).repeat(sizes) + np.arange(sizes.sum())


@dataclass(frozen=True)
class Block:
    """Some customers. An *entry* is one option of one customer, as in a sparse matrix.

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
    rows: np.ndarray
    options: np.ndarray
    """(entries,) each: the customer and the option. `of_matrix` gives them a small type."""
    values: np.ndarray
    """(entries,): above 0, or -inf where the entry is closed."""
    spends: np.ndarray | None = None
    """(entries,): what each uses of the resource in `Rules.budget_of`."""
    arms: np.ndarray | None = None
    """For `budgets`. The solver never reads it, and a part of a block does not have it."""
    choices: dict[bytes, np.ndarray] = field(default_factory=dict, init=False)
    """The entries that the latest pass chose, by its prices."""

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
        at = np.flatnonzero(values > 0 if cap.all() else (values > 0) & (cap > 0)[:, None])
        rows, options = (index.take(at) for index in _indices(*values.shape))
        return cls(
            ids_of(number, len(cap)), keys, cap, channel_caps, rows, options, values.take(at)
        )

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        names = ["ids", "keys", "cap", "channel_caps", "options", "values"]
        if blocks[0].spends is not None:
            names.append("spends")
        parts = {name: np.concatenate([getattr(block, name) for block in blocks]) for name in names}
        firsts = np.cumsum([0, *map(len, blocks)])
        rows = [block.rows + first for block, first in zip(blocks, firsts, strict=False)]
        return cls(rows=np.concatenate(rows), **parts)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def number(self) -> int:
        return int(self.ids[0] >> 32)

    @property
    def open(self) -> np.ndarray:
        return self.values > 0

    @cached_property
    def sizes(self) -> np.ndarray:
        """(customers,) entries."""
        return np.bincount(self.rows, None, len(self))

    def spans(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each of these customers' entries begin, and how many they are."""
        if 8 * len(rows) > len(self):
            return (self.sizes.cumsum() - self.sizes)[rows], self.sizes[rows]
        rows = rows.astype(self.rows.dtype)
        starts = self.rows.searchsorted(rows)
        return starts, self.rows.searchsorted(rows, "right") - starts

    def entries_of(self, rows: np.ndarray) -> np.ndarray:
        return ranges(*self.spans(rows))

    def take(self, rows: np.ndarray) -> Self:
        """These customers, with all their entries."""
        customers = self.ids[rows], self.keys[rows], self.cap[rows], self.channel_caps[rows]
        starts, sizes = self.spans(rows)
        owners = np.arange(len(rows)).repeat(sizes)
        return type(self)(*customers, owners, *self._entries(ranges(starts, sizes)))

    def select(self, entries: np.ndarray | slice) -> Self:
        """All customers, with only the entries at these ascending positions."""
        customers = self.ids, self.keys, self.cap, self.channel_caps
        rows = self.rows[entries].astype(np.intp, copy=False)
        return type(self)(*customers, rows, *self._entries(entries))

    def _entries(self, at: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        spends = None if self.spends is None else self.spends[at]
        return self.options[at].astype(np.intp, copy=False), self.values[at], spends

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
        values[(cap <= 0).take(self.rows)] = -np.inf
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
        if not (len(sets.exclusive) or len(sets.channels)):
            return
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
        """(customers,): the highest of each one's (entries,) amounts, and at least `empty`."""
        result = np.full(len(self), empty, float)
        if len(amounts) <= 10 * len(self):
            np.maximum.at(result, self.rows, amounts.astype(float, copy=False))
        else:  # quicker on long rows
            rows, starts = self._with_entries
            result[rows] = np.maximum.reduceat(amounts, starts).clip(empty)
        return result

    def row_sum(self, amounts: np.ndarray) -> np.ndarray:
        """(customers,): the sum of each one's (entries,) amounts."""
        return np.bincount(self.rows, amounts, len(self)).astype(float, copy=False)

    @cached_property
    def _with_entries(self) -> tuple[np.ndarray, np.ndarray]:
        starts = np.append(0, np.flatnonzero(self.rows[1:] != self.rows[:-1]) + 1)
        return self.rows[starts], starts

    def count(self, marked: np.ndarray, options: int) -> np.ndarray:
        """(options,): how many of each one's entries are marked."""
        return np.bincount(self.options[marked], None, options)

    def value_of(self, chosen: np.ndarray) -> float:
        return float(self.values[chosen].sum(dtype=np.float64))


@lru_cache(maxsize=1)
def _indices(*shape: int) -> list[np.ndarray]:
    """The row and the column of each cell of a matrix, in the smallest types that hold them."""
    return [
        np.broadcast_to(i.astype(np.min_scalar_type(i.size)), shape).ravel()
        for i in np.indices(shape, sparse=True)
    ]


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
