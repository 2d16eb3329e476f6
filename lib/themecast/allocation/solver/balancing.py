"""A quick first try at prices: each moves as far as would meet its limit if no other moved.

Where campaigns compete little for customers, as with small audiences, a few such steps are enough.
"""

import numpy as np

from themecast.allocation.solver.choice import respond, usage
from themecast.allocation.solver.problem import ranges
from themecast.allocation.solver.rules import Rules
from themecast.allocation.solver.sampling import Sample, log_bins, slacks, top_of_bin

_STEPS = 12
_DAMPING = 0.85
_REACH = 0.4
"""A price falls by this share at most in one step."""
_BINS_PER_OCTAVE = 4


def excess(rules: Rules, used: np.ndarray, prices: np.ndarray, penalty: float) -> np.ndarray:
    """(resources,): the use above a limit, or (negative) short of one that has a price."""
    high = np.where(prices < 0, rules.least, rules.most)
    low = np.where(prices > 0, rules.most, np.where(prices > -0.99 * penalty, rules.least, 0))
    return used - np.clip(used, low, high)


def balance(
    sample: Sample, rules: Rules, prices: np.ndarray, penalty: float, enough: float
) -> tuple[np.ndarray, float]:
    """Better prices, and the total `excess` that is left. It stops at `enough`, or if it stalls."""
    best, before = (prices, np.inf), np.inf
    largest = 2 * float(sample.block.values.max(initial=1e-300))
    for _ in range(_STEPS):
        near, gains, bundles = respond(
            sample.block, prices, rules, _REACH * rules.by_option(prices).clip(0)
        )
        used = usage(near, rules, bundles.entries, sample.weights[bundles.rows])
        over = excess(rules, used, prices, penalty)
        off = float(np.abs(over).sum())
        best = min(best, (prices, off), key=lambda found: found[1])
        if off <= enough or off > 0.9 * before:
            break
        before = off

        # The slacks of the moves that would help each resource, and the one at which they suffice.
        options, resources = rules.sets.uses_by_option
        counts = np.bincount(options, None, rules.options)
        entries, sizes = np.arange(len(gains)), counts.take(near.options)
        if (counts == 1).all():
            resources = resources.take(near.options)
        else:
            resources = resources[ranges((counts.cumsum() - counts)[near.options], sizes)]
            entries = entries.repeat(sizes)
        helps = np.flatnonzero(bundles.chosen(near).take(entries) == (over > 0).take(resources))
        entries, resources = entries.take(helps), resources.take(helps)
        bins, width = log_bins(
            slacks(near, gains, bundles, rules.sets)[0].take(entries), largest, _BINS_PER_OCTAVE
        )
        weights = sample.weights.take(near.rows.take(entries))
        moved = np.bincount(resources * width + bins, weights, len(over) * width).reshape(-1, width)
        moved = moved.cumsum(axis=1)
        wanted = np.minimum(np.abs(over), moved[:, -1])
        step = top_of_bin((moved < wanted[:, None]).sum(axis=1), largest, _BINS_PER_OCTAVE)
        step = np.where(wanted < -over, np.maximum(step, _REACH * prices), _DAMPING * step)
        # One step keeps each price on one side of zero.
        stepped = prices + np.sign(over) * step
        prices = np.where(stepped * prices < 0, 0, stepped).clip(-penalty)
    return best
