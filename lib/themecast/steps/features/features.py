"""`themecast features`: a day's features, from the previous night's state and the new rows."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.features.columns import FeatureColumns
from themecast.features.events import day_number
from themecast.features.partitions import nightly_features
from themecast.runtime.buckets import Stored, replace_days
from themecast.runtime.runs import Run
from themecast.steps.base import StepResult, step
from themecast.steps.features.events import (
    ROWS_PER_TASK,
    event_partitions,
    feature_columns,
    rows_of,
    transaction_versions,
)
from themecast.steps.features.outputs import (
    STATE_COLUMNS,
    FeaturesRecord,
    declared_features,
    state_settings,
)
from themecast.steps.sources.outputs import (
    LoadLog,
    attribute_versions,
    latest_customer_load,
    latest_load,
)
from themecast.tables import Column
from themecast.tables.features import CUSTOMER_FEATURES, with_features
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

STORED_CUSTOMERS_PER_TASK = 50_000


@dataclass(frozen=True)
class _Work:
    """The transactions to add to the state that tonight starts from."""

    transactions: DataFrame
    buckets: int
    description: str
    restarts: DataFrame | None = None
    """Customers whose state is dropped. Their whole histories are among the transactions."""


@step("features")
def features(workspace: Workspace, as_of: date, *, rebuild: bool = False) -> StepResult:
    """Write every customer's features for one day. `rebuild` ignores the stored state."""
    sources: dict[str, Any] = {
        "state": state_settings(workspace),
        "load": latest_load(workspace),
        "customer_load": latest_customer_load(workspace),
        "declared": declared_features(workspace),
    }
    cache_key, done = fingerprint(sources), workspace.runs.latest(FeaturesRecord, as_of)
    if done and not rebuild and workspace.runs.is_current(done, cache_key):
        return StepResult.repeat(done)

    from themecast.features import frames

    log.info("Building features for %s", as_of)
    previous = None if rebuild else _previous_night(workspace, as_of)
    workspace.reads_history |= not previous
    columns, attributes = feature_columns(workspace), attribute_versions(workspace)
    work = _since(workspace, previous, as_of) if previous else _from_scratch(workspace, as_of)
    if attributes is not None:
        attributes = _visible(workspace, attributes, as_of)
    rows = rows_of(workspace, work.transactions, attributes).drop("known", "until")
    if work.restarts is not None:
        rows = rows.unionByName(frames.restart_rows(work.restarts), allowMissingColumns=True)
    inputs: dict[str, DataFrame | Stored] = {"rows": rows}
    if previous and previous.as_of:
        inputs["state"] = Stored(CUSTOMER_FEATURES, previous.as_of, STATE_COLUMNS)

    declared = [Column(*described) for described in columns.described()]
    if kind := frames.attributes_type(rows):
        declared.insert(0, Column("attributes", kind, "The customer's attributes on that day"))
    table = with_features(declared)
    record = FeaturesRecord(
        **sources,
        cache_key=cache_key,
        types=_column_types(workspace, table.arrow_schema),
        columns=[column.name for column in declared],
        buckets=work.buckets,
    )
    kernel = partial(_build, columns, day_number(as_of), cache_key, table.arrow_schema)
    written = replace_days(workspace, kernel, inputs, [table], as_of, work.buckets)
    customers = written.rows[table.name]
    return StepResult(
        [f"Features for {customers:,} customers, {work.description}."],
        {"customers": customers},
        record.details(),
    )


def _build(
    columns: FeatureColumns,
    as_of: int,
    cache_key: str,
    schema: pa.Schema,
    bucket: Mapping[str, pa.Table],
) -> Iterator[tuple[str, pa.RecordBatch]]:
    for batch in nightly_features(bucket.get("rows"), bucket.get("state"), columns, as_of):
        if "attributes" in schema.names and "attributes" not in batch.schema.names:
            nobody = pa.nulls(len(batch), schema.field("attributes").type)
            batch = batch.append_column("attributes", nobody)
        yield CUSTOMER_FEATURES.name, batch.append_column("basis", pa.repeat(cache_key, len(batch)))


