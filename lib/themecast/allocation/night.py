"""Plans a night in stages, each on the caps and limits that the earlier ones leave.

1. Mandatory messages, in strict order of priority.
2. The optimum for everyone, which gives the prices, the bound and the campaigns to pause.
   Without exploration it is the plan. With exploration, there follow:
3. enough of the optimum's messages to meet the minimums, whatever is drawn;
4. the slice's random draws;
5. the optimum for the customers outside the slice.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import Protocol

import numpy as np

from themecast.allocation.exploration import Draws, explore, in_slice
from themecast.allocation.priority import priority_order_value
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.solver.counts import apportion, keep_best
from themecast.allocation.solver.plan import Solution
from themecast.allocation.solver.problem import Block, Population, Rules, count_in
from themecast.allocation.solver.search import Effort, solve

log = logging.getLogger(__name__)


class Stage(Protocol):
    @property
    def sent(self) -> np.ndarray:
        """(options,) messages."""
        ...

    def choose(self, block: Block) -> np.ndarray:
        """(customers, options) Boolean."""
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
            keep_best(side, block.values, counts[block.number])
            for side, counts in zip(sides, self.counts, strict=True)
        )
        return outside | inside


@dataclass(frozen=True)
class Choice:
    """A block's part of the night."""

    chosen: np.ndarray
    """(customers, options) Boolean."""
    drawn: np.ndarray
    """(customers, options): those of the chosen that were drawn at random."""
    explored: np.ndarray
    """(customers,) Boolean."""
    propensities: np.ndarray
    """(customers,): the chance of the chosen campaigns."""
    option_propensities: np.ndarray
    """(customers,): the chance of the chosen options, given those campaigns."""


@dataclass(frozen=True)
class Night:
    """The whole plan. It is small, and gives any block its messages."""

    book: Rulebook
    stages: tuple[Stage, ...]
    optimum: Solution
    """For the campaigns that are not mandatory, without exploration."""
    shortfalls: np.ndarray
    """(campaigns,): above 0 for those that are paused."""
    priority_order_value: float

    @property
    def sent(self) -> np.ndarray:
        return np.sum([stage.sent for stage in self.stages], axis=0)

    @property
    def solutions(self) -> list[Solution]:
        return [self.optimum, *(s.solution for s in self.stages if isinstance(s, Solved))]

    def choose(self, block: Block) -> Choice:
        nothing, certain = np.zeros(block.values.shape, bool), np.ones(len(block))
        choice = Choice(nothing, nothing, np.zeros(len(block), bool), certain, certain)
        for stage in self.stages:
            chosen = stage.choose(block)
            if isinstance(stage, Draws):
                propensities = stage.propensities(block, chosen, self.book.campaign_of)
                choice = Choice(choice.chosen, chosen, in_slice(block, stage.share), *propensities)
            choice = replace(choice, chosen=choice.chosen | chosen)
            block = block.after(chosen, self.book.rules)
        return choice


def plan_night(population: Population, book: Rulebook) -> Night:
    settings, share, rules = book.conf.allocation, book.conf.exploration, book.rules
    effort = Effort(settings.core_size, monotonic() + settings.time_limit_seconds)
    mandatory = book.each("mandatory", bool)
    stages: list[Stage] = []

    def commit(stage: Stage) -> None:
        nonlocal population, rules
        stages.append(stage)
        population, rules = _left_by([stage], population, rules)

    placed, unmet = _place_mandatory(population, book, effort)
    for first in placed:
        commit(first)

    log.info("Allocating for %s customers", f"{population.size:,}")
    optimum, shortfalls = _solve_or_pause(population, rules, book, ~mandatory, effort)
    best = optimum.solution
    population, rules = population.transform(optimum.narrow), best.plan.rules
    in_order = priority_order_value(population, rules, book.members, best.value, effort)

    if not share or not best.value:
        stages.append(optimum)
    else:
        log.info("Drawing the exploration slice")
        if rules.least.any():
            commit(_floor(population, rules, optimum, share))
        temperature = settings.temperature * best.value / best.sent.sum()
        draws = explore(population, rules, share, temperature, book.key)
        stages.append(draws)

        def outside(block: Block) -> Block:
            return optimum.narrow(block).only(~in_slice(block, share)[:, None])

        rest = solve(population.transform(outside), rules.after(draws.sent), effort)
        stages.append(Solved(outside, rest))
    return Night(book, tuple(stages), best, unmet + shortfalls, in_order)


