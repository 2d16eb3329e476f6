"""Bounded samples of the customers: a uniform one, and one that favours those near a tie.

An entry's *slack* is what its customer would lose, at the present prices, by dropping it if it is
chosen or else by taking it. For each option and kind of move, the customers with the least slack
are all kept, and the k-th is kept with a chance that falls as 1/k. One sample therefore serves to
correct prices by any amount, and as the core for the exact solver, however densely some
campaigns' values are tied.
"""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from themecast import hash_random
from themecast.allocation.solver.choice import (
    JITTER,
    Bundles,
    best_bundles,
    best_entries,
    gains_at,
    multipliers,
)
from themecast.allocation.solver.problem import Block
from themecast.allocation.solver.rules import OptionSets, Rules

_MOVES = 4
"""Add, drop, swap in and swap out."""
_OCTAVES = 48
_FAR_SHARE = 0.25
"""Beyond an option's n nearest customers, the k-th is kept with this share of the chance n/k."""
_TIED = 1e-3
"""An entry ties where its slack is below this share of its value."""
_UNIFORM = 0.1
"""The share of a sample that is drawn without regard to ties."""


@dataclass(frozen=True)
class Sample:
    block: Block
    weights: np.ndarray
    """(customers,) whole numbers: how many of the population each one stands for."""

    @classmethod
    def draw(cls, block: Block, chances: np.ndarray | float, stream: str = "sample") -> Self:
        """Each chance is rounded down to one in a whole number. Closed entries are left out."""
        weights = np.broadcast_to(np.ceil(1 / chances - 1e-9).clip(1), len(block))
        # The keys are random already, so one odd multiplier makes an independent draw of them.
        draws = (block.keys * (hash_random.bits(stream) | np.uint64(1))) >> np.uint64(32)
        rows = np.flatnonzero(draws.astype(np.uint32) * weights < 2**32)
        part = block.take(rows)
        if not (is_open := part.open).all():
            part = part.select(np.flatnonzero(is_open))
        return cls(part, weights[rows].astype(np.int64))

    @classmethod
    def join(cls, samples: Sequence[Self]) -> Self:
        blocks = [sample.block for sample in samples]
        return cls(Block.join(blocks), np.concatenate([sample.weights for sample in samples]))


def slacks(
    block: Block, gains: np.ndarray, bundles: Bundles, sets: OptionSets
) -> tuple[np.ndarray, np.ndarray]:
    """(entries,) each: the slack, and whether its move swaps two options."""
    rows, taken = bundles.rows, bundles.entries
    held, to_beat = gains[taken], np.full(len(block), np.inf)
    np.minimum.at(to_beat, rows, held)
    to_beat[np.bincount(rows, None, len(block)) < block.cap] = 0
    to_beat, left = to_beat.take(block.rows), gains.copy()
    left[taken] = -np.inf
    stand_in = np.zeros(len(taken))
    if len(sets.exclusive) or len(sets.channels):
        # An option that conflicts with a chosen one can only take that one's place.
        others, sizes = block.entries_of(rows), block.sizes[rows]
        message = np.arange(len(taken)).repeat(sizes)
        options, chosen = block.options[others], block.options[taken].repeat(sizes)
        is_rival = sets.conflict(chosen, options)
        for members, room in zip(sets.channels, block.channel_caps.T, strict=True):
            is_full = np.bincount(rows, members[block.options[taken]], len(block)) >= room
            is_rival |= members[chosen] & members[options] & is_full[rows].repeat(sizes)
        others, message = others[is_rival], message[is_rival]
        np.maximum.at(stand_in, message, left[others])
        to_beat[others] = np.inf
        np.minimum.at(to_beat, others, held[message])
        left[others] = -np.inf
    to_beat[taken] = np.maximum(stand_in, block.row_max(left).take(rows))
    return np.abs(to_beat - gains), to_beat > 0


def log_bins(slack: np.ndarray, largest: float, per_octave: int = 1) -> tuple[np.ndarray, int]:
    """Each slack's bin, and the number of bins. They grow geometrically, up to `largest`."""
    shift, count = 53 - per_octave.bit_length(), _OCTAVES * per_octave
    bins = slack.view(np.int64) >> shift  # the exponent, and the first bits after it
    bins -= (np.float64(largest).view(np.int64) >> shift) - count + 1
    return bins.clip(0, count - 1, out=bins), count


def top_of_bin(bins: np.ndarray, largest: float, per_octave: int = 1) -> np.ndarray:
    """Where each of these `log_bins` ends."""
    shift = 53 - per_octave.bit_length()
    first = (np.float64(largest).view(np.int64) >> shift) - _OCTAVES * per_octave + 1
    return ((first + bins + 1).clip(0) << shift).view(np.float64)


