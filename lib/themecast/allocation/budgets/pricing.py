"""Puts a budget into the solver's terms, which are values and numbers of messages.

A unit of the budget gets a price, its Lagrange multiplier. Each message then takes the arm that
earns most after that price, and its value is charged for what it spends above the campaign's mean.
The campaign is limited to the number of such messages that the day's money buys.
"""

from dataclasses import dataclass, replace

import numpy as np

from themecast.allocation.budgets.arms import SPREAD, PlannedArms, PricedArms
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.solver.choice import JITTER, best_bundles, choose_at, usage
from themecast.allocation.solver.counts import ranks_within
from themecast.allocation.solver.prices import ExactSolver
from themecast.allocation.solver.problem import Block, Population
from themecast.allocation.solver.rules import UNLIMITED, OptionSets, Rules
from themecast.allocation.solver.sampling import Sample

_SAMPLE, _SAMPLE_ENTRIES = 20_000, 1_000_000
_DEEPEST_SUBSIDY = 200
"""For a minimum, in multiples of the highest value."""


@dataclass(frozen=True)
class Budgets:
    """The day's budget prices. Arrays are (campaigns,), and money is in millionths."""

    book: Rulebook
    prices: np.ndarray
    """What one more millionth would earn; 0 where the budget is not short."""
    credits: np.ndarray
    """Added to each value, so that a message of the mean spend keeps its own."""
    limits: np.ndarray
    """The messages that the budget buys."""

    @classmethod
    def unpriced(cls, book: Rulebook) -> "Budgets":
        nothing = np.zeros(len(book.campaigns))
        return cls(book, nothing, nothing, book.affordable)

    def planned(self, block: Block) -> PlannedArms:
        return PricedArms.of(block, self.book).best(self.prices, SPREAD)

    def priced(self, block: Block) -> Block:
        """The block as the solver sees it."""
        if not self.book.priced.any():
            return block
        arms = self.planned(block)
        prices, values = self.prices[arms.campaigns], block.values.copy()
        worth = arms.values * (1 + SPREAD * arms.spread * (prices > 0))
        worth += self.credits[arms.campaigns] - prices * arms.charges
        worth = np.where(self.book.mandatory[arms.campaigns], values[arms.entries], worth)
        values[arms.entries] = np.where((worth > 0) & np.isfinite(arms.values), worth, -np.inf)
        return replace(block, values=values)

    def value_of(self, block: Block, chosen: np.ndarray) -> float:
        """The net value of these (entries,) in a block that is not yet priced."""
        values, arms = block.values.astype(float), self.planned(block)
        values[arms.entries] = arms.values
        return float(values[chosen].sum())

    def limit(self, rules: Rules) -> Rules:
        most = rules.most.copy()
        most[: len(self.limits)] = np.minimum(most[: len(self.limits)], self.limits)
        return replace(rules, most=most)


