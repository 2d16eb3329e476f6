"""Stops a night whose feed has gone stale."""

from collections import Counter
from datetime import date, timedelta

import pyarrow.compute as pc

from themecast.errors import TryLaterError
from themecast.ingest.freshness import quiet_days
from themecast.steps.sources.ingest import latest_load
from themecast.steps.sources.known_at import days_past_feed
from themecast.tables.ingest import FEED_DAYS, TRANSACTIONS
from themecast.workspace import Workspace


def check_feed(workspace: Workspace, as_of: date) -> None:
    """Raise if the last days before `as_of` have far fewer rows than their weekdays usually do."""
    source = workspace.conf.transactions
    if source and source.allow_stale:
        return
    end = as_of - timedelta(days_past_feed(workspace, as_of))  # later rows have mistaken dates
    counts = {day: rows for day, rows in _rows_by_day(workspace, as_of).items() if day <= end}
    if quiet := quiet_days(counts, as_of):
        days = [f"{day} had {rows:,} rows (usually {usual:,.0f})" for day, rows, usual in quiet]
        shown = days if len(days) <= 6 else [*days[:3], "...", days[-1]]
        raise TryLaterError(
            f"The transaction feed looks stale: {', '.join(shown)}. Add the missing exports or "
            f"check --as-of: the latest rows are of {max(counts)}. To run the night all the same, "
            "pass --allow-stale or set `transactions.allow_stale: true`."
        )


def _rows_by_day(workspace: Workspace, as_of: date) -> Counter[date]:
    """Each load is counted once, so that no night reads the history for this."""
    counted = pc.max(workspace.collect(FEED_DAYS, ["load"])["load"]).as_py() or 0
    if (latest := latest_load(workspace)) > counted:
        new = workspace.read(TRANSACTIONS, load=slice(counted + 1, None))
        days = new.selectExpr("load", "to_date(known_at) AS day").groupBy("load", "day").count()
        rows = days.withColumnRenamed("count", "rows").toArrow().to_pylist()
        rows = rows or [{"load": latest, "day": as_of, "rows": 0}]  # it brought only repeats
        workspace.append(FEED_DAYS, FEED_DAYS.rows(rows))
    counts: Counter[date] = Counter()
    for row in workspace.collect(FEED_DAYS).to_pylist():
        counts[row["day"]] += row["rows"]
    return +counts
