"""Deleting rows, merging small files and dropping old versions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from hashlib import sha256
from secrets import token_hex
from typing import TYPE_CHECKING

from themecast.runtime.catalog_store import CatalogStore
from themecast.runtime.conditions import Where
from themecast.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import Row, SparkSession

KEEP_OLD_FILES = "delta.deletedFileRetentionDuration"
_NOT_AT_ALL, _USUAL = "interval 0 seconds", "interval 1 week"


class Upkeep(ABC):
    """Each method needs its table to exist."""

    clears_log = False
    """Whether `purge` also removes what Delta's log quotes of old files."""

    @abstractmethod
    def days(self, table: Table) -> list[date]:
        """The days that have rows, oldest first."""

    @abstractmethod
    def delete(self, table: Table, where: Where | str) -> None: ...

    def may_name(self, table: Table, customers: Sequence[str]) -> bool:
        """False only if no file of the table, however old, names one of them."""
        return True

    @abstractmethod
    def erase(self, table: Table, customers: Sequence[str]) -> int:
        """Remove the rows that name these customers, and say how many."""

    @abstractmethod
    def tidy(self, table: Table) -> int:
        """Merge small files, and drop those of expired versions. Returns how many were merged."""

    @abstractmethod
    def purge(self, table: Table) -> None:
        """Delete every file that the latest version does not need, and any staged copy."""

    def remove_strays(self) -> None:  # noqa: B027
        """Delete the staged files that no table stands for, such as those of a killed run."""

    @contextmanager
    def _keeping_no_old_file(self, table: Table) -> Iterator[None]:
        before = self._properties(table).get(KEEP_OLD_FILES, _USUAL)
        self._set_property(table, KEEP_OLD_FILES, _NOT_AT_ALL)
        try:
            yield
        finally:  # a killed purge leaves ours behind, which its rerun must not restore
            self._set_property(table, KEEP_OLD_FILES, _USUAL if before == _NOT_AT_ALL else before)

    @abstractmethod
    def _properties(self, table: Table) -> dict[str, str]: ...

    @abstractmethod
    def _set_property(self, table: Table, key: str, value: str) -> None: ...


class CatalogUpkeep(Upkeep):
    """By SQL."""

    def __init__(self, store: CatalogStore, spark: Callable[[], SparkSession]) -> None:
        self._store, self._spark = store, spark

    def days(self, table: Table) -> list[date]:
        found = self._store.read(table).select("as_of").distinct().collect()
        return sorted(row.as_of for row in found)

    def delete(self, table: Table, where: Where | str) -> None:
        self._store.write(table, table.rows([]), "overwrite", where)

    def erase(self, table: Table, customers: Sequence[str]) -> int:
        """Delta logs the condition, so it has no id."""
        salt = token_hex(16)
        digests = ", ".join(f"'{sha256((salt + c).encode()).hexdigest()}'" for c in customers)
        named = (
            f"sha2('{salt}' || `{name}`, 256) IN ({digests})" for name in table.customer_columns
        )
        return self._sql("DELETE FROM", table, f"WHERE {' OR '.join(named)}")[0][0]

    def tidy(self, table: Table) -> int:
        merged = self._sql("OPTIMIZE", table)[0].metrics.numFilesRemoved
        self._sql("VACUUM", table)
        return merged

    def purge(self, table: Table) -> None:
        self._store.unstage(table)
        with self._keeping_no_old_file(table):
            self._sql("VACUUM", table)

    def remove_strays(self) -> None:
        self._store.save()

    def _properties(self, table: Table) -> dict[str, str]:
        return {row.key: row.value for row in self._sql("SHOW TBLPROPERTIES", table)}

    def _set_property(self, table: Table, key: str, value: str) -> None:
        self._sql("ALTER TABLE", table, f"SET TBLPROPERTIES ('{key}' = '{value}')")

    def _sql(self, verb: str, table: Table, rest: str = "") -> list[Row]:
        return self._spark().sql(f"{verb} {self._store.name_to_change(table)} {rest}").collect()
