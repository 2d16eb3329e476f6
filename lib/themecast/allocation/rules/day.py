"""One day's campaigns, with their settings as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from themecast import hash_random
from themecast.allocation.rules.payments import PaymentTerms
from themecast.allocation.solver.rules import UNLIMITED
from themecast.config.campaigns import Campaign, ResolvedOffer
from themecast.config.settings import Settings
from themecast.ingest.text import key
from themecast.response.policy import arms_of, label_of
from themecast.response.terms import Cell
from themecast.subjects.scores import SubjectScores

MICROS = 1_000_000
"""Budgets are counted in whole millionths of the currency, the precision of the tables."""


@dataclass(frozen=True)
class DayCampaigns:
    """What `Rulebook` knows before it turns the campaigns into the solver's options."""

    conf: Settings
    campaigns: tuple[Campaign, ...]
    """In priority order, as `load_campaigns` gives them."""
    as_of: date
    spent: Mapping[str, Decimal] = field(default_factory=dict)
    """By campaign, on other days."""
    response: Any = None
    """What the response model has learned. Only `choosing` looks inside."""
    replacing: frozenset[str] | None = None
    """Set where the day's earlier messages may have gone out, and so count: the campaigns whose
    budget allows no new customer."""
    scoring: SubjectScores | None = None
    """How to read the facts' scores. Left out, they have a column for each of `subjects`."""
    sample_rate: float = 1.0
    """Where the facts are a sample, its share of all customers."""

    @cached_property
    def names(self) -> list[str]:
        return [campaign.name for campaign in self.campaigns]

    @cached_property
    def name_keys(self) -> np.ndarray:
        """(campaigns,): for each one's draws. A rename does not change it."""
        return hash_random.text_keys(campaign.all_names[0] for campaign in self.campaigns)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each campaign's place, by the `key` of its name and of each former name."""
        return {key(name): at for at, c in enumerate(self.campaigns) for name in c.all_names}

    @cached_property
    def offers(self) -> list[ResolvedOffer]:
        """All campaigns' offers, by campaign."""
        return [offer for campaign in self.campaigns for offer in campaign.all_offers]

    @cached_property
    def offer_names(self) -> list[str]:
        return [offer.name for offer in self.offers]

    @cached_property
    def offer_campaign(self) -> np.ndarray:
        """(offers,) ascending."""
        return np.array([at for at, c in enumerate(self.campaigns) for _ in c.all_offers])

    @cached_property
    def first_offers(self) -> np.ndarray:
        """(campaigns,): where each one's offers begin."""
        return np.searchsorted(self.offer_campaign, np.arange(len(self.campaigns)))

    @cached_property
    def offer_counts(self) -> np.ndarray:
        """(campaigns,)"""
        return np.bincount(self.offer_campaign)

    @cached_property
    def terms(self) -> list[list[PaymentTerms]]:
        """For each campaign: those of its value, and then of each offer's reward."""
        payments = ((c.value, *(offer.reward for offer in c.all_offers)) for c in self.campaigns)
        return [[PaymentTerms.of(payment) for payment in its] for its in payments]

    @cached_property
    def exact_costs(self) -> np.ndarray:
        """(offers, channels) of Decimal: what a message costs, its channel included."""
        channels = self.conf.channels.values()
        return np.array([[o.cost + channel.cost for channel in channels] for o in self.offers])

    @cached_property
    def offer_costs(self) -> np.ndarray:
        """`exact_costs` as floats."""
        return self.exact_costs.astype(float)

    def costs_of(self, campaign: int) -> np.ndarray:
        """(its offers, channels)"""
        first = self.first_offers[campaign]
        return self.offer_costs[first : first + self.offer_counts[campaign]]

    @property
    def channels(self) -> list[str]:
        return list(self.conf.channels)

    @cached_property
    def subject_of(self) -> list[str | None]:
        """What each campaign is scored on."""
        return [campaign.subject for campaign in self.campaigns]

    @cached_property
    def labels(self) -> list[str]:
        """Each campaign as the response model knows it."""
        return [label_of(campaign) for campaign in self.campaigns]

    @cached_property
    def cells(self) -> list[list[Cell]]:
        """Each campaign's arms in that model: by offer, then channel, then send window."""
        return [arms_of(campaign, self.conf) for campaign in self.campaigns]

    @cached_property
    def subjects(self) -> list[str]:
        """The campaigns' themes and products."""
        return list(dict.fromkeys(filter(None, self.subject_of)))

    @property
    def key(self) -> np.ndarray:
        """The root of the day's draws."""
        return hash_random.bits(self.conf.allocation.seed, self.as_of.toordinal())

    def each(self, setting: str, kind: type = float) -> np.ndarray:
        """(campaigns,): one setting of every campaign, 0 where it is left out."""
        return np.array([getattr(c, setting) or 0 for c in self.campaigns], kind)

    @cached_property
    def running(self) -> np.ndarray:
        return np.array([campaign.runs_on(self.as_of) for campaign in self.campaigns])

    @cached_property
    def targeted(self) -> np.ndarray:
        """(campaigns,) Boolean: those that are open to an audience, and not to everyone."""
        return self.each("is_targeted", bool)

    @cached_property
    def by_card(self) -> np.ndarray:
        """(campaigns,) Boolean: those that are scored from card transactions."""
        return np.array([campaign.about.converts_by_card for campaign in self.campaigns])

    @cached_property
    def mandatory(self) -> np.ndarray:
        return self.each("mandatory", bool)

    @cached_property
    def weekdays(self) -> np.ndarray:
        """(7, campaigns) Boolean, from Monday."""
        return np.array([[c.allows_weekday(day) for c in self.campaigns] for day in range(7)])

    @cached_property
    def cooldowns(self) -> np.ndarray:
        usual = self.conf.caps.cooldown_days
        return np.array(
            [usual if c.cooldown_days is None else c.cooldown_days for c in self.campaigns]
        )

    @cached_property
    def spacing(self) -> np.ndarray:
        """(3, rules), ascending: two campaigns that are kept more than so many days apart.

        Each rule is there in both orders.
        """
        places, rules = {name: at for at, name in enumerate(self.names)}, []
        for at, campaign in enumerate(self.campaigns):
            for name, days in (dict.fromkeys(campaign.never_with, 0) | campaign.not_within).items():
                rules += [(at, places[name], days), (places[name], at, days)]
        return np.array(sorted(rules), int).reshape(-1, 3).T

    @property
    def reach(self) -> int:
        """Messages further than this many days from today bear on no rule."""
        return int(max(self.cooldowns.max(), self.spacing[2].max(initial=7)))

    def budget_left(self, campaign: Campaign) -> Decimal | None:
        if campaign.budget is None:
            return None
        return max(campaign.budget - self.spent.get(campaign.name, 0), Decimal(0))

    @cached_property
    def budgeted(self) -> np.ndarray:
        """(campaigns,) Boolean: those that run under a budget."""
        return self.running & [campaign.budget is not None for campaign in self.campaigns]

    @cached_property
    def day_budgets(self) -> np.ndarray:
        """(campaigns,) in millionths: an equal share of what is left, for today and each later day
        on which it sends. 0 without a budget."""
        shares = np.zeros(len(self.campaigns))
        for at in np.flatnonzero(self.budgeted):
            campaign = self.campaigns[at]
            left, end = self.budget_left(campaign) or 0, campaign.end or self.as_of
            weeks, days = divmod((end - self.as_of).days, 7)
            sends = np.roll(self.weekdays[:, at], -(self.as_of + timedelta(1)).weekday())
            shares[at] = left * MICROS // int(1 + weeks * sends.sum() + sends[:days].sum())
        return shares

    @cached_property
    def quotas(self) -> np.ndarray:
        return np.array([UNLIMITED if c.quota is None else c.quota for c in self.campaigns])

    @cached_property
    def capped_channels(self) -> list[int]:
        """The channels with a limit for each customer."""
        return [
            at for at, channel in enumerate(self.conf.channels.values()) if channel.caps_customers
        ]
