"""Fits XGBoost on a row per acquisition, and on a sample of the months without any."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xgboost

from themecast.models.boosted import as_array
from themecast.models.products.base import ProductCard
from themecast.models.products.boosted import BoostedProducts, feature_rows
from themecast.models.products.inputs import ProductInputs
from themecast.models.products.panel import HoldingsPanel
from themecast.training.products.shards import MonthSplit

_PATIENCE = 8
_FEWEST_IDLE = 2_000


def fit_boosted(card: ProductCard, sample: HoldingsPanel, split: MonthSplit) -> BoostedProducts:
    """Validation chooses the number of trees. They are then grown again, with its months too."""
    settings, inputs = card.parameters, ProductInputs.of(card, sample)
    given = {
        "objective": "multi:softprob",
        "num_class": len(card.products) + 1,
        "max_depth": settings["depth"],
        "learning_rate": settings["learning_rate"],
        "min_child_weight": 3,
        "max_delta_step": 1,
        "colsample_bytree": 0.5,
        "max_bin": 32,
        "seed": settings["seed"],
        "nthread": 1,
    }
    trial = xgboost.train(
        given,
        _rows(card, sample, inputs, split.training)[0],
        settings["trees"],
        evals=[(_rows(card, sample, inputs, split.validation)[0], "validation")],
        early_stopping_rounds=_PATIENCE,
        verbose_eval=False,
    )
    trees = trial.best_iteration + 1
    rows, basket = _rows(card, sample, inputs, split.training + split.validation)
    card = replace(card, parameters=settings | {"basket": basket}, figures={"trees": float(trees)})
    return BoostedProducts(card, {"booster": as_array(xgboost.train(given, rows, trees))})


def _rows(
    card: ProductCard, sample: HoldingsPanel, inputs: ProductInputs, months: Sequence[int]
) -> tuple[xgboost.DMatrix, float]:
    """The rows, weighted back to their true shares, and how many there are to a case."""
    cases, rng = sample.cases(months), np.random.default_rng(card.parameters["seed"])
    acquired = sample.held[cases.following] & ~sample.held[cases]
    case, label = np.nonzero(np.column_stack([acquired, ~acquired.any(axis=1)]))
    is_idle = label == len(card.products)
    acquisitions = min((~is_idle).sum(), card.parameters["rows"])
    wanted = np.where(is_idle, max(acquisitions / 2, _FEWEST_IDLE), acquisitions)
    share = (wanted / np.where(is_idle, is_idle.sum(), (~is_idle).sum())).clip(max=1)
    kept = rng.random(len(case)) < share
    rows = feature_rows(inputs, cases.take(case[kept]))
    matrix = xgboost.DMatrix(rows, label[kept], weight=1 / share[kept], nthread=1)
    return matrix, len(case) / cases.size
