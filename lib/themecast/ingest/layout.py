"""Chooses an export's header from its first lines, and finds our fields in it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import permutations

from themecast.config.sources import Source
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.clocks import holds_clocks
from themecast.ingest.damage import damaged
from themecast.ingest.fields import Field, clock_of
from themecast.ingest.files import Export, way_to_leave_unread
from themecast.ingest.heads import Layout as Layout
from themecast.ingest.heads import filled_width
from themecast.ingest.heads import possible_headers as possible_headers
from themecast.ingest.listing import any_of, is_named
from themecast.ingest.numbers import readings_of
from themecast.ingest.text import key, mask

MAX_COLUMNS = 2_000
_FEWEST_SHORT_ROWS = 3
"""Fewer rows that all lack a cell may all have lost it by accident."""

Row = Sequence[str]


def find_layout(export: Export, source: Source, fields: Sequence[Field]) -> Layout:
    """The header that has the most of our fields, or an error that names what is missing."""
    try:
        return _find_layout(export, source, fields)
    except ThemecastError as error:
        if not source.STRICT:
            raise
        raise type(error)(f"{error}{way_to_leave_unread(export, source)}") from None


def table_layout(name: str, columns: Sequence[str], fields: Sequence[Field]) -> Layout:
    """The layout of a table whose columns Spark has named."""
    return _check(name, _placed(Layout(tuple(columns), {}), fields), fields)


def with_columns(
    name: str, layout: Layout, new: Sequence[str], fields: Sequence[Field], source: Source
) -> Layout:
    """The layout of a JSON Lines file in which further keys turned up below its head."""
    if source.STRICT:  # its columns were checked by the head alone
        raise ThemecastError(
            f"{name} has the key {mask(new[0])[:60]!r} only in its later lines. Export every line "
            "with the same keys, null where there is no value."
        )
    header = (*layout.header, *{key(column): column for column in new}.values())
    return _placed(replace(layout, header=header), fields)


def measured(layout: Layout, candidates: Sequence[Layout]) -> Layout:
    """One of `possible_headers`, with the shape of the rows below it."""
    rows = [x.header for x in _same_table(layout, candidates) if x.header_line > layout.header_line]
    rows = [row for row in rows if any(row)]
    named, least = filled_width(layout.header), max(layout.positions.values(), default=0) + 1
    counts = Counter(len(row) for row in rows if filled_width(row) <= len(layout.header))
    possible = [
        width
        for width, count in counts.items()
        if width >= max(named, least) or (width >= least and count >= _FEWEST_SHORT_ROWS)
    ]
    width = max([len(layout.header), *possible], key=lambda width: counts[width])
    ends = [filled_width(row) for row in rows if len(row) == width] or [named]
    return replace(layout, width=width, filled=(min(ends), max(ends)), sample=tuple(rows))


def with_numbers(layout: Layout) -> Layout:
    """A measured layout in which each column without a heading is named as in `column 5`."""
    blank = tuple(at for at, name in enumerate(layout.header[: layout.row_width]) if not key(name))
    header = tuple(f"column {at + 1}" if at in blank else x for at, x in enumerate(layout.header))
    return replace(layout, header=header, numbered=blank)


def field_positions(
    header: Row, fields: Iterable[Field], sample: Sequence[Row] = ()
) -> dict[str, int]:
    """The column of each field that a header has, and of its time of day where that is apart."""
    places = {key(name): at for at, name in reversed(list(enumerate(header)))}
    positions = {}
    for field in fields:
        found = list(dict.fromkeys(places[name] for name in field.keys if name in places))
        if field.kind == "time" and (pair := _date_and_clock(field, found, places, header, sample)):
            positions[field.name], positions[clock_of(field.name)] = pair
        elif found:
            positions[field.name] = found[0]
    return positions


def unread_pattern(source: Source) -> str:
    """A regular expression for the rows that `unread_rows` names, in Python and in Arrow."""
    padding = r"""[\s,;|"]*"""
    return f"(?is)^{padding}{any_of(source.unread_rows)}{padding}$"


def _find_layout(export: Export, source: Source, fields: Sequence[Field]) -> Layout:
    lines = possible_headers(export, source)
    lines = [x for x in lines if not (x.sheet and is_named(x.sheet, source.unread_sheets))] or lines
    has_lines = export.format in ("csv", "excel")
    found = _given_headers(lines, source) if source.header and has_lines else lines
    found = [_placed(layout, fields) for layout in found]
    best = max(found, key=lambda layout: (len(layout.positions), sum(map(bool, layout.header))))
    sheets = sorted({x.sheet for x in found if len(x.positions) == len(best.positions)})
    if export.format == "csv" and len(best.header) > MAX_COLUMNS:
        raise ThemecastError(
            f"{export.name} has over {MAX_COLUMNS:,} columns, the limit for CSV. Export only those "
            "that are needed, or as Parquet."
        )
    if has_lines:
        best = measured(_placed(measured(best, lines), fields), lines)
    if has_lines and source.NUMBERS_COLUMNS:
        best = _placed(with_numbers(best), fields)
    if source.STRICT and _is_cut_header(best, lines, fields):
        raise damaged(export.name, "ends in the middle of its header")
    _check(export.name, best, fields, may_lack_header=has_lines and not source.header)
    if len(sheets) > 1:
        raise ThemecastError(
            f"{export.name}: the sheets {', '.join(map(repr, sheets))} all have the columns. "
            "Name one under `sheet`, or save each as a file of its own."
        )
    if not has_lines:
        return best
    others = dict.fromkeys(x.sheet for x in lines if x.sheet != best.sheet and any(x.header))
    best = replace(best, above=_above(export, best, found, fields, source), other_sheets=(*others,))
    return _with_headings(best) if source.STRICT else best


def _is_cut_header(best: Layout, lines: Sequence[Layout], fields: Sequence[Field]) -> bool:
    """Whether the file is one line, which ends in the start of a name that it lacks."""
    last = key(best.header[-1]) if best.header else ""
    lacking = (
        name for f in fields if f.required and f.name not in best.positions for name in f.keys
    )
    is_one_line = not best.sheet and max(x.header_line for x in lines) == 1
    return is_one_line and bool(last) and any(name.startswith(last) for name in lacking)


def _placed(layout: Layout, fields: Sequence[Field]) -> Layout:
    positions = field_positions(layout.header, fields, layout.sample)
    return layout if positions == layout.positions else replace(layout, positions=positions)


def _same_table(layout: Layout, candidates: Iterable[Layout]) -> list[Layout]:
    return [x for x in candidates if (x.delimiter, x.sheet) == (layout.delimiter, layout.sheet)]


def _given_headers(lines: Sequence[Layout], source: Source) -> list[Layout]:
    """The settings' `header` above each sheet, or with the delimiter that suits it best."""
    width = len(source.header)
    tables = Counter((x.delimiter, x.sheet) for x in lines if any(x.header))
    fitting = Counter((x.delimiter, x.sheet) for x in lines if len(x.header) >= width)
    in_order = sorted(tables, key=lambda table: -fitting[table])
    if width == 1:  # one that splits a row shows that the header is too short
        splitting = Counter((x.delimiter, x.sheet) for x in lines if len(x.header) > 1)
        in_order.sort(key=lambda table: -splitting[table])
    return [Layout(source.header, {}, 0, delimiter, sheet) for delimiter, sheet in in_order]


def _date_and_clock(
    field: Field, found: Sequence[int], places: dict[str, int], header: Row, sample: Sequence[Row]
) -> tuple[int, int] | None:
    """The two columns of a time, spelt `Date + Time` or listed as if they were its spellings."""
    for spelling in field.spellings if field.is_mapped else ():
        if key(spelling) in places:
            break
        parts = [key(part) for part in spelling.split("+")]
        if len(parts) == 2 and all(part in places for part in parts):
            return places[parts[0]], places[parts[1]]
    is_clock = {
        at: holds_clocks(header[at], [row[at] for row in sample if at < len(row)])
        for at in (found if len(found) > 1 else ())
    }
    pairs = ((day, at) for day, at in permutations(is_clock, 2) if is_clock[at] > is_clock[day])
    return next(pairs, None)


def _above(
    export: Export, best: Layout, found: Sequence[Layout], fields: Sequence[Field], source: Source
) -> tuple[tuple[int, tuple[str, ...]], ...]:
    """The rows above the header. Raises where they are a table of their own, or part of this."""
    above = [
        x
        for x in _same_table(best, found)
        if x.header_line < best.header_line
        and key(text := best.delimiter.join(x.header))
        and not re.fullmatch(r"(?i)\W*sep=.*", text)
        and not (source.unread_rows and re.match(unread_pattern(source), text))
    ]
    needed = [field for field in fields if field.required]
    unit = "line" if export.format == "csv" else "row"
    for x in above:
        place = f"{export.name}, {unit} {x.header_line}"
        if is_header(x.header, x.positions, best, fields, source):
            raise ThemecastError(
                f"{place} is a header, and {unit} {best.header_line} is a second one with other "
                "columns. Save each table as a file of its own."
            )
        if not source.STRICT and _looks_like_a_row(x.header, best, needed):
            raise ThemecastError(
                f"{place} looks like a row, but is above the header in {unit} {best.header_line}. "
                "Move the header to the top, or name a title as in "
                '`unread_rows: ["Exported on *"]`.'
            )
    return tuple((x.header_line, x.header) for x in above)


def is_header(
    row: Row, positions: dict[str, int], first: Layout, fields: Sequence[Field], source: Source
) -> bool:
    """Whether a row that names these fields is a header too, and not a title or a value."""
    needed = {field.name for field in fields if field.required}
    if not needed or not needed <= set(positions):
        return False
    if len(positions) > 1:
        return True
    [(name, at)] = positions.items()
    is_same_name = key(row[at]) == key(first.columns[name])
    may_lose_rows = source.STRICT or len(first.positions) == 1
    return may_lose_rows and is_same_name and not re.search(r"\d", "".join(row))


def _looks_like_a_row(row: Row, layout: Layout, needed: Sequence[Field]) -> bool:
    """Whether it has digits where dates and amounts go; else where the rows below have them."""

    def shape(cells: Row, columns: Iterable[int]) -> list[int]:
        texts = (cells[at] if at < len(cells) else "" for at in columns)
        return [bool(text) + bool(re.search(r"\d", text)) for text in texts]

    if not all(shape(row, [layout.positions[f.name] for f in needed if not f.unless])):
        return False
    typed = [layout.positions[f.name] for f in needed if f.kind not in ("id", "text")]
    if len(typed) > 1:
        amounts = [layout.positions[f.name] for f in needed if f.kind == "money"]
        return min(shape(row, typed)) == 2 and all(readings_of(row[at]) for at in amounts)
    columns = range(len(layout.header))
    own = shape(row, columns)
    return sum(map(bool, own)) > 1 and any(own == shape(x, columns) for x in layout.sample)


def _with_headings(layout: Layout) -> Layout:
    """Name the columns that have values but no heading, so that they can be named as unread."""
    header = tuple(
        f"column {at + 1}" if not key(name) and any(x[at : at + 1] > ("",) for x in layout.sample)
        else name
        for at, name in enumerate(layout.header)
    )  # fmt: skip
    unnamed = tuple(at for at, name in enumerate(header) if not name)
    return replace(layout, header=header, unnamed=unnamed)


def _check(
    name: str, layout: Layout, fields: Sequence[Field], may_lack_header: bool = False
) -> Layout:
    columns = [mask(column)[:60] for column in layout.header if column]
    keys, missing = [key(column) for column in layout.header], {}
    for column in layout.columns.values():
        if keys.count(key(column)) > 1:
            raise ThemecastError(f"{name} has two columns named {column!r}. Rename one.")
    for field in fields:
        is_spelt = field.is_mapped and field.spellings
        if field.name not in layout.positions and (field.required or is_spelt):
            missing[field.name] = field.spellings[0] if is_spelt else field.name
    if not missing:
        return layout
    (ours, first), *others = missing.items()
    more = "".join(f" Nor has it {x!r}.{did_you_mean(x, columns)}" for _, x in others[:10])
    names = ", ".join(field.name for field in fields if field.required)
    no_header = f" If it has no header, name its columns in order, as in `header: [{names}]`."
    raise ThemecastError(
        f"{name} has no column {first!r}.{did_you_mean(first, columns)}{more} Its columns are "
        f"{', '.join(map(repr, columns[:40]))}. Rename one, or give its name under "
        f"`columns: {{{ours}: ...}}`; a list there allows several spellings."
        + (no_header if may_lack_header and not layout.positions else "")
    )
