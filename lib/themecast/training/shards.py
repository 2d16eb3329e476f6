"""Training data as Parquet files of whole customers, read one at a time."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from themecast.features.definitions import Retention
from themecast.features.events import ThemeNames
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.models.vocabulary import name_ranks
from themecast.runtime.files import StoragePath

_KEPT_ROWS = 2_000_000
"""Timelines stay in memory, for the next epoch, while together they have no more rows than this."""


@dataclass(frozen=True)
class Shards:
    """Each path is a file of timeline rows, for a random share of the customers."""

    paths: tuple[StoragePath | str, ...]
    theme_names: tuple[str, ...]
    retention: Retention
    end: int
    """The timelines hold what was known when this day began, whatever else the files hold."""
    _kept: dict[int, PointInTimeEvents] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __len__(self) -> int:
        return len(self.paths)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Shards, (self.paths, self.theme_names, self.retention, self.end)

    def timeline(self, number: int) -> PointInTimeEvents:
        """A shard, with its themes numbered by name, so that a fit never depends on their ids."""
        if number in self._kept:
            return self._kept[number]
        rows = StoragePath.of(self.paths[number]).read_table()
        rows = rows.filter(pc.field("known") <= self.end)
        ranks, until = name_ranks(self.theme_names), rows["until"].to_numpy()
        changed = {
            "theme": ranks[rows["theme"].to_numpy()],
            "until": np.where(until > self.end, NEVER, until.astype(np.int32)),
        }
        for name, values in changed.items():
            rows = rows.set_column(rows.schema.get_field_index(name), name, [values])
        names = ThemeNames(self.theme_names[theme] for theme in np.argsort(ranks))
        timeline = PointInTimeEvents.from_arrow(rows, names, self.retention)
        if sum(len(each.known) for each in (timeline, *self._kept.values())) <= _KEPT_ROWS:
            self._kept[number] = timeline
        return timeline
