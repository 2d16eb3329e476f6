"""What every next-theme model offers, and the card that describes one."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from themecast.errors import ThemecastError
from themecast.features.definitions import Definition, Retention
from themecast.features.histories import Histories
from themecast.models.attributes import Attribute
from themecast.models.population import SIGNALS, PopulationCounts
from themecast.models.vocabulary import Vocabulary

FORMAT = 1
"""Of a model's files. It changes whenever saved weights would mean something else."""


@dataclass(frozen=True)
class Card:
    """All that there is to know about a model, but its weights."""

    name: str
    vocabulary: Vocabulary
    window_days: int
    retention: Retention
    """How much of the past its histories kept."""
    popularity: tuple[float, ...]
    """Each theme's share of all customers' next purchases."""
    base_rates: tuple[float, ...]
    """The share of customers who spend in each theme within a window."""
    attributes: tuple[Attribute, ...] = ()
    definitions: tuple[Definition, ...] = ()
    """The declared features that it reads."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """The settings that it was fitted with."""
    figures: dict[str, float] = field(default_factory=dict)
    """What the fit found, such as its epochs and validation loss."""
    population: PopulationCounts | None = field(default=None, compare=False, repr=False)
    """What everyone bought. It has a file of its own, which the oldest models lack."""
    season: tuple[float, ...] = ()
    """The weight of each of the population's SIGNALS for the next theme, and then for the window.
    The transformer has its own."""
    levels: np.ndarray | None = field(default=None, compare=False, repr=False)
    """(2, vocabulary) factors of the next theme's weights and of the window's odds. They are set
    each night, and never saved."""

    @property
    def encoded_length(self) -> int:
        """How many of the last purchases the encoder reads."""
        return self.parameters.get("encoded_length", self.retention.length)

    def signals(self, as_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`PopulationCounts.signals` for these cutoffs; all 0 without a population."""
        if self.population:
            return self.population.signals(as_of, self.window_days)
        nothing = np.zeros((1, len(self.vocabulary), len(SIGNALS)), np.float32)
        return nothing, np.zeros(len(as_of), np.int64)

    def to_json(self) -> bytes:
        plain = asdict(replace(self, population=None, levels=None))
        del plain["population"], plain["levels"]
        plain |= {"vocabulary": self.vocabulary.names, "format": FORMAT}
        return json.dumps(plain, indent=1).encode()

    @classmethod
    def from_json(cls, text: bytes) -> Card:
        plain = card_fields(text)
        parts: dict[str, Any] = {
            "vocabulary": Vocabulary(plain["vocabulary"]),
            "retention": Retention(**plain["retention"]),
            "attributes": tuple(Attribute(**each) for each in plain["attributes"]),
            "definitions": tuple(Definition(**each) for each in plain["definitions"]),
        }
        return cls(**plain | parts)


def card_fields(text: bytes) -> dict[str, Any]:
    """The fields of any saved card, with tuples for lists."""
    plain = json.loads(text, object_hook=_with_tuples)
    if plain.pop("format", None) != FORMAT:
        raise ThemecastError("The model was saved by another version of themecast. Train it again.")
    return plain


def _with_tuples(plain: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in plain.items()}


class Prediction(NamedTuple):
    """Two float32 arrays, each (rows, vocabulary)."""

    next_theme: np.ndarray
    """The theme of a purchase on the customer's next active day. Rows sum to 1."""
    in_window: np.ndarray
    """The probability of spending in the theme within the card's `window_days`."""


class ThemeModel(Protocol):
    """Predicts from histories. A row's result never depends on the other rows."""

    card: Card

    @property
    def encoding_width(self) -> int:
        """0 for a model with nothing worth keeping from one night to the next."""
        ...

    def encode(self, histories: Histories) -> np.ndarray:
        """(rows, encoding_width) float32, from the last `retention.length` events alone."""
        ...

    def predict(self, histories: Histories, encodings: np.ndarray | None = None) -> Prediction:
        """Rows that `is_fallback` marks get the card's popularity and base rates."""
        ...

    def weights(self) -> dict[str, np.ndarray]:
        """The arrays from which, with the card, its class makes it again."""
        ...


def is_fallback(histories: Histories) -> np.ndarray:
    """Which rows are new customers, with no purchase to predict from."""
    return histories.themes.lengths == 0


def finished(
    card: Card, histories: Histories, next_theme: np.ndarray, in_window: np.ndarray
) -> Prediction:
    """A model's probabilities, with the card's season and levels, and new customers' replaced."""
    if card.season or card.levels is not None:
        signals, places = card.signals(histories.as_of)
        weights = np.reshape(card.season or np.zeros(2 * len(SIGNALS)), (2, -1))
        factors = np.exp(weights @ signals.transpose(0, 2, 1))
        factors *= 1 if card.levels is None else card.levels
        next_theme, raised = next_theme * factors[places, 0], in_window * factors[places, 1]
        next_theme /= next_theme.sum(axis=1, keepdims=True)
        in_window = raised / (1 - in_window + raised)
    prediction = Prediction(next_theme.astype(np.float32), in_window.astype(np.float32))
    new = is_fallback(histories)
    prediction.next_theme[new], prediction.in_window[new] = card.popularity, card.base_rates
    return prediction
