"""Compares a campaign's offers, as if each had gone to all of the campaign's recipients.

Offers are chosen per customer, so a message counts in inverse proportion to its logged chance.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from math import sqrt
from operator import add

from themecast.causal.intervals import Estimate, Interval, Moments

TERMS = (
    *("messages", "cost", "rewards", "conversions", "earned"),
    *("weight", "weighted_conversions", "weighted_earned", "weighted_cost"),
)
"""Sums over a customer's messages. `earned` is their conversions' value, less rewards."""

_AT = {name: at for at, name in enumerate(TERMS)}
_FEWEST_CUSTOMERS = 10
_STANDARD_ERRORS, _LEAST_OPEN = 3, 0.98


@dataclass(frozen=True)
class OfferResult:
    offer: str
    messages: int
    cost: float
    rewards: float
    conversion_rate: Interval
    net_value: Interval
    """Per message, of all conversions: only differences between offers are caused by them."""
    lead: Interval
    """Its `net_value` less that of the best of the others, whichever that truly is."""

    @property
    def is_favoured(self) -> bool:
        return self.lead.low > 0


def compare_offers(by_offer: Mapping[str, Moments]) -> list[OfferResult]:
    """Best first, or none unless there are two to compare. Those hardly sent are left out."""
    usable = {name: own for name, own in by_offer.items() if own.count >= _FEWEST_CUSTOMERS}
    if len(usable) < 2:
        return []
    pooled = reduce(add, usable.values())
    if not pooled.sums[_AT["conversions"]]:  # the intervals would be sure of the costs alone
        return []
    nets = {name: _net_value(own, pooled) for name, own in usable.items()}
    messages = sum(own.sums[_AT["messages"]] for own in by_offer.values())
    is_fair = all(_was_open_to_all(own, messages) for own in usable.values())
    results = []
    for name, own in usable.items():
        leads = [Interval.of(nets[name] - net) for other, net in nets.items() if other != name]
        lead = Interval(*map(min, zip(*leads, strict=True)))
        rate = _mean(own, pooled, "conversions")
        sent, cost, rewards = own.sums[:3]
        results.append(
            OfferResult(
                name,
                round(sent),
                cost,
                rewards,
                Interval(rate.value, max(rate.low, 0), min(rate.high, 1)),
                Interval.of(nets[name]),
                lead if is_fair else lead.reaching(0),
            )
        )
    return sorted(results, key=lambda result: (-result.net_value.value, result.offer))


def _was_open_to_all(own: Moments, messages: float) -> bool:
    """If so, its weights add up to the campaign's messages, but for chance."""
    weight = _AT["weight"]
    chance = _STANDARD_ERRORS * sqrt(own.products[weight, weight])
    return bool(own.sums[weight] > _LEAST_OPEN * messages - chance)


def _net_value(own: Moments, pooled: Moments) -> Estimate:
    return _mean(own, pooled, "earned") - _ratio(own, "weighted_cost")


def _mean(own: Moments, pooled: Moments, name: str) -> Estimate:
    """Any offer's conversion could have come from one of its messages with a large weight."""
    term, weight = _AT[name], _AT["weight"]
    sizes = [each.dispersion(each.scatter[term, term] / each.count, term) for each in (own, pooled)]
    size = max(sizes, key=abs) * own.products[weight, weight] / own.sums[weight] ** 2
    estimate = _ratio(own, f"weighted_{name}")
    return estimate.with_events(size, size * estimate.value)


def _ratio(moments: Moments, name: str) -> Estimate:
    return moments.estimate(lambda sums: sums[_AT[name]] / sums[_AT["weight"]])
