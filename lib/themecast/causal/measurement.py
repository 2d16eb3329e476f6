"""What a campaign's messages earned, and whether its holdout can be trusted to show that."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from decimal import Decimal
from math import ceil, sqrt

from themecast.causal.holdouts import Lift, lift
from themecast.causal.intervals import Interval, Moments

OUTCOMES = (
    *("share_conversions", "share_value"),
    *("whole_conversions", "whole_value"),
    *("rival_conversions", "rival_value"),
    "unprompted",
)
"""A customer's first terms. A purchase may convert for several campaigns: `share` is this one's
part of it, `whole` is all of it, and `rival` is all of it if another's message was credited.
`unprompted` is the share of the conversions that followed no message."""

FEWEST_CUSTOMERS = 10
_SHARE, _WHOLE, _RIVAL, _UNPROMPTED = 0, 2, 4, 6
_FALSE_ALARMS = 0.001
_STANDARD_ERRORS = 3.5
_SHORTFALL = 0.75
_MOSTLY_OWN = 0.99
_POWER = 0.84
"""Standard errors that an effect must lie beyond the margin, to show four times in five."""


@dataclass(frozen=True)
class Spending:
    messages: int = 0
    withheld: int = 0
    bounced: int = 0
    cost: Decimal = Decimal(0)
    rewards: Decimal = Decimal(0)

    def __add__(self, other: Spending) -> Spending:
        return Spending(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Measurement:
    """Totals over the customers outside the holdout."""

    all_conversions: float
    conversions: Interval
    value: Interval
    net_value: Interval
    joint_value: Interval | None
    """What all the campaigns that share its purchases added to them, where that matters."""
    variance_reduction: float
    detectable: float
    """The conversions added that would show four times in five."""


def measure(
    open_to: Moments, held_out: Moments, spent: Spending, *, alone: bool, shares: bool, doubt: bool
) -> Measurement:
    """From the moments of `OUTCOMES` and covariates.

    Args:
        alone: It has a holdout of its own, which shows its effect apart from all others.
        shares: Other campaigns may claim its purchases. The estimate is then its share, and the
            interval holds any split of the joint effect that the credited conversions allow.
        doubt: The holdout may be faulty, so that no effect at all cannot be ruled out.
    """
    outcome = _WHOLE if alone else _SHARE
    found = _lift(open_to, held_out, outcome)
    intervals, joint_value = [Interval.of(found.conversions), Interval.of(found.value)], None
    if shares and not alone and open_to.sums[_WHOLE] > open_to.sums[_SHARE]:
        joint = _lift(open_to, held_out, _WHOLE)
        for at, whole in enumerate((joint.conversions, joint.value)):
            least = max(whole.low - open_to.sums[_RIVAL + at], 0)
            intervals[at] = intervals[at].reaching(whole.low, whole.high, least)
        if open_to.sums[_SHARE] < _MOSTLY_OWN * open_to.sums[_WHOLE]:
            joint_value = Interval.of(joint.value)
    intervals.append(intervals[1].less(float(spent.cost + spent.rewards)))
    if doubt:
        intervals = [interval.reaching(0) for interval in intervals]
        joint_value = joint_value and joint_value.reaching(0)
    added = found.conversions
    detectable = added.value - added.low + _POWER * sqrt(added.variance)
    conversions, value, net_value = intervals
    return Measurement(
        float(open_to.sums[_WHOLE if shares else outcome]),
        conversions,
        value,
        net_value,
        joint_value,
        found.variance_reduction,
        detectable,
    )


def days_until(effect: float, detectable: float, days: int) -> int:
    """The further days until an effect would show, given what shows after `days` at this pace.

    Both are per message. The effect's total grows with the days, and its noise with their root.
    """
    return max(ceil(days * (detectable / effect) ** 2) - days, 0)


def share_fault(held_out: int, customers: int, share: float, tests: int = 1) -> str | None:
    """What is wrong, if chance would give such a holdout once in 1,000 sets of `tests`."""
    from scipy.special import bdtr, bdtrc

    tail = min(bdtr(held_out, customers, share), bdtrc(held_out - 1, customers, share))
    if not 2 * tail * tests < _FALSE_ALARMS:
        return None
    return (
        f"{held_out:,} of {customers:,} customers are held out ({held_out / customers:.1%}), and "
        f"the settings say {100 * share:g}%"
    )


def outcomes_fault(open_to: Moments, held_out: Moments, *, may_be_none: bool = False) -> str | None:
    """What is wrong, if the holdout converts too rarely for its outcomes to be complete.

    The others' conversions that followed no message are a floor, whatever the messages did.

    Args:
        may_be_none: It is no fault that nobody converts unprompted, as at a small merchant.
    """
    seen = held_out.sums[_WHOLE]
    if not (seen or may_be_none) and _lift(open_to, held_out, _WHOLE).conversions.low > 0:
        return f"none of {held_out.count:,} held-out customers converted"
    floor, own = (group.take([_UNPROMPTED]) for group in (open_to, held_out))
    ratio = own.count / floor.count
    expected = floor.sums[0] * ratio
    spread = sqrt(max(floor.scatter[0, 0], 0) * ratio * (1 + ratio))
    if own.sums[0] < min(_SHORTFALL * expected, expected - _STANDARD_ERRORS * spread):
        return (
            f"held-out customers converted {own.sums[0]:,.0f} times, where as many others did so "
            f"{expected:,.0f} times without a message"
        )
    return None


def _lift(open_to: Moments, held_out: Moments, first: int) -> Lift:
    terms = [first, first + 1, *range(len(OUTCOMES), len(open_to.sums))]
    return lift(open_to.take(terms), held_out.take(terms))
