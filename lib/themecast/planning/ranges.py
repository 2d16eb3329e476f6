"""Sums of a rollout's messages, each with a range that should hold nine outcomes in ten.

A range adds four errors in quadrature: the response model's posterior, the sample, the luck of who
converts, and an allowance for what a forecast holds still, such as scores and the model itself.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from themecast.planning import nights
from themecast.planning.rollout import COST, GROSS, MESSAGES, REWARDS, Rollout, SamplePast, Scenario

FIGURES = ("messages", "reached", "cost", "rewards", "value")
_TAILS, _Z = (0.05, 0.95), 1.645
_DRIFT = {"messages": 0.03, "reached": 0.05, "cost": 0.03, "rewards": 0.1, "value": 0.08}
"""Standard deviations, as shares of a figure. They were chosen on simulated nights."""
_MESSAGES_PER_CAMPAIGN = 200
"""At most so many are valued under each draw from the posterior."""


class Estimates(NamedTuple):
    """(groups,) each."""

    expected: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Posterior:
    """(draws, campaigns) each: how far its messages' effects may lie off, as a share of them."""

    uplifts: np.ndarray
    conversions: np.ndarray

    @classmethod
    def of(cls, scenario: Scenario, rollout: Rollout) -> Posterior:
        messages, count = rollout.messages, len(scenario.book.campaigns)
        # Systematic sampling in proportion to weight, so that the messages count equally.
        order = np.argsort(messages.campaigns, kind="stable")
        totals = np.bincount(messages.campaigns, rollout.weights, count)
        sizes = np.bincount(messages.campaigns, None, count).clip(max=_MESSAGES_PER_CAMPAIGN)
        steps = (rollout.weights * (sizes / totals.clip(1e-9))[messages.campaigns])[order]
        some = order[np.searchsorted(steps.cumsum(), np.arange(sizes.sum()) + 0.5)]
        facts = SamplePast(scenario, np.zeros(count)).facts(0)
        sums = nights.posterior_effects(facts, scenario.book, messages.take(some))
        uplifts, conversions = ((each[1:] - each[0]) / np.abs(each[0]).clip(1e-9) for each in sums)
        is_incremental = scenario.book.conf.uplift.allocate is not False
        return cls(uplifts if is_incremental else conversions, conversions)

    def uplift_factors(self) -> np.ndarray:
        """(2, campaigns): how poorly and how well each one's messages may work."""
        return (1 + np.quantile(self.uplifts, _TAILS, axis=0)).clip(0)


