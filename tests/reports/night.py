"""The facts of a night with every section filled in, and hostile text wherever users can put it."""

import json
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from functools import cache

import numpy as np

from themecast.config.settings import load_settings
from themecast.evaluation.drift import Shift
from themecast.reports.facts import ReportFacts
from themecast.reports.race import races

DAY = date(2025, 7, 19)
TAGGED, FORMULA = "<b>&lt;%{x}$a$</b>", "=1+1'\"</script><img src=x onerror=alert(1)>" + "w" * 150
CONF = load_settings(
    {"workspace": "unused", "campaigns": [{"name": "stay", "theme": "Hotels", "value": 1}]}
)
_ENDS = ("", "_low", "_high")
_NIGHT = {
    "customers": {"scored": 100, "eligible": 90, "holdout": 5, "explored": 9, "reached": 30},
    "expected_value": 55.0,
    "timed_out": False,
    "holdout_share": 0.05,
    "gain_over_priority_order": 0.04,
    "gain_is_estimated": False,
    "channels": {TAGGED: 30},
    "channel_prices": {TAGGED: 0.1},
    "notes": [FORMULA],
}


def campaign(name, sent=30, **changes):
    funnel = [("consent", 60, 40), ("quota" if sent else "paused", 40 - sent, sent)]
    return {
        "campaign": name,
        "theme": TAGGED,
        "rules": json.dumps({"minimum": 50}),
        "status": "running",
        "shortfall": 0,
        "daily_limit": 30,
        "limited_by": "quota",
        "audience": 100,
        "funnel": [dict(zip(("rule", "lost", "left"), step, strict=True)) for step in funnel],
        "sent": sent,
        "expected_value": Decimal("-0.5"),
        "spend": Decimal(3),
        "budget_left": None,
        "price": sent / 10,
        "night": json.dumps(_NIGHT),
    } | changes


def uplift(name, value):
    ends = {"": value, "_low": value - 40, "_high": value + 40}
    span = {"first_day": DAY - timedelta(17), "last_day": DAY - timedelta(11)}
    counts = {"campaign": name, "messages": 200, "cost": Decimal(20), "incremental_conversions": 4}
    return span | counts | {f"incremental_value{end}": Decimal(v) for end, v in ends.items()}


def measured(name, value, rewards=0):
    """With the columns that earlier versions did not store."""
    row = uplift(name, value) | {"rewards": Decimal(rewards), "currency": "EUR"}
    row |= {"customers": 95, "held_out": 5, "detectable_effect": 0.3, "days_to_detect": 245}
    net = {f"net_value{end}": row[f"incremental_value{end}"] - 20 - rewards for end in _ENDS}
    return row | net


def offer(campaign, name, lead):
    row = {"campaign": campaign, "offer": name, "messages": 100, "conversion_rate": 0.2}
    row |= {"cost": Decimal(1), "rewards": Decimal(5), "favoured": lead > 1, "currency": "EUR"}
    for end, step in zip(_ENDS, (0, -1, 1), strict=True):
        row |= {f"lead{end}": Decimal(lead + step), f"net_value{end}": Decimal(5 + lead + step)}
    return row


def tonight(**changes):
    """A night whose plan has these figures."""
    return {"campaigns": [campaign("stay", night=json.dumps(_NIGHT | changes))]}


def accuracy(gain, observed=300):
    tenths = np.eye(10)[3]
    gains = {"_gain": gain, "_gain_low": gain - 0.02, "_gain_high": gain + 0.02}
    return [
        {"as_of": DAY - timedelta(ago), "model": model, "model_version": "2", "cases": 80}
        | {f"top{k}{end}": v for k in (1, 3) for end, v in ({"": 0.2 * k} | gains).items()}
        | {"pairs": 1000 * tenths, "expected": 300 * tenths, "observed": observed * tenths}
        for ago in (11, 10)
        for model in ("champion", "frequency")
    ]


def shift(measure, now):
    return Shift.of(measure, [TAGGED, FORMULA], [np.array(now), np.array([500, 500])], [1000] * 2)


def explanation(place, rank):
    effects = {"effect": 0.1 * (1 + place + rank / 3), "window_effect": -0.1 - place - rank / 3}
    purchase = {"theme": TAGGED, "merchant": FORMULA, "amount": 5.0, "attention": [0.5, 0.5]}
    return {"place": place, "history": FORMULA, "theme": TAGGED} | {
        "probability": 0.3,
        "probability_in_window": 0.5,
        "purchases": [
            purchase | effects | {"days_ago": 9},
            purchase | dict.fromkeys(effects, 0.05) | {"days_ago": 2},
        ],
    }


@cache
def _calm():
    arm = {"sends": 9, "successes": 2, "rate": 0.2, "low": 0.1, "high": 0.3, "share": 1.0}
    arm |= {"favoured": False}
    move = {"as_of": DAY, "model": "transformer", "reason": FORMULA}
    return ReportFacts(
        DAY,
        CONF,
        100,
        "transformer",
        "2",
        campaigns=[campaign(TAGGED), campaign(FORMULA, 20)],
        sent={DAY: {TAGGED: 30, FORMULA: 20} | dict.fromkeys("abcdefghi", 1)},
        uplift=[measured(None, 100), measured(TAGGED, 10), measured(FORMULA, 90)],
        offer_results=[
            offer(name, own, lead * sign)
            for name, lead in ((TAGGED, 2), (FORMULA, 0.5))
            for own, sign in ((TAGGED, 1), (FORMULA, -1))
        ],
        effect=0.05,
        values="assumed",
        realised_accuracy=accuracy(0.1),
        drift=[shift("themes", [490, 510]), shift("top_themes", [520, 480])],
        model_moves=[
            move | {"action": "promote", "version": "2", "gain": None},
            move | {"action": "reject", "version": "3", "gain": -0.01},
        ],
        arms=[
            arm | {"bandit": "timing", "channel": TAGGED, "send_window": "am"},
            arm | {"bandit": "slate", "placement": FORMULA, "position": 1, "rate": 0.25},
        ],
        lag_curves=[
            {"channel": TAGGED, "lag": lag, "share": share, "low": share / 2, "high": share}
            for lag, share in enumerate((0.4, 1.0))
        ],
        loads=[load(0)],
        seconds={DAY: {"features": 2.0, "score": 1.0}},
        products={"model": "network", "model_version": "1", "customers": 7}
        | {"top_products": {TAGGED: 7}},
        attention=[explanation(place, rank) for place in range(2) for rank in range(3)],
        races=races(),
    )


def load(rejected):
    counts = {"load": 2, "read": 100, "rejected": rejected, "skipped": 0}
    return {"source": "transactions", "file": "/in/@SUM(1)<i>.csv"} | counts


def night(**changes):
    """With no changes, nothing needs attention."""
    return replace(_calm(), **changes)
