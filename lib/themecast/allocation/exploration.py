"""Random bundles for a slice of the customers, with each bundle's exact probability.

1. Price: an option weighs w = exp(value / temperature - price), with prices at which the
   expected draws meet the slice's share of each limit.
2. Draw: a legal bundle of up to two options, in proportion to the product of their weights.
3. Thin: where an option was drawn more often than its quota, keep a uniform random subset.
"""

from dataclasses import dataclass, replace

import numpy as np

from themecast import hash_random
from themecast.allocation.partners import Partners
from themecast.allocation.solver.choice import best_entries
from themecast.allocation.solver.counts import apportion, keep_best
from themecast.allocation.solver.problem import Block, Population
from themecast.allocation.solver.rules import UNLIMITED, Rules
from themecast.allocation.solver.sampling import Sample

_SAMPLE, _SAMPLE_ENTRIES = 10_000, 500_000
_STEEPEST = 40.0
"""Values above this many temperatures weigh the same, which keeps every product finite."""


def in_slice(block: Block, share: float) -> np.ndarray:
    """(customers,) Boolean. The slice is drawn anew each day."""
    return hash_random.uniform("slice", block.keys) < share


@dataclass(frozen=True)
class Lottery:
    """The chances of each legal bundle, before any thinning."""

    rules: Rules
    temperature: float
    prices: np.ndarray
    """(options,) in temperatures; inf for an option that is never drawn."""

    def weights(self, block: Block) -> np.ndarray:
        """(entries,)"""
        scaled = np.minimum(block.values.astype(float) / self.temperature, _STEEPEST)
        return np.exp(scaled - self.prices.take(block.options))

    def draw(self, partners: Partners) -> np.ndarray:
        """(entries,) Boolean, for the block of these partners."""
        block, weights = partners.block, self.weights(partners.block)
        # Each pair is reached through either of its two options, with half of its weight.
        starts = weights * partners.weight(weights) / 2
        singles, pairs = block.row_sum(weights), block.row_sum(starts)
        draws = hash_random.uniform("size", block.keys) * (1 + singles + pairs)
        sizes = ((draws > 1).astype(int) + (draws > 1 + singles)).take(block.rows)
        drawn = _draw_one(block, np.choose(sizes, [0, weights, starts]), "first")
        seconds = weights * partners.weight(drawn * 1.0) * (sizes == 2)
        return drawn | _draw_one(block, seconds, "second")


@dataclass(frozen=True)
class Draws:
    """The slice's messages."""

    share: float
    lottery: Lottery
    quotas: np.ndarray
    """(options,): the most that the slice may keep."""
    drawn: np.ndarray
    """(options,): the draws of the whole slice, before thinning."""
    allowances: np.ndarray
    """(blocks, options): the draws that each block keeps."""

    @property
    def sent(self) -> np.ndarray:
        return self.allowances.sum(axis=0)

    def choose(self, block: Block) -> np.ndarray:
        rows, partners = _slice_of(block, self.share, self.lottery.rules)
        part, drawn = partners.block, self.lottery.draw(partners)
        luck = hash_random.uniform("thin", part.keys.take(part.rows), part.options)
        chosen = np.zeros(len(block.values), bool)
        kept = keep_best(drawn, part.options, luck, self.allowances[block.number])
        chosen[block.entries_of(rows)] = kept
        return chosen

    def propensities(self, block: Block, chosen: np.ndarray, campaign_of: np.ndarray) -> np.ndarray:
        """(2, customers): the chance of the chosen campaigns, and of the options given those.

        Each is exact given the other customers' draws, and 1 outside the slice.
        """
        result, lottery = np.ones((2, len(block))), self.lottery
        rows, partners = _slice_of(block, self.share, lottery.rules)
        block, chosen = partners.block, chosen[block.entries_of(rows)]
        weights, others = lottery.weights(block), self.drawn[block.options] - lottery.draw(partners)
        survives = np.minimum(self.quotas[block.options] / (others + 1), 1)
        kept, lost = weights * survives, weights * (1 - survives)
        nothing, alone = partners.total(lost), kept * (1 + partners.weight(lost))

        def weight(labels: np.ndarray) -> np.ndarray:
            """Of ending with any entries that are labelled as the chosen ones are."""
            first = -block.row_max(np.where(chosen, -labels, -np.inf)).take(block.rows) == labels
            last = block.row_max(np.where(chosen, labels, -np.inf)).take(block.rows) == labels
            paired = kept * first * partners.weight(kept * last)
            by_size = [nothing, block.row_sum(alone * first), block.row_sum(paired)]
            return np.choose(block.row_sum(chosen).astype(int), by_size)

        campaigns, options = weight(campaign_of[block.options]), weight(block.options)
        result[:, rows] = np.minimum([campaigns / partners.total(weights), options / campaigns], 1)
        return result


