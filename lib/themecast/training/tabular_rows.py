"""The labelled rows that models over the table of features learn from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from themecast.errors import ThemecastError
from themecast.features.ragged import pack
from themecast.models.base import Card
from themecast.models.tabular import feature_rows, unseen_columns
from themecast.training.examples import Cutoffs
from themecast.training.labels import Labels

_EXAMPLES_AT_ONCE = 4096


class TabularRows(NamedTuple):
    """The features, and each target's label and weight: (rows, TARGETS)."""

    features: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


def rows_of(
    card: Card, drawn: Iterable[tuple[Labels, Cutoffs, np.random.Generator]], wanted: float
) -> Iterator[TabularRows]:
    """About so many rows of the examples that `Examples.draw` gives, a part at a time."""
    for labels, cutoffs, rng in drawn:
        order = rng.permutation(len(cutoffs.as_of))
        for start in range(0, len(order), _EXAMPLES_AT_ONCE):
            rows = _labelled(card, labels, cutoffs.take(np.sort(order[start:][:_EXAMPLES_AT_ONCE])))
            yield rows
            wanted -= len(rows.labels)
            if wanted <= 0:
                return


def joined(parts: Iterable[TabularRows], purpose: str) -> TabularRows:
    """All parts as one. There must be some to `purpose` on: train or validate."""
    if not (parts := list(parts)):
        raise ThemecastError(
            f"Too little data: there is no example to {purpose} on. Load more history, or use a "
            "later day."
        )
    return TabularRows(*map(np.concatenate, zip(*parts, strict=True)))


def _labelled(card: Card, labels: Labels, cutoffs: Cutoffs) -> TabularRows:
    """In the window, the row of unseen themes weighs as much as a row for each would."""
    histories = labels.timeline.at(cutoffs.customers, cutoffs.as_of)
    outcomes = labels.at(cutoffs.customers, cutoffs.as_of)
    themes, n = histories.themes, len(histories)
    seen, bought = (
        pack(themes.rows, themes.values["theme"]),
        pack(outcomes.rows, outcomes.events["theme"]),
    )
    place = np.searchsorted(seen, bought)
    place = np.where(np.append(seen, -1)[place] == bought, place, len(seen) + outcomes.rows)
    size = len(seen) + n
    following = np.bincount(place, outcomes.shares, size)
    within = np.bincount(place[np.unique(bought, return_index=True)[1]], minlength=size).astype(
        float
    )
    stands_for = np.append(np.ones(len(seen)), unseen_columns(card, histories).sum(axis=1))
    example = np.append(themes.rows, np.arange(n))
    is_active = np.bincount(outcomes.rows, minlength=n) > 0
    return TabularRows(
        feature_rows(card, histories),
        np.column_stack([following, within / stands_for]).clip(max=1),
        np.column_stack([is_active[example], cutoffs.weights[example] * stands_for]),
    )
