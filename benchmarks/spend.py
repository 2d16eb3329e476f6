"""Expected spend per customer and theme in a week, beside XGBoost and the customer's own average.

XGBoost has a Tweedie loss, the default features, and each theme's own averages. Without --data it
runs on a simulated bank. `ratio` is the better rival's Tweedie deviance over ours.
"""

import argparse
import resource
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import xgboost
from sklearn.metrics import mean_tweedie_deviance

from event_shards import Trial, real, simulated
from harness import report
from themecast.config.features import Features
from themecast.config.models import Models, TransformerSettings
from themecast.features.events import MILLS
from themecast.models.base import Card, ThemeModel
from themecast.models.tabular import feature_rows
from themecast.simulation import Bank
from themecast.training.fit import fit
from themecast.training.labels import Labels
from themecast.training.splits import WEEK

POWER = 1.5
HALF_LIFE_WEEKS = 20
ROWS = 1_000_000


class Weeks:
    """What is known at a cutoff, and what followed, each (customers with history, themes)."""

    def __init__(self, trial: Trial, card: Card) -> None:
        self.timeline, self.labels = trial.timeline, Labels(trial.timeline, WEEK)
        self.card = replace(card, definitions=Features().definitions())
        self.columns = card.vocabulary.columns(self.timeline.theme_names)
        self.width = len(card.vocabulary)

    def customers(self, as_of: int) -> np.ndarray:
        return np.flatnonzero(self.timeline.events.count(self.timeline.known <= as_of))

    def spent(self, as_of: int) -> np.ndarray:
        return self.labels.at(self.customers(as_of), as_of).spent(self.columns, self.width)

    def own_average(self, as_of: int) -> np.ndarray:
        """Weekly, with older weeks counting less, and drawn toward everyone's by two weeks."""
        timeline, customers = self.timeline, self.customers(as_of)
        known = timeline.known <= as_of
        rows, events = timeline.events.rows[known], timeline.events.values[known]
        ages = (as_of - 1 - timeline.days[known]) // WEEK
        weights = 0.5 ** (np.arange(ages.max() + 1) / HALF_LIFE_WEEKS)
        cells, weeks = rows * self.width + self.columns[events["theme"]], np.zeros(len(timeline))
        sums = np.bincount(cells, weights[ages] * events["mills"] / MILLS, weeks.size * self.width)
        sums = sums.reshape(-1, self.width)[customers]
        np.maximum.at(weeks, rows, weights.cumsum()[ages])
        return (sums + 2 * sums.sum(axis=0) / weeks.sum()) / (weeks[customers, None] + 2)

    def table(self, as_of: int) -> tuple[np.ndarray, np.ndarray]:
        """XGBoost's row for every cell, and whether the customer has bought in its theme."""
        histories = self.timeline.at(self.customers(as_of), as_of)
        themes, own = histories.themes, self.own_average(as_of)
        source = np.repeat(len(themes.values) + np.arange(len(histories)), self.width)
        cells = themes.rows * self.width + self.columns[themes.values["theme"]]
        source[cells] = np.arange(len(cells))
        more = [own, own.sum(axis=1)[:, None], own.mean(axis=0), self.card.base_rates]
        added = [np.broadcast_to(each, own.shape).astype(np.float32).ravel() for each in more]
        rows = np.column_stack([feature_rows(self.card, histories)[source], *added])
        return rows, source < len(cells)


def matrix(rows: np.ndarray, **labels: np.ndarray) -> xgboost.DMatrix:
    """The trees start from the customer's own average, since they cannot reach large amounts."""
    return xgboost.DMatrix(rows, base_margin=np.log(rows[:, -4] + 1e-3), **labels)


def boosted(weeks: Weeks, trial: Trial) -> xgboost.Booster:
    """Stopped on the last four weeks. Rows of themes neither known nor bought are thinned."""
    rng, parts = np.random.default_rng(0), []
    days = range(trial.split.end - WEEK, trial.split.start + 4 * WEEK, -WEEK)
    for day in days:
        (rows, is_known), spent = weeks.table(day), weeks.spent(day).ravel()
        weights = np.where(spent > 0, 1, np.where(is_known, 4, 40))
        kept = rng.random(len(spent)) * weights < 1
        parts.append((rows[kept], spent[kept], weights[kept]))
        if sum(len(part[1]) for part in parts) >= ROWS:
            break
    held_out = min(4, len(parts) // 4 + 1)
    validation, training = (
        matrix(rows, label=spent, weight=weights)
        for side in (parts[:held_out], parts[held_out:])
        for rows, spent, weights in [map(np.concatenate, zip(*side, strict=True))]
    )
    settings = {
        "objective": "reg:tweedie",
        "tweedie_variance_power": POWER,
        "learning_rate": 0.1,
        "min_child_weight": 200,
        "max_bin": 128,
    }
    evals = [(validation, "validation")]
    booster = xgboost.train(
        settings, training, 400, evals=evals, early_stopping_rounds=15, verbose_eval=False
    )
    return booster[: booster.best_iteration + 1]


def figures(spent: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    best = np.argsort(-predicted)[: len(spent) // 100]
    found = {
        "tweedie_deviance": mean_tweedie_deviance(spent, predicted.clip(1e-6), power=POWER),
        "rmse": np.sqrt(np.mean((spent - predicted) ** 2)),
        "spend_in_top_percent": spent[best].sum() / spent.sum(),
        "observed_over_expected": spent.sum() / predicted.sum(),
    }
    return {name: round(float(value), 4) for name, value in found.items()}


def compare(trial: Trial, model: ThemeModel) -> dict[str, dict[str, float]]:
    weeks, updates = Weeks(trial, model.card), trial.updates(model)
    booster = boosted(weeks, trial)

    def ours(day: int) -> np.ndarray:
        histories = trial.timeline.at(weeks.customers(day), day)
        chances = updates[day].applied(model).predict(histories).in_window
        columns = np.indices(chances.shape)[1]
        return updates[day].spend.predict(model.card, histories, columns, chances)

    rivals = {
        "ours": ours,
        "xgboost": lambda day: booster.predict(matrix(weeks.table(day)[0])),
        "own_average": weeks.own_average,
    }
    spent = np.concatenate([weeks.spent(day).ravel() for day in trial.cutoffs])
    return {
        name: figures(spent, np.concatenate([predict(day).ravel() for day in trial.cutoffs]))
        for name, predict in rivals.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="real purchases: see event_shards.real")
    parser.add_argument("--model", default="transformer", help="whose chances ours builds on")
    parser.add_argument("--epochs", type=int, default=TransformerSettings().epochs)
    given = parser.parse_args()
    purchases = real(given.data) if given.data else simulated(Bank(customers=2_000))
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial.of(purchases, Path(folder), weeks=8)
        conf = Models(transformer=TransformerSettings(epochs=given.epochs), device="cpu")
        model = fit(given.model, trial.shards, trial.split, conf, Features().definitions())
        found = compare(trial, model)
    ours, *rivals = (each["tweedie_deviance"] for each in found.values())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    report(min(rivals) / ours, peak, **found)


if __name__ == "__main__":
    main()
