"""What each campaign would send, spend and earn with less or more quota and budget."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from math import ceil, floor

import numpy as np

from themecast.config.campaigns import Campaign
from themecast.planning.rollout import MESSAGES, Rollout, Scenario

LEVELS = (0.5, 1.2, 2.0)
"""Multiples of a campaign's quota and of what is left of its budget."""
MORE = 1.2
_CAMPAIGN_RUNS = 25
"""Campaigns times groups, which bounds the work. Up to five campaigns are each changed alone."""


@dataclass(frozen=True)
class Variant:
    """A scenario in which some campaigns' limits are a multiple of today's."""

    level: float
    shares: np.ndarray
    """(campaigns,): how much of each one's change counts; 0 for those left alone. A quota is
    rounded away from today's, so 20% more than 2 is 0.4 of the way to 3."""
    scenario: Scenario


def variants(scenario: Scenario, rollout: Rollout) -> list[Variant]:
    """A limit that never held its campaign back is not raised, since that would change nothing."""
    book, sent = scenario.book, rollout.totals()[MESSAGES]
    is_limited = rollout.is_full[:, : len(sent)].sum(axis=0) > 0
    daily = np.ceil(sent / scenario.sending_days().sum(axis=0).clip(1))
    # Campaigns about the same thing compete most, so they are dealt to different groups.
    active = sorted(np.flatnonzero(sent), key=lambda at: book.campaigns[at].subject or "")
    groups, found = max(_CAMPAIGN_RUNS // max(len(active), 1), 1), []
    for level in LEVELS:
        wanted = [at for at in active if level < 1 or is_limited[at]]
        for group in range(min(groups, len(wanted))):
            campaigns, shares = list(book.campaigns), np.zeros(len(sent))
            for at in wanted[group::groups]:
                campaign, shares[at] = campaigns[at], 1
                changes = _budget_at(level, campaign, book.budget_left(campaign))
                if quota := campaign.quota if is_limited[at] else int(daily[at]):
                    most = (ceil if level > 1 else floor)(round(quota * level, 6))
                    changes |= {"quota": most, "minimum": min(campaign.minimum, most)}
                    if not rollout.short_of_money[:, at].any():
                        shares[at] = quota * (level - 1) / (most - quota)
                campaigns[at] = campaign.model_copy(update=changes)
            found.append(Variant(level, shares, scenario.with_campaigns(campaigns)))
    return found


def curves(
    totals: np.ndarray, tried: list[Variant], ratios: list[np.ndarray]
) -> dict[float, np.ndarray]:
    """By ascending level: (4, campaigns), like the forecast's `totals`.

    The variants ran on a smaller sample, so each comes as a `ratio` to that sample's own totals.
    """
    points = {level: totals.copy() for level in sorted([1.0, *LEVELS])}
    for variant, found in zip(tried, ratios, strict=True):
        points[variant.level] *= 1 + variant.shares * (found - 1)
    return points


def ratio(figures: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """1 where the baseline is nothing."""
    return np.divide(figures, baseline, out=np.ones(np.shape(figures)), where=baseline > 0)


def _budget_at(level: float, campaign: Campaign, left: Decimal | None) -> dict[str, object]:
    if campaign.budget is None or not left:
        return {}
    return {"budget": campaign.budget + left * Decimal(f"{level - 1:.6f}")}
