"""Files that last for one step, where the driver and the workers all reach them."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from time import time
from typing import TYPE_CHECKING
from uuid import uuid4

from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.runtime.files import StoragePath
from themecast.runtime.remote import is_on_one_machine
from themecast.workspace.compute import Compute

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_WRITER = "writer-"
_DAY = 86_400


class ScratchSpace(Compute):
    def __init__(self, conf: Settings, spark: SparkSession | None) -> None:
        super().__init__(conf, spark)
        self.is_locked = False
        """Whether this run is the one that may write."""
        self._scratch: list[StoragePath] = []

    def scratch_folder(self) -> StoragePath:
        """A new folder, removed when the step ends."""
        if root := self.root:
            path = root / "scratch" / f"{_WRITER * self.is_locked}{uuid4().hex}"
        elif is_on_one_machine(self.spark):
            path = StoragePath.of(tempfile.mkdtemp(prefix="themecast-"))
        else:
            raise ThemecastError(
                "This step needs a place for files that the driver and the workers reach. Set "
                "`workspace` to a volume or a URI; `schema` still says where tables go."
            )
        self._scratch.append(path)
        return path

    def scratch(self, rows: DataFrame) -> DataFrame:
        """Compute rows once, to be read several times before the step ends."""
        path = (self.scratch_folder() / "rows").for_spark
        rows.write.parquet(path)
        return self.spark.read.schema(rows.schema).parquet(path)

    def scratch_files(self, rows: DataFrame) -> list[StoragePath]:
        """Have Spark write a Parquet file for each partition, and name those that it committed."""
        folder = self.scratch_folder() / "rows"
        rows.write.option("maxRecordsPerFile", 0).parquet(folder.for_spark)
        written = self.spark.read.schema(rows.schema).parquet(folder.for_spark).inputFiles()
        return sorted(folder / uri.rpartition("/")[2] for uri in written)

    def read_files(self, files: Sequence[StoragePath]) -> DataFrame:
        """One or more Parquet files, as a frame."""
        return self.spark.read.parquet(*(file.for_spark for file in files))

    def remove_scratch(self, *, readers_too: bool = False) -> None:
        """Remove what killed runs left. A run that may still be alive is given a day.

        That is a reader, which takes no lock, or a writer whose lease has expired.
        """
        is_sure = self.folder and not self.conf.catalog_schema
        for path, info in (self.root / "scratch").listing().items() if self.root else ():
            if ours := re.fullmatch(f"({_WRITER})?[0-9a-f]{{32}}", path.name):
                # An object store's folders have no times.
                entries = [info] if info.mtime else path.listing(recursive=True).values()
                written = max((entry.mtime_ns or 0 for entry in entries), default=0) / 1e9
                if readers_too or (ours[1] and is_sure) or written < time() - _DAY:
                    path.remove()

    @contextmanager
    def _scratch_removed(self) -> Iterator[None]:
        earlier = len(self._scratch)
        try:
            yield
        finally:
            while len(self._scratch) > earlier:
                with suppress(OSError):
                    self._scratch.pop().remove()
