"""Sums of a rollout's messages, each with a range that should hold nine outcomes in ten.

A range adds four errors in quadrature: the response model's posterior, the sample, the luck of who
converts, and an allowance for what a forecast holds still, such as scores and the model itself.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from themecast.allocation.rules.rulebook import Rulebook
from themecast.planning import nights
from themecast.planning.rollout import COST, GROSS, MESSAGES, REWARDS, Rollout, SamplePast, Scenario
from themecast.planning.sample import typical_rewards
from themecast.response.model import MODE

FIGURES = ("messages", "reached", "cost", "rewards", "value")
_TAILS, _Z = (0.05, 0.95), 1.645
_DRIFT = {"messages": 0.03, "reached": 0.05, "cost": 0.03, "rewards": 0.1, "value": 0.08}
"""Standard deviations, as shares of a figure. These and the next two come from simulated nights."""
_SWITCHING = 0.2
"""The standard deviation of the share of messages that learning moves from the cheapest offer or
channel to the dearest."""
_NARROWING = 0.6
"""Once it has measured, the response model errs by about this share of its Laplace posterior."""
_MESSAGES_PER_CAMPAIGN = 200
"""At most so many are valued under each draw from the posterior."""


class Estimates(NamedTuple):
    """(groups,) each."""

    expected: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class EffectErrors:
    """(draws, campaigns) each: how far its messages' effects may lie off, as a share of them."""

    uplifts: np.ndarray
    conversions: np.ndarray

    @classmethod
    def of(cls, scenario: Scenario, rollout: Rollout) -> EffectErrors:
        messages, count = rollout.messages, len(scenario.book.campaigns)
        # Systematic sampling in proportion to weight, so that the messages count equally.
        order = np.argsort(messages.campaigns, kind="stable")
        totals = np.bincount(messages.campaigns, rollout.weights, count)
        sizes = np.bincount(messages.campaigns, None, count).clip(max=_MESSAGES_PER_CAMPAIGN)
        steps = (rollout.weights * (sizes / totals.clip(1e-9))[messages.campaigns])[order]
        some = order[np.searchsorted(steps.cumsum(), np.arange(sizes.sum()) + 0.5)]
        facts = SamplePast(scenario, np.zeros(count)).facts(0)
        model = scenario.book.response.model
        spread = (model.values - model.values[MODE]) * (_NARROWING if model.is_measured else 1)
        values = model.values[MODE] + spread
        sums = nights.posterior_effects(facts, scenario.book, messages.take(some), values)
        uplifts, conversions = ((each[1:] - each[0]) / np.abs(each[0]).clip(1e-9) for each in sums)
        is_incremental = scenario.book.conf.uplift.allocate is not False
        return cls(uplifts if is_incremental else conversions, conversions)

    def uplift_factors(self) -> np.ndarray:
        """(2, campaigns): how poorly and how well each one's messages may work."""
        return (1 + np.quantile(self.uplifts, _TAILS, axis=0)).clip(0)


