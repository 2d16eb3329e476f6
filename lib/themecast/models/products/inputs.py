"""A panel as one model reads it, and the summaries of the past that models share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from themecast.models import attributes
from themecast.models.attributes import Attribute
from themecast.models.products.base import ProductCard
from themecast.models.products.panel import HoldingsPanel, PanelCases

ARTICLE_NUMBERS, ARTICLE_SEGMENTS = ("age", "seniority", "income"), 4
_CELLS_AT_ONCE = 30_000


@dataclass(frozen=True)
class ProductInputs:
    """Every array has a row per customer, then a column per step.

    Attributes:
        held, known: As in the panel.
        traits: (customers, steps, numbers) float32: the encoded attributes.
        spending: (customers, steps, the card's themes) uint8: purchases in that month.
    """

    first: int
    held: np.ndarray
    known: np.ndarray
    traits: np.ndarray
    spending: np.ndarray

    @classmethod
    def of(cls, card: ProductCard, panel: HoldingsPanel) -> ProductInputs:
        rows = 0 if panel.attributes is None else len(panel.attributes)
        if card.name == "article":
            encoded = _article_traits(card.attributes, panel.attributes, rows)
        else:
            encoded = attributes.encode(card.attributes, panel.attributes, rows)
        traits = np.pad(encoded, [(0, 1), (0, 0)])[np.minimum(panel.attribute_rows, rows)]
        spending = _spending(card.themes, panel)
        return cls(panel.span.first, panel.held, panel.known, traits, spending)

    def take(self, customers: np.ndarray) -> ProductInputs:
        arrays = {name: values[customers] for name, values in vars(self).items() if name != "first"}
        return replace(self, **arrays)

    def parts(self, cases: PanelCases) -> Iterator[tuple[ProductInputs, PanelCases]]:
        """The cases in their order, a few at a time, each with its own customers' inputs alone."""
        _, starts = np.unique(cases.customer, return_index=True)
        edges = [*np.sort(starts)[:: max(_CELLS_AT_ONCE // self.held.shape[1], 1)], cases.size]
        for start, stop in pairwise(edges):
            customers, rows = np.unique(cases.customer[start:stop], return_inverse=True)
            yield self.take(customers), PanelCases(rows, cases.step[start:stop])

    def lagged(self, cases: PanelCases, lag: int) -> np.ndarray:
        """(cases, products): what was held `lag` months before each step; nothing before any."""
        steps = cases.step - lag
        return self.held[cases.customer, steps.clip(min=0)] & (steps >= 0)[:, None]

    def calendar(self, cases: PanelCases) -> np.ndarray:
        """(cases,): the month of the year that is predicted, from 0."""
        return (self.first + cases.step + 1) % 12


def decayed(values: np.ndarray, cases: PanelCases, half_life: float) -> np.ndarray:
    """(cases, ...): sums of (customers, steps, ...) values up to each step, halved with age."""
    sums, kept = values.astype(np.float32), np.float32(0.5 ** (1 / half_life))
    for step in range(1, cases.step.max(initial=0) + 1):
        sums[:, step] += kept * sums[:, step - 1]
    return sums[cases]


def _spending(themes: Sequence[str], panel: HoldingsPanel) -> np.ndarray:
    counts, bought = np.zeros((*panel.known.shape, len(themes)), np.uint8), panel.spending
    if not (themes and bought.names):
        return counts
    column_of = {theme: column for column, theme in enumerate(themes)}
    column = np.array([column_of.get(name, -1) for name in bought.names])[bought.theme]
    cells = tuple(part[column >= 0] for part in (bought.customer, bought.step, column))
    places, purchases = np.unique(np.ravel_multi_index(cells, counts.shape), return_counts=True)
    counts.ravel()[places] = purchases.clip(max=255)
    return counts


def describe_for_article(table: pa.Table | None) -> tuple[Attribute, ...]:
    """Age, seniority and income by their mean and spread, and the three commonest segments."""
    found = []
    for usual in attributes.describe(table):
        if usual.name == "segment":
            found.append(Attribute(usual.name, usual.levels[: ARTICLE_SEGMENTS - 1]))
        elif usual.name in ARTICLE_NUMBERS:
            values = table[usual.name].drop_null().to_numpy()  # type: ignore[index]
            found.append(Attribute(usual.name, (), float(values.mean()), float(values.std())))
    return tuple(found)


def _article_traits(
    described: Sequence[Attribute], table: pa.Table | None, rows: int
) -> np.ndarray:
    """(rows, 7): three scaled numbers, the mean where missing; then the segment, or a fourth."""
    traits = np.zeros((rows, len(ARTICLE_NUMBERS) + ARTICLE_SEGMENTS), np.float32)
    segments = traits[:, len(ARTICLE_NUMBERS) :]
    for attribute in described:
        column = table[attribute.name]  # type: ignore[index]
        if attribute.levels:
            segments[:, : len(attribute.levels)] = attribute.encode(column)
        else:
            scaled = (column.to_numpy() - attribute.centre) / attribute.scale
            traits[:, ARTICLE_NUMBERS.index(attribute.name)] = np.nan_to_num(scaled)
    segments[:, -1] = ~segments.any(axis=1)
    return traits
