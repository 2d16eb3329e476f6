"""How one export is read. A survey of the whole export settles what its head cannot."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO

import pyarrow as pa

from themecast.config.sources import Source, field_order
from themecast.errors import ThemecastError
from themecast.ingest import records
from themecast.ingest.fields import Field, as_mapped
from themecast.ingest.files import Export, open_file
from themecast.ingest.layout import Layout, find_layout, not_decodable, parquet_dataset
from themecast.ingest.records import Records

Block = tuple[str, int]
"""The part of an export that one task reads: a path and a first byte."""


@dataclass(frozen=True)
class Reading:
    """How cells that can be read in two ways are read."""

    order: str = "dmy"
    decimal: str = "."
    long_ids: str = "cards"
    """Whether ids with a valid Luhn digit are "cards" or just "ids"."""


@dataclass(frozen=True)
class Plan:
    export: Export
    layout: Layout
    fields: tuple[Field, ...]
    source: Source
    timezone: str
    reading: Reading = Reading()
    has_long_ids: bool = False
    """Earlier exports had ids as long as card numbers that were none."""
    in_one_block: bool = False
    """Set where a cell's line break fell on the edge between two blocks."""
    lines_before: dict[Block, int] = field(default_factory=dict)

    def place(self, line: int) -> str:
        unit = "line" if self.export.format in ("csv", "jsonl") else "row"
        return f"{self.export.name}, {unit} {line:,}"

    def split_lines(self, chunks: Iterable[pa.Array], from_top: bool) -> Iterator[Records]:
        if self.export.format == "jsonl":
            return records.from_json_lines(chunks, self.layout)
        return records.from_csv_lines(chunks, self.layout, self.layout.header_line * from_top)

    def split_stream(self, stream: IO[bytes]) -> Iterator[Records]:
        if self.export.format == "excel":
            return records.from_sheet(stream, self.layout)
        return self.split_lines(records.stream_lines(stream, self.source.encoding), from_top=True)

    def read_here(self) -> Iterator[Records]:
        """The export's rows, read by this process."""
        if self.export.format == "parquet":
            names = [self.layout.header[at] for at in self.layout.positions.values()]
            batches = parquet_dataset(self.export).to_batches(columns=list(dict.fromkeys(names)))
            ours = list(self.layout.positions)
            yield from records.from_batches(b.select(names).rename_columns(ours) for b in batches)
            return
        for path in self.export.paths:
            with open_file(path) as stream:
                try:
                    yield from self.split_stream(stream)
                except UnicodeError:
                    raise ThemecastError(f"{path} {not_decodable(self.source.encoding)}.") from None


def stated_reading(source: Source) -> dict[str, str]:
    """The parts of a Reading that the settings fix."""
    stated = {
        "order": field_order(source.date_format or ""),
        "decimal": source.decimal,
        "long_ids": "ids" if source.ids_are_tokens else None,
    }
    return {name: value for name, value in stated.items() if value}


def plan_for(
    export: Export,
    source: Source,
    fields: Sequence[Field],
    timezone: str = "UTC",
    layout: Layout | None = None,
) -> Plan:
    """A first plan, from a file's head or a table's layout."""
    mapped = as_mapped(fields, source)
    layout = layout or find_layout(export, source, mapped)
    return Plan(export, layout, mapped, source, timezone, Reading(**stated_reading(source)))
