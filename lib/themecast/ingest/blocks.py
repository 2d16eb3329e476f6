"""Cuts files into blocks that can be read apart, and reads them. No Spark."""

import io
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from themecast.errors import ThemecastError
from themecast.ingest import records
from themecast.ingest.csv_lines import from_csv_lines
from themecast.ingest.files import is_gzipped, open_file
from themecast.ingest.heads import check_padding, is_wide, not_decodable
from themecast.ingest.parquet import column_names, read_row_group, row_groups
from themecast.ingest.plan import Block, ReadPlan
from themecast.ingest.records import Records
from themecast.ingest.workbooks import opened, sheet_rows

MAX_LINE = 10_000_000
"""Characters. Without it, a small gzipped file could fill the memory with one line."""


def blocks_of(plan: ReadPlan) -> list[Block]:
    """In order: a Parquet file's row groups, a plain text file's stretches, or a whole file."""
    export = plan.export
    if export.format == "parquet":
        return [(path, group) for path in export.paths for group in range(row_groups(path))]
    return [
        (path, start)
        for path, size in zip(export.paths, export.sizes, strict=True)
        for start in (range(0, size, plan.block_bytes) if _can_cut(plan, path) else [0])
    ]


def read_block(plan: ReadPlan, block: Block) -> Iterator[Records]:
    path, start = block
    if plan.export.format == "parquet":
        if path != plan.export.paths[0] and not start:
            _check_same_columns(path, plan)
        yield from records.from_batches(read_row_group(path, start, plan.layout.columns))
        return
    if plan.source.STRICT and block == (plan.export.paths[0], 0) and plan.layout.above:
        yield records.from_rows_above(plan.layout)
    with open_file(path) as stream:
        if plan.export.format == "excel":
            with opened(path, stream) as book:
                yield from records.from_sheet(sheet_rows(book, plan.layout.sheet), plan.layout)
            return
        lines = _lines(path, _bytes_of(stream, plan, block), plan)
        if plan.export.format == "jsonl":
            yield from records.from_json_lines(lines, plan.layout)
        else:
            yield from from_csv_lines(lines, plan.layout, has_header=not start)


def read_all(plan: ReadPlan) -> Iterator[Records]:
    """An export's rows, read by this process. Lines count from 1 in each block."""
    for block in blocks_of(plan):
        yield from read_block(plan, block)


def _check_same_columns(path: str, plan: ReadPlan) -> None:
    if differing := set(column_names(path)) ^ set(plan.layout.header):
        raise ThemecastError(
            f"{path} and the first part of {plan.export.name} differ in the column "
            f"{min(differing)!r}. Export all parts again."
        )


def _can_cut(plan: ReadPlan, path: str) -> bool:
    is_text = plan.export.format in ("csv", "jsonl") and not is_wide(plan.source.encoding)
    return is_text and not plan.in_one_block and not is_gzipped(path)


def _bytes_of(stream: IO[bytes], plan: ReadPlan, block: Block) -> IO[bytes]:
    """The lines that start within a block, as far as the file went when it was listed.

    A file that is still being written thus reads the same in every pass.
    """
    path, start = block
    size = plan.export.sizes[plan.export.paths.index(path)]
    if not _can_cut(plan, path):
        return stream if is_gzipped(path) else io.BufferedReader(_FirstBytes(stream, size))
    if start:
        stream.seek(start - 1)
        stream.readline()
    first = stream.tell()
    content = stream.read(max(start + plan.block_bytes - first, 0))
    content += stream.readline() if content[-1:] not in b"\n" else b""
    return io.BytesIO(content[: max(size - first, 0)])


class _FirstBytes(io.RawIOBase):
    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._left = stream, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._stream.read(min(len(buffer), self._left))
        buffer[: len(content)] = content
        self._left -= len(content)
        return len(content)


def _lines(path: str, stream: IO[bytes], plan: ReadPlan) -> Iterator[pa.Array]:
    """Whole lines, about a block's worth at a time."""
    text = io.TextIOWrapper(stream, plan.source.encoding)
    try:
        while chunk := text.read(2 * plan.block_bytes) + text.readline(MAX_LINE + 1):
            check_padding(path, chunk)
            lines = pc.split_pattern(pa.array([chunk.removeprefix("\ufeff")]), "\n").values
            if len(chunk) > MAX_LINE and pc.max(pc.utf8_length(lines)).as_py() > MAX_LINE:
                raise ThemecastError(
                    f"{path} has a line of over {MAX_LINE:,} characters, the limit. Export it "
                    "with one row on each line."
                )
            yield lines[:-1] if chunk.endswith("\n") else lines
    except UnicodeError as error:
        raise not_decodable(path, plan.source.encoding, error) from None
