"""One pass over a batch's messages. Each task drafts the sender's rows, and the record of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import TYPE_CHECKING, Any
from uuid import uuid4
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from themecast.runtime.bucket_files import FileWriter, new_file
from themecast.runtime.files import StoragePath, fsspec_filesystem
from themecast.runtime.tasks import map_partitions, total
from themecast.steps.delivery.columns import SenderColumn
from themecast.tables import Table
from themecast.tables.delivery import DELIVERIES, WITHHELD_MESSAGES

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Row = dict[str, Any]

FOR_TABLE = "sender"
"""The name of the sender's rows, beside those of our tables, where they go to a table."""
_CHUNK_ROWS = 50_000
_FORMULA = r"(?s)^\s*(=|[+@-].*([A-Za-z]\w*\(|\|.*!))"


@dataclass(frozen=True)
class CsvDrafts:
    """Where and how CSV files are drafted."""

    folder: str
    timezone: str
    time_format: str | None
    rows_per_file: int


@dataclass(frozen=True)
class Drafted:
    files: list[Row]
    """Each CSV draft's `draft`, `channel`, `rows`, `bytes` and `sha256`."""
    by_channel: Counter[str]
    withheld: Counter[str]
    """By reason."""
    blanks: Counter[str]
    """The messages that lack a field or a customer's column, by its header."""
    parts: dict[str, list[StoragePath]]
    """The Parquet files for each table that gets rows."""

    def __add__(self, other: Drafted) -> Drafted:
        names = self.parts.keys() | other.parts.keys()
        return Drafted(
            self.files + other.files,
            self.by_channel + other.by_channel,
            self.withheld + other.withheld,
            self.blanks + other.blanks,
            {name: self.parts.get(name, []) + other.parts.get(name, []) for name in names},
        )


@dataclass(frozen=True)
class Drafter:
    batch: str
    handed_at: datetime
    columns: Sequence[SenderColumn]
    csv: CsvDrafts | None
    """None drafts Parquet for a table instead."""
    folder: StoragePath
    """A scratch folder."""

    def draft(self, messages: DataFrame) -> Drafted:
        """From rows of `messages` with a `reason` and the columns' `held_in`."""
        needed = {*DELIVERIES.arrow_schema.names, "reason"} - {"as_of"}
        needed |= {column.held_in for column in self.columns}
        # Each cell that crosses to Python costs, and amounts most of all.
        cells = [
            name if name in needed else f"IF(reason IS NULL, NULL, {name}) AS {name}"
            for name in messages.columns
            if name in needed or (name in WITHHELD_MESSAGES.arrow_schema.names and name != "as_of")
        ]
        nothing = Drafted([], Counter(), Counter(), Counter(), {})
        return total([nothing, *map_partitions(messages.selectExpr(*cells), self._task)])

    def _task(self, batches: Iterable[pa.RecordBatch]) -> Drafted:
        by_channel, withheld, blanks = Counter[str](), Counter[str](), Counter[str]()
        with ExitStack() as stack:
            parts = _Parts(self.folder, stack)
            files = _CsvFiles(self.csv, stack) if self.csv else None
            for rows in _chunks(batches):
                if rows["reason"].null_count < len(rows):
                    barred = rows.filter(rows["reason"].is_valid())
                    withheld += _counted(barred["reason"])
                    parts.record(WITHHELD_MESSAGES, barred, withheld_at=self.handed_at)
                    rows = rows.filter(rows["reason"].is_null())
                if not len(rows):
                    continue
                by_channel += _counted(rows["channel"])
                parts.record(DELIVERIES, rows, batch=self.batch, handed_at=self.handed_at)
                theirs = pa.table({column.header: rows[column.held_in] for column in self.columns})
                for column in self.columns:
                    if column.kind != "message":
                        blanks[column.header] += theirs[column.header].null_count
                if files:
                    files.write(theirs, rows["channel"])
                else:
                    parts.write(FOR_TABLE, theirs)
        named = {name: [writer.path] for name, writer in parts.writers.items()}
        return Drafted(files.listed() if files else [], by_channel, withheld, blanks, named)


