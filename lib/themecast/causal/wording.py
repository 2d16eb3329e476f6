"""Rows of `uplift` and `offer_results` in words, for the step's summary and for the report.

Rows that an earlier version stored lack the later columns.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from themecast.causal.intervals import Interval

Row = Mapping[str, Any]

_NAMES_SHOWN = 3
_TWO_YEARS = 730
_ALERTS = {
    "share": (
        "The holdout's share is off",
        "Look for an export or a list that leaves held-out customers out, or an eligibility "
        "condition that other messages affect. Until then no gain or loss is claimed.",
    ),
    "outcomes": (
        "The holdout's outcomes seem to be missing",
        "Load the conversions of all customers, with or without a message. Until then no gain or "
        "loss is claimed.",
    ),
}


def interval(row: Row, name: str) -> Interval:
    return Interval(*(float(row[name + end]) for end in ("", "_low", "_high")))


def net_value(row: Row) -> Interval:
    if row.get("net_value") is None:
        return interval(row, "incremental_value").less(float(row["cost"]))
    return interval(row, "net_value")


def verdict(row: Row) -> Literal["a clear gain", "a clear loss", "not clearly a gain or a loss"]:
    _, low, high = net_value(row)
    if low > 0:
        return "a clear gain"
    return "a clear loss" if high < 0 else "not clearly a gain or a loss"


def money(amount: Any, unit: str | None, spec: str = "z,.0f") -> str:
    """A number or an `Interval`, with its currency."""
    unit = f" {unit}" if unit else ""
    if isinstance(amount, Interval):
        return f"{amount.value:{spec}}{unit} ({amount.low:{spec}} to {amount.high:{spec}})"
    return f"{amount:{spec}}{unit}"


def name_of(row: Row) -> str:
    return row["campaign"] or "All campaigns"


def listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def result_lines(row: Row) -> Iterator[str]:
    unit, name = row["currency"], name_of(row)
    if not row["campaign"]:
        name += f", {row['first_day']} to {row['last_day']}"
    added = (
        f"{name}: {row['messages']:,} messages added "
        f"{interval(row, 'incremental_conversions'):z,.0f} conversions, worth "
        f"{money(interval(row, 'incremental_value'), unit)}"
    )
    spent = f"{money(row['cost'], unit)} of costs"
    if row["rewards"]:
        spent += f" and {money(row['rewards'], unit)} of rewards"
    if row["cost"] or row["rewards"]:
        yield added
        yield f"  After {spent}: {money(net_value(row), unit)}, {verdict(row)}"
    else:
        yield f"{added}, {verdict(row)}"
    if row["withheld"] or row["bounced"]:
        yield f"  {row['bounced']:,} of them bounced; {row['withheld']:,} more were withheld"
    if row["shared_with"]:
        yield f"  {sharing(row, unit)}"
    yield from (f"  {line}" for line in sales_lines(row, unit))


def sales_lines(row: Row, unit: str | None) -> Iterator[str]:
    """Nothing unless the campaign has merchants."""
    if row.get("sales") is None:
        return
    joint = f", together with {listed(row['shared_with'])}" if row["shared_with"] else ""
    yield (
        f"Incremental sales at its merchants: {money(interval(row, 'incremental_sales'), unit)}, "
        f"of {money(row['sales'], unit)} in all{joint}"
    )
    if row.get("share") is not None:
        yield (
            f"Their share of the theme is {row['share']:.1%}, a shift of "
            f"{in_points(interval(row, 'share_shift')):+z.2f} points; sales at its other merchants "
            f"changed by {money(interval(row, 'other_merchants_sales'), unit, '+z,.0f')}"
        )


def in_points(share: Interval) -> Interval:
    return Interval(*(100 * number for number in share))


def sharing(row: Row, unit: str | None) -> str:
    return (
        f"That is its share of {money(interval(row, 'joint_value'), unit)}, added together with "
        f"{listed(row['shared_with'])}; a `holdout` of its own would tell them apart"
    )


def wait(row: Row) -> str:
    """Until the effect that the settings name would show."""
    days = row["days_to_detect"]
    if days > _TWO_YEARS:
        return "in over two years"
    return f"in {days:,} more day{'s' * (days != 1)} at the earliest" if days else "by now"


def power(row: Row, effect: float) -> str:
    text = f"An effect of {100 * effect:g} conversions per 100 messages would show {wait(row)}"
    if not row["days_to_detect"]:
        return text
    return f"{text}; so far only one of {100 * row['detectable_effect']:,.0f} per 100 would"


def offers_verdict(rows: Sequence[Row]) -> str:
    """Of one campaign's offers, best first."""
    best = rows[0]
    lead = f"{money(interval(best, 'lead'), best['currency'], 'z,.2f')} a message"
    if best["favoured"]:
        return f"{best['offer']} earns most: it leads by {lead}"
    return f"No offer is clearly best: {best['offer']} less the next is {lead}"


def offer_lines(rows: Sequence[Row]) -> Iterator[str]:
    yield f"  {offers_verdict(rows)}"
    for row in rows:
        yield (
            f"    {row['offer']}: {row['messages']:,} messages; "
            f"{interval(row, 'conversion_rate'):.1%} convert, for a net "
            f"{money(interval(row, 'net_value'), row['currency'], 'z,.2f')} a message"
        )


def holdout_alerts(faults: Sequence[Row]) -> Iterator[tuple[str, str]]:
    """A title and a text for each kind of fault."""
    for kind, (title, advice) in _ALERTS.items():
        if own := [fault for fault in faults if fault["kind"] == kind]:
            others = f" Likewise {listed(list(map(name_of, own[1:])))}." if own[1:] else ""
            yield title, f"{name_of(own[0])}: {own[0]['fault']}.{others} {advice}"
