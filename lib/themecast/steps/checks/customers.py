"""The customers whom `check` counts, found without a write to the workspace."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from functools import partial
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from themecast.errors import ThemecastError
from themecast.ingest.feed_end import feed_end
from themecast.runtime.remote import is_connect
from themecast.steps.features.outputs import (
    FeaturesRecord,
    customer_view,
    event_partitions,
    event_rows,
    feature_columns,
)
from themecast.steps.sources.outputs import (
    LoadLog,
    ingest,
    latest_customer_load,
    latest_load,
    parts_in_force,
    usable_attributes,
)
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class UntouchedWorkspace(Workspace):
    """Its scratch rows are computed each time they are read, so that not even a folder is made."""

    def scratch(self, rows: DataFrame) -> DataFrame:
        return rows


@contextmanager
def with_sources_loaded(workspace: Workspace) -> Iterator[Workspace]:
    """This workspace; or, if a source was never loaded, a temporary one into which it has been."""
    conf = workspace.conf
    loads = (
        (conf.transactions, latest_load),
        (conf.customers, latest_customer_load),
        (conf.holdings, parts_in_force),
    )
    if all(loaded(workspace) for source, loaded in loads if source):
        yield workspace
        return
    spark = workspace.spark
    if is_connect(spark) or str(spark.conf.get("spark.master")).partition("[")[0] != "local":
        raise NotLoadedError("On a cluster, run `themecast ingest` first.")
    with TemporaryDirectory(prefix="themecast-") as folder:
        trial = Workspace(
            conf.model_copy(update={"workspace": folder, "catalog_schema": None}), spark
        )
        ingest(trial)
        with trial.tracking():
            yield trial


class NotLoadedError(Exception):
    """The sources are not in the workspace, and no temporary one can be made."""


def latest_day(workspace: Workspace) -> date:
    now = datetime.now(ZoneInfo(workspace.conf.timezone))
    if built := workspace.runs.last_day(FeaturesRecord.step, before=date.max):
        return built
    if not workspace.conf.transactions:
        return now.date()
    end = feed_end([entry["facts"] for entry in LoadLog(workspace, "transactions").files], now)
    return min(end.astimezone(now.tzinfo).date() + timedelta(1), now.date())


def view_on(workspace: Workspace, as_of: date) -> Callable[[Sequence[str]], DataFrame]:
    """The day's `customer_view`. Features that are not stored as the settings ask are computed."""
    from themecast.features import frames

    try:
        customer_view(workspace, as_of, ())
    except ThemecastError:
        events = event_rows(workspace, before=as_of)
    else:
        return partial(customer_view, workspace, as_of)
    spine = events.selectExpr("customer_id", f"DATE'{as_of}' AS as_of").distinct()
    rows = frames.for_spine(spine, events, feature_columns(workspace), event_partitions(workspace))
    rows = workspace.scratch(rows.drop("as_of", "events", "summary"))
    rows = rows.select("*", *usable_attributes(workspace, rows)).drop("attributes")
    return partial(frames.as_maps, rows, workspace.conf.features.definitions())
