"""Spares a run the Spark jobs of asking the same about a table again and again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from themecast.runtime.stores import Commit, Mode, Store
from themecast.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

T = TypeVar("T")


class CachingStore(Store):
    """While a run is the only writer, an answer holds until that run writes to the table."""

    _answers: dict[str, dict[str, Any] | None] | None = None

    @contextmanager
    def as_only_writer(self) -> Iterator[None]:
        self._answers = {}
        try:
            yield
        finally:
            self._answers = None

    def name_to_change(self, table: Table) -> str:
        if self._answers is not None:  # the caller's SQL may run at any time from now on
            self._answers[table.name] = None
        return super().name_to_change(table)

    def exists(self, table: Table) -> bool:
        return self._ask(table, "exists", partial(super().exists, table))

    def last_commit(self, table: Table) -> Commit:
        return self._ask(table, "last commit", partial(super().last_commit, table))

    def collect(
        self,
        table: Table,
        columns: Sequence[str] | None,
        equal: Mapping[str, Any],
        limit: int | None = None,
    ) -> pa.Table:
        question = columns, equal, limit
        return self._ask(table, repr(question), partial(super().collect, table, *question))

    def write(
        self, table: Table, rows: DataFrame | pa.Table, mode: Mode, where: str | None
    ) -> None:
        try:
            super().write(table, rows, mode, where)
        finally:
            if self._answers and self._answers.get(table.name):
                del self._answers[table.name]

    def _ask(self, table: Table, question: str, answer: Callable[[], T]) -> T:
        known = None if self._answers is None else self._answers.setdefault(table.name, {})
        if known is None:
            return answer()
        if question not in known:
            known[question] = answer()
        return known[question]
