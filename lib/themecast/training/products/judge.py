"""Judges product models on some months, and finds which inputs they rely on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from themecast.evaluation.products import ProductMetricSums, Truth
from themecast.models.products.base import ProductCard, ProductModel
from themecast.models.products.inputs import ARTICLE_NUMBERS, ProductInputs
from themecast.models.products.panel import HoldingsPanel, PanelCases

_CASES_AT_ONCE = 20_000
_SHUFFLED_CASES = 3_000
_SHUFFLES = 3


def truth_of(panel: HoldingsPanel, cases: PanelCases) -> Truth:
    ever = np.logical_or.accumulate(panel.held, axis=1)[cases]
    ids = panel.ids.take(cases.customer).to_pylist()
    return Truth(ids, ever, panel.held[cases], panel.held[cases.following])


def acquiring(panel: HoldingsPanel, cases: PanelCases) -> PanelCases:
    """The cases in which a product was acquired."""
    return cases.take((panel.held[cases.following] & ~panel.held[cases]).any(axis=1))


def compare(
    panel: HoldingsPanel, models: Sequence[ProductModel], months: Sequence[int]
) -> list[ProductMetricSums]:
    """Each model's metric sums on the same cases."""
    cases, all_sums = panel.cases(months), [ProductMetricSums()] * len(models)
    inputs = [ProductInputs.of(model.card, panel) for model in models]
    for start in range(0, cases.size, _CASES_AT_ONCE):
        some = cases.take(slice(start, start + _CASES_AT_ONCE))
        truth = truth_of(panel, some)
        for at, model in enumerate(models):
            all_sums[at] += ProductMetricSums.judging(truth, model.predict(inputs[at], some))
    return all_sums


def importance(
    panel: HoldingsPanel, model: ProductModel, months: Sequence[int]
) -> dict[str, float]:
    """How far acquisition MRR falls when an input is shuffled among customers, largest first.

    It is the mean of three shuffles, on at most 3,000 of the cases with an acquisition.
    """
    rng, cases = np.random.default_rng(0), acquiring(panel, panel.cases(months))
    cases = cases.take(np.sort(rng.permutation(cases.size)[:_SHUFFLED_CASES]))
    truth, everyone = truth_of(panel, cases), ProductInputs.of(model.card, panel)
    inputs, own = everyone.take(cases.customer), PanelCases(np.arange(cases.size), cases.step)
    usual, falls = truth.mrr(model.predict(inputs, own)), dict[str, float]()
    for _ in range(_SHUFFLES if cases.size else 0):
        donors = everyone.take(rng.integers(len(panel), size=cases.size))
        for name, shuffled in _swapped(model.card, inputs, donors, own):
            fall = usual - truth.mrr(model.predict(shuffled, own))
            falls[name] = falls.get(name, 0) + fall / _SHUFFLES
    return dict(sorted(falls.items(), key=lambda pair: -pair[1]))


def _swapped(
    card: ProductCard, inputs: ProductInputs, donors: ProductInputs, cases: PanelCases
) -> Iterator[tuple[str, ProductInputs]]:
    """The inputs with one group at a time taken from other customers."""
    is_last = (np.arange(inputs.held.shape[1]) == cases.step[:, None])[..., None]
    # A product that is ranked must stay one that the customer lacks, so none is added last month.
    kept = inputs.held & (donors.held | ~is_last)
    yield "last month's holdings", replace(inputs, held=kept)
    yield "earlier holdings", replace(inputs, held=np.where(is_last, inputs.held, donors.held))
    if card.themes:
        yield "spending themes", replace(inputs, spending=donors.spending)
    for name, columns in _trait_columns(card):
        traits = inputs.traits.copy()
        traits[..., columns] = donors.traits[..., columns]
        yield name, replace(inputs, traits=traits)


def _trait_columns(card: ProductCard) -> Iterator[tuple[str, slice]]:
    start = 0
    for attribute in card.attributes:
        if card.name != "article":
            yield attribute.name, slice(start, start := start + attribute.width)
        elif attribute.levels:
            yield attribute.name, slice(len(ARTICLE_NUMBERS), None)
        else:
            yield attribute.name, slice(at := ARTICLE_NUMBERS.index(attribute.name), at + 1)