@dataclass(frozen=True)
class Ranges:
    scenario: Scenario
    rollout: Rollout
    posterior: Posterior
    responses: np.ndarray
    """(2, 4, campaigns): the share by which each figure changes once the nights have learnt that
    the messages work that poorly, or that well, and so send fewer or more."""

    def by(self, *, campaign: bool, day: bool) -> dict[str, Estimates]:
        """Each of `FIGURES`. With both, a campaign's days follow each other."""
        rollout, book, days = self.rollout, self.scenario.book, self.scenario.days
        messages, weights, count = rollout.messages, rollout.weights, len(book.campaigns)
        spans = days if day else 1
        cells = messages.campaigns * spans + rollout.days * day
        groups = cells if campaign else rollout.days * day
        size = spans * (count if campaign else 1)

        def by_cell(values: np.ndarray) -> np.ndarray:
            return np.bincount(cells, weights * values, count * spans).reshape(count, spans)

        def scaled(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
            """(n, groups): sums of the values, each times its campaign's (n, campaigns) share."""
            sums = by_cell(values)
            return (shares[:, :, None] * sums).reshape(-1, size) if campaign else shares @ sums

        _, firsts, person = np.unique(
            groups * len(self.scenario.sample) + messages.rows,
            return_index=True,
            return_inverse=True,
        )
        each = dict(zip(("messages", "cost", "rewards"), rollout.figures[:GROSS], strict=True))
        each["reached"] = np.bincount(firsts, None, len(messages)).astype(float)
        gross = rollout.figures[GROSS]
        each["value"] = gross - each["cost"] - each["rewards"]

        is_full = rollout.is_full[rollout.days, messages.campaigns]
        by_money = rollout.short_of_money[rollout.days, messages.campaigns]
        # A limit that is used up fixes the messages, or else the spend.
        is_fixed = {"messages": is_full & ~(by_money & book.priced[messages.campaigns])}
        is_fixed["cost"] = is_fixed["messages"] & _has_one_cost(self.scenario)[messages.campaigns]
        is_fixed["reached"] = is_fixed["messages"] & (day and campaign)
        chances = messages.conversions.clip(1e-9)
        luck = {"rewards": each["rewards"] ** 2 * (1 - chances) / chances}
        luck["value"] = luck["rewards"] + gross**2 / np.abs(messages.uplifts).clip(1e-6)
        draws = {"rewards": scaled(self.posterior.conversions, each["rewards"])}
        draws["value"] = scaled(self.posterior.uplifts, np.abs(gross)) - draws["rewards"]
        responses = {"messages": MESSAGES, "reached": MESSAGES, "cost": COST, "rewards": REWARDS}

        found = {}
        for name in FIGURES:
            values = each[name]
            free = np.abs(gross if name == "value" else values) * ~is_fixed.get(name, np.False_)
            variance = (_DRIFT[name] * np.bincount(groups, weights * free, size)) ** 2
            # Under a limit that is used up, only how the messages differ adds sampling error.
            means = (by_cell(values) / by_cell(np.ones(len(values))).clip(1e-9)).ravel()[cells]
            errors = np.bincount(person, weights * (values - means * is_full), len(firsts))
            left_out = 1 - 1 / self.scenario.sample.weights[messages.rows[firsts]]
            variance += np.bincount(groups[firsts], left_out * errors**2, size)
            variance += np.bincount(groups, weights * luck.get(name, free * np.abs(values)), size)
            shifts = []
            if name in draws:
                shifts.append(np.quantile(draws[name], _TAILS, axis=0))
            if name in responses:
                shifts.append(scaled(self.responses[:, responses[name]], values))
            below = _Z**2 * variance + sum(shift.min(axis=0).clip(max=0) ** 2 for shift in shifts)
            above = _Z**2 * variance + sum(shift.max(axis=0).clip(0) ** 2 for shift in shifts)
            expected = np.bincount(groups, weights * values, size)
            low = (expected - np.sqrt(below)).clip(-np.inf if name == "value" else 0)
            found[name] = Estimates(expected, low, expected + np.sqrt(above))
        return self._within_limits(found, campaign, day)

    def _within_limits(
        self, found: dict[str, Estimates], campaign: bool, day: bool
    ) -> dict[str, Estimates]:
        """No range passes a quota or a budget, and nobody is reached without a message."""
        book, sending = self.scenario.book, self.scenario.sending_days().T
        quotas = sending * book.quotas[:, None].astype(float)
        budgets = [[np.inf if c.budget is None else book.budget_left(c)] for c in book.campaigns]
        ceilings = {
            "messages": quotas if day else quotas.sum(axis=1, keepdims=True),
            "cost": np.array(budgets, float).repeat(self.scenario.days if day else 1, axis=1),
        }
        for name, most in ceilings.items():
            found[name] = _at_most(found[name], most.ravel() if campaign else most.sum(axis=0))
        everyone = self.scenario.sample.weights.sum()
        found["reached"] = _at_most(found["reached"], found["messages"].high.clip(max=everyone))
        return found


def _at_most(estimates: Estimates, ceilings: np.ndarray) -> Estimates:
    return estimates._replace(
        high=np.maximum(estimates.high.clip(max=ceilings), estimates.expected)
    )


def _has_one_cost(scenario: Scenario) -> np.ndarray:
    """(campaigns,) Boolean: all its messages cost the same."""
    channels = scenario.book.conf.channels
    return np.array(
        [
            len({offer.cost + channels[name].cost for offer in c.all_offers for name in c.channels})
            == 1
            for c in scenario.book.campaigns
        ]
    )
