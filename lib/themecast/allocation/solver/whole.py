"""The exact optimum of a problem that the driver holds whole."""

from dataclasses import replace

import numpy as np

from themecast.allocation.solver.choice import best_bundles, gains_at, jittered, respond
from themecast.allocation.solver.exact import TIE_BREAK, Exact
from themecast.allocation.solver.plan import Plan, Solution
from themecast.allocation.solver.prices import ExactSolver
from themecast.allocation.solver.rules import Rules
from themecast.allocation.solver.sampling import Sample, TieSampler

_AT_ONCE = 20_000
"""So few entries go to the exact solver as they are."""
_TRIES = 3


def solve_whole(everyone: Sample, rules: Rules, solver: ExactSolver) -> Solution | None:
    """None if time ran out."""
    block = everyone.block
    if len(block.values) <= _AT_ONCE or not rules.is_flow:
        exact = solver.solve(block, rules, None)
    else:
        prices = solver.first_prices(everyone, rules)
        exact = _by_core(everyone, rules, solver, prices)
        exact = exact or solver.sift(block, rules, None, prices, 0, len(block.values))
    if not exact:
        return None
    messages = block.select(np.flatnonzero(exact.chosen))
    sent, value = block.count(exact.chosen, rules.options), block.value_of(exact.chosen)
    return Solution(Plan(rules, None, messages), sent, value, exact.bound, exact.prices.clip(0))


def _by_core(
    everyone: Sample, rules: Rules, solver: ExactSolver, prices: np.ndarray
) -> Exact | None:
    """Solve only for those near a tie. It is the optimum if nobody else would then change."""
    block, largest = everyone.block, float(everyone.block.values.max())
    sampler = TieSampler.aim(everyone, prices, rules, largest, len(block) // 8, len(block), 2)
    in_core = np.isin(block.ids, sampler.draw(block, *respond(block, prices, rules)).block.ids)
    chosen = best_bundles(block, gains_at(block, prices, rules, TIE_BREAK), rules.sets).chosen(
        block
    )
    for _ in range(_TRIES):
        fixed, rows = chosen & ~in_core[block.rows], np.flatnonzero(in_core)
        used = rules.used(block.count(fixed, rules.options))
        if (used > rules.most).any() or 2 * len(rows) > len(block):
            break
        core = block.take(rows)
        if not (exact := solver.sift(core, rules.less(used), None, prices, 0, len(block.values))):
            break
        prices, gains = exact.prices, gains_at(block, exact.prices, rules, TIE_BREAK)
        loss = best_bundles(block, gains, rules.sets).gains - block.row_sum(gains * fixed)
        changing = ~in_core & (loss > 1e-12 * largest)
        if not changing.any():
            fixed_value = jittered(block, rules, TIE_BREAK)[fixed].sum()
            fixed[block.entries_of(rows)] = exact.chosen
            return replace(exact, chosen=fixed, bound=exact.bound + fixed_value)
        in_core |= changing
    return None