def _slice_of(block: Block, share: float, rules: Rules) -> tuple[np.ndarray, Partners]:
    rows = np.flatnonzero(in_slice(block, share))
    return rows, Partners(block.take(rows), rules.sets)


def explore(
    population: Population, rules: Rules, share: float, temperature: float, key: np.ndarray
) -> Draws:
    """Draw the slice's messages within its share of every limit."""
    expected = share * population.size

    def count_open(block: Block) -> tuple[np.ndarray, np.ndarray, Sample]:
        part = block.take(np.flatnonzero(in_slice(block, share)))
        size = min(_SAMPLE, _SAMPLE_ENTRIES * len(block) / max(len(block.values), 1))
        everywhere, inside = (b.count(b.open, rules.options) for b in (block, part))
        return everywhere, inside, Sample.draw(part, size / expected)

    *counts, samples = zip(*population.map(count_open), strict=True)
    everywhere, inside = np.sum(counts, axis=1)
    fraction = rules.used(inside) / np.maximum(rules.used(everywhere), 1)
    # Rounding at random leaves a small quota to the solver on most days.
    rounded = np.floor(
        rules.most * fraction + hash_random.uniform("limits", key, np.arange(len(fraction)))
    )
    limits = np.where(rules.limited, np.minimum(rounded, rules.most), UNLIMITED).astype(np.int64)
    lottery, quotas = _price(Sample.join(samples), replace(rules, most=limits), temperature)
    return thin(population, share, lottery, quotas, key)


def thin(
    population: Population, share: float, lottery: Lottery, quotas: np.ndarray, key: np.ndarray
) -> Draws:
    """Count the draws, and share each quota among the blocks as one uniform subset would."""

    def count(block: Block) -> np.ndarray:
        _, partners = _slice_of(block, share, lottery.rules)
        return partners.block.count(lottery.draw(partners), len(quotas))

    allowances = np.array(population.map(count))
    drawn, random = allowances.sum(axis=0), np.random.default_rng(key)
    for option in np.flatnonzero(drawn > quotas):
        counts = allowances[:, option]
        allowances[:, option] = random.multivariate_hypergeometric(counts, quotas[option])
    return Draws(share, lottery, quotas, drawn, allowances)


def _price(sample: Sample, rules: Rules, temperature: float) -> tuple[Lottery, np.ndarray]:
    """The lottery that meets the limits on average, and the limits split among the options."""
    from scipy.optimize import minimize

    block, partners = sample.block, Partners(sample.block, rules.sets)
    closed = np.where(rules.by_option(rules.most == 0), np.inf, 0)
    priced = np.flatnonzero(rules.limited & (rules.most > 0))
    limits, counts = rules.most[priced], sample.weights.take(block.rows)

    def charges(prices: np.ndarray) -> np.ndarray:
        return closed + rules.by_option(np.bincount(priced, prices, len(rules.most)))

    def demand(prices: np.ndarray) -> tuple[float, np.ndarray]:
        weights = Lottery(rules, temperature, charges(prices)).weights(block)
        paired = weights * partners.weight(weights)
        total = 1 + block.row_sum(weights + paired / 2)
        expected = counts * (weights + paired) / total.take(block.rows)
        return sample.weights @ np.log(total), np.bincount(block.options, expected, rules.options)

    def dual(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        prices = scaled / np.sqrt(limits)
        entropy, expected = demand(prices)
        return entropy + prices @ limits, (limits - rules.used(expected)[priced]) / np.sqrt(limits)

    prices = np.zeros(len(limits))
    if len(priced):
        bounds = [(0, 2 * _STEEPEST * root) for root in np.sqrt(limits)]
        found = minimize(
            dual, prices, jac=True, bounds=bounds, options={"gtol": 0.05, "maxfun": 200}
        )
        prices = found.x / np.sqrt(limits)

    expected, quotas = demand(prices)[1] + 1e-9, np.where(closed, 0, UNLIMITED)
    for options, limit in zip(rules.sets.resources[priced], limits, strict=True):
        if options.any():
            quotas[options] = np.minimum(quotas[options], apportion(limit, expected[options]))
    return Lottery(rules, temperature, np.where(quotas, charges(prices), np.inf)), quotas


def _draw_one(block: Block, weights: np.ndarray, stream: str) -> np.ndarray:
    """(entries,) Boolean: one of each customer's, in proportion to its weight, by Gumbel-max."""
    at, scores = np.flatnonzero(weights > 0), np.zeros(len(weights))
    draws = hash_random.uniform(stream, block.keys[block.rows[at]], block.options[at])
    scores[at] = weights[at] / -np.log(draws)
    drawn = np.zeros(len(weights), bool)
    drawn[best_entries(block, scores)[1]] = True
    return drawn
