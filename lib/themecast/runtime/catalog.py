"""Tables that only Spark may touch: those of a catalog, or under a URI other than S3's."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from themecast.quoting import quoted
from themecast.runtime.conditions import Where
from themecast.runtime.remote import is_connect
from themecast.runtime.stores import HistoryEntry, Mode, declared, write_options
from themecast.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_NO_TABLE = (
    "PATH_NOT_FOUND",
    "DELTA_PATH_DOES_NOT_EXIST",
    "DELTA_TABLE_NOT_FOUND",
    "DELTA_MISSING_DELTA_TABLE",
)
_FOR_FEW_ROWS = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.databricks.delta.snapshotPartitions": "1",
}
"""Half of what a small commit costs goes to compiling Delta's own queries."""


class Catalog:
    def __init__(self, spark: Callable[[], SparkSession], schema: str | None, uri: str) -> None:
        """The tables are in `schema`, or else under `uri`."""
        self._spark, self._uri = spark, uri
        self._schema = schema and ".".join(map(quoted, schema.split(".")))

    @cached_property
    def light_session(self) -> SparkSession:
        """A session like the user's, but set up for few rows. Spark Connect offers none.

        Never call `createDataFrame` on it, which would make it the process's active session.
        """
        from pyspark.errors import AnalysisException

        if is_connect(spark := self._spark()):
            return spark
        light = spark.newSession()
        inherited = light.conf.getAll
        for name, value in (spark.conf.getAll | _FOR_FEW_ROWS).items():
            if inherited.get(name) != value:
                with suppress(AnalysisException):  # a setting that no session can change
                    light.conf.set(name, value)
        if (current := spark.catalog.currentCatalog()) != light.catalog.currentCatalog():
            light.catalog.setCurrentCatalog(current)
        return light

    def sql_name(self, name: str) -> str:
        if self._schema:
            return f"{self._schema}.{quoted(name)}"
        return f"delta.{quoted(self._path(name))}"

    def names(self) -> set[str] | None:
        """Those of the schema's tables; None under a URI."""
        from pyspark.errors import AnalysisException

        if not self._schema:
            return None
        try:
            found = self._spark().sql(f"SHOW TABLES IN {self._schema}").collect()
        except AnalysisException as error:
            if error.getCondition() != "SCHEMA_NOT_FOUND":
                raise
            return set()
        return {row.tableName for row in found if not row.isTemporary}

    def exists(self, name: str) -> bool:
        from pyspark.errors import AnalysisException

        if self._schema:
            return self._spark().catalog.tableExists(self.sql_name(name))
        try:
            return bool(self.read(name).columns)
        except AnalysisException as error:
            if error.getCondition() not in _NO_TABLE:
                raise
            return False

    def read(self, name: str) -> DataFrame:
        reader = self._spark().read
        if self._schema:
            return reader.table(self.sql_name(name))
        return reader.format("delta").load(self._path(name))

    def history(self, name: str, limit: int) -> list[HistoryEntry]:
        """The latest commits, newest first."""
        commits = self.light_session.sql(f"DESCRIBE HISTORY {self.sql_name(name)} LIMIT {limit}")
        return [row.asDict() for row in commits.collect()]

    def write(
        self,
        table: Table,
        rows: DataFrame,
        mode: Mode,
        where: Where | str | None,
        *,
        is_new: bool,
        note: str,
    ) -> None:
        """One commit, which has the note as its `userMetadata`."""
        from pyspark.sql import functions as F

        rows, name = declared(table, rows), self.sql_name(table.name)
        options = write_options(table, mode, where, is_new) | {"userMetadata": note}
        if self._schema and not is_new and (where or mode == "append"):
            # `saveAsTable` would replace the table's entry in the catalog too.
            condition = options.pop("replaceWhere", None)
            named = rows.writeTo(name).options(**options)
            return named.overwrite(F.expr(condition)) if condition else named.append()
        writer = rows.write.format("delta").mode(mode).partitionBy(*table.partition_by)
        if not self._schema:
            return writer.options(**options).save(self._path(table.name))
        # Even IF NOT EXISTS needs the right to create schemas.
        if is_new and not rows.sparkSession.catalog.databaseExists(self._schema):
            rows.sparkSession.sql(f"CREATE SCHEMA IF NOT EXISTS {self._schema}")
        return writer.options(**options).saveAsTable(name)

    def _path(self, name: str) -> str:
        return f"{self._uri}/tables/{name}"
