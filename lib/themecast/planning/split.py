"""The split of a total budget that earns most.

At the best split, one more unit of money earns the same in every campaign: the budget's Lagrange
multiplier. So the campaigns' own budgets are lifted, a message is sent only if it returns that
multiple of its spend, and the multiple is searched until the nights spend the total.
"""

from __future__ import annotations

from collections.abc import Callable
from decimal import ROUND_DOWN, ROUND_UP, Decimal
from typing import NamedTuple

import numpy as np

from themecast.causal.wording import money
from themecast.config.campaigns import Campaign
from themecast.errors import ThemecastError
from themecast.planning.rollout import COST, MESSAGES, REWARDS, Scenario

_STEP, _MOST_RUNS, _CLOSE_ENOUGH = 4.0, 12, 0.1
"""The search stops once its bracket is within this share of the total."""

Totals = Callable[[Scenario], np.ndarray]
"""Rolls a scenario out, and returns its (4, campaigns) totals without messages on trial."""


class _Probe(NamedTuple):
    multiple: float
    spends: np.ndarray


def best_split(scenario: Scenario, total: float, totals_of: Totals) -> np.ndarray:
    """(campaigns,): what each should spend. The sum is less than the total if more cannot pay.

    Quotas and all other rules stand. Mandatory messages and daily minimums are paid for first.
    """
    book = scenario.book
    free = totals_of(_at_multiple(scenario, 1.0))
    spends = free[COST] + free[REWARDS]
    needed = book.each("minimum") * scenario.sending_days().sum(axis=0)
    floors = np.where(book.mandatory, spends, needed * spends / free[MESSAGES].clip(1e-9))
    floors *= spends >= floors * (1 - 1e-9)  # one that cannot meet its minimum is paused anyway
    if floors.sum().round(6) > total:
        least = money(np.ceil(floors.sum().round(6)), book.conf.money_unit)
        raise ThemecastError(
            f"--budget is less than the {least} that mandatory campaigns and daily minimums take "
            f"in these {scenario.days} days. Raise it, or lower the minimums."
        )
    total = max(total, floors.sum())
    if spends.sum() <= total:
        return spends

    over, under = _Probe(1.0, spends), _Probe(np.inf, floors)
    for _ in range(_MOST_RUNS):
        share = (total - under.spends.sum()) / (over.spends.sum() - under.spends.sum())
        nearest = min(over.spends.sum() - total, total - under.spends.sum())
        if nearest <= _CLOSE_ENOUGH * total and (np.isfinite(under.multiple) or share > 0.5):
            break
        multiple = over.multiple * _STEP
        if np.isfinite(under.multiple):
            multiple = under.multiple * (over.multiple / under.multiple) ** np.clip(share, 0.2, 0.8)
        found = totals_of(_at_multiple(scenario, multiple))
        spends = np.where(book.mandatory, 0, found[COST] + found[REWARDS])
        probe = _Probe(multiple, np.maximum(spends, floors))
        over, under = (probe, under) if probe.spends.sum() > total else (over, probe)
    share = (total - under.spends.sum()) / (over.spends.sum() - under.spends.sum())
    return under.spends + share * (over.spends - under.spends)


def with_split(scenario: Scenario, spends: np.ndarray) -> Scenario:
    """With the `budget` and `end` under which each campaign spends this much within the days."""
    book, last = scenario.book, scenario.dates[-1]
    campaigns, within = list(book.campaigns), scenario.sending_days().sum(axis=0)
    for at in np.flatnonzero(takes_a_share(scenario)):
        campaign = campaigns[at]
        end = campaign.end or last
        weekdays = np.arange(last.toordinal(), max(end, last).toordinal()) % 7
        later = book.weekdays[weekdays, at].sum()
        amount = Decimal(f"{spends[at] * (within[at] + later) / within[at]:.6f}")
        rounding = ROUND_UP if campaign.minimum else ROUND_DOWN  # a cent short would pause it
        budget = book.spent.get(campaign.name, 0) + amount.quantize(Decimal("0.01"), rounding)
        campaigns[at] = campaign.model_copy(update={"budget": budget, "end": end})
    return scenario.with_campaigns(campaigns)


def takes_a_share(scenario: Scenario) -> np.ndarray:
    """(campaigns,) Boolean: optional, sending within the days, and with a cost or a reward."""
    book = scenario.book

    def spends(campaign: Campaign) -> bool:
        offers, channels = campaign.all_offers, map(book.conf.channels.get, campaign.channels)
        return any(o.cost or o.reward for o in offers) or any(c and c.cost for c in channels)

    has_spend = np.array(list(map(spends, book.campaigns)))
    return has_spend & ~book.mandatory & scenario.sending_days().any(axis=0)


def _at_multiple(scenario: Scenario, multiple: float) -> Scenario:
    """Dividing all values by the multiple ranks messages as multiplying their spend would."""
    lifted = {"budget": None} | ({"minimum": 0} if multiple > 1 else {})
    campaigns = [c if c.mandatory else c.model_copy(update=lifted) for c in scenario.book.campaigns]
    return scenario.with_campaigns(campaigns).with_values_times([1 / multiple] * len(campaigns))
