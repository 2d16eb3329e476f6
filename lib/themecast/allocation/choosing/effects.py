"""What each offer and channel would add for each customer, which allocation turns into value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from themecast import hash_random
from themecast.allocation.choosing.audience import Audience
from themecast.allocation.rules.rulebook import Rulebook
from themecast.response.model import DRAWN, MODE, added
from themecast.response.policy import arms_of, label_of

if TYPE_CHECKING:
    from themecast.allocation.rules.facts import Facts

_TRIAL_CUSTOMERS, _TRIAL_SHARE = 100, 0.01
"""Each day this many customers, or this share if it is more, may get a message on trial."""
_FIRST_SENDS, _FIRST_HOPE = 300, 0.5
"""Until a campaign has this many sends, a trial hopes to persuade this share of the rest."""
_HOPE = 0.9
"""After that, it hopes for this quantile of the posterior."""
_WEEK = 7


@dataclass(frozen=True)
class Chances:
    base: np.ndarray
    """(customers, campaigns): of converting without a message."""
    added: np.ndarray
    """(customers, offers, channels): at the best open send window and slot. It may be negative."""
    on_trial: np.ndarray
    """Like `added`, Boolean: it may well pay, so it may be sent though it is not expected to."""
    tolls: np.ndarray
    """(customers, campaigns): the value that a message takes from the week's other messages."""


def chances(facts: Facts, windows: np.ndarray) -> Chances:
    """`windows` is (customers, send windows) Boolean: those that are open to each."""
    book, audience = facts.book, Audience(facts, np.arange(len(facts)))
    mode, stated = audience.policy.model.values[MODE], audience.stated_effects()
    base = np.zeros((len(book.campaigns), len(facts)), np.float32)
    effects = np.zeros((len(book.offer_names), len(book.channels), len(facts)), np.float32)
    on_trial = np.zeros(effects.shape, bool)
    closed = np.where(windows.T, np.float32(0), np.float32(-np.inf))
    places = (
        hash_random.uniform("trial", facts.keys) * audience.everyone
    )  # in the day's random order
    for at in np.flatnonzero(book.running).tolist():
        campaign, offers = book.campaigns[at], np.flatnonzero(book.offer_campaign == at)
        found, is_scored = audience.predict(at), facts.scores[:, at] > 0
        unconverted = found.unconverted(label_of(campaign), mode)[:, 0]
        base[at] = (1 - unconverted[0]) * (is_scored & (book.conf.uplift.allocate is not False))
        if stated is not None:
            effects[offers] = stated[:, at]
            continue
        lift = found.lift(arms_of(campaign, book.conf), mode)
        lift = (lift.reshape(len(offers), len(book.channels), *closed.shape) + closed).max(axis=2)
        lift += audience.best_slots(at)
        effects[offers] = added(unconverted, lift) * is_scored
        is_new = audience.policy.model.tried.get(label_of(campaign), 0) < _FIRST_SENDS
        size = max(_TRIAL_CUSTOMERS, _TRIAL_SHARE * audience.everyone)
        rows = np.flatnonzero(is_scored & (places < (min(size, _FIRST_SENDS) if is_new else size)))
        values = _values(book, offers, base[at, rows], effects[offers][:, :, rows])
        if (rows := rows[(values <= 0).any(axis=(0, 1))]).size:
            hopes = _hopes(audience, at, rows, lift[:, :, rows])
            hopes = np.maximum(hopes, is_new * _FIRST_HOPE * (1 - base[at, rows]))
            hoped = _values(book, offers, base[at, rows], hopes)
            on_trial[np.ix_(offers, np.arange(len(book.channels)), rows)] = hoped > 0
    tolls = np.zeros_like(base) if stated is not None else _tolls(audience, base, effects)
    return Chances(base.T, effects.transpose(2, 0, 1), on_trial.transpose(2, 0, 1), tolls.T)


def _tolls(audience: Audience, base: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """(campaigns, customers): the measured fatigue, times what their other messages will earn.

    A campaign is expected to reach its best customers once in each cool-down, as far as its quota
    goes. So a cheap message is kept from those whom a valuable one is about to persuade.
    """
    facts, book = audience.facts, audience.facts.book
    if not (fatigue := audience.policy.model.fatigue()):
        return np.zeros_like(base)
    is_open, coming = ~(facts.listed("fails") | facts.listed("suppressed")).T, np.zeros_like(base)
    for at in np.flatnonzero(book.running & ~book.mandatory):
        offers, channels = (
            np.flatnonzero(book.offer_campaign == at),
            np.isin(book.channels, book.campaigns[at].channels),
        )
        values = _values(book, offers, base[at], effects[offers])
        values = (values.max(axis=0) * facts.consent.T)[channels].max(axis=0).clip(0) * is_open[at]
        period = book.cooldowns[at] + 1
        reached = min(min(book.quotas[at], book.affordable[at]) / audience.everyone * period, 1)
        is_reached = values > np.quantile(values, 1 - reached) if reached < 1 else True
        coming[at] = values * is_reached * min(_WEEK / period, 1)
    # Past the weekly cap, a customer cannot get them all.
    room = np.minimum(book.conf.caps.per_week / np.maximum((coming > 0).sum(axis=0), 1), 1)
    return (fatigue * room * (coming.sum(axis=0) - coming)).astype(np.float32)


def _hopes(audience: Audience, at: int, rows: np.ndarray, lift: np.ndarray) -> np.ndarray:
    """(offers, channels, rows): what a campaign's message may well add for the day's trial.

    Without a trial, a campaign that is wrongly thought to lose money would never learn otherwise.
    """
    book, model = audience.facts.book, audience.policy.model
    name, found = label_of(book.campaigns[at]), audience.predict(at, rows)
    unconverted, windows = found.unconverted(name, model.values), len(book.conf.send_windows)
    drawn = found.lift(arms_of(book.campaigns[at], book.conf)[::windows], model.values)
    drawn = (drawn - drawn[:, MODE]).reshape(*lift.shape[:2], *drawn.shape[1:])
    effects = added(unconverted, lift[:, :, None] + drawn)[:, :, DRAWN]
    return np.sort(effects, axis=2)[:, :, int(_HOPE * effects.shape[2])]


def _values(book: Rulebook, offers: np.ndarray, base: np.ndarray, added: np.ndarray) -> np.ndarray:
    """(offers, channels, rows) net values, from effects of that shape."""
    return book.net_values(
        offers[:, None, None], np.arange(len(book.channels))[:, None], base, added
    )
