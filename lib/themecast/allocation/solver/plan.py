"""A plan small enough to send to every worker, and what a solve reports."""

from dataclasses import dataclass, replace

import numpy as np

from themecast.allocation.solver.choice import as_matrix, best_bundles, gains_at
from themecast.allocation.solver.counts import apportion, keep_best
from themecast.allocation.solver.problem import Block, Rules


@dataclass(frozen=True)
class Plan:
    """The core's customers get what the exact solver chose; the rest choose at the prices."""

    rules: Rules
    prices: np.ndarray | None
    """(resources,); None where everybody is in the core."""
    core_ids: np.ndarray
    core_chosen: np.ndarray
    """(core customers, options) Boolean."""
    allowances: np.ndarray | None = None
    """(blocks, options): set where the choices had to be cut back to the limits."""

    def choose(self, block: Block) -> np.ndarray:
        """(customers, options) Boolean: the messages to send."""
        if self.prices is None:
            chosen = np.zeros(block.values.shape, bool)
        else:
            gains = gains_at(block, self.prices, self.rules)
            picks, _ = best_bundles(gains, block.cap, block.channel_caps, self.rules)
            chosen = as_matrix(picks, self.rules.options)
        start, stop = np.searchsorted(self.core_ids, [block.ids[0], block.ids[-1] + 1])
        chosen[self.core_ids[start:stop] - block.ids[0]] = self.core_chosen[start:stop]
        if self.allowances is None:
            return chosen
        return keep_best(chosen, block.values, self.allowances[block.number])

    def cut_back(self, sent: np.ndarray) -> "Plan":
        """Make the plan legal, given that it sends these (blocks, options) counts."""
        allowances = sent.copy()
        for members, most in zip(self.rules.resources, self.rules.most, strict=True):
            if allowances[:, members].sum() > most:
                allowances[:, members] = apportion(most, allowances[:, members])
        return replace(self, allowances=allowances)


@dataclass(frozen=True)
class Solution:
    plan: Plan
    sent: np.ndarray
    """(options,) messages. They keep every maximum."""
    value: float
    bound: float
    """No plan that keeps the rules is worth more."""
    worth: np.ndarray
    """(resources,): what raising each maximum by one would gain."""
    timed_out: bool = False

    @property
    def shortfall(self) -> np.ndarray:
        """(resources,): messages short of each minimum."""
        return self.plan.rules.after(self.sent).least

    @property
    def gap(self) -> float:
        """The share of the bound by which the plan may miss the optimum."""
        return max(1 - self.value / self.bound, 0.0) if self.bound > 0 else 0.0
