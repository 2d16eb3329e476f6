"""Plays the nights in turn, each with the messages, conversions and spend of those before it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast import hash_random
from themecast.allocation.rules.past import PAST, with_past
from themecast.allocation.rules.rulebook import Rulebook
from themecast.config.campaigns import Campaign
from themecast.config.spend_shares import SpendShare
from themecast.ingest.text import key
from themecast.planning import nights
from themecast.planning.limits import ScaledLimits
from themecast.planning.nights import SampleMessages
from themecast.planning.sample import WeightedSample, undated
from themecast.response.policy import label_of

MESSAGES, COST, REWARDS, GROSS = range(4)
"""The figures that add up. `GROSS` is incremental value before cost and rewards."""


@dataclass(frozen=True)
class Scenario:
    """What a forecast starts from."""

    book: Rulebook
    """Of the first day, with the response model and what was spent before it."""
    days: int
    sample: WeightedSample
    past: pa.Table
    """The sample's rows of `PAST`, as of the first day."""

    @property
    def dates(self) -> list[date]:
        return [self.book.as_of + timedelta(night) for night in range(self.days)]

    def sending_days(self) -> np.ndarray:
        """(days, campaigns) Boolean: within its dates, and on one of its weekdays."""
        return np.array(
            [
                [c.runs_on(day) and c.allows_weekday(day.weekday()) for c in self.book.campaigns]
                for day in self.dates
            ]
        )

    def with_campaigns(self, campaigns: Iterable[Campaign]) -> Scenario:
        return replace(self, book=replace(self.book, campaigns=tuple(campaigns)))

    def with_values_times(self, factors: Iterable[float]) -> Scenario:
        """With what each campaign's conversions earn multiplied by its factor."""

        def times(campaign: Campaign, factor: float) -> Campaign:
            value, by = campaign.value or Decimal(0), Decimal(f"{max(factor, 1e-9):.9f}")
            if isinstance(value, SpendShare):
                share = SpendShare(value.share * by, value.ceiling and value.ceiling * by)
                return campaign.model_copy(update={"value": share})
            return campaign.model_copy(update={"value": value * by})

        return self.with_campaigns(map(times, self.book.campaigns, factors))

    def thinned(self, size: int) -> Scenario:
        return replace(self, sample=self.sample.draw(undated(self.book, self.days), size))


@dataclass(frozen=True)
class Rollout:
    """The sample's messages of all days."""

    messages: SampleMessages
    days: np.ndarray
    """(messages,): 0 is the first."""
    weights: np.ndarray
    """(messages,): how many each stands for."""
    figures: np.ndarray
    """(4, messages), unweighted: see `MESSAGES`."""
    is_full: np.ndarray
    """(days, campaigns + channels) Boolean: it used up its limit."""
    short_of_money: np.ndarray
    """(days, campaigns) Boolean, as is the next."""
    paused: np.ndarray

    def totals(self, some: np.ndarray | bool = True) -> np.ndarray:
        """(4, campaigns), over all days."""
        campaigns, count = self.messages.campaigns, self.paused.shape[1]
        weights = self.weights * some
        return np.array([np.bincount(campaigns, weights * each, count) for each in self.figures])


def roll_out(scenario: Scenario) -> Rollout:
    first, sample = scenario.book, scenario.sample
    mean_weights, chances = sample.typical_recipients(undated(first, scenario.days))
    limits, past = ScaledLimits(sample, first, mean_weights), SamplePast(scenario, chances)
    book, played = first, []
    for night, day in enumerate(scenario.dates):
        book = replace(book, as_of=day)
        scaled = limits.for_sample(book)
        decided = nights.decide(past.facts(night), scaled)
        weights, is_full = limits.weigh(book, scaled, decided)
        # The sample gets a budget that buys a number of messages as a quota.
        by_budget = is_full[: len(book.campaigns)] & ~book.priced & (book.affordable < book.quotas)
        decided = decided._replace(short_of_money=decided.short_of_money | by_budget)
        played.append((decided, weights, is_full))
        past.add(night, decided.messages)
        book = _after(book, decided.messages, weights)

    decisions, weights, is_full = zip(*played, strict=True)
    messages = SampleMessages.join([decided.messages for decided in decisions])
    gross = messages.values + messages.costs + messages.rewards
    return Rollout(
        messages,
        np.repeat(np.arange(scenario.days), list(map(len, weights))),
        np.concatenate(weights),
        np.array([np.ones(len(messages)), messages.costs, messages.rewards, gross]),
        np.array(is_full),
        np.array([decided.short_of_money for decided in decisions]),
        np.array([decided.paused for decided in decisions]),
    )


