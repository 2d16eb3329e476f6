"""The rows of `campaigns`, and the lines that sum a night up from them."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from themecast.allocation.night import Night
from themecast.allocation.records import PlanTotals
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.rulebook import MICROS
from themecast.allocation.solver.rules import UNLIMITED

Row = Mapping[str, Any]

_OUTSIDE = (Reason.NOT_RUNNING, Reason.ELIGIBILITY, Reason.HOLDS_PRODUCT, Reason.NO_TRANSACTIONS)
"""Those whom these rules stop are not of a campaign's audience."""
_MOST_LISTED = 50


def campaign_rows(
    night: Night, totals: PlanTotals, policy_version: str, notes: Sequence[str]
) -> list[dict[str, Any]]:
    book, figures, rows = night.book, json.dumps(_figures(night, totals) | {"notes": notes}), []
    rules, short_of_money = night.rules, night.short_of_money
    for at, campaign in enumerate(book.campaigns):
        sent, limit = totals.by_campaign[campaign.name], int(rules.most[at])
        spend, left = totals.costs[at] + totals.rewards[at], book.budget_left(campaign)
        by_budget = bool(short_of_money[at])
        status = (
            "paused" if night.shortfalls[at] else "running" if book.running[at] else "not running"
        )
        price = float(night.optimum.worth[at]) if limit < UNLIMITED else 0.0
        if book.priced[at]:
            budget_price = float(night.budgets.prices[at] * MICROS)
            price = budget_price * float(spend / sent) if budget_price and sent else price
        else:
            budget_price = price / float(book.lowest_costs[at] / MICROS) if by_budget else 0.0
        rows.append(
            {
                "campaign": campaign.name,
                "position": at,
                "theme": campaign.about.theme_text,
                "rules": campaign.model_dump_json(),
                "status": status,
                "shortfall": int(night.shortfalls[at]),
                "daily_limit": limit if limit < UNLIMITED else None,
                "limited_by": "budget" if by_budget else "quota" if sent == limit else None,
                "audience": totals.customers["scored"],
                "funnel": _funnel(totals.reasons[at]),
                "sent": sent,
                "expected_value": _money(totals.values[at]),
                "spend": spend,
                "budget_left": None if left is None else _money(left - spend),
                "price": price,
                "budget_price": budget_price,
                "night": figures,
                "policy_version": policy_version,
                "rewards": totals.rewards[at],
            }
        )
    return rows


def _figures(night: Night, totals: PlanTotals) -> dict[str, Any]:
    """The whole plan's figures. Values leave mandatory messages out."""
    book, optimum = night.book, night.optimum
    value = float(totals.values[~book.mandatory].sum())
    tolls = float(totals.tolls[~book.mandatory].sum())  # the solver's figures are net of them
    best, bound = night.optimal_value + tolls, max(night.bound + tolls, value)
    in_order = night.priority_order_value + tolls
    shared = [name for name, channel in book.conf.channels.items() if channel.capacity is not None]
    counted = ("scored", "eligible", "holdout", "explored", "reached")
    return {
        "customers": {name: totals.customers[name] for name in counted},
        "currency": book.conf.money_unit,
        "holdout_share": book.conf.holdout,
        "expected_value": value,
        "fatigue_tolls": tolls,
        "upper_bound": bound,
        "gap": 1 - max(value, 0) / bound if bound else 0.0,
        "solver_gap": max(solution.gap for solution in night.solutions),
        "exploration_cost": best - value if best - value > 1e-5 * best else 0,
        "timed_out": any(solution.timed_out for solution in night.solutions),
        "optimal_value": best,
        "priority_order_value": in_order,
        "gain_over_priority_order": best / in_order - 1 if in_order else 0.0,
        "gain_is_estimated": totals.customers["scored"] > book.conf.allocation.core_size
        or bool(night.budgets.prices.any()),
        "channels": {name: totals.by_channel[name] for name in book.channels},
        "offers": {
            campaign.name: {
                book.offer_names[o]: int(totals.by_offer[o])
                for o in np.flatnonzero(book.offer_campaign == at)
            }
            for at, campaign in enumerate(book.campaigns)
            if len(campaign.offers) > 1
        },
        "channel_prices": dict(
            zip(shared, optimum.worth[len(book.campaigns) :].tolist(), strict=True)
        ),
    }


def _funnel(lost: np.ndarray) -> list[dict[str, Any]]:
    rules = list(Reason)[1:]
    return [
        {"rule": reason.name.lower(), "lost": int(lost[reason]), "left": int(left)}
        for reason, left in zip(rules, lost.sum() - lost[rules].cumsum(), strict=True)
    ]


def _money(amount: float | Decimal) -> Decimal:
    return Decimal(f"{amount:.6f}")


def in_currency(amount: float | Decimal, night: Row, sign: str = "") -> str:
    """An amount in the currency of the night's figures, where its settings named one."""
    digits = 4 if 0 < abs(float(amount)) < 0.1 else 2
    return f"{amount:{sign},.{digits}f} {night.get('currency', '')}".rstrip()


