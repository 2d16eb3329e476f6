"""Splits lines of CSV into cells, and marks the rows whose cells may have shifted."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from themecast.ingest.heads import Layout, filled_width, split_row
from themecast.ingest.records import LONG_CELL, NO_HEADING, Records, columns_of
from themecast.ingest.text import flags, key

OPEN_QUOTE = "a quote is never closed"
STRAY_QUOTE = "a stray quote would make the next rows part of this one; remove it"
_MAX_CELL_LINES = 100
_CENTS = re.compile(r"-?\d+[.,]\d\d?")


def from_csv_lines(
    chunks: Iterable[pa.Array], layout: Layout, has_header: bool
) -> Iterator[Records]:
    """Rows from lines of CSV, which may start with the titles and the header."""
    seen, pending = 0, pa.array([], pa.string())
    skip = layout.header_line if has_header else 0
    for chunk in chunks:
        if skip == 1 and not seen and not _is_header(chunk[0].as_py(), layout):
            skip = 0  # a later part of a Spark job's files
        dropped = min(max(skip - seen, 0), len(chunk))
        lines = pa.concat_arrays([pending, chunk[dropped:]]) if len(pending) else chunk[dropped:]
        records = _split(lines, seen + dropped, layout, more_follow=True)
        seen, pending = records.last_line, lines[records.last_line - seen - dropped :]
        yield records
    if len(pending):
        yield _split(pending, seen, layout, more_follow=False)


def _is_header(line: str, layout: Layout) -> bool:
    names = [key(cell) for cell in split_row(line, layout.delimiter)]
    first = key(layout.header[min(layout.positions.values(), default=0)])
    return not layout.positions or (first in names and {*names} <= {"", *map(key, layout.header)})


def _split(lines: pa.Array, seen: int, layout: Layout, more_follow: bool) -> Records:
    """Arrow splits the lines that are one regular row each, and Python's `csv` the others."""
    if cells := _cells_if_all_regular(lines, layout):
        return Records(cells, seen + 1 + np.arange(len(lines)), seen + len(lines), {}, lines)
    is_regular = _is_regular(lines, layout)
    layout = _with_ends(layout, lines.filter(is_regular))
    rows, starts, texts, faults, end, used = [], [], [], [], len(lines), 0
    for start in np.flatnonzero(~is_regular).tolist():
        if start < used:
            continue
        row, length, fault = _irregular_row(lines, start, layout)
        if fault == OPEN_QUOTE and more_follow and start + _MAX_CELL_LINES > len(lines):
            end = start
            break
        used = start + length
        is_regular[start:used] = False
        rows.append(row)
        starts.append(start)
        faults.append(fault)
        texts.append("\n".join(lines[start:used].to_pylist()))
    is_regular[end:] = False
    regular, places = lines.filter(is_regular), np.flatnonzero(is_regular)
    cells = _parse(_joined(regular), layout) if len(regular) else columns_of([], layout)
    if not rows:
        return Records(cells, seen + 1 + places, seen + end, {}, regular)
    places = np.concatenate([places, starts])
    order = places.argsort()
    others = columns_of(rows, layout)
    cells = {name: pa.concat_arrays([cells[name], others[name]]).take(order) for name in cells}
    at = np.searchsorted(places[order], starts).tolist()
    malformed = {row: fault for row, fault in zip(at, faults, strict=True) if fault}
    text = pa.concat_arrays([regular, pa.array(texts, pa.string())]).take(order)
    return Records(cells, seen + 1 + places[order], seen + end, malformed, text)


def _with_ends(layout: Layout, regular: pa.Array) -> Layout:
    """The layout, knowing of these rows too whether they may end in a blank cell."""
    blanks = layout.row_width - layout.filled[0] + 1
    ends_sooner = f'[\\pL\\pN].*(?:[{layout.delimiter}](?:""| *)){{{min(blanks, 1000)}}}$'
    if flags(pc.match_substring_regex(regular, ends_sooner)).any():
        return replace(layout, filled=(0, layout.filled[1]))
    return layout


def _is_regular(lines: pa.Array, layout: Layout) -> np.ndarray:
    cell, blank = f'(?:"(?:[^"]|"")*"|[^"{layout.delimiter}]*)', set(layout.blank_columns)
    cells = ["" if at in blank else cell for at in range(layout.row_width)]
    row = f"[{layout.delimiter}]".join(cells)
    is_filled = pc.binary_length(lines).to_numpy() > 0
    return flags(pc.match_substring_regex(lines, f"^{row}$")) & is_filled


