"""The CPU time to reach the best validation log loss of RecTools' SASRec.

Both fit on the days before four held-out weeks, on one thread, and are judged on the same cases
in those weeks. SASRec's time runs to its best epoch. Ours is that of a whole `fit`, from reading
the shard, with the first of a doubling series of example budgets that does as well.
RecTools is installed in an environment of its own on first use.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np

from event_shards import Trial, real, simulated
from harness import measure, report
from themecast.config.models import Models, TransformerSettings
from themecast.simulation import Bank
from themecast.training.fit import fit
from themecast.training.labels import Labels
from themecast.training.splits import WEEK

RECTOOLS = "rectools[torch]==0.19.0"
ENVIRONMENT = Path(__file__).parents[1] / "build" / "rectools"
BUDGETS = [2000 * 2**doublings for doublings in range(10)]


def rectools_python() -> Path:
    python, ready = ENVIRONMENT / "bin" / "python", ENVIRONMENT / "ready"
    if not ready.exists():
        uv = Path(sys.executable).with_name("uv")
        pip = (
            [uv, "pip", "install", "--python", python]
            if uv.exists()
            else [python, "-m", "pip", "install"]
        )
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([*pip, "--quiet", RECTOOLS], check=True)
        ready.touch()
    return python


def best_of_sasrec(
    trial: Trial, folder: Path, learning_rate: float, dropout: float
) -> dict[str, Any]:
    """Its best epoch, with that epoch's log loss and the CPU seconds up to it."""
    timeline, width = trial.timeline, len(trial.timeline.theme_names)
    known = timeline.events.where(timeline.known <= trial.split.end)
    histories, targets = [], []
    for as_of in trial.cutoffs:
        everyone = np.arange(len(timeline))
        events = timeline.at(everyone, as_of).events.last(100)
        padded = np.zeros((len(timeline), 100), np.int64)
        padded[np.arange(100) >= 100 - events.lengths[:, None]] = events.values["theme"]
        shares, _ = Labels(timeline, WEEK).at(everyone, as_of).dense(np.arange(width), width)
        is_case = (events.lengths > 0) & shares.any(axis=1)
        histories.append(padded[is_case])
        targets.append(shares[is_case])
    np.savez(
        path := folder / "trial.npz",
        customers=known.rows,
        themes=known.values["theme"].astype(np.int64),
        histories=np.concatenate(histories),
        targets=np.concatenate(targets),
        learning_rate=learning_rate,
        dropout=dropout,
    )
    command = [rectools_python(), Path(__file__).with_name("sasrec.py"), path]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    epochs = json.loads(printed.splitlines()[-1])
    best = min(epochs, key=lambda epoch: epoch["log_loss"])
    return best | {"epoch": epochs.index(best) + 1}


def ours(trial: Trial, examples: int) -> dict[str, Any]:
    """One epoch and one closing epoch, of this many examples each."""
    settings = TransformerSettings(
        epochs=1, examples_per_epoch=examples, batch_size=min(512, examples // 32)
    )
    started = process_time()
    model = fit(
        "transformer",
        replace(trial.shards),
        trial.split,
        Models(transformer=settings, device="cpu"),
    )
    seconds = process_time() - started
    return {
        "seconds": seconds,
        "log_loss": trial.judge(model).estimate("log_loss").value,
        "examples": examples,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2000, help="customers of the simulated bank")
    parser.add_argument("--data", type=Path, help="real purchases instead: see timelines.real")
    parser.add_argument("--sasrec-learning-rate", type=float, default=0.003)
    parser.add_argument("--sasrec-dropout", type=float, default=0.2)
    given = parser.parse_args()
    purchases = real(given.data) if given.data else simulated(Bank(customers=given.size))
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial.of(purchases, Path(folder), weeks=4)
        with measure("SASRec"):
            peer = best_of_sasrec(
                trial, Path(folder), given.sasrec_learning_rate, given.sasrec_dropout
            )
        ours(trial, BUDGETS[0])  # Imports are on neither side's clock.
        with measure("themecast") as memory:
            for examples in BUDGETS:
                run = ours(trial, examples)
                print(f"themecast: {run}", file=sys.stderr)
                if reached := run["log_loss"] <= peer["log_loss"]:
                    break
    ratio = peer["seconds"] / run["seconds"] if reached else 0
    report(ratio, memory.peak_mb, reached=reached, themecast=run, sasrec=peer, rows=len(purchases))


if __name__ == "__main__":
    main()
