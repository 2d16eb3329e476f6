"""Judges what a past night published, beside the frequency model, by what was bought since."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.evaluation.metric_sums import Cases, MetricSums
from themecast.features.events import days_of
from themecast.features.histories import Histories
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.models.base import Card, is_fallback
from themecast.models.frequency import Frequency
from themecast.training.fit_frequency import fit_to_cases
from themecast.training.replay import Judge
from themecast.training.splits import WEEK

BINS = 10
_FITTING_CELLS = 200_000
"""Examples times themes that the baseline's eleven numbers are fitted on."""
_FITTING_WEEKS = 3
_CELLS = 1_000_000

Known = tuple[pa.Array, Histories]
"""Some customers' ids in order, and their histories on one day."""


def judge_night(
    card: Card, predictions: pa.Table, then: Known, later: Known, late_days: int
) -> list[dict[str, Any]]:
    """The figures of `realised_accuracy`: the champion's, then the baseline's. Maybe none.

    Args:
        card: Of the model that scored the night.
        predictions: The night's rows of `theme_predictions`, for the customers of `then`.
        then, later: As known on the night, and after its window.
        late_days: How long a purchase may take to become known.
    """
    (ids, histories), timeline = then, _timeline(*later)
    night, span = int(histories.as_of[0]), max(WEEK, card.window_days)
    ranked = predictions.sort_by([("customer_id", "ascending"), ("rank", "ascending")])
    top = pc.max(ranked["rank"]).as_py()
    rows, listed = (
        pc.index_in(ids, others).fill_null(-1).to_numpy()
        for others in (timeline.customer_ids, ranked["customer_id"].combine_chunks()[::top])
    )
    judged = np.flatnonzero((rows >= 0) & (listed >= 0) & ~is_fallback(histories))
    # A feed that has stopped would read as customers who bought nothing.
    if not len(judged) or timeline.days.max(initial=0) < night + span - 1:
        return []
    baseline = _baseline(card, _timeline(*then), night - span - late_days)
    judge = Judge(timeline, card.vocabulary, card.window_days)
    columns = pc.index_in(ranked["theme"], pa.array(card.vocabulary.names)).to_numpy()
    published = (
        columns.reshape(-1, top),
        ranked["probability_in_window"].to_numpy().reshape(-1, top),
    )

    all_sums, bins = [MetricSums(), MetricSums()], np.zeros((2, 3, BINS))
    for part in np.array_split(judged, len(judged) * len(card.vocabulary) // _CELLS + 1):
        own = histories.take(part)
        cases, simple = judge.cases(rows[part], own), baseline.predict(own)
        best = np.argsort(-simple.next_theme, axis=1, kind="stable")[:, :top]
        lists = [each[listed[part]] for each in published], (best, _at(simple.in_window, best))
        for model, (themes, chances) in enumerate(lists):
            all_sums[model] += _stats(cases, themes, chances)
            bins[model] += _reliability(chances.ravel(), _at(cases.bought, themes).ravel())
    if not all_sums[0].cases():
        return []
    metrics = [f"top{k}" for k in (1, 3) if k <= top]
    champion, frequency = (
        {"model": name, "customers": len(judged), "cases": round(metric_sums.cases())}
        | {metric: _plain(metric_sums.estimate(metric).value) for metric in metrics}
        | {"pairs": pairs.astype(int), "expected": sums.round(6), "observed": hits.astype(int)}
        for name, metric_sums, (pairs, sums, hits) in zip(
            ("champion", "frequency"), all_sums, bins, strict=True
        )
    )
    for metric in metrics:
        gain = all_sums[0].gain_over(all_sums[1], metric)
        ends = (f"{metric}_gain{end}" for end in ("", "_low", "_high"))
        champion |= dict(zip(ends, map(_plain, gain), strict=True))
    return [champion, frequency]


def _timeline(ids: pa.Array, histories: Histories) -> PointInTimeEvents:
    """The purchases that some histories keep."""
    known = days_of(histories.events.values) + 1
    until = np.full(len(known), NEVER, np.int32)
    return PointInTimeEvents(
        ids, histories.events, known, until, histories.theme_names, histories.retention
    )


def _baseline(card: Card, timeline: PointInTimeEvents, last_cutoff: int) -> Frequency:
    """The frequency model, fitted on the last few windows that were complete on the night."""
    pairs = len(timeline) * _FITTING_WEEKS
    chosen = np.arange(0, pairs, pairs * len(card.vocabulary) // _FITTING_CELLS + 1)
    weeks, customers = np.divmod(chosen, len(timeline))
    earlier = timeline.at(customers, last_cutoff - WEEK * weeks, events=False)
    seasoned = np.flatnonzero(~is_fallback(earlier))
    if len(seasoned):
        customers, earlier = customers[seasoned], earlier.take(seasoned)
    cases = Judge(timeline, card.vocabulary, card.window_days).cases(customers, earlier)
    return fit_to_cases(card, earlier, cases.targets, cases.bought, np.ones(len(customers)))


def _stats(cases: Cases, themes: np.ndarray, chances: np.ndarray) -> MetricSums:
    """Of (cases, top) ranked lists. Each rank is a column, and a last one holds all the rest."""
    last = ((0, 0), (0, 1))
    targets = np.pad(_at(cases.targets, themes), last)
    targets[:, -1] = (cases.targets.sum(axis=1) - targets.sum(axis=1)).round(12).clip(0)
    seen, bought = (np.pad(_at(each, themes), last) for each in (cases.seen, cases.bought))
    order = np.broadcast_to(np.linspace(1, 0, targets.shape[1]), targets.shape)
    ranked = replace(cases, seen=seen, targets=targets, bought=bought)
    return MetricSums.of(ranked, order, np.pad(chances, last))


def _reliability(chances: np.ndarray, bought: np.ndarray) -> np.ndarray:
    """(3, BINS): the pairs, their summed chances and their purchases."""
    tenth = np.minimum(chances.astype(float) * BINS, BINS - 1).astype(int)
    return np.array([np.bincount(tenth, weights, BINS) for weights in (None, chances, bought)])


def _at(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, columns, axis=1)


def _plain(number: float) -> float | None:
    return round(number, 9) if np.isfinite(number) else None
