"""Each chosen message's offer, channel, send window and slot, by Thompson sampling.

An arm is played as often as it earns most in the day's draws from the posterior. Those draws are
fixed, so the share is the exact probability of the choice.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from themecast import hash_random
from themecast.allocation.choosing.audience import Audience
from themecast.allocation.choosing.net import net_values
from themecast.allocation.rules.pairs import groups_of
from themecast.bandits import slates
from themecast.bandits.policies import draw, with_floor
from themecast.response.model import MODE, added, thompson_shares

if TYPE_CHECKING:
    from themecast.allocation.rules.facts import Facts

_AT_ONCE = 20_000
"""Messages times arms. With every draw, their gains then fit the processor's cache."""
_TOKEN_VALUE = 1e-3
"""For a mandatory message without a value: of equally cheap arms, it takes the most effective."""


@dataclass(frozen=True)
class Deliveries:
    """(messages,) each."""

    offer: np.ndarray
    """Among the rulebook's `offers`."""
    channel: np.ndarray
    window: np.ndarray
    propensity: np.ndarray
    """Of the offer, channel and window together."""
    offer_propensity: np.ndarray
    place: np.ndarray
    """Among `slates.slots_of`, or `slates.NO_SLOT`."""
    place_propensity: np.ndarray
    base: np.ndarray
    added: np.ndarray
    """For the message as it goes out."""
    value: np.ndarray
    reward: np.ndarray
    """What a conversion earns, and what is paid for it."""


def deliveries(facts: Facts, pairs: np.ndarray, allowed: np.ndarray) -> Deliveries:
    """For the messages given by their places in `Facts.pairs`, in order of customer.

    Args:
        allowed: (messages, offers, channels, send windows) Boolean, with the offers counted within
            each campaign.
    """
    book, rows, campaigns = facts.book, facts.pairs.rows[pairs], facts.pairs.campaigns[pairs]
    audience = Audience(facts, rows)
    keys = hash_random.bits(facts.keys[rows], book.name_keys[campaigns])
    mode = audience.policy.model.values[MODE]
    context = {name: values[rows] for name, values in facts.context.items()}
    context["score"] = facts.scores[pairs]

    arm, chance = np.zeros(len(rows), int), np.zeros((2, len(rows)))
    lift, unconverted = np.zeros(len(rows), np.float32), np.zeros((2, len(rows)), np.float32)
    (value, reward), stated = np.zeros((2, len(rows))), np.full(len(rows), np.nan, np.float32)
    for at, its in groups_of(campaigns):
        theirs = {name: values[its] for name, values in context.items()}
        spread = _spread(audience, at, its, allowed[its, : book.offer_counts[at]], theirs)
        arm[its], chance[0, its] = draw(
            spread.reshape(len(its), -1), hash_random.bits("timing", keys[its])
        )
        each, found = np.arange(len(its)), audience.predict(at, its)
        offers = arm[its] // spread.shape[2]
        chance[1, its] = spread.sum(axis=2)[each, offers].clip(max=1)
        value[its], rewards = facts.payments(at, rows[its])
        reward[its] = rewards[offers, each % rewards.shape[1]]
        if (effects := audience.stated_effects(at, its)) is not None:
            stated[its] = effects
        lift[its] = found.lift(book.cells[at], mode)[arm[its], 0, each]
        unconverted[:, its] = found.unconverted(book.labels[at], mode)[:, 0]
    offer, channel, window = np.unravel_index(arm, allowed.shape[1:])

    def slot_chances(some: np.ndarray, free: np.ndarray) -> np.ndarray:
        if bandit := audience.policy.bandits.get("slate"):
            return bandit.probabilities({name: v[some] for name, v in context.items()}, free)
        return _slot_shares(audience, some, free)

    permitted, floor = audience.permitted[campaigns, channel], book.conf.bandits.floor
    place, place_chance = slates.fill(
        slot_chances, rows, permitted, hash_random.bits("slate", keys), floor
    )
    placed = np.flatnonzero(place != slates.NO_SLOT)
    lift[placed] += audience.by_slot[place[placed], placed]

    is_scored = context["score"] > 0
    effects = np.where(np.isnan(stated), added(unconverted, lift), stated) * is_scored
    base = (1 - unconverted[0]) * (is_scored & (book.conf.uplift.allocate is not False))
    offer = offer + book.first_offers[campaigns]
    return Deliveries(
        offer,
        channel,
        window,
        chance[0],
        chance[1],
        place,
        place_chance,
        base,
        effects,
        value,
        reward,
    )


def _spread(
    audience: Audience,
    at: int,
    its: np.ndarray,
    allowed: np.ndarray,
    context: dict[str, np.ndarray],
) -> np.ndarray:
    """(messages, offers, channels × windows) probabilities, for some messages of one campaign."""
    floor, bandit = audience.facts.book.conf.bandits.floor, audience.policy.bandits.get("timing")
    allowed = allowed.reshape(*allowed.shape[:2], -1)
    flat = allowed.reshape(len(its), -1)
    if bandit and allowed.shape[1] == 1:
        return with_floor(bandit.probabilities(context, flat), flat, floor)[:, None]
    spread = with_floor(_arm_shares(audience, at, its, flat), flat, floor).reshape(allowed.shape)
    if bandit:  # it takes the channel and window, and leaves the offer to the model
        timings = np.asarray(allowed.any(axis=1))
        offers = (spread.sum(axis=2, keepdims=True) + 1e-9) * allowed
        spread = offers / np.maximum(offers.sum(axis=1, keepdims=True), 1e-12)
        spread *= with_floor(bandit.probabilities(context, timings), timings, floor)[:, None]
    return spread


def _arm_shares(audience: Audience, at: int, its: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    book, values = audience.facts.book, audience.tempered
    costs = book.costs_of(at).astype(np.float32)
    arms, shape = book.cells[at], (*costs.shape, len(book.conf.send_windows))
    shares = np.empty(allowed.shape)
    for some in _chunks(len(its), len(arms)):
        found = audience.predict(at, its[some])
        gains = found.lift(arms, values).reshape(*shape, len(values), -1)
        gains += audience.best_slots(at, its[some])[:, None, None]
        value, rewards = audience.facts.payments(at, audience.rows[its[some]])
        if np.ptp(costs) or np.ptp(rewards, axis=0).any():  # or else the largest effect earns most
            unconverted = found.unconverted(book.labels[at], values)
            gains = net_values(
                np.where(value > 0, value, _TOKEN_VALUE).astype(np.float32),
                rewards.astype(np.float32)[:, None, None, None],
                costs[:, :, None, None, None],
                1 - unconverted[0],
                added(unconverted, gains),
            )
        shares[some] = thompson_shares(gains.reshape(len(arms), len(values), -1), allowed[some])
    return shares


def _slot_shares(audience: Audience, messages: np.ndarray, free: np.ndarray) -> np.ndarray:
    model, slots = audience.policy.model, slates.slots_of(audience.facts.book.conf.bandits.slate)
    shares = np.empty(free.shape)
    for some in _chunks(*free.shape):
        gains = model.slots(audience.encoded[:, messages[some]], slots, audience.tempered)
        shares[some] = thompson_shares(gains, free[some])
    return shares


def _chunks(messages: int, arms: int) -> list[slice]:
    step = max(_AT_ONCE // arms, 100)
    return [slice(start, start + step) for start in range(0, messages, step)]
