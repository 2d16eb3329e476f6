"""Loads the optional customers source, and serves its attributes as they were known."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from themecast.ingest import unread
from themecast.ingest.customers import (
    KEY_FIELDS,
    TIME_ZONES,
    accepted,
    attribute_stats,
    candidates,
    column_name,
    count_cards,
    has_protected_values,
    is_withheld,
    kind_of,
)
from themecast.ingest.files import named
from themecast.ingest.guards import check_rejections
from themecast.ingest.profiling import ExportProfile, merged, total
from themecast.ingest.rows import TYPES
from themecast.quoting import quoted
from themecast.steps.base import StepResult
from themecast.steps.sources.ingest_log import LoadLog
from themecast.steps.sources.known_at import known_from, latest_night_start
from themecast.steps.sources.loader import Loader
from themecast.tables.ingest import CUSTOMERS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

HOW_TO_ALLOW = "To use one, list it with the others that you use under `customers.attributes`."
_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC)
_TOO_MANY_FOR_CHANCE = 10


@dataclass(frozen=True)
class NewCustomers:
    """Exports of customers that have passed their checks."""

    profiled: Sequence[ExportProfile] = ()
    left_out: Sequence[str] = ()
    protected: Sequence[str] = ()
    identifying: Sequence[str] = ()
    """Those of `left_out` that are not empty."""


def check_new(workspace: Workspace) -> NewCustomers:
    """Check the new and changed exports of customers. Nothing is written."""
    source = workspace.conf.customers
    if source is None:
        return NewCustomers()
    log, settings = Loader(workspace, "customers"), (source.columns, source.attributes)
    exports = log.new_exports(
        source, KEY_FIELDS, lambda plan: candidates(source, plan.layout.header), settings
    )
    if not exports:
        return NewCustomers()
    plans = log.first_plans(exports, source, KEY_FIELDS)
    fields = candidates(source, [name for plan in plans for name in plan.layout.header])
    stated = {column_name(name): kind for name, kind in source.attributes.items() if kind}
    kinds: dict[str, str | None] = {**_kinds(log), **dict.fromkeys(TIME_ZONES, "text"), **stated}
    identifying = set[str]()
    if any(export.table and export.table.extent != "whole" for export in exports):
        # In a few new rows, names would pass for a category.
        identifying = set(log.finished[-1]["facts"].get("identifying", ()))
        kinds = dict.fromkeys(identifying) | kinds
    protected = {field.name for field in fields if is_withheld(source, field.name)}
    if not source.attributes:  # a later, smaller file may not show it by its values
        protected |= {name for e in log.finished for name in e["facts"].get("protected", ())}
    if unknown := [field for field in fields if field.name not in {*kinds, *protected}]:
        described = log.profile(exports, source, [*KEY_FIELDS, *unknown], attribute_stats)
        default = "text" if source.attributes else None
        kinds |= {field.name: kind_of(field.name, described) or default for field in unknown}
        identifying |= {
            f.name
            for f in unknown
            if not kinds[f.name] and merged(described, f"values of {f.name}")
        }
        if not source.attributes:
            protected |= {f.name for f in unknown if has_protected_values(f.name, described)}
    withheld = [field.name for field in fields if field.name in protected]
    fields = [field for field in fields if field.name not in protected]
    typed = [
        replace(field, kind="number") if kinds[field.name] == "number" else field
        for field in fields
        if kinds[field.name]
    ]
    profiled = log.profile(exports, source, [*KEY_FIELDS, *typed], count_cards)
    check_rejections(profiled, source.max_rejected, "customers")
    left_out = [field.name for field in fields if not kinds[field.name]]
    return NewCustomers(profiled, left_out, withheld, sorted(identifying))


def load(workspace: Workspace, new: NewCustomers) -> StepResult:
    """Store the rows that say something new about a customer."""
    log, profiled = Loader(workspace, "customers"), new.profiled
    if log.unfinished:
        if workspace.exists(CUSTOMERS):
            table = workspace.sql_name(CUSTOMERS)
            workspace.spark.sql(f"DELETE FROM {table} WHERE load = {log.next}")
        log.finish()
    if not profiled:
        return StepResult([], changed=bool(log.unfinished))
    kinds = {field.name: field.kind for field in profiled[0].plan.fields[len(KEY_FIELDS) :]}
    facts = {"kinds": kinds, "protected": new.protected, "serials": _serials(log, profiled)}
    log.begin(profiled, [facts | {"identifying": new.identifying} for _ in profiled])
    stored = log.append(CUSTOMERS, _changes(workspace, profiled, log.next, facts["serials"]))
    log.write_rejections(profiled, None)
    log.finish()

    counts = {name: total(profiled, name) for name in ("read", "rejected", "skipped")}
    lines = [
        f"Read {counts['read']:,} customer rows from {named([f.plan.export for f in profiled])}: "
        f"{stored:,} new or changed, {counts['rejected']:,} rejected. "
        f"Attributes: {', '.join(kinds) or 'none'}."
    ]
    lines += unread.notes(profiled[0].plan.source, profiled)
    if new.left_out:
        lines.append(f"Left out, as empty or too particular: {', '.join(new.left_out)}.")
    if new.protected:
        lines.append(f"Left out, as protected: {', '.join(new.protected)}. {HOW_TO_ALLOW}")
    if stored and not any("known_at" in found.plan.layout.positions for found in profiled):
        start = latest_night_start(workspace)
        always = "With no known_at column, these attributes count as always known."
        lines.append(known_from(workspace, stored, start) if start else always)
    counts["accepted"] = stored
    return StepResult(lines, {f"customers_{name}": count for name, count in counts.items()})


def latest_customer_load(workspace: Workspace) -> int:
    """The number of the last load of customers; 0 before the first."""
    return LoadLog(workspace, "customers").settled().latest


def attribute_versions(workspace: Workspace) -> DataFrame | None:
    """One row per customer and span of time in which their attributes stood; None with no source.

    The columns are `customer_id`, `known_at`, `superseded_at` (null in the latest version), then a
    double or a string per attribute, by name.
    """
    source = workspace.conf.customers
    kinds = _kinds(LoadLog(workspace, "customers").settled()) if source else {}
    if not (source and kinds):
        return None
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    rows = workspace.read(CUSTOMERS)  # starts Spark, without which no column can be built
    wanted = {column_name(name) for name in source.attributes} or set(kinds)
    attributes = [
        F.try_element_at("numbers" if kinds[name] == "number" else "texts", F.lit(name)).alias(name)
        for name in sorted(wanted & set(kinds))
        if not is_withheld(source, name)
    ]
    in_order = Window.partitionBy("customer_id").orderBy("known_at", "load")
    return (
        rows.withColumn("superseded_at", F.lead("known_at").over(in_order))
        .where("superseded_at IS NULL OR superseded_at > known_at")
        .select("customer_id", "known_at", "superseded_at", *attributes)
    )


def usable_attributes(workspace: Workspace, features: DataFrame) -> list[Column]:
    """The fields of stored features' `attributes`, less protected ones that earlier days hold."""
    if "attributes" not in features.columns:
        return []
    return [
        features["attributes"][name].alias(name)
        for name in features.select("attributes.*").columns
        if not is_withheld(workspace.conf.customers, name)
    ]


