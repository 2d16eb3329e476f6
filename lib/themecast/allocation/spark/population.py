"""The customers as block files in a shared folder, with each pass a Spark job.

A customer's block follows from the id's hash alone, so no result depends on the partitioning.
Workers read the files themselves: the values never cross the JVM again.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.past import PAST, with_past
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.screening import Screening, screen
from themecast.allocation.solver.problem import Block, T
from themecast.runtime.files import StoragePath
from themecast.runtime.tasks import map_buckets, map_numbers

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

BLOCK_SIZE = 25_000
MOST_PAIRS = 5_000_000
"""Of a customer and a campaign that is open to them, in one block."""
_BLOCKS_PER_TASK = 10


def pairs_in(facts: pa.Table, book: Rulebook) -> int:
    """For rows of `FACTS`."""
    return len(facts) * int((book.running & ~book.targeted).sum()) + len(
        pc.list_flatten(facts["meets"])
    )


@dataclass(frozen=True)
class InSpark:
    spark: SparkSession
    folder: StoragePath
    blocks: int
    size: int
    changes: tuple[Callable[[Block], Block], ...] = ()

    @classmethod
    def lay_out(
        cls, facts: DataFrame, past: DataFrame, size: int, book: Rulebook, folder: StoragePath
    ) -> InSpark:
        """Screen the customers, and keep each block's facts and values in the folder.

        The audiences' sizes are not known before. If they prove too large for the blocks, it starts
        again with smaller ones.
        """

        def keep(number: int, rows: dict[str, pa.Table]) -> tuple[int, int]:
            table = with_past(rows["facts"], rows.get("past", PAST.empty_table()))
            if (pairs := pairs_in(table, book)) <= MOST_PAIRS:
                screening = screen(known := Facts(table, book), number)
                _save(folder / f"{number}.block", replace(screening.block))
                _save(folder / f"{number}.facts", (known.table, vars(screening) | {"block": None}))
            return len(table), pairs

        pairs, blocks = size * int((book.running & ~book.targeted).sum()), 0
        while True:
            customers = min(BLOCK_SIZE, book.conf.allocation.core_size)
            blocks = max(-(-size // customers), -(-2 * pairs // MOST_PAIRS), blocks + 1)
            found = map_buckets(facts.sparkSession, {"facts": facts, "past": past}, blocks, keep)
            size, pairs = map(sum, zip(*found, strict=True))
            if max(its for _, its in found) <= MOST_PAIRS:
                return cls(facts.sparkSession, folder, blocks, size)

    def map(self, function: Callable[[Block], T]) -> list[T]:
        folder, changes = self.folder, self.changes

        def visit(number: int) -> T:
            block = _load(folder / f"{number}.block")
            for change in changes:
                block = change(block)
            return function(block)

        return self._run(visit)

    def transform(self, function: Callable[[Block], Block]) -> InSpark:
        return replace(self, changes=(*self.changes, function))

    def map_screened(self, function: Callable[[pa.Table, Screening], T]) -> list[T]:
        """A small result from each block's facts and their screening."""
        folder = self.folder

        def visit(number: int) -> T:
            table, parts = _load(folder / f"{number}.facts")
            return function(
                table, Screening(**parts | {"block": _load(folder / f"{number}.block")})
            )

        return self._run(visit)

    def _run(self, visit: Callable[[int], T]) -> list[T]:
        tasks = max(4, self.blocks // _BLOCKS_PER_TASK)
        return map_numbers(self.spark, self.blocks, visit, tasks=tasks)


def _save(path: StoragePath, content: object) -> None:
    path.write_bytes(pickle.dumps(content, protocol=5))


def _load(path: StoragePath) -> Any:
    return pickle.loads(path.read_bytes())
