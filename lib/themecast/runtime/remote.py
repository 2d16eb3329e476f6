"""Where Spark Connect differs, and what workers on other machines must share with the driver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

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


def is_on_one_machine(spark: SparkSession) -> bool:
    """Whether the workers are this driver's own child processes."""
    if is_connect(spark):
        return False
    return str(spark.conf.get("spark.master")).partition("[")[0] == "local"


def check_server(spark: SparkSession, folder: Path | None) -> None:
    """Refuse workers that would fail to import us, or write to a disk of their own."""
    ours = version("themecast")
    with _marked(folder) as mark:

        def look(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            """Nested, so that it travels by value and runs where themecast is missing."""
            try:
                installed = version("themecast")
            except PackageNotFoundError:  # sent with --py-files, it has no version
                installed = ours if find_spec("themecast") else "none"
            for _ in batches:
                sees = mark is None or Path(mark).exists()
                yield pa.record_batch({"installed": [installed], "sees": [sees]})

        found = spark.range(1, numPartitions=1).mapInArrow(look, "installed string, sees boolean")
        installed, sees = found.collect()[0]
    if installed != ours:
        raise ThemecastError(
            f"This is themecast {ours}, and Spark's workers have {installed}. "
            "Install the same wheel in the Python that they run."
        )
    if not sees:
        raise ThemecastError(
            f"Spark's workers do not see {folder}. Set `workspace` to a URI such as "
            "s3a://bucket/themecast, or to a volume or mount that they and the driver share."
        )


@contextmanager
def _marked(folder: Path | None) -> Iterator[str | None]:
    """A path that tells this folder from another of its name: a new file, if we may make one."""
    with ExitStack() as stack:
        mark = str(folder) if folder and folder.exists() else None
        with suppress(OSError):
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
                (file := folder / f".mark-{uuid4().hex}").touch()
                stack.callback(file.unlink, missing_ok=True)
                mark = str(file)
        yield mark
