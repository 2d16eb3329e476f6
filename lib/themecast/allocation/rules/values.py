"""What a message earns and what it spends. An *arm* is one offer on one channel."""

from dataclasses import dataclass

import numpy as np

from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.rulebook import MICROS, Rulebook

_TOKEN = 1e-5
"""Of a conversion's value."""
_HIGHEST_TOLL = 0.99
"""Of a message's value: fatigue reorders customers, and stops no message that pays."""


def expected_rewards(
    book: Rulebook, offers: np.ndarray, base: np.ndarray, added: np.ndarray
) -> np.ndarray:
    """In whole millionths, so that sums of them are exact."""
    return np.rint(np.clip(base + added, 0, 1) * (book.offer_rewards[offers] * MICROS))


@dataclass(frozen=True)
class BestArms:
    """(customers, options) each, for each option's best consented arm."""

    worths: np.ndarray
    """What the solver maximises: the net value less its toll, or a token for one on trial."""
    values: np.ndarray
    """The net value. It and the worth are -inf without a consented arm."""
    uplifts: np.ndarray

    @classmethod
    def of(cls, facts: Facts) -> "BestArms":
        book, chances = facts.book, facts.chances
        worths = np.full((len(book.campaign_of), len(facts)), -np.inf, np.float32)
        values, uplifts, consent = worths.copy(), np.zeros_like(worths), facts.consent.T.copy()
        for option, offer, channel in book.arms:
            base, added = (
                chances.base[:, book.campaign_of[option]],
                chances.added[:, offer, channel],
            )
            value = book.net_values(offer, channel, base, added).astype(np.float32)
            toll = chances.tolls[:, book.campaign_of[option]]
            worth = _worths(book, offer, value, toll, chances.on_trial[:, offer, channel])
            better = consent[channel] & (worth > worths[option])
            for best, found in ((worths, worth), (values, value), (uplifts, added)):
                best[option] = np.where(better, found, best[option])
        return cls(worths.T, values.T, uplifts.T)

    def by_campaign(self, book: Rulebook, usable: np.ndarray) -> "BestArms":
        """(customers, campaigns) each, for the best of the `usable` (customers, options)."""
        worths = np.full((len(book.campaigns), len(usable)), -np.inf, np.float32)
        best = worths, worths.copy(), np.zeros_like(worths)
        for option, campaign in enumerate(book.campaign_of):
            better = usable[:, option] & (self.worths[:, option] > worths[campaign])
            for kept, found in zip(best, vars(self).values(), strict=True):
                kept[campaign] = np.where(better, found[:, option], kept[campaign])
        return BestArms(*(part.T for part in best))


def _worths(
    book: Rulebook, offers: np.ndarray, values: np.ndarray, tolls: np.ndarray, on_trial: np.ndarray
) -> np.ndarray:
    """A message on trial is worth next to nothing, so it takes only what others leave."""
    if tolls.any():
        values = values - np.minimum(tolls, _HIGHEST_TOLL * np.maximum(values, 0))
    if not (tried := on_trial & (values <= 0)).any():
        return values
    scale = np.maximum(book.offer_margins[offers], 1e-6).astype(np.float32)
    return np.where(tried, _TOKEN * scale / (1 + np.abs(values) / scale), values)


def budgeted_arms(facts: Facts) -> np.ndarray:
    """(customers, `Rulebook.priced_arms`, 2): the worth, and the spend in millionths.

    The worth is -inf without consent.
    """
    book, chances = facts.book, facts.chances
    _, offers, channels = book.priced_arms.T
    base, added = chances.base[:, book.offer_campaign[offers]], chances.added[:, offers, channels]
    values = book.net_values(offers, channels, base, added)
    tolls = chances.tolls[:, book.offer_campaign[offers]]
    values = _worths(book, offers, values, tolls, chances.on_trial[:, offers, channels])
    costs = np.rint(book.offer_costs[offers, channels] * MICROS)
    spends = costs + expected_rewards(book, offers, base, added)
    return np.stack([np.where(facts.consent[:, channels], values, -np.inf), spends], axis=2)
