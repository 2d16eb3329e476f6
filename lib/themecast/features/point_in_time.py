"""Every version of some customers' purchases, which answers what was known at any cutoff."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.features import summary
from themecast.features.definitions import Retention
from themecast.features.events import EVENT, ThemeNames, days_of, recent, time_order
from themecast.features.histories import Histories, attribute_table
from themecast.features.ragged import Ragged, offsets_of, pack, run_starts, spans

NEVER = summary.LAST_DAY
"""The `until` of a row that has not been superseded."""


def events_of(rows: pa.Table | pa.RecordBatch) -> np.ndarray:
    """EVENT records from the columns of the same names."""
    events = np.empty(len(rows), EVENT)
    for name in EVENT.names or ():
        events[name] = rows[name].to_numpy()
    return events


@dataclass(frozen=True)
class PointInTimeEvents:
    """A row per customer, in the order of their ids.

    An event is visible at the cutoffs (days since 1970) with `known <= as_of < until`.
    `known` is always after the event's day.
    """

    customer_ids: pa.Array
    events: Ragged
    """EVENT records in time order."""
    known: np.ndarray
    until: np.ndarray
    theme_names: tuple[str, ...]
    retention: Retention
    attributes: pa.Table | None = None
    """Every version of the attributes, in the order of `attribute_keys`."""
    attribute_keys: np.ndarray | None = None
    """Each version's customer and first cutoff, packed."""

    @classmethod
    def from_arrow(
        cls, rows: pa.Table, theme_names: tuple[str, ...], retention: Retention
    ) -> PointInTimeEvents:
        """From timeline rows in any order.

        They have `customer_id`, EVENT's fields, `known`, `until` and maybe the struct
        `attributes`. A row with theme 0 is no purchase: it shows that a customer exists, and
        may hold a version of their attributes.
        """
        ids = pc.unique(rows["customer_id"]).sort()
        customers = pc.index_in(rows["customer_id"], ids).to_numpy()
        events, known = events_of(rows), rows["known"].to_numpy()
        theme_names = ThemeNames(theme_names)
        at = np.flatnonzero(events["theme"])
        at = at[time_order(customers[at], events.take(at), theme_names)]
        timeline = cls(
            ids,
            Ragged.of_rows(customers[at], events.take(at), len(ids)),
            known[at].astype(np.int32),
            rows["until"].to_numpy()[at].astype(np.int32),
            theme_names,
            retention,
        )
        if (attributes := attribute_table(rows)) is None:
            return timeline
        at = np.flatnonzero(pc.is_valid(rows["attributes"]).to_numpy())
        keys = pack(customers[at], known[at])
        order = np.argsort(keys)
        return replace(timeline, attributes=attributes.take(at[order]), attribute_keys=keys[order])

    def __len__(self) -> int:
        return len(self.events)

    @cached_property
    def days(self) -> np.ndarray:
        """The day of each event."""
        return days_of(self.events.values)

    def at(self, customers: np.ndarray, as_of: np.ndarray | int, events: bool = True) -> Histories:
        """What was known of these customers (row numbers, repeats allowed) at their cutoffs.

        With `events=False` the events are left empty, which is much quicker.
        """
        as_of = np.broadcast_to(as_of, len(customers)).astype(np.int32)
        corrected = self._is_corrected[customers]
        if corrected.any():
            plain, other = np.flatnonzero(~corrected), np.flatnonzero(corrected)
            editions, edition_of = self._editions(customers[other], as_of[other])
            parts = [
                self._lookup(customers[plain], as_of[plain], events),
                editions._lookup(edition_of, as_of[other], events),
            ]
            found = Histories.concat(parts).take(np.argsort(np.concatenate([plain, other])))
        else:
            found = self._lookup(customers, as_of, events)
        if self.attributes is None or self.attribute_keys is None:
            return found
        first = np.searchsorted(self.attribute_keys, pack(customers, np.zeros_like(as_of)))
        latest = np.searchsorted(self.attribute_keys, pack(customers, as_of), "right") - 1
        versions = pa.array(latest, mask=latest < first)
        return replace(found, attributes=self.attributes.take(versions))

    @cached_property
    def _is_corrected(self) -> np.ndarray:
        return self.events.count(self.until != NEVER) > 0

    def _editions(
        self, customers: np.ndarray, as_of: np.ndarray
    ) -> tuple[PointInTimeEvents, np.ndarray]:
        """A timeline with no corrections, and the row in it that answers each request.

        Between two corrections a customer's history only grows, so one row serves that span.
        """
        ended = self.until != NEVER
        corrections = np.sort(pack(self.events.rows[ended], self.until[ended]))
        span = pack(customers, np.searchsorted(corrections, pack(customers, as_of), "right"), 32)
        _, sample, edition_of = np.unique(span, return_index=True, return_inverse=True)
        places = Ragged(self.events.offsets, np.arange(len(self.known))).take(customers[sample])
        places = places.where(self.until[places.values] > as_of[sample][places.rows])
        editions = replace(
            self,
            events=Ragged(places.offsets, self.events.values.take(places.values)),
            known=self.known[places.values],
            until=np.full(len(places.values), NEVER),
        )
        return editions, edition_of

    def _lookup(self, customers: np.ndarray, as_of: np.ndarray, with_events: bool) -> Histories:
        if with_events:
            events = self._visible_events(customers, as_of)
        else:
            events = Ragged(np.zeros(len(as_of) + 1, np.int64), np.zeros(0, EVENT))
        themes = self._summaries(customers, as_of)
        return Histories(as_of, events, themes, self.theme_names, self.retention)

    @cached_property
    def _day_keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Sorted keys of customer and day: on which each event happened, and was known."""
        return pack(self.events.rows, self.days), np.sort(pack(self.events.rows, self.known))

    def _visible_events(self, customers: np.ndarray, as_of: np.ndarray) -> Ragged:
        happened, known = self._day_keys
        cutoff, since = pack(customers, as_of), np.maximum(as_of - self.retention.days, 0)
        stop = np.searchsorted(happened, cutoff)
        unknown = stop - np.searchsorted(known, cutoff, "right")
        start = np.minimum(
            np.maximum(stop - unknown - self.retention.length, self.events.offsets[customers]),
            np.searchsorted(happened, pack(customers, since)),
        )
        places = Ragged(offsets_of(stop - start), spans(start, stop - start))
        if not unknown.any():
            return Ragged(places.offsets, self.events.values.take(places.values))
        places = places.where(self.known[places.values] <= np.repeat(as_of, places.lengths))
        events = Ragged(places.offsets, self.events.values.take(places.values))
        return recent(events, since, self.retention.length)

    @cached_property
    def _running(self) -> tuple[np.ndarray, np.ndarray, Ragged]:
        """Each pair of customer and theme, summarised as of every day on which it changed.

        Returns the sorted keys (customer, theme, known), the summary at each, and the first key
        of each of a customer's pairs.
        """
        half_lives, events = self.retention.half_lives, self.events.values
        pairs = pack(self.events.rows, events["theme"])
        keys = pack(pairs, self.known)
        order = np.argsort(keys, kind="stable")
        opens_day = np.zeros(len(order), bool)
        opens_day[np.unique(pack(pairs, self.days)[order], return_index=True)[1]] = True
        starts = run_starts(keys[order])
        single = summary.of_events(events.take(order), opens_day, half_lives)
        keys, running = keys[order[starts]], summary.merge(single, starts, half_lives)

        firsts = run_starts(keys >> 16)
        at, stops = firsts + 1, np.append(firsts[1:], len(keys))[: len(firsts)]
        while (more := at < stops).any():
            at, stops = at[more], stops[more]
            twos = running.take(np.stack([at - 1, at], axis=1).ravel())
            running.put(at, summary.merge(twos, np.arange(0, len(twos), 2), half_lives))
            at += 1
        return keys, running, Ragged.of_rows(keys[firsts] >> 32, keys[firsts], len(self))

    def _summaries(self, customers: np.ndarray, as_of: np.ndarray) -> Ragged:
        keys, running, first_keys = self._running
        firsts = first_keys.take(customers)
        wanted = pack(firsts.values >> 16, np.repeat(as_of, firsts.lengths))
        seen = Ragged(firsts.offsets, wanted).where(firsts.values <= wanted)
        return Ragged(seen.offsets, running.take(np.searchsorted(keys, seen.values, "right") - 1))
