"""Where Spark Connect differs, and what its server must share with the client."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from themecast.errors import ThemecastError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def frame_of(spark: SparkSession, rows: pa.Table) -> DataFrame:
    """The driver's rows in one partition. Spark Connect infers no schema when there are none."""
    from pyspark.sql.pandas.types import from_arrow_schema

    return spark.createDataFrame(rows, from_arrow_schema(rows.schema)).coalesce(1)


def check_server(spark: SparkSession, folder: Path | None) -> None:
    """Refuse a server whose tasks would fail to import us, or write to a disk of their own."""
    # The client's files, such as its lock, tell this folder from another at the same path.
    marks = [str(path) for path in folder.glob(".*")] + [str(folder)] if folder else []
    marks = [mark for mark in marks if Path(mark).exists()]

    def look(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Nested, so that it travels by value and runs where themecast is missing."""
        try:
            installed = version("themecast")
        except PackageNotFoundError:
            installed = "none"
        for _ in batches:
            sees = all(Path(mark).exists() for mark in marks)
            yield pa.record_batch({"installed": [installed], "sees": [sees]})

    found = spark.range(1, numPartitions=1).mapInArrow(look, "installed string, sees boolean")
    (installed, sees), ours = found.collect()[0], version("themecast")
    if installed != ours:
        raise ThemecastError(
            f"This is themecast {ours}, and the Spark Connect server's workers have {installed}. "
            "Install the same wheel in the Python that they run."
        )
    if not sees:
        raise ThemecastError(
            f"The Spark Connect server's workers do not see {folder}. Mount `workspace` at the "
            "same path on both sides, or run themecast on the cluster."
        )
