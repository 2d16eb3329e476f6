"""Applies the rules that concern one customer alone, and says which one closed each campaign."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from themecast.allocation.choosing import Chances, chances
from themecast.allocation.rules.facts import ContactHistory, Facts
from themecast.allocation.rules.pairs import groups_of, in_order_of
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.replaced import beside_replaced
from themecast.allocation.rules.rulebook import MICROS
from themecast.allocation.rules.values import ArmValues, expected_rewards
from themecast.allocation.solver.problem import Block, ids_of, ranges
from themecast.allocation.solver.rules import UNLIMITED
from themecast.config.contact import Caps, Channel
from themecast.ingest.text import flags

_WEEK = 7


@dataclass(frozen=True)
class Screening:
    """All that `record` needs beside the facts. Its pairs are those of `Facts.pairs`."""

    block: Block
    """The options that are left for the solver."""
    pairs: np.ndarray
    """(entries,): each one's pair."""
    on_trial: np.ndarray
    """(entries,) Boolean: open although it is not expected to pay."""
    reasons: np.ndarray
    """(pairs,) codes; 0 where the campaign is still open."""
    best: ArmValues
    """(pairs,): the best message that the customer could get."""
    chances: Chances


@dataclass(frozen=True)
class _Routes:
    """A row for each pair and each option of its campaign, by option."""

    pairs: np.ndarray
    options: np.ndarray
    is_usable: np.ndarray
    """Whether the customer consents to one of its channels, and has room there."""
    best: ArmValues


def screen(facts: Facts, number: int) -> Screening:
    """Turn a block's facts into the solver's block of that number."""
    book, pairs = facts.book, facts.pairs
    history = facts.history.where(facts.history.days != 0)
    cap = _room(book.conf.caps, history, len(facts))
    channel_caps = np.zeros((len(facts), len(book.capped_channels)), np.int32)
    usable = facts.consent & (cap > 0)
    for column, channel in enumerate(book.capped_channels):
        limits = book.conf.channels[book.channels[channel]]
        room = _room(limits, history.where(history.channels == channel), len(facts))
        channel_caps[:, column] = np.minimum(room, cap)
        usable[channel] &= room > 0

    expected = chances(facts)
    routes, best, priced = _routes(facts, expected, usable)
    reasons = first_reasons(np.zeros(len(pairs), np.int8), _bars(facts, history, best.worths))
    mandatory = book.mandatory[book.campaign_of].take(routes.options)
    worths = routes.best.worths
    is_open = routes.is_usable & (reasons == 0).take(routes.pairs) & (mandatory | (worths > 0))
    if mandatory.any():
        # They are placed first and on their own; score picks among the customers.
        urgency = len(book.campaigns) - pairs.campaigns + facts.scores / 2
        worths = np.where(mandatory, urgency.astype(np.float32)[routes.pairs], worths)
        # They leave limited channels to the others where they can.
        is_free = book.unlimited[routes.options]
        is_open &= is_free | ~(mandatory & pairs.at(routes.pairs[is_open & is_free])[routes.pairs])

    at = np.flatnonzero(is_open)
    rows = pairs.rows.take(routes.pairs.take(at))
    order = in_order_of(rows)
    at, rows = at.take(order), rows.take(order)
    options, its_pairs, ids = (
        routes.options.take(at),
        routes.pairs.take(at),
        ids_of(number, len(facts)),
    )
    block = Block(ids, facts.keys, cap, channel_caps, rows, options, worths.take(at))
    if book.priced.any():
        block = replace(block, arms=_priced_arms(facts, expected, priced, options, its_pairs))
    if book.replacing is not None:
        block = beside_replaced(facts, block, its_pairs)
        reasons = first_reasons(reasons, [(Reason.REPLACED, ~pairs.at(its_pairs[block.open]))])
    on_trial = ((routes.best.values <= 0) & ~mandatory).take(at)
    return Screening(block, its_pairs, on_trial, reasons, best, replace(expected, on_trial={}))


def first_reasons(reasons: np.ndarray, bars: Iterable[tuple[Reason, np.ndarray]]) -> np.ndarray:
    """Where there is no reason yet, the first bar that applies."""
    for reason, barred in bars:
        if barred.any():
            reasons = reasons + (barred & (reasons == 0)) * np.int8(reason)
    return reasons


def _routes(
    facts: Facts, expected: Chances, usable: np.ndarray
) -> tuple[_Routes, ArmValues, dict[int, np.ndarray]]:
    """Each option's best arm; each pair's best usable one; and the priced campaigns' arms' worths.

    Args:
        usable: (channels, customers) Boolean.
    """
    book, by_pair, priced = facts.book, [], {}
    by_option: list[tuple[ArmValues, Any]] = []
    for at, its, rows in facts.pairs.by_campaign():
        arms, size = ArmValues.of(facts, expected, at, its, rows), facts.pairs.sizes[at]
        consent, has_room, first = facts.consent[:, rows], usable[:, rows], len(by_option)
        for option in book.options_of(at):
            channels, offers = np.flatnonzero(book.routes[option]).tolist(), range(len(arms.worths))
            candidates = ((arms.arm(o, c), consent[c]) for o in offers for c in channels)
            by_option.append((ArmValues.best_of(candidates, size), has_room[channels].any(axis=0)))
        by_pair.append(ArmValues.best_of(by_option[first:], size))
        if book.priced[at]:
            priced[at] = np.where(consent, arms.worths, np.float32(-np.inf))
    sizes = facts.pairs.sizes[book.campaign_of]
    routes = _Routes(
        pairs=ranges(facts.pairs.starts[book.campaign_of], sizes),
        options=np.arange(len(sizes)).repeat(sizes),
        is_usable=np.concatenate([np.zeros(0, bool), *(flags for _, flags in by_option)]),
        best=ArmValues.join(best for best, _ in by_option),
    )
    return routes, ArmValues.join(by_pair), priced


