"""The allocation problem: customers in blocks, and the rules that bind them.

An *option* is one way to send one message, such as a campaign by SMS. A *resource* is a set of
options with a limit over all customers, such as a campaign's quota or a channel's capacity.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self, TypeVar

import numpy as np

UNLIMITED = 2**50

T = TypeVar("T")


@dataclass(frozen=True)
class Rules:
    """The limits that are the same for every customer."""

    resources: np.ndarray
    """(resources, options) Boolean: the options that draw on each resource."""
    most: np.ndarray
    """(resources,) messages; `UNLIMITED` where there is no limit."""
    least: np.ndarray
    """(resources,) messages."""
    exclusive: np.ndarray
    """(sets, options) Boolean: a customer gets at most one option of each set."""
    channels: np.ndarray
    """(channels, options) Boolean: disjoint sets, each with a cap per customer."""

    @classmethod
    def of_quotas(cls, quotas: np.ndarray) -> Self:
        """One quota for each option, and no other rule."""
        none = np.zeros((0, len(quotas)), bool)
        return cls(np.eye(len(quotas), dtype=bool), quotas, np.zeros_like(quotas), none, none)

    @property
    def options(self) -> int:
        return self.resources.shape[1]

    @property
    def limited(self) -> np.ndarray:
        return self.most < UNLIMITED

    @cached_property
    def conflicts(self) -> np.ndarray:
        """(options, options): which cannot go together. Each conflicts with itself."""
        return (self.exclusive.T @ self.exclusive) | np.eye(self.options, dtype=bool)

    @cached_property
    def tangled(self) -> np.ndarray:
        """(options,): those in two per-customer sets of which neither holds the other."""
        return _tangled(np.vstack([self.exclusive, self.channels]))

    @cached_property
    def is_flow(self) -> bool:
        """Whether the sets nest on both sides, which makes the problem a min-cost flow."""
        return not (self.tangled.any() or _tangled(self.resources).any())

    def used(self, sent: np.ndarray) -> np.ndarray:
        """Messages per resource, from messages per option."""
        return self.resources @ sent

    def after(self, sent: np.ndarray) -> Self:
        """What is left of the limits once these messages per option are sent."""
        used = self.used(sent)
        most = np.where(self.limited, np.maximum(self.most - used, 0), UNLIMITED)
        return replace(self, most=most, least=np.maximum(self.least - used, 0))

    def cost_of_limits(self, prices: np.ndarray) -> float:
        """With the customers' best gains at these prices, this bounds any legal plan's value."""
        return float(prices @ np.where(prices > 0, self.most, self.least))


def _tangled(sets: np.ndarray) -> np.ndarray:
    shared = sets.astype(int) @ sets.T
    sizes = shared.diagonal()
    crossing = (shared > 0) & (shared < np.minimum.outer(sizes, sizes))
    return ((crossing @ sets) & sets).any(axis=0)


@dataclass(frozen=True)
class Block:
    """Some customers. An option that a full cap rules out already has the value -inf."""

    ids: np.ndarray
    """(customers,) ascending: the block's number in the high 32 bits, the row in the low."""
    keys: np.ndarray
    """(customers,) random bits, from which every draw for the customer comes."""
    values: np.ndarray
    """(customers, options): above 0, or -inf where the option is not open to the customer."""
    cap: np.ndarray
    """(customers,) messages."""
    channel_caps: np.ndarray
    """(customers, channels) messages."""
    arms: np.ndarray
    """(customers, arms, 2): values and spends for `budgets`. The solver only carries them."""

    @classmethod
    def numbered(
        cls,
        number: int,
        keys: np.ndarray,
        values: np.ndarray,
        cap: np.ndarray,
        channel_caps: np.ndarray,
        arms: np.ndarray | None = None,
    ) -> Self:
        arms = np.zeros((len(keys), 0, 2)) if arms is None else arms
        ids = (number << 32) + np.arange(len(keys))
        return cls(ids, keys, np.asfortranarray(values), cap, channel_caps, arms)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        parts = zip(*(vars(block).values() for block in blocks), strict=True)
        return cls(*(np.concatenate(part) for part in parts))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def number(self) -> int:
        return int(self.ids[0] >> 32)

    @property
    def open(self) -> np.ndarray:
        return self.values > 0

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(part[rows] for part in vars(self).values()))

    def only(self, keep: np.ndarray) -> Self:
        """Close the options outside `keep`, which broadcasts to (customers, options)."""
        return replace(self, values=np.where(keep, self.values, -np.inf))

    def after(self, chosen: np.ndarray, rules: Rules) -> Self:
        """What stays open once the chosen (customers, options) are sent."""
        cap = self.cap - chosen.sum(axis=1)
        channel_caps = self.channel_caps - count_in(chosen, rules.channels)
        barred = count_in(chosen, rules.conflicts) + count_in(channel_caps <= 0, rules.channels.T)
        left = self.only((barred == 0) & (cap > 0)[:, None])
        return replace(left, cap=cap, channel_caps=channel_caps)

    def value_of(self, chosen: np.ndarray) -> float:
        return float(self.values[chosen].sum(dtype=np.float64))


def count_in(marked: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """(rows, sets): how many of each row's marked columns lie in each set."""
    return (sets.astype(np.float32) @ marked.T.astype(np.float32)).T.astype(np.int32)


class Population(Protocol):
    """All customers, in non-empty blocks that are the same whatever the partitioning."""

    @property
    def size(self) -> int: ...

    def map(self, function: Callable[[Block], T]) -> list[T]:
        """One pass: a small result from each block, in the blocks' order."""
        ...

    def transform(self, function: Callable[[Block], Block]) -> "Population":
        """The same rows with other values or caps."""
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
