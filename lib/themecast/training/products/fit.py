"""Fits a next-product model by its name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from themecast.config.models import Models
from themecast.errors import ThemecastError
from themecast.models import attributes
from themecast.models.products.base import NETWORKS, ProductCard, ProductModel
from themecast.models.products.inputs import describe_for_article
from themecast.models.products.panel import HoldingsPanel
from themecast.runtime.files import StoragePath
from themecast.training.distributed import train_on_workers
from themecast.training.products.fit_rivals import fit_rival, rates
from themecast.training.products.shards import MonthSplit, Panels

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from themecast.training.loop import Schedule


def fit(
    name: str,
    parameters: Mapping[str, Any],
    panels: Panels,
    split: MonthSplit,
    machines: Models,
    *,
    spark: SparkSession | None = None,
    checkpoint: StoragePath | Path | None = None,
) -> ProductModel:
    """Fit on the months before those that are held out, of which no row is read.

    The networks learn from every shard. The rivals and all scaling use the first shard alone,
    which is a random sample of the customers.
    """
    card = describe(name, parameters, panels.panel(0), split)
    if name == "xgboost":
        from themecast.training.products.fit_boosted import fit_boosted

        return fit_boosted(card, panels.panel(0), split)
    if name not in NETWORKS:
        return fit_rival(card, panels.panel(0), split)
    from themecast.models.products.neural import Neural
    from themecast.training.products.task import NextProductTask

    task = NextProductTask(card, panels, split)
    trained = train_on_workers(task, schedule_of(card), machines, spark, checkpoint)
    return Neural(replace(card, figures=trained.figures), trained.weights)


def describe(
    name: str, parameters: Mapping[str, Any], sample: HoldingsPanel, split: MonthSplit
) -> ProductCard:
    """A model's card, from the training months alone."""
    assert sample.span.end <= split.held_out[0]
    for months, purpose in ((split.training, "train"), (split.validation, "validate")):
        if not sample.cases(months).size:
            raise ThemecastError(
                f"Too little data: no customer is in two consecutive months to {purpose} on. "
                "Check that `customer_id` stays the same from month to month in `holdings`."
            )
    card = ProductCard(
        name, sample.span.products, *rates(sample, split.training), parameters=dict(parameters)
    )
    last = split.training[-1] - sample.span.first
    rows = sample.attribute_rows[:, last]
    table = None if sample.attributes is None else sample.attributes.take(rows[rows >= 0])
    if name == "article":
        return replace(card, attributes=describe_for_article(table))
    if name in ("network", "xgboost"):
        themes = _commonest_themes(sample, last, parameters.get("themes", 0))
        return replace(card, attributes=attributes.describe(table), themes=themes)
    return card


def schedule_of(card: ProductCard) -> Schedule:
    from themecast.training.loop import Schedule

    whole = {"patience": card.parameters["epochs"], "weight_decay": 0.0}
    return Schedule.of(whole | card.parameters)


def _commonest_themes(sample: HoldingsPanel, last: int, most: int) -> tuple[str, ...]:
    """By name. A theme with very few customers could identify one, and is never saved."""
    bought, count = sample.spending, len(sample.spending.names)
    pairs = (bought.customer.astype(np.int64) * count + bought.theme)[bought.step < last]
    customers = np.bincount(np.unique(pairs) % max(count, 1), minlength=count)
    by_name = Counter(dict(sorted(zip(bought.names, customers.tolist(), strict=True))))
    return tuple(sorted(t for t, n in by_name.most_common(most) if n >= attributes.MIN_CUSTOMERS))
