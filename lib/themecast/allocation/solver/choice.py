"""Each customer's best legal bundle at given prices. Customers are independent here.

Arrays are (customers, options) in Fortran order: NumPy reduces across a few long columns several
times faster than along many short rows.
"""

from functools import cache

import numpy as np

from themecast import hash_random
from themecast.allocation.solver.problem import Block, Rules

JITTER = 1e-5
"""Values are raised by up to this share, by key, so that a price can split equal values."""


@cache
def _multipliers(options: int) -> np.ndarray:
    return hash_random.bits("ties", np.arange(options)).astype(np.uint32) | np.uint32(1)


def jittered(block: Block, jitter: float = JITTER) -> np.ndarray:
    """The values, each raised by a keyed share below `jitter`."""
    noise = np.outer(_multipliers(block.values.shape[1]), block.keys.astype(np.uint32))
    factor = noise.view(np.int32).T * (jitter / 2**32)
    factor += 1 + jitter / 2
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
    first, gain = best_option(gains)
    takes = (gain > 0) & (cap > 0)
    first, totals = (first + 1) * takes - 1, np.maximum(gain, 0) * takes
    picks = np.full((len(gains), slots), -1, order="F")
    picks[:, 0] = first
    cap = np.minimum(cap, slots) * takes
    rows = np.flatnonzero(cap > 1)
    if not rows.size:
        return picks, totals

    # Picking the rows out pays only when they are few.
    some = rows if 4 * len(rows) < len(gains) else slice(None)
    left, room = _rows(gains, some), channel_caps[some].copy()
    rule_out(left, room, first[some], rules)
    others, extra = best_bundles(left, cap[some] - 1, room, rules)
    picks[some, 1 : 1 + others.shape[1]] = others
    totals[some] += extra

    rows = rows[rules.tangled[first[rows]]] if rules.tangled.any() else rows[:0]
    if rows.size:
        left = _rows(gains, rows)
        left[np.arange(len(rows)), first[rows]] = -np.inf
        hopeful = np.flatnonzero(_ceiling(left, cap[rows], rules) > totals[rows])
        rows = rows[hopeful]
        others, total = best_bundles(_rows(left, hopeful), cap[rows], channel_caps[rows], rules)
        better = total > totals[rows]
        picks[rows[better]] = -1
        picks[rows[better], : others.shape[1]] = others[better]
        totals[rows[better]] = total[better]
    return picks, totals


def _rows(gains: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    return gains[rows].copy("F") if isinstance(rows, slice) else gains.T.take(rows, axis=1).T


def _ceiling(gains: np.ndarray, cap: np.ndarray, rules: Rules) -> np.ndarray:
    """No bundle gains more than the best options of the `cap` best exclusive sets."""
    ungrouped, best = np.ones(rules.options, bool), []
    for members in rules.exclusive:
        best.append(gains.T[members & ungrouped].max(axis=0, initial=0))
        ungrouped &= ~members
    leaders = np.zeros((cap.max(), len(cap)))
    for candidate in (*best, *gains.T[ungrouped]):  # an insertion sort of all rows at once
        for leader in leaders:
            candidate, leader[:] = np.minimum(leader, candidate), np.maximum(leader, candidate)
    return (leaders * (np.arange(len(leaders))[:, None] < cap)).sum(axis=0)


def best_option(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's highest column, and what it holds."""
    top, options = gains.max(axis=1), gains.shape[1]
    columns = np.arange(options, dtype=np.min_scalar_type(options))
    return ((gains == top[:, None]).view(np.uint8) * columns).max(axis=1).astype(np.intp), top


def rule_out(gains: np.ndarray, room: np.ndarray, taken: np.ndarray, rules: Rules) -> None:
    """In place: close what each customer's taken option (-1 for none) excludes or fills."""

    def close(rows: np.ndarray, members: np.ndarray) -> None:
        for option in np.flatnonzero(members):
            gains[:, option][rows] = -np.inf

    rows = np.flatnonzero(taken >= 0)
    taken = taken[rows]
    gains[rows, taken] = -np.inf
    for members in rules.exclusive:
        close(rows[members.take(taken)], members)
    for left, members in zip(room.T, rules.channels, strict=True):
        users = rows[members.take(taken)]
        left[users] -= 1
        close(users[left[users] <= 0], members)


def sent_per_option(
    picks: np.ndarray, options: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """(options,) counts of the picks, each customer counting `weights` times."""
    return np.sum([np.bincount(slot + 1, weights, options + 1)[1:] for slot in picks.T], axis=0)


def as_matrix(picks: np.ndarray, options: int) -> np.ndarray:
    """(customers, options) Boolean, from padded picks."""
    chosen = np.zeros((len(picks), options + 1), bool, order="F")
    for slot in picks.T:
        chosen[np.arange(len(picks)), slot] = True
    return chosen[:, :-1]
