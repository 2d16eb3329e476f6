"""Finds the rows that are no data: blank ones, totals, trailers and repeats of the header."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.heads import Layout, split_row
from themecast.ingest.layout import field_positions, is_header, unread_pattern
from themecast.ingest.plan import ReadPlan
from themecast.ingest.records import Records
from themecast.ingest.text import flags, key, tidy
from themecast.ingest.trailers import MAY_BE_TRAILER, TOTAL_WORD, Trailer, read_trailer

_TOTAL = (
    rf"(?i)^[^\pL\pN]*(.* totals?|((sub|grand)[ -]?)?({TOTAL_WORD})( (for|of) .*|[: ]\PL*"
    r"| (debits?|credits?|purchases|refunds))?)[^\pL\pN]*$"
)
_TOTAL_WORD_FIRST = rf"(?i)\W*({TOTAL_WORD})\W*$"
_ONE_WORD_ID = r"[^\s:=]*\d[^\s:=]*"
_SURE_LABELS = ("TRL", "TRLR", "TLR", "TRAILER", "Trailer", "FOOTER", "EOF")
_LABELS = pa.array([*_SURE_LABELS, "Total", "TOTAL", "Grand Total"])
_RUN_ON = r"(?i)(t|tr|z)(\d{3,12})"
"""A trailer whose count touches its letter, as in T000000003."""
_HAVE_LINES = ("csv", "excel")
_DATE = r"\d+[-/. ]\w+[-/., ]+\d+|\d{8}|^\d{4}-\d\d$"
_HEADINGS = (
    re.compile(r"(?i)date|time|datum|fecha"),
    re.compile(r"(?i)amount|amt|value|betrag|montant|importe|bedrag|debit"),
)
_DATED = ("time", "date", "month")


@dataclass(frozen=True)
class Filler:
    """Each array has a flag per row."""

    skipped: np.ndarray
    no_data: np.ndarray
    """The skipped rows, and those with neither a customer nor a date, which no trailer counts."""
    other_headers: np.ndarray
    """Headers whose columns differ from the first one's."""
    trailers: dict[int, Trailer]
    """By position among the rows."""


def find_filler(
    records: Records, plan: ReadPlan, values: Mapping[str, pa.Array], faulty: np.ndarray
) -> Filler:
    """Classify the rows. Those that parse are seldom filler, and a strict source has no totals."""
    size, text = len(faulty), _whole_rows(records, plan)
    filler = Filler(np.zeros(size, bool), np.zeros(size, bool), np.zeros(size, bool), {})
    if plan.source.unread_rows:
        filler.skipped[:] = flags(pc.match_substring_regex(text, unread_pattern(plan.source)))
    # Where every row needs a time, only a trailer with a date can pass for a row.
    needs_time = any(field.required and field.kind == "time" for field in plan.fields)
    nulls = [flags(values[name].is_null()) for name in records.cells if name in values]
    is_suspect = faulty | np.all(nulls, axis=0)
    if not needs_time:
        is_suspect |= _may_be_filler(records, plan, text)
    elif "customer_id" in values:
        is_suspect |= flags(pc.is_in(values["customer_id"], _LABELS))
    suspects = np.flatnonzero(is_suspect & ~filler.skipped)
    if len(suspects):
        _mark(filler, suspects, records, plan, faulty, text)
    filler.no_data[:] |= filler.skipped
    return filler


def _whole_rows(records: Records, plan: ReadPlan) -> pa.Array | None:
    """The rows as text; for a format with named cells, only if `unread_rows` needs it."""
    text = records.source_text if records.sheet_text is None else records.sheet_text
    if text is None and plan.source.unread_rows:
        return pa.array(records.raw(np.arange(len(records.lines))), pa.string())
    return text


def _may_be_filler(records: Records, plan: ReadPlan, text: pa.Array | None) -> np.ndarray:
    """Of the rows that parse: those that may be a header, or have a label for an id."""
    found = _may_be_header(records.cells, plan, text)
    if text is not None and _has_record_types(plan.layout):
        found = found | flags(pc.match_substring_regex(text, MAY_BE_TRAILER))
    labels = MAY_BE_TRAILER if plan.source.STRICT else f"(?:{MAY_BE_TRAILER})|(?:{_TOTAL})"
    for field in plan.fields:
        if field.kind == "id" and field.name in records.cells:
            found = found | flags(pc.match_substring_regex(tidy(records.cells[field.name]), labels))
    return found


