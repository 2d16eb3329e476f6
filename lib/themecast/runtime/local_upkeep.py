"""The upkeep of tables in a local folder: by delta-rs, and down to the log's own files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from themecast.runtime.bucket_files import drop_customers, is_bucket_file
from themecast.runtime.upkeep import Upkeep
from themecast.tables import Table

if TYPE_CHECKING:
    from deltalake import DeltaTable

    from themecast.workspace.workspace import Workspace

_FILE_BYTES = 32 << 20
"""Small enough that a night, which reads recent rows, still skips most of a table's files."""
_NO_VIEWS = {"datafusion.execution.parquet.schema_force_view_types": False}
"""PyArrow cannot filter on text in a file that names Arrow's view types."""


def upkeep_of(workspace: Workspace) -> Upkeep:
    is_local = workspace.folder and not workspace.conf.catalog_schema
    return LocalUpkeep(workspace) if is_local else Upkeep(workspace)


class LocalUpkeep(Upkeep):
    """Leaves bucket files as bucket files, so that tasks can still read them directly."""

    def days(self, table: Table) -> list[date]:
        if "as_of" in table.partition_by:
            return sorted(date.fromisoformat(p["as_of"]) for p in self._open(table).partitions())
        return sorted(self._workspace.collect(table, ["as_of"])["as_of"].unique().to_pylist())

    def delete(self, table: Table, condition: str) -> int:
        """By replacing the rows with none, since delta-rs's own `delete` always writes views."""
        from deltalake import write_deltalake

        delta = self._open(table)
        before, none = delta.count(), pa.schema(delta.schema()).empty_table()
        write_deltalake(delta, none, mode="overwrite", predicate=condition)
        return before - self._open(table).count()

    def may_name(self, table: Table, customers: Sequence[str]) -> bool:
        """The log escapes odd characters and cuts long texts, so a plain piece of an id will do."""
        pieces = (max(re.split(r"[^0-9A-Za-z]", name[:32]), key=len) for name in customers)
        in_log, ids = re.compile("|".join(pieces)), pa.array(customers, pa.string())

        def names(path: Path) -> bool:
            if path.name.startswith(".") and path.suffix == ".crc":  # Hadoop's checksum
                return False
            if path.parent.name == "_delta_log":
                rows = path.suffix == ".parquet" and pq.read_table(path).to_pylist()
                return bool(in_log.search(str(rows or path.read_bytes())))
            columns = pq.ParquetFile(path).read(table.customer_columns).columns
            return any(pc.any(pc.is_in(column, ids)).as_py() for column in columns)

        try:
            return any(map(names, filter(Path.is_file, self._root(table).rglob("*"))))
        except pa.ArrowException:  # a torn file
            return True

    def erase(self, table: Table, customers: Sequence[str]) -> int:
        """The ids reach the log, which `purge` then clears."""
        dropped = drop_customers(table, str(self._root(table)), customers)
        ids = ", ".join("'{}'".format(customer.replace("'", "''")) for customer in customers)
        named = (f"{name} IN ({ids})" for name in table.customer_columns)
        return dropped + self.delete(table, " OR ".join(named))

    def tidy(self, table: Table) -> int:
        delta, merged = self._open(table), 0
        if not any(map(is_bucket_file, delta.file_uris())):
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
        root, first = self._root(table), f"{delta.version():020d}"
        needed = {root / unquote(p) for p in pa.table(delta.get_add_actions())["path"].to_pylist()}
        log = root / "_delta_log"
        needed |= {log / "_last_checkpoint", *(p for p in log.glob("[0-9]*") if p.name >= first)}
        for path in sorted(root.rglob("*")):  # the oldest commit first, so the log stays whole
            if path.is_file() and path not in needed:
                path.unlink()
        self._remove_leftovers(table)

    def _checkpoint(self, table: Table) -> DeltaTable:
        delta = self._open(table)
        # Hadoop's checksum would be stale, and Spark would wait for seconds before it gave up.
        (self._root(table) / "_delta_log" / "._last_checkpoint.crc").unlink(missing_ok=True)
        delta.create_checkpoint()
        return delta

    def _remove_leftovers(self, table: Table) -> None:
        """Empty folders, and the checksums that Spark put beside files that are gone."""
        for checksum in list(self._root(table).rglob(".*.crc")):
            if not checksum.with_name(checksum.name[1:-4]).exists():
                checksum.unlink()
        for folder in self._root(table).glob("*=*"):
            if not any(folder.iterdir()):
                folder.rmdir()

    def _properties(self, table: Table) -> dict[str, str]:
        return self._open(table).metadata().configuration

    def _set_property(self, table: Table, key: str, value: str) -> None:
        self._open(table).alter.set_table_properties({key: value})

    def _root(self, table: Table) -> Path:
        return Path(str(self._workspace.local_path(table)))

    def _open(self, table: Table) -> DeltaTable:
        from deltalake import DeltaTable

        return DeltaTable(self._root(table))
