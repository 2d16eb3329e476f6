"""Customers' columns for the sender, such as a contact key. They are read anew, and not stored."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from themecast.config.customers import CustomerSource
from themecast.ingest.customers import KEY_FIELDS, accepted
from themecast.ingest.fields import Field
from themecast.ingest.files import find_exports
from themecast.ingest.guards import check_rejections
from themecast.ingest.plan import plan_for
from themecast.ingest.rows import TYPES
from themecast.steps.sources.outputs import Loader
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def check_contacts(source: CustomerSource, names: Mapping[str, str]) -> None:
    """Refuse a missing file or column, without Spark."""
    for export in find_exports(source):
        if export.paths:
            plan_for(export, source, _fields(source, names))


def contact_columns(workspace: Workspace, names: Mapping[str, str]) -> DataFrame:
    """A row per customer, from their latest row in `customers`.

    Args:
        names: The name to give each column: its name in the source.
    """
    from pyspark.sql import functions as F

    from themecast.ingest.scan import scan_numbered

    source = workspace.conf.customers
    assert source
    fields = _fields(source, names)
    profiled = Loader(workspace, "customers").profile(find_exports(source), source, fields, None)
    check_rejections(profiled, source.max_rejected, "customers")
    columns = [(field.name, TYPES[field.kind]) for field in fields]
    schema = pa.schema([*columns, ("export", pa.int32()), ("line", pa.int64())])
    unmasked = partial(accepted, [field.name for field in fields])  # a key must arrive as it is
    rows = scan_numbered(workspace.spark, [found.plan for found in profiled], unmasked, schema)
    rows = rows.where(F.col("known_at").isNull() | (F.col("known_at") <= datetime.now(UTC)))
    values = (F.col(field.name) for field in fields[len(KEY_FIELDS) :])
    latest = F.max(F.struct("known_at", "export", "line", *values)).alias("latest")
    found = rows.groupBy("customer_id").agg(latest)
    return found.select("customer_id", *(found.latest[f"own{n}"].alias(n) for n in names))


def _fields(source: CustomerSource, names: Mapping[str, str]) -> list[Field]:
    own = (
        Field(f"own{held_in}", spellings=source.columns.get(name, (name,)), is_mapped=True)
        for held_in, name in names.items()
    )
    return [*KEY_FIELDS, *own]
