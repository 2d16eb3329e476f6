"""How good the predictions have been, whether their inputs have shifted, and who is champion."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from themecast.evaluation.drift import LARGE, NOTABLE, REFERENCE_WEEKS, Shift
from themecast.evaluation.report import TITLES
from themecast.reports import charts
from themecast.reports.facts import ReportFacts, Row, days_to_mature
from themecast.reports.parts import Control, Grid, PageSection, Panel, View, counted, day_text

RECENT_NIGHTS = 7
_PURCHASES = ("The last 7 days", f"Up to {REFERENCE_WEEKS} weeks before")
_PREDICTIONS = ("Tonight", "A week or more before")
MEASURES = {
    "themes": ("What customers buy", "Share of purchases", _PURCHASES),
    "amounts": ("Purchase amounts", "Share of purchases", _PURCHASES),
    "activity": ("Purchases a week", "Share of customers", _PURCHASES),
    "top_themes": ("Top predicted theme", "Share of customers", _PREDICTIONS),
    "confidence": ("Top theme's probability", "Share of customers", _PREDICTIONS),
}
"""A title, the axis, and what is compared."""
_MODELS = {
    "champion": ("Our model", charts.BLUE),
    "frequency": ("Frequency baseline", charts.AMBER),
}
_VERDICTS = {
    "promote": "promoted",
    "reject": "rejected",
    "rollback": "rolled back to",
    "manual": "set by hand to",
}
_FEWEST_PAIRS = 30


def section(facts: ReportFacts) -> PageSection:
    intro = (
        "Past predictions against what customers then bought, beside the frequency baseline, which "
        "expects each customer to buy what they usually do."
    )
    judged = (
        [_accuracy(facts), _calibration(facts)] if facts.realised_accuracy else [_too_early(facts)]
    )
    return PageSection(
        "predictions", "Predictions", intro, [*judged, _drift(facts), _champions(facts)]
    )


def reliability(facts: ReportFacts, model: str) -> np.ndarray:
    """(3, tenths): the pairs, expected and observed purchases of the last judged nights."""
    rows = [row for row in facts.realised_accuracy if row["model"] == model][-RECENT_NIGHTS:]
    return np.sum([[row["pairs"], row["expected"], row["observed"]] for row in rows], axis=0)


def largest_move(shift: Shift) -> str:
    now, before = shift.shares
    at = int(np.abs(now - before).argmax())
    return f"The largest move is “{shift.bins[at]}”, from {before[at]:.1%} to {now[at]:.1%}."


def _too_early(facts: ReportFacts) -> Panel:
    wait, kept = days_to_mature(facts.conf), facts.conf.features.retention().days
    due = min(facts.seconds, default=facts.as_of) + timedelta(wait)
    why = f"A night is judged {wait} days later, once all its outcomes are in."
    if wait > kept:
        why += f" The features keep only {kept} days: declare one with a window of {wait} or more."
    elif due > facts.as_of:
        why += f" The first figures come on {day_text(due)}."
    else:
        why += " No night could be judged: the feed was silent, or the settings have changed."
    return Panel.empty("Accuracy and calibration", why, is_wide=True)


def _accuracy(facts: ReportFacts) -> Panel:
    options = {"top1": "The top prediction", "top3": "Any of the top three"}
    metrics = [metric for metric in options if facts.champion_accuracy[-1][metric] is not None]
    how = (
        "Each point is a night: the share of customers' next purchases that it predicted. Higher "
        "is better. Nights appear once their outcome is known."
    )
    control = Control("Counts as right", [options[metric] for metric in metrics])
    return Panel("Accuracy", [_hit_rates(facts, metric) for metric in metrics], how, [control])


def _hit_rates(facts: ReportFacts, metric: str) -> View:
    rows = [row for row in facts.champion_accuracy if row[metric] is not None]
    nights, ours = [row["as_of"] for row in rows], [row[metric] for row in rows]
    theirs = [row[metric] - row[f"{metric}_gain"] for row in rows]
    traces = [
        charts.line(name, nights, values, colour, ".1%")
        for (name, colour), values in zip(_MODELS.values(), (ours, theirs), strict=True)
    ]
    y = charts.axis("Next purchases predicted", ".0%", range=[0, 1.25 * max(*ours, *theirs, 0.01)])
    gains = [[row[f"{metric}_gain{end}"] for end in ("", "_low", "_high")] for row in rows]
    text = f"On {day_text(nights[-1])}: {ours[-1]:.1%}, against the baseline's {theirs[-1]:.1%}."
    if None not in gains[-1]:
        text += " The lead is {:+.1f} points, likely between {:+.1f} and {:+.1f}.".format(
            *(100 * gain for gain in gains[-1])
        )
    columns = {"Night": "", "Version": "", "Cases": ",", "Our model": ".1%", "Baseline": ".1%"}
    columns |= dict.fromkeys(("Lead", "Low", "High"), "+.1%")
    cells = [
        [row["as_of"], row["model_version"], row["cases"], row[metric], baseline, *gain]
        for row, baseline, gain in zip(rows, theirs, gains, strict=True)
    ]
    grid = Grid(f"accuracy-{metric}", columns, cells[::-1], folded=True)
    return View(text, [charts.plot(traces, charts.days(nights), y)], grid)


def _calibration(facts: ReportFacts) -> Panel:
    diagonal = {"x": [0, 1], "y": [0, 1], "mode": "lines", "hoverinfo": "skip"}
    traces: list[Row] = [diagonal | {"line": {"color": charts.GREY, "dash": "dot", "width": 1}}]
    errors, cells = [], []
    for model, (name, colour) in _MODELS.items():
        sums = reliability(facts, model)
        errors.append(100 * np.abs(sums[1] - sums[2]).sum() / sums[0].sum())
        pairs, expected, observed = sums[:, sums[0] >= _FEWEST_PAIRS]
        points = np.array([pairs, expected / pairs, observed / pairs]).T.tolist()
        texts = [f"{name} said {x:.0%}, and {y:.0%} of {n:,.0f} bought" for n, x, y in points]
        curve = charts.line(name, [p[1] for p in points], [p[2] for p in points], colour, ".0%")
        traces.append(curve | charts.hover(texts))
        cells += [[name, *point] for point in points]
    days = counted(facts.conf.models.window_days, "day")
    x = charts.axis(f"Predicted chance of buying within {days}", ".0%", range=[0, 1])
    y = charts.axis("Customers who did", ".0%", range=[0, 1.02])
    nights = counted(len(facts.champion_accuracy[-RECENT_NIGHTS:]), "judged night")
    columns = {"Model": "", "Predictions": ",.0f", "Predicted": ".1%", "Bought": ".1%"}
    view = View(
        f"Over {nights}, the chances were off by {errors[0]:.1f} points on average, and the "
        f"baseline's by {errors[1]:.1f}.",
        [charts.plot(traces, x, y, height=320)],
        Grid("calibration", columns, cells, folded=True),
    )
    how = (
        "On the dotted line, a 30% chance comes true 30% of the time. Below it, expected values "
        "are too high; above it, too low."
    )
    return Panel("Calibration", [view], how)


def _drift(facts: ReportFacts) -> Panel:
    if not facts.drift:
        return Panel.empty(
            "Drift", "This day's features are no longer kept, so it is not measured."
        )
    by_measure = {shift.measure: shift for shift in facts.drift if shift.bins}
    shifts = [by_measure[measure] for measure in MEASURES if measure in by_measure]
    names = [MEASURES[s.measure][0] + " (shifted)" * s.has_drifted for s in shifts]
    start = next((at for at, shift in enumerate(shifts) if shift.has_drifted), 0)
    how = (
        f"Bars of like length mean that little has changed. The stability index sums up the gaps: "
        f"from {NOTABLE} is a shift and from {LARGE} a large one, unless chance explains it."
    )
    views = [_shift(shift, facts.purchase_unit) for shift in shifts]
    return Panel("Drift", views, how, [Control("Compare", names, start)])


def _shift(shift: Shift, unit: str) -> View:
    if shift.measure == "amounts" and unit:
        shift = replace(shift, bins=[f"{amounts} {unit}" for amounts in shift.bins])
    _, title, periods = MEASURES[shift.measure]
    shares, traces = shift.shares.tolist(), []
    for name, values, colour in zip(periods, shares, (charts.BLUE, charts.PALE), strict=True):
        texts = [f"{name}, {at}: {share:.1%}" for at, share in zip(shift.bins, values, strict=True)]
        traces += [charts.bar(name, values, colour, texts)] * any(values)
    if shift.psi is None:
        text = "One of the two periods has nothing in it yet, so they cannot be compared."
    else:
        verdict = "Steady" if shift.psi < NOTABLE else "Too few customers to tell"
        if shift.has_drifted:
            verdict = "A large shift" if shift.psi >= LARGE else "A shift"
        text = f"{verdict}: the stability index is {shift.psi:.3f}. {largest_move(shift)}"
    columns = {"Group": ""} | dict.fromkeys(periods, ".1%")
    grid = Grid(
        f"drift-{shift.measure}", columns, list(zip(shift.bins, *shares, strict=True)), True
    )
    chart = charts.by_row(shift.bins, traces, charts.axis(title, ".0%"))
    return View(text, [chart], grid)


def _champions(facts: ReportFacts) -> Panel:
    title, gate, moves = "Champion history", facts.conf.training.gate, facts.model_moves
    reigns = [move for move in moves if move["action"] != "reject"][:-4:-1]
    line = "; before it, ".join(f"{_version(m)} from {day_text(m['as_of'])}" for m in reigns)
    text = (
        f"The champion is {line}. Retraining is "
        f"{'saturated' if facts.is_saturated else 'not saturated'}: that takes {gate.saturation} "
        f"challengers in a row inside the margin, and the count is {facts.inside_gate_in_a_row}."
    )
    columns = dict.fromkeys(("Verdict", "Why"), "")
    cells = [
        [f"{m['as_of']}: {_VERDICTS[m['action']]} {_version(m)}", m["reason"]] for m in moves[::-1]
    ]
    judged = [move for move in moves if move["gain"] is not None][-12:]
    grid = Grid("champions", columns, cells, folded=len(moves) > 5)
    if not judged:
        return Panel(
            title, [View(text, grid=grid)], "No later model has challenged the champion yet."
        )
    names = [f"v{move['version']}, {move['as_of'].day} {move['as_of']:%b}" for move in judged]
    bars = charts.bar(
        "",
        [move["gain"] for move in judged],
        [charts.TEAL if move["action"] == "promote" else charts.GREY for move in judged],
        [f"{move['model']}, {_VERDICTS[move['action']]}: {move['reason']}" for move in judged],
        **charts.beside([_VERDICTS[move["action"]] for move in judged]),
    )
    margin = {"x0": -gate.margin, "x1": gate.margin, "yref": "paper", "y0": 0, "y1": 1}
    shade = {"fillcolor": f"{charts.AMBER}22", "line": {"width": 0}, "layer": "below"}
    reach = 1.5 * max(gate.margin, *(abs(move["gain"]) for move in judged), 1e-4)
    x = charts.axis(f"Lead over the champion in {TITLES[gate.metric]}", "", range=[-reach, reach])
    how = (
        "Each bar is a newly trained model. A new design must clear the shaded margin; the same "
        "design on newer data need only fit no worse overall."
    )
    chart = charts.by_row(names, [bars], x, shapes=[margin | shade])
    return Panel(title, [View(text, [chart], grid)], how)


def _version(move: Row) -> str:
    return f"version {move['version']} ({move['model']})" if move["version"] else "no version"