class _Parts:
    """A task's Parquet file for each table."""

    def __init__(self, folder: StoragePath, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self.writers: dict[str, FileWriter] = {}

    def record(self, table: Table, rows: pa.Table, **same: Any) -> None:
        schema = table.day_schema
        cells = [
            pa.repeat(pa.scalar(same[f.name], f.type), len(rows))
            if f.name in same
            else rows[f.name]
            for f in schema
        ]
        self.write(table.name, pa.table(cells, schema.names).cast(schema))

    def write(self, name: str, rows: pa.Table) -> None:
        if name not in self.writers:
            writer = FileWriter(rows.schema, new_file(self._folder))
            self.writers[name] = self._stack.enter_context(writer)
        self.writers[name].write(rows)


class _CsvFiles:
    """A task's drafts: one for each channel, and another whenever it is full."""

    def __init__(self, conf: CsvDrafts, stack: ExitStack) -> None:
        self._conf, self._stack = conf, stack
        self._files: list[Row] = []
        self._open: dict[str, tuple[Row, Any]] = {}

    def write(self, rows: pa.Table, channels: pa.ChunkedArray) -> None:
        rows = pa.table([self._as_text(column) for column in rows.columns], rows.column_names)
        for channel in channels.unique().to_pylist():
            left = rows.filter(pc.equal(channels, channel))
            while len(left):
                file, stream = self._with_room(channel)
                room, text = self._conf.rows_per_file - file["rows"], pa.BufferOutputStream()
                options = pyarrow.csv.WriteOptions(include_header=not file["rows"])
                pyarrow.csv.write_csv(left[:room], text, options)
                content = memoryview(text.getvalue())
                stream.write(content)
                file["sha256"].update(content)
                file["rows"] += len(left[:room])
                file["bytes"] += len(content)
                left = left[room:]

    def listed(self) -> list[Row]:
        return [file | {"sha256": file["sha256"].hexdigest()} for file in self._files]

    def _with_room(self, channel: str) -> tuple[Row, Any]:
        if channel in self._open and self._open[channel][0]["rows"] == self._conf.rows_per_file:
            self._open.pop(channel)[1].close()
        if channel not in self._open:
            file: Row = {"draft": uuid4().hex, "channel": channel, "rows": 0, "bytes": 0}
            file["sha256"] = sha256()
            self._files.append(file)
            storage, folder = fsspec_filesystem(self._conf.folder)
            stream = self._stack.enter_context(storage.open(f"{folder}/{file['draft']}", "wb"))
            self._open[channel] = file, stream
        return self._open[channel]

    def _as_text(self, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        """A day has few distinct minutes, so each is formatted once."""
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            return without_formulas(column)
        if not pa.types.is_timestamp(column.type):
            return column
        coded, zone = column.combine_chunks().dictionary_encode(), ZoneInfo(self._conf.timezone)
        times = (instant.astimezone(zone) for instant in coded.dictionary.to_pylist())
        pattern = self._conf.time_format
        texts = [time.strftime(pattern) if pattern else time.isoformat() for time in times]
        return pa.array(texts, pa.string()).take(coded.indices)


def without_formulas(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """With ' before what a spreadsheet would run. A phone number and `-20% off` stay as given."""
    if not pc.any(runs := pc.match_substring_regex(cells, _FORMULA)).as_py():
        return cells
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= _CHUNK_ROWS:
            yield pa.Table.from_batches(held)
            held = []
    if held:
        yield pa.Table.from_batches(held)


def _counted(values: pa.ChunkedArray) -> Counter[str]:
    return Counter({row["values"]: row["counts"] for row in pc.value_counts(values).to_pylist()})
