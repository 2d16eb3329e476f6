"""The Parquet files of a local Delta table that hold one bucket of customers each."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from themecast.tables import Table

if TYPE_CHECKING:
    from deltalake.transaction import AddAction
    from pyarrow.dataset import Dataset

_ROW_GROUP_BYTES = 16 << 20
BUCKET_NAME = re.compile(r"bucket-(\d+)-of-(\d+)-\w+\.parquet$")


def bucket_files(root: str, as_of: date, buckets: int) -> dict[int, str] | None:
    """A day's file for each bucket; None if it was split otherwise, or compacted since."""
    from deltalake import DeltaTable

    paths = DeltaTable(root).file_uris(file_pruning_predicate=[("as_of", "=", as_of)])
    found = [name for name in map(BUCKET_NAME.search, paths) if name and int(name[2]) == buckets]
    named = {int(name[1]): str(Path(root, _folder(as_of), name[0])) for name in found}
    return named if len(named) == len(paths) else None


def dataset_of(root: str, pruning: Sequence[tuple[str, str, Any]] = ()) -> Dataset:
    """A local table's files, as Arrow reads them. With delta-rs's own file system, which calls
    back into Python, a read that is still running ahead aborts the process as it ends."""
    from deltalake import DeltaTable
    from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

    files = SubTreeFileSystem(str(Path(root).absolute()), LocalFileSystem())
    return DeltaTable(root).to_pyarrow_dataset(
        filesystem=files, file_pruning_predicate=list(pruning) or None
    )


def mergeable_schema(table: Table, root: str) -> pa.Schema:
    """The declared columns, with the comments that they were stored with, if they were.

    delta-rs refuses to merge two comments for a column, and a release may reword one.
    """
    from deltalake import DeltaTable

    if not DeltaTable.is_deltatable(root):
        return table.arrow_schema
    stored = {field.name: field.metadata or {} for field in pa.schema(DeltaTable(root).schema())}
    return pa.schema(f.with_metadata(stored.get(f.name, f.metadata)) for f in table.arrow_schema)


def is_bucket_file(path: str) -> bool:
    return bool(BUCKET_NAME.search(path))


def read_file(path: str, columns: Sequence[str]) -> pa.Table:
    file = pq.ParquetFile(path, memory_map=True)
    groups = range(file.num_row_groups)
    return pa.concat_tables(file.read_row_group(n, columns, use_threads=False) for n in groups)


class BucketWriter:
    """Writes one task's file. Readers do not see it until `commit_day` names it."""

    def __init__(self, table: Table | pa.Schema, root: str, as_of: date) -> None:
        self.root, self._as_of = root, as_of
        fields = table.arrow_schema if isinstance(table, Table) else table
        self._schema = pa.schema(field for field in fields if field.name != "as_of")
        self._writer: pq.ParquetWriter | None = None
        self._held: list[pa.RecordBatch] = []
        self._name, self._rows = "", 0

    def write(self, batch: pa.RecordBatch, bucket: int, buckets: int) -> None:
        if not self._writer:
            self._name = (
                f"{_folder(self._as_of)}/bucket-{bucket}-of-{buckets}-{uuid4().hex}.parquet"
            )
            self._writer = self._open(Path(self.root, self._name))
        self._held.append(batch.select(self._schema.names).cast(self._schema))
        self._rows += len(batch)
        if sum(held.nbytes for held in self._held) > _ROW_GROUP_BYTES:
            self._flush(self._writer)

    def close(self) -> tuple[str, int] | None:
        """The file's name and rows, if anything was written."""
        if not self._writer:
            return None
        self._flush(self._writer)
        self._writer.close()
        return self._name, self._rows

    def _open(self, path: Path) -> pq.ParquetWriter:
        path.parent.mkdir(parents=True, exist_ok=True)
        repeating = [
            f"{field.name}.list.element" if pa.types.is_list(field.type) else field.name
            for field in self._schema
            if getattr(field.type, "value_type", field.type) in (pa.string(), pa.int32())
            and field.name != "customer_id"
        ]
        # Packed columns are read back every night, and LZ4 unpacks three times as fast.
        codec = "lz4" if pa.binary() in self._schema.types else "snappy"
        return pq.ParquetWriter(
            path,
            self._schema,
            compression=codec,
            use_dictionary=repeating,
            write_statistics=["customer_id"],
        )

    def _flush(self, writer: pq.ParquetWriter) -> None:
        if self._held:
            writer.write_table(pa.Table.from_batches(self._held))
        self._held = []


