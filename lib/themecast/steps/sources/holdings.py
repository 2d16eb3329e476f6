"""Loads the optional holdings source, and serves the months that are in force.

A part is one file's rows for one month. A changed file replaces those of its parts that differ,
and keeps the months that it no longer has. Parts from different files add up.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from themecast.config.products import HoldingsSource
from themecast.ingest import holdings as reading
from themecast.ingest import unread
from themecast.ingest.files import named
from themecast.ingest.holdings import NewHoldings
from themecast.ingest.profiling import total
from themecast.quoting import quoted
from themecast.runtime.remote import frame_of
from themecast.steps.base import StepResult
from themecast.steps.sources.customers import attribute_map
from themecast.steps.sources.ingest_log import LoadLog
from themecast.steps.sources.loader import Loader
from themecast.tables.products import HOLDINGS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_SETTINGS = {"columns", "preset", "products", "attributes", "date_format", "decimal", "sheet"}


class Part(NamedTuple):
    file: str
    month: date
    load: int
    digest: str
    products: list[str]
    kinds: dict[str, str]
    """Of its attributes."""


def parts_in_force(workspace: Workspace) -> list[Part]:
    """From the record of loads alone. A load that was cut off has none."""
    parts = {}
    for entry in LoadLog(workspace, "holdings").finished:
        file, facts = entry["file"], entry["facts"]
        for day, (digest, products) in facts["months"].items():
            month = date.fromisoformat(day)
            parts[file, month] = Part(file, month, entry["load"], digest, products, facts["kinds"])
    return sorted(parts.values(), key=lambda part: (part.month, part.file))


def rows_of(workspace: Workspace, parts: Sequence[Part]) -> DataFrame:
    """The rows of `holdings` that belong to these parts."""

    rows = workspace.read(HOLDINGS, month=slice(parts[0].month, parts[-1].month + timedelta(1)))
    return _among(workspace, rows, [part[:3] for part in parts])


def check_new(workspace: Workspace) -> NewHoldings:
    """Check the new and changed exports of holdings. Nothing is written."""
    source = workspace.conf.holdings
    if source is None:
        return NewHoldings()
    log, fields = Loader(workspace, "holdings"), reading.base_fields(source)
    settings = source.model_dump(include=_SETTINGS)
    exports = log.new_exports(
        source, fields, lambda p: reading.other_columns(source, [p]), settings
    )
    if not exports:
        return NewHoldings()
    plans = log.first_plans(exports, source, fields)
    stored = {name for part in parts_in_force(workspace) for name in part.products}
    return reading.check(source, plans, partial(log.profile, exports, source), sorted(stored))


def load(workspace: Workspace, new: NewHoldings) -> StepResult:
    """Store the parts that are new or differ. The rows of a load that was cut off are replaced."""
    source, profiled = workspace.conf.holdings, new.profiled
    if not (source and profiled):
        return StepResult([], changed=False)
    log, rows = Loader(workspace, "holdings"), workspace.scratch(_read(workspace, source, new))
    known = {(part.file, part.month): part.digest for part in parts_in_force(workspace)}
    changed = [p for p in _digests(rows) if known.get((p.file, p.month)) != p.digest]
    facts = [
        {
            "kinds": reading.attributes_in(found.plan),
            "months": {
                part.month.isoformat(): [part.digest, part.products]
                for part in changed
                if part.file == found.plan.export.name
            },
        }
        for found in profiled
    ]
    log.begin(profiled, facts)
    wanted = [(part.file, part.month, log.next) for part in changed]
    rows = _among(workspace, rows.selectExpr("*", f"{log.next} AS load"), wanted)
    workspace.replace_where(HOLDINGS, {"load": log.next}, rows)
    log.write_rejections(profiled, None)
    log.finish()

    counts = {name: total(profiled, name) for name in ("read", "rejected", "skipped")}
    months, products = sorted({part.month for part in changed}), sorted(new.names.values())
    span = f" ({months[0]:%Y-%m} to {months[-1]:%Y-%m})" if months else ""
    lines = [
        f"Read {counts['read']:,} holdings rows from {named([f.plan.export for f in profiled])}: "
        f"{len(months):,} new or changed months{span}, {counts['rejected']:,} rejected.",
        f"{len(products)} products: {', '.join(products[:24])}{', ...' if products[24:] else ''}.",
        *[fault for found in profiled for fault in found.rejections()][:3],
        *unread.notes(source, profiled),
    ]
    if new.left_out:
        lines.append(f"Left out, as neither products nor `attributes`: {', '.join(new.left_out)}.")
    counts["months"] = len(months)
    return StepResult(lines, {f"holdings_{name}": count for name, count in counts.items()})


def _read(workspace: Workspace, source: HoldingsSource, new: NewHoldings) -> DataFrame:
    """A row per file, month and customer. A product is held if any of their rows says so."""
    from pyspark.sql import functions as F

    from themecast.ingest.scan import scan_numbered

    reader = reading.HoldingsReader(new.names, reading.attribute_kinds(source))
    plans = [found.plan for found in new.profiled]
    rows = scan_numbered(workspace.spark, plans, reader, reader.schema)

    def largest(kind: str) -> dict[str, Any]:
        names = [name for name in reader.kinds if reader.kinds[name] == kind]
        return {name: F.max(quoted(reader.column_of(name))) for name in names}

    return rows.groupBy(F.col("_file").alias("file"), "month", "customer_id").agg(
        F.array_sort(F.array_distinct(F.flatten(F.collect_list("products")))).alias("products"),
        attribute_map(largest("number"), "double").alias("numbers"),
        attribute_map(largest("text"), "string").alias("texts"),
    )


def _digests(rows: DataFrame) -> list[Any]:
    """A row per part: `file`, `month`, `digest` and `products`."""
    from pyspark.sql import functions as F

    said = F.xxhash64("customer_id", "products", F.map_entries("numbers"), F.map_entries("texts"))
    listed = rows.select("file", "month", said.alias("hash"), F.posexplode_outer("products"))
    once = F.when(F.coalesce("pos", F.lit(0)) == 0, F.col("hash"))
    return (
        listed.groupBy("file", "month")
        .agg(
            F.hex(F.bit_xor(once)).alias("digest"),
            F.array_sort(F.collect_set("col")).alias("products"),
        )
        .collect()
    )


def _among(workspace: Workspace, rows: DataFrame, parts: Sequence[tuple[Any, ...]]) -> DataFrame:
    """The rows whose file, month and load are one of these."""
    from pyspark.sql import functions as F

    schema = pa.schema({"file": pa.string(), "month": pa.date32(), "load": pa.int32()})
    table = pa.Table.from_pylist([dict(zip(schema.names, p, strict=True)) for p in parts], schema)
    return rows.join(F.broadcast(frame_of(workspace.spark, table)), schema.names, "left_semi")
