"""One day's campaigns and contact policy, and their translation into the solver's terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from themecast import hash_random
from themecast.allocation.solver.problem import UNLIMITED, Rules
from themecast.config.campaigns import Campaign, ResolvedOffer
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.ingest.text import key

MAX_TANGLED_CAP = 5
"""Where rules overlap, the search for a customer's best bundle grows steeply with the cap."""
_FEW_OPTIONS = 16
MICROS = 1_000_000
"""Budgets are counted in whole millionths of the currency, the precision of the tables."""


@dataclass(frozen=True)
class Rulebook:
    """A campaign has an option for each limited channel, and one for all its other channels."""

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

    @property
    def names(self) -> list[str]:
        return [campaign.name for campaign in self.campaigns]

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each campaign's place, by the `key` of its name and of each former name."""
        return {key(name): at for at, c in enumerate(self.campaigns) for name in c.all_names}

    @cached_property
    def offers(self) -> list[ResolvedOffer]:
        """All campaigns' offers, by campaign."""
        return [offer for campaign in self.campaigns for offer in campaign.all_offers]

    @property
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
    def offer_rewards(self) -> np.ndarray:
        """(offers,)."""
        return np.array([offer.reward for offer in self.offers], float)

    @cached_property
    def offer_margins(self) -> np.ndarray:
        """(offers,): what a conversion earns after its reward."""
        return self.each("value")[self.offer_campaign] - self.offer_rewards

    @cached_property
    def exact_costs(self) -> np.ndarray:
        """(offers, channels) of Decimal: what a message costs, its channel included."""
        channels = self.conf.channels.values()
        return np.array([[o.cost + channel.cost for channel in channels] for o in self.offers])

    @cached_property
    def offer_costs(self) -> np.ndarray:
        """`exact_costs` as floats."""
        return self.exact_costs.astype(float)

    @property
    def channels(self) -> list[str]:
        return list(self.conf.channels)

    @property
    def subjects(self) -> list[str]:
        """The campaigns' themes and products."""
        return list(dict.fromkeys(c.subject for c in self.campaigns if c.subject))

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
        """(campaigns, campaigns): two are kept more than this many days apart; -1 for no rule."""
        days = np.full((len(self.campaigns),) * 2, -1)
        for at, campaign in enumerate(self.campaigns):
            for other, apart in (
                dict.fromkeys(campaign.never_with, 0) | campaign.not_within
            ).items():
                days[at, self.names.index(other)] = apart
        return np.maximum(days, days.T)

    @property
    def reach(self) -> int:
        """Messages further than this many days from today bear on no rule."""
        return int(max(7, self.cooldowns.max(), self.spacing.max()))

    def net_values(
        self, offers: np.ndarray, channels: np.ndarray, base: np.ndarray, added: np.ndarray
    ) -> np.ndarray:
        """What messages add, less their cost and their rewards, which sure things collect too.

        Args:
            base: The chance of converting without the message. All arguments broadcast together.
            added: What the message adds to that chance.
        """
        earned = added * self.offer_margins[offers] - base * self.offer_rewards[offers]
        return earned - self.offer_costs[offers, channels]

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
    def _arm_costs(self) -> np.ndarray:
        """(arms,) in millionths."""
        return np.rint(self.offer_costs[self.arms[:, 1], self.arms[:, 2]] * MICROS)

    @cached_property
    def lowest_costs(self) -> np.ndarray:
        """(campaigns,) in millionths; inf for one that is not running."""
        lowest = np.full(len(self.campaigns), np.inf)
        np.minimum.at(lowest, self.campaign_of[self.arms[:, 0]], self._arm_costs)
        return lowest

    @cached_property
    def priced(self) -> np.ndarray:
        """(campaigns,) Boolean: those under a budget whose messages differ in what they spend."""
        campaigns = self.campaign_of[self.arms[:, 0]]
        dearer = self._arm_costs > self.lowest_costs[campaigns]
        varying = campaigns[dearer | (self.offer_rewards[self.arms[:, 1]] > 0)]
        return self.budgeted & np.isin(np.arange(len(self.campaigns)), varying)

    @cached_property
    def affordable(self) -> np.ndarray:
        """(campaigns,): the messages that today's share of each budget buys, at its lowest cost."""
        lowest, messages = self.lowest_costs, np.full(len(self.campaigns), UNLIMITED)
        costly = self.budgeted & (lowest > 0)
        messages[costly] = np.minimum(self.day_budgets[costly] // lowest[costly], UNLIMITED - 1)
        return messages

    @cached_property
    def quotas(self) -> np.ndarray:
        return np.array([UNLIMITED if c.quota is None else c.quota for c in self.campaigns])

    @cached_property
    def capped_channels(self) -> list[int]:
        """The channels with a limit for each customer."""
        return [
            at for at, channel in enumerate(self.conf.channels.values()) if channel.caps_customers
        ]

    @cached_property
    def _limited_channels(self) -> np.ndarray:
        limits = self.conf.channels.values()
        return np.array([c.capacity is not None or c.caps_customers for c in limits])

    @cached_property
    def _options(self) -> list[tuple[int, np.ndarray]]:
        limited, options = self._limited_channels, []
        for at, campaign in enumerate(self.campaigns):
            allowed = np.isin(self.channels, campaign.channels) & self.running[at]
            routes = [allowed & ~limited, *np.eye(len(limited), dtype=bool)[allowed & limited]]
            options += [(at, route) for route in routes if route.any() or len(routes) == 1]
        return options

    @cached_property
    def campaign_of(self) -> np.ndarray:
        """(options,) ascending. Every campaign has at least one."""
        return np.array([campaign for campaign, _ in self._options])

    @cached_property
    def routes(self) -> np.ndarray:
        """(options, channels) Boolean: where each option's message may go."""
        return np.array([route for _, route in self._options])

    @cached_property
    def arms(self) -> np.ndarray:
        """(arms, 3) ascending: each option, with each of its offers and channels."""
        its_offers = self.campaign_of[:, None] == self.offer_campaign
        return np.argwhere(its_offers[:, :, None] & self.routes[:, None, :])

    @cached_property
    def priced_options(self) -> np.ndarray:
        """The options of the `priced` campaigns, ascending."""
        return np.flatnonzero(self.priced[self.campaign_of])

    @cached_property
    def priced_arms(self) -> np.ndarray:
        """Their rows of `arms`."""
        return self.arms[self.priced[self.campaign_of[self.arms[:, 0]]]]

    @property
    def unlimited(self) -> np.ndarray:
        """(options,): those whose channels have no limit of any kind."""
        return ~(self.routes @ self._limited_channels)

    @cached_property
    def members(self) -> np.ndarray:
        """(campaigns, options) Boolean."""
        return np.arange(len(self.campaigns))[:, None] == self.campaign_of

    @cached_property
    def clashes(self) -> np.ndarray:
        """(campaigns, campaigns): which cannot reach a customer on the same day."""
        labels = [
            {(c.subject, c.subject or c.name), *map(str.casefold, c.groups)} for c in self.campaigns
        ]
        shared = np.array([[bool(one & other) for other in labels] for one in labels])
        return (shared | (self.spacing >= 0)) & np.outer(self.running, self.running)

    @cached_property
    def rules(self) -> Rules:
        """Its first resources are the campaigns; channels with a capacity follow."""
        capacity = [channel.capacity for channel in self.conf.channels.values()]
        shared = [at for at, messages in enumerate(capacity) if messages is not None]
        exclusive = _cliques(self.clashes)[:, self.campaign_of]
        due = self.running & self.weekdays[self.as_of.weekday()]
        rules = Rules(
            resources=np.vstack([self.members, self.routes.T[shared]]),
            most=np.array(
                [*np.minimum(self.quotas, self.affordable), *(capacity[at] for at in shared)]
            ),
            least=np.array([*self.each("minimum", int) * due, *(0 for _ in shared)]),
            exclusive=exclusive[exclusive.sum(axis=1) > 1],
            channels=self.routes.T[self.capped_channels],
        )
        cap = min(self.conf.caps.per_day, self.conf.caps.per_week)
        if cap > MAX_TANGLED_CAP and rules.tangled.sum() > _FEW_OPTIONS:
            raise ThemecastError(
                f"caps.per_day is {self.conf.caps.per_day}, but can be {MAX_TANGLED_CAP} at most "
                "when so many campaigns are under overlapping rules (groups, never_with and caps "
                "per channel). Lower it, or drop some of those rules."
            )
        return rules


def _cliques(clashes: np.ndarray) -> np.ndarray:
    """(sets, campaigns): sets that all clash with each other, which together cover every clash."""
    uncovered, cliques = clashes.copy(), []
    while uncovered.any():
        clique = np.isin(np.arange(len(clashes)), np.argwhere(uncovered)[0])
        for other in range(len(clashes)):
            clique[other] |= clashes[other, clique].all()
        uncovered &= ~np.outer(clique, clique)
        cliques.append(clique)
    return np.array(cliques, bool).reshape(-1, len(clashes))
