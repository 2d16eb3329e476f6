"""Loads reported outcomes, and keeps the `outcomes` table up to date."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal
from functools import reduce
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.ingest.files import find_exports, named
from themecast.ingest.plan import plan_for
from themecast.ingest.survey import merged, total
from themecast.outcomes.reports import FIELDS, SCHEMA, Reports
from themecast.steps.features.ledger import transaction_versions
from themecast.steps.sources.ingest import allowed, labelling, latest_load
from themecast.steps.sources.ingest_log import LoadLog, latest_night_start
from themecast.workspace import Workspace
from themecast.workspace.remote import frame_of
from themecast.workspace.tables.decisions import CAMPAIGNS, MESSAGES
from themecast.workspace.tables.outcomes import OUTCOMES, REPORTED_OUTCOMES

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

_CALENDAR = pa.schema(
    {"day": pa.date32(), "campaign": "string", "theme": "string", "value": pa.decimal128(24, 6)}
)


def has_reports(workspace: Workspace, as_of: date) -> bool:
    """Whether there is a source to read. Until a day has been decided, it may have no file yet."""
    source = workspace.conf.outcomes
    if not source.is_reported:
        return False
    try:
        find_exports(source)
    except ThemecastError:
        if workspace.runs.last_day("decide", before=as_of):
            raise
        return False
    return True


def check_reports(workspace: Workspace, as_of: date) -> None:
    """Refuse a missing file, or a missing column in a new one, before a night's long steps."""
    source = workspace.conf.outcomes
    if source.path and has_reports(workspace, as_of):
        for export in LoadLog(workspace, "outcomes").new_exports(source, source.kinds):
            if export.paths:
                plan_for(export, source, FIELDS)


def load_reports(workspace: Workspace) -> list[str]:
    """Add new and changed files to `reported_outcomes`. Any bad row stops the whole load."""
    source, loads = workspace.conf.outcomes, LoadLog(workspace, "outcomes")
    exports = loads.new_exports(source, source.kinds)
    if not exports:
        return []
    from pyspark.sql import functions as F
    from pyspark.sql.pandas.types import from_arrow_schema

    from themecast.ingest.scan import scan
    from themecast.outcomes.credit import unseen

    decided = workspace.collect(CAMPAIGNS, ["as_of", "campaign"]).sort_by("as_of")["campaign"]
    names = [*decided.unique().to_pylist(), *(c.name for c in load_campaigns(workspace.conf))]
    reports = Reports(source.kinds, names)
    surveyed = loads.survey(exports, source, FIELDS, reports.inspect)
    for found in surveyed:
        found.refuse_any_rejection()
    plans = [found.plan for found in surveyed]
    rows = scan(workspace.spark, plans, reports.read, from_arrow_schema(SCHEMA))
    floor = latest_night_start(workspace, ("learn", "decide"))
    new = unseen(rows, _reports(workspace, loads.latest), floor)
    loads.begin(surveyed, [{} for _ in surveyed])
    workspace.replace_where(
        REPORTED_OUTCOMES, f"load = {loads.next}", new.withColumn("load", F.lit(loads.next))
    )
    loads.finish()

    read = total(surveyed, "read") - total(surveyed, "skipped")
    lines = [f"Read {read:,} outcomes from {named(exports)}."]
    if strange := merged(surveyed, "strange"):
        shown = ", ".join(repr(name[:40]) for name, _ in strange.most_common(3))
        lines.append(f"{strange.total():,} name no campaign of ours, so earn no credit: {shown}.")
    return lines


def progress(workspace: Workspace) -> dict[str, Any]:
    """What `outcomes` is made from. Comparing two of these tells which days have changed."""
    conf = workspace.conf
    rules = conf.outcomes.model_dump(include={"from_transactions", "window_days", "windows"})
    return {
        "rules": fingerprint([rules, labelling(workspace), conf.sensitive_themes, conf.timezone]),
        "transactions": latest_load(workspace) if conf.outcomes.from_transactions else 0,
        "reports": LoadLog(workspace, "outcomes").latest,
        "decides": len(workspace.runs.of("decide")),
    }