def _has_record_types(layout: Layout) -> bool:
    """Whether the first column marks the rows as details, with D or DTL."""
    marks = [row[0].upper() in ("D", "DTL", "DET", "DETAIL") for row in layout.sample]
    return 0 not in layout.positions.values() and any(marks) and all(marks[:-1])


def _may_be_header(
    cells: Mapping[str, pa.Array], plan: ReadPlan, text: pa.Array | None
) -> np.ndarray:
    """The rows that name the first required field, and have no number in its column."""
    first = next((field for field in plan.fields if field.required), None)
    if first is None or plan.export.format not in _HAVE_LINES:
        return np.zeros(len(next(iter(cells.values()), ())), bool)
    found = ~flags(pc.match_substring_regex(cells[first.name], r"^\D{0,8}\d\d"))
    if found.any():
        names = "|".join(r"[^\pL\pN]*".join(name) for name in first.keys if name)
        found &= flags(pc.match_substring_regex(text, names, ignore_case=True))
    return found


def _mark(
    filler: Filler,
    suspects: np.ndarray,
    records: Records,
    plan: ReadPlan,
    faulty: np.ndarray,
    text: pa.Array | None,
) -> None:
    cells = {name: tidy(x.take(suspects)).fill_null("") for name, x in records.cells.items()}

    def matching(pattern: str, *kinds: str) -> np.ndarray:
        """Whether any cell matches, in the fields of these kinds or else of all."""
        names = [f.name for f in plan.fields if f.name in cells and (not kinds or f.kind in kinds)]
        found = [flags(pc.match_substring_regex(cells[name], pattern)) for name in names]
        return np.any([np.zeros(len(suspects), bool), *found], axis=0)

    is_strict, is_split = plan.source.STRICT, ~np.isin(suspects, list(records.malformed))
    is_blank, is_dated = ~matching(r"[\pL\pN]"), matching(_DATE, *_DATED)
    has_id = matching(r"[\pL\pN]", "id")
    if text is not None:
        text = text.take(suspects)
        if is_strict:
            is_blank &= ~flags(pc.match_substring_regex(text, r"[\pL\pN]"))
        is_blank &= is_split | ~flags(pc.match_substring_regex(text, r"\pN"))
        # Where cells have shifted, a shop called Total may stand in the id's column.
        is_dated |= ~is_split & flags(pc.match_substring_regex(text, _DATE))
    is_total = matching(_TOTAL, "id") | (matching(_TOTAL) & ~has_id & faulty[suspects])
    filler.skipped[suspects] = is_blank | (is_total & ~is_dated & (not is_strict))
    if any(field.required and field.kind == "time" for field in plan.fields):
        filler.no_data[suspects] = ~has_id & ~is_dated
    if plan.export.format not in _HAVE_LINES or text is None:
        return
    for at in np.flatnonzero(_may_be_header(cells, plan, text)):
        row = split_row(text[at].as_py().lstrip("\ufeff"), plan.layout.delimiter)
        _mark_header(filler, suspects[at], row, plan)
    if {"timestamp", "amount"} <= set(cells):
        is_open = ~filler.skipped[suspects] & ~flags(pc.match_substring_regex(text, r"\d"))
        for at in np.flatnonzero(is_open):
            row = split_row(text[at].as_py(), plan.layout.delimiter)
            filler.other_headers[suspects[at]] |= _is_other_header(row, plan.layout)
    may_be_trailer = flags(pc.match_substring_regex(text, MAY_BE_TRAILER))
    if not is_strict:
        may_be_trailer |= faulty[suspects] & flags(pc.match_substring_regex(text, f'^"?{_RUN_ON}'))
    for at in np.flatnonzero(may_be_trailer):
        row, place = split_row(text[at].as_py(), plan.layout.delimiter), int(suspects[at])
        line, is_faulty = int(records.lines[place]), bool(faulty[place])
        trailer = _trailer(row, line, plan, is_faulty, bool(is_dated[at]))
        if trailer and not records.above_header:
            filler.trailers[place], filler.skipped[place] = trailer, True


