"""Trains RecTools' SASRec for `training.py`. It runs in an environment without themecast.

    python sasrec.py TRIAL.npz

The last line printed is JSON: the CPU seconds of training so far, and the log loss, by epoch.
"""

import json
import sys
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

PATIENCE, MAX_EPOCHS = 5, 100


class Validation(Callback):
    """Judges the held-out cases after each epoch, off the clock, and stops when it is no use."""

    def __init__(self, trial: dict[str, np.ndarray]) -> None:
        self.trial, self.epochs, self.started = trial, [], process_time()

    def __deepcopy__(self, _: Any) -> "Validation":
        return self

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        paused = process_time()
        self.epochs.append({"seconds": paused - self.started, "log_loss": self.log_loss(module)})
        print(f"SASRec epoch {len(self.epochs)}: {self.epochs[-1]}", file=sys.stderr)
        best = np.argmin([epoch["log_loss"] for epoch in self.epochs])
        trainer.should_stop = len(self.epochs) - 1 - best >= PATIENCE
        self.started += process_time() - paused

    @torch.no_grad()
    def log_loss(self, module: Any) -> float:
        """Themes that it never saw in training are dropped from its histories and its targets."""
        themes = module.data_preparator.item_id_map.external_ids[1:].astype(int)
        ids = np.zeros(self.trial["targets"].shape[1], np.int64)
        ids[themes] = 1 + np.arange(len(themes))
        network = module.torch_model.eval()
        items = network.item_model.get_all_embeddings()
        sessions = torch.from_numpy(ids[self.trial["histories"]]).split(128)
        last = torch.cat([network.encode_sessions({"x": x}, items)[:, -1] for x in sessions])
        network.train()
        targets = self.trial["targets"][:, themes]
        return float(-((last @ items[1:].T).log_softmax(1).numpy() * targets).sum() / targets.sum())


def main() -> None:
    torch.set_num_threads(1)
    seed_everything(0, verbose=False)
    trial = dict(np.load(sys.argv[1]))
    interactions = {
        Columns.User: trial["customers"],
        Columns.Item: trial["themes"],
        Columns.Datetime: pd.to_datetime(np.arange(len(trial["themes"])), unit="s"),
        Columns.Weight: 1.0,
    }
    validation = Validation(trial)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    model = SASRecModel(
        n_factors=64,
        n_blocks=2,
        n_heads=2,
        session_max_len=100,
        loss="softmax",
        lr=float(trial["learning_rate"]),
        dropout_rate=float(trial["dropout"]),
        batch_size=64,
    )
    model._trainer = Trainer(
        max_epochs=MAX_EPOCHS,
        accelerator="cpu",
        callbacks=[validation],
        enable_model_summary=False,
        **quiet,
    )
    model.fit(Dataset.construct(pd.DataFrame(interactions)))
    print(json.dumps(validation.epochs))


if __name__ == "__main__":
    main()