def attribute_map(values: Mapping[str, Column], sql: str) -> Column:
    """A map from each attribute's name to its value of that SQL type, without the nulls."""
    from pyspark.sql import functions as F

    pairs = [part for name, value in values.items() for part in (F.lit(name), value)]
    filled = F.create_map(*pairs).cast(f"map<string,{sql}>")
    return F.map_filter(filled, lambda _, value: value.isNotNull())


def _kinds(log: LoadLog) -> dict[str, str]:
    return {name: kind for entry in log.finished for name, kind in entry["facts"]["kinds"].items()}


def _serials(log: LoadLog, profiled: Sequence[ExportProfile]) -> list[str]:
    """The attributes whose long numbers pass for cards no more often than by chance."""
    passed, failed = merged(profiled, "cards"), merged(profiled, "no cards")
    earlier = {name for entry in log.finished for name in entry["facts"].get("serials", ())}
    by_chance = {name for name in earlier if passed[name] < _TOO_MANY_FOR_CHANCE}
    return sorted(by_chance | {name for name in failed if failed[name] > passed[name]})


def _changes(
    workspace: Workspace, profiled: Sequence[ExportProfile], load: int, serials: Container[str]
) -> DataFrame:
    """The last row for each customer and known-at time, unless it repeats the row before it."""
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    from themecast.ingest.scan import scan_numbered

    fields = profiled[0].plan.fields
    columns = [(field.name, TYPES[field.kind]) for field in fields]
    schema = pa.schema([*columns, ("export", pa.int32()), ("line", pa.int64())])
    plans = [found.plan for found in profiled]
    rows = scan_numbered(workspace.spark, plans, partial(accepted, serials), schema)

    def by_name(kind: str, sql: str) -> Column:
        names = sorted(field.name for field in fields if field.kind == kind)
        return attribute_map({name: F.col(quoted(name)) for name in names}, sql)

    incoming = rows.select(
        "customer_id",
        F.coalesce("known_at", F.lit(latest_night_start(workspace) or _ALWAYS)).alias("known_at"),
        by_name("number", "double").alias("numbers"),
        by_name("text", "string").alias("texts"),
        F.col("_file").alias("file"),
        F.lit(load).alias("load"),
        F.col("known_at").isNotNull().alias("is_stated"),
        "export",
        "line",
    )
    both = incoming.unionByName(workspace.read(CUSTOMERS), allowMissingColumns=True)
    in_order = Window.partitionBy("customer_id").orderBy("known_at", "load", "export", "line")
    version = F.struct("known_at", "load")
    last_of_kind = both.withColumn("is_last", ~F.lead(version).over(in_order).eqNullSafe(version))
    # A stated time is kept even if nothing changed: a late row may yet fall before it.
    said = F.to_json(F.struct("numbers", "texts"))
    same_time = F.lag("known_at").over(in_order) == F.col("known_at")
    is_repeat = F.lag(said).over(in_order).eqNullSafe(said) & (same_time | ~F.col("is_stated"))
    return (
        last_of_kind.where("is_last")
        .withColumn("is_repeat", is_repeat)
        .where((F.col("load") == load) & ~F.col("is_repeat"))
    )
