"""Fits the simple rivals. Each takes the setting with the best acquisition MRR on validation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import logit

from themecast.models.products.base import ProductCard, ProductModel
from themecast.models.products.inputs import ProductInputs
from themecast.models.products.panel import HoldingsPanel, PanelCases
from themecast.models.products.rivals import Popularity, ProductFrequency, Transitions
from themecast.training.products.judge import acquiring, truth_of
from themecast.training.products.shards import MonthSplit

_RECENT_MONTHS = (1000, 12, 6, 3)
_GRIDS: dict[str, dict[str, tuple[float, ...]]] = {
    "popularity": {},
    "frequency": {"half_life": (6, 1, 2, 3, 12, 24, 1000), "prior": (3, 0.3, 1, 10, 30, 100, 1000)},
    "transitions": {"prior": (50, 5, 500), "damping": (0.5, 0, 0.25, 0.75, 1)},
}
_TUNING_CASES = 5_000


def fit_rival(card: ProductCard, sample: HoldingsPanel, split: MonthSplit) -> ProductModel:
    """Tune on the validation months, and then count again with those months included."""
    cases = acquiring(sample, sample.cases(split.validation))
    cases = cases.take(np.sort(np.random.default_rng(0).permutation(cases.size)[:_TUNING_CASES]))
    truth, inputs = truth_of(sample, cases), ProductInputs.of(card, sample).take(cases.customer)
    own = PanelCases(np.arange(cases.size), cases.step)
    tuned = max(
        _variants(card, sample, split.training),
        key=lambda model: truth.mrr(model.predict(inputs, own)),
    ).card.parameters
    months = (*split.training, *split.validation)[-tuned["recent_months"] :]
    return _model(*_counted(card, sample, months), tuned)


def rates(
    panel: HoldingsPanel, months: Sequence[int]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each product's monthly rate of being acquired, and of being kept. Never 0 or 1."""
    cases = panel.cases(months)
    before, after = panel.held[cases], panel.held[cases.following]
    acquire, keep = (
        ((among & after).sum(axis=0) + 0.5) / (among.sum(axis=0) + 1) for among in (~before, before)
    )
    return tuple(acquire.tolist()), tuple(keep.tolist())


def _variants(
    card: ProductCard, sample: HoldingsPanel, months: Sequence[int]
) -> Iterator[ProductModel]:
    grid = _GRIDS[card.name]
    for recent in _RECENT_MONTHS:
        counted = _counted(card, sample, months[-recent:])
        for values in product(*grid.values()):
            yield _model(*counted, dict(zip(grid, values, strict=True), recent_months=recent))


def _counted(
    card: ProductCard, sample: HoldingsPanel, months: Sequence[int]
) -> tuple[ProductCard, np.ndarray]:
    """The card with these months' rates, and (2, 2, products, products) counts.

    Those are, among each product's holders, the moves and then the chances to acquire and to keep
    each other product.
    """
    acquire, keep = rates(sample, months)
    card, cases = replace(card, acquire_rates=acquire, keep_rates=keep), sample.cases(months)
    if card.name != "transitions":
        return card, np.zeros(0)
    before, after = sample.held[cases], sample.held[cases.following]
    holders = before.T.astype(np.float32)
    counts = [[holders @ (among & to) for among in (~before, before)] for to in (after, True)]
    return card, np.array(counts)


def _model(card: ProductCard, counts: np.ndarray, tuned: dict[str, float]) -> ProductModel:
    card = replace(card, parameters=card.parameters | tuned)
    if card.name != "transitions":
        return (ProductFrequency if card.name == "frequency" else Popularity)(card, {})
    usual, (moves, chances) = np.array([[card.acquire_rates], [card.keep_rates]]), counts
    smoothed = (moves + tuned["prior"] * usual) / (chances + tuned["prior"])
    return Transitions(card, {"shifts": logit(smoothed) - logit(usual)})
