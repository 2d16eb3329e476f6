"""XGBoost as in the Kaggle solutions: lagged holdings in, a class for the product acquired out."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import xgboost

from themecast.models.products.base import ProductCard
from themecast.models.products.inputs import ProductInputs, decayed
from themecast.models.products.panel import PanelCases

_LAGS = 5
_HALF_LIVES = (3, 24)
_SURE = 1 - 1e-6


class BoostedProducts:
    """A last class stands for no acquisition. What is held is kept at everyone's rate."""

    def __init__(self, card: ProductCard, weights: Mapping[str, np.ndarray]) -> None:
        self.card, self._weights = card, dict(weights)
        self._booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(weights["booster"]))

    def predict(self, inputs: ProductInputs, cases: PanelCases) -> np.ndarray:
        held = inputs.held[cases]
        if not cases.size:
            return self.card.base_rates(held)
        shares = self._booster.inplace_predict(feature_rows(inputs, cases))
        # Those who acquire something acquire several products, and the classes share one.
        chances = (shares[:, :-1] * self.card.parameters["basket"]).clip(max=_SURE)
        return np.where(held, self.card.keep_rates, chances)

    def weights(self) -> dict[str, np.ndarray]:
        return self._weights


def feature_rows(inputs: ProductInputs, cases: PanelCases) -> np.ndarray:
    """(cases, columns) float32: five lags and two decayed counts of every product, and context."""
    parts = []
    for some, own in inputs.parts(cases):
        lags = [some.lagged(own, lag) for lag in range(_LAGS)]
        counts = [decayed(some.held, own, half_life) for half_life in _HALF_LIVES]
        totals = [each.sum(axis=1) for each in (*lags[:2], *counts)]
        columns = [*lags, *counts, *totals, some.calendar(own), some.traits[own]]
        parts.append(np.column_stack(columns).astype(np.float32))
    return np.concatenate(parts)
