"""One day's campaigns and contact policy in the solver's terms: options, and their limits."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from themecast.allocation.rules.day import MICROS as MICROS
from themecast.allocation.rules.day import DayCampaigns
from themecast.allocation.solver.rules import UNLIMITED, OptionSets, Rules
from themecast.errors import ThemecastError

MAX_OVERLAPPING_CAP = 5
"""Where rules overlap, the search for a customer's best bundle grows steeply with the cap."""
_FEW_OPTIONS = 16


@dataclass(frozen=True)
class Rulebook(DayCampaigns):
    """A campaign has an option for each limited channel, and one for all its other channels."""

    @cached_property
    def _limited_channels(self) -> np.ndarray:
        limits = self.conf.channels.values()
        return np.array([c.capacity is not None or c.caps_customers for c in limits])

    @cached_property
    def _options(self) -> list[tuple[int, np.ndarray]]:
        limited, options, channels = self._limited_channels, [], self.channels
        for at, campaign in enumerate(self.campaigns):
            allowed = self.running[at] & [name in campaign.channels for name in channels]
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
    def first_options(self) -> np.ndarray:
        """(campaigns + 1,): where each one's options begin."""
        return self.campaign_of.searchsorted(np.arange(len(self.campaigns) + 1))

    def options_of(self, campaign: int) -> range:
        return range(*self.first_options[campaign : campaign + 2])

    def by_campaign(self, amounts: np.ndarray) -> np.ndarray:
        """(campaigns, …): the sums of these (options, …) amounts."""
        return np.add.reduceat(amounts, self.first_options[:-1], dtype=amounts.dtype)

    @cached_property
    def campaign_channels(self) -> np.ndarray:
        """(campaigns, channels) Boolean: where each may send today."""
        return self.by_campaign(self.routes)

    @property
    def unlimited(self) -> np.ndarray:
        """(options,): those whose channels have no limit of any kind."""
        return ~(self.routes @ self._limited_channels)

    @cached_property
    def _cost_range(self) -> tuple[np.ndarray, np.ndarray]:
        """(campaigns,) each, in millionths: the lowest cost of a message, and the highest."""
        costs, usable = (
            np.rint(self.offer_costs * MICROS),
            self.campaign_channels[self.offer_campaign],
        )
        return (
            np.minimum.reduceat(costs.min(axis=1, where=usable, initial=np.inf), self.first_offers),
            np.maximum.reduceat(costs.max(axis=1, where=usable, initial=0), self.first_offers),
        )

    @property
    def lowest_costs(self) -> np.ndarray:
        """(campaigns,) in millionths; inf for one that is not running."""
        return self._cost_range[0]

    @cached_property
    def priced(self) -> np.ndarray:
        """(campaigns,) Boolean: those under a budget whose messages differ in what they spend."""
        rewards = [any(reward.fixed or reward.share for reward in its[1:]) for its in self.terms]
        return self.budgeted & (np.less(*self._cost_range) | rewards)

    @cached_property
    def affordable(self) -> np.ndarray:
        """(campaigns,): the messages that today's share of each budget buys, at its lowest cost."""
        lowest, messages = self.lowest_costs, np.full(len(self.campaigns), UNLIMITED)
        costly = self.budgeted & (lowest > 0)
        messages[costly] = np.minimum(self.day_budgets[costly] // lowest[costly], UNLIMITED - 1)
        return messages

    @cached_property
    def most_offers(self) -> int:
        """Of any `priced` campaign."""
        return int(self.offer_counts[self.priced].max(initial=1))

    @cached_property
    def _exclusive_sets(self) -> list[list[int]]:
        """A customer gets at most one message a day from each of these sets of campaigns."""
        labelled = defaultdict[object, list[int]](list)
        for at, campaign in enumerate(self.campaigns):
            groups = (("group", name.casefold()) for name in campaign.groups)
            for label in (*sorted(campaign.about.topics), *groups, at):
                labelled[label].append(at)
        return sorted([*labelled.values(), *self.spacing[:2].T.tolist()], key=len, reverse=True)

    @property
    def excludes(self) -> np.ndarray:
        """(campaigns, campaigns): which cannot reach a customer on the same day."""
        excludes = np.zeros((len(self.campaigns),) * 2, bool)
        for members in self._exclusive_sets:
            excludes[np.ix_(members, members)] = True
        return excludes

    @cached_property
    def rules(self) -> Rules:
        """Its first resources are the campaigns; channels with a capacity follow."""
        capacity = [channel.capacity for channel in self.conf.channels.values()]
        shared = [at for at, messages in enumerate(capacity) if messages is not None]
        members = np.arange(len(self.campaigns))[:, None] == self.campaign_of
        running = ([at for at in its if self.running[at]] for its in self._exclusive_sets)
        exclusive = _cliques(running, self.excludes & self.running).take(self.campaign_of, axis=1)
        due = self.running & self.weekdays[self.as_of.weekday()]
        sets = OptionSets(
            resources=np.vstack([members, self.routes.T[shared]]),
            exclusive=exclusive[exclusive.sum(axis=1) > 1],
            channels=self.routes.T[self.capped_channels],
        )
        cap = min(self.conf.caps.per_day, self.conf.caps.per_week)
        if cap > MAX_OVERLAPPING_CAP and sets.overlapping.sum() > _FEW_OPTIONS:
            raise ThemecastError(
                f"caps.per_day is {self.conf.caps.per_day}, but can be {MAX_OVERLAPPING_CAP} at "
                "most when so many campaigns are under overlapping rules (groups, never_with and "
                "caps per channel). Lower it, or drop some of those rules."
            )
        return Rules(
            sets,
            most=np.array(
                [*np.minimum(self.quotas, self.affordable), *(capacity[at] for at in shared)]
            ),
            least=np.array([*self.each("minimum", int) * due, *(0 for _ in shared)]),
        )


def _cliques(sets: Iterable[list[int]], excludes: np.ndarray) -> np.ndarray:
    """(cliques, campaigns): these sets, each grown as far as all its members exclude each other.

    A set that an earlier one covers is left out, so that the rules nest wherever they can.
    """
    covered, cliques = np.zeros_like(excludes), []
    for members in filter(None, sets):
        if covered[np.ix_(members, members)].all():
            continue
        joins = np.all(excludes[members], axis=0)
        for other in np.flatnonzero(joins):
            if joins[other]:
                joins &= excludes[other]
        covered[np.ix_(joins, joins)] = True
        cliques.append(joins)
    return np.array(cliques, bool).reshape(-1, len(excludes))
