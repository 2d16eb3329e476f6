"""A day's Parquet files, which lack `as_of`. One that holds a bucket of customers is named so."""

from __future__ import annotations

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from datetime import date
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from themecast.runtime.files import StoragePath

_ROW_GROUP_BYTES = 16 << 20
_BUCKET_NAME = re.compile(r"bucket-(\d+)-of-(\d+)-\w+\.parquet$")


class DayFile(NamedTuple):
    path: StoragePath
    rows: int
    size: int


def day_folder(folder: StoragePath, as_of: date) -> StoragePath:
    return folder / f"as_of={as_of.isoformat()}"


def new_file(folder: StoragePath, bucket: tuple[int, int] | None = None) -> StoragePath:
    """A name that no other attempt of a task has. `bucket` is its number, and their count."""
    kind = "bucket-{}-of-{}".format(*bucket) if bucket else "part"
    return folder / f"{kind}-{uuid4().hex}.parquet"


def bucket_in(name: str) -> tuple[int, int] | None:
    """The bucket that a file's name gives, and how many there are."""
    found = _BUCKET_NAME.search(name)
    return (int(found[1]), int(found[2])) if found else None


def by_bucket(files: Sequence[StoragePath], buckets: int) -> dict[int, StoragePath] | None:
    """The file of each bucket; None if the day was split otherwise, or compacted since."""
    named = {b[0]: file for file in files if (b := bucket_in(file.name)) and b[1] == buckets}
    return named if len(named) == len(files) else None


def moved_into(folder: StoragePath, files: Sequence[StoragePath]) -> list[DayFile]:
    """Move those files that are elsewhere, and measure them all."""

    def move(file: StoragePath) -> DayFile:
        if file.parent != folder:
            file, source = new_file(folder, bucket_in(file.name)), file
            source.move_to(file)
        with file.open() as stream:
            return DayFile(file, pq.read_metadata(stream).num_rows, stream.size())

    with ThreadPoolExecutor(16) as pool:  # each is several requests to an object store
        return list(pool.map(move, files))


class FileWriter(AbstractContextManager["FileWriter"]):
    """Writes one Parquet file in the given columns; none if it gets no rows."""

    def __init__(self, schema: pa.Schema, path: StoragePath) -> None:
        self.path, self.rows = path, 0
        self._schema = schema
        self._held: list[pa.Table] = []
        self._stack = ExitStack()
        self._writer: pq.ParquetWriter | None = None

    def write(self, rows: pa.RecordBatch | pa.Table) -> None:
        self._held.append(pa.table(rows.select(self._schema.names).cast(self._schema)))
        self.rows += len(rows)
        if sum(held.nbytes for held in self._held) > _ROW_GROUP_BYTES:
            self._flush()

    def __exit__(self, *error: Any) -> None:
        if error[0]:
            self._stack.__exit__(*error)
            return
        with self._stack:
            self._flush()

    def _flush(self) -> None:
        if any(map(len, self._held)):
            self._writer = self._writer or self._open()
            self._writer.write_table(pa.concat_tables(self._held))
        self._held = []

    def _open(self) -> pq.ParquetWriter:
        repeating = [
            f"{field.name}.list.element" if pa.types.is_list(field.type) else field.name
            for field in self._schema
            if getattr(field.type, "value_type", field.type) in (pa.string(), pa.int32())
            and field.name not in ("customer_id", "message_id")
        ]
        writer = pq.ParquetWriter(
            self._stack.enter_context(self.path.writing()),
            self._schema,
            # Packed columns are read back every night, and LZ4 unpacks three times as fast.
            compression="lz4" if pa.binary() in self._schema.types else "snappy",
            use_dictionary=repeating,
            write_statistics=["customer_id"],
        )
        return self._stack.enter_context(writer)