def commit_day(
    table: Table, root: str, as_of: date, rows_by_file: Mapping[str, int], *, append: bool = False
) -> None:
    """Make these files the day's rows, or add them to those, in one commit."""
    from deltalake import DeltaTable, write_deltalake

    stored = pa.schema(DeltaTable(root).schema()) if DeltaTable.is_deltatable(root) else None
    if stored is None or pa.unify_schemas([stored, table.arrow_schema]) != stored:
        write_deltalake(
            root,
            mergeable_schema(table, root).empty_table(),
            mode="append",
            partition_by="as_of",
            description=table.comment,
            schema_mode="merge",
        )
    actions = [_added(root, as_of, name, rows) for name, rows in rows_by_file.items()]
    delta = DeltaTable(root)
    if append:
        delta.create_write_transaction([*actions], "append", delta.schema(), "as_of")
    else:
        day = [("as_of", "=", as_of.isoformat())]
        delta.create_write_transaction([*actions], "overwrite", delta.schema(), "as_of", day)


def adopt_day(
    table: Table, root: str, as_of: date, files: Sequence[Path], *, append: bool = False
) -> None:
    """Move these files into the table, and commit them. They lack only `as_of`."""
    declared = {field.name: field.type for field in table.arrow_schema if field.name != "as_of"}
    Path(root, _folder(as_of)).mkdir(parents=True, exist_ok=True)
    rows_by_file = {}
    for file in files:
        footer, name = pq.read_metadata(file), f"{_folder(as_of)}/part-{uuid4().hex}.parquet"
        assert {field.name: field.type for field in footer.schema.to_arrow_schema()} == declared
        shutil.move(file, Path(root, name))
        rows_by_file[name] = footer.num_rows
    commit_day(table, root, as_of, rows_by_file, append=append)


def drop_customers(table: Table, root: str, customers: Sequence[str]) -> int:
    """In one commit, swap the bucket files that name them for copies that do not. Returns rows."""
    from deltalake import DeltaTable
    from deltalake.transaction import RemoveAction

    delta, ids, dropped = DeltaTable(root), pa.array(customers, pa.string()), 0

    def is_theirs(rows: pa.Table | pa.RecordBatch) -> np.ndarray:
        return np.any([pc.is_in(rows[name], ids) for name in table.customer_columns], axis=0)

    actions: list[AddAction | RemoveAction] = []
    for name in filter(is_bucket_file, pa.table(delta.get_add_actions())["path"].to_pylist()):
        path, day = Path(root, name), date.fromisoformat(name.split("/")[0].partition("=")[2])
        if not (theirs := int(is_theirs(read_file(str(path), table.customer_columns)).sum())):
            continue
        file, (bucket, buckets) = pq.ParquetFile(path), map(int, BUCKET_NAME.findall(name)[0])
        writer = BucketWriter(file.schema_arrow, root, day)
        for batch in file.iter_batches(10_000):
            if len(kept := batch.filter(~is_theirs(batch))):
                writer.write(kept, bucket, buckets)
        if copy := writer.close():
            actions.append(_added(root, day, *copy))
        now, size = int(time() * 1000), path.stat().st_size
        actions.append(RemoveAction(name, True, now, size, {"as_of": day.isoformat()}))
        dropped += theirs
    if actions:
        delta.create_write_transaction(actions, "append", delta.schema(), "as_of")
    return dropped


def _added(root: str, as_of: date, name: str, rows: int) -> AddAction:
    from deltalake.transaction import AddAction

    file, stats = Path(root, name).stat(), json.dumps({"numRecords": rows})
    day = {"as_of": as_of.isoformat()}
    return AddAction(name, file.st_size, day, int(file.st_mtime * 1000), True, stats)


def _folder(as_of: date) -> str:
    return f"as_of={as_of.isoformat()}"
