"""Finds a price for each resource at which the customers' own choices just meet the limits.

The prices minimise the Lagrangian dual, estimated on a weighted sample. The dual is convex but
has a sharp crease wherever many values are equal, so it is first minimised with the values
heavily jittered, and the minimum is followed as the jitter shrinks.
"""

import numpy as np

from themecast.allocation.solver.choice import JITTER, best_bundles, jittered, sent_per_option
from themecast.allocation.solver.descent import Descent, Point
from themecast.allocation.solver.problem import Rules
from themecast.allocation.solver.sampling import Sample

_JITTERS = (1e-1, 1e-2, 1e-3, 1e-4, JITTER)


class PriceSearch:
    """
    Args:
        sample: A uniform sample of the customers.
        highest: (options,) the population's highest values.
        penalty: The cost of a message short of a minimum, and so the deepest subsidy.
    """

    def __init__(self, rules: Rules, sample: Sample, highest: np.ndarray, penalty: float) -> None:
        self._rules, self._highest, self._penalty = rules, highest, penalty
        self._uniform = sample
        self._descent = Descent(rules.least, rules.most, self._rough_hessian())

    def first(self) -> np.ndarray:
        """Prices from the uniform sample."""
        nothing = np.zeros(len(self._rules.most))
        tolerance = 4 * self._uniform.weights.max(initial=1)
        return self._anneal(self._uniform, nothing, nothing, tolerance)[0]

    def refine(self, sample: Sample, prices: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Better prices, given that the whole population `used` this much at the present ones."""
        offset = used - self._demand(sample, jittered(sample.block), prices)[1]
        before = self.imbalance(used, prices).max()
        tolerance = max(0.5, before / 50)
        direct, after = self._descend(sample, prices, offset, JITTER, tolerance)
        if after < max(min(before, 10), before / 3):
            return direct
        annealed, after_annealing = self._anneal(sample, direct, offset, tolerance)
        return annealed if after_annealing <= after else direct

    def imbalance(self, used: np.ndarray, prices: np.ndarray) -> np.ndarray:
        """(resources,): messages over a limit, or short of one that has a price."""
        least, most = self._rules.least, self._rules.most
        high = np.where(prices < 0, least, most)
        low = np.where(prices > 0, most, np.where(prices > -self._penalty, least, 0))
        return np.maximum(np.maximum(used - high, low - used), 0)

    def _anneal(
        self, sample: Sample, prices: np.ndarray, offset: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, float]:
        self._descent.hessian = self._rough_hessian()
        path: list[np.ndarray] = []
        for jitter in _JITTERS:
            if len(path) > 1:  # near its end the path is a straight line in the jitter
                prices = prices + (path[-1] - path[-2]) / 10 * (prices != 0)
            prices, left = self._descend(sample, prices, offset, jitter, tolerance)
            path.append(prices)
        return prices, left

    def _demand(
        self, sample: Sample, values: np.ndarray, prices: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The customers' total gain, and their use of each resource."""
        block, rules = sample.block, self._rules
        gains = values - prices @ rules.resources
        picks, totals = best_bundles(gains, block.cap, block.channel_caps, rules)
        sent = sent_per_option(picks, rules.options, sample.weights)
        return float((sample.weights * totals).sum()), rules.used(sent)

    def _descend(
        self, sample: Sample, start: np.ndarray, offset: np.ndarray, jitter: float, tolerance: float
    ) -> tuple[np.ndarray, float]:
        values = jittered(sample.block, jitter)

        def evaluate(prices: np.ndarray) -> Point:
            gain, used = self._demand(sample, values, prices)
            dual = gain + self._rules.cost_of_limits(prices) - prices @ offset
            return Point(prices, dual, used + offset)

        return self._descent.minimise(evaluate, start, self._bounds(sample, jitter), tolerance)

    def _bounds(self, sample: Sample, jitter: float) -> tuple[np.ndarray, np.ndarray]:
        """(resources,): the lowest and the highest price worth trying."""
        rules = self._rules
        subsidy, closed = self._penalty * (rules.least > 0), rules.most == 0
        # A charge beyond the sample's values would leave the next sample blind to the option.
        seen = sample.block.values.max(axis=0, initial=0).astype(float)
        tops = np.where(closed[:, None], self._highest, seen) * (1 + jitter)
        charge = (rules.resources * (tops + subsidy @ rules.resources - subsidy[:, None])).max(1)
        return np.where(closed, charge, -subsidy), np.where(rules.limited, charge, 0)

    def _rough_hessian(self) -> np.ndarray:
        """As if a price of the typical value turned away all of a resource's customers."""
        rules, block, weights = self._rules, self._uniform.block, self._uniform.weights
        audience = rules.used(weights @ block.open)
        value = rules.used(weights @ np.maximum(block.values, 0))
        typical = np.where(audience > 0, value / np.maximum(audience, 1), self._highest.max())
        return np.diag(
            np.maximum(np.minimum(audience, rules.most), weights.max(initial=1)) / typical
        )
