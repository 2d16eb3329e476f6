"""Each customer's best legal bundle at given prices. Customers are independent here."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from themecast import hash_random
from themecast.allocation.solver.problem import Block
from themecast.allocation.solver.rules import OptionSets, Rules

JITTER = 1e-5
"""Values are raised by up to this share, by key, so that a price can split equal values."""


@cache
def multipliers(options: int) -> np.ndarray:
    """(options,) odd numbers. Times a customer's key, each gives 32 random bits for an entry."""
    return hash_random.bits("ties", np.arange(options)).astype(np.uint32) | np.uint32(1)


def jittered(block: Block, rules: Rules, jitter: float = JITTER) -> np.ndarray:
    """The values, each raised by a keyed share below `jitter`."""
    noise = block.keys.astype(np.uint32).take(block.rows)
    noise *= multipliers(rules.options).take(block.options)
    factor = noise.view(np.int32) * (jitter / 2**32)
    factor += 1 + jitter / 2
    factor *= block.values
    return factor


def gains_at(block: Block, prices: np.ndarray, rules: Rules, jitter: float = JITTER) -> np.ndarray:
    """(entries,): each jittered value less the prices of what it uses."""
    gains = jittered(block, rules, jitter)
    if prices.any():
        gains -= rules.by_option(prices).take(block.options)
    if rules.budget_of is not None:
        gains -= prices[rules.budget_of].take(block.options) * block.spends
    return gains


@dataclass(frozen=True)
class Bundles:
    """The messages that a block's customers take."""

    rows: np.ndarray
    entries: np.ndarray
    """(messages,) each, in no order."""
    gains: np.ndarray
    """(customers,)"""

    def chosen(self, block: Block) -> np.ndarray:
        """(entries,) Boolean."""
        chosen = np.zeros(len(block.values), bool)
        chosen[self.entries] = True
        return chosen


def best_bundles(block: Block, gains: np.ndarray, sets: OptionSets) -> Bundles:
    """The legal bundle with the highest total gain for each customer, by branch and bound.

    Taking the best option first is optimal unless that option is under overlapping rules, so
    where the sets nest this is plain greedy choice.
    """
    if not sets.overlapping.any():
        return _greedy(block, gains, sets)
    best, rows = np.zeros(len(block)), np.arange(len(block))
    found: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    block, gains, places = _hopeful(block, gains, block.cap > 0)
    while len(gains):
        # Branch on each customer's best entry: take it now, and leave it out in the next round.
        takers, taken, totals = best_entries(block, gains)
        left, room = gains.copy(), block.channel_caps.copy()
        block.rule_out(left, room, takers, taken, sets)
        rest = best_bundles(replace(block, cap=block.cap - 1, channel_caps=room), left, sets)
        totals += rest.gains
        takers_all, entries = np.append(takers, rest.rows), np.append(taken, rest.entries)
        found.append((takers_all, places[entries], totals))
        best = np.maximum(best, totals)

        goes_on = np.zeros(len(block), bool)
        goes_on[takers] = sets.overlapping[block.options[taken]] & (block.cap[takers] > 1)
        gains[taken] = -np.inf
        block, gains, kept = _hopeful(block, gains, goes_on)
        ceiling = _greedy(block, gains, sets.relaxed).gains
        block, gains, again = _hopeful(block, gains, ceiling > best)
        places = places[kept[again]]

    is_served, parts = np.zeros(len(rows), bool), [np.zeros((2, 0), int)]
    for takers, entries, totals in found:
        wins = (totals == best) & ~is_served
        parts.append(np.array([takers, entries])[:, wins[takers]])
        is_served |= wins
    takers, entries = np.hstack(parts)
    return Bundles(takers, entries, best)


def _hopeful(
    block: Block, gains: np.ndarray, customers: np.ndarray
) -> tuple[Block, np.ndarray, np.ndarray]:
    """These (customers,) entries that gain something: as a block, their gains and their places."""
    at = np.flatnonzero((gains > 0) & customers.take(block.rows))
    return block.select(at), gains.take(at), at


def _greedy(block: Block, gains: np.ndarray, sets: OptionSets) -> Bundles:
    gains, room, totals = gains.copy(), block.channel_caps.copy(), np.zeros(len(block))
    rows, entries, places = [np.zeros(0, int)], [np.zeros(0, int)], None
    wanting = block.cap > 0
    while wanting.any():
        if len(rows) % 4 == 3:  # under a large cap, leave out those who have finished
            block, gains, kept = _hopeful(block, gains, wanting)
            places = kept if places is None else places[kept]
        takers, taken, top = best_entries(block, gains, wanting)
        totals += top
        rows.append(takers)
        entries.append(taken if places is None else places[taken])
        wanting = (top > 0) & (block.cap >= len(rows))
        if wanting.any():
            block.rule_out(gains, room, takers, taken, sets)
    return Bundles(np.concatenate(rows), np.concatenate(entries), totals)


def best_entries(
    block: Block, gains: np.ndarray, among: np.ndarray | None = None, above: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The customers whose best gain is `above` that, its entry, and everyone's gain or `above`."""
    top = block.row_max(gains, above)
    if among is not None and not among.all():
        top[~among] = above
    at = np.flatnonzero(gains == top.take(block.rows))
    rows = block.rows.take(at)
    keep = top.take(rows) > above
    keep[1:] &= rows[1:] != rows[:-1]  # of equal gains, the first
    return (rows, at, top) if keep.all() else (rows[keep], at[keep], top)


def _worth_a_look(
    block: Block, prices: np.ndarray, rules: Rules, reach: np.ndarray | float = 0.0
) -> tuple[Block, np.ndarray | slice]:
    """The block without most entries that lose more than their option's `reach`, and their places.

    At binding prices few are left, and all later work is on those.
    """
    cutoffs = (rules.by_option(prices) - reach) / (1 + 2 * JITTER)
    is_all = (cutoffs <= 0).all()
    at = slice(None) if is_all else np.flatnonzero(block.values > cutoffs.take(block.options))
    return block.select(at), at


def respond(
    block: Block, prices: np.ndarray, rules: Rules, reach: np.ndarray | float = 0.0
) -> tuple[Block, np.ndarray, Bundles]:
    """The entries that lose less than their option's `reach`, their gains, and the best bundles."""
    near, places = _worth_a_look(block, prices, rules, reach)
    gains = gains_at(near, prices, rules)
    bundles = best_bundles(near, gains, rules.sets)
    block.choices.clear()
    taken = bundles.entries if isinstance(places, slice) else places.take(bundles.entries)
    block.choices[prices.tobytes()] = taken
    return near, gains, bundles


def choose_at(block: Block, prices: np.ndarray, rules: Rules) -> np.ndarray:
    """(entries,) Boolean: each customer's best bundle."""
    if prices.tobytes() not in block.choices:
        respond(block, prices, rules)
    chosen = np.zeros(len(block.values), bool)
    chosen[block.choices[prices.tobytes()]] = True
    return chosen


def usage(block: Block, rules: Rules, entries: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(resources,): what these entries use, each counting as often as its (entries,) weight."""
    options = block.options[entries]
    used = rules.used(np.bincount(options, weights, rules.options).astype(weights.dtype))
    if rules.budget_of is None or block.spends is None:
        return used
    return used + np.bincount(rules.budget_of[options], weights * block.spends[entries], len(used))