def _column_types(workspace: Workspace, schema: pa.Schema) -> dict[str, str]:
    """The type of each column and attribute that the table will have. None may change."""
    last = workspace.runs.latest(FeaturesRecord) if workspace.exists(CUSTOMER_FEATURES) else None
    stored = last.record.types if last else {}
    types = {part.name: str(part.type) for field in schema for part in field.flatten()}
    for name, kind in types.items():
        if stored.get(name, kind) != kind:
            raise ThemecastError(
                f"{name} is stored as {stored[name]} in customer_features, and would now be "
                f"{kind}. Give the feature another `name`, or delete that table: the next run "
                "builds its day again from the history."
            )
    return stored | types


def _previous_night(workspace: Workspace, as_of: date) -> Run[FeaturesRecord] | None:
    day = workspace.runs.last_day("features", before=as_of)
    run = workspace.runs.latest(FeaturesRecord, day) if day else None
    # Rows that were taken back may be gone from the tables, so the state could not lose them.
    if not run or run.record.load < LoadLog(workspace, "transactions").last_taken_back:
        return None
    is_usable = run.record.state == state_settings(workspace) and workspace.runs.is_current(run)
    return run if is_usable else None


def _visible(workspace: Workspace, versions: DataFrame, as_of: date) -> DataFrame:
    start, superseded = workspace.start_of(as_of), versions["superseded_at"]
    return versions.where(
        (versions["known_at"] < start) & (superseded.isNull() | (superseded >= start))
    )


def _from_scratch(workspace: Workspace, as_of: date) -> _Work:
    visible = _visible(workspace, transaction_versions(workspace), as_of)
    return _Work(visible, event_partitions(workspace), "from the whole history")


def _since(workspace: Workspace, previous: Run[FeaturesRecord], as_of: date) -> _Work:
    from pyspark.sql import functions as F

    assert previous.as_of
    then, now = workspace.start_of(previous.as_of), workspace.start_of(as_of)
    load = previous.record.load
    recent = {"known_at": slice(then, None)}, {"load": slice(load + 1, None)}
    versions = transaction_versions(workspace, *recent)
    visible = _visible(workspace, versions, as_of)
    new = visible.where((F.col("known_at") >= then) | (F.col("load") > load))

    # The state cannot take back a row, nor place one that is older than the events it keeps.
    kept_since = previous.as_of - timedelta(workspace.conf.features.retention().days)
    withdrawn = versions.where(
        (F.col("superseded_at") < now)
        & ((F.col("superseded_at") >= then) | (F.col("superseded_load") > load))
        & (F.col("known_at") < then)
    )
    changes = new.select(
        "customer_id", (F.col("timestamp") < workspace.start_of(kept_since)).alias("reread")
    ).unionByName(withdrawn.select("customer_id", F.lit(True).alias("reread")))
    changed, awkward = changes.agg(F.count("*"), F.count_if("reread")).collect()[0]

    # The same buckets as last night let each task read its own file, so they change seldom.
    size = previous.counts["customers"] / STORED_CUSTOMERS_PER_TASK + changed / ROWS_PER_TASK
    buckets, wanted = previous.record.buckets, workspace.partitions(size)
    buckets = buckets if buckets / 3 < wanted <= 1.5 * buckets else wanted
    description = f"from {changed:,} rows since {previous.as_of}"
    if not awkward:
        return _Work(new, buckets, description)
    reread = changes.where("reread").select("customer_id").distinct()
    visible = _visible(workspace, transaction_versions(workspace), as_of)
    rows = new.join(reread, "customer_id", "left_anti").unionByName(
        visible.join(reread, "customer_id", "left_semi")
    )
    return _Work(rows, buckets, description, reread)
