"""What a page is built from. Every text here is plain; the template escapes it."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from themecast.causal.intervals import Interval

_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")
"""A spreadsheet may also start a cell at a semicolon, a tab or a line break."""


class Chart(NamedTuple):
    """The legend and the caption are HTML, which wraps on a phone where Plotly's would not."""

    figure: dict[str, Any]
    """Plotly's `data` and `layout`."""
    legend: Sequence[tuple[str, str]]
    """Names and their colours."""
    caption: str
    """Of the horizontal axis."""


class Figure(NamedTuple):
    """A headline figure."""

    title: str
    value: str
    note: str


class GridCell(NamedTuple):
    text: str
    range: str = ""


@dataclass(frozen=True)
class Grid:
    """A table. `columns` has each title's format, which is empty for text.

    A column of `Interval`s shows each range under its figure.
    """

    name: str
    columns: dict[str, str]
    rows: Sequence[Sequence[Any]]
    folded: bool = False
    """Shown on request, because a chart says the same."""

    def cells(self) -> list[list[GridCell]]:
        return [list(map(_cell, row, self.columns.values())) for row in self.rows]

    def to_csv(self) -> bytes:
        """Unrounded, and with an apostrophe before any text that would start a formula."""
        titles: list[Sequence[Any]] = [
            [title, f"{title}, low", f"{title}, high"] if isinstance(cell, Interval) else [title]
            for title, cell in zip_longest(self.columns, self.rows[0] if self.rows else ())
        ]
        rows: list[list[Sequence[Any]]] = [
            [cell if isinstance(cell, Interval) else [cell] for cell in row] for row in self.rows
        ]
        out = io.StringIO()
        csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(
            [_FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in chain(*row)]
            for row in (titles, *rows)
        )
        return out.getvalue().encode("utf-8-sig", "replace")


def _cell(value: Any, form: str) -> GridCell:
    if not isinstance(value, Interval):
        return GridCell("–" if value is None else format(value, form))
    expected, low, high = (format(number, form) for number in value)
    return GridCell(expected, f"{low} to {high}" if low != high else "")


@dataclass(frozen=True)
class View:
    """A finding in words, and what shows it."""

    text: str = ""
    charts: Sequence[Chart] = ()
    grid: Grid | None = None


class Control(NamedTuple):
    label: str
    options: Sequence[str]
    start: int = 0
    is_slider: bool = False


@dataclass(frozen=True)
class Panel:
    """A card. It has a view for each combination of its controls' options, the last fastest."""

    title: str
    views: Sequence[View]
    how_to_read: str = ""
    controls: Sequence[Control] = ()
    is_wide: bool = False
    badge: str = ""

    @classmethod
    def empty(cls, title: str, why: str, is_wide: bool = False) -> "Panel":
        return cls(title, [], why, is_wide=is_wide)


@dataclass(frozen=True)
class PageSection:
    anchor: str
    title: str
    intro: str
    panels: Sequence[Panel]


def day_text(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def titled(title: str, unit: str | None) -> str:
    """Of a column or an axis of amounts."""
    return f"{title} ({unit})" if unit else title


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
