"""The default next-product model against its rivals and the article's transformer.

The data are a simulated bank and, where the file is at hand, Birmingham's commonest themes as
holdings. Every choice is made on validation months, and the test months come after them.

Times are CPU seconds on one thread. `ratio` is the article's time to reach its best validation
MRR over the default's time to reach that MRR, on the data where it is lower; 0 if it never does.
By default the article's fit on the simulated bank is cut off within its warm-up, which
`article_cut_off` marks. `--article-minutes 60` lets all of its 100 epochs run.
"""

import argparse
import ctypes
import json
import resource
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from harness import report
from holdings import Trial, simulated, themes_as_holdings
from themecast.config.models import Models
from themecast.config.products import Products
from themecast.evaluation.products import RANKING, VIEWS
from themecast.models.products.base import ProductCard, ProductModel
from themecast.models.products.inputs import ProductInputs
from themecast.models.products.neural import Neural
from themecast.training.loop import train
from themecast.training.products.fit import describe, fit, schedule_of
from themecast.training.products.judge import acquiring, compare, importance, truth_of
from themecast.training.products.task import Batch, NextProductTask
from themecast.training.workers import Worker

BIRMINGHAM = Path(__file__).parents[2] / "shared" / "data" / "birmingham.parquet"
SETTINGS = Products()
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass
class Curve:
    """Acquisition MRR on validation after each epoch, and the best epoch's weights."""

    trial: Trial
    card: ProductCard
    budget: float = np.inf
    points: list[tuple[float, float]] = field(default_factory=list)
    """CPU seconds so far, without those of measuring, and MRR."""
    best: dict[str, np.ndarray] = field(default_factory=dict)

    def follow(self, task: NextProductTask) -> dict[str, np.ndarray]:
        """Train, and return the weights that the loop ends with."""
        panel = self.trial.fitting.panel(0)
        cases = acquiring(panel, panel.cases(self.trial.split.validation))
        truth, inputs = truth_of(panel, cases), ProductInputs.of(self.card, panel)
        started = process_time()

        def watch(network: torch.nn.Module) -> bool:
            nonlocal started
            seconds = process_time() - started
            weights = {name: w.numpy().copy() for name, w in network.state_dict().items()}
            mrr = truth.mrr(Neural(self.card, weights).predict(inputs, cases))
            if all(mrr > earlier for _, earlier in self.points):
                self.best = weights
            self.points.append((round(seconds, 2), mrr))
            log(f"  {self.card.name}, epoch {len(self.points)}: {seconds:.1f} s, MRR {mrr:.4f}")
            started = process_time() - seconds
            return seconds * (1 + 1 / len(self.points)) > self.budget

        return train(task, schedule_of(self.card), "cpu", watch=watch).weights


class _ChosenByMrr(NextProductTask):
    """The curve picks the article's epoch, so the loop's own validation must cost it no time."""

    def validation(self, worker: Worker) -> Iterator[Batch]:
        if not hasattr(self, "_batch"):
            self._batch = list(islice(super().validation(worker), 1))
        return iter(self._batch)


def card_for(trial: Trial, name: str, **changes: Any) -> ProductCard:
    parameters = SETTINGS.parameters(name, 0) | changes
    return describe(name, parameters, trial.fitting.panel(0), trial.split)


def article(trial: Trial, budget: float, kept: Path | None) -> Curve:
    """Its 100-epoch schedule, cut off at the budget."""
    curve = Curve(trial, card_for(trial, "article"), budget)
    if kept and kept.exists():
        saved = dict(np.load(kept))
        return replace(curve, points=list(map(tuple, saved.pop("curve").tolist())), best=saved)
    curve.follow(_ChosenByMrr(curve.card, trial.fitting, trial.split))
    if kept:
        np.savez(kept, curve=curve.points, **curve.best)
    return curve


