"""A night's update of a trained model: everyone's latest purchases, its levels, and the amounts.

It takes two passes over the histories. The first counts `RecentPurchases`, which `ModelUpdate.of`
gives to the model. The second replays `MaturedWindows`, from which `corrected` sets the levels.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from themecast.features.histories import Histories
from themecast.models.base import Card, ThemeModel
from themecast.models.population import PopulationCounts
from themecast.models.updating.matured import WEEKS, MaturedWindows, cutoffs
from themecast.models.updating.recent import RecentPurchases
from themecast.models.updating.spend import SpendModel

HALF_LIFE_WEEKS = 3
_PRIOR_BUYERS = 50
"""Added to a theme's observed and expected buyers, so that chance moves a rare theme little."""
_OUTAGE = 0.25
"""A window is left out if a day of it, unforeseen, has under this share of its usual purchases."""
_STRONGEST = 2.0
"""Near-certain purchases hardly move with their odds. The correction is raised to make up for
that, by this power at most."""


@dataclass(frozen=True)
class ModelUpdate:
    as_of: int
    customers: int
    """How many have ever bought, which sets the size of the panel."""
    population: PopulationCounts | None
    spend: SpendModel
    levels: np.ndarray | None = None
    """See `Card.levels`."""
    observed_over_expected: float | None = None
    """In the matured windows, before the correction."""

    @classmethod
    def of(cls, card: Card, recent: RecentPurchases, as_of: int) -> ModelUpdate:
        population = card.population and card.population.updated(as_of, recent.buyers)
        return cls(as_of, recent.customers, population, SpendModel(recent.usual_amounts()))

    def applied(self, model: ThemeModel) -> ThemeModel:
        """The model with this update. It shares its weights with the one given."""
        updated = copy(model)
        updated.card = replace(model.card, population=self.population, levels=self.levels)
        return updated

    def replay(self, model: ThemeModel, histories: Histories) -> MaturedWindows:
        """Of some of the panel's customers."""
        return MaturedWindows.of(self.applied(model), self.spend, histories)

    def corrected(self, card: Card, matured: MaturedWindows) -> ModelUpdate:
        """A model without a population gets only the amounts: its posting lags are not known."""
        spend = self.spend
        if matured.spends:
            spend = spend.fitted(*map(np.concatenate, zip(*matured.spends, strict=True)))
        if not self.population:
            return replace(self, spend=spend)
        starts = np.array(cutoffs(card, self.as_of))
        is_usual = ~self.population.is_disrupted(starts, card.window_days, _OUTAGE)
        weights = 0.5 ** (np.arange(WEEKS) / HALF_LIFE_WEEKS) * is_usual
        observed, expected, _ = matured.sums.sum(axis=2) @ weights
        if not expected:
            return replace(self, spend=spend)
        return replace(
            self,
            spend=spend,
            levels=level_factors(matured.sums, weights),
            observed_over_expected=float(observed / expected),
        )


def level_factors(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`Card.levels`, from `MaturedWindows.sums` and a weight for each week.

    A theme's factor is that of all themes together, times its own beyond that.
    """
    observed, expected, variance = weights @ sums
    overall = (observed.sum() + _PRIOR_BUYERS) / (expected.sum() + _PRIOR_BUYERS)
    own = (observed + _PRIOR_BUYERS) / (expected * overall + _PRIOR_BUYERS)
    power = np.minimum((expected + 1) / (variance + 1), _STRONGEST)
    return np.array([own, (own * overall) ** power]).astype(np.float32)
