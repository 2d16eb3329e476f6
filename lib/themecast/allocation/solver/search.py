"""The solver's outer loop: price, pass over the customers, solve the core, prove the gap."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic

import numpy as np

from themecast.allocation.solver.balancing import balance, excess
from themecast.allocation.solver.choice import (
    JITTER,
    choose_at,
    respond,
)
from themecast.allocation.solver.plan import Plan, Solution
from themecast.allocation.solver.prices import ExactSolver
from themecast.allocation.solver.problem import Block, Population
from themecast.allocation.solver.rules import Rules
from themecast.allocation.solver.sampling import Sample, TieSampler, shortlist
from themecast.allocation.solver.whole import solve_whole

log = logging.getLogger(__name__)

CORE_SIZE = 50_000
MAX_PASSES = 8

# Up to these numbers of customers times options, the plan is the exact optimum.
_EXACT_FLOW = 1_000_000
_EXACT_PROGRAM = 10_000
_SAMPLE_ENTRIES = 1_000_000
_SAMPLE_WIDTH = 16
"""A pass keeps about this many entries of each customer in its sample."""


@dataclass(frozen=True)
class Effort:
    core_size: int = CORE_SIZE
    """The most customers that the driver holds."""
    deadline: float = np.inf
    """By `time.monotonic`. The pass under way is finished, and there is always one."""


@dataclass(frozen=True)
class _Pass:
    """What the whole population does at some prices."""

    prices: np.ndarray
    sent: np.ndarray
    """(blocks, options)"""
    value: float
    bound: float
    sample: Sample


def close_enough(rules: Rules) -> float:
    """The gap at which the search stops: 0.002% for up to 20 limits, rising to 0.05% for 500."""
    limits = np.count_nonzero(rules.limited | (rules.least > 0))
    return 2 * JITTER * float(np.clip(limits / 20, 1, 25))


def solve(population: Population, rules: Rules, effort: Effort) -> Solution:
    """The most valuable plan that keeps every maximum and comes closest to the minimums."""
    total, resources = population.size, len(rules.most)
    pairs = _EXACT_FLOW if rules.is_flow else _EXACT_PROGRAM
    is_exact = total <= min(effort.core_size, pairs // rules.options)
    size = 6_000 + 100 * resources if rules.is_flow else 3_000 + 20 * resources
    size = min(size, effort.core_size // 2)
    samples, tops = zip(*population.map(partial(_profile, size, total, is_exact)), strict=True)
    sample, highest = Sample.join(samples), max(tops)
    # A big-M penalty: more than any chain of swaps for one more message could cost.
    solver = ExactSolver(4.0 * rules.options * highest, effort.deadline)
    if (is_exact or not highest) and (found := solve_whole(sample, rules, solver)):
        return found

    closed = np.where(rules.most == 0, 2 * (highest + solver.penalty * rules.least.any()), 0)
    prices, bound, best = solver.first_prices(sample, rules), np.inf, None

    def is_proven(solution: Solution) -> bool:
        missing = solution.shortfall.sum()
        room = bound - (solution.value - solver.penalty * missing)
        return room <= (solver.penalty / 2 if missing else close_enough(rules) * bound)

    for number in range(1, MAX_PASSES + 1):
        prices = np.where(closed, closed, prices)
        sampler = TieSampler.aim(sample, prices, rules, highest, size, total, min(number, 2))
        latest = _make_pass(population, prices, sampler)
        sample, bound = latest.sample, min(bound, latest.bound)
        if best and is_proven(best):
            break
        used = rules.used(latest.sent.sum(axis=0))
        off = np.abs(excess(rules, used, prices, solver.penalty)).sum()
        log.debug("Pass %d: %d messages off the limits, bound %g", number, off, latest.bound)
        late, tolerance = monotonic() > effort.deadline, close_enough(rules) * abs(bound) / 2
        if late or number > MAX_PASSES / 2 or off <= size / 4 or size >= total:
            found, prices = _complete(population, latest, rules, solver, tolerance)
            best = max(filter(None, [best, found]), key=lambda s: (-s.shortfall.sum(), s.value))
            if is_proven(best):
                break
            if late and not best.shortfall.any():  # a few passes late beats a needless pause
                return replace(best, bound=bound, timed_out=True)
        if size < total:  # or else the core was everyone, and its duals are the better prices
            prices = _better_prices(latest, rules, solver, tolerance, off)
    assert best is not None
    return replace(best, bound=bound)


def _profile(size: int, total: int, is_exact: bool, block: Block) -> tuple[Sample, float]:
    """The block's part of a uniform sample, and its highest value."""
    fitting = _SAMPLE_ENTRIES * len(block) / max(len(block.values), 1)
    rate = 1.0 if is_exact else min(size, fitting) / total
    return Sample.draw(block, rate), float(block.values.max(initial=0))


