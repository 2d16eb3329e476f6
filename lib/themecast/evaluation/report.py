"""A metric sums as plain records and as a printed table."""

import math

import numpy as np

from themecast.evaluation.metric_sums import ALL, HISTORY_EDGES, MetricEstimate, MetricSums, Slice
from themecast.evaluation.metrics import METRICS

_KINDS = ("all", "week", "history", "new")
_BY_SLICE = ("top1", "top3", "mrr", "ndcg", "log_loss", "calibration")

TITLES = {
    "top1": "top-1",
    "top3": "top-3",
    "top5": "top-5",
    "mrr": "MRR",
    "ndcg": "NDCG",
    "log_loss": "log loss",
    "calibration": "calibration error",
    "window_brier": "Brier score",
    "window_calibration": "calibration error",
}


def records(metric_sums: MetricSums) -> list[dict[str, str | float]]:
    """One record per slice and metric that has a value: slice, cases, metric, value, low, high."""
    return [
        {
            "slice": _name(part),
            "cases": metric_sums.cases(part),
            "metric": metric,
            **estimate._asdict(),
        }
        for part in _slices(metric_sums)
        for metric in METRICS
        if not math.isnan((estimate := metric_sums.estimate(metric, part)).value)
    ]


def lines(metric_sums: MetricSums, window_days: int) -> list[str]:
    """The overall metrics, then a table by week, by history length and for new themes."""
    out = [f"{metric_sums.cases():,.0f} cases; 95% intervals, resampled by customer"]
    for metric in METRICS:
        digits, prefix = (5, f"{window_days}-day ") if metric.startswith("window") else (4, "")
        value, low, high = (f"{number:.{digits}f}" for number in metric_sums.estimate(metric))
        out.append(f"  {prefix + TITLES[metric]:<26}{value:<9}[{low}, {high}]")
    out += ["", f"{'':<27}{'cases':>9}" + "".join(f"  {TITLES[m]:<13}" for m in _BY_SLICE)]
    for part in _slices(metric_sums):
        if part != ALL:
            cells = "".join(
                f"  {_cell(metric_sums.estimate(metric, part)):<13}" for metric in _BY_SLICE
            )
            out.append(f"{_name(part):<27}{metric_sums.cases(part):>9,.0f}{cells}")
    return [line.rstrip() for line in out]


def _cell(estimate: MetricEstimate) -> str:
    value, low, high = estimate
    return "-" if math.isnan(value) else f"{value:.3f} ±{max(high - value, value - low):.3f}"


def _slices(metric_sums: MetricSums) -> list[Slice]:
    return sorted(metric_sums.sums, key=lambda part: (_KINDS.index(part[0]), part[1]))


def _name(part: Slice) -> str:
    kind, number = part
    if kind == "week":
        return f"week of {np.datetime64(number, 'D')}"
    if kind == "history":
        longer = [edge for edge in HISTORY_EDGES if edge > number]
        return f"history of {number}-{longer[0] - 1}" if longer else f"history of {number}+"
    return "all" if part == ALL else "themes new to the customer"