def price_budgets(
    population: Population, rules: Rules, budgets: Budgets, money: np.ndarray
) -> tuple[Budgets, np.ndarray]:
    """The prices at which the optional campaigns spend their (campaigns,) `money` at most.

    They are the duals of a linear program on a sample, in which each arm is an option of its own.
    The prices of the (resources,) come second.
    """
    book, count, total = budgets.book, len(rules.most), population.size
    campaigns = np.flatnonzero(book.priced & ~book.mandatory)
    if not campaigns.size:
        return budgets, np.zeros(count)
    # The options of the program, as places among (options, arms); one that is not priced has one.
    is_arm = _arms_of_options(book)
    is_arm[~book.priced[book.campaign_of]] = np.arange(is_arm.shape[1]) == 0
    sample = Sample.join(population.map(lambda block: _draw(block, book, is_arm, total)))
    block, option_of = sample.block, np.nonzero(is_arm)[0]
    if not len(block.values):
        return budgets, np.zeros(count)

    # A budget is counted in messages of its mean charge, so that all limits have one scale.
    campaign_of = book.campaign_of[option_of]
    owners, everyone = campaign_of[block.options], len(book.campaigns)
    means = np.bincount(owners, block.spends, everyone) / np.bincount(owners, None, everyone).clip(
        1
    )
    block = replace(block, spends=block.spends / means.clip(1)[owners])
    units, sets = means.clip(1)[campaigns], rules.sets
    is_alone = ~np.any(sets.exclusive, axis=0)[book.first_options[campaigns]]
    least = np.append(rules.least * np.pad(~book.mandatory, (0, count - everyone)), 0 * campaigns)
    with_money = Rules(
        OptionSets(
            np.pad(sets.resources[:, option_of], [(0, len(campaigns)), (0, 0)]),
            np.vstack([sets.exclusive, sets.resources[campaigns[is_alone]]])[:, option_of],
            sets.channels[:, option_of],
        ),
        most=np.append(rules.most, money[campaigns] / units),
        least=least,
        budget_of=count + campaigns.searchsorted(campaign_of).clip(max=len(campaigns) - 1),
    )
    solver = ExactSolver(_DEEPEST_SUBSIDY * float(block.values.max()))
    duals = solver.first_prices(Sample(block, sample.weights), with_money, precision=1e-4)

    # Just below the price, the marginal message counts towards the mean.
    taken = np.flatnonzero(
        choose_at(block, np.append(duals[:count], duals[count:] * (1 - 3 * JITTER)), with_money)
    )
    used = usage(block, with_money, taken, sample.weights[block.rows[taken]])
    prices = np.bincount(campaigns, duals[count:] / units, everyone)
    limits, credits = budgets.limits.copy(), budgets.credits.copy()
    for campaign, spent in zip(campaigns, used[count:] * units, strict=True):
        if prices[campaign] and spent:
            mean = spent / used[campaign]
            bought = max(np.ceil(money[campaign] / mean), least[campaign])
            limits[campaign] = min(bought, limits[campaign], UNLIMITED - 1)
            credits[campaign] = max(prices[campaign] * mean, -duals[campaign])
    return Budgets(book, prices, credits, limits), duals[:count]


def upper_bound(
    population: Population, rules: Rules, budgets: Budgets, resource_prices: np.ndarray
) -> float:
    """No plan that keeps the rules and the budgets is worth more. It holds for any prices."""
    book, charges = budgets.book, rules.by_option(resource_prices)

    def gain(block: Block) -> float:
        arms = PricedArms.of(block, book)
        best = replace(arms, charges=arms.spends).best(budgets.prices, 0)
        gains = block.values.astype(float)
        gains[best.entries] = best.values - budgets.prices[best.campaigns] * best.spends
        return float(best_bundles(block, gains - charges[block.options], rules.sets).gains.sum())

    money = budgets.prices @ book.day_budgets
    return sum(population.map(gain)) + rules.cost_of_limits(resource_prices) + float(money)


def _arms_of_options(book: Rulebook) -> np.ndarray:
    """(options, offers × channels) Boolean."""
    offers = np.arange(book.most_offers) < book.offer_counts[book.campaign_of, None]
    return (offers[:, :, None] & book.routes[:, None]).reshape(len(offers), -1)


def _draw(block: Block, book: Rulebook, is_arm: np.ndarray, total: int) -> Sample:
    """Some customers, with an entry for each open arm of the optional campaigns.

    Half of the sample is uniform. Half favours the best buys, which a small budget goes to.
    """
    block = block.only(~book.mandatory[book.campaign_of[block.options]])
    arms, width = PricedArms.of(block, book), is_arm.shape[1]
    values, charges = (
        np.full((len(block.values), width), -np.inf),
        np.zeros((len(block.values), width)),
    )
    values[:, 0] = block.values
    values[arms.entries] = (arms.values * (1 + SPREAD * arms.spread)).T
    charges[arms.entries] = arms.charges.T
    entries, which = np.nonzero(values > 0)
    by_arm = replace(
        block,
        rows=block.rows[entries],
        options=(is_arm.cumsum().reshape(is_arm.shape) - 1)[block.options[entries], which],
        values=values[entries, which],
        spends=charges[entries, which],
    )
    fitting = _SAMPLE_ENTRIES * len(block) / max(len(entries), 1)
    rate = min(_SAMPLE, book.conf.allocation.core_size, fitting) / total
    if rate >= 1:
        return Sample.draw(by_arm, 1.0)
    returns = (arms.values / np.maximum(arms.charges, 1)).max(axis=0)
    favour = np.zeros(len(block.values))
    favour[arms.entries] = (returns > 0) / (1 + ranks_within(arms.campaigns, returns))
    favour = block.row_max(favour, empty=0)
    return Sample.draw(by_arm, rate / 2 * (1 + favour / max(favour.mean(), 1e-9)))
