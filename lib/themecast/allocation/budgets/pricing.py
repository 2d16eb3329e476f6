"""Puts a budget into the solver's terms, which are values and numbers of messages.

A unit of the budget gets a price, its Lagrange multiplier. Each message then takes the arm that
earns most after that price, and its value is charged for what it spends above the campaign's mean.
The campaign is limited to the number of such messages that the day's money buys.
"""

from dataclasses import dataclass, replace

import numpy as np

from themecast import hash_random
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.solver.choice import as_matrix, best_bundles
from themecast.allocation.solver.descent import Descent, Point
from themecast.allocation.solver.problem import UNLIMITED, Block, Population, Rules
from themecast.allocation.solver.sampling import Sample

_SAMPLE = 20_000
_JITTERS = (0.5, 0.1, 0.02)
"""Values are spread by these shares in turn, so that a price can split customers who are alike."""
_DEEPEST_SUBSIDY = 100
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

    def planned(self, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(customers, `Rulebook.priced_options`) each: the best arm's value, spend and charge.

        The charge is the spend and a reserve, from which dearer arms are explored.
        """
        return _Arms.of(block, self.book).best(self.prices, _JITTERS[-1])

    def priced(self, block: Block) -> Block:
        """The block as the solver sees it."""
        options = self.book.priced_options
        if not options.size:
            return block
        campaigns, (nets, _, charges) = self.book.campaign_of[options], self.planned(block)
        prices = self.prices[campaigns]
        worth = nets * (1 + _JITTERS[-1] * _spread(block, options) * (prices > 0))
        worth += self.credits[campaigns] - prices * charges
        values = block.values.copy("F")
        worth = np.where(self.book.mandatory[campaigns], values[:, options], worth)
        values[:, options] = np.where((worth > 0) & np.isfinite(nets), worth, -np.inf)
        return replace(block, values=values)

    def value_of(self, block: Block, chosen: np.ndarray) -> float:
        """The net value of these (customers, options) in a block that is not yet priced."""
        values = block.values.astype(float)
        values[:, self.book.priced_options] = self.planned(block)[0]
        return float(values[chosen].sum())

    def limit(self, rules: Rules) -> Rules:
        most = rules.most.copy()
        most[: len(self.limits)] = np.minimum(most[: len(self.limits)], self.limits)
        return replace(rules, most=most)


def price_budgets(
    population: Population, rules: Rules, budgets: Budgets, money: np.ndarray
) -> tuple[Budgets, np.ndarray]:
    """The prices at which the optional campaigns spend their (campaigns,) `money` at most.

    They minimise the Lagrangian dual on a sample, together with the prices of the (resources,),
    which come second.
    """
    book, count = budgets.book, len(rules.most)
    campaigns = np.flatnonzero(book.priced & ~book.mandatory)
    if not campaigns.size:
        return budgets, np.zeros(count)
    rate = min(_SAMPLE, book.conf.allocation.core_size) / population.size
    sample = Sample.join(population.map(lambda block: _draw(block, book, rate)))
    block, weights = sample.block.only(~book.mandatory[book.campaign_of]), sample.weights
    if not block.open.any():
        return budgets, np.zeros(count)

    arms, options = _Arms.of(block, book), book.priced_options
    members = book.members[campaigns][:, options]
    audience = np.maximum(rules.used(weights @ block.open), 1)
    # A budget is counted in messages of its mean charge, so that all limits have one scale.
    unpriced = weights @ arms.best(budgets.prices, 0)[2]
    units = np.maximum(members @ unpriced / audience[campaigns], 1)
    optional = np.pad(~book.mandatory, (0, count - len(book.campaigns)))
    least = np.append(rules.least * optional, 0 * campaigns)
    most = np.append(rules.most, money[campaigns] / units)

    def prices_of(duals: np.ndarray) -> np.ndarray:
        return np.bincount(campaigns, duals[count:] / units, len(book.campaigns))

    def demand(duals: np.ndarray, jitter: float) -> Point:
        prices = prices_of(duals)
        nets, _, charges = arms.best(prices, jitter)
        gains = block.values.astype(float)
        gains[:, options] = nets
        gains *= 1 + jitter * spread
        gains[:, options] -= prices[book.campaign_of[options]] * charges
        gains = np.asfortranarray(gains - duals[:count] @ rules.resources)
        picks, totals = best_bundles(gains, block.cap, block.channel_caps, rules)
        chosen = as_matrix(picks, rules.options)
        spent = members @ (weights @ (chosen[:, options] * charges)) / units
        dual = weights @ totals + duals @ np.where(duals > 0, most, least)
        return Point(duals, dual, np.append(rules.used(weights @ chosen), spent))

    spread, top = _spread(block, np.arange(rules.options)), 2 * float(block.values.max())
    depth = top * (1 + _DEEPEST_SUBSIDY * least.any())
    cheapest = arms.charges.min(initial=units.max(), where=arms.charges > 0)
    ceiling = np.append(depth * rules.limited, depth * units / cheapest)
    typical = np.maximum(rules.used(weights @ np.maximum(block.values, 0)) / audience, top / 1e4)
    of_limit = np.append(np.arange(count), campaigns)
    curvature = np.maximum(np.minimum(audience[of_limit], most), 1) / typical[of_limit]
    descent, duals = Descent(least, most, np.diag(curvature)), np.zeros(len(most))
    for jitter in _JITTERS:
        duals, _ = descent.minimise(
            lambda trial, jitter=jitter: demand(trial, jitter),  # type: ignore[misc]
            duals,
            (-depth * (least > 0), ceiling),
            tolerance=0.01 if rate >= 1 else 0.5,
        )

    # Just below the price, the marginal message counts towards the mean.
    used = demand(np.append(duals[:count], duals[count:] * 0.999), _JITTERS[-1]).used
    prices, limits, credits = prices_of(duals), budgets.limits.copy(), budgets.credits.copy()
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
    book, options = budgets.book, budgets.book.priced_options
    prices = budgets.prices[book.campaign_of[options]]

    def gain(block: Block) -> float:
        arms = _Arms.of(block, book)
        nets, spends, _ = replace(arms, charges=arms.spends).best(budgets.prices, 0)
        gains = block.values.astype(float)
        gains[:, options] = nets - prices * spends
        gains = np.asfortranarray(gains - resource_prices @ rules.resources)
        return float(best_bundles(gains, block.cap, block.channel_caps, rules)[1].sum())

    money = budgets.prices @ book.day_budgets
    return sum(population.map(gain)) + rules.cost_of_limits(resource_prices) + float(money)


@dataclass(frozen=True)
class _Arms:
    """A block's arms under a priced budget. Arrays are (customers, `Rulebook.priced_arms`)."""

    book: Rulebook
    values: np.ndarray
    """-inf where the arm is closed."""
    spends: np.ndarray
    charges: np.ndarray
    spread: np.ndarray
    """(customers, `Rulebook.priced_options`)"""

    @classmethod
    def of(cls, block: Block, book: Rulebook) -> "_Arms":
        options = book.priced_arms[:, 0]
        campaigns = book.campaign_of[options]
        values, spends = (np.asfortranarray(block.arms[:, :, part]) for part in range(2))
        mandatory, money = book.mandatory[campaigns], book.day_budgets[campaigns]
        is_open = block.open[:, options] & (spends <= money)
        is_open &= np.where(mandatory, np.isfinite(values), values > 0)
        values = np.where(is_open, np.where(mandatory, -spends, values), -np.inf)
        charges = spends.copy("F")
        for option in book.priced_options[~book.mandatory[book.campaign_of[book.priced_options]]]:
            its = spends[:, options == option]
            dearest = (its * is_open[:, options == option]).max(axis=1, keepdims=True)
            reserve = np.clip(dearest - its, 0, np.floor(its * book.conf.exploration / 2))
            charges[:, options == option] += reserve
        return cls(book, values, spends, charges, _spread(block, book.priced_options))

    def best(self, prices: np.ndarray, jitter: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `Budgets.planned`. Of arms that gain the same, it takes the cheaper."""
        options, rows = self.book.priced_arms[:, 0], np.arange(len(self.values))[:, None]
        picks = np.zeros(self.spread.shape, int)
        for at, option in enumerate(self.book.priced_options):
            its = slice(*np.searchsorted(options, [option, option + 1]))
            price = max(prices[self.book.campaign_of[option]], 1e-15)
            values = self.values[:, its] * (1 + jitter * self.spread[:, at, None])
            picks[:, at] = its.start + (values - price * self.charges[:, its]).argmax(axis=1)
        values = self.values[rows, picks]
        is_open = np.isfinite(values)
        return values, self.spends[rows, picks] * is_open, self.charges[rows, picks] * is_open


def _spread(block: Block, options: np.ndarray) -> np.ndarray:
    """(customers, options) between -0.5 and 0.5."""
    return hash_random.uniform("budget", block.keys[:, None], options) - 0.5


def _draw(block: Block, book: Rulebook, rate: float) -> Sample:
    """Half of the sample is uniform. Half favours the best buys, which a small budget goes to."""
    if rate >= 1:
        return Sample.draw(block, 1.0)
    arms = _Arms.of(block, book)
    returns = arms.values / np.maximum(arms.charges, 1)
    ranks = np.argsort(np.argsort(-returns, axis=0), axis=0)
    favour = np.where(returns > 0, 1 / (1 + ranks), 0).max(axis=1)
    return Sample.draw(block, rate / 2 * (1 + favour / max(favour.mean(), 1e-9)))