def summary_lines(rows: Sequence[Row]) -> list[str]:
    night = json.loads(rows[0]["night"])
    customers, bound = night["customers"], night["upper_bound"]
    gap = f"gap {night['gap']:.3%} to a proven bound of {in_currency(bound, night)}"
    if night["exploration_cost"]:
        gap += f" (exploration costs {in_currency(night['exploration_cost'], night)})"
    about = "about " if night["gain_is_estimated"] else ""
    lines = [
        f"{sum(row['sent'] for row in rows):,} messages for {customers['reached']:,} of "
        f"{customers['scored']:,} customers ({customers['holdout']:,} held out, "
        f"{customers['explored']:,} explored)",
        f"Expected value {in_currency(night['expected_value'], night)}; {gap}",
        f"The optimum gains {about}{night['gain_over_priority_order']:.1%} over priority order",
    ]
    if night["timed_out"]:
        lines.append("The solver stopped at its time limit; the plan keeps every rule")
    running = [row for row in rows if row["status"] != "not running"]
    if len(running) > _MOST_LISTED:
        silent = [row for row in running if not row["sent"]]
        lines.append(
            f"{len(running) - len(silent):,} of {len(running):,} campaigns sent messages; the "
            "table `campaigns` has a row for each"
        )
        running = silent
    lines += [f"{row['campaign']}: {_campaign_line(row, night)}" for row in running]
    return lines + night["notes"]


def _campaign_line(row: Row, night: Row) -> str:
    if row["status"] == "paused":
        minimum = json.loads(row["rules"])["minimum"]
        return f"PAUSED tonight, {row['shortfall']:,} short of its minimum of {minimum:,}"
    line = f"{row['sent']:,} sent"
    if row["sent"] and (offers := night.get("offers", {}).get(row["campaign"])):
        line += f" ({', '.join(f'{name} {sent:,}' for name, sent in offers.items())})"
    if row["spend"]:
        line += f" for {in_currency(row['spend'], night)}"
    if row.get("rewards"):
        line += f", of which {in_currency(row['rewards'], night)} in expected rewards"
    if not row["sent"]:
        return f"{line}; {stopping_rule(row)}"
    if row["budget_price"]:
        unit = night.get("currency") or "unit"
        return (
            f"{line}; one more {unit} of budget is worth {in_currency(row['budget_price'], night)}"
        )
    if row["price"]:
        return f"{line}; one more is worth {in_currency(row['price'], night)}"
    rule = "" if row["limited_by"] else stopping_rule(row)
    return f"{line}; {rule}" if rule else line


def stopping_rule(row: Row) -> str:
    """What stopped most of a campaign's own audience; empty if nothing stopped any of them."""
    lost = {Reason[step["rule"].upper()]: step["lost"] for step in row["funnel"]}
    own = {reason: count for reason, count in lost.items() if count and reason not in _OUTSIDE}
    if not own and row["sent"]:
        return ""
    if not own:
        last = max((reason for reason in _OUTSIDE if lost.get(reason)), default=Reason.ELIGIBILITY)
        if last != Reason.ELIGIBILITY:
            return f"nobody is in its audience: {last.text}"
        return f"nobody is in its audience ({audience_text(json.loads(row['rules']))})"
    # Where nobody is left, the last rule that stopped anyone is the one to ease.
    worst, last = max(own, key=own.__getitem__), list(own)[-1]
    size = sum(own.values()) + row["sent"]
    words = f"of its audience of {size:,}, most lost ({own[worst]:,}): {worst.text}"
    if not row["sent"] and last != worst:
        words += f"; the last {own[last]:,}: {last.text}"
    return words


def audience_text(rules: Row) -> str:
    """Who may get a campaign, from its stored settings."""
    terms = rules.get("audience", ())
    lists = [
        term.get("table") or ", ".join(PurePosixPath(path).name for path in term["path"])
        for term in terms
        if not isinstance(term, str)
    ]
    parts = [f"listed in {' or '.join(lists)}"] if lists else []
    parts += [term for term in terms if isinstance(term, str)]
    return "; ".join(filter(None, [*parts, rules["eligibility"]]))


def change_lines(before: Sequence[Row], after: Sequence[Row], unchanged: np.ndarray) -> list[str]:
    """How a dry run's plan differs from the published one."""
    old, lines = {row["campaign"]: row for row in before}, []
    night = json.loads(after[0]["night"])
    for row, kept in zip(after, unchanged, strict=True):
        was = old.pop(row["campaign"], {"sent": 0, "expected_value": 0})
        change = in_currency(row["expected_value"] - was["expected_value"], night, "+")
        if row["sent"] != kept or was["sent"] != kept:
            lines.append(
                f"{row['campaign']}: {was['sent']:,} -> {row['sent']:,} messages "
                f"({row['sent'] - kept:,} added, {was['sent'] - kept:,} dropped), "
                f"expected value {change}"
            )
    lines += [f"{name}: {row['sent']:,} -> 0 messages (removed)" for name, row in old.items()]
    if not lines:
        return ["The same customers would get the same campaigns as in the published plan"]
    return ["Against the published plan:", *(f"  {line}" for line in lines)]
