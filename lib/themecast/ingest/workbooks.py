"""Reads a workbook's cells as text, and refuses one that a task could not hold."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from themecast.errors import ThemecastError
from themecast.ingest.damage import DamagedFileError
from themecast.ingest.text import number_text

MAX_WORKBOOK_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_SHEET_CELLS = 50_000_000
"""From A1 to the last row and column that hold a value: the reader keeps the blanks too."""

_FIX = "Export it as CSV or Parquet."
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^>]*(?<!/)>""")
_UNCOMPUTED = re.compile(
    rb"""<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>"""
)
_CHUNK = 1 << 22


@contextmanager
def opened(name: str, stream: IO[bytes]) -> Iterator[CalamineWorkbook]:
    try:
        yield CalamineWorkbook.from_filelike(stream)
    except CalamineError:
        raise _damaged(name) from None


def filled_sheets(name: str, size: int, stream: IO[bytes]) -> list[str]:
    """The sheets, hidden ones too, that hold any value."""
    check_workbook(name, size, stream)
    _refuse_uncomputed(name, stream)
    with opened(name, stream) as book:
        return [
            sheet
            for sheet in sheet_names(book)
            if any("".join(row).strip() for row in sheet_rows(book, sheet))
        ]


def sheet_names(book: CalamineWorkbook) -> list[str]:
    """The sheets that have cells, unlike a chart's."""
    return [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]


def sheet_rows(book: CalamineWorkbook, sheet: str, rows: int | None = None) -> Iterator[list[str]]:
    """A sheet's rows from its first, with numbers and dates as text that reads one way only."""
    cells = book.get_sheet_by_name(sheet, load_merged_cells=False)
    for row in cells.to_python(skip_empty_area=False, nrows=rows, preserve_errors=True):
        yield [cell_text(cell) for cell in row]


def cell_text(cell: Any) -> str:
    """The text for a value from a workbook or from JSON."""
    if isinstance(cell, CellError):  # a broken formula must not pass for a blank
        return "#N/A"
    if isinstance(cell, float):
        return number_text(cell) or ""
    if isinstance(cell, date | datetime):
        return cell.isoformat()
    return "" if cell is None else str(cell)


def check_workbook(name: str, size: int, stream: IO[bytes]) -> None:
    """Raise if it is too large on disk, unpacked or in any sheet. The stream is left rewound."""
    if size > MAX_WORKBOOK_BYTES:
        raise ThemecastError(
            f"{name} is over {MAX_WORKBOOK_BYTES // 10**6} MB, the limit for a workbook. {_FIX}"
        )
    if zipfile.is_zipfile(stream):
        try:
            with zipfile.ZipFile(stream) as archive:
                _check_archive(name, archive)
        except (zipfile.BadZipFile, zlib.error, RuntimeError):
            raise _damaged(name) from None
    stream.seek(0)


def _refuse_uncomputed(name: str, stream: IO[bytes]) -> None:
    """A program may save a formula such as ="0701" without its result, which reads as a blank."""
    if zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            for part in (n for n in archive.namelist() if n.startswith("xl/worksheets/")):
                with archive.open(part) as content:
                    found = next(filter(None, map(_UNCOMPUTED.search, _stretches(content))), None)
                if found:
                    raise ThemecastError(
                        f"{name} has a formula without its result, in cell {found[1].decode()}. "
                        "Open and save it in a spreadsheet program, or export it as CSV."
                    )
    stream.seek(0)


def _stretches(content: IO[bytes]) -> Iterator[bytes]:
    """A sheet's XML in pieces that overlap, so that no cell is only seen cut."""
    rest = b""
    while chunk := content.read(_CHUNK):
        yield rest + chunk
        rest = chunk[-10_000:]


def _damaged(name: str) -> DamagedFileError:
    return DamagedFileError(
        f"{name} is damaged, has a password or is no workbook. Save it again as xlsx or CSV."
    )


def _check_archive(name: str, archive: zipfile.ZipFile) -> None:
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise ThemecastError(
            f"{name} unpacks to over {MAX_UNPACKED_BYTES // 10**6:,} MB, the limit for a "
            f"workbook. {_FIX}"
        )
    for part in archive.infolist():
        # Reading a part to its end also fails if it is longer than the archive says.
        with archive.open(part) as content:
            for column, row in _extents(content):
                if row * _number(column) > MAX_SHEET_CELLS:
                    raise ThemecastError(
                        f"{name} has a sheet that reaches column {column} and row {row:,}, and "
                        f"the limit is {MAX_SHEET_CELLS:,} cells, blank ones included. Delete "
                        "any stray cells far from the table, or export it as CSV."
                    )


def _extents(content: IO[bytes]) -> Iterator[tuple[str, int]]:
    """The last column and row with a value so far, after each stretch of a sheet's XML."""
    column, row = b"A", 1
    for stretch in _stretches(content):
        if cells := _FILLED_CELL.findall(stretch):
            columns, rows = map(set, zip(*cells, strict=True))
            column = max([column, *columns], key=lambda letters: (len(letters), letters))
            row = max([row, *map(int, rows)])
            yield column.decode(), row


def _number(column: str) -> int:
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(column)))
