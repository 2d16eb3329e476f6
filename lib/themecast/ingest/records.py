"""Rows as a column of cells per field, with each row's line: from batches, sheets and JSON."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.heads import Layout, json_object
from themecast.ingest.text import flags, key, tidy
from themecast.ingest.workbooks import cell_text

CHUNK_ROWS = 100_000
MAX_CELL = 32_767
"""Characters, as in Excel."""
LONG_CELL = f"a cell has over {MAX_CELL:,} characters, the limit; shorten it"
NO_HEADING = "a cell has no heading; give its column one"


@dataclass(frozen=True)
class Records:
    """Some consecutive rows of one export; each array has a value per row."""

    cells: dict[str, pa.Array]
    lines: np.ndarray
    """The line on which the row starts, from 1 in the block that was read."""
    last_line: int
    malformed: dict[int, str]
    """Why the rows at these positions could not be split."""
    source_text: pa.Array | None = None
    sheet_text: pa.Array | None = None
    """A sheet's whole rows, with tabs between the cells."""
    above_header: bool = False
    new_columns: tuple[str, ...] = ()
    """Keys of JSON objects that the file's head did not show."""

    @property
    def too_long(self) -> np.ndarray:
        """Whether each row has a cell that is over the limit."""
        found = np.zeros(len(self.lines), bool)
        for cells in self.cells.values():
            is_text = cells.type in (pa.string(), pa.large_string())
            if is_text and (pc.max(pc.binary_length(cells)).as_py() or 0) > MAX_CELL:
                found |= flags(pc.greater(pc.utf8_length(cells), MAX_CELL))
        return found

    def raw(self, rows: np.ndarray) -> list[str]:
        """These rows as the export had them."""
        if self.source_text is not None:
            return self.source_text.take(rows).to_pylist()
        columns = [tidy(cells.take(rows)).fill_null("") for cells in self.cells.values()]
        return pc.binary_join_element_wise(*columns, ", ").to_pylist()


def from_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[Records]:
    """Rows that already have a column per field."""
    seen = 0
    for batch in batches:
        cells = {
            name: column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
        }
        yield Records(cells, seen + 1 + np.arange(len(batch)), seen := seen + len(batch), {})


def from_sheet(rows: Iterator[list[str]], layout: Layout) -> Iterator[Records]:
    seen = len(list(islice(rows, layout.header_line)))
    while chunk := list(islice(rows, CHUNK_ROWS)):
        lines = seen + 1 + np.arange(len(chunk))
        yield _from_rows(chunk, lines, seen := seen + len(chunk), layout)


def from_rows_above(layout: Layout) -> Records:
    """The lines above the header, for a source in which none may be taken for a title."""
    lines, rows = zip(*layout.above, strict=True)
    if len(layout.header) == 1:  # a title's commas part no cells
        rows = tuple((", ".join(row),) if _is_prose(row) else row for row in rows)
    return replace(_from_rows(rows, np.array(lines), 0, layout), above_header=True)


def _is_prose(row: Sequence[str]) -> bool:
    return " " in row[0] or not re.search(r"\d", "".join(row))


def _from_rows(
    rows: Sequence[Sequence[str]], lines: np.ndarray, last_line: int, layout: Layout
) -> Records:
    cells = pa.array(rows, pa.list_(pa.string()))
    spaced = pc.replace_substring_regex(cells.values, r'[\t\r\n"]', " ")
    text = pc.binary_join(pa.ListArray.from_arrays(cells.offsets, spaced), "\t")
    stray = {
        number: NO_HEADING
        for number, row in enumerate(rows if layout.unnamed is not None else ())
        if layout.has_stray_cell(row)
    }
    return Records(columns_of(rows, layout), lines, last_line, stray, sheet_text=text)


def from_json_lines(chunks: Iterable[pa.Array], layout: Layout) -> Iterator[Records]:
    seen, keys = 0, [key(name) for name in layout.header]
    places: dict[str, int] = {}
    for lines in chunks:
        rows, malformed = [], {}
        for number, line in enumerate(lines.to_pylist()):
            found = json_object(line)
            if found is None and re.search(r"\w", line.removeprefix("```json")):
                malformed[number] = "the line is not a JSON object"
            row = [""] * (len(keys) + 1)
            for name, value in (found or {}).items():
                if name not in places:
                    places[name] = keys.index(key(name)) if key(name) in keys else -1
                row[places[name]] = cell_text(value)
            rows.append(row)
        numbers = seen + 1 + np.arange(len(lines))
        new = tuple(name for name, at in places.items() if at < 0)
        cells, seen = columns_of(rows, layout), seen + len(lines)
        yield Records(cells, numbers, seen, malformed, lines, new_columns=new)


def columns_of(rows: Sequence[Sequence[str]], layout: Layout) -> dict[str, pa.Array]:
    return {
        name: pa.array([row[at] if at < len(row) else "" for row in rows], pa.string())
        for name, at in layout.positions.items()
    }
