"""Some customers of a block, as the response model reads them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.bandits import slates
from themecast.response.inputs import in_window
from themecast.response.model import MODE, ResponsePrediction
from themecast.response.policy import ResponsePolicy, label_of
from themecast.response.sample import from_map
from themecast.response.traits import Traits

if TYPE_CHECKING:
    from themecast.allocation.rules.facts import Facts


@dataclass(frozen=True)
class Audience:
    facts: Facts
    rows: np.ndarray
    """Of the facts. They may repeat."""

    @cached_property
    def policy(self) -> ResponsePolicy:
        book = self.facts.book
        return book.response or ResponsePolicy.assumed(book.conf, book.campaigns, book.as_of)

    @property
    def everyone(self) -> int:
        """The customers of all blocks."""
        return self.policy.customers or len(self.facts)

    @cached_property
    def numbers(self) -> Traits:
        facts, first = self.facts, len(self.facts.book.conf.bandits.context)
        found = {name: pa.array(values[self.rows]) for name, values in facts.context.items()}
        for at, name in enumerate(self.policy.numbers, first):
            found[name] = (
                pc.list_element(facts.table["context"], at).combine_chunks().take(self.rows)
            )
        return found

    @cached_property
    def texts(self) -> Traits:
        attributes = self.facts.table["attributes"]
        return {name: from_map(attributes, name).take(self.rows) for name in self.policy.texts}

    @cached_property
    def encoded(self) -> np.ndarray:
        return self.policy.model.encode({**self.numbers, **self.texts}, len(self.rows))

    @cached_property
    def permitted(self) -> np.ndarray:
        """(campaigns, channels, slots) Boolean."""
        book = self.facts.book
        has_carousel = np.array([channel.carousel for channel in book.conf.channels.values()])
        return (
            slates.permitted(book.conf.bandits.slate, book.names, book.channels)
            & has_carousel[:, None]
        )

    @cached_property
    def by_slot(self) -> np.ndarray:
        """(slots, rows): what each adds to the log of the caused rate."""
        slots = slates.slots_of(self.facts.book.conf.bandits.slate)
        model = self.policy.model
        return model.slots(self.encoded, slots, model.values[MODE])[:, 0]

    @cached_property
    def _best_slots(self) -> dict[bytes, np.ndarray]:
        patterns = {row.tobytes(): row for rows in self.permitted for row in rows}
        nothing = np.zeros(len(self.rows), np.float32)
        return {
            k: self.by_slot[row].max(axis=0) if row.any() else nothing
            for k, row in patterns.items()
        }

    def best_slots(self, campaign: int) -> np.ndarray:
        """(channels, rows): the most of `by_slot` that the campaign may have."""
        return np.array([self._best_slots[row.tobytes()] for row in self.permitted[campaign]])

    @cached_property
    def _spans(self) -> np.ndarray:
        """(campaigns,): each one's window, over the scoring window."""
        book = self.facts.book
        return (
            np.array([*map(book.conf.outcomes.window, book.names)]) / book.conf.models.window_days
        )

    def predict(self, campaign: int, some: np.ndarray | slice = slice(None)) -> ResponsePrediction:
        """For some of `rows`, by their positions."""
        scores = in_window(self.facts.scores[self.rows[some], campaign], self._spans[campaign])
        return self.policy.model.predict(self.encoded[:, some], scores)

    def stated_effects(self) -> np.ndarray | None:
        """(rows, campaigns), where the settings put something in the response model's place."""
        book, learner = self.facts.book, self.policy.learner
        if learner:
            labels = [label_of(campaign) for campaign in book.campaigns]
            return learner.effects(
                labels,
                in_window(self.facts.scores[self.rows], self._spans),
                {**self.numbers, **self.texts},
            )
        return self.facts.scores[self.rows] if book.conf.uplift.allocate is False else None
