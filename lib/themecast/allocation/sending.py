"""Gives each chosen message its offer, channel, time and slot, within the rules and the budget."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from themecast import hash_random
from themecast.allocation.choosing import Deliveries, deliveries, net_values
from themecast.allocation.night import Night
from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.pairs import groups_of
from themecast.allocation.rules.screening import Screening
from themecast.allocation.rules.values import expected_rewards
from themecast.allocation.solver.problem import Block


@dataclass(frozen=True)
class Sends:
    """(messages,) each, by customer and then by option."""

    entries: np.ndarray
    """Of the block."""
    pairs: np.ndarray
    rows: np.ndarray
    campaigns: np.ndarray
    drawn: Deliveries
    rewards: np.ndarray
    """Expected, in millionths."""
    values: np.ndarray
    """Expected, less the cost and the reward."""
    send_at: np.ndarray
    """Seconds since 1970."""
    expires_at: np.ndarray


def choose_sends(facts: Facts, screening: Screening, chosen: np.ndarray, night: Night) -> Sends:
    """For the (entries,) that the night chose in this block."""
    book, block, entries = facts.book, screening.block, np.flatnonzero(chosen)
    pairs, options = screening.pairs[entries], block.options[entries]
    rows, campaigns = facts.pairs.rows[pairs], book.campaign_of[options]
    offers = np.arange(book.offer_counts.max()) < book.offer_counts[campaigns, None]
    arms = offers[:, :, None] & (book.routes[options] & facts.consent.T[rows])[:, None, :]
    windows = facts.days.windows[rows, None, None, :]
    allowances = list(_Allowance.each(block, night, entries, arms)) if book.priced.any() else []
    for allowance in allowances:
        allowance.close_dearer(arms, allowance.spare)
    while True:
        drawn = deliveries(facts, pairs, arms[..., None] & windows)
        offer = drawn.offer - book.first_offers[campaigns]
        if not sum(
            allowance.stop_when_empty(arms, offer, drawn.channel) for allowance in allowances
        ):
            break

    # A budget counts on the best window and slot, so rounding must not put a message above them.
    added, within = drawn.added.copy(), pairs - facts.pairs.starts[campaigns]
    for at, its in groups_of(campaigns):
        most = screening.chances.added[at][offer[its], drawn.channel[its], within[its]]
        added[its] = np.minimum(added[its], most)
    drawn = replace(drawn, base=screening.chances.base[pairs], added=added)
    costs = book.offer_costs[drawn.offer, drawn.channel]
    rewards = expected_rewards(drawn.reward, drawn.base, added)
    values = net_values(drawn.value, drawn.reward, costs, drawn.base, added)
    keys = hash_random.bits(facts.keys[rows], book.name_keys[campaigns])
    times = facts.days.times(rows, drawn.window, keys)
    return Sends(entries, pairs, rows, campaigns, drawn, rewards, values, *times)


@dataclass(frozen=True)
class _Allowance:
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
    def each(
        cls, block: Block, night: Night, entries: np.ndarray, arms: np.ndarray
    ) -> Iterator["_Allowance"]:
        """One for each priced campaign that has any of these messages."""
        book, planned = night.book, night.budgets.planned(block)
        messages = np.flatnonzero(book.priced[book.campaign_of[block.options[entries]]])
        at = planned.entries.searchsorted(entries[messages])
        spends = np.asarray(block.arms)[1][:, at].T.reshape(
            len(at), book.most_offers, arms.shape[2]
        )
        extras = np.zeros((len(at), *arms.shape[1:]))
        extras[:, : book.most_offers] = spends - planned.spends[at, None, None]
        reserves = planned.charges[at] - planned.spends[at]
        for campaign, its in groups_of(planned.campaigns[at]):
            spare = night.trim.spare[block.number, campaign] if night.trim else 0
            yield cls(messages[its], extras[its], spare + reserves[its].sum())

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
