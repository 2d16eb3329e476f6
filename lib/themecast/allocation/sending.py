"""Gives each chosen message its offer, channel, time and slot, within the rules and the budget."""

from dataclasses import dataclass, replace

import numpy as np

from themecast import hash_random
from themecast.allocation.choosing import Deliveries, deliveries
from themecast.allocation.night import Night
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.values import expected_rewards
from themecast.allocation.solver.problem import Block


@dataclass(frozen=True)
class Sends:
    """(messages,) each, by customer and then by option."""

    rows: np.ndarray
    options: np.ndarray
    drawn: Deliveries
    rewards: np.ndarray
    """Expected, in millionths."""
    send_at: np.ndarray
    """Seconds since 1970."""
    expires_at: np.ndarray


def choose_sends(facts: Facts, block: Block, chosen: np.ndarray, night: Night) -> Sends:
    """For the (customers, options) that the night chose in this block."""
    book, (rows, options) = facts.book, np.nonzero(chosen)
    campaigns = book.campaign_of[options]
    counts = np.bincount(book.offer_campaign)
    offers = np.arange(counts.max()) < counts[campaigns, None]
    arms = offers[:, :, None] & (book.routes[options] & facts.consent[rows])[:, None, :]
    windows = facts.days.windows[rows, None, None, :]
    purses = [
        _Purse.of(block, night, rows, options, campaign, arms)
        for campaign in np.flatnonzero(book.priced).tolist()
    ]
    for purse in purses:
        purse.close_dearer(arms, purse.spare)
    while True:
        drawn = deliveries(facts, rows, campaigns, arms[..., None] & windows)
        picks = drawn.offer - book.first_offers[campaigns], drawn.channel
        if not sum(purse.stop_when_empty(arms, *picks) for purse in purses):
            break

    # A budget counts on the best window and slot, so rounding must not put a message above them.
    most = facts.chances.added[rows, drawn.offer, drawn.channel]
    drawn = replace(
        drawn, base=facts.chances.base[rows, campaigns], added=np.minimum(drawn.added, most)
    )
    rewards = expected_rewards(book, drawn.offer, drawn.base, drawn.added)
    keys = hash_random.bits(
        facts.keys[rows], hash_random.text_keys(c.all_names[0] for c in book.campaigns)[campaigns]
    )
    return Sends(rows, options, drawn, rewards, *facts.days.times(rows, drawn.window, keys))


@dataclass(frozen=True)
class _Purse:
    """What a campaign may spend in a block above its planned arms, in millionths.

    Its messages draw their arms in turn. Once the money would not cover a message's dearest arm,
    that message and the later ones draw among the arms that spend no more than planned. What is
    open to a message never depends on its own draw, so its propensity stays exact.
    """

    messages: np.ndarray
    extras: np.ndarray
    """(its messages, offers, channels): what each arm spends above the planned one."""
    spare: float

    @classmethod
    def of(
        cls,
        block: Block,
        night: Night,
        rows: np.ndarray,
        options: np.ndarray,
        campaign: int,
        arms: np.ndarray,
    ) -> "_Purse":
        book = night.book
        messages = np.flatnonzero(book.campaign_of[options] == campaign)
        theirs = block.take(rows[messages])
        at = np.arange(len(messages)), np.searchsorted(book.priced_options, options[messages])
        _, planned, charges = (part[at] for part in night.budgets.planned(theirs))
        its = book.campaign_of[book.priced_arms[:, 0]] == campaign
        _, offers, channels = book.priced_arms[its].T
        extras = np.zeros((len(messages), *arms.shape[1:]))
        extras[:, offers - book.first_offers[campaign], channels] = theirs.arms[:, its, 1]
        spare = night.trim.spare[block.number, campaign] if night.trim else 0
        return cls(messages, extras - planned[:, None, None], spare + (charges - planned).sum())

    def close_dearer(self, arms: np.ndarray, most: float, first: int = 0) -> None:
        arms[self.messages[first:]] &= self.extras[first:] <= most

    def stop_when_empty(self, arms: np.ndarray, offers: np.ndarray, channels: np.ndarray) -> bool:
        """Close arms in place, given what was drawn. Returns whether any was closed."""
        spent = self.extras[
            np.arange(len(self.messages)), offers[self.messages], channels[self.messages]
        ]
        dearest = (self.extras * arms[self.messages]).max(axis=(1, 2))
        short = (dearest > 0) & (dearest > self.spare - (spent.cumsum() - spent))
        if short.any():
            self.close_dearer(arms, 0, first=int(short.argmax()))
        return bool(short.any())