def _mark_header(filler: Filler, at: int, row: list[str], plan: ReadPlan) -> None:
    row = [
        plan.layout.header[at] if at in plan.layout.numbered and not key(cell) else cell
        for at, cell in enumerate(row)
    ]
    layout, positions = plan.layout, field_positions(row, plan.fields, plan.layout.sample)
    if positions == layout.positions and _headings(row) <= _headings(layout.header):
        filler.skipped[at] = True
    elif is_header(row, positions, layout, plan.fields, plan.source):
        same_places = positions == layout.positions and len(row) == len(layout.header)
        is_repeat = same_places and not plan.source.STRICT
        (filler.skipped if is_repeat else filler.other_headers)[at] = True


def _is_other_header(row: list[str], layout: Layout) -> bool:
    """Whether a row without digits names a date and an amount, in other columns than ours."""
    places = [[at for at, cell in enumerate(row) if word.search(cell)] for word in _HEADINGS]
    ours = (layout.positions["timestamp"], layout.positions["amount"])
    is_wide = sum(map(bool, row)) > len(_HEADINGS) and len({*places[0], *places[1]}) > 1
    has_moved = any(at not in found for at, found in zip(ours, places, strict=True))
    return is_wide and all(places) and has_moved


def _headings(row: list[str] | tuple[str, ...]) -> set[tuple[int, str]]:
    return {(at, key(name)) for at, name in enumerate(row) if key(name)}


def _trailer(
    row: list[str], line: int, plan: ReadPlan, is_faulty: bool, is_dated: bool
) -> Trailer | None:
    """The trailer that a row is, unless it may be a row of data that starts like one."""
    layout, kinds = plan.layout, {field.name: field.kind for field in plan.fields}
    kind_at = {at: kinds.get(name, "time") for name, at in layout.positions.items()}
    first, label = next(((at, cell) for at, cell in enumerate(row) if cell), (0, ""))
    is_faulty = is_faulty or (not first and _has_record_types(layout))
    if run_on := re.fullmatch(_RUN_ON, label):
        starts = [other[0] for other in layout.sample if sum(map(bool, other)) > 2]
        if sum(map(bool, row)) > 2 or any(re.fullmatch(_RUN_ON, start) for start in starts):
            return None  # ids look like that in this file
        row = [*run_on.groups(), *row[first + 1 :]]
    elif _may_be_data(row, first, layout, kind_at.get(first) == "id", is_faulty, is_dated):
        return None
    trailer = read_trailer(
        row,
        line,
        [kind_at.get(at, "") for at in range(len(row))],
        is_aligned=len(row) == layout.row_width and not plan.source.STRICT,
        has_money="money" in kind_at.values(),
    )
    if trailer is None or (is_faulty and not label.isdigit()):
        return trailer
    # A customer named `End` may have a 0 or a 1 beside the name.
    has_figures = trailer.totals or any(max(readings) > 1 for readings in trailer.counts)
    return trailer if has_figures else None


def _may_be_data(
    row: list[str], first: int, layout: Layout, is_in_id: bool, is_faulty: bool, is_dated: bool
) -> bool:
    """Whether the label, in the cell `first`, may be a customer, a shop or a row's number."""
    label, is_aligned = row[first], len(row) == layout.row_width
    fills_row = is_aligned and sum(map(bool, row)) > max(len(row) / 2 + 1, len(row) - 2)
    if is_in_id and label in _SURE_LABELS:
        return False
    if label.isdigit() and is_in_id:
        return is_aligned or is_dated
    if label.isdigit() and len({other[first : first + 1] for other in layout.sample}) > 2:
        return True  # the column holds no record types
    if not is_faulty:
        return not is_in_id or (is_dated and fills_row) or bool(re.fullmatch(_ONE_WORD_ID, label))
    is_shop = is_dated and not is_aligned and bool(re.match(_TOTAL_WORD_FIRST, label))
    return is_shop or (fills_row and (is_dated or not is_in_id))
