"""Finds a price for each resource at which the customers' own choices just meet the limits.

Where `balance` is not enough, the prices are the duals of an exact solve on a weighted sample. The
solver sees only a shortlist of the entries, and those are added that its prices show to be missing:
column generation.
"""

from dataclasses import dataclass, replace

import numpy as np

from themecast import hash_random
from themecast.allocation.solver.balancing import balance
from themecast.allocation.solver.choice import JITTER, best_bundles, gains_at, jittered
from themecast.allocation.solver.exact import TIE_BREAK, Exact
from themecast.allocation.solver.problem import Block
from themecast.allocation.solver.rules import Rules
from themecast.allocation.solver.sampling import Sample, shortlist

_WIDTH, _MORE = 2.0, 1.5
"""The entries that a shortlist has for each customer, beside the chosen ones; and later adds."""
_AT_ONCE_FLOW, _AT_ONCE_PROGRAM = 150_000, 5_000
"""The most entries of the first sample, which is solved without a shortlist."""
_GROWTH = 4
"""Each sample of the first search is this many times as large as the one before."""


@dataclass(frozen=True)
class ExactSolver:
    """OR-Tools: min-cost flow where the rules nest, and otherwise a linear program."""

    penalty: float
    """The cost of a message short of a minimum, and so the deepest subsidy."""
    deadline: float = np.inf

    def solve(self, block: Block, rules: Rules, weights: np.ndarray | None) -> Exact | None:
        """The best plan; or, for weighted customers, the prices. None if time ran out."""
        if not len(block.values):
            return Exact(block.open, np.zeros(len(rules.most)), 0.0)
        values = jittered(block, rules, TIE_BREAK if weights is None else JITTER)
        if rules.is_flow:
            from themecast.allocation.solver.flow import solve_flow

            counts = np.ones(len(block), int) if weights is None else weights
            return solve_flow(block, values, counts, rules, self.penalty)
        from themecast.allocation.solver.integer import solve_program

        return solve_program(block, values, weights, rules, self.penalty, self.deadline)

    def sift(
        self,
        block: Block,
        rules: Rules,
        weights: np.ndarray | None,
        prices: np.ndarray,
        tolerance: float,
        rounds: int,
    ) -> Exact | None:
        """As `solve`, on shortlists that start from these prices. The bound is for the last one.

        Args:
            tolerance: It stops once the entries that are left out could add no more than this.
        """
        sample = Sample(block, np.ones(len(block), int) if weights is None else weights)
        jitter, found = TIE_BREAK if weights is None else JITTER, None
        kept = shortlist(sample, prices, rules, _WIDTH)
        for number in range(1, rounds + 1):
            at = np.flatnonzero(kept)
            if not (exact := self.solve(short := block.select(at), rules, weights)):
                break
            chosen = np.zeros(len(kept), bool)
            chosen[at] = exact.chosen
            found = replace(exact, chosen=chosen)
            if kept.all() or number == rounds:
                break
            gains = gains_at(block, exact.prices, rules, jitter)
            best = best_bundles(block, gains, rules.sets)
            missed = sample.weights @ (
                best.gains - best_bundles(short, gains[at], rules.sets).gains
            )
            if missed <= tolerance:
                break
            kept |= best.chosen(block) | shortlist(sample, exact.prices, rules, _MORE, jitter)
        return found

    def first_prices(self, sample: Sample, rules: Rules, precision: float = 3e-3) -> np.ndarray:
        """Prices for the whole sample, by way of ever larger parts of it.

        Args:
            precision: The share of the value that the entries left out may be worth.
        """
        block, factors = sample.block, [1]
        at_once = _AT_ONCE_FLOW if rules.is_flow else _AT_ONCE_PROGRAM
        at_once = min(at_once, 400 * len(rules.most))
        while len(block.values) > at_once * factors[-1]:
            factors.append(factors[-1] * _GROWTH)
        draws, prices = hash_random.uniform("part", block.keys), np.zeros(len(rules.most))
        # Half of the error that sampling leaves in any case.
        limits = np.where(rules.limited, rules.most, rules.least).clip(max=sample.weights.sum())
        enough = np.sqrt(limits * sample.weights.mean()).sum() / 2
        if rules.budget_of is None:
            prices, left = balance(sample, rules, prices, self.penalty, enough)
            if left <= enough:
                return prices
        for factor in reversed(factors):
            rows = np.flatnonzero(draws * factor < 1)
            part, weights = block.take(rows), sample.weights[rows] * factor
            if factor == 1 < len(factors) and rules.budget_of is None:
                prices, left = balance(sample, rules, prices, self.penalty, enough)
                if left <= enough:
                    break
            tolerance = precision * (weights @ part.row_max(part.values, empty=0))
            if factor == factors[-1]:
                found = self.solve(part, rules, weights)
            else:
                found = self.sift(part, rules, weights, prices, tolerance, rounds=4)
            if found:
                prices = found.prices
        return prices
