"""Writes training rows as shards of whole customers, and fits and runs models on them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from math import ceil
from time import perf_counter
from typing import TYPE_CHECKING, Any

import pyarrow.parquet as pq

from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.features.definitions import Retention
from themecast.features.events import DAY, ThemeNames
from themecast.features.point_in_time import PointInTimeEvents
from themecast.models.base import ThemeModel
from themecast.runtime.files import StoragePath
from themecast.runtime.tasks import map_numbers, total
from themecast.steps.base import workers_errors_unwrapped
from themecast.steps.features.outputs import event_rows
from themecast.steps.sources.outputs import theme_names
from themecast.training.history import ModelRecipe
from themecast.training.recipes import ingredients
from themecast.training.shards import Shards
from themecast.training.splits import Split, fitting_split
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

ROWS_PER_SHARD = 1_000_000
DRIVER_SHARDS = 2
"""Up to this many shards are worked through on the driver, which has the models loaded."""
MAX_TASKS = 64
"""Each task returns one set of sums, of a megabyte or so per model, to the driver."""


@dataclass(frozen=True)
class TrainingEvents:
    """The timeline's rows, and a count of its purchases by the day from which they were known."""

    rows: DataFrame
    counts: dict[int, int]
    end: int
    """The day after the last purchase."""
    digest: str

    @classmethod
    def of(cls, workspace: Workspace, before: date | None) -> TrainingEvents:
        from pyspark.sql import functions as F

        rows = event_rows(workspace, before)
        content = F.hash("customer_id", "time", "merchant", "mills", "until")
        days = (
            rows.where(F.col("theme") > 0)
            .groupBy("known")
            .agg(F.count("*").alias("n"), F.max("time").alias("last"), F.sum(content).alias("sum"))
            .collect()
        )
        if not days:
            when = f" known before {before}" if before else ""
            raise ThemecastError(
                f"There are no purchases{when} to train on. Check the day, and that purchases "
                "have positive amounts and themes that `sensitive_themes` allows."
            )
        end = max(day.last for day in days) // DAY + 1
        return cls(rows, {day.known: day.n for day in days}, end, fingerprint(sorted(days)))

    def split(self, workspace: Workspace, end: int) -> Split:
        """The split for a model that may see the days before `end`."""
        conf, first_day = workspace.conf, min(self.counts) - 1
        return fitting_split(first_day, end, conf.training.validation_days, conf.models.window_days)


class ShardedEvents:
    """The purchases in scratch files, for fitting on a split and for judging after it."""

    def __init__(self, workspace: Workspace, purchases: TrainingEvents, split: Split) -> None:
        self._workspace, self.split = workspace, split
        self.theme_names = ThemeNames(theme_names(workspace))
        self._for_fitting: dict[Retention, Shards] = {}
        # Later rows must not move customers between shards: that would change the fit.
        self.fitted_rows = sum(n for known, n in purchases.counts.items() if known <= split.end)
        self.paths = write_shards(
            workspace, purchases.rows, shard_count(workspace, self.fitted_rows)
        )

    def for_fitting(self, retention: Retention) -> Shards:
        """The shards without the rows from the split's end on."""
        fresh = Shards(self.paths, self.theme_names, retention, self.split.end)
        return self._for_fitting.setdefault(retention, fresh)

    def fit(self, recipe: ModelRecipe) -> ThemeModel:
        from themecast.training.fit import fit

        workspace, started = self._workspace, perf_counter()
        log.info("Training %s on %s purchases", recipe.model, f"{self.fitted_rows:,}")
        models, definitions, retention = ingredients(recipe, workspace.conf)
        model = fit(
            recipe.model,
            self.for_fitting(retention),
            self.split,
            models,
            definitions,
            own=recipe.settings.get("own"),
            spark=workspace.spark,
            checkpoints=workspace.root and workspace.root / "checkpoints",
        )
        log.info("Trained %s in %.0f s", recipe.model, perf_counter() - started)
        return model

    def total(self, work: Callable[[PointInTimeEvents, int], Sequence[Any]]) -> list[Any]:
        """Run `work` on each shard (later rows included) and its number; add up each result."""
        paths, names = self.paths, self.theme_names
        retention = self._workspace.conf.features.retention()

        def of_shard(number: int) -> Sequence[Any]:
            return work(
                PointInTimeEvents.from_arrow(paths[number].read_table(), names, retention), number
            )

        return over_shards(self._workspace, len(paths), of_shard)


def shard_count(workspace: Workspace, rows: int) -> int:
    """Enough shards for so many rows, and the same number for each training worker."""
    workers = workspace.conf.models.workers
    return workers * ceil(rows / ROWS_PER_SHARD / workers)


def write_shards(workspace: Workspace, rows: DataFrame, count: int) -> tuple[StoragePath, ...]:
    """A scratch file for each of so many buckets that has rows."""
    files = workspace.scratch_files(rows.repartition(count, "customer_id"))
    return tuple(file for file in files if pq.read_metadata(file.open()).num_rows)


def over_shards(
    workspace: Workspace, count: int, work: Callable[[int], Sequence[Any]]
) -> list[Any]:
    """Run `work` on each shard's number, and add up each of its results."""
    tasks = 1 if count <= DRIVER_SHARDS else min(count, MAX_TASKS)

    def of_task(first: int) -> list[Any]:
        return total(list(work(number)) for number in range(first, count, tasks))

    if tasks == 1:
        return of_task(0)
    with workers_errors_unwrapped():
        return total(map_numbers(workspace.spark, tasks, of_task))


def check_workers(workspace: Workspace) -> None:
    """Refuse more training workers than Spark has slots, before any work is done."""
    if workspace.conf.models.workers > 1:
        from themecast.training.distributed import check_slots

        check_slots(workspace.spark, workspace.conf.models)
