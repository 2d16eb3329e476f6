"""How much a customer spends in a theme within the window, given that they spend in it at all.

Times a model's chance of spending, that is the expected spend. It is a generalised linear model
of the customer's own amounts beside everyone's, fitted each night to the windows just ended.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from themecast.features.events import MILLS, days_of
from themecast.features.histories import Histories
from themecast.features.summary import fading
from themecast.models.base import Card
from themecast.models.updating.recent import log_amounts

_HALF_LIFE = 120
_CREDIBILITY = 1.5
"""A customer's own amounts count half once they have made this many recent purchases."""
_PRIOR = np.array([0, 1, 0.5, 0.3, 0.3, 0.3, 0.5, 0.5, *[0] * 11])
"""The weights of `SpendModel.terms` where there is nothing to learn them from."""
_PRIOR_WINDOWS = 30
_POWER = 1.5
"""Of the Tweedie deviance that the fit minimises."""
_LARGEST_SURPRISE = 50
"""A window counts as this many times its prediction at most, so that one outlier moves little."""
_STEPS = 12


class SpendModel(NamedTuple):
    usual: np.ndarray
    """`RecentPurchases.usual_amounts`."""
    weights: np.ndarray = _PRIOR

    def predict(
        self, card: Card, histories: Histories, columns: np.ndarray, chances: np.ndarray
    ) -> np.ndarray:
        """The expected spend in some (rows, n) columns, from their chances in the window."""
        rows = np.repeat(np.arange(len(histories)), columns.shape[1])
        terms = self.terms(card, histories, rows, columns.ravel(), chances.ravel())
        if_bought = self.usual[2, columns] * _exp(terms @ self.weights).reshape(columns.shape)
        return (chances * if_bought).astype(np.float32)

    def terms(
        self,
        card: Card,
        histories: Histories,
        rows: np.ndarray,
        columns: np.ndarray,
        chances: np.ndarray,
    ) -> np.ndarray:
        """(cells, terms) for some cells of row and column. Amounts are relative to the theme's."""
        events, themes, width = histories.events, histories.themes, len(card.vocabulary)
        column_of, cells = card.vocabulary.columns(histories.theme_names), rows * width + columns
        bought = column_of[events.values["theme"]]
        mills = events.values["mills"].astype(np.float64)
        ratios = mills / (MILLS * self.usual[0])[bought]
        logs = log_amounts(mills) - self.usual[1, bought]
        weights = fading(_HALF_LIFE)[histories.as_of[events.rows] - days_of(events.values)]

        def by_cell(at: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
            return [np.bincount(at, each, len(histories) * width)[cells] for each in values]

        sums = weights, weights * ratios, weights * logs
        own, own_ratio, own_log = by_cell(events.rows * width + bought, *sums)
        anywhere, any_ratio, any_log = (
            np.bincount(events.rows, each, len(histories))[rows] for each in sums
        )
        purchases, visits, last_mills = by_cell(
            themes.rows * width + column_of[themes.values["theme"]],
            *(themes.values[name] for name in ("count", "active_days", "last_mills")),
        )
        trust, is_known = own / (own + _CREDIBILITY), visits > 0
        mean = np.log((own_ratio + 0.01) / (own + 0.01)) * trust
        typical = own_log / (own + _CREDIBILITY)
        others = np.stack([np.log((any_ratio + 3) / (anywhere + 3)), any_log / (anywhere + 3)])
        per_day = np.log((purchases + 2) / (visits + 2))
        usual_per_day = np.log(self.usual[2] / self.usual[0])[columns]
        last = (log_amounts(last_mills) - self.usual[1, columns]) * is_known
        chances = chances.astype(np.float64).clip(1e-6, 1 - 1e-4)
        # Were visits Poisson, so many would follow from this chance, given that there is one.
        repeats = np.log(-np.log1p(-chances) / chances)
        return np.stack(
            [
                np.ones(len(cells)),
                repeats,
                mean,
                typical,
                *(others * (1 - trust)),
                per_day,
                -usual_per_day * trust,
                *(others * trust),
                mean * trust,
                np.maximum(mean - 1, 0),
                last * (1 - trust),
                last * trust,
                trust,
                is_known,
                chances,
                np.log1p(own) * chances,
                usual_per_day,
            ]
        ).T

    def fitted(self, terms: np.ndarray, columns: np.ndarray, spends: np.ndarray) -> SpendModel:
        """From windows with a purchase: their terms, their themes and what was spent in them."""
        if not len(spends):
            return self
        usual, weights = self.usual[2, columns], _PRIOR
        for _ in range(_STEPS):  # Fisher scoring
            means = usual * _exp(terms @ weights)
            counts = means ** (2 - _POWER)
            counts /= counts.mean()
            errors = np.minimum(spends / means, _LARGEST_SURPRISE) - 1
            slope = (counts * errors) @ terms - _PRIOR_WINDOWS * (weights - _PRIOR)
            curvature = (terms.T * counts) @ terms + _PRIOR_WINDOWS * np.eye(len(weights))
            step = np.linalg.solve(curvature, slope)
            weights = weights + step / max(1, 2 * np.abs(step).max())
        return self._replace(weights=weights)


def _exp(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs.clip(-12, 12))