def _left_by(
    stages: Sequence[Stage], population: Population, rules: Rules
) -> tuple[Population, Rules]:
    for stage in stages:
        population = population.transform(partial(_block_after, stage, rules))
        rules = rules.after(stage.sent)
    return population, rules


def _block_after(stage: Stage, rules: Rules, block: Block) -> Block:
    return block.after(stage.choose(block), rules)


def _solve_for(
    population: Population, rules: Rules, book: Rulebook, active: np.ndarray, effort: Effort
) -> Solved:
    """The optimum for the `active` (campaigns,) alone."""
    options = active[book.campaign_of]
    narrow = (lambda block: block) if options.all() else (lambda block: block.only(options))
    kept = np.pad(active, (0, len(rules.most) - len(active)), constant_values=True)
    limits = replace(rules, most=rules.most * kept, least=rules.least * kept)
    return Solved(narrow, solve(population.transform(narrow), limits, effort))


def _place_mandatory(
    population: Population, book: Rulebook, effort: Effort
) -> tuple[list[Solved], np.ndarray]:
    """The stages that send the mandatory messages, and the (campaigns,) shortfalls.

    Campaigns join one at a time. Each may move earlier ones' messages to another channel or
    customer, but their numbers stand as minimums, so that no sum of later ones outweighs them.
    """
    count, stages = len(book.campaigns), list[Solved]()
    rules = replace(book.rules, least=np.zeros_like(book.rules.least))
    held, shortfalls = rules.least.copy(), np.zeros(count, int)
    for at in np.flatnonzero(book.each("mandatory", bool) & book.running):
        log.info("Placing the mandatory messages of %s", book.names[at])
        new = np.arange(count) == at
        active = new | (held[:count] > 0)
        trial = [_solve_for(population, replace(rules, least=held), book, active, effort)]
        if trial[0].solution.shortfall.any():  # past the core, the search is not exact
            trial = [*stages, _solve_for(*_left_by(stages, population, rules), book, new, effort)]
        sent = rules.used(np.sum([stage.sent for stage in trial], axis=0))
        shortfalls[at] = max(book.rules.least[at] - sent[at], 0)
        if not shortfalls[at]:
            stages, held = trial, np.pad(sent[:count], (0, len(held) - count))
    return stages, shortfalls


def _solve_or_pause(
    population: Population, rules: Rules, book: Rulebook, campaigns: np.ndarray, effort: Effort
) -> tuple[Solved, np.ndarray]:
    """Solve for these campaigns, less those whose minimum cannot be met; and their shortfalls."""
    count = len(campaigns)
    least, shortfalls = rules.least[:count] * campaigns, np.zeros(count, int)
    if least.any():
        reach = sum(population.map(lambda b: (count_in(b.open, book.members) > 0).sum(axis=0)))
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


def _floor(population: Population, rules: Rules, optimum: Solved, share: float) -> Floor:
    def count(block: Block) -> np.ndarray:
        return _by_side(optimum.choose(block), block, share).sum(axis=1)

    available = np.stack(population.map(count), axis=1)
    counts = np.zeros_like(available)
    for options, needed in zip(rules.resources, rules.least, strict=True):
        for side in range(2):
            if taken := min(needed, available[side][:, options].sum()):
                counts[side][:, options] = apportion(taken, available[side][:, options])
                needed -= taken
    return Floor(optimum, share, counts)


def _by_side(chosen: np.ndarray, block: Block, share: float) -> np.ndarray:
    inside = in_slice(block, share)[:, None]
    return np.array([chosen & ~inside, chosen & inside])
