"""Merchant campaigns' scores against counting the customer's visits to that merchant.

    python benchmarks/merchants.py [--data TRANSACTIONS.parquet] [--earlier]

The file has customer_id, date, theme and merchant; without one, a simulated bank stands in. On each
of the last eight Mondays, every known customer is scored for the week ahead at 200 merchants, the
most visited before the first of the earlier weeks. The rival is a decayed count of weeks or days
with a visit, drawn toward the merchant's own rate and then calibrated. Its settings are the best
of 60 on the eight weeks before, which `--earlier` reports in place of the last eight.
`ratio` is the rival's log loss over ours.
"""

import argparse
import itertools
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from harness import measure, report
from themecast import simulation
from themecast.config.subjects import Subject
from themecast.features.definitions import Retention
from themecast.features.events import DAY, EVENT, days_of, recent
from themecast.features.ragged import Ragged
from themecast.ingest.merchants import clean_merchants
from themecast.runtime.samples import one_in
from themecast.subjects.fitting import PurchaseSample, fit_subjects, merchant_columns

WEEK, WEEKS, MERCHANTS, TOP_SHARE, LATE_DAYS = 7, 8, 200, 0.02, 3


def simulated() -> pd.DataFrame:
    rows = simulation.transactions(simulation.Bank(customers=4_000, days=300)).to_pandas()
    rows = rows[rows["amount"] > 0]
    return rows.assign(date=rows["timestamp"].dt.tz_localize(None), theme=rows["category"])


def read_events(path: str | None) -> Ragged:
    rows = pd.read_parquet(path) if path else simulated()
    rows = rows.sort_values(["customer_id", "date"], kind="stable")
    events = np.zeros(len(rows), EVENT)
    events["time"] = pd.to_datetime(rows["date"]).to_numpy("datetime64[D]").astype(int) * DAY
    events["theme"] = pd.factorize(rows["theme"])[0] + 1
    if "merchant" in rows:
        names = clean_merchants(pa.array(rows["merchant"], pa.string()))
        events["merchant"] = pd.factorize(names.to_pandas())[0] + 1
    customers = pd.factorize(rows["customer_id"])[0]
    return Ragged.of_rows(customers, events, customers.max() + 1)


def mondays(events: Ragged, weeks: int) -> list[int]:
    last = int(days_of(events.values).max()) + 1 - WEEK
    last -= (last - 4) % WEEK  # day 4 was a Monday
    return [last - WEEK * back for back in reversed(range(weeks))]


def stored(events: Ragged, day: int) -> Ragged:
    """What `customer_features` holds on the day, under the default settings."""
    limits = Retention()
    return recent(events.where(days_of(events.values) < day), day - limits.days, limits.length)


