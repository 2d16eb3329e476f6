"""How well the score of a list of themes is calibrated, against treating them as independent.

    python benchmarks/theme_lists.py [--data TRANSACTIONS.parquet]

The file has customer_id, date and theme; without one, a simulated bank stands in. For each of the
last eight weeks, 12 lists of each size are drawn in proportion to the themes' purchases. Each
theme's own chances are decayed counts, calibrated on that very week, so any error that is left
is the formula's. `ratio` is independence's log loss over ours.
"""

import argparse

import numpy as np
import pyarrow as pa

from harness import measure, report
from merchants import WEEK, WEEKS, Panel, calibrate, mondays, read_events, smoothed, stored
from themecast.config.subjects import Subject
from themecast.runtime.samples import one_in
from themecast.subjects.any_of import any_of
from themecast.subjects.fitting import PurchaseSample, fit_subjects

SIZES, LISTS = (2, 4, 10), 12


def theme_chances(panel: Panel, day: int) -> np.ndarray:
    logits, bought = smoothed(*panel.counts(day, WEEK, 60), prior=1), panel.bought(day)
    chances = 1 / (1 + np.exp(-np.polyval(calibrate(logits.ravel(), bought.ravel())[1], logits)))
    return (chances * bought.sum(axis=0) / chances.sum(axis=0)).clip(1e-7, 0.995)


def week(panel: Panel, day: int, lists: list[np.ndarray]) -> np.ndarray:
    """(lists, 2, 2): for ours and for independence, expected over observed, and the log loss."""
    ids = {str(theme): int(theme) for theme in panel.merchants}
    subjects = [Subject(tuple(str(theme) for theme in panel.merchants[own])) for own in lists]
    events, chances, bought = (
        stored(panel.events, day),
        theme_chances(panel, day),
        panel.bought(day),
    )
    some = PurchaseSample(events.take(np.arange(0, len(events), one_in(len(events)))), day, WEEK)
    scoring, _ = fit_subjects(subjects, list(ids), some, ids, {})
    scores = scoring.of(pa.table({"probabilities": list(chances.astype(np.float32))}))
    found = []
    for subject, own in zip(subjects, lists, strict=True):
        hits = bought[:, own].any(axis=1)
        both = np.array([scores(subject.name), any_of(chances[:, own].T)]).clip(1e-6, 1 - 1e-6)
        losses = -np.log(np.where(hits, both, 1 - both)).mean(axis=1)
        found.append(np.column_stack([both.sum(axis=1) / max(hits.sum(), 1), losses]))
    return np.array(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    events, random = read_events(parser.parse_args().data), np.random.default_rng(0)
    events.values["merchant"] = events.values["theme"]  # which is what a Panel counts
    themes, counts = np.unique(events.values["theme"], return_counts=True)
    panel, weeks = Panel(events, themes), []
    with measure("lists") as took:
        for day in mondays(events, WEEKS):
            sizes = np.repeat(SIZES, LISTS)
            lists = [random.choice(len(themes), n, False, counts / counts.sum()) for n in sizes]
            weeks.append(week(panel, day, lists).reshape(len(SIZES), LISTS, 2, 2))
    means = np.mean(weeks, axis=(0, 2))
    ratios = {
        name: dict(zip(SIZES, means[:, at, 0].round(3).tolist(), strict=True))
        for at, name in enumerate(("ours", "independent"))
    }
    report(means[:, 1, 1].sum() / means[:, 0, 1].sum(), took.peak_mb, expected_over_observed=ratios)


if __name__ == "__main__":
    main()
