"""The scoring UDF's own function, and the training loop, on one GPU.

It needs PyTorch, NumPy and PyArrow, and neither Spark nor an installed themecast:

    PYTHONPATH=lib python benchmarks/gpu.py

--device cpu runs the same code without a GPU, as a check of the script.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

import spenders
import stock_model
from themecast.features.definitions import Retention
from themecast.features.events import DAY, ThemeNames
from themecast.features.histories import Histories
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.models.files import to_files
from themecast.models.transformer.model import Transformer
from themecast.scoring.kernel import Scorer
from themecast.training.dataset_stats import DatasetStats
from themecast.training.loop import Schedule, train
from themecast.training.sequences import NextThemeTask
from themecast.training.shards import Shards
from themecast.training.splits import Split

NAMES, RETENTION, TOP = ThemeNames(("", *spenders.THEMES)), Retention(), 5
YEAR = range(spenders.END - 300, spenders.END)
ARROW_BATCH = 10_000
# The default model's sizes. The settings' own classes need Pydantic.
RECIPE = {
    **{"width": 64, "layers": 2, "heads": 2, "dropout": 0.2, "merchants": 2000},
    **{"epochs": 1, "patience": 1, "batch_size": 512, "learning_rate": 0.006, "weight_decay": 0.1},
    **{"window_days": 7, "max_themes": 1200, "seed": 0},
}


def event_rows(first: int, customers: int) -> pa.Table:
    rows = spenders.purchases(first, spenders.lengths_like("full", customers), YEAR)
    known = rows["time"] // DAY + 1
    ids = spenders.customer_ids(rows.pop("customer"))
    return pa.table(
        rows | {"customer_id": ids, "known": known, "until": np.full_like(known, NEVER)}
    )


def fit(customers: int, device: str, folder: Path) -> tuple[Transformer, float]:
    """A trained model, and the seconds that the loop took."""
    pq.write_table(event_rows(0, customers), folder / "shard.parquet")
    shards = Shards((str(folder / "shard.parquet"),), NAMES, RETENTION, YEAR.stop)
    stats = DatasetStats.of(shards)
    examples = stats.examples(shards, Split(YEAR.start, YEAR.stop - 28, YEAR.stop), 7, 0)
    card = stats.card("transformer", examples, RECIPE | {"examples_per_epoch": 20 * customers})
    started = perf_counter()
    trained = train(NextThemeTask.of(card, stats, examples), Schedule.of(card.parameters), device)
    return Transformer(card, trained.weights), perf_counter() - started


def stored_rows(first: int, customers: int) -> pa.RecordBatch:
    timeline = PointInTimeEvents.from_arrow(event_rows(first, customers), NAMES, RETENTION)
    histories = timeline.at(np.arange(customers), YEAR.stop)
    return pa.record_batch({"customer_id": timeline.customer_ids} | histories.to_columns())


def top_themes(scorer: Scorer, batches: list[pa.RecordBatch]) -> pa.ChunkedArray:
    predictions = pa.Table.from_batches([scored.predictions for scored in scorer(batches)])
    return predictions["theme"].take(np.arange(0, len(predictions), TOP))


def stock(model: Transformer, rows: pa.RecordBatch, batch_size: int) -> None:
    for first in range(0, len(rows), batch_size):
        part = rows[first : first + batch_size]
        stock_model.predict(model, Histories.from_columns(part, YEAR.stop, NAMES, RETENTION), TOP)


def per_second(customers: int, run: Callable[[], object]) -> float:
    run()  # warms the kernels and the memory pools
    started = perf_counter()
    run()
    return customers / (perf_counter() - started)


def main(size: int, device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model, training_seconds = fit(min(size // 4, 5000), device, Path(folder))
    batches = [stored_rows(n, min(ARROW_BATCH, size - n)) for n in range(0, size, ARROW_BATCH)]
    scorer = Scorer(to_files(model), "1", YEAR.stop, NAMES, RETENTION, TOP, device=device)

    ours = per_second(size, lambda: list(scorer(batches)))
    on_device, on_cpu = (
        top_themes(replace(scorer, device=d), batches[:2]) for d in (device, "cpu")
    )
    some = pa.concat_batches(batches[:13])
    model.to("cuda" if device == "gpu" else "cpu")
    sizes = (2048, 8192, 32_768) if device == "gpu" else (128,)
    theirs = max(per_second(len(some), lambda n=n: stock(model, some, n)) for n in sizes)
    is_gpu = device == "gpu"
    figures = {
        "ratio": round(ours / theirs, 2),
        "peak_memory_mb": torch.cuda.max_memory_allocated() >> 20 if is_gpu else None,
        "device": torch.cuda.get_device_name() if is_gpu else "CPU",
        "customers_per_second": round(ours),
        "stock_customers_per_second": round(theirs),
        "same_top_theme_as_cpu": float(np.mean(on_device.to_numpy() == on_cpu.to_numpy())),
        "training_seconds": round(training_seconds, 1),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    given = parser.parse_args()
    main(given.size, given.device)
