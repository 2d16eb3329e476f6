"""The solved stages of a night: mandatory messages, the optimum, and the minimums' floor."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from themecast.allocation.exploration import in_slice
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.solver.counts import apportion, keep_best
from themecast.allocation.solver.plan import Solution
from themecast.allocation.solver.problem import Block, Population
from themecast.allocation.solver.rules import Rules
from themecast.allocation.solver.search import Effort, solve

log = logging.getLogger(__name__)


class Stage(Protocol):
    @property
    def sent(self) -> np.ndarray:
        """(options,) messages."""
        ...

    def choose(self, block: Block) -> np.ndarray:
        """(entries,) Boolean."""
        ...


@dataclass(frozen=True)
class Solved:
    """The solver's plan for part of the problem."""

    narrow: Callable[[Block], Block]
    solution: Solution

    @property
    def sent(self) -> np.ndarray:
        return self.solution.sent

    def choose(self, block: Block) -> np.ndarray:
        return self.solution.plan.choose(self.narrow(block))


@dataclass(frozen=True)
class Floor:
    """The optimum's best messages for each minimum, from outside the slice where possible."""

    optimum: Solved
    share: float
    counts: np.ndarray
    """(2, blocks, options): outside the slice, and inside."""

    @property
    def sent(self) -> np.ndarray:
        return self.counts.sum(axis=(0, 1))

    def choose(self, block: Block) -> np.ndarray:
        sides = _by_side(self.optimum.choose(block), block, self.share)
        outside, inside = (
            keep_best(side, block.options, block.values, counts[block.number])
            for side, counts in zip(sides, self.counts, strict=True)
        )
        return outside | inside


def left_by(
    stages: Sequence[Stage], population: Population, rules: Rules
) -> tuple[Population, Rules]:
    for stage in stages:
        population = population.transform(partial(_block_after, stage, rules))
        rules = rules.after(stage.sent)
    return population, rules


def _block_after(stage: Stage, rules: Rules, block: Block) -> Block:
    return block.after(stage.choose(block), rules.sets)


def _only(options: np.ndarray, block: Block) -> Block:
    return block if options.all() else block.only(options.take(block.options))


def _solve_for(
    population: Population, rules: Rules, book: Rulebook, active: np.ndarray, effort: Effort
) -> Solved:
    """The optimum for the `active` (campaigns,) alone."""
    options = active[book.campaign_of]
    narrow = partial(_only, options)
    kept = np.pad(active, (0, len(rules.most) - len(active)), constant_values=True)
    limits = replace(rules, most=rules.most * kept, least=rules.least * kept)
    return Solved(narrow, solve(population.transform(narrow), limits, effort))


def place_mandatory(
    population: Population, rules: Rules, book: Rulebook, effort: Effort
) -> tuple[list[Solved], np.ndarray]:
    """The stages that send the mandatory messages, and the (campaigns,) shortfalls.

    Campaigns join one at a time. Each may move earlier ones' messages to another channel or
    customer, but their numbers stand as minimums, so that no sum of later ones outweighs them.
    """
    count, stages = len(book.campaigns), list[Solved]()
    rules = replace(rules, least=np.zeros_like(rules.least))
    held, shortfalls = rules.least.copy(), np.zeros(count, int)
    for at in np.flatnonzero(book.mandatory & book.running):
        log.info("Placing the mandatory messages of %s", book.names[at])
        new = np.arange(count) == at
        active = new | (held[:count] > 0)
        trial = [_solve_for(population, replace(rules, least=held), book, active, effort)]
        if trial[0].solution.shortfall.any():  # past the core, the search is not exact
            trial = [*stages, _solve_for(*left_by(stages, population, rules), book, new, effort)]
        sent = rules.used(np.sum([stage.sent for stage in trial], axis=0))
        shortfalls[at] = max(book.rules.least[at] - sent[at], 0)
        if not shortfalls[at]:
            stages, held = trial, np.pad(sent[:count], (0, len(held) - count))
    return stages, shortfalls


def solve_or_pause(
    population: Population, rules: Rules, book: Rulebook, campaigns: np.ndarray, effort: Effort
) -> tuple[Solved, np.ndarray]:
    """Solve for these campaigns, less those whose minimum cannot be met; and their shortfalls."""
    count = len(campaigns)
    least, shortfalls = rules.least[:count] * campaigns, np.zeros(count, int)
    if least.any():
        reach = sum(population.map(partial(_reach, book.campaign_of)))
        shortfalls = np.maximum(least - np.minimum(reach, rules.most[:count]), 0)

    def attempt(paused: np.ndarray) -> Solved:
        return _solve_for(population, rules, book, campaigns & ~paused, effort)

    solved, crowded_out = attempt(shortfalls > 0), []
    while (short := solved.solution.shortfall[:count]).any():
        # The one furthest from its minimum; of equals, the last in priority.
        worst = count - 1 - np.argmax((short / np.maximum(least, 1))[::-1])
        shortfalls[worst] = short[worst]
        crowded_out.append(worst)
        solved = attempt(shortfalls > 0)
    for campaign in sorted(crowded_out[:-1]):  # a later pause may have made room for it
        again = attempt((shortfalls > 0) & (np.arange(count) != campaign))
        if not again.solution.shortfall.any():
            solved, shortfalls[campaign] = again, 0
    return solved, shortfalls


def _reach(campaign_of: np.ndarray, block: Block) -> np.ndarray:
    """(campaigns,): the customers to whom each is open."""
    rows, campaigns = block.rows[block.open], campaign_of[block.options[block.open]]
    is_first = (np.diff(rows, prepend=-1) != 0) | (np.diff(campaigns, prepend=-1) != 0)
    return np.bincount(campaigns[is_first], None, campaign_of[-1] + 1)


def floor_of(population: Population, rules: Rules, optimum: Solved, share: float) -> Floor:
    def count(block: Block) -> np.ndarray:
        sides = _by_side(optimum.choose(block), block, share)
        return np.array([block.count(side, rules.options) for side in sides])

    available = np.stack(population.map(count), axis=1)
    counts = np.zeros_like(available)
    for options, needed in zip(rules.sets.resources, rules.least, strict=True):
        for side in range(2):
            if taken := min(needed, available[side][:, options].sum()):
                counts[side][:, options] = apportion(taken, available[side][:, options])
                needed -= taken
    return Floor(optimum, share, counts)


def _by_side(chosen: np.ndarray, block: Block, share: float) -> np.ndarray:
    inside = in_slice(block, share).take(block.rows)
    return np.array([chosen & ~inside, chosen & inside])
