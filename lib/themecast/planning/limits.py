"""Carries quotas, minimums, budgets and capacities from everyone to the sample, and back.

The solver counts messages and knows no weights. So a limit is divided by the mean weight of the
customers who use it, and what a day's weighted messages miss it by is made up the next day. The
sample then uses up its best customers as quickly as everyone would.
"""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal

import numpy as np

from themecast.allocation.rules.rulebook import MICROS, Rulebook
from themecast.allocation.solver.rules import UNLIMITED
from themecast.planning.nights import SampleNight
from themecast.planning.sample import WeightedSample, typical_spends

_MOST_CARRIED = 2.0
"""In days of a limit."""
_MEMORY = 0.7
"""How much of a mean weight is kept when a day gives a new one."""


class ScaledLimits:
    """Call `for_sample` and then `weigh` for each day. Arrays have the campaigns, then channels."""

    def __init__(self, sample: WeightedSample, book: Rulebook, mean_weights: np.ndarray) -> None:
        self._sample, self._campaigns = sample, len(book.campaigns)
        self._weights = np.append(mean_weights, np.full(len(book.channels), mean_weights.mean()))
        self._carried = np.zeros(len(self._weights))
        self._spends = typical_spends(book)

    def for_sample(self, book: Rulebook) -> Rulebook:
        """The day's rulebook with the sample's share of each limit: at least one message's."""
        book = self._sample.rulebook(book)
        if self._sample.is_whole:
            return book
        shares, limits = (1 + self._carried) / self._weights, _message_limits(book)
        most = [
            None if limit >= UNLIMITED else max(round(limit * share), min(limit, 1))
            for limit, share in zip(limits.tolist(), shares.tolist(), strict=True)
        ]
        money = book.day_budgets / MICROS
        money = np.maximum(money * shares[: self._campaigns], np.minimum(money, 2 * self._spends))
        campaigns = list(book.campaigns)
        for at in np.flatnonzero(book.running).tolist():
            minimum, quota = campaigns[at].minimum, most[at]
            least = max(round(minimum / self._weights[at]), min(minimum, 1))
            if quota is not None:  # a budget that cannot pay for the minimum still pauses it
                least = min(least, quota) if minimum <= limits[at] else quota + 1
            budget = Decimal(f"{money[at]:.6f}") if book.priced[at] else None
            scaled = {"quota": quota, "minimum": least, "budget": budget, "end": book.as_of}
            campaigns[at] = campaigns[at].model_copy(update=scaled)
        channels = {
            name: channel.model_copy(update={"capacity": capacity})
            for (name, channel), capacity in zip(
                book.conf.channels.items(), most[self._campaigns :], strict=True
            )
        }
        return replace(
            book,
            conf=book.conf.model_copy(update={"channels": channels}),
            campaigns=tuple(campaigns),
            spent={},
        )

    def weigh(
        self, book: Rulebook, scaled: Rulebook, night: SampleNight
    ) -> tuple[np.ndarray, np.ndarray]:
        """(messages,): how many each stands for; and which limits the day has used up.

        A limit that the sample used up is met exactly, and none is passed.
        """
        messages, count = night.messages, self._campaigns
        campaigns, channels = messages.campaigns, messages.channels + count

        def sums(values: np.ndarray) -> np.ndarray:
            return np.bincount(np.append(campaigns, channels), np.tile(values, 2), len(limits))

        def used(weights: np.ndarray) -> np.ndarray:
            """The share of each limit: for a campaign, of the tighter of its two."""
            shares = sums(weights) / np.maximum(limits, 1)
            spent = np.bincount(campaigns, weights * spends, count) * MICROS * book.priced
            shares[:count] = np.maximum(shares[:count], spent / np.maximum(book.day_budgets, 1))
            return shares

        limits, spends = _message_limits(book), messages.costs + messages.rewards
        weights, sent = self._sample.weights[messages.rows], sums(np.ones(len(messages)))
        is_full = sent >= _message_limits(scaled)
        is_full[:count] |= night.short_of_money
        if self._sample.is_whole:
            return weights, is_full

        # A random draw takes one place in a quota, however many its customer stands for.
        weights = np.where(
            messages.explored & is_full[campaigns], self._weights[campaigns], weights
        )
        carried = (self._carried + 1 - used(weights)).clip(-_MOST_CARRIED, _MOST_CARRIED)
        self._carried = np.where(is_full & (sent > 0), carried, self._carried * (sent == 0))
        new = (1 - _MEMORY) * (sent > 0)
        self._weights += new * (sums(weights) / np.maximum(sent, 1) - self._weights)
        self._spends += new[:count] * ((sums(spends) / np.maximum(sent, 1))[:count] - self._spends)

        minimums = book.each("minimum")[campaigns]
        weights = weights * np.maximum(minimums / sums(weights)[campaigns], 1)
        for limit, must_fill in ((channels, True), (campaigns, True), (channels, False)):
            shares = used(weights)[limit]
            weights = weights / np.where((is_full[limit] & must_fill) | (shares > 1), shares, 1)
        return weights, is_full


def _message_limits(book: Rulebook) -> np.ndarray:
    """A budget is among them where it is a number of messages."""
    campaigns = np.where(book.priced, book.quotas, np.minimum(book.quotas, book.affordable))
    capacities = [channel.capacity for channel in book.conf.channels.values()]
    return np.append(campaigns, [UNLIMITED if most is None else most for most in capacities])