def _cells_if_all_regular(lines: pa.Array, layout: Layout) -> dict[str, pa.Array] | None:
    """The usual case, at half the cost of looking at each line first."""
    if not (len(lines) and _is_regular(lines[-1:], layout)[0]):
        return None
    text = _joined(lines)
    quotes = np.flatnonzero(np.frombuffer(text, np.uint8) == ord('"'))
    before = np.frombuffer(text, np.uint8)[quotes - 1]
    if (before == ord(" ")).any():  # Arrow would take an opening quote after a space for text
        return None
    try:
        cells = _parse(text, layout)
    except pa.ArrowInvalid:
        return None
    return cells if all(len(column) == len(lines) for column in cells.values()) else None


def _joined(lines: pa.Array) -> pa.Buffer:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()


def _parse(text: pa.Buffer, layout: Layout) -> dict[str, pa.Array]:
    """Raises ArrowInvalid for a row of another width, or with a value where none belongs."""
    types = {f"f{at}": pa.null() for at in layout.blank_columns}
    types |= {f"f{at}": pa.string() for at in layout.positions.values()}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=text.size + 2,
            column_names=[f"f{position}" for position in range(layout.row_width)],
        ),
        pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=types,
            include_columns=sorted(types),
            null_values=[""],
        ),
    )
    return {name: table[f"f{at}"].combine_chunks() for name, at in layout.positions.items()}


def _irregular_row(lines: pa.Array, start: int, layout: Layout) -> tuple[list[str], int, str]:
    """The cells of the row that starts at a line, how many lines it takes, and any fault."""
    stop = min(start + _MAX_CELL_LINES, len(lines))
    following = (lines[at].as_py() + "\n" for at in range(start, stop))
    ended = "\x1e"  # a record separator, which ends up in the row if a quote is still open
    reader = csv.reader(
        (line for part in (following, [ended]) for line in part),
        delimiter=layout.delimiter,
        skipinitialspace=True,
    )
    try:
        row = next(reader)
    except csv.Error:
        return [], 1, LONG_CELL
    fault = _shape_fault(row, layout)
    if reader.line_num > stop - start or (reader.line_num > 1 and fault):
        return row, 1, OPEN_QUOTE
    within = (lines[at].as_py() for at in range(start + 1, start + reader.line_num))
    # Where the first column has a line break, the last line of any row looks whole.
    starts_whole = lines[start].as_py().count(layout.delimiter) + 1 >= min(
        layout.row_width, layout.named_width
    )
    if starts_whole and any(
        _is_row_like(split_row(x, layout.delimiter), row, layout) for x in within
    ):
        return row, 1, STRAY_QUOTE
    return row, reader.line_num, fault


def _is_row_like(cells: Sequence[str], row: Sequence[str], layout: Layout) -> bool:
    """Whether a line within a quoted cell is a whole row, with figures where `row` has them."""
    if len(cells) < min(layout.row_width, layout.named_width):
        return False
    forms = [
        (_form(row[at]), _form(cells[at]))
        for at in layout.positions.values()
        if at < min(len(row), len(cells)) and "\n" not in row[at]
    ]
    figures = [(own, other) for own, other in forms if "9" in own and not own.startswith("a ")]
    alike = sum(own == other for own, other in figures)
    is_dated = any(own == other and own.count("9") > 2 for own, other in figures)
    return is_dated or alike > len(figures) / 2


def _form(cell: str) -> str:
    """9-9-9 for 2024-03-15, and a9 for C007."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell.strip(' "')))


def _shape_fault(row: Sequence[str], layout: Layout) -> str:
    """Why a row's cells may have shifted; empty if they have not.

    A separator too many or too few at the end is no fault, unless a shift could look the same: one
    more cell in a row that ends in a blank, or one less in a row that does not.
    """
    width, filled, (fewest, most) = layout.row_width, filled_width(row), layout.filled
    if len(row) == width:
        fits = filled <= len(layout.header)
    elif len(row) > width:
        fits = filled == fewest and not _has_moved_amount(row, layout)
    else:
        fits = filled == most and len(row) >= layout.named_width
    if fits:
        return NO_HEADING if layout.has_stray_cell(row) else ""
    usual = "the header" if width == len(layout.header) or len(row) == width else "the others"
    return f"the row has {'fewer' if len(row) < width else 'more'} cells than {usual}"


def _has_moved_amount(row: Sequence[str], layout: Layout) -> bool:
    """Whether a figure with cents follows the amount, where the first rows never have one."""
    after = layout.positions.get("amount", len(row)) + 1
    if after >= len(row) or not _CENTS.fullmatch(row[after]):
        return False
    usual = [x[after] for x in layout.sample if len(x) == layout.row_width and after < len(x)]
    return bool(usual) and all(usual) and not any(map(_CENTS.search, usual))
