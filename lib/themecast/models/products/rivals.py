"""Three simple rivals: everyone's rates, the customer's own past, and product-to-product moves."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, logit

from themecast.models.products.base import ProductCard
from themecast.models.products.inputs import ProductInputs, decayed
from themecast.models.products.panel import PanelCases


class Popularity:
    """Each product's rate of being acquired or kept, the same for everyone."""

    def __init__(self, card: ProductCard, weights: Mapping[str, np.ndarray]) -> None:
        self.card, self._weights = card, dict(weights)

    def predict(self, inputs: ProductInputs, cases: PanelCases) -> np.ndarray:
        return self.card.base_rates(inputs.held[cases])

    def weights(self) -> dict[str, np.ndarray]:
        return self._weights


class ProductFrequency(Popularity):
    """The decayed share of their own months with the product, drawn towards everyone's rate."""

    def predict(self, inputs: ProductInputs, cases: PanelCases) -> np.ndarray:
        half_life, prior = self.card.parameters["half_life"], self.card.parameters["prior"]
        known = inputs.known[..., None]
        counts, months = (decayed(x, cases, half_life) for x in (inputs.held & known, known))
        return (counts + prior * super().predict(inputs, cases)) / (months + prior)


class Transitions(Popularity):
    """Each product that is held shifts the odds of acquiring or keeping each other one.

    `shifts` is (2, products, products): in log odds, of acquiring and of keeping the last.
    """

    def predict(self, inputs: ProductInputs, cases: PanelCases) -> np.ndarray:
        held = inputs.held[cases]
        acquire, keep = held.astype(float) @ self._weights["shifts"]
        # Products that go together repeat each other's evidence, so their sum is damped.
        damping = np.maximum(held.sum(axis=1, keepdims=True), 1) ** self.card.parameters["damping"]
        return expit(logit(self.card.base_rates(held)) + np.where(held, keep, acquire) / damping)
