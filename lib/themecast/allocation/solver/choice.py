"""Each customer's best legal bundle at given prices. Customers are independent here."""

from functools import cache

import numpy as np

from themecast import keyed
from themecast.allocation.solver.problem import Block, Rules

JITTER = 1e-5
"""Values are raised by up to this share, by key, so that a price can split equal values."""

_NOISE_ROWS = 4096


@cache
def _noise_tables(options: int) -> np.ndarray:
    rows = np.arange(2 * _NOISE_ROWS).reshape(2, -1, 1)
    return keyed.uniform("ties", np.arange(options), rows) / 2


def jittered(block: Block, jitter: float = JITTER) -> np.ndarray:
    """The values, each raised by a keyed share below `jitter`."""
    # Two table rows per customer cost a tenth of one hash per value.
    first, second = _noise_tables(block.values.shape[1])
    index = (block.keys >> np.uint64(8)).astype(np.intp)
    factor = first.take(index % _NOISE_ROWS, axis=0)
    factor += second.take(index // _NOISE_ROWS % _NOISE_ROWS, axis=0)
    factor *= jitter
    factor += 1
    factor *= block.values
    return factor


def gains_at(block: Block, prices: np.ndarray, rules: Rules) -> np.ndarray:
    """(customers, options): each jittered value less the prices of the resources that it uses."""
    gains = jittered(block)
    gains -= prices @ rules.resources
    return gains


def best_bundles(
    gains: np.ndarray, cap: np.ndarray, channel_caps: np.ndarray, rules: Rules
) -> tuple[np.ndarray, np.ndarray]:
    """The legal bundle with the highest total gain for each customer, by branch and bound.

    Taking the best option first is optimal unless that option is tangled, so where the sets nest
    this is plain greedy choice.

    Returns:
        (customers, slots) options, padded with -1; and (customers,) total gains.
    """
    slots = int(min(cap.max(initial=1), rules.options))
    picks, totals = np.full((len(gains), slots), -1), np.zeros(len(gains))
    first, gain = best_option(gains)
    rows = np.flatnonzero(gain > 0)
    picks[rows, 0], totals[rows] = first[rows], gain[rows]

    rows = rows[cap[rows] > 1]
    if slots == 1 or not rows.size:
        return picks, totals
    left, room = gains.take(rows, axis=0), channel_caps.take(rows, axis=0)
    rule_out(left, room, first[rows], rules)
    others, extra = best_bundles(left, np.minimum(cap[rows], slots) - 1, room, rules)
    picks[rows, 1 : 1 + others.shape[1]] = others
    totals[rows] += extra

    rows = rows[rules.tangled[first[rows]]]
    left = gains.take(rows, axis=0)
    left[np.arange(len(rows)), first[rows]] = -np.inf
    hopeful = (
        _ceiling(left, np.minimum(cap[rows], slots), rules) > totals[rows]
        if rows.size
        else rows > 0
    )
    if hopeful.any():
        rows = rows[hopeful]
        others, total = best_bundles(left[hopeful], cap[rows], channel_caps[rows], rules)
        better = total > totals[rows]
        picks[rows[better]] = -1
        picks[rows[better], : others.shape[1]] = others[better]
        totals[rows[better]] = total[better]
    return picks, totals


def _ceiling(gains: np.ndarray, cap: np.ndarray, rules: Rules) -> np.ndarray:
    """No bundle gains more than the best options of the `cap` best exclusive sets."""
    by_option, ungrouped, best = np.maximum(gains.T, 0, order="C"), np.ones(rules.options, bool), []
    for members in rules.exclusive:
        best.append(by_option[members & ungrouped].max(axis=0, initial=0))
        ungrouped &= ~members
    leaders, total = np.zeros((cap.max(), len(cap))), np.zeros(len(cap))
    for candidate in (*best, *by_option[ungrouped]):  # an insertion sort of all rows at once
        for leader in leaders:
            candidate, leader[:] = np.minimum(leader, candidate), np.maximum(leader, candidate)
    for place, leader in enumerate(leaders):
        total += leader * (place < cap)
    return total


def best_option(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's highest column, and what it holds."""
    best = gains.argmax(axis=1)
    return best, gains.ravel().take(np.arange(0, gains.size, gains.shape[1]) + best)


def rule_out(gains: np.ndarray, room: np.ndarray, taken: np.ndarray, rules: Rules) -> None:
    """In place: close what each customer's taken option (-1 for none) excludes or fills."""
    bars = np.zeros((rules.options + 1, rules.options))
    bars[:-1][rules.conflicts] = -np.inf
    gains += bars.take(taken, axis=0)
    for channel, members in enumerate(rules.channels):
        room[:, channel] -= members[taken] & (taken >= 0)
        gains[np.ix_(room[:, channel] <= 0, members)] = -np.inf


def sent_per_option(
    picks: np.ndarray, options: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """(options,) counts of the picks, each customer counting `weights` times."""
    return np.sum([np.bincount(slot + 1, weights, options + 1)[1:] for slot in picks.T], axis=0)


def as_matrix(picks: np.ndarray, options: int) -> np.ndarray:
    """(customers, options) Boolean, from padded picks."""
    chosen = np.zeros((len(picks), options + 1), bool)
    chosen[np.arange(len(picks))[:, None], picks] = True
    return chosen[:, :-1]
