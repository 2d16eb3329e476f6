"""Applies the rules that concern one customer alone, and says which one closed each campaign."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from themecast.allocation.rules.facts import ContactHistory, Facts
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.replaced import beside_replaced
from themecast.allocation.rules.values import BestArms, budgeted_arms
from themecast.allocation.solver.problem import UNLIMITED, Block, count_in
from themecast.config.contact import Caps, Channel

_WEEK = 7


@dataclass(frozen=True)
class Screening:
    block: Block
    """The options that are left for the solver."""
    reasons: np.ndarray
    """(customers, campaigns) codes; 0 where the campaign is still open."""
    best: BestArms
    """By campaign: the best message that the customer could get."""
    on_trial: np.ndarray
    """(customers, options) Boolean: open although it is not expected to pay."""


def screen(facts: Facts, number: int) -> Screening:
    """Turn a block's facts into the solver's block of that number."""
    book = facts.book
    history = facts.history.where(facts.history.days != 0)
    cap = _room(book.conf.caps, history, len(facts))
    channel_caps = np.zeros((len(facts), len(book.capped_channels)), np.int32)
    usable = facts.consent & (cap > 0)[:, None]
    for column, at in enumerate(book.capped_channels):
        limits = book.conf.channels[book.channels[at]]
        room = _room(limits, history.where(history.channels == at), len(facts))
        channel_caps[:, column] = np.minimum(room, cap)
        usable[:, at] &= room > 0
    routed = count_in(usable, book.routes) > 0

    arms = BestArms.of(facts)
    best, worths = arms.by_campaign(book, routed), arms.worths
    bars = _bars(facts, history, routed, best.worths)
    reasons = first_reasons(np.zeros(facts.scores.shape, np.int8), bars)
    mandatory = book.mandatory[book.campaign_of]
    is_open = routed & (reasons == 0).take(book.campaign_of, axis=1) & (mandatory | (worths > 0))
    if mandatory.any():
        # They are placed first and on their own; score picks among the customers.
        urgency = np.arange(len(book.campaigns), 0, -1) + facts.scores / 2
        worths = np.where(mandatory, urgency.astype(np.float32)[:, book.campaign_of], worths)
        # They leave limited channels to the others where they can.
        has_free = count_in(is_open & book.unlimited, book.members) > 0
        is_open &= book.unlimited | ~(has_free & book.mandatory).take(book.campaign_of, axis=1)
    values = np.where(is_open, worths, np.float32(-np.inf))
    if book.replacing is not None:
        values = beside_replaced(facts, values, cap, channel_caps)
        closed = count_in(values > -np.inf, book.members) == 0
        reasons = first_reasons(reasons, iter([(Reason.REPLACED, closed)]))
    block = Block.numbered(number, facts.keys, values, cap, channel_caps, budgeted_arms(facts))
    return Screening(block, reasons, best, (arms.values <= 0) & (arms.worths > 0) & ~mandatory)


def first_reasons(reasons: np.ndarray, bars: Iterator[tuple[Reason, np.ndarray]]) -> np.ndarray:
    """Where there is no reason yet, the first bar that applies."""
    for reason, barred in bars:
        if barred.any():
            reasons = reasons + (barred & (reasons == 0)) * np.int8(reason)
    return reasons


def _bars(
    facts: Facts, history: ContactHistory, routed: np.ndarray, worths: np.ndarray
) -> Iterator[tuple[Reason, np.ndarray]]:
    """Each rule with whom it stops, in a shape that broadcasts to (customers, campaigns)."""
    book = facts.book
    optional = ~book.mandatory
    yield Reason.NOT_RUNNING, ~(book.running & book.weekdays)[facts.days.weekdays]
    yield Reason.ELIGIBILITY, facts.listed("fails")
    yield Reason.HOLDS_PRODUCT, facts.may_hold
    yield Reason.CONSENT, count_in(facts.consent, book.members @ book.routes) == 0
    yield Reason.SUPPRESSION, facts.listed("suppressed")
    yield Reason.QUIET_HOURS, facts.days.windows.sum(axis=1, keepdims=True) == 0
    yield Reason.CONVERTED, facts.listed("converted") & book.each("stop_after_conversion", bool)
    yield Reason.COOLDOWN, _too_close(history, np.diag(book.cooldowns), len(facts))
    yield Reason.NOT_WITHIN, _too_close(history, book.spacing, len(facts))
    yield Reason.EARLIER_MESSAGES, count_in(routed, book.members) == 0
    yield Reason.MIN_SCORE, facts.scores < book.each("min_score", np.float32)
    yield Reason.BELOW_COST, ~(worths > 0) & optional
    yield Reason.HOLDOUT, facts.holdout[:, None] & optional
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


def _too_close(history: ContactHistory, spacing: np.ndarray, customers: int) -> np.ndarray:
    """(customers, campaigns): whether a message lies within `spacing[its campaign, campaign]`."""
    known = history.where(history.campaigns >= 0)
    known = known.where(np.abs(known.days) <= spacing.max(axis=1)[known.campaigns])
    messages, campaigns = np.nonzero(np.abs(known.days)[:, None] <= spacing[known.campaigns])
    barred = np.zeros((customers, len(spacing)), bool)
    barred[known.customers[messages], campaigns] = True
    return barred
