"""The Parquet files of a local Delta table that hold one bucket of customers each."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from themecast.workspace.tables import Table

_ROW_GROUP_BYTES = 16 << 20


def bucket_files(root: str, as_of: date, buckets: int) -> dict[int, str] | None:
    """A day's file for each bucket; None if it was split otherwise, or compacted since."""
    from deltalake import DeltaTable

    paths = DeltaTable(root).file_uris(file_pruning_predicate=[("as_of", "=", as_of)])
    found = [re.search(rf"bucket-(\d+)-of-{buckets}-\w+\.parquet$", path) for path in paths]
    named = {int(name[1]): str(Path(root, _folder(as_of), name[0])) for name in found if name}
    return named if len(named) == len(paths) else None


def read_file(path: str, columns: Sequence[str]) -> pa.Table:
    file = pq.ParquetFile(path, memory_map=True)
    groups = range(file.num_row_groups)
    return pa.concat_tables(file.read_row_group(n, columns, use_threads=False) for n in groups)


class BucketWriter:
    """Writes one task's file. Readers do not see it until `commit_day` names it."""

    def __init__(self, table: Table, root: str, as_of: date) -> None:
        self.root, self._as_of = root, as_of
        self._schema = pa.schema(field for field in table.arrow_schema if field.name != "as_of")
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


def commit_day(table: Table, root: str, as_of: date, rows_by_file: Mapping[str, int]) -> None:
    """Make these files the day's rows, in one commit."""
    from deltalake import DeltaTable, write_deltalake
    from deltalake.transaction import AddAction

    stored = pa.schema(DeltaTable(root).schema()) if DeltaTable.is_deltatable(root) else None
    if stored is None or pa.unify_schemas([stored, table.arrow_schema]) != stored:
        write_deltalake(
            root,
            table.rows([]),
            mode="append",
            partition_by="as_of",
            description=table.comment,
            schema_mode="merge",
        )
    actions = []
    for name, rows in rows_by_file.items():
        file, stats = Path(root, name).stat(), json.dumps({"numRecords": rows})
        day = {"as_of": as_of.isoformat()}
        actions.append(AddAction(name, file.st_size, day, int(file.st_mtime * 1000), True, stats))
    delta = DeltaTable(root)
    delta.create_write_transaction(
        [*actions], "overwrite", delta.schema(), "as_of", [("as_of", "=", as_of.isoformat())]
    )


def _folder(as_of: date) -> str:
    return f"as_of={as_of.isoformat()}"
