"""The simplest honest model: a customer buys what they have lately bought."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from themecast.features.definitions import MODEL_HALF_LIVES
from themecast.features.histories import Histories
from themecast.features.summary import fading
from themecast.models.base import Card, Prediction, finished

_FLOOR = 0.05


class Frequency:
    """Decayed counts of each theme, smoothed toward its popularity.

    `blend` weighs the counts of each half-life, and last the popularity. `window` is a logistic
    regression on the theme's share and on how active the customer is.
    """

    encoding_width = 0

    def __init__(self, card: Card, weights: Mapping[str, np.ndarray]) -> None:
        self.card, self.blend, self.window = card, weights["blend"], weights["window"]

    def encode(self, histories: Histories) -> np.ndarray:
        return np.zeros((len(histories), 0), np.float32)

    def predict(self, histories: Histories, encodings: np.ndarray | None = None) -> Prediction:
        counts = decayed_counts(histories)
        shares = self.shares(histories, counts)
        logits = (
            self.window[0] * np.log(shares)
            + activity(histories, counts).dot(self.window[1:])[:, None]
        )
        return finished(self.card, histories, shares, 1 / (1 + np.exp(-logits)))

    def shares(self, histories: Histories, counts: np.ndarray) -> np.ndarray:
        """(rows, vocabulary), from `decayed_counts`."""
        seen = by_column(self.card, histories, counts.dot(self.blend[:-1]))
        smoothed = seen + self.blend[-1] * np.array(self.card.popularity)
        return smoothed / smoothed.sum(axis=1, keepdims=True)

    def weights(self) -> dict[str, np.ndarray]:
        return {"blend": self.blend, "window": self.window}


def decayed_counts(histories: Histories) -> np.ndarray:
    """(summaries, half-lives) as they stand at each row's cutoff."""
    themes = histories.themes
    ages = histories.as_of[themes.rows] - themes.values["last_day"]
    faded = np.stack([fading(half_life)[ages] for half_life in MODEL_HALF_LIVES], axis=1)
    return themes.values["decayed"][:, : len(MODEL_HALF_LIVES)] * faded


def activity(histories: Histories, counts: np.ndarray) -> np.ndarray:
    """(rows, half-lives + 1): the log of the customer's decayed counts in all themes, and 1."""
    totals = [np.bincount(histories.themes.rows, each, len(histories)) for each in counts.T]
    return np.column_stack([*np.log(np.add(totals, _FLOOR)), np.ones(len(histories))])


def by_column(card: Card, histories: Histories, values: np.ndarray) -> np.ndarray:
    """(rows, vocabulary) sums of a value for each summary."""
    themes, width = histories.themes, len(card.vocabulary)
    cells = (
        themes.rows * width + card.vocabulary.columns(histories.theme_names)[themes.values["theme"]]
    )
    return np.bincount(cells, values, len(histories) * width).astype(np.float64).reshape(-1, width)
