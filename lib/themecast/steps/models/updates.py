"""A night's update of the champion, from two passes over the day's stored histories."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

import pyarrow as pa

from themecast.features.definitions import Retention
from themecast.features.events import EVENT, ThemeNames, day_number
from themecast.features.histories import Histories
from themecast.features.ragged import Ragged
from themecast.models.files import card_of
from themecast.models.updating.matured import MaturedWindows
from themecast.models.updating.panel import in_panel
from themecast.models.updating.recent import RecentPurchases
from themecast.models.updating.update import ModelUpdate
from themecast.runtime.buckets import over_buckets
from themecast.runtime.tasks import total
from themecast.scoring.devices import key_of, runner_for
from themecast.steps.features.outputs import built_for, stored_histories
from themecast.steps.sources.outputs import theme_names
from themecast.workspace import Workspace

_ROWS_AT_ONCE = 2048


def nightly_update(workspace: Workspace, as_of: date, files: Mapping[str, bytes]) -> ModelUpdate:
    """It depends on the model and the day's features alone, and is not stored."""
    conf, buckets = workspace.conf, built_for(workspace, as_of).record.buckets
    stored, card, day = stored_histories(workspace, as_of), card_of(files), day_number(as_of)
    names = ThemeNames(theme_names(workspace))
    passes = _Passes(files, day, names, conf.features.retention(), conf.scoring.device)
    events = {"histories": replace(stored, columns=("customer_id", "events"))}
    recent = total(over_buckets(workspace, events, buckets, passes.count))
    update = ModelUpdate.of(card, recent, day)
    replay = partial(passes.replay, update)
    return update.corrected(
        card, total(over_buckets(workspace, {"histories": stored}, buckets, replay))
    )


@dataclass(frozen=True)
class _Passes:
    """What a task does with its bucket."""

    files: Mapping[str, bytes]
    as_of: int
    theme_names: tuple[str, ...]
    retention: Retention
    device: str

    def count(self, _: int, bucket: Mapping[str, pa.Table]) -> RecentPurchases:
        columns = [pa.array([], pa.binary()), *(rows["events"] for rows in _batches(bucket))]
        count = partial(
            RecentPurchases.of, card_of(self.files), self.theme_names, self.retention, self.as_of
        )
        return total(count(Ragged.from_binary(column, EVENT)) for column in columns)

    def replay(self, update: ModelUpdate, _: int, bucket: Mapping[str, pa.Table]) -> MaturedWindows:
        model = runner_for(key_of(self.files), self.files, self.device).model
        if "histories" not in bucket:
            return MaturedWindows.none(model.card)
        ids = bucket["histories"]["customer_id"].combine_chunks()
        panel = bucket["histories"].filter(in_panel(ids, update.customers)).combine_chunks()
        histories = (
            Histories.from_columns(rows, self.as_of, self.theme_names, self.retention)
            for rows in panel.to_batches()
        )
        return sum((update.replay(model, h) for h in histories), MaturedWindows.none(model.card))


def _batches(bucket: Mapping[str, pa.Table]) -> Iterator[pa.RecordBatch]:
    if "histories" in bucket:
        yield from bucket["histories"].to_batches(_ROWS_AT_ONCE)
