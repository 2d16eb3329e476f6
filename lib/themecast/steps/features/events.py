"""Reads the ingested tables as timeline rows, the input of features, training and backtests."""

from __future__ import annotations

from datetime import date, datetime
from typing import TYPE_CHECKING

from themecast.errors import ThemecastError
from themecast.features.columns import FeatureColumns
from themecast.features.events import ThemeNames
from themecast.runtime.conditions import Where
from themecast.steps.sources.outputs import (
    LoadLog,
    allowed,
    attribute_versions,
    latest_load,
    theme_names,
)
from themecast.tables.ingest import SUPERSEDED_TRANSACTIONS, TRANSACTIONS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ROWS_PER_TASK = 2_500_000
"""A task holds its partition whole, at about 150 bytes a row."""
_HALF_A_DAY = 43_200 * 10**6


def event_rows(workspace: Workspace, before: date | None = None) -> DataFrame:
    """The rows of `PointInTimeEvents.from_arrow`: all, or as they stood when a day began."""
    from pyspark.sql import functions as F

    def as_known(versions: DataFrame) -> DataFrame:
        if before is None:
            return versions
        start, superseded = workspace.start_of(before), F.col("superseded_at")
        known = versions.where(F.col("known_at") < start)
        return known.withColumn("superseded_at", F.when(superseded < start, superseded))

    workspace.reads_history = True
    attributes = attribute_versions(workspace)
    return rows_of(
        workspace,
        as_known(transaction_versions(workspace)),
        None if attributes is None else as_known(attributes),
    )


def transaction_versions(workspace: Workspace, *any_of: Where) -> DataFrame:
    """Every version of every transaction; `superseded_at` is null in the current one.

    Args:
        any_of: Leave out the current versions that meet none of these conditions.
    """
    from pyspark.sql import functions as F

    if not latest_load(workspace):
        raise ThemecastError("The workspace has no transactions yet. Run `themecast ingest`.")
    current = workspace.read(TRANSACTIONS, *any_of).withColumns(
        {"superseded_at": F.lit(None).cast("timestamp"), "superseded_load": F.lit(None).cast("int")}
    )
    if not workspace.exists(SUPERSEDED_TRANSACTIONS):
        return current
    return current.unionByName(workspace.read(SUPERSEDED_TRANSACTIONS).select(current.columns))


def standing_purchases(workspace: Workspace, since: datetime | None = None) -> DataFrame:
    """The current transactions since a time, each known from when it first was such a purchase."""
    from pyspark.sql import functions as F

    current = workspace.read(TRANSACTIONS, timestamp=slice(since, None))
    same = ["transaction_id", "customer_id", "theme"]
    if not workspace.exists(SUPERSEDED_TRANSACTIONS):
        return current
    earlier = workspace.read(SUPERSEDED_TRANSACTIONS).where(
        "amount > 0 AND coalesce(reason, 'corrected') = 'corrected'"
    )
    first = earlier.groupBy(same).agg(F.min("known_at").alias("first_known"))
    known = F.greatest("timestamp", F.least("known_at", "first_known"))
    return current.join(first, same, "left").withColumn("known_at", known).select(current.columns)


def changed_since(workspace: Workspace, load: int) -> DataFrame:
    """A `timestamp` in each day whose transactions a later load may have added to or ended."""
    versions = transaction_versions(workspace, {"load": slice(load + 1, None)})
    times = versions.where(f"load > {load} OR superseded_load > {load}").select("timestamp")
    # Rows that no finished night saw are deleted when they are taken back; their span is left.
    spans = LoadLog(workspace, "transactions").spans_taken_back(after=load)
    if not spans:
        return times
    low, high = min(low for low, _ in spans), max(high for _, high in spans)
    half_days = workspace.spark.range(low, high + _HALF_A_DAY, _HALF_A_DAY, 1)
    return times.union(half_days.selectExpr("timestamp_micros(id)"))


def rows_of(
    workspace: Workspace, transactions: DataFrame, attributes: DataFrame | None
) -> DataFrame:
    """Timeline rows for some versions of transactions and of customers' attributes."""
    from themecast.features import frames

    zone = workspace.conf.timezone
    rows = frames.purchase_rows(transactions, allowed(workspace.conf), zone)
    if attributes is None:
        return rows
    return rows.unionByName(frames.attribute_rows(attributes, zone), allowMissingColumns=True)


def event_partitions(workspace: Workspace) -> int:
    """Into how many partitions the whole timeline must go, for each to fit a task."""
    return workspace.partitions(workspace.read(TRANSACTIONS).count() / ROWS_PER_TASK)


def feature_columns(workspace: Workspace) -> FeatureColumns:
    declared = workspace.conf.features
    return FeatureColumns(
        declared.definitions(),
        declared.retention(),
        declared.sequence.fields,
        ThemeNames(theme_names(workspace)),
        workspace.conf.timezone,
    )
