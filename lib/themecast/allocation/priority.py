"""What filling campaigns one after another, as campaign tools do, would have earned."""

from dataclasses import replace

import numpy as np

from themecast import hash_random
from themecast.allocation.rules.pairs import groups_of
from themecast.allocation.solver.problem import Block, InMemory, Population
from themecast.allocation.solver.rules import Rules
from themecast.allocation.solver.sampling import Sample
from themecast.allocation.solver.search import Effort, solve

_MOST_ENTRIES = 5_000_000


def priority_order_value(
    population: Population, rules: Rules, optimum: float, effort: Effort
) -> float:
    """Exact for a population that fits the core; otherwise scaled from a sample's loss."""
    total = population.size

    def draw(block: Block) -> Sample:
        fitting = _MOST_ENTRIES * len(block) / max(len(block.values), 1)
        fits = total <= min(effort.core_size, fitting)
        size = total if fits else min(effort.core_size, fitting) / 2
        return Sample.draw(block, size / total)

    block = Sample.join(population.map(draw)).block
    if len(block) == total:
        return fill_in_order(block, rules)
    # New keys, or the solver's own sample of these customers would be biased.
    block = replace(block, ids=np.arange(len(block)), keys=hash_random.bits(block.keys))
    rules = replace(rules.scaled(len(block) / total), least=0 * rules.least)
    best = solve(InMemory([block]), rules, effort).value
    return optimum * fill_in_order(block, rules) / best if best else optimum


def fill_in_order(block: Block, rules: Rules) -> float:
    """The total value when each option in turn takes its best customers who still have room."""
    values, cap, room = block.values.copy(), block.cap.copy(), block.channel_caps.copy()
    total, left = 0.0, rules.most.copy()
    for option, entries in groups_of(block.options):
        resources = np.flatnonzero(rules.sets.resources[:, option])
        entries = entries[(values[entries] > 0) & (cap[block.rows[entries]] > 0)]
        if len(entries) > (most := left[resources].min()):
            entries = entries[np.argsort(-values[entries], kind="stable")[:most]]
        total += values[entries].sum(dtype=float)
        left[resources] -= len(entries)
        cap[block.rows[entries]] -= 1
        block.rule_out(values, room, block.rows[entries], entries, rules.sets)
    return float(total)
