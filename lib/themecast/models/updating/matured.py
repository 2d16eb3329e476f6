"""The model's predictions for the windows that have just ended, beside what was bought in them.

They are made again from tonight's histories, so they are the present champion's own, and need no
earlier night.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from themecast import hash_random
from themecast.features.events import MILLS, days_of
from themecast.features.histories import Histories
from themecast.models.base import Card, ThemeModel, is_fallback
from themecast.models.updating.rewind import rewound
from themecast.models.updating.spend import SpendModel

WEEKS = 5
"""The windows end on the cutoff's eve, and each week before it."""
_DAYS_KEPT_BEFORE = 7
_LEAST_POSTED = 0.95
"""Of a window's purchases, for its amounts to be learnt from."""
_CELLS = 400_000


class MaturedWindows(NamedTuple):
    """Those of any parts of the customers add up."""

    sums: np.ndarray
    """(3, WEEKS, vocabulary), the latest first: buyers, expected buyers, and their variance."""
    spends: list[tuple[np.ndarray, np.ndarray, np.ndarray]]
    """What `SpendModel.fitted` takes, in parts."""

    @classmethod
    def none(cls, card: Card) -> MaturedWindows:
        return cls(np.zeros((3, WEEKS, len(card.vocabulary))), [])

    @classmethod
    def of(cls, model: ThemeModel, spend: SpendModel, histories: Histories) -> MaturedWindows:
        """From histories at one cutoff."""
        windows, step = cls.none(model.card), max(1, _CELLS // len(model.card.vocabulary))
        for start in range(0, len(histories), step):
            part = histories.take(slice(start, start + step))
            for week, cutoff in enumerate(cutoffs(model.card, int(part.as_of[0]))):
                if cutoff - _DAYS_KEPT_BEFORE >= part.as_of[0] - part.retention.days:
                    windows._add_window(model, spend, part, week, cutoff)
        return windows

    def __add__(self, other: MaturedWindows) -> MaturedWindows:  # type: ignore[override]
        return MaturedWindows(self.sums + other.sums, self.spends + other.spends)

    def _add_window(
        self, model: ThemeModel, spend: SpendModel, tonight: Histories, week: int, cutoff: int
    ) -> None:
        card, as_of, events = model.card, int(tonight.as_of[0]), tonight.events
        width, days = len(card.vocabulary), days_of(events.values)
        columns = card.vocabulary.columns(tonight.theme_names)[events.values["theme"]]
        then = rewound(tonight, cutoff, _unknown_then(card, events.values, columns, cutoff, as_of))
        known = np.flatnonzero(~is_fallback(then))
        if not len(known):
            return
        then, inside = then.take(known), (days >= cutoff) & (days < cutoff + card.window_days)
        cells, size = (events.rows * width + columns)[inside], len(tonight) * width
        bought, spent = (
            np.bincount(cells, each, size).reshape(-1, width)[known]
            for each in (None, events.values["mills"][inside] / MILLS)
        )
        chances, posted = model.predict(then).in_window, _posted_share(card, cutoff, as_of)
        # The chance of a purchase that has been posted by now, were purchases Poisson.
        seen = -np.expm1(np.log1p(-chances.clip(max=1 - 1e-6)) * posted.astype(np.float32))
        for total, values in zip(self.sums, (bought > 0, seen, seen * (1 - seen)), strict=True):
            total[week] += values.sum(axis=0, dtype=np.float64)
        at = np.nonzero(bought * (posted >= _LEAST_POSTED))
        terms = spend.terms(card, then, at[0], at[1], chances[at]).astype(np.float32)
        self.spends.append((terms, at[1], spent[at]))


def cutoffs(card: Card, as_of: int) -> range:
    """The first days of the windows, the latest first."""
    latest = as_of - card.window_days
    return range(latest, latest - 7 * WEEKS, -7)


def _posted_share(card: Card, cutoff: int, as_of: int) -> np.ndarray:
    """(vocabulary,) the share of a window's purchases that is known at `as_of`."""
    if not card.population:
        return np.ones(len(card.vocabulary))
    days = np.arange(cutoff, cutoff + card.window_days)
    weights = card.population.weekday_shares(as_of)[days % 7]
    return weights @ card.population.posted_by(as_of, days) / weights.sum()


def _unknown_then(
    card: Card, events: np.ndarray, columns: np.ndarray, cutoff: int, as_of: int
) -> np.ndarray:
    """The later purchases, and as many earlier ones as had yet to be posted at the cutoff.

    Histories do not say when a row was posted, so a hash of its content picks those.
    """
    days = days_of(events)
    unknown = days >= cutoff
    if card.population and (posted := card.population.posted).min() < 1:
        at = np.flatnonzero(~unknown & (days >= cutoff - len(posted)))
        then, now = (
            posted[np.minimum(day - 1 - days[at], len(posted) - 1), columns[at]]
            for day in (cutoff, as_of)
        )
        draws = hash_random.uniform(*(events[name][at] for name in ("time", "merchant", "mills")))
        unknown[at] = draws * now > then
    return unknown