def _make_pass(population: Population, prices: np.ndarray, sampler: TieSampler) -> _Pass:
    rules, reach = sampler.rules, sampler.reach

    def visit(block: Block) -> tuple[np.ndarray, float, float, Sample]:
        near, gains, bundles = respond(block, prices, rules, reach)
        sample = sampler.draw(block, near, gains, bundles)
        if len(sample.block.values) > 2 * _SAMPLE_WIDTH * len(sample.block):
            limits = rules.scaled(len(block) / total)
            kept = np.flatnonzero(shortlist(sample, prices, limits, _SAMPLE_WIDTH))
            sample = replace(sample, block=sample.block.select(kept))
        sent = near.count(bundles.entries, rules.options)
        return sent, near.value_of(bundles.entries), bundles.gains.sum(), sample

    total = population.size
    sent, values, gains, samples = zip(*population.map(visit), strict=True)
    # Jitter only raises values, so the bound holds for the true ones too.
    bound = sum(gains) + rules.cost_of_limits(prices)
    return _Pass(prices, np.array(sent), sum(values), bound, Sample.join(samples))


def _better_prices(
    latest: _Pass, rules: Rules, solver: ExactSolver, tolerance: float, off: float
) -> np.ndarray:
    """The sample need only predict how the use changes, as the pass has measured its level."""
    block, weights = latest.sample.block, latest.sample.weights
    chosen = choose_at(block, latest.prices, rules)
    estimate = np.bincount(block.options[chosen], weights[block.rows[chosen]], rules.options)
    limits = rules.after(latest.sent.sum(axis=0) - estimate.astype(np.int64))
    enough = off / 25 + len(limits.most)
    prices, left = balance(latest.sample, limits, latest.prices, solver.penalty, enough)
    if left <= min(2 * enough, off / 3):
        return prices
    found = solver.sift(block, limits, weights, prices, tolerance, rounds=3)
    return found.prices if found else latest.prices


def _complete(
    population: Population, latest: _Pass, rules: Rules, solver: ExactSolver, tolerance: float
) -> tuple[Solution, np.ndarray]:
    """Keep what the others chose at the prices, and solve the sample exactly on what is left.

    Returns:
        That plan, and the sample's duals.
    """
    core = latest.sample.block
    before = choose_at(core, latest.prices, rules)
    left = rules.after(latest.sent.sum(axis=0) - core.count(before, rules.options))
    rounds = 3 if len(core) == population.size else 1
    exact = solver.sift(core, left, None, latest.prices, tolerance, rounds)
    chosen, prices = (exact.chosen, exact.prices) if exact else (before, latest.prices)

    plan, sent = Plan(rules, latest.prices, core.select(np.flatnonzero(chosen))), latest.sent.copy()
    np.add.at(sent, (core.ids[core.rows] >> 32, core.options), chosen.astype(int) - before)
    value = latest.value - core.value_of(before) + core.value_of(chosen)
    if (rules.used(sent.sum(axis=0)) > rules.most).any():
        plan = plan.cut_back(sent)
        sent, prices = np.asarray(plan.allowances), latest.prices
        value = sum(population.map(lambda block: block.value_of(plan.choose(block))))
    return Solution(plan, sent.sum(axis=0), value, latest.bound, prices.clip(0)), prices