def _after(book: Rulebook, messages: SampleMessages, weights: np.ndarray) -> Rulebook:
    """With these messages charged to their budgets, and counted among their campaigns' sends."""
    spends, sends = (
        np.bincount(messages.campaigns, weights * each, len(book.campaigns))
        for each in (messages.costs + messages.rewards, 1)
    )
    spent, tried = dict(book.spent), Counter(book.response.model.tried)
    for at in np.flatnonzero(sends).tolist():
        campaign = book.campaigns[at]
        spent[campaign.name] = spent.get(campaign.name, 0) + Decimal(f"{spends[at]:.6f}")
        tried[label_of(campaign)] += round(sends[at])
    model = replace(book.response.model, tried=tried)
    return replace(book, spent=spent, response=replace(book.response, model=model))


class SamplePast:
    """The sample's messages and conversions: the real ones, and then the forecast's.

    Conversions are drawn at the response model's chance, evenly over the campaign's window.
    """

    def __init__(self, scenario: Scenario, chances: np.ndarray) -> None:
        """`chances` is (campaigns,): that of converting, for the real messages still pending."""
        book, past = scenario.book, scenario.past.select(PAST.names).cast(PAST)
        self._book, self._sample = book, scenario.sample
        self._identities = scenario.sample.facts["identity"].combine_chunks()
        self._windows = np.array([book.conf.outcomes.window(name) for name in book.names])
        self._closes = np.array(
            [c.stop_after_conversion and _is_seen(c, book) for c in book.campaigns]
        )
        self._keys = book.name_keys
        past = past.filter(pc.is_in(past["identity"], self._identities))
        self._sent = past.filter(past["days"].is_valid())
        self._converted = past.filter(past["days"].is_null())
        self._known_from = np.zeros(len(self._converted), int)

        names = self._sent["campaign"].combine_chunks().dictionary_encode()
        positions = [book.positions.get(key(name), -1) for name in names.dictionary.to_pylist()]
        campaigns = np.array(positions, int)[names.indices.to_numpy()]
        identities, days = (self._sent[n].to_numpy()[campaigns >= 0] for n in ("identity", "days"))
        campaigns = campaigns[campaigns >= 0]
        self._convert(identities, campaigns, days, chances[campaigns], today=0)

    def facts(self, night: int) -> pa.Table:
        """The sample's rows of `FACTS` on that night. Nights must come in order."""
        self._sent = self._sent.filter(pc.field("days") >= night - self._book.reach)
        days = pc.subtract(self._sent["days"], pa.scalar(night, pa.int32()))
        sent = self._sent.set_column(PAST.get_field_index("days"), "days", days)
        converted = self._converted.filter(self._known_from <= night)
        return with_past(self._sample.facts_on(night), pa.concat_tables([sent, converted]))

    def add(self, night: int, messages: SampleMessages) -> None:
        identities = self._identities.to_numpy()[messages.rows]
        days = np.full(len(messages), night)
        channels = pa.array(self._book.channels).take(messages.channels)
        rows = self._rows(identities, messages.campaigns, channels, days)
        self._sent = pa.concat_tables([self._sent, rows])
        self._convert(identities, messages.campaigns, days, messages.conversions, today=night)

    def _convert(
        self,
        identities: np.ndarray,
        campaigns: np.ndarray,
        days: np.ndarray,
        chances: np.ndarray,
        today: int,
    ) -> None:
        """Draw which messages close their campaign. What was known by today is on record."""
        luck = hash_random.uniform("converts", days, self._keys[campaigns], identities)
        with np.errstate(divide="ignore"):
            waits = np.log1p(-luck) / np.log1p(-chances.clip(1e-12, 1).astype(float))
        known_from = days + 1 + np.round(np.minimum(waits, 1) * self._windows[campaigns])
        closing = (waits < 1) & (known_from > today) & self._closes[campaigns]
        nothing = pa.nulls(closing.sum())
        rows = self._rows(identities[closing], campaigns[closing], nothing, nothing)
        self._converted = pa.concat_tables([self._converted, rows])
        self._known_from = np.append(self._known_from, known_from[closing])

    def _rows(
        self, identities: np.ndarray, campaigns: np.ndarray, channels: pa.Array, days: object
    ) -> pa.Table:
        names = pa.array(self._book.names).take(campaigns)
        return pa.table([identities, names, channels, days], PAST.names).cast(PAST)


def _is_seen(campaign: Campaign, book: Rulebook) -> bool:
    """Whether anything tells the nights of its conversions."""
    outcomes = book.conf.outcomes
    return outcomes.is_reported or (campaign.about.converts_by_card and outcomes.from_transactions)
