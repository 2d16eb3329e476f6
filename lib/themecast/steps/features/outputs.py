"""What other stages may use of the features: a day's record and rows, and the timelines."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.runtime.buckets import Stored
from themecast.runtime.runs import CachedRecord, Run
from themecast.steps.features.events import (
    changed_since,
    event_partitions,
    event_rows,
    feature_columns,
    standing_purchases,
    transaction_versions,
)
from themecast.steps.sources.outputs import labelling, usable_attributes
from themecast.tables import Table
from themecast.tables.features import CUSTOMER_FEATURES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

__all__ = [
    "STATE_COLUMNS",
    "FeaturesRecord",
    "built_for",
    "changed_since",
    "customer_view",
    "declared_features",
    "event_partitions",
    "event_rows",
    "feature_columns",
    "standing_purchases",
    "state_settings",
    "stored_histories",
    "transaction_versions",
]


STATE_COLUMNS = ("customer_id", "events", "summary")


class FeaturesRecord(CachedRecord):
    step = "features"
    state: str
    """See `state_settings`."""
    declared: str
    """See `declared_features`."""
    load: int
    customer_load: int
    types: dict[str, str]
    """Of every column and attribute that the table has had."""
    columns: list[str]
    buckets: int

    def rows(self, as_of: date) -> tuple[Table, dict[str, Any]]:
        return CUSTOMER_FEATURES, {"as_of": as_of, "basis": self.cache_key}

    @property
    def attributes(self) -> set[str]:
        nested = (name.partition(".") for name in self.types)
        return {name for column, _, name in nested if column == "attributes" in self.columns}


def built_for(workspace: Workspace, as_of: date) -> Run[FeaturesRecord]:
    """The run that built a day's features, which must still fit the settings."""
    run = workspace.runs.latest(FeaturesRecord, as_of)
    wanted = state_settings(workspace), declared_features(workspace)
    if not run or (run.record.state, run.record.declared) != wanted:
        fault = "were built with other settings" if run else "have not been built"
        raise ThemecastError(
            f"The features for {as_of} {fault}. Run `themecast features --as-of {as_of}`."
        )
    if not run.counts["customers"]:
        raise ThemecastError(f"No transaction was known before {as_of}. Give a later --as-of.")
    return run


def stored_histories(workspace: Workspace, as_of: date) -> Stored:
    """The columns of a day's features from which `Histories.from_columns` reads."""
    attributes = {"attributes"}.intersection(_stored_columns(workspace, as_of))
    return Stored(CUSTOMER_FEATURES, as_of, (*STATE_COLUMNS, *attributes))


def customer_view(workspace: Workspace, as_of: date, themes: Sequence[str]) -> DataFrame:
    """A row per customer for SQL conditions: attributes, and features as maps by theme."""
    from themecast.features import frames

    names = _stored_columns(workspace, as_of)
    day = workspace.read_day(CUSTOMER_FEATURES, as_of).select("customer_id", *names)
    day = day.select("*", *usable_attributes(workspace, day)).drop("attributes")
    return frames.as_maps(day, workspace.conf.features.definitions(), themes)


def _stored_columns(workspace: Workspace, as_of: date) -> list[str]:
    run = built_for(workspace, as_of)
    if not workspace.runs.is_current(run):
        raise ThemecastError(
            f"The features for {as_of} were removed by `maintain`, or their last run was cut off. "
            f"Run `themecast features --as-of {as_of}`."
        )
    return run.record.columns


def state_settings(workspace: Workspace) -> str:
    """Changes when stored state can no longer be built upon."""
    conf = workspace.conf
    return fingerprint([conf.features.retention(), conf.sensitive_themes, labelling(workspace)])


def declared_features(workspace: Workspace) -> str:
    declared = workspace.conf.features
    return fingerprint([declared.definitions(), declared.sequence.fields])
