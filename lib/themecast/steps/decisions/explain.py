"""`themecast explain`: why a customer got, or did not get, each campaign's message."""

import json
from datetime import date
from zoneinfo import ZoneInfo

from themecast.allocation.rules.reasons import Reason
from themecast.allocation.summary import Row, audience_text, in_currency
from themecast.config.campaigns import WEEKDAYS
from themecast.config.subjects import NO_THEME, Subject
from themecast.errors import ThemecastError
from themecast.ingest.text import mask
from themecast.steps.base import StepResult, step
from themecast.steps.history.outputs import published
from themecast.tables.decisions import DECISIONS, MESSAGES
from themecast.workspace import Workspace

_FROM_EXPLORATION = list(Reason)[list(Reason).index(Reason.EXPLORATION) :]
_ABOUT_VALUE = {Reason.SENT, Reason.BELOW_COST, Reason.REPLACED, *_FROM_EXPLORATION}


@step("explain", reads_only=True)
def explain(workspace: Workspace, as_of: date, customer: str) -> StepResult:
    """Read back the reasons that were stored with the day's decision."""
    campaigns, customer = published(workspace, as_of), str(customer).strip()
    if not campaigns:
        raise ThemecastError(
            f"{as_of} has not been decided. Run `themecast decide --as-of {as_of}`."
        )
    found = workspace.collect(DECISIONS, as_of=as_of, customer_id=customer).to_pylist()
    if not (found or workspace.has_rows(DECISIONS, as_of=as_of)):
        raise ThemecastError(
            f"The decisions of {as_of} were removed under `retention.decision_days`. What was "
            "sent is still in `messages`."
        )
    if not found:
        raise ThemecastError(
            f"Customer {mask(customer)!r} was not scored for {as_of}, so got no message. Check "
            "the id, leading zeros included, and that the customer was known before that day "
            "and has not been forgotten."
        )
    decision = found[0]
    sent = workspace.collect(MESSAGES, as_of=as_of, customer_id=customer).to_pylist()
    messages = {message["campaign"]: message for message in sent}

    headline = f"Customer {customer} on {as_of}: {len(sent)} of at most {decision['cap']} messages"
    if decision["explored"]:
        headline += f", drawn at random with probability {decision['propensity']:.3g}"
    lines, reasons, stored = [headline], {}, _by_position(decision)
    night = json.loads(campaigns[0]["night"])
    for at, row in enumerate(campaigns):
        name, pair = row["campaign"], stored.get(at) or _left_out(row)
        reason, figures = Reason(pair["reason"]), _figures(pair, row, messages.get(name))
        reasons[name] = {"reason": reason.name.lower(), **figures}
        if message := messages.get(name):
            outcome = _how_sent(message, row, workspace.conf.timezone)
        else:
            outcome = f"not sent: {reason.text}"
        lines.append(f"  {name}: {outcome}{_because(reason, figures, row, message, night)}")
    details = {"campaigns": reasons, "propensity": decision["propensity"]}
    return StepResult(lines, {"messages": len(sent)}, details, changed=False)


def _by_position(decision: Row) -> dict[int, Row]:
    """The row's `open_campaigns`, or the same from its arrays. An old day lacks some of those."""
    if decision["reasons"] is None:
        return dict(decision["open_campaigns"])
    fields = [
        name for name in ("score", "uplift", "reason", "expected_value") if decision[f"{name}s"]
    ]
    positions = range(len(decision["reasons"]))
    return {at: {name: decision[f"{name}s"][at] for name in fields} for at in positions}


def _left_out(campaign: Row) -> Row:
    """For a campaign that `open_campaigns` does not hold."""
    weekdays = json.loads(campaign["rules"])["weekdays"] or WEEKDAYS
    runs = campaign["status"] != "not running" and WEEKDAYS[campaign["as_of"].weekday()] in weekdays
    reason = Reason.ELIGIBILITY if runs else Reason.NOT_RUNNING
    return {"reason": reason, "score": None, "expected_value": None}


def _figures(pair: Row, campaign: Row, message: Row | None) -> dict[str, float | None]:
    """Of the message that was sent, or else of the best one that could have been."""
    score, uplift = pair["score"], pair.get("uplift")
    if message:
        value = float(message["expected_value"])
        uplift = uplift if message["uplift"] is None else message["uplift"]
    elif "expected_value" in pair:
        value = pair["expected_value"]
    else:  # the day was decided before that column existed
        chance, rules = score if uplift is None else uplift, json.loads(campaign["rules"])
        value = chance * float(rules["value"] or 0) - float(rules["cost"])
    return {"score": score, "uplift": uplift, "expected_value": value}


def _how_sent(message: Row, campaign: Row, timezone: str) -> str:
    at = message["send_at"].astimezone(ZoneInfo(message["timezone"] or timezone))
    outcome = f"sent by {message['channel']} at {at:%H:%M}"
    if at.date() != campaign["as_of"]:
        outcome += f" on {at.date()}"
    if message["timezone"]:
        outcome += f" in {message['timezone']}"
    if json.loads(campaign["rules"]).get("offers"):
        outcome += f", with the offer {message['offer']}"
    if message["on_trial"]:
        outcome += ", as a trial"
    if message["placement"]:
        outcome += f", in {message['placement']} at position {message['position']}"
    return outcome


def _because(reason: Reason, figures: Row, campaign: Row, message: Row | None, night: Row) -> str:
    rules = json.loads(campaign["rules"])
    score, uplift, value = figures["score"], figures["uplift"], figures["expected_value"]
    if reason == Reason.NOT_RUNNING and campaign["status"] != "not running":
        return f" ({', '.join(rules['weekdays'])}, in the customer's time zone)"
    if reason == Reason.ELIGIBILITY:
        return f" ({audience_text(rules)})"
    if reason == Reason.MIN_SCORE:
        return f" (score {score:.3f}, minimum {rules['min_score']:g})"
    if reason not in _ABOUT_VALUE:
        return ""
    if rules["mandatory"]:
        return " (mandatory)"
    words = "" if Subject.of(rules).name == NO_THEME else f"score {score:.3f}, "
    words += "" if uplift is None else f"uplift {uplift:+.3f}, "
    words += f"expected value {in_currency(value, night)}"
    for name, label in (("cost", "cost"), ("reward", "expected reward")):
        if message and message[name]:
            words += f", {label} {in_currency(message[name], night)}"
    # The cap comes first in the funnel, but alone it would not explain a cheaper message's place.
    is_below = reason in (Reason.EXCLUSION, Reason.CAP) and value < campaign["price"]
    if is_below or reason in (Reason.QUOTA, Reason.BUDGET):
        words += f"; its price was {in_currency(campaign['price'], night)}"
        if night.get("fatigue_tolls") and value > campaign["price"]:
            words += ", and it would have weakened the customer's other messages"
    return f" ({words})"
