"""What each part of the transformer is worth, beside the baselines, on held-out weeks.

Without --data it runs on the simulated bank in which order matters.
"""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from event_shards import Trial, real, simulated
from themecast.config.features import Features
from themecast.config.models import BUILT_IN, Models, TransformerSettings
from themecast.features.point_in_time import PointInTimeEvents
from themecast.models.transformer.encoder import Encoder
from themecast.models.transformer.head import Head
from themecast.models.transformer.intervals import IntervalAttention
from themecast.simulation import ORDER_MATTERS
from themecast.training.fit import fit

FIGURES = ("log_loss", "top1", "window_brier", "window_calibration")
_look_up = PointInTimeEvents.at


def no_encoding(self: Encoder, events: Any, columns: Any, reads: Any = None) -> torch.Tensor:
    return torch.zeros(len(reads.values if reads else events.lengths), self.embeddings.shape[1])


def no_intervals(
    self: IntervalAttention, inputs: Any, series: Any, pairs: Any, more: Any
) -> torch.Tensor:
    return torch.zeros(len(pairs.keys), len(self.fading))


def plain_head(self: Head, inputs: Any, encodings: torch.Tensor) -> tuple[torch.Tensor, ...]:
    logits = self.affinity(self.dropout(encodings)) + self.popularity.log()
    window = logits + self.window_bias + self.levels(encodings)[:, :1]
    return logits.exp(), window.exp(), encodings


def last_events_only(
    self: PointInTimeEvents, customers: np.ndarray, as_of: Any, events: bool = True
) -> Any:
    histories = _look_up(self, customers, as_of)
    last, empty = histories.events.last(100), _look_up(self, customers, 0)
    return replace(histories, themes=empty.advance(last.rows, last.values, 0).themes)


PATCHES: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "no-encoder": lambda: patch.object(Encoder, "forward", no_encoding),
    "no-time-bias": lambda: patch.object(Encoder, "time_bias", lambda self, seconds: 0),
    "no-interval-attention": lambda: patch.object(IntervalAttention, "forward", no_intervals),
    "no-long-history": lambda: patch.object(PointInTimeEvents, "at", last_events_only),
    "no-recurrence-head": lambda: patch.object(Head, "forward", plain_head),
}
VARIANTS = (*BUILT_IN, "no-merchants", *PATCHES)


def shuffled(purchases: pd.DataFrame) -> pd.DataFrame:
    """Each customer buys the same things at the same times, but in random order."""
    rows = purchases.sort_values("customer_id", kind="stable")
    order = np.lexsort(
        (np.random.default_rng(0).random(len(rows)), rows.customer_id.factorize()[0])
    )
    return rows.iloc[order].assign(timestamp=rows.timestamp.array, known_at=rows.known_at.array)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", help=f"all, if left out: {', '.join(VARIANTS)}")
    parser.add_argument("--data", type=Path, help="real purchases: see event_shards.real")
    parser.add_argument(
        "--shuffle",
        choices=("openings", "histories"),
        help="the order of each episode's opening alone, or of all of a customer's purchases",
    )
    parser.add_argument("--epochs", type=int, default=TransformerSettings().epochs)
    parser.add_argument("--weeks", type=int, default=8, help="how many are held out")
    given = parser.parse_args()
    if unknown := set(given.variants).difference(VARIANTS):
        parser.error(f"no such variant: {', '.join(sorted(unknown))}")
    torch.set_num_threads(1)
    conf = Models(transformer=TransformerSettings(epochs=given.epochs), device="cpu")
    bank = replace(ORDER_MATTERS, shuffled=given.shuffle == "openings")
    purchases = real(given.data) if given.data else simulated(bank)
    if given.shuffle == "histories":
        purchases = shuffled(purchases)
    print("variant", *FIGURES, "cpu_seconds", sep="\t")
    for variant in given.variants or VARIANTS:
        rows = purchases.assign(merchant="") if variant == "no-merchants" else purchases
        with tempfile.TemporaryDirectory() as folder, PATCHES.get(variant, nullcontext)():
            trial = Trial.of(rows, Path(folder), given.weeks)
            name, started = variant if variant in BUILT_IN else "transformer", process_time()
            model = fit(name, trial.shards, trial.split, conf, Features().definitions())
            seconds, metric_sums = process_time() - started, trial.judge(model, updated=True)
        figures = (f"{metric_sums.estimate(figure).value:.5f}" for figure in FIGURES)
        print(variant, *figures, f"{seconds:.0f}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
