"""What other stages may use of the models: a day's scores, the registry, and training."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from themecast.errors import ThemecastError
from themecast.features.events import ThemeNames, day_number
from themecast.runtime.runs import CachedRecord, Record, Run
from themecast.scoring.kernel import Scorer
from themecast.steps.features.outputs import stored_histories
from themecast.steps.models.champion import Champion, ModelStore, champion
from themecast.steps.models.promotion import Entry, Files, Round, candidates, play
from themecast.steps.models.shards import (
    ROWS_PER_SHARD,
    check_workers,
    over_shards,
    shard_count,
    write_shards,
)
from themecast.steps.models.updates import nightly_update
from themecast.steps.models.why import customer_events, purchases_of
from themecast.steps.nights import NightRecord
from themecast.steps.sources.outputs import theme_names
from themecast.tables import Table
from themecast.tables.scores import CUSTOMER_SCORES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

__all__ = [
    "ROWS_PER_SHARD",
    "Entry",
    "Files",
    "ModelStore",
    "Round",
    "ScoreRecord",
    "TrainRecord",
    "candidates",
    "champion",
    "check_workers",
    "customer_events",
    "over_shards",
    "play",
    "purchases_of",
    "scored_for",
    "scorer_for",
    "shard_count",
    "vocabulary",
    "window_probabilities",
    "write_shards",
]


_FOR_ALLOCATION = ("customer_id", "probabilities", "model_version", "is_fallback")


class ScoreRecord(CachedRecord, NightRecord):
    model: str
    model_version: str
    devices: list[str]
    themes: list[str]
    """Those of `customer_scores.probabilities`, in order."""
    vocabulary: list[str]
    has_spends: bool = False
    """Whether `customer_scores.expected_spends` is filled."""
    observed_over_expected: float | None = None
    """Buyers in the windows that had matured, against the model's before its correction."""

    def rows(self, as_of: date) -> tuple[Table, dict[str, Any]]:
        return CUSTOMER_SCORES, {"as_of": as_of, "basis": self.cache_key}


class TrainRecord(Record):
    step = "train"
    champion: str


def scored_for(workspace: Workspace, as_of: date) -> Run[ScoreRecord]:
    """The run that scored a day, whose rows must still be there."""
    run = workspace.runs.latest(ScoreRecord, as_of)
    if not run or not workspace.runs.is_current(run):
        raise ThemecastError(f"{as_of} has not been scored. Run `themecast score --as-of {as_of}`.")
    return run


def vocabulary(workspace: Workspace, as_of: date) -> list[str]:
    """The themes that the day's model knows."""
    return scored_for(workspace, as_of).record.vocabulary


def window_probabilities(
    workspace: Workspace, as_of: date, themes: Sequence[str], *, spends: bool = False
) -> DataFrame:
    """A row per customer, with the in-window `probabilities` of these themes in their order.

    Scoring stores those of the campaigns' themes. Others are computed now, and not stored.

    Args:
        spends: Adds `expected_spends`, in the same order.
    """
    from pyspark.sql import functions as F

    scored = scored_for(workspace, as_of).record
    stored = scored.themes
    lists = ["probabilities", "expected_spends"] if spends else ["probabilities"]
    names = [*_FOR_ALLOCATION, *lists[1:]]
    if set(themes) <= set(stored) and (scored.has_spends or not spends):
        rows = workspace.read_day(CUSTOMER_SCORES, as_of)
        places = [stored.index(theme) for theme in themes]
        picked = {n: F.array([F.col(n)[at] for at in places]).cast("array<float>") for n in lists}
        return rows.withColumns(picked).select(*names)
    model = champion(workspace, as_of)
    if model.version != scored.model_version:
        raise ThemecastError(f"The champion has changed. Run `themecast score --as-of {as_of}`.")
    udf = partial(_for_allocation, scorer_for(workspace, as_of, model, themes, spends), names)
    ddl = ", ".join(f"{c.name} {c.type}" for c in CUSTOMER_SCORES.columns if c.name in names)
    return stored_histories(workspace, as_of).frame(workspace).mapInArrow(udf, ddl)


def scorer_for(
    workspace: Workspace, as_of: date, model: Champion, themes: Sequence[str], spends: bool
) -> Scorer:
    """The model with the day's update, which takes two Spark jobs."""
    conf = workspace.conf
    return Scorer(
        model.files,
        model.version,
        day_number(as_of),
        ThemeNames(theme_names(workspace)),
        conf.features.retention(),
        conf.scoring.top,
        tuple(themes),
        conf.scoring.device,
        conf.scoring.batch_size,
        nightly_update(workspace, as_of, model.files),
        spends,
    )


def _for_allocation(
    scorer: Scorer, names: list[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    return (scored.customers.select(names) for scored in scorer(batches))
