"""One night on the sample. Every call that a forecast makes into `allocation` is here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from themecast.allocation.choosing.audience import Audience
from themecast.allocation.night import Night, plan_night
from themecast.allocation.records import record
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.rulebook import MICROS, Rulebook
from themecast.allocation.rules.screening import Screening, screen
from themecast.allocation.sending import choose_sends
from themecast.allocation.solver.problem import InMemory
from themecast.response.model import added
from themecast.response.policy import arms_of, label_of


class Candidates(NamedTuple):
    """(pairs,) each: the customers and campaigns that no rule keeps apart."""

    rows: np.ndarray
    campaigns: np.ndarray
    values: np.ndarray
    conversions: np.ndarray
    """The chance of converting after the message."""


@dataclass(frozen=True)
class SampleMessages:
    """(messages,) each."""

    rows: np.ndarray
    campaigns: np.ndarray
    offers: np.ndarray
    """Among the rulebook's `offers`."""
    channels: np.ndarray
    windows: np.ndarray
    conversions: np.ndarray
    """The chance of converting after the message."""
    uplifts: np.ndarray
    """How much of that chance the message adds."""
    values: np.ndarray
    """Expected, after the cost and the reward."""
    costs: np.ndarray
    rewards: np.ndarray
    explored: np.ndarray
    on_trial: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[SampleMessages]) -> SampleMessages:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, some: np.ndarray) -> SampleMessages:
        return SampleMessages(*(column[some] for column in vars(self).values()))


class SampleNight(NamedTuple):
    messages: SampleMessages
    paused: np.ndarray
    """(campaigns,) Boolean, as is the next."""
    short_of_money: np.ndarray


def candidates(table: pa.Table, book: Rulebook) -> Candidates:
    """For rows of `FACTS` in ascending order of `identity`, as everywhere in this module."""
    facts = Facts(table, book)
    screening = screen(facts, 0)
    pairs, best, is_open = facts.pairs, screening.best, screening.reasons == 0
    values = np.where(book.mandatory[pairs.campaigns], facts.scores, best.worths)
    chances = screening.chances.base + best.uplifts
    columns = _rows_in(table, facts)[pairs.rows], pairs.campaigns.astype(int), values, chances
    return Candidates(*(column[is_open] for column in columns))


def decide(table: pa.Table, book: Rulebook) -> SampleNight:
    """The night as `decide` plans it, without the rows of its tables."""
    facts, screening, night = _planned(table, book)
    choice = night.choose(screening.block)
    sends = choose_sends(facts, screening, choice.chosen, night)
    drawn = sends.drawn
    messages = SampleMessages(
        rows=_rows_in(table, facts)[sends.rows],
        campaigns=sends.campaigns,
        offers=drawn.offer,
        channels=drawn.channel,
        windows=drawn.window,
        conversions=(drawn.base + drawn.added).clip(0, 1),
        uplifts=drawn.added,
        values=sends.values,
        costs=book.offer_costs[drawn.offer, drawn.channel],
        rewards=sends.rewards / MICROS,
        explored=choice.drawn[sends.entries],
        on_trial=screening.on_trial[sends.entries],
    )
    return SampleNight(messages, night.shortfalls > 0, night.short_of_money)


def reasons(table: pa.Table, book: Rulebook) -> np.ndarray:
    """(campaigns, reasons): how many customers each rule stops."""
    return record(*_planned(table, book), "").totals.reasons


def posterior_effects(
    table: pa.Table, book: Rulebook, messages: SampleMessages, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(draws, campaigns) sums over these messages, at the model's (draws, parameters) values.

    The first is of the chance that they add, and the second of the chance of converting.
    """
    facts = Facts(table, book)
    audience = Audience(facts, np.argsort(_rows_in(table, facts))[messages.rows])
    uplifts, conversions = np.zeros((2, len(values), len(book.campaigns)))
    offers = messages.offers - book.first_offers[messages.campaigns]
    arms = (offers * len(book.channels) + messages.channels) * len(book.conf.send_windows)
    arms += messages.windows
    for at in np.unique(messages.campaigns).tolist():
        campaign, its = book.campaigns[at], np.flatnonzero(messages.campaigns == at)
        found = audience.predict(at, its)
        lifts = found.lift(arms_of(campaign, book.conf), values)[arms[its], :, np.arange(len(its))]
        unconverted = found.unconverted(label_of(campaign), values)
        uplifts[:, at] = added(unconverted, lifts.T).sum(axis=1)
        conversions[:, at] = (1 - unconverted[0]).sum(axis=1) + uplifts[:, at]
    return uplifts, conversions


def _planned(table: pa.Table, book: Rulebook) -> tuple[Facts, Screening, Night]:
    facts = Facts(table, book)
    screening = screen(facts, 0)
    night = plan_night(InMemory([screening.block]), book, with_priority_order=False)
    return facts, screening, night


def _rows_in(table: pa.Table, facts: Facts) -> np.ndarray:
    """`Facts` shuffles its rows each day. This is where each of them lies in the table."""
    return np.searchsorted(table["identity"].to_numpy(), facts.table["identity"].to_numpy())
