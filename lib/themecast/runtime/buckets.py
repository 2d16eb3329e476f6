"""Runs an Arrow kernel over buckets of whole customers, from tables to tables.

Moving rows between the JVM and Python costs several times what our kernels do. So each task reads
and writes its own Parquet files, named for its bucket, and the driver publishes them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from themecast.runtime.bucket_files import FileWriter, by_bucket, new_file
from themecast.runtime.files import StoragePath
from themecast.runtime.tasks import map_buckets, total
from themecast.tables import Column, Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from themecast.workspace.workspace import Workspace

T = TypeVar("T")
Kernel = Callable[[Mapping[str, pa.Table]], Iterable[tuple[str, pa.RecordBatch]]]
"""From one bucket's inputs, by name, to batches for the named tables, or for COUNTS."""

COUNTS = Table(
    "counts", "Sums for the driver.", (Column("key", "string", ""), Column("n", "long", ""))
)


@dataclass(frozen=True)
class Stored:
    """Some columns of one day of a table. They include `customer_id`."""

    table: Table
    as_of: date
    columns: Sequence[str]

    def frame(self, workspace: Workspace) -> DataFrame:
        return workspace.read_day(self.table, self.as_of).select(*self.columns)


@dataclass(frozen=True)
class Written:
    rows: Counter[str]
    """By table."""
    counts: Counter[str]


def over_buckets(
    workspace: Workspace,
    inputs: Mapping[str, DataFrame | Stored],
    buckets: int,
    function: Callable[[int, dict[str, pa.Table]], T],
) -> list[T]:
    """As `map_buckets`. The tasks themselves read a stored day that has a file for each bucket."""
    frames, files = {}, {}
    for name, source in inputs.items():
        if not isinstance(source, Stored):
            frames[name] = source
        elif named := by_bucket(workspace.day_files(source.table, source.as_of) or (), buckets):
            files[name] = named, source.columns
        else:
            frames[name] = source.frame(workspace)

    def task(bucket: int, rows: dict[str, pa.Table]) -> T:
        for name, (paths, columns) in files.items():
            if bucket in paths:
                rows[name] = paths[bucket].read_table(columns)
        return function(bucket, rows)

    return map_buckets(workspace.spark, frames, buckets, task)


def replace_days(
    workspace: Workspace,
    kernel: Kernel,
    inputs: Mapping[str, DataFrame | Stored],
    outputs: Sequence[Table],
    as_of: date,
    buckets: int,
) -> Written:
    """Replace a day of each output, in their order, with what the kernel makes of the inputs."""
    places = {t.name: (t.day_schema, workspace.folder_for_day(t, as_of)) for t in outputs}

    def task(bucket: int, rows: dict[str, pa.Table]) -> tuple[dict[str, StoragePath], Counter[str]]:
        counts = Counter[str]()
        with ExitStack() as stack:
            writers = {
                name: stack.enter_context(FileWriter(schema, new_file(folder, (bucket, buckets))))
                for name, (schema, folder) in places.items()
            }
            for name, batch in kernel(rows):
                if name != COUNTS.name:
                    writers[name].write(batch)
                    continue
                for row in batch.to_pylist():
                    counts[row["key"]] += row["n"]
        return {name: writer.path for name, writer in writers.items() if writer.rows}, counts

    files, counts = zip(*over_buckets(workspace, inputs, buckets, task), strict=True)
    written = Written(Counter(), total(counts))
    for table in outputs:
        own = [named[table.name] for named in files if table.name in named]
        written.rows[table.name] = workspace.replace_day(table, as_of, own).rows
    return written
