"""Reads a Parquet file, with the columns that its folders name, as in `month=2024-01`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from themecast.ingest.damage import damaged
from themecast.ingest.files import bare, open_file

_BATCH_ROWS = 200_000


def column_names(path: str) -> list[str]:
    with _opened(path) as file:
        return list(dict.fromkeys([*file.schema_arrow.names, *_partitions(path)]))


def row_groups(path: str) -> int:
    with _opened(path) as file:
        return file.num_row_groups


def read_row_group(path: str, group: int, names: Mapping[str, str]) -> Iterator[pa.RecordBatch]:
    """The columns that are the values of `names`, under its keys."""
    with _opened(path) as file:
        stored = sorted(set(names.values()) & set(file.schema_arrow.names))
        # Spark's older form of an instant, which Arrow takes for a local time.
        instants = {column.name for column in file.schema if column.physical_type == "INT96"}
        for batch in file.iter_batches(_BATCH_ROWS, [group], stored, use_threads=False):
            columns = {name: pa.repeat(v, len(batch)) for name, v in _partitions(path).items()}
            columns |= {name: batch[name] for name in stored}
            for name in instants.intersection(stored):
                columns[name] = batch[name].cast(pa.timestamp("us", "UTC"))
            yield pa.record_batch({ours: columns[theirs] for ours, theirs in names.items()})


def _partitions(path: str) -> dict[str, str]:
    return {
        unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
        for name, value in re.findall(r"/([^/=]+)=([^/]*)(?=/)", bare(path))
    }


@contextmanager
def _opened(path: str) -> Iterator[ParquetFile]:
    with open_file(path) as stream:
        try:
            yield ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False)
        except (pa.ArrowInvalid, OSError):
            raise damaged(path, "is damaged or is not Parquet") from None
