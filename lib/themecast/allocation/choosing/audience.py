"""Some customers of a block, as the response model reads them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.bandits import slates
from themecast.response.inputs import in_window
from themecast.response.model import MODE, ResponsePrediction
from themecast.response.policy import ResponsePolicy
from themecast.response.sample import from_map
from themecast.response.traits import Traits
from themecast.subjects.scores import Rows

if TYPE_CHECKING:
    from themecast.allocation.rules.facts import Facts


@dataclass(frozen=True)
class Audience:
    facts: Facts
    rows: np.ndarray
    """Of the facts. They may repeat."""
    _best_slots: dict[bytes, np.ndarray] = field(default_factory=dict, init=False)

    @cached_property
    def policy(self) -> ResponsePolicy:
        book = self.facts.book
        return book.response or ResponsePolicy.assumed(book.conf, book.campaigns, book.as_of)

    @cached_property
    def tempered(self) -> np.ndarray:
        return self.policy.model.tempered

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

    def best_slots(self, campaign: int, some: Rows = slice(None)) -> np.ndarray:
        """(channels, some rows): the most of `by_slot` that the campaign may have."""
        for slots in self.permitted[campaign]:
            if (pattern := slots.tobytes()) not in self._best_slots:
                nothing = np.zeros(len(self.rows), np.float32)
                self._best_slots[pattern] = self.by_slot[slots].max(0) if slots.any() else nothing
        return np.array([self._best_slots[s.tobytes()][some] for s in self.permitted[campaign]])

    def scores(self, campaign: int, some: Rows) -> np.ndarray:
        """The chances of converting within the campaign's own window."""
        conf, name = self.facts.book.conf, self.facts.book.names[campaign]
        span = conf.outcomes.window(name) / conf.models.window_days
        return in_window(self.facts.scores_of(campaign, self.rows[some]), span)

    def predict(self, campaign: int, some: Rows = slice(None)) -> ResponsePrediction:
        """For some of `rows`, by their positions."""
        encoded = self.encoded[:, some] if isinstance(some, slice) else self.encoded.take(some, 1)
        return self.policy.model.predict(encoded, self.scores(campaign, some))

    def stated_effects(self, campaign: int, some: Rows) -> np.ndarray | None:
        """(some rows,), where the settings put something in the response model's place."""
        book, learner = self.facts.book, self.policy.learner
        if learner:
            label, places = book.labels[campaign], np.arange(len(self.rows))[some]
            traits = {
                n: column.take(places) for n, column in {**self.numbers, **self.texts}.items()
            }
            return learner.effects([label], self.scores(campaign, some)[:, None], traits)[:, 0]
        if book.conf.uplift.allocate is False:
            return self.facts.scores_of(campaign, self.rows[some])
        return None
