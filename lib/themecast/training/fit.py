"""Fits a next-theme model by its name."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from themecast.config.models import Models
from themecast.features.definitions import Definition
from themecast.models.base import Card, ThemeModel
from themecast.runtime.files import StoragePath
from themecast.training.dataset_stats import DatasetStats
from themecast.training.distributed import check_slots, train_on_workers
from themecast.training.examples import Examples
from themecast.training.fit_season import fit_season
from themecast.training.shards import Shards
from themecast.training.splits import Split

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LEAST_ENCODED = 32
"""The encoder reads the latest third of the purchases that the head reads, or else this many."""


def fit(
    name: str,
    shards: Shards,
    split: Split,
    conf: Models,
    definitions: Sequence[Definition] = (),
    *,
    own: Mapping[str, Any] | None = None,
    spark: SparkSession | None = None,
    checkpoints: StoragePath | Path | None = None,
) -> ThemeModel:
    """The same rows before `split.end`, shards and settings always give the same model.

    Args:
        definitions: The declared features, which XGBoost and a user's own model read.
        own: That part of the recipe of a user's own model: its code and its settings.
        spark: Needed only for more than one worker.
        checkpoints: A folder in which the transformer saves each epoch. The same fit, started
            again after a crash, resumes from there.
    """
    check_slots(spark, conf)
    stats = DatasetStats.of(shards)
    examples = stats.examples(shards, split, conf.window_days, conf.seed)
    card = stats.card(name, examples, parameters_of(conf, name) | dict(own or {}))
    model: ThemeModel
    if own:
        from themecast.training.fit_own import fit_own

        model = fit_own(replace(card, definitions=tuple(definitions)), examples)
    elif name == "frequency":
        from themecast.training.fit_frequency import fit_frequency

        model = fit_frequency(card, examples)
    elif name == "xgboost":
        from themecast.training.fit_boosted import fit_boosted

        card = replace(card, definitions=tuple(definitions))
        model = fit_boosted(card, examples, conf.workers, spark)
    else:
        return _fit_transformer(card, stats, examples, conf, spark, checkpoints)
    model.card = replace(model.card, season=fit_season(model, examples))
    return model


def parameters_of(conf: Models, name: str) -> dict[str, Any]:
    """A model's recipe with its own section laid flat, as its card holds it."""
    recipe = conf.recipe(name)
    section = recipe.pop(name, {})
    return recipe | section


def _fit_transformer(
    card: Card,
    stats: DatasetStats,
    examples: Examples,
    conf: Models,
    spark: SparkSession | None,
    checkpoints: StoragePath | Path | None,
) -> ThemeModel:
    from themecast.models.transformer.model import Transformer
    from themecast.training.loop import Schedule
    from themecast.training.sequences import NextThemeTask

    length = card.retention.length
    encoded = {"encoded_length": min(length, max(_LEAST_ENCODED, length // 3))}
    card = replace(card, parameters=card.parameters | encoded)
    days = examples.training_days, examples.validation_days
    identity = hashlib.sha256(card.to_json() + repr((stats.digest, days, conf.workers)).encode())
    checkpoint = (
        checkpoints / f"transformer-{identity.hexdigest()[:16]}.pt" if checkpoints else None
    )
    task = NextThemeTask.of(card, stats, examples)
    trained = train_on_workers(task, Schedule.of(card.parameters), conf, spark, checkpoint)
    return Transformer(replace(card, figures=trained.figures), trained.weights)
