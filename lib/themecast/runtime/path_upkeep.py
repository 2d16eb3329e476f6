"""The upkeep of tables at a path: by delta-rs, and down to the log's own files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date
from time import time
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from themecast.runtime.bucket_files import FileWriter, bucket_in, moved_into, new_file
from themecast.runtime.conditions import Where, in_sql
from themecast.runtime.files import StoragePath
from themecast.runtime.path_store import PathStore, added
from themecast.runtime.upkeep import Upkeep
from themecast.tables import Table

if TYPE_CHECKING:
    from deltalake import DeltaTable
    from deltalake.transaction import AddAction, RemoveAction

_FILE_BYTES = 32 << 20
"""Small enough that a night, which reads recent rows, still skips most of a table's files."""
_NO_VIEWS = {"datafusion.execution.parquet.schema_force_view_types": False}
"""PyArrow cannot filter on text in a file that names Arrow's view types."""


class PathUpkeep(Upkeep):
    """Leaves bucket files as bucket files, so that tasks can still read them directly."""

    clears_log = True

    def __init__(self, store: PathStore) -> None:
        self._store = store

    def days(self, table: Table) -> list[date]:
        if "as_of" in table.partition_by:
            found = self._store.open(table).partitions()
            return sorted(date.fromisoformat(partition["as_of"]) for partition in found)
        return sorted(self._store.collect(table, ["as_of"], {})["as_of"].unique().to_pylist())

    def delete(self, table: Table, where: Where | str) -> None:
        """By replacing the rows with none, since delta-rs's own `delete` always writes views."""
        from deltalake import write_deltalake

        delta = self._store.open(table)
        with self._store.committing(table) as fenced:
            none = pa.schema(delta.schema()).empty_table()
            write_deltalake(delta, none, mode="overwrite", predicate=in_sql(where), **fenced)

    def may_name(self, table: Table, customers: Sequence[str]) -> bool:
        """The log escapes odd characters and cuts long texts, so a plain piece of an id will do."""
        pieces = (max(re.split(r"[^0-9A-Za-z]", name[:32]), key=len) for name in customers)
        in_log, ids = re.compile("|".join(pieces)), pa.array(customers, pa.string())

        def names(path: StoragePath) -> bool:
            if _is_checksum(path):
                return False
            if path.parent.name == "_delta_log":
                rows = path.name.endswith(".parquet") and path.read_table().to_pylist()
                return bool(in_log.search(str(rows or path.read_bytes())))
            columns = path.read_table(table.customer_columns).columns
            return any(pc.any(pc.is_in(column, ids)).as_py() for column in columns)

        try:
            return any(map(names, self._store.folder_for(table).files(recursive=True)))
        except pa.ArrowException:  # a torn file
            return True

    def erase(self, table: Table, customers: Sequence[str]) -> int:
        """The ids reach the log, which `purge` then clears."""
        before = self._store.open(table).count()
        self._erase_from_buckets(table, pa.array(customers, pa.string()))
        ids = ", ".join("'{}'".format(customer.replace("'", "''")) for customer in customers)
        self.delete(table, " OR ".join(f"{name} IN ({ids})" for name in table.customer_columns))
        return before - self._store.open(table).count()

    def tidy(self, table: Table) -> int:
        delta, merged = self._store.open(table), 0
        with self._store.committing(table):
            if not any(map(bucket_in, delta.file_uris())):
                done = delta.optimize.compact(target_size=_FILE_BYTES, session_config=_NO_VIEWS)
                merged = done["numFilesRemoved"]
            delta.vacuum(dry_run=False, full=True)
        self._checkpoint(table).cleanup_metadata()
        self._remove_leftovers(table)
        return merged

    def purge(self, table: Table) -> None:
        """The log goes too: its statistics and conditions quote values."""
        with self._keeping_no_old_file(table):  # so that the checkpoint lists no removed file
            delta = self._checkpoint(table)
            first = f"{delta.version():020d}"
        root = self._store.folder_for(table)
        needed, log = {root / name for name in self._file_names(table)}, root / "_delta_log"
        needed |= {p for p in log.files() if p.name[0].isdigit() and p.name >= first}
        # The oldest commit goes first, so the log stays whole.
        for path in root.files(recursive=True):
            if path not in needed and path != log / "_last_checkpoint":
                path.remove()
        self._remove_leftovers(table)

    def _erase_from_buckets(self, table: Table, ids: pa.Array) -> None:
        """In one commit, swap the bucket files that name them for copies that do not."""
        from deltalake.transaction import RemoveAction

        def is_theirs(rows: pa.Table | pa.RecordBatch) -> np.ndarray:
            return np.any([pc.is_in(rows[name], ids) for name in table.customer_columns], axis=0)

        actions: list[AddAction | RemoveAction] = []
        for name in filter(bucket_in, self._file_names(table)):
            path = self._store.folder_for(table) / name
            if not is_theirs(path.read_table(table.customer_columns)).any():
                continue
            file, day = pq.ParquetFile(path.open()), path.parent.name.partition("=")[2]
            with FileWriter(file.schema_arrow, new_file(path.parent, bucket_in(name))) as copy:
                for batch in file.iter_batches(10_000):
                    copy.write(batch.filter(~is_theirs(batch)))
            for kept in moved_into(path.parent, [copy.path] if copy.rows else []):
                actions.append(added(date.fromisoformat(day), kept))
            now = int(time() * 1000)
            actions.append(RemoveAction(name, True, now, path.info().size, {"as_of": day}))
        if actions:
            self._store.commit(table, actions)

    def _file_names(self, table: Table) -> list[str]:
        paths = pa.table(self._store.open(table).get_add_actions())["path"]
        return [unquote(path) for path in paths.to_pylist()]

    def _checkpoint(self, table: Table) -> DeltaTable:
        delta = self._store.open(table)
        # Hadoop's checksum would be stale, and Spark would wait for seconds before it gave up.
        (self._store.folder_for(table) / "_delta_log/._last_checkpoint.crc").remove()
        delta.create_checkpoint()
        return delta

    def _remove_leftovers(self, table: Table) -> None:
        """Empty folders, and the checksums that Spark put beside files that are gone."""
        found = self._store.folder_for(table).listing(recursive=True)
        gone = {p for p in found if _is_checksum(p) and p.parent / p.name[1:-4] not in found}
        used = {path.parent for path in found.keys() - gone}
        gone |= {p for p in found.keys() - used if not found[p].is_file and "=" in p.name}
        for path in gone:
            path.remove()

    def _properties(self, table: Table) -> dict[str, str]:
        return self._store.open(table).metadata().configuration

    def _set_property(self, table: Table, key: str, value: str) -> None:
        delta = self._store.open(table)
        with self._store.committing(table):
            delta.alter.set_table_properties({key: value})


def _is_checksum(path: StoragePath) -> bool:
    return path.name.startswith(".") and path.name.endswith(".crc")
