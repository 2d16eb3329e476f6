"""What needs attention tonight, most pressing first."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from themecast.causal import wording
from themecast.causal.measurement import share_fault
from themecast.causal.wording import money
from themecast.reports import health, predictions, tonight
from themecast.reports.facts import ReportFacts
from themecast.reports.parts import counted, day_text

_UNCATEGORISED_SHARE = 0.05
_MISCALIBRATED, _FEWEST_EXPECTED = 0.2, 500


class Alert(NamedTuple):
    anchor: str
    """Of the section that says more."""
    title: str
    text: str
    is_urgent: bool = False


def alerts(facts: ReportFacts) -> list[Alert]:
    found = [*_campaigns(facts), *_measurement(facts), *_data(facts)]
    found += _model(facts) if facts.predicts_themes else ()
    return sorted(found, key=lambda alert: not alert.is_urgent)


def _campaigns(facts: ReportFacts) -> Iterator[Alert]:
    if facts.conf.campaigns and not facts.campaigns:
        text = "Run “themecast decide” for it, unless it is a backfill."
        yield Alert("tonight", "This day is not decided", text)
    for row in facts.campaigns:
        name, loss = row["campaign"], tonight.main_loss(row)
        if row["status"] == "paused":
            minimum = json.loads(row["rules"])["minimum"]
            text = f"It fell {row['shortfall']:,} short of its daily minimum of {minimum:,}. {loss}"
            yield Alert(
                "tonight", f"{name} is paused", f"{text} Lower the minimum, or ease a rule.", True
            )
        elif row["status"] == "running" and not row["sent"]:
            yield Alert("tonight", f"{name} sends nothing tonight", loss)
    if facts.night.get("timed_out"):
        text = "The plan keeps every rule, but a better one may exist."
        yield Alert("tonight", "The solver ran out of time", text)
    yield from from_notes([*facts.night.get("notes", ()), *facts.notes], "tonight")


def from_notes(notes: Iterable[str], anchor: str) -> Iterator[Alert]:
    for note in dict.fromkeys(notes):
        if note.startswith(tonight.ALERT):
            title, _, text = note.removeprefix(tonight.ALERT).partition(". ")
            yield Alert(anchor, re.sub("^the ", "The ", title.rstrip(".")), text, True)


def _measurement(facts: ReportFacts) -> Iterator[Alert]:
    faults, anchor = facts.holdout_faults, "value" if facts.predicts_themes else "tonight"
    if (share := facts.night.get("holdout_share")) is not None:
        people = facts.night["customers"]
        if fault := share_fault(people["holdout"], people["scored"], share):
            faults = [{"campaign": "Tonight", "kind": "share", "fault": fault}, *faults]
        if not (share or any(json.loads(row["rules"]).get("holdout") for row in facts.campaigns)):
            text = (
                "What the messages add cannot be measured. Set “holdout” to a share such as 0.05."
            )
            yield Alert(anchor, "Nobody is held out", text)
    for title, text in wording.holdout_alerts(faults):
        yield Alert(anchor, title, text, True)
    for row in facts.uplift:
        if wording.verdict(row) == "a clear loss":
            added, cost = row["incremental_value_high"], row["cost"] + (row.get("rewards") or 0)
            text = (
                f"The value added is at best {money(added, facts.measured_unit)}, and costs and "
                f"rewards come to {money(cost, facts.measured_unit)}."
            )
            yield Alert(anchor, f"{row['campaign'] or 'Messaging'} is losing money", text, True)


def _data(facts: ReportFacts) -> Iterator[Alert]:
    read, rejected = (sum(row[name] for row in facts.loads) for name in ("read", "rejected"))
    if rejected:
        title = f"{rejected:,} of {counted(read, 'row')} rejected"
        yield Alert(
            "data", title, f"{health.reasons(facts, 2)} Correct the export and load it again."
        )
    transactions = sum(row["read"] for row in facts.loads if row["source"] == "transactions")
    if facts.uncategorised > _UNCATEGORISED_SHARE * transactions:
        text = "No campaign can use them. Add their categories to the map of themes."
        yield Alert("data", f"{counted(facts.uncategorised, 'transaction')} uncategorised", text)
    if facts.conf.holdings and not facts.products:
        text = "Run “themecast products” to make them, or to see what stops it."
        yield Alert("data", "This month has no product recommendations", text, True)
    for shift in facts.drift:
        if shift.has_drifted:
            text = f"{predictions.largest_move(shift)} Look for a holiday or a changed feed."
            yield Alert(
                "predictions", f"Drift: {predictions.MEASURES[shift.measure][0].lower()}", text
            )


def _model(facts: ReportFacts) -> Iterator[Alert]:
    if facts.failed_training:
        text = "The champion goes on scoring. Run “themecast train” to see the cause."
        yield Alert(
            "predictions", f"Retraining failed on {day_text(facts.failed_training)}", text, True
        )
    recent = facts.champion_accuracy[-predictions.RECENT_NIGHTS :]
    clear = [any((row[f"top{k}_gain_low"] or 0) > 0 for k in (1, 3)) for row in recent]
    if facts.model == "frequency":
        text = (
            "No richer model has replaced it, so predictions follow each customer's habits alone."
        )
        yield Alert("predictions", "The frequency baseline is the champion", text)
    elif 2 * sum(clear) < len(recent):
        text = (
            f"It was clearly ahead on {sum(clear)} of the last {counted(len(recent), 'night')}. "
            "With few customers, a real lead can be too small to see."
        )
        yield Alert("predictions", "The model is not clearly better than frequency", text)
    if recent:
        _, expected, observed = predictions.reliability(facts, "champion").sum(axis=1)
        if (
            max(expected, observed) > _FEWEST_EXPECTED
            and abs(observed / expected - 1) > _MISCALIBRATED
        ):
            text = f"It expected {expected:,.0f} purchases in its top themes; {observed:,.0f} came."
            yield Alert(
                "predictions", f"Chances are too {'high' if expected > observed else 'low'}", text
            )
    if facts.is_saturated:
        text = (
            f"The last {facts.inside_gate_in_a_row} challengers all came within the margin. New "
            "inputs are likelier to help than tuning."
        )
        yield Alert("predictions", "The model has stopped improving", text)