@dataclass
class Panel:
    """Visits to the chosen merchants."""

    events: Ragged
    merchants: np.ndarray

    def __post_init__(self) -> None:
        column = pd.Index(self.merchants).get_indexer(self.events.values["merchant"])
        days = days_of(self.events.values)
        self.since = pd.Series(days).groupby(self.events.rows).min().to_numpy()
        self.cells = (self.events.rows * len(self.merchants) + column)[column >= 0]
        self.days = days[column >= 0]

    def matrix(self, cells: np.ndarray, weights: np.ndarray | None, day: int) -> np.ndarray:
        totals = np.bincount(cells, weights, len(self.events) * len(self.merchants))
        return totals.reshape(len(self.events), -1)[self.since < day]

    def bought(self, day: int) -> np.ndarray:
        return self.matrix(self.cells[(self.days >= day) & (self.days < day + WEEK)], None, day) > 0

    def counts(self, day: int, unit: int, half_life: float) -> tuple[np.ndarray, np.ndarray]:
        """Decayed periods of `unit` days with a visit, and those that each customer has had."""
        past, keep = self.days < day, 0.5 ** (unit / half_life)
        visits = np.unique(self.cells[past] << 12 | (day - 1 - self.days[past]) // unit)
        periods = (day - 1 - self.since[self.since < day]) // unit + 1
        exposure = (1 - keep**periods) / (1 - keep)
        return self.matrix(visits >> 12, keep ** (visits & 4095), day), exposure[:, None]


def smoothed(counts: np.ndarray, exposure: np.ndarray, prior: float) -> np.ndarray:
    usual = (counts.sum(axis=0) + 0.5) / exposure.sum()
    rates = ((counts + prior * usual) / (exposure + prior)).astype(np.float32)
    return np.log(rates / (1 - rates))


def calibrate(logits: np.ndarray, bought: np.ndarray) -> tuple[float, np.ndarray]:
    """The log loss and coefficients of a parabola in the logit, fitted on bins of 0.02."""
    at = np.rint(logits * 50).astype(int)
    bins, at = np.arange(at.min(), at.max() + 1), at - at.min()
    cases, hits = np.bincount(at), np.bincount(at, bought)
    inputs = np.tile(np.vander(bins / 50, 3)[:, :2], (2, 1))
    outcomes, weights = np.repeat([1, 0], len(bins)), np.append(hits, cases - hits)
    fit = LogisticRegression(C=1e6, solver="newton-cholesky").fit(inputs, outcomes, weights)
    loss = log_loss(outcomes, fit.predict_proba(inputs), sample_weight=weights)
    return loss, np.append(fit.coef_, fit.intercept_)


def counting(panel: Panel, days: list[int], earlier: list[int]) -> tuple[list[np.ndarray], dict]:
    bought, tried = np.concatenate([panel.bought(day).ravel() for day in earlier[1::2]]), []
    for unit, half_life in itertools.product((1, WEEK), (15, 30, 60, 120, 240, 1000)):
        counts = [panel.counts(day, unit, half_life) for day in earlier[1::2]]
        for prior in (2, 7, 21, 60, 180):
            logits = np.concatenate([smoothed(*each, prior / unit).ravel() for each in counts])
            loss, curve = calibrate(logits, bought)
            tried.append((loss, unit, half_life, prior, curve))
    _, unit, half_life, prior, curve = min(tried, key=lambda row: row[0])
    logits = [smoothed(*panel.counts(day, unit, half_life), prior / unit) for day in days]
    chosen = {"unit_days": unit, "half_life_days": half_life, "prior_days": prior}
    return [1 / (1 + np.exp(-np.polyval(curve, each))) for each in logits], chosen


def ours(panel: Panel, day: int) -> np.ndarray:
    events = stored(panel.events, day).take(np.flatnonzero(panel.since < day))
    some = events.take(np.arange(0, len(events), one_in(len(events))))
    ids = {str(merchant): int(merchant) for merchant in panel.merchants}
    subjects = [Subject(merchants=(name,)) for name in ids]
    scoring, model = fit_subjects(subjects, [], PurchaseSample(some, day, WEEK, LATE_DAYS), {}, ids)
    columns = merchant_columns(model, events)
    scores = scoring.of(pa.table(columns, ["probabilities", "merchant_scores"]))
    return np.column_stack([scores(subject.name) for subject in subjects])


def figures(weeks: list[np.ndarray], bought: list[np.ndarray]) -> dict[str, float]:
    chances, truth = np.vstack(weeks).astype(float).clip(1e-7, 1 - 1e-7), np.vstack(bought)
    found = 0
    for scores, hits in zip(weeks, bought, strict=True):
        best = np.argsort(-scores, axis=0, kind="stable")[: int(TOP_SHARE * len(scores))]
        found += np.take_along_axis(hits, best, axis=0).sum()
    return {
        "log_loss": round(float(-np.log(np.where(truth, chances, 1 - chances)).mean()), 6),
        "brier": round(float(((chances - truth) ** 2).mean()), 7),
        "buyers_in_top_2%": round(float(found / truth.sum()), 4),
        "expected_over_observed": round(float(chances.sum() / truth.sum()), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--earlier", action="store_true")
    args = parser.parse_args()
    events = read_events(args.data)
    weeks = mondays(events, 2 * WEEKS)
    earlier, days = weeks[:WEEKS], weeks[:WEEKS] if args.earlier else weeks[WEEKS:]
    known = events.values["merchant"][days_of(events.values) < earlier[0]]
    panel = Panel(events, pd.Series(known[known > 0]).value_counts().index[:MERCHANTS].to_numpy())
    bought, started = [panel.bought(day) for day in days], time.process_time()
    with measure("ours") as ours_took:
        scores = [ours(panel, day) for day in days]
    seconds = (time.process_time() - started) / len(days)
    rival, chosen = counting(panel, days, earlier)
    mine, theirs = figures(scores, bought), figures(rival, bought)
    weekly = [
        figures([own], [hits])["log_loss"] < figures([other], [hits])["log_loss"]
        for own, other, hits in zip(scores, rival, bought, strict=True)
    ]
    report(
        theirs["log_loss"] / mine["log_loss"],
        ours_took.peak_mb,
        ours=mine,
        counting=theirs | chosen,
        weeks_won=sum(weekly),
        cpu_seconds_a_night=round(seconds, 2),
    )


if __name__ == "__main__":
    main()
