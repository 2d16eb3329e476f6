"""Splits a file's first lines into rows, each of which may be its header."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

from themecast.config.sources import Source
from themecast.errors import ThemecastError
from themecast.ingest.damage import EmptyFileError, damaged
from themecast.ingest.files import Export, open_file
from themecast.ingest.parquet import column_names
from themecast.ingest.text import key
from themecast.ingest.workbooks import check_workbook, opened, sheet_names, sheet_rows

_HEAD_BYTES = 1 << 18
_HEAD_LINES = 50
_CUT_CHARACTER = ("unexpected end of data", "truncated data", "incomplete multibyte sequence")


@dataclass(frozen=True)
class Layout:
    header: tuple[str, ...]
    positions: dict[str, int]
    """The column of each field that the export has."""
    header_line: int = 0
    delimiter: str = ","
    sheet: str = ""
    width: int = 0
    """The number of cells that most of the first rows have, if it is known."""
    filled: tuple[int, int] = (0, 0)
    """The fewest and the most cells that those rows have, less the blank ones at their end."""
    unnamed: tuple[int, ...] | None = None
    """For a strict source, the columns without a heading. No value may stand in them."""
    above: tuple[tuple[int, tuple[str, ...]], ...] = field(default=(), repr=False)
    """The line and the cells of each row above the header that is neither blank nor unread."""
    sample: tuple[tuple[str, ...], ...] = field(default=(), repr=False)
    """The first rows below the header."""
    other_sheets: tuple[str, ...] = ()
    """The sheets that hold something, and that the settings do not mention."""
    numbered: tuple[int, ...] = ()
    """The columns without a heading that `header` names by their place."""

    @property
    def named_width(self) -> int:
        """The number of columns up to the last that has a heading in the file."""
        return filled_width(["" if at in self.numbered else x for at, x in enumerate(self.header)])

    @property
    def columns(self) -> dict[str, str]:
        """The heading of each field's column."""
        return {name: self.header[at] for name, at in self.positions.items()}

    @property
    def row_width(self) -> int:
        return self.width or len(self.header)

    @property
    def blank_columns(self) -> list[int]:
        """Where a row of the usual width must have no value."""
        unnamed = [at for at in self.unnamed or () if at < self.row_width]
        return [*unnamed, *range(len(self.header), self.row_width)]

    def has_stray_cell(self, row: Sequence[str]) -> bool:
        """Whether a row of a strict source has a value under no heading."""
        if self.unnamed is None:
            return False
        cells = [*(row[at] for at in self.unnamed if at < len(row)), *row[len(self.header) :]]
        return bool("".join(cells).strip())


def possible_headers(export: Export, source: Source) -> list[Layout]:
    """Each of a file's first lines, split each way, with no field placed yet."""
    if not export.size:
        raise EmptyFileError(f"{export.paths[0]} is empty. Export it again, or remove it.")
    # A Spark job leaves an empty part for a task that had no rows.
    path = next(path for path, size in zip(export.paths, export.sizes, strict=True) if size)
    if export.format == "parquet":
        return [Layout(tuple(column_names(path)), {})]
    with open_file(path) as stream:
        if export.format == "excel":
            check_workbook(export.name, export.size, stream)
            found = list(_sheet_headers(path, stream, export.sheet, source.sheet))
        else:
            head = _head(path, stream, source.encoding)
            found = list(_json_header(path, head) if export.format == "jsonl" else _rows(head))
    if not any(any(layout.header) for layout in found):
        raise EmptyFileError(f"{path} has no header. Export it again, or remove it.")
    return found


def is_wide(encoding: str) -> bool:
    """Whether text cannot be cut into lines before it is decoded, as with UTF-16."""
    return "\n".encode(encoding) != b"\n"


def not_decodable(path: str, encoding: str, error: UnicodeError) -> ThemecastError:
    if getattr(error, "reason", "") in _CUT_CHARACTER:
        return damaged(path, f"is cut short in a character, or is not {encoding.upper()} text")
    return ThemecastError(
        f"{path} is not {encoding.upper()} text. Save it as UTF-8, or set `encoding` "
        "(cp1252 for most Windows exports, utf-16 for Excel's Unicode text)."
    )


def check_padding(path: str, text: str) -> None:
    """Refuse the zero bytes that a failed copy leaves in a preallocated file."""
    if "\0" in text and (text.endswith("\0\0") or "\0" * 512 in text):
        raise damaged(path, "has zero bytes in place of some of its rows")


def split_row(line: str, delimiter: str) -> list[str]:
    """The cells of one row, without padding."""
    rows = csv.reader(
        [line[:100_000].replace("\n", " ")], delimiter=delimiter, skipinitialspace=True
    )
    return [cell.strip() for cell in next(rows, [])]


def filled_width(row: Sequence[str]) -> int:
    """The number of cells, less the blank ones at the end."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def json_object(line: str) -> dict[str, Any] | None:
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _head(path: str, stream: IO[bytes], encoding: str) -> list[str]:
    try:
        head = io.TextIOWrapper(stream, encoding).read(_HEAD_BYTES)
    except UnicodeError as error:
        raise not_decodable(path, encoding, error) from None
    check_padding(path, head if len(head) < _HEAD_BYTES else f"{head}\n")
    return head.removeprefix("\ufeff").split("\n")


def _rows(head: list[str]) -> Iterator[Layout]:
    for delimiter in ",;\t|":
        lines = (line[:100_000] + "\n" for line in head[:_HEAD_LINES])
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # a quote that stays open, with this delimiter
            for row in reader:
                yield Layout(tuple(cell.strip() for cell in row), {}, reader.line_num, delimiter)


def _json_header(path: str, head: list[str]) -> Iterator[Layout]:
    names: dict[str, str] = {}
    for line in head:
        names |= {key(name): name for name in json_object(line) or ()}
    if not names and "".join(head).strip():
        raise ThemecastError(f"{path} is not JSON Lines. Export it with one object on each line.")
    yield Layout(tuple(names.values()), {})


def _sheet_headers(
    path: str, stream: IO[bytes], exactly: str | None, sheet: str | None
) -> Iterator[Layout]:
    with opened(path, stream) as book:
        names = [name for name in sheet_names(book) if not sheet or key(name) == key(sheet)]
        if not names:
            raise ThemecastError(
                f"{path} has no sheet {sheet!r}. Set `sheet` to one of {book.sheet_names}."
            )
        for name in [exactly] if exactly else names:
            for line, row in enumerate(sheet_rows(book, name, _HEAD_LINES), 1):
                yield Layout(tuple(cell.strip() for cell in row), {}, line, "\t", name)
