"""The customers as block files in a shared folder, with each pass a Spark job.

A customer's block follows from the id's hash alone, so no result depends on the partitioning.
Workers read the files themselves: the values never cross the JVM again.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from themecast.allocation.rules.facts import Facts
from themecast.allocation.rules.past import with_past
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.screening import screen
from themecast.allocation.solver.problem import Block, T
from themecast.atomic import atomic_write

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

BLOCK_SIZE = 25_000
_BLOCKS_PER_TASK = 10


@dataclass(frozen=True)
class InSpark:
    spark: SparkSession
    folder: Path
    blocks: int
    size: int
    changes: tuple[Callable[[Block], Block], ...] = ()

    @classmethod
    def lay_out(
        cls, facts: DataFrame, past: DataFrame, size: int, book: Rulebook, folder: Path
    ) -> InSpark:
        """Screen the customers, and keep each block's facts and values in the folder."""
        from pyspark.sql import functions as F

        blocks = -(-size // min(BLOCK_SIZE, book.conf.allocation.core_size))

        def keep(group: Any, rows: Any, earlier: Any) -> Any:  # PySpark reads the hints
            if len(rows):
                number, table = group[0].as_py(), with_past(rows, earlier)
                _save(folder / f"{number}.block", screen(Facts(table, book), number).block)
                _save(folder / f"{number}.facts", table)
            return pa.table({"customers": [len(rows)]})

        now, then = (
            rows.withColumn("block", F.pmod("identity", F.lit(blocks)))
            .repartition(_tasks(blocks), "block")
            .groupBy("block")
            for rows in (facts, past)
        )
        counts = now.cogroup(then).applyInArrow(keep, "customers long").collect()
        return cls(facts.sparkSession, folder, blocks, sum(row.customers for row in counts))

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

    def map_facts(self, function: Callable[[pa.Table, int], T]) -> list[T]:
        """A small result from each block's facts and number."""
        folder = self.folder
        return self._run(lambda number: function(_load(folder / f"{number}.facts"), number))

    def _run(self, visit: Callable[[int], T]) -> list[T]:
        def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for number in batch["id"].to_pylist():
                    yield pa.record_batch({"id": [number], "result": [pickle.dumps(visit(number))]})

        numbers = self.spark.range(0, self.blocks, 1, _tasks(self.blocks))
        rows = numbers.mapInArrow(task, "id long, result binary").collect()
        return [pickle.loads(row.result) for row in sorted(rows, key=lambda row: row.id)]


def _tasks(blocks: int) -> int:
    return max(min(blocks, 4), blocks // _BLOCKS_PER_TASK)


def _save(path: Path, content: object) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(pickle.dumps(content, protocol=5))


def _load(path: Path) -> Any:
    with path.open("rb") as stream:
        return pickle.load(stream)
