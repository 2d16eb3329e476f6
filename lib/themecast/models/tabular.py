"""Models over a table of the declared features, with a row per customer and theme."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from themecast.features.aggregates import evaluate
from themecast.features.definitions import Definition
from themecast.features.histories import Histories
from themecast.models import attributes
from themecast.models.base import Card, Prediction, finished
from themecast.models.frequency import by_column

TARGETS = ("next_theme", "in_window")
_SURE = 1 - 1e-6


class Tabular(ABC):
    """A classifier for each of TARGETS. It is blind to order.

    The themes that a customer has never bought have the same aggregates, so they share one row,
    whose prediction is spread over them by popularity.
    """

    card: Card
    encoding_width = 0

    @abstractmethod
    def chances(self, target: str, rows: np.ndarray) -> np.ndarray:
        """A probability for each of `feature_rows`."""

    def encode(self, histories: Histories) -> np.ndarray:
        return np.zeros((len(histories), 0), np.float32)

    def predict(self, histories: Histories, encodings: np.ndarray | None = None) -> Prediction:
        card, seen = self.card, len(histories.themes.values)
        rows = feature_rows(card, histories)
        following, within = (self.chances(target, rows) for target in TARGETS)
        unseen = unseen_columns(card, histories)

        def spread(totals: np.ndarray, by: tuple[float, ...]) -> np.ndarray:
            shares = unseen * np.array(by)
            return shares * (totals / shares.sum(axis=1))[:, None]

        weights = by_column(card, histories, following[:seen]) + spread(
            following[seen:], card.popularity
        )
        stays_away = np.exp(by_column(card, histories, np.log1p(-within[:seen].clip(max=_SURE))))
        tries = spread(within[seen:] * unseen.sum(axis=1), card.base_rates).clip(max=_SURE)
        next_theme = weights / weights.sum(axis=1, keepdims=True)
        return finished(card, histories, next_theme, 1 - stays_away * (1 - tries))


def unseen_columns(card: Card, histories: Histories) -> np.ndarray:
    """(rows, vocabulary): where a theme may be new to the customer, as it always may in OTHER."""
    unseen = by_column(card, histories, np.ones(len(histories.themes.values))) == 0
    unseen[:, card.vocabulary.other] = True
    return unseen


def feature_rows(card: Card, histories: Histories) -> np.ndarray:
    """A float32 row for each summary, and then one for each customer's unseen themes.

    Trees cannot divide, so a count also comes as the customer's total and as its share of that.
    NaN is missing; 0 is not.
    """
    themes, n = histories.themes, len(histories)
    declared = evaluate(card.definitions, histories)
    columns = card.vocabulary.columns(histories.theme_names)[themes.values["theme"]]
    popularity = np.array(card.popularity)[columns]
    of_theme = [popularity]
    of_customer = [histories.as_of % 7, themes.lengths, np.bincount(themes.rows, popularity, n)]
    for definition in card.definitions:
        values = declared[definition.name]
        (of_theme if definition.per == "theme" else of_customer).append(values)
        if _has_share(definition):
            total = np.bincount(themes.rows, values, n)
            of_customer.append(total)
            of_theme.append(values / np.where(total > 0, total, np.nan)[themes.rows])
    shared = np.column_stack(
        [*of_customer, attributes.encode(card.attributes, histories.attributes, n)]
    )
    rows = np.full((len(columns) + n, len(of_theme) + shared.shape[1]), np.nan, np.float32)
    rows[: len(columns), : len(of_theme)] = np.stack(of_theme).T
    rows[:, len(of_theme) :] = shared.astype(np.float32)[np.append(themes.rows, np.arange(n))]
    rows[np.isinf(rows)] = np.nan
    return rows


def feature_names(card: Card) -> list[str]:
    """The columns of `feature_rows`. Those that nobody declared have a dot, so none repeats."""
    of_theme = ["theme.popularity"]
    of_customer = ["day.of_week", "customer.themes", "customer.popularity"]
    for definition in card.definitions:
        (of_theme if definition.per == "theme" else of_customer).append(definition.name)
        if _has_share(definition):
            of_customer.append(f"{definition.name}.total")
            of_theme.append(f"{definition.name}.share")
    return [*of_theme, *of_customer, *(name for a in card.attributes for name in a.columns)]


def _has_share(definition: Definition) -> bool:
    return definition.per == "theme" and definition.kind in ("count", "decayed_count")
