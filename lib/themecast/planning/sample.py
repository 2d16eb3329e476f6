"""A weighted sample of the customers, in which small quotas and small audiences are well covered.

Half of the sample is uniform. The other half is shared equally among the campaigns, and each spends
its part on the customers whom it would reach first. A customer's weight is 1 over their chance of
being drawn, so weighted sums estimate those of everyone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from themecast import hash_random
from themecast.allocation.rules.payments import PaymentTerms
from themecast.allocation.rules.rulebook import MICROS, Rulebook
from themecast.planning.nights import Candidates, candidates

_TYPICAL_CONVERSION, _TYPICAL_PURCHASE = 0.2, 50
"""They turn a budget for rewards into messages. A poor guess adds noise, and no bias."""


@dataclass(frozen=True)
class WeightedSample:
    facts: pa.Table
    """Rows of `FACTS` without a past, in ascending order of `identity`."""
    weights: np.ndarray
    """(customers,): how many each stands for."""

    @classmethod
    def of(cls, facts: pa.Table, weights: np.ndarray | None = None) -> WeightedSample:
        order = np.argsort(facts["identity"].to_numpy())
        weights = np.ones(len(facts)) if weights is None else weights[order]
        return cls(facts.take(order).combine_chunks(), weights)

    @classmethod
    def join(cls, parts: Sequence[WeightedSample]) -> WeightedSample:
        facts = pa.concat_tables(part.facts for part in parts)
        return cls.of(facts, np.concatenate([part.weights for part in parts]))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def is_whole(self) -> bool:
        return bool((self.weights == 1).all())

    def rulebook(self, book: Rulebook, blocks: int = 1) -> Rulebook:
        """The rulebook, told how many these customers are, and how many they stand for."""
        response = replace(book.response, customers=len(self) * blocks)
        return replace(book, response=response, sample_rate=1 / self.weights.mean())

    def with_audiences(self, daily: Sequence[pa.ChunkedArray]) -> WeightedSample:
        """With each night's own `meets`, for conditions that depend on the day."""
        columns = dict(zip(self.facts.column_names, self.facts.columns, strict=True))
        columns |= {f"meets {night}": meets for night, meets in enumerate(daily)}
        return replace(self, facts=pa.table(columns))

    def facts_on(self, night: int) -> pa.Table:
        if (name := f"meets {night}") not in self.facts.column_names:
            return self.facts
        return self.facts.drop_columns("meets").append_column("meets", self.facts[name])

    def draw(self, book: Rulebook, size: int, blocks: int = 1) -> WeightedSample:
        """At most `size` of these customers.

        Args:
            book: As `undated` gives it.
            blocks: These customers are one of so many blocks of equal size.
        """
        if len(self) <= size:
            return self
        pairs, ranks = self._ranked(book, blocks)
        # A campaign goes down its ranking for a cool-down, and further as its customers convert.
        audiences = np.bincount(pairs.campaigns, self.weights[pairs.rows], len(book.campaigns))
        depths = np.minimum(2 * _depths(book), audiences * blocks)
        needs = 1 / np.maximum(ranks, depths[pairs.campaigns])
        need, owner = np.zeros(len(self)), np.full(len(self), -1)
        np.maximum.at(need, pairs.rows, needs)
        is_largest = needs == need[pairs.rows]
        owner[pairs.rows[is_largest]] = np.flatnonzero(is_largest)
        need *= self.weights
        shares = need / max(need.sum(), 1e-300) + self.weights / self.weights.sum()
        chances = _inclusion_chances(shares, size)

        # Systematic sampling along each campaign's ranking covers every stretch of it.
        order = np.argsort(owner, kind="stable")
        start = hash_random.uniform("plan", size, self.facts["identity"][0].as_py())
        steps = np.floor(np.append(0, chances[order].cumsum()) + start)
        kept = np.sort(order[np.diff(steps) > 0])
        return WeightedSample(self.facts.take(kept), self.weights[kept] / chances[kept])

    def typical_recipients(self, book: Rulebook) -> tuple[np.ndarray, np.ndarray]:
        """(campaigns,) each: the mean weight and chance of converting of its first customers."""
        pairs, ranks = self._ranked(book, 1)
        count, weights = len(book.campaigns), self.weights[pairs.rows]
        best = np.full(count, np.inf)
        np.minimum.at(best, pairs.campaigns, ranks)
        first = ranks <= np.maximum(_depths(book), best)[pairs.campaigns]
        people, total, converting = (
            np.bincount(pairs.campaigns[first], values[first], count)
            for values in (np.ones(len(ranks)), weights, weights * pairs.conversions)
        )
        mean = np.where(people > 0, total / np.maximum(people, 1), self.weights.mean())
        return mean, converting / np.maximum(total, 1)

    def _ranked(self, book: Rulebook, blocks: int) -> tuple[Candidates, np.ndarray]:
        """The pairs by campaign and falling value, and how many of everyone are worth as much."""
        found = candidates(self.facts, self.rulebook(book, blocks))
        order = np.lexsort((-found.values, found.campaigns))
        pairs = Candidates(*(column[order] for column in found))
        above = np.append(0, self.weights[pairs.rows].cumsum()) * blocks
        is_last = np.ones(len(order), bool)
        is_last[:-1] = (np.diff(pairs.campaigns) != 0) | (np.diff(pairs.values) != 0)
        last_of_equals = np.flatnonzero(is_last)[is_last.cumsum() - is_last]
        starts = np.searchsorted(pairs.campaigns, np.arange(len(book.campaigns)))
        return pairs, above[last_of_equals + 1] - above[starts[pairs.campaigns]]


def undated(book: Rulebook, days: int) -> Rulebook:
    """The rulebook in which each campaign that runs within so many days runs on the first."""
    first = book.as_of.toordinal()
    campaigns = tuple(
        campaign.model_copy(update={"start": None, "weekdays": ()})
        if (campaign.start or book.as_of).toordinal() < first + days
        else campaign
        for campaign in book.campaigns
    )
    return replace(book, campaigns=campaigns)


def typical_rewards(book: Rulebook) -> np.ndarray:
    """(offers,): roughly what a conversion is paid."""
    return np.array([PaymentTerms.of(o.reward).expected(_TYPICAL_PURCHASE) for o in book.offers])


def typical_spends(book: Rulebook) -> np.ndarray:
    """(campaigns,): a rough guess at a message's cost and reward, before any night has run."""
    spends = book.offer_costs.mean(axis=1) + _TYPICAL_CONVERSION * typical_rewards(book)
    return np.bincount(book.offer_campaign, spends) / book.offer_counts


def _depths(book: Rulebook) -> np.ndarray:
    """(campaigns,): about how many customers each can reach before the first may get it again."""
    capacities = {
        n: np.inf if c.capacity is None else c.capacity for n, c in book.conf.channels.items()
    }
    bought = book.day_budgets / (typical_spends(book) * MICROS).clip(1)
    limits: list[ArrayLike] = [
        book.quotas,
        np.where(book.priced, bought, book.affordable),
        [sum(capacities[name] for name in campaign.channels) for campaign in book.campaigns],
    ]
    return np.array(limits).min(axis=0).clip(1) * (book.cooldowns + 1)


def _inclusion_chances(shares: np.ndarray, size: int) -> np.ndarray:
    """In proportion to the shares and summing to `size`, but none above 1."""
    falling = np.sort(shares)[::-1]
    scales = (size - np.arange(size)) / falling[::-1].cumsum()[::-1][:size]
    return np.minimum(shares * scales[np.argmax(falling[:size] * scales <= 1)], 1)
