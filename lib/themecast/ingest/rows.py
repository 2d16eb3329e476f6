"""Turns cells into typed values, and says which rows are bad and which are only filler."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.cards import card_numbers
from themecast.ingest.clocks import holds_hours, read_clocks
from themecast.ingest.fields import Field, clock_of, dating_field
from themecast.ingest.filler import find_filler
from themecast.ingest.months import as_days
from themecast.ingest.numbers import parse_numbers
from themecast.ingest.parse_stats import ParseStats
from themecast.ingest.plan import ReadPlan
from themecast.ingest.records import LONG_CELL, Records
from themecast.ingest.text import NO_VALUE, flags, mask, parse_flags, tidy, tidy_ids
from themecast.ingest.times import INSTANT, NO_SURE_DATE, TimeReader, Times, parse_times
from themecast.ingest.trailers import sections

CARD_NUMBER = "is a full card number"
TYPES = {
    "text": pa.string(),
    "id": pa.string(),
    "number": pa.float64(),
    "integer": pa.int64(),
    "money": pa.float64(),
    "time": INSTANT,
    "date": pa.date32(),
    "month": pa.date32(),
    "flag": pa.bool_(),
}
SECOND_HEADER = "second header"
MAX_DAYS_AHEAD = 31
_NO_VALUE = pa.array(sorted(NO_VALUE))


class Rows:
    """Some rows of an export, typed. Each is good, skipped, or rejected for its first fault."""

    def __init__(self, records: Records, plan: ReadPlan) -> None:
        self.records, self.plan, self.stats = records, plan, ParseStats()
        self.values: dict[str, pa.Array] = {}
        """A column per field; all null where the export lacks it."""
        self.units: dict[str, pa.Array] = {}
        """The currency written in each cell of a money field."""
        self.time_readers: dict[str, TimeReader] = {}
        """Reads a time field's cells again, in another zone."""
        self._size = len(records.lines)
        self._skipped = np.zeros(self._size, bool)
        self._fault = np.zeros(self._size, np.int32)
        self._reasons: list[tuple[str, str | None]] = [("", None)]
        self._marked = [np.zeros(self._size, bool)]
        for reason in dict.fromkeys(records.malformed.values()):
            marked = [row for row, why in records.malformed.items() if why == reason]
            self.reject(np.isin(np.arange(self._size), marked), reason)
        self.reject(records.too_long, LONG_CELL)
        self.stats.counts["new_columns"].update(records.new_columns)
        for field in plan.fields:
            if field.name in records.cells:
                self.values[field.name] = self._read(field, records.cells[field.name])
            else:
                self.values[field.name] = pa.nulls(self._size, TYPES[field.kind])
        self._skip_filler()
        if "customer_id" in self.values:
            self.skip(plan.forgotten.among(self.values["customer_id"]))

    @property
    def good(self) -> np.ndarray:
        return (self._fault == 0) & ~self._skipped

    @property
    def rejected(self) -> np.ndarray:
        return (self._fault > 0) & ~self._skipped

    def reject(self, where: np.ndarray, reason: str, field: str | None = None) -> None:
        """Reject the marked rows; a message may show their cell of `field`."""
        if where.any():
            self._fault[where & (self._fault == 0)] = len(self._reasons)
            self._reasons.append((reason, field))
            self._marked.append(where)

    def skip(self, where: np.ndarray) -> None:
        self._skipped |= where

    def is_blank(self, name: str) -> np.ndarray:
        text = pc.ascii_lower(tidy(self.records.cells[name]).fill_null(""))
        return flags(pc.is_in(text, _NO_VALUE))

    def counted(self) -> ParseStats:
        """The stats, once every check has run."""
        rejected, rows = self.rejected, self.stats.counts["rows"]
        rows.update(read=self._size, skipped=int(self._skipped.sum()))
        for number, (reason, field) in enumerate(self._reasons):
            if (where := rejected & (self._fault == number)).any():
                self.stats.counts["rejected"][reason] += int(where.sum())
                shown = self.records.cells[field] if field else pa.nulls(self._size)
                self.stats.note_first(reason, where, self.records.lines, shown)
        if self._size:
            self.stats.last_row = (
                int(self.records.lines[-1]),
                self._size - 1 in self.records.malformed,
            )
        return self.stats

    def faults(self, row: int) -> list[str]:
        """All that is wrong with a row: its shape, or else the first fault of each cell."""
        if row in self.records.malformed:
            return [self.records.malformed[row]]
        found: dict[str, str] = {}
        for (reason, field), where in zip(self._reasons, self._marked, strict=True):
            if where[row]:
                cell = str(self.records.cells[field][row].as_py() or "") if field else ""
                shown = f" ({mask(cell)[:40]!r})" if cell else ""
                found.setdefault(field or reason.split()[0], reason + shown)
        return list(found.values())

    def rejections(self, lines_before: int = 0) -> dict[str, Any]:
        """`line`, `reason`, masked `raw` text, `customer_id` and `day` for each rejected row."""
        rows, without = np.flatnonzero(self.rejected), self.plan.forgotten.without
        customers = self.values["customer_id"].take(rows).to_pylist()
        field = dating_field(self.plan.fields)
        times = self.values[field.name].take(rows) if field else pa.nulls(len(rows), pa.date32())
        return {
            "line": (lines_before + self.records.lines[rows]).tolist(),
            "reason": [self._reasons[number][0] for number in self._fault[rows]],
            "raw": [mask(str(without(text))[:2000]) for text in self.records.raw(rows)],
            "customer_id": pa.array(
                [name and mask(str(without(name))) for name in customers], pa.string()
            ),
            "day": self._days(times) if times.type == INSTANT else times,
        }

    def _read(self, field: Field, cells: pa.Array) -> pa.Array:
        if field.kind == "text":
            values, expected = tidy(cells), ""
        elif field.kind == "id":
            values, expected = self._ids(field.name, cells), ""
        elif field.kind in ("time", "date"):
            values, expected = self._times(field, cells), "date from 1970 to 2099"
        elif field.kind == "month":
            values, expected = self._times(field, as_days(cells)), "month or date from 1970 to 2099"
        elif field.kind == "flag":
            values, expected = parse_flags(cells), "0, 1, yes or no"
        else:
            values = self._numbers(field, cells)
            expected = "whole number" if field.kind == "integer" else "number"
        if values.null_count:
            missing = flags(values.is_null())
            if expected:
                unread = missing & ~self.is_blank(field.name)
                self.reject(unread, f"{field.name} is no {expected}", field.name)
            if field.unless and field.unless in self.records.cells:
                missing = missing & self.is_blank(field.unless)
            self.reject(missing & field.required, f"{field.name} has no value")
        return values

    def _ids(self, name: str, cells: pa.Array) -> pa.Array:
        ids, rounded = tidy_ids(cells)
        self.reject(rounded, f"{name} was rounded by a spreadsheet; export it as text")
        if (quotes := pc.count_substring(ids, '"').fill_null(0).to_numpy()).any():
            # One within an id was written there on purpose, and doubled.
            is_at_an_end = flags(pc.match_substring_regex(ids, '^"|"$'))
            self.reject(is_at_an_end & (quotes % 2 == 1), f"{name} has a stray quote")
        if self.plan.source.STRICT and not self.records.above_header:
            holds_more = flags(pc.match_substring_regex(ids, r"[;\t\n]"))
            self.reject(holds_more, f"{name} holds several cells or rows", name)
        cards, passed, failed = card_numbers(ids)
        self.stats.counts["long_ids"].update(cards=passed, ids=failed)
        self._note_ambiguous("long_ids", cards, pa.nulls(self._size))
        if self.plan.reading.long_ids == "cards":
            self.reject(cards, f"{name} {CARD_NUMBER}")
            rounded = rounded | cards
        return pc.if_else(rounded, None, ids) if rounded.any() else ids

    def _times(self, field: Field, cells: pa.Array) -> pa.Array:
        plan, name = self.plan, field.name
        if clock_of(name) in self.records.cells:
            times = self._with_clocks(name, cells)
        else:
            self.time_readers[name] = self._reader(_midnights_spelt(cells, plan))
            times = self.time_readers[name](plan.timezone, own_zone=plan.source.timezone)
        for reason, where in times.faults.items():
            self.reject(where, f"{name} {reason}", name)
        is_unread = flags(times.values.is_null()) if times.values.null_count else False
        if field.kind != "date" and not plan.source.STRICT:
            limit = pa.scalar(plan.now + timedelta(days=MAX_DAYS_AHEAD), INSTANT)
            is_ahead = flags(pc.greater(times.values, limit))
            self.reject(is_ahead & times.is_number, f"{name} {NO_SURE_DATE}", name)
            self.reject(is_ahead, f"{name} is over {MAX_DAYS_AHEAD} days in the future", name)
            is_unread |= is_ahead
        self.stats.counts["order"].update(times.orders)
        self._note_ambiguous("order", times.ambiguous, cells)
        if (numbers := times.is_number & ~np.asarray(is_unread)).any():
            self.stats.counts["numbers"]["dates"] += int((numbers & ~times.lookalike).sum())
            self._note_ambiguous("numbers", numbers & times.lookalike, cells)
            if plan.reading.numbers == "doubtful":
                self.reject(times.lookalike, f"{name} {NO_SURE_DATE}", name)
        if field.kind == "time":
            return times.values
        days = self._days(times.values)
        return pc.floor_temporal(days, unit="month") if field.kind == "month" else days

    def _days(self, instants: pa.Array) -> pa.Array:
        local = instants.cast(pa.timestamp("us", self.plan.timezone))
        return pc.local_timestamp(local).cast(pa.date32())

    def _reader(self, cells: pa.Array) -> TimeReader:
        order, date_format = self.plan.reading.order, self.plan.source.date_format
        return partial(parse_times, cells, order=order, date_format=date_format)

    def _with_clocks(self, name: str, dates: pa.Array) -> Times:
        """Times from a column of dates and one with the time of day."""
        plan, cells = self.plan, self.records.cells[clock_of(name)]
        form = plan.reading.clock
        has_halves = name == "timestamp" and "am_pm" in self.records.cells
        is_hours = form == "hhmm" and (
            has_halves or holds_hours(plan.layout.columns[clock_of(name)])
        )
        clocks = read_clocks(cells, "hours" if is_hours else form)
        self.stats.counts["clock"].update(clocks.forms)
        self._note_ambiguous("clock", clocks.ambiguous, cells)
        written = pc.replace_substring_regex(tidy(dates), r"[T ]+\d\d?:\d\d.*$", "")
        days = self._reader(written)("UTC")
        day = days.values.cast(pa.timestamp("us")).cast(pa.date32()).cast(pa.string())
        text = pc.coalesce(pc.binary_join_element_wise(day, clocks.text, " "), day)
        self.time_readers[name] = partial(parse_times, text)
        times = parse_times(text, plan.timezone, own_zone=plan.source.timezone)
        for reason, where in times.faults.items():
            self.reject(where, f"{name} {reason}", clock_of(name))
        is_unread = flags(times.values.is_null()) & flags(day.is_valid())
        self.reject(is_unread, f"{name} has no valid time of day", clock_of(name))
        return replace(days, values=times.values)

    def _numbers(self, field: Field, cells: pa.Array) -> pa.Array:
        numbers = parse_numbers(cells, self.plan.reading.decimal)
        values, percent = numbers.values, flags(pc.equal(numbers.units, "%"))
        values = np.where(percent, values / 100 if field.kind == "number" else np.nan, values)
        self.stats.counts["decimal"].update(numbers.marks)
        if field.kind == "integer":  # of the two ways to read 1.234, only one is whole
            if numbers.ambiguous.any():
                # Both are in 1.000, and the file must show that it means the smaller.
                if self.plan.reading.decimal == ".":
                    is_point = flags(pc.match_substring(tidy(cells), ".000"))
                    self._note_ambiguous("decimal", numbers.ambiguous & is_point, cells)
                values = np.where(
                    numbers.ambiguous & (values % 1 > 0), np.rint(values * 1e3), values
                )
            unread = ~((values % 1 == 0) & (np.abs(values) < 2**53))
            return pa.array(np.where(unread, 0, values).astype(np.int64), mask=unread)
        self._note_ambiguous("decimal", numbers.ambiguous, cells)
        self.units[field.name] = numbers.units
        return pa.array(values, mask=np.isnan(values))

    def _note_ambiguous(self, topic: str, where: np.ndarray, cells: pa.Array) -> None:
        self.stats.note_first(topic, where, self.records.lines, cells)

    def _skip_filler(self) -> None:
        """Skip what is no data, and keep what the trailers among it are to be checked against."""
        records, faulty = self.records, self._fault > 0
        filler = find_filler(records, self.plan, self.values, faulty)
        self._skipped |= filler.skipped
        self._note_ambiguous(SECOND_HEADER, filler.other_headers, pa.nulls(self._size))
        self.stats.counts["rows"]["trailers"] += len(filler.trailers)
        if not records.above_header:
            money = [field.name for field in self.plan.fields if field.kind == "money"]
            values = {name: self.values[name] for name in self.values if name in records.cells}
            self.stats.sections = sections(filler.trailers, ~filler.no_data, faulty, values, money)


def _midnights_spelt(cells: pa.Array, plan: ReadPlan) -> pa.Array:
    """A workbook gives a time at midnight as a bare date, which no zone would move."""
    has_zone = plan.source.timezone or "time_zone" in plan.layout.positions
    if plan.export.format != "excel" or not has_zone:
        return cells
    has_times = flags(pc.match_substring_regex(cells, r"\dT\d")).any()
    return (
        pc.replace_substring_regex(cells, r"^\d{4}-\d\d-\d\d$", r"\0T00:00") if has_times else cells
    )
