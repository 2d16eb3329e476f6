"""Deleting rows, merging small files and dropping old versions, through Spark."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from hashlib import sha256
from secrets import token_hex
from typing import TYPE_CHECKING

from themecast.tables import Table

if TYPE_CHECKING:
    from themecast.workspace.workspace import Workspace

KEEP_OLD_FILES = "delta.deletedFileRetentionDuration"
_NOT_AT_ALL, _USUAL = "interval 0 seconds", "interval 1 week"


class Upkeep:
    """For tables in a catalog or under a URI. Each method needs its table to exist."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def days(self, table: Table) -> list[date]:
        """The days that have rows, oldest first."""
        found = self._workspace.read(table).select("as_of").distinct().collect()
        return sorted(row.as_of for row in found)

    def delete(self, table: Table, condition: str) -> int:
        """Remove the rows that meet a SQL condition, and say how many."""
        statement = f"DELETE FROM {self._workspace.sql_name(table)} WHERE {condition}"
        return self._workspace.spark.sql(statement).collect()[0][0]

    def may_name(self, table: Table, customers: Sequence[str]) -> bool:
        """False only if no file of the table, however old, names one of them."""
        return True

    def erase(self, table: Table, customers: Sequence[str]) -> int:
        """Remove the rows that name these customers. Delta logs the condition, so it has no id."""
        salt = token_hex(16)
        digests = ", ".join(f"'{sha256((salt + c).encode()).hexdigest()}'" for c in customers)
        named = (
            f"sha2('{salt}' || `{name}`, 256) IN ({digests})" for name in table.customer_columns
        )
        return self.delete(table, " OR ".join(named))

    def tidy(self, table: Table) -> int:
        """Merge small files, and drop those of expired versions. Returns how many were merged."""
        name, sql = self._workspace.sql_name(table), self._workspace.spark.sql
        merged = sql(f"OPTIMIZE {name}").collect()[0].metrics.numFilesRemoved
        sql(f"VACUUM {name}").collect()
        return merged

    def purge(self, table: Table) -> None:
        """Delete every file that the latest version does not need."""
        with self._keeping_no_old_file(table):
            self._workspace.spark.sql(f"VACUUM {self._workspace.sql_name(table)}").collect()

    @contextmanager
    def _keeping_no_old_file(self, table: Table) -> Iterator[None]:
        before = self._properties(table).get(KEEP_OLD_FILES, _USUAL)
        self._set_property(table, KEEP_OLD_FILES, _NOT_AT_ALL)
        try:
            yield
        finally:  # a killed purge leaves ours behind, which its rerun must not restore
            self._set_property(table, KEEP_OLD_FILES, _USUAL if before == _NOT_AT_ALL else before)

    def _properties(self, table: Table) -> dict[str, str]:
        shown = self._workspace.spark.sql(f"SHOW TBLPROPERTIES {self._workspace.sql_name(table)}")
        return {row.key: row.value for row in shown.collect()}

    def _set_property(self, table: Table, key: str, value: str) -> None:
        name = self._workspace.sql_name(table)
        self._workspace.spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('{key}' = '{value}')")