def update_outcomes(workspace: Workspace, as_of: date) -> dict[str, Any]:
    """Credit again the days that new rows or messages bear on. Returns the progress made.

    The table holds what happened before the latest day that was learned, whenever it was known.
    """
    now, last = progress(workspace), workspace.runs.latest("learn")
    then = last.details["progress"] if last else {}
    until = max(as_of, date.fromisoformat(then.get("until", as_of.isoformat())))
    running = workspace.collect(CAMPAIGNS, ["as_of", "campaign", "theme", "rules", "status"])
    running = [row for row in running.sort_by("as_of").to_pylist() if row["status"] == "running"]
    first = min(running[0]["as_of"] if running else until, until)
    derives = bool(now["transactions"]) and first < until

    if then.get("rules") != now["rules"]:
        is_needed = derives or now["reports"] or workspace.exists(OUTCOMES)
        since = date(1970, 1, 1) if is_needed else until
    else:
        decided = [run.as_of for run in workspace.runs.of("decide")[then["decides"] :] if run.as_of]
        since = min([date.fromisoformat(then["until"]), *decided])
        since = min([since, *_earliest_new(workspace, then, now, first if derives else None)])
        since = since if derives or now["reports"] else until
    if since < until:
        log.info("Crediting outcomes")
        calendar = _calendar(workspace, running, since, until)
        rows = _outcomes(workspace, calendar, since, until, now, derives)
        workspace.replace_where(OUTCOMES, f"day >= '{since}'", workspace.if_few(rows))
    return now | {"until": until.isoformat()}


def _earliest_new(
    workspace: Workspace, then: Mapping[str, Any], now: Mapping[str, Any], first: date | None
) -> list[date]:
    """The first day of the rows loaded since then; of transactions, from `first` on."""
    parts = []
    if now["reports"] > then["reports"]:
        parts.append(_reports(workspace, now["reports"]).where(f"load > {then['reports']}"))
    if first and now["transactions"] > then["transactions"]:
        new = transaction_versions(workspace).where(f"load > {then['transactions']}")
        parts.append(new.where(new["timestamp"] >= workspace.start_of(first)))
    if not parts:
        return []
    times = reduce(lambda rows, more: rows.union(more), (p.select("timestamp") for p in parts))
    return [day for (day,) in times.selectExpr("to_date(min(timestamp))").collect() if day]


def _calendar(
    workspace: Workspace, running: list[dict[str, Any]], since: date, until: date
) -> DataFrame:
    """A row per campaign and day within the window of a day on which it ran, as it last ran."""
    days = {}
    for row in running:
        window = workspace.conf.outcomes.window(row["campaign"])
        if (since - row["as_of"]).days <= window:
            value = round(Decimal(json.loads(row["rules"])["value"] or 0), 6)
            for day in (row["as_of"] + timedelta(later) for later in range(window + 1)):
                days[day, row["campaign"]] = row | {"day": day, "value": value}
    rows = [row for (day, _), row in days.items() if since <= day < until]
    return frame_of(workspace.spark, pa.Table.from_pylist(rows, _CALENDAR))


def _outcomes(
    workspace: Workspace,
    calendar: DataFrame,
    since: date,
    until: date,
    loads: Mapping[str, Any],
    derives: bool,
) -> DataFrame:
    from pyspark.sql import functions as F

    from themecast.outcomes import credit

    conf, time = workspace.conf, F.col("timestamp")
    during = (time >= workspace.start_of(since)) & (time < workspace.start_of(until))
    events = credit.reported(_reports(workspace, loads["reports"]).where(during), calendar)
    if derives:
        bought = transaction_versions(workspace).where(during & allowed(conf))
        events = events.unionByName(credit.purchases(bought, calendar))
    earliest = since - timedelta(conf.outcomes.longest_window + 1)
    messages = workspace.read(MESSAGES).where(F.col("as_of").between(earliest, until))
    return credit.credited(events, messages, conf.outcomes)


def _reports(workspace: Workspace, finished: int) -> DataFrame:
    """The rows of the loads that finished."""
    return workspace.read(REPORTED_OUTCOMES).where(f"load <= {finished}")
