"""Sums over the pairs of entries that a customer may get together, without listing those pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from themecast.allocation.solver.choice import best_entries
from themecast.allocation.solver.problem import Block, ranges
from themecast.allocation.solver.rules import OptionSets


@dataclass(frozen=True)
class Partners:
    """A *group* is a customer's entries of one kind, which exclude each other; or a lone entry."""

    block: Block
    sets: OptionSets

    def total(self, weights: np.ndarray) -> np.ndarray:
        """(customers,): the weight of all bundles of up to two entries, the empty one included."""
        return 1 + self.block.row_sum(weights * (1 + self.weight(weights) / 2))

    def weight(self, weights: np.ndarray) -> np.ndarray:
        """(entries,): the total weight of the entries that may go with each."""
        block, result = self.block, self._outside_sets(weights)
        for members, caps in zip(self.sets.channels, block.channel_caps.T, strict=True):
            if (is_last := members[block.options] & (caps < 2).take(block.rows)).any():
                result = np.where(is_last, self._outside_sets(weights * ~is_last), result)
        return result * (block.cap >= 2).take(block.rows)

    def _outside_sets(self, weights: np.ndarray) -> np.ndarray:
        """As `weight`, by the exclusive sets alone.

        It is the customer's total less the weight of the groups that conflict. The heaviest group
        is kept out of that subtraction, or its rounding would swamp all the others.
        """
        (groups, group_of), (one, other) = self._groups, self._conflicts
        light = (
            weights.copy()
            if group_of is None
            else np.bincount(group_of, weights, len(groups.values))
        )
        _, heaviest, heavy = best_entries(groups, light)
        light[heaviest] = 0
        result = groups.row_sum(light).take(groups.rows) - light
        heavy = heavy.take(groups.rows)
        heavy[heaviest] = 0
        if len(one):
            conflicting = np.bincount(one, light[other], len(light))
            result -= conflicting
            result[result < 1e-13 * (light + conflicting)] = 0
            heavy[one[np.isin(other, heaviest, kind="table")]] = 0
        result += heavy
        return result if group_of is None else result[group_of]

    @cached_property
    def _groups(self) -> tuple[Block, np.ndarray | None]:
        """A block with an entry for each group; and each entry's group, where they differ."""
        block, sets = self.block, self.sets
        if not len(sets.exclusive):
            return block, None
        options = np.arange(len(sets.kind_of))
        firsts = np.unique(sets.kind_of, return_index=True)[1]
        leader = np.where(sets.conflict(options, options), firsts[sets.kind_of], options)
        codes = block.rows * len(options) + leader[block.options]
        codes, group_of = np.unique(codes, return_inverse=True)
        rows, leaders = np.divmod(codes, len(options))
        customers = block.ids, block.keys, block.cap, block.channel_caps
        return Block(*customers, rows, leaders, np.ones(len(rows))), group_of

    @cached_property
    def _conflicts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each two groups of a customer that share an exclusive set, in both orders."""
        (groups, _), sets = self._groups, self.sets
        at = np.flatnonzero((sets.conflicts.sum(axis=1) > 1)[sets.kind_of[groups.options]])
        linked = groups.select(at)
        starts, sizes = linked.spans(linked.rows)
        one, other = at.repeat(sizes), at[ranges(starts, sizes)]
        conflict = sets.conflict(groups.options[one], groups.options[other]) & (one != other)
        return one[conflict], other[conflict]
