"""The places where `nightly.py` runs its nights. Each has a folder of its own."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from deltalake import write_deltalake


class Folder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        yield

    def settings(self) -> dict[str, Any]:
        exports = {"path": str(self.folder / "exports")}
        return {"workspace": str(self.folder / "workspace"), "transactions": exports}

    def setup_sql(self) -> list[str]:
        return []

    def add_models(self, mlflow: Path) -> None:
        shutil.copytree(mlflow, self.folder / "workspace/mlflow")

    def receive(self, files: Sequence[Path]) -> None:
        """These exports arrive, and the earlier ones are archived."""
        shutil.rmtree(self.folder / "exports", ignore_errors=True)
        (self.folder / "exports").mkdir()
        for file in files:
            os.link(file, self.folder / "exports" / file.name)


class Catalog(Folder):
    """A Hive metastore on Derby, inside the driver."""

    def settings(self) -> dict[str, Any]:
        database = f"jdbc:derby:{self.folder}/metastore;create=true"
        spark = {
            "spark.sql.catalogImplementation": "hive",
            "spark.sql.warehouse.dir": str(self.folder / "warehouse"),
            "spark.hadoop.javax.jdo.option.ConnectionURL": database,
        }
        return super().settings() | {"schema": "bank", "spark": spark}


class CatalogFromDelta(Catalog):
    def settings(self) -> dict[str, Any]:
        return super().settings() | {"transactions": {"table": "default.cards"}}

    def setup_sql(self) -> list[str]:
        return [f"CREATE TABLE default.cards USING delta LOCATION '{self.folder}/cards'"]

    def receive(self, files: Sequence[Path]) -> None:
        for file in files:
            write_deltalake(self.folder / "cards", pq.read_table(file), mode="append")


class S3(Folder):
    """The workspace and the exports on the tests' loopback server, which shares our cores."""

    @contextmanager
    def running(self) -> Iterator[None]:
        sys.path.append(str(Path(__file__).parents[1]))
        from tests.backends.s3 import S3Server

        before = dict(os.environ)
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        self._server = S3Server(self.folder)
        try:
            self._server.start()
            os.environ.update(self._server.environment)
            yield
        finally:
            self._server.stop()
            os.environ.clear()
            os.environ.update(before)

    def settings(self) -> dict[str, Any]:
        s3 = self._server
        exports = {"path": s3.uri("exports")}
        return {
            "workspace": s3.uri("workspace"),
            "transactions": exports,
            "spark": s3.spark_settings,
        }

    def add_models(self, mlflow: Path) -> None:
        self._server.upload(mlflow, "workspace/mlflow")

    def receive(self, files: Sequence[Path]) -> None:
        exports = self._server.uri("exports").removeprefix("s3a://")
        self._server.files.delete_dir_contents(exports, missing_dir_ok=True)
        for file in files:
            self._server.upload(file, f"exports/{file.name}")


BACKENDS = {"folder": Folder, "catalog": Catalog, "delta": CatalogFromDelta, "s3": S3}