def _priced_arms(
    facts: Facts,
    expected: Chances,
    worths: dict[int, np.ndarray],
    options: np.ndarray,
    pairs: np.ndarray,
) -> np.ndarray:
    """(2, offers × channels, entries under a priced budget): worths, and spends in millionths.

    The worth is -inf for an arm that is not open.
    """
    book = facts.book
    is_priced = book.priced[book.campaign_of[options]]
    options, pairs = options[is_priced], pairs[is_priced]
    arms = np.zeros((2, book.most_offers, len(book.channels), len(pairs)))
    arms[0] = -np.inf
    for at, entries in groups_of(book.campaign_of[options]):
        its = pairs[entries]
        within, (_, rewards) = (
            its - facts.pairs.starts[at],
            facts.payments(at, facts.pairs.rows[its]),
        )
        paid = expected_rewards(
            rewards[:, None], expected.base[its], expected.added[at][..., within]
        )
        spends = np.rint(book.costs_of(at) * MICROS)[:, :, None] + paid
        is_routed = book.routes[options[entries]].T
        arms[:, : len(spends), :, entries] = [
            np.where(is_routed, worths[at][..., within], -np.inf),
            spends,
        ]
    return arms.reshape(2, book.most_offers * len(book.channels), len(pairs))


def _bars(
    facts: Facts, history: ContactHistory, worths: np.ndarray
) -> Iterator[tuple[Reason, np.ndarray]]:
    """Each rule, with the (pairs,) that it stops. Those outside an audience are no pairs."""
    book, pairs = facts.book, facts.pairs
    optional = pairs.of_campaigns(~book.mandatory)
    if not book.weekdays.all():
        yield Reason.NOT_RUNNING, ~book.weekdays[facts.days.weekdays[pairs.rows], pairs.campaigns]
    yield Reason.HOLDS_PRODUCT, facts.may_hold
    if (unknown := flags(facts.table["is_fallback"])).any():
        unscored = pairs.of_campaigns(book.by_card) & (facts.scores == 0)
        yield Reason.NO_TRANSACTIONS, pairs.of_customers(unknown) & unscored & optional
    if not facts.consent.all():
        channels = book.campaign_channels @ (1 << np.arange(len(book.channels)))
        consent = facts.table["consent"].to_numpy()
        yield Reason.CONSENT, consent.take(pairs.rows) & pairs.of_campaigns(channels) == 0
    yield Reason.SUPPRESSION, facts.listed("suppressed")
    yield Reason.QUIET_HOURS, pairs.of_customers(~np.any(facts.days.windows, axis=1))
    stops = pairs.of_campaigns(book.each("stop_after_conversion", bool))
    yield Reason.CONVERTED, facts.listed("converted") & stops
    known = history.where(history.campaigns >= 0)
    recent = known.where(np.abs(known.days) <= book.cooldowns[known.campaigns])
    yield Reason.COOLDOWN, pairs.marked(recent.customers, recent.campaigns)
    yield Reason.NOT_WITHIN, pairs.marked(*_kept_apart(known, book.spacing))
    yield Reason.EARLIER_MESSAGES, worths == -np.inf
    yield Reason.MIN_SCORE, facts.scores < pairs.of_campaigns(book.each("min_score", np.float32))
    yield Reason.BELOW_COST, ~(worths > 0) & optional
    yield Reason.HOLDOUT, pairs.of_customers(facts.holdout) & optional
    yield Reason.CAMPAIGN_HOLDOUT, facts.campaign_holdouts


def _room(limits: Caps | Channel, history: ContactHistory, customers: int) -> np.ndarray:
    """(customers,): today's messages that fit the daily limit, and every week that holds today."""
    per_day, per_week = (UNLIMITED if n is None else n for n in (limits.per_day, limits.per_week))
    near = history.where(np.abs(history.days) < _WEEK)
    span = 2 * _WEEK - 1
    daily = np.bincount(
        (near.days + _WEEK - 1) * customers + near.customers, None, span * customers
    )
    daily = daily.reshape(span, customers)
    busiest = np.max([daily[start : start + _WEEK].sum(axis=0) for start in range(_WEEK)], axis=0)
    return np.clip(per_week - busiest, 0, per_day)


def _kept_apart(history: ContactHistory, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The customers and campaigns that these messages are too close to, by `Rulebook.spacing`."""
    campaigns, others, days = spacing
    first = campaigns.searchsorted(history.campaigns)
    counts = campaigns.searchsorted(history.campaigns, "right") - first
    rules = ranges(first, counts)
    is_close = np.abs(history.days).repeat(counts) <= days[rules]
    return history.customers.repeat(counts)[is_close], others[rules[is_close]]
