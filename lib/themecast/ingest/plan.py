"""How one export is read. A profile of the whole export settles what its head cannot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from themecast.config.date_formats import NUMBERS, field_order
from themecast.config.sources import Source
from themecast.ingest.fields import Field, as_mapped
from themecast.ingest.files import Export
from themecast.ingest.forgotten import Forgotten
from themecast.ingest.layout import Layout, find_layout, table_layout

Block = tuple[str, int]
"""The part of an export that one task reads: a path, and a first byte or a row group."""


@dataclass(frozen=True)
class Reading:
    """How cells that can be read in two ways are read."""

    order: str = "dmy"
    decimal: str = "."
    long_ids: str = "cards"
    """Whether ids with a valid Luhn digit are "cards" or just "ids"."""
    numbers: str = "dates"
    """Whether a day number that could be a date without separators, as 41525, is "doubtful"."""
    clock: str = "hhmm"
    """In a column of times, 930 is 00:09:30 under "hhmmss", and 0.25 is 06:00 under "share"."""


@dataclass(frozen=True)
class ReadPlan:
    export: Export
    layout: Layout
    fields: tuple[Field, ...]
    source: Source
    timezone: str
    """The workspace's. The source may have its own."""
    reading: Reading = Reading()
    has_long_ids: bool = False
    """Earlier exports had ids as long as card numbers that were none."""
    forgotten: Forgotten = field(default_factory=Forgotten)
    """Customers whose rows are skipped."""
    block_bytes: int = 8 << 20
    in_one_block: bool = False
    """Set where a cell's line break fell on the edge between two blocks."""
    lines_before: dict[Block, int] = field(default_factory=dict)
    now: datetime = field(default_factory=partial(datetime.now, UTC), compare=False)
    """Fixed, so that every pass takes the same rows to be in the future."""

    def place(self, line: int) -> str:
        unit = "line" if self.export.format in ("csv", "jsonl") else "row"
        return f"{self.export.name}, {unit} {line:,}"


def stated_reading(source: Source, export: Export) -> dict[str, str]:
    """The parts of a Reading that the settings fix, or that a table's earlier rows showed."""
    table = export.table
    shown = table.state.reading if table and table.state and table.extent != "whole" else {}
    stated = {
        "order": field_order(source.date_format or ""),
        "decimal": source.decimal,
        "numbers": "dates" if (source.date_format or "").lower() in NUMBERS else None,
        "long_ids": "ids" if source.ids_are_tokens else None,
    }
    return {**shown, **{name: value for name, value in stated.items() if value}}


def plan_for(
    export: Export,
    source: Source,
    fields: Sequence[Field],
    timezone: str = "UTC",
    layout: Layout | None = None,
) -> ReadPlan:
    """A first plan, from a file's head or a table's layout."""
    mapped = as_mapped(fields, source)
    if export.table:
        layout = table_layout(export.name, export.table.columns, mapped)
    layout = layout or find_layout(export, source, mapped)
    return ReadPlan(
        export, layout, mapped, source, timezone, Reading(**stated_reading(source, export))
    )
