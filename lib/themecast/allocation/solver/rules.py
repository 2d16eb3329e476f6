"""The rules of an allocation problem.

An *option* is one way to send one message, such as a campaign by SMS. A *resource* is a set of
options with a limit over all customers, such as a campaign's quota or a channel's capacity.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

UNLIMITED = 2**50


@dataclass(frozen=True, eq=False)
class OptionSets:
    """Which options each rule covers. Each array is (sets, options) Boolean."""

    resources: np.ndarray
    exclusive: np.ndarray
    """A customer gets at most one option of each."""
    channels: np.ndarray
    """Disjoint sets, each with a cap per customer."""

    @cached_property
    def uses(self) -> tuple[np.ndarray, ...]:
        """The resources and the options of each use of a resource by an option."""
        return np.nonzero(self.resources)

    @cached_property
    def uses_by_option(self) -> tuple[np.ndarray, ...]:
        """The same as options and resources, in that order."""
        return np.nonzero(self.resources.T)

    @cached_property
    def kind_of(self) -> np.ndarray:
        """(options,): options in the same exclusive sets are of one kind."""
        kinds: dict[bytes, int] = {}
        packed = np.packbits(self.exclusive.T, axis=1)
        return np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in packed], int)

    @cached_property
    def conflicts(self) -> np.ndarray:
        """(kinds, kinds) Boolean: whether they share an exclusive set."""
        conflicts = np.zeros((self.kind_of.max() + 1,) * 2, bool)
        for members in self.exclusive:
            kinds = np.unique(self.kind_of[members])
            conflicts[np.ix_(kinds, kinds)] = True
        return conflicts

    def conflict(self, options: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Whether each option shares an exclusive set with the other one at its position."""
        kinds, conflicts = self.kind_of, self.conflicts
        return conflicts.take(kinds.take(options) * len(conflicts) + kinds.take(others))

    @cached_property
    def overlapping(self) -> np.ndarray:
        """(options,): those in two per-customer sets of which neither holds the other."""
        return _overlapping(np.vstack([self.exclusive, self.channels]))

    @cached_property
    def is_flow(self) -> bool:
        """Whether the sets nest on both sides, which makes the problem a min-cost flow."""
        return not (self.overlapping.any() or _overlapping(self.resources).any())

    @cached_property
    def relaxed(self) -> "OptionSets":
        """Looser rules that nest: each option keeps only its largest exclusive set."""
        exclusive = self.exclusive[np.argsort(-self.exclusive.sum(axis=1), kind="stable")]
        exclusive = exclusive & (exclusive.cumsum(axis=0, dtype=np.int16) == 1)
        return OptionSets(self.resources, exclusive, self.channels[:0])


def _overlapping(sets: np.ndarray) -> np.ndarray:
    if sets.sum(axis=0).max(initial=0) < 2:
        return np.zeros(sets.shape[1], bool)
    from scipy import sparse

    members = sparse.csr_array(sets, dtype=np.int32)
    shared, sizes = (members @ members.T).tocoo(), sets.sum(axis=1)
    shared.data = (shared.data < np.minimum(sizes[shared.row], sizes[shared.col])).astype(np.int32)
    return (shared @ members).multiply(members).sum(axis=0) > 0


@dataclass(frozen=True)
class Rules:
    """The limits that are the same for every customer."""

    sets: OptionSets
    most: np.ndarray
    """(resources,) messages; `UNLIMITED` where there is no limit."""
    least: np.ndarray
    """(resources,) messages."""
    budget_of: np.ndarray | None = None
    """(options,), where blocks have `spends`: the resource that each spend counts toward."""

    @classmethod
    def of_quotas(cls, quotas: np.ndarray) -> Self:
        """One quota for each option, and no other rule."""
        none = np.zeros((0, len(quotas)), bool)
        sets = OptionSets(np.eye(len(quotas), dtype=bool), none, none)
        return cls(sets, quotas, np.zeros_like(quotas))

    @property
    def options(self) -> int:
        return self.sets.resources.shape[1]

    @property
    def limited(self) -> np.ndarray:
        return self.most < UNLIMITED

    @property
    def is_flow(self) -> bool:
        return self.budget_of is None and self.sets.is_flow

    def used(self, sent: np.ndarray) -> np.ndarray:
        """Messages per resource, from messages per option."""
        resources, options = self.sets.uses
        used = np.bincount(resources, sent[options], len(self.most))
        return used.astype(np.promote_types(sent.dtype, np.int64))

    def by_option(self, amounts: np.ndarray) -> np.ndarray:
        """(options,): the sum of these (resources,) amounts over the resources that each uses."""
        resources, options = self.sets.uses
        return np.bincount(options, amounts[resources], self.options).astype(float)

    def after(self, sent: np.ndarray) -> Self:
        """What is left of the limits once these messages per option are sent."""
        return self.less(self.used(sent))

    def less(self, used: np.ndarray) -> Self:
        """What is left of the limits once this much of each resource is used."""
        most = np.where(self.limited, np.maximum(self.most - used, 0), UNLIMITED)
        least = np.maximum(self.least - used, 0) * (self.least > 0)
        return replace(self, most=most, least=least)

    def scaled(self, share: float) -> Self:
        """The limits for this share of the customers."""
        most = np.where(self.limited, np.ceil(self.most * share), UNLIMITED).astype(np.int64)
        return replace(self, most=most, least=(self.least * share).astype(np.int64))

    def cost_of_limits(self, prices: np.ndarray) -> float:
        """With the customers' best gains at these prices, this bounds any legal plan's value."""
        return float(prices @ np.where(prices > 0, self.most, self.least))
