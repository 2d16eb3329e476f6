"""Plans a night in stages, each on the caps and limits that the earlier ones leave.

1. Mandatory messages, in strict order of priority.
2. The optimum for everyone, which gives the prices, the bound and the campaigns to pause.
   Without exploration it is the plan. With exploration, there follow:
3. enough of the optimum's messages to meet the minimums, whatever is drawn;
4. the slice's random draws;
5. the optimum for the customers outside the slice.

Where a budget's messages differ in what they spend, it is priced after stage 1, and whatever the
finished plan spends above it is trimmed.
"""

import logging
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic

import numpy as np

from themecast.allocation.budgets.pricing import Budgets, price_budgets, upper_bound
from themecast.allocation.budgets.trimming import Trim, trim
from themecast.allocation.exploration import Draws, explore, in_slice
from themecast.allocation.priority import priority_order_value
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.solver.plan import Solution
from themecast.allocation.solver.problem import Block, Population
from themecast.allocation.solver.rules import Rules
from themecast.allocation.solver.search import Effort, solve
from themecast.allocation.stages import (
    Solved,
    Stage,
    floor_of,
    left_by,
    place_mandatory,
    solve_or_pause,
)

log = logging.getLogger(__name__)

_BUDGET_TRIES = 4
"""A campaign that still overspends after this many plans sends nothing that day."""


@dataclass(frozen=True)
class Choice:
    """A block's part of the night."""

    chosen: np.ndarray
    """(entries,) Boolean."""
    drawn: np.ndarray
    """(entries,): those of the chosen that were drawn at random."""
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
    budgets: Budgets
    optimal_value: float
    bound: float
    """Those of the optimum, with priced budgets counted in money."""
    trim: Trim | None = None

    @property
    def sent(self) -> np.ndarray:
        planned = np.sum([stage.sent for stage in self.stages], axis=0)
        return planned - self.trim.dropped if self.trim else planned

    @property
    def rules(self) -> Rules:
        return self.budgets.limit(self.book.rules)

    @property
    def short_of_money(self) -> np.ndarray:
        """(campaigns,) Boolean: the budget, rather than the quota, holds it back."""
        limits, count = self.budgets.limits, len(self.book.campaigns)
        full = (self.rules.used(self.sent)[:count] >= limits) & (limits < self.book.quotas)
        trimmed = self.trim.cuts.any(axis=0) if self.trim else False
        return full | trimmed | (self.budgets.prices > 0)

    @property
    def solutions(self) -> list[Solution]:
        return [self.optimum, *(s.solution for s in self.stages if isinstance(s, Solved))]

    def choose(self, block: Block) -> Choice:
        nothing, certain = np.zeros(block.values.shape, bool), np.ones(len(block))
        choice = Choice(nothing, nothing, np.zeros(len(block), bool), certain, certain)
        whole, block = block, self.budgets.priced(block)
        for stage in self.stages:
            chosen = stage.choose(block)
            if isinstance(stage, Draws):
                propensities = stage.propensities(block, chosen, self.book.campaign_of)
                choice = Choice(choice.chosen, chosen, in_slice(block, stage.share), *propensities)
            choice = replace(choice, chosen=choice.chosen | chosen)
            if stage is not self.stages[-1]:
                block = block.after(chosen, self.book.rules.sets)
        if self.trim:
            drops = self.trim.drops(whole, self.budgets, choice.chosen & ~choice.drawn)
            choice = replace(choice, chosen=choice.chosen & ~drops)
        return choice


def plan_night(
    population: Population, book: Rulebook, *, with_priority_order: bool = True
) -> Night:
    """Without `with_priority_order`, its `priority_order_value` is 0."""
    settings = book.conf.allocation
    effort = Effort(settings.core_size, monotonic() + settings.time_limit_seconds)
    money, budgets = book.day_budgets, Budgets.unpriced(book)
    if not book.priced.any():
        return _plan_stages(population, budgets, money, effort, with_priority_order)

    tries = np.zeros(len(book.campaigns), int)
    while True:
        night = _plan_stages(population, budgets, money, effort, with_priority_order)
        found = trim(population, night.budgets, partial(_droppable, night))
        if not found.overspend.any():
            return replace(night, trim=found)
        tries += found.overspend > 0
        money = np.maximum(money - found.overspend * tries, 0)
        budgets = replace(budgets, limits=budgets.limits * (tries < _BUDGET_TRIES))


def _droppable(night: Night, block: Block) -> tuple[np.ndarray, np.ndarray]:
    choice = night.choose(block)
    return choice.chosen, choice.chosen & ~choice.drawn


def _plan_stages(
    population: Population,
    budgets: Budgets,
    money: np.ndarray,
    effort: Effort,
    with_priority_order: bool,
) -> Night:
    """The night before any trimming. Priced budgets aim to spend the (campaigns,) `money`."""
    book, stages = budgets.book, list[Stage]()
    settings, share = book.conf.allocation, book.conf.exploration
    rules = budgets.limit(book.rules)
    if book.priced.any():
        population = population.transform(budgets.priced)

    def commit(stage: Stage) -> None:
        nonlocal population, rules
        stages.append(stage)
        population, rules = left_by([stage], population, rules)

    placed, unmet = place_mandatory(population, rules, book, effort)
    for first in placed:
        commit(first)

    unpriced, before = population, rules
    budgets, resource_prices = price_budgets(population, rules, budgets, money)
    if budgets.prices.any():
        population, rules = population.transform(budgets.priced), budgets.limit(rules)
    optimum, shortfalls = solve_or_pause(population, rules, book, ~book.mandatory, effort)
    best = optimum.solution
    value, bound = best.value, best.bound
    if budgets.prices.any():
        value = sum(unpriced.map(lambda b: budgets.value_of(b, optimum.choose(budgets.priced(b)))))
        limits = replace(before, least=best.plan.rules.least)
        bound = upper_bound(unpriced.transform(optimum.narrow), limits, budgets, resource_prices)
    population, rules = population.transform(optimum.narrow), best.plan.rules
    in_order = (
        priority_order_value(population, rules, best.value, effort) if with_priority_order else 0
    )

    if not share or not best.value:
        stages.append(optimum)
    else:
        log.debug("Drawing the exploration slice")
        if rules.least.any():
            commit(floor_of(population, rules, optimum, share))
        temperature = settings.temperature * best.value / best.sent.sum()
        draws = explore(population, rules, share, temperature, book.key)
        stages.append(draws)

        def outside(block: Block) -> Block:
            return optimum.narrow(block).only(~in_slice(block, share).take(block.rows))

        rest = solve(population.transform(outside), rules.after(draws.sent), effort)
        stages.append(Solved(outside, rest))
    in_order *= value / best.value if best.value else 1
    return Night(book, tuple(stages), best, unmet + shortfalls, in_order, budgets, value, bound)
