"""Random bundles for a slice of the customers, with each bundle's exact probability.

1. Price: an option weighs w = exp(value / temperature - price), with prices at which the
   expected draws meet the slice's share of each limit.
2. Draw: a legal bundle of up to two options, in proportion to the product of their weights.
3. Thin: where an option was drawn more often than its quota, keep a uniform random subset.
"""

from dataclasses import dataclass, replace

import numpy as np

from themecast import hash_random
from themecast.allocation.solver.choice import as_matrix
from themecast.allocation.solver.counts import apportion, keep_best
from themecast.allocation.solver.problem import UNLIMITED, Block, Population, Rules, count_in
from themecast.allocation.solver.sampling import Sample

_SAMPLE = 10_000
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
        scaled = np.minimum(block.values.astype(float) / self.temperature, _STEEPEST)
        return np.exp(scaled - self.prices)

    def partners(self, block: Block, weights: np.ndarray) -> np.ndarray:
        """(customers, options): the total weight of the options that may go with each."""
        channels, allowed = self.rules.channels, ~self.rules.conflicts
        same_channel = channels.T @ channels
        total = weights @ (allowed & ~same_channel)
        if same_channel.any():
            takes_two = count_in(block.channel_caps >= 2, channels.T) > 0
            total += weights @ (allowed & same_channel) * takes_two
        return total * (block.cap >= 2)[:, None]

    def total(self, block: Block, weights: np.ndarray) -> np.ndarray:
        """(customers,): the weight of all bundles, the empty one included."""
        return 1 + (weights * (1 + self.partners(block, weights) / 2)).sum(axis=1)

    def draw(self, block: Block) -> np.ndarray:
        """(customers, options) Boolean."""
        weights, options = self.weights(block), self.rules.options
        # Each pair is reached through either of its two options, with half of its weight.
        starts = weights * self.partners(block, weights) / 2
        shapes = np.hstack([weights, starts, np.ones((len(block), 1))])
        is_pair, first = np.divmod(_spin(shapes, hash_random.uniform("first", block.keys)), options)
        drawn = as_matrix(np.where(is_pair == 2, -1, first)[:, None], options)
        pairs = np.flatnonzero(is_pair == 1)
        seconds = (weights * self.partners(block, drawn.astype(float)))[pairs]
        drawn[pairs, _spin(seconds, hash_random.uniform("second", block.keys[pairs]))] = True
        return drawn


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
        rows = np.flatnonzero(in_slice(block, self.share))
        drawn = self.lottery.draw(block.take(rows))
        luck = np.zeros(drawn.shape)
        who, what = np.nonzero(drawn)
        luck[who, what] = hash_random.uniform("thin", block.keys[rows[who]], what)
        chosen = np.zeros(block.values.shape, bool, order="F")
        chosen[rows] = keep_best(drawn, luck, self.allowances[block.number])
        return chosen

    def propensities(self, block: Block, chosen: np.ndarray, campaign_of: np.ndarray) -> np.ndarray:
        """(2, customers): the chance of the chosen campaigns, and of the options given those.

        Each is exact given the other customers' draws, and 1 outside the slice.
        """
        result, rows = np.ones((2, len(block))), np.flatnonzero(in_slice(block, self.share))
        block, chosen, lottery = block.take(rows), chosen[rows], self.lottery
        weights = lottery.weights(block)
        survives = np.minimum(self.quotas / (self.drawn - lottery.draw(block) + 1), 1)
        kept, lost = weights * survives, weights * (1 - survives)
        nothing, alone = lottery.total(block, lost), kept * (1 + lottery.partners(block, lost))

        def weight(label_of: np.ndarray) -> np.ndarray:
            """Of ending with any options that are labelled as the chosen ones are."""
            first = label_of[chosen.argmax(axis=1), None] == label_of
            last = label_of[::-1][chosen[:, ::-1].argmax(axis=1), None] == label_of
            paired = kept * first * lottery.partners(block, kept * last)
            by_size = [nothing, (alone * first).sum(axis=1), paired.sum(axis=1)]
            return np.choose(chosen.sum(axis=1), by_size)

        campaigns, options = weight(campaign_of), weight(np.arange(len(campaign_of)))
        chances = [campaigns / lottery.total(block, weights), options / campaigns]
        result[:, rows] = np.minimum(chances, 1)
        return result


def explore(
    population: Population, rules: Rules, share: float, temperature: float, key: np.ndarray
) -> Draws:
    """Draw the slice's messages within its share of every limit."""
    rate = _SAMPLE / (share * population.size)

    def census(block: Block) -> tuple[np.ndarray, np.ndarray, Sample]:
        part = block.take(np.flatnonzero(in_slice(block, share)))
        return block.open.sum(axis=0), part.open.sum(axis=0), Sample.draw(part, rate)

    *counts, samples = zip(*population.map(census), strict=True)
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
        return lottery.draw(block.take(np.flatnonzero(in_slice(block, share)))).sum(axis=0)

    allowances = np.array(population.map(count))
    drawn, random = allowances.sum(axis=0), np.random.default_rng(key)
    for option in np.flatnonzero(drawn > quotas):
        counts = allowances[:, option]
        allowances[:, option] = random.multivariate_hypergeometric(counts, quotas[option])
    return Draws(share, lottery, quotas, drawn, allowances)


def _price(sample: Sample, rules: Rules, temperature: float) -> tuple[Lottery, np.ndarray]:
    """The lottery that meets the limits on average, and the limits split among the options."""
    from scipy.optimize import minimize

    block = sample.block
    closed = np.where(rules.resources[rules.most == 0].any(axis=0), np.inf, 0)
    priced = rules.limited & (rules.most > 0)
    members, limits = rules.resources[priced], rules.most[priced]

    def demand(prices: np.ndarray) -> tuple[float, np.ndarray]:
        lottery = Lottery(rules, temperature, closed + prices @ members)
        weights = lottery.weights(block)
        total = lottery.total(block, weights)
        chances = weights * (1 + lottery.partners(block, weights)) / total[:, None]
        return sample.weights @ np.log(total), sample.weights @ chances

    def dual(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        prices = scaled / np.sqrt(limits)
        entropy, expected = demand(prices)
        return entropy + prices @ limits, (limits - members @ expected) / np.sqrt(limits)

    prices = np.zeros(len(limits))
    if priced.any():
        bounds = [(0, 2 * _STEEPEST * root) for root in np.sqrt(limits)]
        found = minimize(
            dual, prices, jac=True, bounds=bounds, options={"gtol": 0.05, "maxfun": 200}
        )
        prices = found.x / np.sqrt(limits)

    expected, quotas = demand(prices)[1] + 1e-9, np.where(closed, 0, UNLIMITED)
    for options, limit in zip(members, limits, strict=True):
        quotas[options] = np.minimum(quotas[options], apportion(limit, expected[options]))
    return Lottery(rules, temperature, np.where(quotas, prices @ members, np.inf)), quotas


def _spin(weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One column of each row, in proportion to its weight."""
    running = weights.cumsum(axis=1)
    return (running >= draws[:, None] * running[:, -1:]).argmax(axis=1)
