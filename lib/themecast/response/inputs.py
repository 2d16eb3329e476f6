"""The columns that the response model reads of a customer, a score and a send."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from themecast.response.traits import Trait, Traits, bumps
from themecast.response.trials import Trials

MAX_COLUMNS = 96
"""For traits. Past it, those that say least about conversions are left out."""
RECENT_MESSAGES = "messages_last_week"
RECENT_DAYS = 10
TYPICAL = -2.0
"""The log hazard of a typical score, about 0.13. Priors are stated at this score."""

_SCORE_RANGE = (1e-4, 0.98)
_KNOTS, _FIRST_KNOT = 7, -5.0

SCORE = ("one", "score", *["score (shape)"] * _KNOTS)
SEND = ("position", "drift", "pending", "clicks of who", "clicks of how", *["day"] * RECENT_DAYS)
"""Apart from the position, these describe past sends only, and are 0 for today's."""
OWN = (*SCORE, *SEND)


def log_hazard(scores: np.ndarray) -> np.ndarray:
    """The log of the constant rate at which a conversion has this chance."""
    return np.log(-np.log1p(-scores.clip(*_SCORE_RANGE).astype(np.float32)))


def in_window(scores: np.ndarray, span: np.ndarray | float) -> np.ndarray:
    """The chances within `span` times the scoring window, at a constant rate."""
    return scores if np.all(span == 1) else (1 - (1 - scores) ** span).astype(np.float32)


def score_columns(offset: np.ndarray) -> np.ndarray:
    """(len(SCORE), rows), from log hazards."""
    place = (offset - _FIRST_KNOT).clip(0, _KNOTS - 1)
    return np.vstack([np.ones_like(offset), offset - TYPICAL, bumps(place, _KNOTS)])


@dataclass(frozen=True)
class ResponseInputs:
    """After `OWN` come the traits' columns, and then the products of some `pairs` of those."""

    traits: tuple[Trait, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()

    @classmethod
    def fit(cls, trials: Trials) -> ResponseInputs:
        found = [t for name in sorted(trials.traits) if (t := Trait.fit(name, trials.traits[name]))]
        if sum(len(trait.means) for trait in found) > MAX_COLUMNS:
            found.sort(key=lambda trait: -_relevance(trait, trials))
            fits = np.cumsum([len(trait.means) for trait in found]) <= MAX_COLUMNS
            found = found[: fits.sum()]
        return cls(tuple(found))

    @classmethod
    def from_card(cls, card: dict[str, Any]) -> ResponseInputs:
        """From `dataclasses.asdict`, through JSON."""
        traits = [Trait(t["name"], *(tuple(t[n]) for n in _PARTS)) for t in card["traits"]]
        return cls(tuple(traits), tuple((one, other) for one, other in card["pairs"]))

    @cached_property
    def groups(self) -> list[str]:
        """For each of the customers' columns, the name under which it is shrunk."""
        single = [group for trait in self.traits for group in trait.groups]
        return [*single, *(f"{single[one]} × {single[other]}" for one, other in self.pairs)]

    @cached_property
    def sources(self) -> list[set[str]]:
        """For each of the customers' columns, the traits that it is made of."""
        single = [{trait.name} for trait in self.traits for _ in trait.means]
        return [*single, *(single[one] | single[other] for one, other in self.pairs)]

    def encode(self, traits: Traits, rows: int) -> np.ndarray:
        """(len(groups), rows) float32."""
        columns = np.empty((len(self.groups), rows), np.float32)
        at = 0
        for trait in self.traits:
            columns[at : at + len(trait.means)] = trait.encode(traits.get(trait.name), rows)
            at += len(trait.means)
        for product, (one, other) in zip(columns[at:], self.pairs, strict=True):
            np.multiply(columns[one], columns[other], out=product)
        return columns


_PARTS = ("levels", "knots", "means")


def _relevance(trait: Trait, trials: Trials) -> float:
    """The largest score statistic of its columns, for conversions beyond the score."""
    if trait.name == RECENT_MESSAGES:
        return np.inf
    columns = trait.encode(trials.traits[trait.name], len(trials))
    surprise = (trials["converted"] >= 0) - trials["score"]
    surprise = (surprise - surprise.mean()) * trials["sent"]
    return float(((columns @ surprise) ** 2 / (columns**2 @ surprise**2 + 1e-9)).max())