@dataclass(frozen=True)
class _Groups:
    """A rollout's messages by campaign, by day, by both or by neither."""

    rollout: Rollout
    by_campaign: bool
    by_day: bool

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Of the cells, which keep campaigns apart in any case: campaigns, and days or 1."""
        days, campaigns = self.rollout.paused.shape
        return campaigns, days if self.by_day else 1

    @cached_property
    def cells(self) -> np.ndarray:
        """(messages,), as is `places`."""
        return self.rollout.messages.campaigns * self.shape[1] + self.rollout.days * self.by_day

    @cached_property
    def places(self) -> np.ndarray:
        return self.cells if self.by_campaign else self.cells % self.shape[1]

    @cached_property
    def people(self) -> tuple[np.ndarray, np.ndarray]:
        """Each customer's first message in each group; and for each message, which that is."""
        keys = self.places * 2**32 + self.rollout.messages.rows
        _, firsts, of_message = np.unique(keys, return_index=True, return_inverse=True)
        return firsts, of_message

    def cell_sums(self, values: np.ndarray) -> np.ndarray:
        sums = np.bincount(self.cells, self.rollout.weights * values, np.prod(self.shape))
        return sums.reshape(self.shape)

    def merge(self, cells: np.ndarray) -> np.ndarray:
        """(…, groups), from (…, campaigns, days or 1)."""
        return cells.reshape(*cells.shape[:-2], -1) if self.by_campaign else cells.sum(axis=-2)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(groups,), from each message's value."""
        return self.merge(self.cell_sums(values))

    def scaled_sums(self, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(n, groups): with each value times its campaign's (n, campaigns) share."""
        return self.merge(shares[:, :, None] * self.cell_sums(values))


@dataclass(frozen=True)
class Ranges:
    scenario: Scenario
    rollout: Rollout
    posterior: EffectErrors
    responses: np.ndarray
    """(2, 4, campaigns): the share by which each figure changes once the nights have learnt that
    the messages work that poorly, or that well, and so send fewer or more."""

    def by(self, *, campaign: bool, day: bool) -> dict[str, Estimates]:
        """Each of `FIGURES`. With both, a campaign's days follow each other."""
        groups = _Groups(self.rollout, campaign, day)
        messages, cost, rewards, gross = self.rollout.figures
        firsts = np.bincount(groups.people[0], None, len(messages))
        each = zip(FIGURES, (messages, firsts, cost, rewards, gross - cost - rewards), strict=True)
        found = {}
        for name, values in each:
            variance = self._sampling_variance(groups, values)
            variance += groups.sums(self._luck(name, groups, values))
            variance += sum(groups.sums(drift) ** 2 for drift in self._drifts(name, groups, values))
            shifts = np.array(self._model_shifts(name, groups, values))
            below, above = (
                np.sqrt(_Z**2 * variance + (side.max(axis=1).clip(0) ** 2).sum(axis=0))
                for side in (-shifts, shifts)
            )
            expected = groups.sums(values)
            low = (expected - below).clip(-np.inf if name == "value" else 0)
            found[name] = Estimates(expected, low, expected + above)
        return self._within_limits(found, groups)

    @cached_property
    def _is_full(self) -> np.ndarray:
        """(messages,) Boolean: its campaign used up its quota or budget that day."""
        return self.rollout.is_full[self.rollout.days, self.rollout.messages.campaigns]

    def _is_free(self, name: str, groups: _Groups) -> np.ndarray:
        """(messages,) Boolean: no limit fixes what it adds to this figure."""
        rollout, campaigns = self.rollout, self.rollout.messages.campaigns
        by_money = (rollout.short_of_money & self.scenario.book.priced)[rollout.days, campaigns]
        is_count = name in ("messages", "cost") or (
            name == "reached" and groups.by_campaign and groups.by_day
        )
        return ~(self._is_full & ~by_money & is_count)

    def _sampling_variance(self, groups: _Groups, values: np.ndarray) -> np.ndarray:
        """Horvitz and Thompson's. Under a full limit, only how the messages differ counts."""
        (firsts, person), rollout = groups.people, self.rollout
        means = groups.cell_sums(values) / groups.cell_sums(rollout.figures[MESSAGES]).clip(1e-9)
        errors = rollout.weights * (values - means.ravel()[groups.cells] * self._is_full)
        left_out = 1 - 1 / self.scenario.sample.weights[rollout.messages.rows[firsts]]
        squares = left_out * np.bincount(person, errors, len(firsts)) ** 2
        return groups.sums(np.bincount(firsts, squares, len(values)) / rollout.weights)

    def _luck(self, name: str, groups: _Groups, values: np.ndarray) -> np.ndarray:
        """(messages,): the variance from who converts, and from who is open to a message."""
        if name not in ("rewards", "value"):
            return values**2 * self._is_free(name, groups)
        messages, figures = self.rollout.messages, self.rollout.figures
        rewards = figures[REWARDS] ** 2 * (1 / messages.conversions.clip(1e-9) - 1)
        caused = figures[GROSS] ** 2 / np.abs(messages.uplifts).clip(1e-6)
        return rewards + caused if name == "value" else rewards

    def _drifts(self, name: str, groups: _Groups, values: np.ndarray) -> list[np.ndarray]:
        """(messages,) each: standard deviations that all messages have in common."""
        book, messages = self.scenario.book, self.rollout.messages
        sizes = np.abs(self.rollout.figures[GROSS] if name == "value" else values)
        drifts = [_DRIFT[name] * sizes * self._is_free(name, groups)]
        if name == "cost":
            drifts.append(_SWITCHING * _cost_spreads(book)[messages.campaigns])
        if name == "rewards":
            rewards, starts = typical_rewards(book), book.first_offers
            spreads = np.maximum.reduceat(rewards, starts) - np.minimum.reduceat(rewards, starts)
            drifts.append(_SWITCHING * spreads[messages.campaigns] * messages.conversions)
        return drifts

    def _model_shifts(self, name: str, groups: _Groups, values: np.ndarray) -> list[np.ndarray]:
        """(2, groups) each: where the ends of the posterior would put the figure, from its sum."""
        figures, shifts = self.rollout.figures, []
        if name != "value":
            moved = {"cost": COST, "rewards": REWARDS}.get(name, MESSAGES)
            shifts.append(groups.scaled_sums(values, self.responses[:, moved]))
        if name in ("rewards", "value"):
            draws = groups.scaled_sums(figures[REWARDS], self.posterior.conversions)
            if name == "value":
                draws = groups.scaled_sums(np.abs(figures[GROSS]), self.posterior.uplifts) - draws
            shifts.append(np.quantile(draws, _TAILS, axis=0))
        return shifts

    def _within_limits(self, found: dict[str, Estimates], groups: _Groups) -> dict[str, Estimates]:
        """No range passes a quota or a budget, and nobody is reached without a message."""
        book = self.scenario.book
        quotas = self.scenario.sending_days().T * book.quotas[:, None].astype(float)
        budgets = [[np.inf if c.budget is None else book.budget_left(c)] for c in book.campaigns]
        ceilings = {
            "messages": quotas if groups.by_day else quotas.sum(axis=1, keepdims=True),
            "cost": np.broadcast_to(np.array(budgets, float), groups.shape),
        }
        for name, most in ceilings.items():
            found[name] = _at_most(found[name], groups.merge(most))
        everyone = self.scenario.sample.weights.sum()
        found["reached"] = _at_most(found["reached"], found["messages"].high.clip(max=everyone))
        return found


def _at_most(estimates: Estimates, ceilings: np.ndarray) -> Estimates:
    high = np.maximum(estimates.high.clip(max=ceilings), estimates.expected)
    return estimates._replace(high=high)


def _cost_spreads(book: Rulebook) -> np.ndarray:
    """(campaigns,): the cost of each one's dearest message, less that of its cheapest."""
    return np.array(
        [
            np.ptp(book.costs_of(at)[:, [name in campaign.channels for name in book.channels]])
            for at, campaign in enumerate(book.campaigns)
        ]
    )
