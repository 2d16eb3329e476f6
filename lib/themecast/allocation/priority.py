"""What filling campaigns one after another, as campaign tools do, would have earned."""

from dataclasses import replace

import numpy as np

from themecast import hash_random
from themecast.allocation.solver.problem import UNLIMITED, Block, InMemory, Population, Rules
from themecast.allocation.solver.sampling import Sample
from themecast.allocation.solver.search import Effort, solve


def priority_order_value(
    population: Population, rules: Rules, members: np.ndarray, optimum: float, effort: Effort
) -> float:
    """Exact for a population that fits the core; otherwise scaled from a sample's loss.

    Args:
        members: (campaigns, options) Boolean, in priority order.
    """
    rate = 1.0 if population.size <= effort.core_size else effort.core_size / 2 / population.size
    block = Sample.join(population.map(lambda block: Sample.draw(block, rate))).block
    if rate == 1:
        return fill_in_order(block, rules, members)
    # New keys, or the solver's own sample of these customers would be biased.
    block = replace(block, ids=np.arange(len(block)), keys=hash_random.bits(block.keys))
    most = np.where(rules.limited, np.ceil(rules.most * len(block) / population.size), UNLIMITED)
    rules = replace(rules, most=most.astype(np.int64), least=0 * rules.least)
    best = solve(InMemory([block]), rules, effort).value
    return optimum * fill_in_order(block, rules, members) / best if best else optimum


def fill_in_order(block: Block, rules: Rules, members: np.ndarray) -> float:
    """The total value when each campaign in turn takes its best customers who still have room."""
    total = 0.0
    for option in (option for campaign in members for option in np.flatnonzero(campaign)):
        values = block.values[:, option]
        room = rules.most[rules.resources[:, option]].min()
        rows = np.flatnonzero(values > 0)
        rows = rows[np.argsort(-values[rows], kind="stable")[:room]]
        if rows.size:
            chosen = np.zeros(block.values.shape, bool)
            chosen[rows, option] = True
            total += block.value_of(chosen)
            block, rules = block.after(chosen, rules), rules.after(chosen.sum(axis=0))
    return total
