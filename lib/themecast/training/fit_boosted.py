"""Fits XGBoost: in this process, or through `xgboost.spark` on several workers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import xgboost

from themecast.models.base import Card
from themecast.models.boosted import Boosted, as_array
from themecast.models.tabular import TARGETS
from themecast.training.distributed import is_on_loopback
from themecast.training.examples import SPACING, Examples
from themecast.training.tabular_rows import TabularRows, joined, rows_of
from themecast.training.workers import Worker

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_PATIENCE = 10
_VALIDATION_SHARE = 0.2
_PURPOSES = {False: "train", True: "validate"}


def fit_boosted(
    card: Card, examples: Examples, workers: int, spark: SparkSession | None
) -> Boosted:
    # XGBoost's workers listen on every interface, so on one closed machine they are threads.
    if spark is None or workers == 1 or is_on_loopback(spark):
        boosters = _fit_here(card, examples, workers)
    else:
        boosters = _fit_on_spark(card, examples, workers, spark)
    best = {t: b[: b.best_iteration + 1] for t, b in zip(TARGETS, boosters, strict=True)}
    figures = {f"{t}_trees": float(booster.num_boosted_rounds()) for t, booster in best.items()}
    return Boosted(replace(card, figures=figures), {t: as_array(b) for t, b in best.items()})


def _settings(card: Card, target: str) -> dict[str, Any]:
    return {
        "objective": "reg:logistic",
        "eval_metric": "logloss",
        "max_depth": card.parameters["depth"],
        "learning_rate": card.parameters["learning_rate"],
        "max_bin": 128,
        "min_child_weight": 5,
        # The window starts from a tiny base rate, from which unbounded steps overshoot.
        "max_delta_step": 1 if target == "in_window" else 0,
    }


def _fit_here(card: Card, examples: Examples, workers: int) -> Iterator[xgboost.Booster]:
    sides = []
    for is_validation, purpose in _PURPOSES.items():
        ranks = (Worker(rank, workers) for rank in range(workers))
        parts = (rows for rank in ranks for rows in _rows(card, examples, rank, is_validation))
        sides.append(joined(parts, purpose))
    for column, target in enumerate(TARGETS):
        training, validation = (
            xgboost.DMatrix(
                side.features, side.labels[:, column], weight=side.weights[:, column], nthread=1
            )
            for side in sides
        )
        yield xgboost.train(
            _settings(card, target) | {"nthread": workers},
            training,
            card.parameters["trees"],
            evals=[(validation, "validation")],
            early_stopping_rounds=_PATIENCE,
            verbose_eval=False,
        )


def _fit_on_spark(
    card: Card, examples: Examples, workers: int, spark: SparkSession
) -> Iterator[xgboost.Booster]:
    from pyspark.sql import functions as F
    from xgboost.spark import SparkXGBRegressor

    for is_validation, purpose in _PURPOSES.items():  # refuse too little data before Spark does
        joined(islice(_rows(card, examples, Worker(), is_validation), 1), purpose)

    def emit(ranks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rank in (rank for batch in ranks for rank in batch["id"].to_pylist()):
            for is_validation in (False, True):
                for rows in _rows(card, examples, Worker(rank, workers), is_validation):
                    columns = [_as_lists(matrix) for matrix in rows]
                    held_out = pa.array(np.full(len(rows.labels), is_validation))
                    yield pa.record_batch([*columns, held_out], [*TabularRows._fields, "held_out"])

    schema = ", ".join(
        [*(f"{name} array<float>" for name in TabularRows._fields), "held_out boolean"]
    )
    frame = spark.range(workers, numPartitions=workers).mapInArrow(emit, schema)
    estimator = SparkXGBRegressor(
        num_workers=workers,
        weight_col="weight",
        validation_indicator_col="held_out",
        n_estimators=card.parameters["trees"],
        early_stopping_rounds=_PATIENCE,
        verbose=False,
    )
    for column, target in enumerate(TARGETS):
        estimator.setParams(**_settings(card, target))
        label, weight = (
            F.col("labels")[column].alias("label"),
            F.col("weights")[column].alias("weight"),
        )
        yield estimator.fit(frame.select("features", label, weight, "held_out")).get_booster()


def _as_lists(matrix: np.ndarray) -> pa.Array:
    offsets = np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, matrix.astype(np.float32).ravel())


def _rows(
    card: Card, examples: Examples, worker: Worker, is_validation: bool
) -> Iterator[TabularRows]:
    days = examples.validation_days if is_validation else examples.training_days
    drawn = examples.draw(days, worker, spacing=1 if is_validation else SPACING)
    return rows_of(
        card, drawn, card.parameters["rows"] * (_VALIDATION_SHARE if is_validation else 1)
    )