@dataclass(frozen=True)
class TieSampler:
    """Draws about `rate` of the customers, most of them near a tie."""

    rules: Rules
    largest: float
    """No value exceeds this. Slacks are binned by octave below it."""
    chances: np.ndarray
    """(moves, options, octaves); empty for a uniform sample."""
    rate: float

    @classmethod
    def aim(
        cls,
        sample: Sample,
        prices: np.ndarray,
        rules: Rules,
        largest: float,
        size: int,
        total: int,
        power: int,
    ) -> Self:
        """Set the chances from an earlier sample, for `size` of `total` customers.

        Args:
            power: Of 1/k. A higher one suits prices that are nearly right.
        """
        block, shape = sample.block, (_MOVES, rules.options, _OCTAVES)
        if size >= total or (power == 1 and not prices.any()):
            return cls(rules, largest, np.zeros(0), size / total)
        gains = gains_at(block, prices, rules)
        cells = _cells(block, gains, best_bundles(block, gains, rules.sets), rules, largest)
        counts = np.bincount(cells, sample.weights.take(block.rows), np.prod(shape))
        ranks = np.maximum(counts.reshape(shape).cumsum(axis=2), 1.0)
        nearness = block.row_max((1 / ranks).take(cells), empty=0)
        certain, floor = np.geomspace(0.1, total, 64), _UNIFORM * size / total

        def size_with(count: float) -> float:
            return float(sample.weights @ np.clip((count * nearness) ** power, floor, 1))

        count = certain[max(bisect(certain, float(size), key=size_with) - 1, 0)]
        return cls(rules, largest, np.minimum(count / ranks, 1) ** power, size / total)

    @property
    def reach(self) -> np.ndarray:
        """(options,): an entry that loses more than this hardly raises its customer's chance."""
        if not self.chances.size:
            return np.zeros(self.rules.options)
        octaves = (self.chances[0] > self.rate / 2).sum(axis=1)
        return top_of_bin(octaves - 1, self.largest)

    def draw(self, block: Block, near: Block, gains: np.ndarray, bundles: Bundles) -> Sample:
        """From a block, given the gains and the bundles of those entries that are `near`."""
        if not self.chances.size:
            return Sample.draw(block, self.rate)
        cells = _cells(near, gains, bundles, self.rules, self.largest)
        chances = near.row_max(self.chances.take(cells), empty=0)
        # However wrong the aim was, a block gives no more than twice its share.
        chances *= min(1.0, 1.9 * self.rate * len(block) / max(chances.sum(), 1e-9))
        return Sample.draw(block, chances.clip(_UNIFORM * self.rate), "ties")


def _cells(
    block: Block, gains: np.ndarray, bundles: Bundles, rules: Rules, largest: float
) -> np.ndarray:
    """(entries,): where each one's move falls in the table of chances."""
    slack, is_swap = slacks(block, gains, bundles, rules.sets)
    cells = is_swap * (2 * rules.options)
    cells[bundles.entries] += rules.options
    cells += block.options
    cells *= _OCTAVES
    cells += log_bins(slack, largest)[0]
    return cells


def shortlist(
    sample: Sample, prices: np.ndarray, rules: Rules, width: float, jitter: float = JITTER
) -> np.ndarray:
    """(entries,) Boolean: those chosen at these prices, and about `width` more for each customer.

    A customer keeps their runner-up. An option keeps its nearest customers, which are the same
    ones however wrong its price is, and more of them if it is short of its limit. It also keeps a
    few at every distance, without which prices that are far off would only creep.
    """
    block = sample.block
    gains = gains_at(block, prices, rules, jitter)
    bundles = best_bundles(block, gains, rules.sets)
    if len(gains) <= len(bundles.entries) + width * len(block):
        return np.ones(len(gains), bool)
    slack, _ = slacks(block, gains, bundles, rules.sets)
    slack[bundles.entries] = np.inf
    _, runners_up, _ = best_entries(block, -slack, above=-np.inf)

    options = block.options[bundles.entries]
    sent = np.bincount(options, sample.weights[bundles.rows], rules.options)
    wanted = np.where(prices > 0, rules.most, rules.least)
    missing = rules.by_option((wanted - rules.used(sent)).clip(0)) / sample.weights.mean()
    shares = np.bincount(options, None, rules.options) + missing
    shares += shares.mean() + 1
    needs = shares * ((width - 1) * len(block) / shares.sum()) + missing

    bins, count = log_bins(slack, 4 * float(np.abs(gains).max()), per_octave=4)
    bins += block.options * count
    counts = np.bincount(bins, None, rules.options * count).reshape(rules.options, -1)
    ranks = counts.cumsum(axis=1)
    near = (needs[:, None] - ranks + counts) / counts.clip(1)
    chances = np.maximum(near, _FAR_SHARE * needs[:, None] / ranks.clip(1)).take(bins)
    stream = hash_random.bits(prices.view(np.uint64).sum(), len(gains))  # new for each shortlist
    draws = hash_random.bits(stream, block.keys).astype(np.uint32).take(block.rows)
    draws *= multipliers(rules.options).take(block.options)
    chances *= 2**32
    kept = bundles.chosen(block)
    kept |= draws < chances
    kept[runners_up] = True
    # Where many entries tie, all customers' nearest are the same few. So each keeps some by chance.
    at = np.flatnonzero(slack < _TIED * block.values)
    rows, share = block.rows[at], (shares + missing)[block.options[at]]
    wanted = (block.cap[rows] + width) * share / np.bincount(rows, share, len(block))[rows]
    kept[at] |= draws[at] < wanted * 2**32
    return kept
