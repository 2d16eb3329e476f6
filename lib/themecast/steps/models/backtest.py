"""`themecast backtest`: fit once before the first cutoff, then predict and judge at each."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from themecast.errors import ThemecastError
from themecast.evaluation import report, totals
from themecast.evaluation.counting import Counting
from themecast.evaluation.metric_sums import MetricSums
from themecast.features.events import DAY, day_date, day_number
from themecast.features.point_in_time import PointInTimeEvents
from themecast.models.files import from_files, to_files
from themecast.models.updating.update import ModelUpdate
from themecast.models.vocabulary import Vocabulary
from themecast.runtime.files import StoragePath
from themecast.steps.base import StepResult, step
from themecast.steps.models.shards import ShardedEvents, TrainingEvents, check_workers
from themecast.steps.out_file import check_out, gather
from themecast.steps.sources.outputs import ingest
from themecast.training.recipes import recipe_of
from themecast.training.replay import WITH_SPEND, Judge, prediction_rows, with_history
from themecast.training.splits import horizon
from themecast.training.updates import updates_at
from themecast.workspace import Workspace

log = logging.getLogger(__name__)


@step("backtest", reads_only=True)
def backtest(
    workspace: Workspace,
    cutoffs: Sequence[date],
    model: str = "transformer",
    out: str | Path | None = None,
) -> StepResult:
    """Measure a model as nightly runs would have used it. The registry is not touched.

    Args:
        out: A CSV or Parquet file for every theme's predictions, for each customer with history.
    """
    conf, days = workspace.conf, sorted(set(map(day_number, cutoffs)))
    if not days:
        raise ThemecastError("Give at least one cutoff, such as --cutoffs 2025-06-02.")
    recipe = recipe_of(model, conf)
    if out is not None:
        check_out(out)
    if conf.transactions:
        ingest(workspace)
    check_workers(workspace)

    purchases, reach = TrainingEvents.of(workspace, None), horizon(conf.models.window_days)
    split = purchases.split(workspace, days[0])
    needed = purchases.rows.where(purchases.rows["time"] < (days[-1] + reach) * DAY)
    timeline = ShardedEvents(workspace, replace(purchases, rows=needed), split)
    fitted = timeline.fit(recipe)

    log.info("Predicting at %d cutoffs", len(days))
    judged = [day for day in days if day + reach <= purchases.end]
    parts = None if out is None else workspace.scratch_folder()
    themes = _listed_themes(timeline, fitted.card.vocabulary, conf.models.max_themes)
    files = to_files(fitted)
    updates = updates_at(timeline.total, files, days)
    metric_sums, by_day, rows = timeline.total(
        partial(_replay, files, updates, judged, themes, parts)
    )
    day_totals = {day: sums for day, sums in zip(days, by_day, strict=True) if day in judged}

    lines = [f"{model}, fitted on {timeline.fitted_rows:,} purchases before {day_date(days[0])}."]
    if metric_sums.cases():
        lines += report.lines(metric_sums, conf.models.window_days)
        lines += ["", *totals.lines(day_totals, conf.models.window_days)]
    if unjudged := [str(day_date(day)) for day in days if day not in judged]:
        lines.append(f"Not judged, for want of {reach} days of later rows: {', '.join(unjudged)}.")
    if out is not None and parts:
        gather([_part(parts, n) for n in range(len(timeline.paths))], WITH_SPEND, Path(out))
        lines.append(f"Wrote {rows:,} predictions to {out}.")
    details = {
        "model": model,
        "figures": fitted.card.figures,
        "metrics": report.records(metric_sums),
        "totals": totals.records(day_totals),
    }
    return StepResult(lines, {"cases": round(metric_sums.cases()), "predictions": rows}, details)


def _listed_themes(timeline: ShardedEvents, vocabulary: Vocabulary, limit: int) -> tuple[str, ...]:
    """The model's themes, then those first bought after its fit, unless OTHER pools a long tail."""
    if vocabulary.other >= limit:
        return vocabulary.names
    bought: set[int] = set()
    for path in timeline.paths:
        bought.update(pc.unique(path.read_table(["theme"])["theme"]).to_pylist())
    later = {timeline.theme_names[theme] for theme in bought - {0}}.difference(vocabulary.names)
    return (*vocabulary.names, *sorted(later))


def _part(parts: StoragePath, number: int) -> StoragePath:
    return parts / f"{number:06d}.parquet"


def _replay(
    files: dict[str, bytes],
    updates: Mapping[int, ModelUpdate],
    judged: Sequence[int],
    themes: Sequence[str],
    parts: StoragePath | None,
    timeline: PointInTimeEvents,
    number: int,
) -> tuple[MetricSums, np.ndarray, int]:
    """One shard's metric sums, window totals by cutoff, and number of predictions.

    The predictions go to a file in `parts`.
    """
    trained = from_files(files)
    card, width = trained.card, len(trained.card.vocabulary)
    judge = Judge(timeline, card.vocabulary, card.window_days)
    columns = card.vocabulary.columns(timeline.theme_names)
    metric_sums, by_day, rows = MetricSums(), np.zeros((len(updates), totals.SUMS, width)), 0
    with ExitStack() as stack:
        draft = stack.enter_context(_part(parts, number).writing()) if parts else None
        writer = stack.enter_context(pq.ParquetWriter(draft, WITH_SPEND)) if parts else None
        for sums, (day, update) in zip(by_day, updates.items(), strict=True):
            model = update.applied(trained)
            counting = Counting(timeline, columns, width, day, card.window_days)
            for customers, histories in with_history(timeline, day, len(themes)):
                prediction = model.predict(histories)
                chances = prediction.in_window
                spend = update.spend.predict(card, histories, np.indices(chances.shape)[1], chances)
                rows += len(customers) * len(themes)
                if day in judged:
                    metric_sums += MetricSums.of(judge.cases(customers, histories), *prediction)
                    spent, counted = judge.spent(customers, day), counting.chances(customers)
                    sums += totals.window_totals(spent, chances, counted, spend)
                if writer:
                    ids = timeline.customer_ids.take(customers)
                    writer.write_table(prediction_rows(day, ids, themes, prediction, spend))
    return metric_sums, by_day, rows
