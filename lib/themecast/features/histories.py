"""What is known of some customers, each at a cutoff: all that features and models may see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from themecast.features import summary
from themecast.features.definitions import Retention
from themecast.features.events import EVENT, days_of, recent, time_order
from themecast.features.ragged import Ragged, join, pack, run_starts


@dataclass(frozen=True)
class Histories:
    """One row per customer and cutoff."""

    as_of: np.ndarray
    """(rows,) the cutoff in days since 1970. Every event is on an earlier day."""
    events: Ragged
    """EVENT records, oldest first, as many as `retention` says: maybe more than its length."""
    themes: Ragged
    """A summary of the whole history for each theme ever bought, by theme id."""
    theme_names: tuple[str, ...]
    retention: Retention
    attributes: pa.Table | None = None
    """A double or string column per attribute; nulls where the customer has none."""

    @classmethod
    def from_columns(
        cls,
        rows: pa.RecordBatch,
        as_of: int,
        theme_names: tuple[str, ...],
        retention: Retention,
    ) -> Histories:
        """A view of the `events`, `summary` and, if any, `attributes` of stored rows."""
        record = summary.summary_type(len(retention.half_lives))
        return cls(
            np.full(len(rows), as_of, np.int32),
            Ragged.from_binary(rows["events"], EVENT),
            Ragged.from_binary(rows["summary"], record),
            theme_names,
            retention,
            attribute_table(rows),
        )

    def to_columns(self) -> dict[str, pa.Array]:
        return {"events": self.events.to_binary(), "summary": self.themes.to_binary()}

    @classmethod
    def concat(cls, parts: Sequence[Histories]) -> Histories:
        attributes = [part.attributes for part in parts if part.attributes is not None]
        return replace(
            parts[0],
            as_of=np.concatenate([part.as_of for part in parts]),
            events=Ragged.concat([part.events for part in parts]),
            themes=Ragged.concat([part.themes for part in parts]),
            attributes=pa.concat_tables(attributes) if attributes else None,
        )

    def __len__(self) -> int:
        return len(self.as_of)

    def take(self, rows: np.ndarray | slice) -> Histories:
        """Some rows, by their numbers or by a slice."""
        numbers = np.arange(len(self))[rows]
        return replace(
            self,
            as_of=self.as_of[rows],
            events=self.events.take(rows),
            themes=self.themes.take(rows),
            attributes=None if self.attributes is None else self.attributes.take(numbers),
        )

    def advance(self, rows: np.ndarray, added: np.ndarray, as_of: int) -> Histories:
        """These histories at a later cutoff, with more events. A full build starts from empty ones.

        Args:
            rows: The row that each added event belongs to.
            added: EVENT records in any order. Unless its row is empty, none may be more than
                `retention.days` older than the row's cutoff.
        """
        touched = np.bincount(rows, minlength=len(self)) > 0
        changed, idle = np.flatnonzero(touched), np.flatnonzero(~touched)
        events, themes = self._extended(changed, (np.cumsum(touched) - 1)[rows], added)
        if len(idle):
            source = np.arange(len(self))
            source[changed] = len(self) + np.arange(len(changed))
            events = Ragged.concat([self.events, events]).take(source)
            themes = Ragged.concat([self.themes, themes]).take(source)
        return replace(
            self,
            as_of=np.full(len(self), as_of, np.int32),
            events=recent(events, as_of - self.retention.days, self.retention.length),
            themes=themes,
        )

    def _extended(
        self, changed: np.ndarray, rows: np.ndarray, added: np.ndarray
    ) -> tuple[Ragged, Ragged]:
        """The events and summaries of the changed rows, with the added events in them."""
        half_lives = self.retention.half_lives
        kept, known = self.events.take(changed), self.themes.take(changed)

        visits = pack(pack(rows, added["theme"]), days_of(added))
        order = np.argsort(visits)
        visits = visits[order]
        opens_day = np.zeros(len(added), bool)
        opens_day[run_starts(visits)] = True
        pairs = visits >> 16
        if len(kept.values):
            earlier = np.sort(pack(pack(kept.rows, kept.values["theme"]), days_of(kept.values)))
            opens_day &= earlier.take(np.searchsorted(earlier, visits), mode="clip") != visits
        summaries = summary.of_events(added.take(order), opens_day, half_lives)
        if len(known.values):
            pairs = np.concatenate([pack(known.rows, known.values["theme"]), pairs])
            order = np.argsort(pairs, kind="stable")
            pairs, summaries = pairs[order], join([known.values, summaries]).take(order)
        starts = run_starts(pairs)
        merged = summary.merge(summaries, starts, half_lives)

        rows, events = np.concatenate([kept.rows, rows]), join([kept.values, added])
        order = time_order(rows, events, self.theme_names)
        return (
            Ragged.of_rows(rows[order], events.take(order), len(changed)),
            Ragged.of_rows(pairs[starts] >> 16, merged, len(changed)),
        )


def attribute_table(rows: pa.RecordBatch | pa.Table) -> pa.Table | None:
    """The struct column `attributes` as a table, where there is one."""
    if "attributes" not in rows.schema.names:
        return None
    column = rows["attributes"]
    return pa.table(column.flatten(), names=[field.name for field in column.type])
