"""A plan small enough to send to every worker, and what a solve reports."""

from dataclasses import dataclass, replace

import numpy as np

from themecast.allocation.solver.choice import choose_at
from themecast.allocation.solver.counts import apportion, keep_best
from themecast.allocation.solver.problem import Block, ranges
from themecast.allocation.solver.rules import Rules


@dataclass(frozen=True)
class Plan:
    """The core's customers get what the exact solver chose; the rest choose at the prices."""

    rules: Rules
    prices: np.ndarray | None
    """(resources,); None where everybody is in the core."""
    core: Block
    """The core's customers, with an entry for each of their messages."""
    allowances: np.ndarray | None = None
    """(blocks, options): set where the choices had to be cut back to the limits."""

    def choose(self, block: Block) -> np.ndarray:
        """(entries,) Boolean: the messages to send."""
        if self.prices is None:
            chosen = np.zeros(len(block.values), bool)
        else:
            chosen = choose_at(block, self.prices, self.rules)
        start, stop = self.core.ids.searchsorted([block.ids[0], block.ids[-1] + 1])
        core, width = self.core.take(np.arange(start, stop)), self.rules.options
        rows = core.ids - block.ids[0]
        at = ranges(*(spans := block.spans(rows)))
        theirs = (np.arange(len(rows)) * width).repeat(spans[1]) + block.options[at]
        chosen[at] = False
        chosen[at[theirs.searchsorted(core.rows * width + core.options)]] = True
        if self.allowances is None:
            return chosen
        return keep_best(chosen, block.options, block.values, self.allowances[block.number])

    def cut_back(self, sent: np.ndarray) -> "Plan":
        """Make the plan legal, given that it sends these (blocks, options) counts."""
        allowances, rules = sent.copy(), self.rules
        for resource in np.flatnonzero(rules.used(sent.sum(axis=0)) > rules.most):
            members, most = rules.sets.resources[resource], rules.most[resource]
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
