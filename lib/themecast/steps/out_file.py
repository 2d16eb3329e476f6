"""Writes a result that may be of any size as one local file: CSV by its name, or else Parquet."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from themecast.config.base import is_uri
from themecast.errors import ThemecastError
from themecast.runtime.files import StoragePath

_DELIMITERS = {".csv": ",", ".csv.gz": ",", ".tsv": "\t", ".tsv.gz": "\t"}
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip")


def check_out(out: str | Path) -> None:
    """Refuse a place that cannot be written, before any work is done."""
    if is_uri(str(out)) or Path(out).is_dir():
        raise ThemecastError(f"--out must name a local file, and {out} is none. Add a file name.")
    if (suffix := Path(out).suffix.lower()) in _NOT_WRITTEN:
        raise ThemecastError(
            f"--out is {out}, but themecast writes no {suffix} files. End it in .csv or .parquet, "
            "or in .html for a page."
        )
    try:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=Path(out).parent).close()
    except OSError as error:
        fault = f"Cannot write {out}: {error.strerror}. Choose another --out."
        raise ThemecastError(fault) from None


def gather(parts: Iterable[StoragePath | Path], schema: pa.Schema, out: Path) -> int:
    """Stream Parquet files into one file, as `write_rows` does."""
    files = (pq.ParquetFile(part.open()) for part in sorted(map(StoragePath.of, parts)))
    return write_rows((b for file in files for b in file.iter_batches(250_000)), schema, out)


def write_rows(batches: Iterable[pa.RecordBatch], schema: pa.Schema, out: Path) -> int:
    """Write a file that appears whole or not at all. Returns its rows."""
    name, rows = out.name.lower(), 0
    delimiter = next((mark for end, mark in _DELIMITERS.items() if name.endswith(end)), None)
    with TemporaryDirectory(dir=out.parent) as folder:
        draft = Path(folder) / name
        with (
            pa.output_stream(str(draft.absolute()), "detect" if delimiter else None) as stream,
            _csv_writer(stream, schema, delimiter)
            if delimiter
            else pq.ParquetWriter(stream, schema) as writer,
        ):
            for batch in batches:
                table = pa.Table.from_batches([batch.cast(schema)])
                writer.write_table(_for_csv(table) if delimiter else table)
                rows += len(batch)
        draft.replace(out)
    return rows


def as_text_cells(cells: pa.Array) -> pa.Array:
    """With ' before each cell that a spreadsheet would run as a formula. -1 and +2.5 stay."""
    if not pc.any(starts := pc.match_substring_regex(cells, r"^\s*[=+@-]|^[\t\r]")).as_py():
        return cells
    is_number = pc.match_substring_regex(cells, r"^[+-](\d+([.,]\d+)*([eE][+-]?\d+)?)?$")
    guarded = pc.utf8_replace_slice(cells, 0, 0, "'")
    return pc.if_else(pc.and_not(starts, is_number), guarded, cells)


def _csv_writer(stream: pa.NativeFile, schema: pa.Schema, delimiter: str) -> pyarrow.csv.CSVWriter:
    options = pyarrow.csv.WriteOptions(delimiter=delimiter)
    return pyarrow.csv.CSVWriter(
        stream, _for_csv(schema.empty_table()).schema, write_options=options
    )


def _for_csv(table: pa.Table) -> pa.Table:
    """A struct becomes a column per field, and a list or a map becomes JSON."""
    table = table.flatten()
    names = as_text_cells(pa.array(table.column_names, pa.string())).to_pylist()
    return pa.Table.from_arrays([_cells(column) for column in table.columns], names)


def _cells(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        return pa.array(_as_json(column), pa.string())
    if column.type in (pa.binary(), pa.large_binary()):
        return pa.array([value and value.hex() for value in column.to_pylist()], pa.string())
    return as_text_cells(column) if column.type in (pa.string(), pa.large_string()) else column


def _as_json(column: pa.ChunkedArray) -> Iterator[str | None]:
    for value in column.to_pylist():
        plain = dict(value) if value is not None and pa.types.is_map(column.type) else value
        yield None if value is None else json.dumps(plain, ensure_ascii=False, default=str)
