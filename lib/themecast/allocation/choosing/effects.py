"""What each offer and channel would add for each customer, which allocation turns into value."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from themecast import hash_random
from themecast.allocation.choosing.audience import Audience
from themecast.allocation.choosing.net import net_values
from themecast.response.model import DRAWN, MODE, added
from themecast.subjects.scores import Rows

if TYPE_CHECKING:
    from themecast.allocation.rules.facts import Facts

_TRIAL_CUSTOMERS, _TRIAL_SHARE = 100, 0.01
"""Each day this many of an audience, or this share if it is more, may get a message on trial."""
_FIRST_SENDS, _FIRST_HOPE = 300, 0.5
"""Until a campaign has this many sends, a trial hopes to persuade this share of the rest."""
_HOPE = 0.9
"""After that, it hopes for this quantile of the posterior."""
_WEEK = 7


@dataclass(frozen=True)
class Chances:
    """What the response model expects for `Facts.pairs`, with and without a message."""

    base: np.ndarray
    """(pairs,): the chance of converting without a message."""
    added: dict[int, np.ndarray]
    """By campaign, (offers, channels, its pairs): at the best open send window and slot. It may be
    negative."""
    on_trial: dict[int, np.ndarray]
    """Like `added`, Boolean: it may well pay, so it may be sent though it is not expected to."""
    tolls: np.ndarray | None
    """(pairs,): the value that a message takes from the week's other messages, if any."""


def chances(facts: Facts) -> Chances:
    book, audience = facts.book, Audience(facts, np.arange(len(facts)))
    model, is_stated = audience.policy.model, False
    result = Chances(np.zeros(len(facts.pairs), np.float32), {}, {}, None)
    closed = np.where(facts.days.windows.T, np.float32(0), np.float32(-np.inf))
    # Each customer's place among all customers, in the day's random order.
    everyone = audience.everyone / book.sample_rate
    places = hash_random.uniform("trial", facts.keys) * everyone
    for at, its, rows in facts.pairs.by_campaign():
        found = audience.predict(at, rows)
        label, is_scored = book.labels[at], facts.scores[its] > 0
        unconverted = found.unconverted(label, model.values[MODE])[:, 0]
        base = (1 - unconverted[0]) * (is_scored & (book.conf.uplift.allocate is not False))
        result.base[its], shape = base, (book.offer_counts[at], len(book.channels))
        if (stated := audience.stated_effects(at, rows)) is not None:
            result.added[at], is_stated = np.broadcast_to(stated, (*shape, len(base))), True
            continue
        lift = found.lift(book.cells[at], model.values[MODE])
        lift = (lift.reshape(*shape, len(closed), len(base)) + closed[:, rows]).max(axis=2)
        lift += audience.best_slots(at, rows)
        result.added[at] = effects = added(unconverted, lift) * is_scored

        is_new = model.tried.get(label, 0) < _FIRST_SENDS
        size = max(_TRIAL_CUSTOMERS / _share_of(facts, at), _TRIAL_SHARE * everyone)
        size = min(size, _FIRST_SENDS / _share_of(facts, at)) if is_new else size
        some = np.flatnonzero(is_scored & (places[rows] < size))
        values = _values(facts, at, facts.pairs.rows[its][some], base[some], effects[:, :, some])
        if (some := some[(values <= 0).any(axis=(0, 1))]).size:
            tried = facts.pairs.rows[its][some]
            hopes = _hopes(audience, at, tried, lift[:, :, some])
            hopes = np.maximum(hopes, is_new * _FIRST_HOPE * (1 - base[some]))
            result.on_trial[at] = np.zeros(effects.shape, bool)
            result.on_trial[at][:, :, some] = _values(facts, at, tried, base[some], hopes) > 0
    return result if is_stated else replace(result, tolls=_tolls(audience, result))


def _share_of(facts: Facts, at: int) -> float:
    """The share of the customers who are in a campaign's audience."""
    return float(facts.pairs.sizes[at] / len(facts))


def _tolls(audience: Audience, expected: Chances) -> np.ndarray | None:
    """(pairs,): the measured fatigue, times what the customer's other messages will earn.

    A campaign is expected to reach its best customers once in each cool-down, as far as its quota
    goes. So a cheap message is kept from those whom a valuable one is about to persuade.
    """
    facts, book, pairs = audience.facts, audience.facts.book, audience.facts.pairs
    if not (fatigue := audience.policy.model.fatigue()):
        return None
    is_open, coming = ~facts.listed("suppressed"), np.zeros_like(expected.base)
    for at, its, rows in pairs.by_campaign(~book.mandatory):
        values = _values(facts, at, rows, expected.base[its], expected.added[at]).max(axis=0)
        values = (values * facts.consent[:, rows])[book.campaign_channels[at]].max(axis=0)
        values, period = values.clip(0) * is_open[its], book.cooldowns[at] + 1
        limit = min(book.quotas[at], book.affordable[at])
        reached = limit / (audience.everyone * _share_of(facts, at)) * period
        is_reached = values > np.quantile(values, 1 - reached) if reached < 1 else True
        coming[its] = values * is_reached * min(_WEEK / period, 1)
    counts, totals = (np.bincount(pairs.rows, part, len(facts)) for part in (coming > 0, coming))
    # Past the weekly cap, a customer cannot get them all.
    room = np.minimum(book.conf.caps.per_week / np.maximum(counts, 1), 1)
    return (fatigue * room[pairs.rows] * (totals[pairs.rows] - coming)).astype(np.float32)


def _hopes(audience: Audience, at: int, rows: np.ndarray, lift: np.ndarray) -> np.ndarray:
    """(offers, channels, rows): what a campaign's message may well add for the day's trial.

    Without a trial, a campaign that is wrongly thought to lose money would never learn otherwise.
    """
    book, model = audience.facts.book, audience.policy.model
    name, found = book.labels[at], audience.predict(at, rows)
    unconverted, windows = found.unconverted(name, model.values), len(book.conf.send_windows)
    drawn = found.lift(book.cells[at][::windows], model.values)
    drawn = (drawn - drawn[:, MODE]).reshape(*lift.shape[:2], *drawn.shape[1:])
    effects = added(unconverted, lift[:, :, None] + drawn)[:, :, DRAWN]
    return np.sort(effects, axis=2)[:, :, int(_HOPE * effects.shape[2])]


def _values(facts: Facts, at: int, rows: Rows, base: np.ndarray, added: np.ndarray) -> np.ndarray:
    """(offers, channels, rows) net values for a campaign, from effects of that shape."""
    value, rewards = facts.payments(at, rows)
    return net_values(value, rewards[:, None], facts.book.costs_of(at)[:, :, None], base, added)