def head_to_head(trial: Trial, theirs: Curve) -> dict[str, Any]:
    models: dict[str, ProductModel] = {"article": Neural(theirs.card, theirs.best)}
    seconds = {"article": theirs.points[-1][0]}

    def timed(label: str, name: str, **changes: Any) -> ProductModel:
        started, parameters = process_time(), SETTINGS.parameters(name, 0) | changes
        model = fit(name, parameters, trial.fitting, trial.split, Models(device="cpu"))
        seconds[label] = round(process_time() - started, 1)
        return model

    models |= {name: timed(name, name) for name in SETTINGS.models if name != "network"}
    ours, started = Curve(trial, card_for(trial, "network")), process_time()
    closed = ours.follow(NextProductTask(ours.card, trial.fitting, trial.split))
    seconds["network"] = round(process_time() - started, 1)
    models["network"] = Neural(ours.card, closed)
    models["network, before its closing epochs"] = Neural(ours.card, ours.best)
    if ours.card.themes:
        models["network without themes"] = timed("network without themes", "network", themes=0)

    panel, months = trial.panels.panel(0), trial.split.held_out
    all_sums = dict(zip(models, compare(panel, list(models.values()), months), strict=True))
    figures = {name: metric_sums.figures() for name, metric_sums in all_sums.items()}
    for view in VIEWS:
        log(f"{view}, {figures['network'][view]['cases']:,.0f} cases: {' '.join(RANKING)}")
        for name, found in figures.items():
            log(f"  {name:<36}" + " ".join(f"{found[view][metric]:.4f}" for metric in RANKING))
    leads = {
        name: all_sums["network"].gain_over(metric_sums, "mrr")
        for name, metric_sums in all_sums.items()
        if not name.startswith("network")
    }
    at_best, best = max(theirs.points, key=lambda point: point[1])
    reached = next((time for time, mrr in ours.points if mrr >= best), np.inf)
    return {
        "ratio": round(at_best / reached, 1),
        "beats_all": all(lead.value > 0 for lead in leads.values()),
        "mrr": {name: round(found["acquisition"]["mrr"], 4) for name, found in figures.items()},
        "lead": {name: np.round(lead, 4).tolist() for name, lead in leads.items()},
        "cases": panel.cases(months).size,
        "article_epochs": len(theirs.points),
        "article_cut_off": len(theirs.points) < SETTINGS.article.epochs,
        "article_best_epoch": theirs.points.index((at_best, best)) + 1,
        "seconds_to_articles_best": {"article": at_best, "network": min(reached, 1e9)},
        "seconds": seconds,
        "weights": {c.card.name: sum(w.size for w in c.best.values()) for c in (ours, theirs)},
        "importance": {
            k: round(v, 4) for k, v in importance(panel, models["network"], months).items()
        },
    }


def settle() -> None:
    """One thread. Freed memory is kept, or page faults would slow the article's wide layers."""
    torch.set_num_threads(1)
    pa.set_cpu_count(1)
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        mallopt(_M_MMAP_THRESHOLD, 1 << 25)


def log(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def trials(options: argparse.Namespace, folder: Path) -> Iterator[tuple[str, Trial, float]]:
    """Each with the article's budget in seconds. On Birmingham all of its epochs run."""
    if options.birmingham.exists():
        rows = themes_as_holdings(options.birmingham)
        yield "birmingham", Trial.of(rows, folder / "real.parquet", 6, 6), np.inf
    trial = Trial.of(simulated(options.size), folder / "bank.parquet", 2, 3)
    yield f"simulated_{options.size}", trial, 60 * options.article_minutes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=20_000, help="simulated customers")
    parser.add_argument("--article-minutes", type=float, default=1, help="on the simulated bank")
    parser.add_argument("--birmingham", type=Path, default=BIRMINGHAM)
    parser.add_argument(
        "--keep", type=Path, help="a folder that saves and reuses the article's fits"
    )
    options, results = parser.parse_args(), {}
    settle()
    with tempfile.TemporaryDirectory() as folder:
        for name, trial, budget in trials(options, Path(folder)):
            log(name)
            kept = options.keep and options.keep / f"article-{name}-{budget}.npz"
            results[name] = head_to_head(trial, article(trial, budget, kept))
            log(json.dumps(results[name]))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    report(min(result["ratio"] for result in results.values()), peak_mb, **results)


if __name__ == "__main__":
    main()
