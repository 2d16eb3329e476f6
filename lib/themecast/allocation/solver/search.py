"""The solver's outer loop: price, pass over the customers, solve the core, prove the gap."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic

import numpy as np

from themecast.allocation.solver.choice import (
    JITTER,
    as_matrix,
    best_bundles,
    gains_at,
    sent_per_option,
)
from themecast.allocation.solver.exact import Exact
from themecast.allocation.solver.plan import Plan, Solution
from themecast.allocation.solver.prices import PriceSearch
from themecast.allocation.solver.problem import Block, Population, Rules
from themecast.allocation.solver.sampling import FEW, Sample, TieSampler, slacks

log = logging.getLogger(__name__)

CORE_SIZE = 50_000
MAX_PASSES = 8
CLOSE_ENOUGH = 2 * JITTER
"""The gap at which the search stops."""

# Up to these numbers of customers times options, OR-Tools is quick on the whole problem.
_WHOLE_FLOW = 1_000_000
_WHOLE_PROGRAMME = 10_000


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


def solve(population: Population, rules: Rules, effort: Effort) -> Solution:
    """The most valuable plan that keeps every maximum and comes closest to the minimums."""
    entries = _WHOLE_FLOW if rules.is_flow else _WHOLE_PROGRAMME
    whole = population.size <= min(effort.core_size, entries // rules.options)
    size = min(effort.core_size // 2, 4_000 + 400 * rules.options if rules.is_flow else 8_000)
    rate = 1.0 if whole else size / 2 / population.size
    samples, tops = zip(*population.map(partial(_profile, rate)), strict=True)
    sample, highest = Sample.join(samples), np.max(tops, axis=0)
    # Dearer than any chain of swaps that one more message for a minimum could set off.
    penalty = 4.0 * rules.options * float(highest.max())

    if whole or not highest.any():
        core = sample.block
        if exact := _solve_exactly(core, rules, penalty, effort.deadline):
            plan = Plan(rules, None, core.ids, exact.chosen)
            value = core.value_of(exact.chosen)
            return Solution(plan, exact.chosen.sum(axis=0), value, exact.bound, exact.worth)

    search = PriceSearch(rules, sample, highest, penalty)
    prices, bound, best = search.first(), np.inf, None
    for number in range(1, MAX_PASSES + 1):
        sampler = TieSampler.aim(sample, prices, rules, highest.max(), size, population.size)
        latest = _make_pass(population, prices, sampler)
        sample, bound = latest.sample, min(bound, latest.bound)
        used = rules.used(latest.sent.sum(axis=0))
        off = search.imbalance(used, prices).sum()
        log.debug("Pass %d: %d messages off the limits, core of %d", number, off, len(sample.block))
        late = monotonic() > effort.deadline
        if late or number > MAX_PASSES / 2 or off <= size / 10:
            found = _complete(population, latest, rules, penalty, effort.deadline)
            best = max(filter(None, [best, found]), key=lambda s: (-s.shortfall.sum(), s.value))
            missing = best.shortfall.sum()
            room = bound - (best.value - penalty * missing)
            if room <= (penalty / 2 if missing else CLOSE_ENOUGH * bound):
                break
            if late and not missing:  # a few passes late is better than a needless pause
                return replace(best, bound=bound, timed_out=True)
        prices = search.refine(sample, prices, used)
    assert best is not None
    return replace(best, bound=bound)


def _profile(rate: float, block: Block) -> tuple[Sample, np.ndarray]:
    return Sample.draw(block, rate), block.values.max(axis=0, initial=0).astype(float)


def _make_pass(population: Population, prices: np.ndarray, sampler: TieSampler) -> _Pass:
    rules = sampler.rules

    def visit(block: Block) -> tuple[np.ndarray, float, float, Sample]:
        gains = gains_at(block, prices, rules)
        picks, totals = best_bundles(gains, block.cap, block.channel_caps, rules)
        value = np.take_along_axis(block.values, picks, axis=1)[picks >= 0].sum(dtype=float)
        sample = sampler.draw(block, gains, picks)
        return sent_per_option(picks, rules.options), value, totals.sum(), sample

    sent, values, gains, samples = zip(*population.map(visit), strict=True)
    # Jitter only raises values, so the bound holds for the true ones too.
    bound = sum(gains) + rules.cost_of_limits(prices)
    return _Pass(prices, np.array(sent), sum(values), bound, Sample.join(samples))


def _complete(
    population: Population, latest: _Pass, rules: Rules, penalty: float, deadline: float
) -> Solution:
    """Keep what the others chose at the prices, and solve the sample exactly on what is left."""
    core = latest.sample.block
    gains = gains_at(core, latest.prices, rules)
    picks, _ = best_bundles(gains, core.cap, core.channel_caps, rules)
    before = as_matrix(picks, rules.options)
    left = rules.after(latest.sent.sum(axis=0) - before.sum(axis=0))
    likely = core.only(before | _next_best(core, gains, picks, before, rules))
    exact = _solve_exactly(likely, left, penalty, deadline)
    chosen, worth = (exact.chosen, exact.worth) if exact else (before, latest.prices.clip(0))

    plan, sent = Plan(rules, latest.prices, core.ids, chosen), latest.sent.copy()
    np.add.at(sent, core.ids >> 32, chosen.astype(int) - before)
    value = latest.value - core.value_of(before) + core.value_of(chosen)
    if (rules.used(sent.sum(axis=0)) > rules.most).any():
        plan = plan.cut_back(sent)
        sent, worth = np.asarray(plan.allowances), latest.prices.clip(0)
        value = sum(population.map(lambda block: block.value_of(plan.choose(block))))
    return Solution(plan, sent.sum(axis=0), value, latest.bound, worth)


def _next_best(
    core: Block, gains: np.ndarray, picks: np.ndarray, chosen: np.ndarray, rules: Rules
) -> np.ndarray:
    """The options that the exact solver may still add: about three for each customer."""
    if not len(core):
        return chosen
    weakest = np.where(chosen, gains, np.inf).min(axis=1)
    loss = np.where(chosen.sum(axis=1) >= core.cap, weakest, 0)[:, None] - gains
    keep = min(2 * len(core) + int(chosen.sum()), loss.size - 1)
    likely = loss <= np.partition(loss, keep, axis=None)[keep]
    nearest = min(FEW, len(core) - 1)
    likely |= loss <= np.partition(np.where(chosen, np.inf, loss), nearest, axis=0)[nearest]
    _, runner_up, _ = next(slacks(core, gains, picks, rules))
    likely[np.arange(len(core)), runner_up] = True
    return likely


def _solve_exactly(block: Block, rules: Rules, penalty: float, deadline: float) -> Exact | None:
    if not block.open.any():
        return Exact(block.open, np.zeros(len(rules.most)), 0.0)
    if rules.is_flow:
        from themecast.allocation.solver.flow import solve_flow

        return solve_flow(block, rules, penalty)
    from themecast.allocation.solver.integer import solve_integer

    return solve_integer(block, rules, penalty, deadline)
