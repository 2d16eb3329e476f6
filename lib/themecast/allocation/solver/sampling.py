"""Bounded samples of the customers: a uniform one, and one that favours those near a tie.

A customer's *slack* for a move (drop an option, add one, or swap one for a rival) is what the
move would lose at the present prices. For each option and move, the customers with the least
slack are all kept, and the k-th is kept with a chance that falls as 1/k. One sample therefore
serves to correct prices by any amount, and as the core for the exact solver, however densely
some campaigns' values are tied.
"""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from themecast import hash_random
from themecast.allocation.solver.choice import best_bundles, best_option, gains_at, rule_out
from themecast.allocation.solver.problem import Block, Rules

FEW = 100
"""Messages. An option with a limit this low is scarce."""
_MOVES = 3
_OCTAVES = 64


@dataclass(frozen=True)
class Sample:
    block: Block
    weights: np.ndarray
    """(customers,): how many of the population each one stands for."""

    @classmethod
    def draw(cls, block: Block, chances: np.ndarray | float) -> Self:
        chances = np.broadcast_to(np.minimum(chances, 1.0), len(block))
        rows = np.flatnonzero(hash_random.uniform("sample", block.keys) < chances)
        return cls(block.take(rows), 1 / chances[rows])

    @classmethod
    def join(cls, samples: Sequence[Self]) -> Self:
        blocks = [sample.block for sample in samples]
        return cls(Block.join(blocks), np.concatenate([sample.weights for sample in samples]))


def slacks(
    block: Block, gains: np.ndarray, picks: np.ndarray, rules: Rules
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yields (move, options, slacks), with a value per customer; inf where there is no move."""
    rows = np.arange(len(block))
    left, room = gains.copy("F"), block.channel_caps.copy()
    for slot in picks.T:
        rule_out(left, room, slot, rules)
    runner_up, its_gain = best_option(left)
    held = [np.where(slot >= 0, gains[rows, slot], np.inf) for slot in picks.T]
    full = np.sum([slot >= 0 for slot in picks.T], axis=0) >= block.cap
    to_beat = np.where(full, np.min(held, axis=0), 0)
    yield 0, runner_up, to_beat - its_gain
    # A scarce option's price can be so high that it is nobody's runner-up.
    for option in np.flatnonzero(rules.resources[rules.most <= FEW].any(axis=0)):
        yield 0, np.full(len(block), option), to_beat - left[:, option]

    rivals = rules.conflicts | (rules.channels.T @ rules.channels)
    np.fill_diagonal(rivals, False)
    for slot, gain in zip(picks.T, held, strict=True):
        yield 1, slot, gain - np.maximum(its_gain, 0)
        if rivals.any():
            yield 2, slot, gain - np.where(rivals.take(slot, axis=1).T, gains, -np.inf).max(axis=1)


@dataclass(frozen=True)
class TieSampler:
    """Draws about `rate` of the customers, most of them near a tie."""

    rules: Rules
    largest: float
    """No value exceeds this. Slacks are binned by octave below it."""
    chances: np.ndarray
    """(moves * options * octaves,)"""
    rate: float

    @classmethod
    def aim(
        cls, sample: Sample, prices: np.ndarray, rules: Rules, largest: float, size: int, total: int
    ) -> Self:
        """Set the chances from an earlier sample, for `size` of `total` customers."""
        block = sample.block
        gains = gains_at(block, prices, rules)
        picks, _ = best_bundles(gains, block.cap, block.channel_caps, rules)
        cells = _cells(block, gains, picks, rules, largest)
        counts = sum(
            np.bincount(c, sample.weights, _MOVES * rules.options * _OCTAVES) for c in cells
        )
        ranks = np.maximum(np.reshape(counts, (-1, _OCTAVES)).cumsum(axis=1), 1.0)
        ranks[:, -1] = np.inf
        ranks = ranks.ravel()
        nearest = ranks[cells].min(axis=0)
        certain = np.geomspace(1, total, 64)
        sizes = [sample.weights @ np.minimum(count / nearest, 1) for count in certain]
        count = certain[max(bisect(sizes, size) - 1, 0)]
        return cls(rules, largest, np.minimum(count / ranks, 1), size / total)

    def draw(self, block: Block, gains: np.ndarray, picks: np.ndarray) -> Sample:
        chances = self.chances[_cells(block, gains, picks, self.rules, self.largest)].max(axis=0)
        # However wrong the aim was, a block gives no more than twice its share.
        allowed = 2 * self.rate * len(block)
        return Sample.draw(block, chances * min(1.0, allowed / max(chances.sum(), 1e-9)))


def _cells(
    block: Block, gains: np.ndarray, picks: np.ndarray, rules: Rules, largest: float
) -> np.ndarray:
    """(moves, customers): where each move falls in the table of chances."""
    lowest = np.frexp(largest)[1] + 1022 - (_OCTAVES - 2)
    cells = []
    for move, options, slack in slacks(block, gains, picks, rules):
        exponent = np.abs(slack).view(np.int64) >> 52
        octave = np.clip(exponent - lowest, 0, _OCTAVES - 2) + np.isinf(slack)
        cells.append((move * rules.options + np.maximum(options, 0)) * _OCTAVES + octave)
    return np.array(cells)
