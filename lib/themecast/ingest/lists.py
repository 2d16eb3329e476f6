"""Reads a table of any size in which no row may be lost, such as a spine, through Spark."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from themecast.config.sources import Source
from themecast.ingest import unread
from themecast.ingest.fields import Field
from themecast.ingest.files import find_exports
from themecast.ingest.plan import Block, ReadPlan, plan_for
from themecast.ingest.profiling import Inspect
from themecast.ingest.records import Records
from themecast.ingest.rows import TYPES, Rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

logger = logging.getLogger(__name__)


def check_source(source: Source, fields: Sequence[Field]) -> set[str]:
    """Refuse a missing file or column, without Spark. Returns the fields that some file has."""
    plans = [plan_for(export, source, fields) for export in find_exports(source) if export.paths]
    return {name for plan in plans for name in plan.layout.positions}


def read_list(
    spark: SparkSession,
    source: Source,
    fields: Sequence[Field],
    timezone: str = "UTC",
    inspect: Inspect | None = None,
) -> DataFrame:
    """A column per field, null where an export lacks an optional one. Any bad row is an error.

    Args:
        inspect: Runs the caller's own checks, with `Rows.reject`.
    """
    from pyspark.sql.pandas.types import from_arrow_schema

    from themecast.ingest.scan import profile_exports, scan, spark_plan

    plans = [spark_plan(spark, export, source, fields, timezone) for export in find_exports(source)]
    profiled = profile_exports(spark, plans, inspect)
    for found in profiled:
        found.refuse_any_rejection()
    for note in unread.notes(source, profiled):
        logger.warning(note)
    schema = from_arrow_schema(pa.schema([(field.name, TYPES[field.kind]) for field in fields]))
    return scan(spark, [found.plan for found in profiled], _good_rows, schema)


def _good_rows(plan: ReadPlan, block: Block, chunks: Iterator[Records]) -> Iterator[pa.RecordBatch]:
    for records in chunks:
        rows = Rows(records, plan)
        yield pa.record_batch(rows.values).filter(rows.good)
