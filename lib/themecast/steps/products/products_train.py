"""Trains the product models that have not yet been judged on these holdings."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, cast

from themecast.config.training import Gate
from themecast.digests import fingerprint
from themecast.evaluation.metric_sums import MetricSums
from themecast.evaluation.products import ProductMetricSums
from themecast.models.files import to_files
from themecast.models.products.base import card_of, from_files
from themecast.models.products.panel import month_name, month_number, month_start
from themecast.steps.base import StepResult
from themecast.steps.models.outputs import (
    Entry,
    Files,
    Round,
    candidates,
    check_workers,
    over_shards,
    play,
    shard_count,
    write_shards,
)
from themecast.steps.products.products_inputs import PastMonths, ProductStore
from themecast.tables.products import HOLDINGS
from themecast.training.history import ModelRecipe, Origin
from themecast.training.products.judge import acquiring, compare, importance
from themecast.training.products.shards import MonthSplit, Panels

log = logging.getLogger(__name__)

_TABLE = {"p1": "P@1", "p3": "P@3", "p5": "P@5", "p10": "P@10", "p20": "P@20"}
_TABLE |= {"mrr": "MRR", "ndcg": "NDCG", "map7": "MAP@7"}


def untried(past: PastMonths, store: ProductStore) -> list[ModelRecipe]:
    """The candidates and the champion's recipe, less those that were judged on the same data."""
    conf, champion = past.workspace.conf, store.fitting_champion(past.as_of)
    recipes = [
        ModelRecipe(name, conf.products.parameters(name, conf.models.seed))
        for name in candidates(conf.products.models, champion)
    ]
    if champion is None:
        return recipes
    recipes += [champion.origin.recipe] * (champion.origin.recipe not in recipes)
    origins = (version.origin for version in store.history.judged(past.as_of))
    judged = [o.recipe for o in origins if (o.data, o.basis) == (past.digest, past.basis)]
    return [recipe for recipe in recipes if recipe not in judged]


def train(past: PastMonths, store: ProductStore, recipes: Sequence[ModelRecipe]) -> StepResult:
    """Fit on the months before the gate's, and judge on those that the champion has not seen."""
    conf, champion = past.workspace.conf.products, store.fitting_champion(past.as_of)
    check_workers(past.workspace)
    split = MonthSplit.of(past.span, conf.validation_months, conf.gate.months)
    seen = month_number(champion.origin.fitted_before) if champion else 0
    if not (months := [month for month in split.held_out if month >= seen]):
        return StepResult([f"Nothing trained: {champion} has seen every complete month."])
    fitted_before = month_start(split.held_out[0])
    origins = [Origin(r, past.as_of, fitted_before, past.basis, past.digest) for r in recipes]
    trial = _ProductTrial(past, split, months)
    sample = trial.panels.panel(0)
    # A ranking has no value in a month without acquisitions, as a very small bank may have.
    metric = conf.gate.metric if acquiring(sample, sample.cases(months)).size else "log_loss"
    played = play(store, trial, origins, Gate(metric=metric, margin=conf.gate.margin))
    model = from_files(store.registry.files(played.winner))
    return _result(played, months, importance(sample, model, months))


class _ProductTrial:
    def __init__(self, past: PastMonths, split: MonthSplit, months: Sequence[int]) -> None:
        self._past, self._workspace, self._split, self._months = past, past.workspace, split, months

    @cached_property
    def panels(self) -> Panels:
        past = self._past
        count = shard_count(self._workspace, past.cells(True))
        return Panels(write_shards(self._workspace, past.rows(True), count), past.span)

    @cached_property
    def _fitting(self) -> Panels:
        return self.panels.before(self._split.held_out[0])

    def fit(self, recipe: ModelRecipe) -> Files:
        from themecast.training.products.fit import fit

        past, workspace, machines = self._past, self._workspace, self._workspace.conf.models
        log.info("Training %s on the holdings", recipe.model)
        identity = fingerprint([recipe, past.digest, past.basis, self._split, machines.workers])
        saved = workspace.root and workspace.root / "checkpoints" / f"products-{identity}.pt"
        given = (recipe.model, recipe.settings, self._fitting, self._split, machines)
        return to_files(fit(*given, spark=workspace.spark, checkpoint=saved))

    def judge(self, models: Sequence[Files]) -> list[MetricSums]:
        panels, months = self.panels, self._months

        def work(number: int) -> list[ProductMetricSums]:
            return compare(panels.panel(number), list(map(from_files, models)), months)

        return over_shards(self._workspace, len(panels), work)

    def entry(self, origin: Origin, files: Files, metric_sums: MetricSums) -> Entry:
        card, figures = card_of(files), cast(ProductMetricSums, metric_sums).figures()
        parameters = {
            "model": card.name,
            **card.parameters,
            "split": {
                part: f"{month_name(months[0])} to {month_name(months[-1])}"
                for part, months in asdict(self._split).items()
            },
            "data": {"digest": origin.data, "holdings_version": self._workspace.version(HOLDINGS)},
        }
        metrics = {f"{view}.{name}": v for view in figures for name, v in figures[view].items()}
        metrics |= {f"fit.{name}": value for name, value in card.figures.items()}
        return Entry(
            parameters, metrics, {"absent_holds_nothing": self._past.span.absent_holds_nothing}
        )


def _result(played: Round, months: Sequence[int], falls: dict[str, float]) -> StepResult:
    rows: list[dict[str, Any]] = [
        {"version": each.version.number, "model": each.version.origin.recipe.model, "view": view}
        | figures
        for each in played.field
        for view, figures in cast(ProductMetricSums, each.metric_sums).figures().items()
    ]
    judged = ", ".join(map(month_name, months))
    lines = [
        f"The champion is {played.winner}, judged on the acquisitions of {judged}.",
        *played.lines(("log_loss", "mrr")),
        f"  {'The champion':<14}{'cases':>9}" + "".join(f"{name:>7}" for name in _TABLE.values()),
    ]
    for row in (row for row in rows if row["version"] == played.winner.number and row["cases"]):
        figures = "".join(f"{row[metric]:>7.3f}" for metric in _TABLE)
        lines.append(f"  {row['view'].replace('_', '-'):<14}{row['cases']:>9,.0f}{figures}")
    lines.append("  A case is a customer and month with at least one such product.")
    if matter := [f"{name} {fall:.3f}" for name, fall in falls.items() if fall >= 0.0005]:
        lines.append(f"  Shuffling an input lowers MRR by: {', '.join(matter[:8])}.")
    details = {"gate_months": judged, "metrics": rows, "importance": falls}
    return StepResult(lines, {"trained": len(played.moves)}, details)
