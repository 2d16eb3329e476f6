"""Loads reported outcomes, and keeps the `outcomes` table up to date."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from typing import TYPE_CHECKING

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.config.outcomes import Outcomes
from themecast.digests import fingerprint
from themecast.ingest import unread
from themecast.ingest.files import named
from themecast.ingest.list_reader import short_name
from themecast.ingest.profiling import ExportProfile, merged
from themecast.outcomes.kinds import Kinds, listed
from themecast.outcomes.reports import FIELDS, SCHEMA, Reports, is_empty
from themecast.steps.contacts.outputs import (
    has_any_report,
    load_unsubscribes,
    profile_reports,
    stamp_of,
    with_customer_ids,
)
from themecast.steps.features.outputs import changed_since
from themecast.steps.history.outputs import sent_messages
from themecast.steps.learning.calendar import Calendar, first_running_day
from themecast.steps.learning.outcome_writes import write_outcomes
from themecast.steps.learning.records import LearnRecord, Progress
from themecast.steps.sources.outputs import (
    Loader,
    labelling,
    latest_load,
    latest_night_start,
)
from themecast.tables.decisions import CAMPAIGNS
from themecast.tables.outcomes import OUTCOMES, REPORTED_OUTCOMES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)


def has_reports(workspace: Workspace, as_of: date) -> bool:
    """Whether there is a source to read. Until a day has been decided, it may have no file yet."""
    if not workspace.conf.outcomes.is_reported:
        return False
    return has_any_report(workspace) or bool(workspace.runs.last_day("decide", before=as_of))


def check_reports(workspace: Workspace, as_of: date) -> None:
    """Refuse a missing file, or a missing column in a new one, before a night's long steps."""
    source = workspace.conf.outcomes
    if source.path and has_reports(workspace, as_of):
        loads = Loader(workspace, "outcomes")
        for export in loads.new_among(loads.listed(source, stamp_of(source))):
            is_empty(export, source)


def load_reports(workspace: Workspace) -> list[str]:
    """Add new and changed files to `reported_outcomes` and `unsubscribes`.

    Any bad row stops the whole load.
    """
    source, loads = workspace.conf.outcomes, Loader(workspace, "outcomes")
    stops = load_unsubscribes(workspace)
    if not (exports := loads.new_exports(source, FIELDS, settings=stamp_of(source))):
        return stops
    decided = workspace.collect(CAMPAIGNS, ["as_of", "campaign"]).sort_by("as_of")["campaign"]
    names = [*decided.unique().to_pylist(), *(c.name for c in load_campaigns(workspace.conf))]
    reports = Reports(Kinds.of(source), names)
    profiled = profile_reports(workspace, loads, exports, FIELDS, reports.inspect)
    filled = [found for found in profiled if found.stats.counts["credited"]]
    new, unmatched = _unseen(workspace, loads, filled, reports) if filled else (None, 0)
    # Readers skip the rows of a load that is not entered yet.
    if new is not None:
        workspace.replace_where(REPORTED_OUTCOMES, {"load": loads.next}, workspace.if_few(new))
    elif workspace.has_rows(REPORTED_OUTCOMES, load=loads.next):
        workspace.upkeep.delete(REPORTED_OUTCOMES, {"load": loads.next})
    facts = [{"bounces": found.stats.counts["credited"]["bounce"]} for found in profiled]
    loads.begin(profiled, facts, finished=True)
    return [*_lines(source, profiled, unmatched), *stops]


def _unseen(
    workspace: Workspace, loads: Loader, profiled: Sequence[ExportProfile], reports: Reports
) -> tuple[DataFrame, int]:
    """The next load's rows, and how many others cannot be tied to a customer and campaign."""
    from pyspark.sql import functions as F
    from pyspark.sql.pandas.types import from_arrow_schema

    from themecast.ingest.scan import scan
    from themecast.outcomes.credit import unseen, with_messages

    plans, unmatched = [found.plan for found in profiled], 0
    rows = scan(workspace.spark, plans, reports.read, from_arrow_schema(SCHEMA))
    rows = with_customer_ids(workspace, rows, loosely=False)
    names_messages = any("message_id" in plan.layout.positions for plan in plans)
    earliest = min(found.stats.spans["timestamp"][0] for found in profiled)
    if names_messages:
        first = datetime.fromtimestamp(earliest / 1e6, UTC).date()
        first -= timedelta(workspace.conf.outcomes.longest_window + 2)
        rows = with_messages(rows, sent_messages(workspace, first))
    if names_messages or workspace.conf.outcomes.contact_key:
        rows = workspace.scratch(rows)
        is_whole = F.col("customer_id").isNotNull() & F.col("campaign").isNotNull()
        rows, unmatched = rows.where(is_whole), rows.where(~is_whole).count()
    floor = latest_night_start(workspace, ("learn", "decide"))
    is_recent = F.col("timestamp") >= F.timestamp_micros(F.lit(earliest))  # no older can repeat
    new = unseen(rows, _reports(workspace, loads.latest).where(is_recent), floor)
    return new.withColumn("load", F.lit(loads.next)), unmatched


def _lines(source: Outcomes, profiled: Sequence[ExportProfile], unmatched: int) -> list[str]:
    read = merged(profiled, "credited").total()
    lines = [f"Read {read:,} outcomes from {named([found.plan.export for found in profiled])}."]
    if strange := merged(profiled, "strange"):
        shown = ", ".join(repr(name[:40]) for name, _ in strange.most_common(3))
        lines.append(f"{strange.total():,} name no campaign of ours, so earn no credit: {shown}.")
    if unmatched:
        lines.append(
            f"{unmatched:,} name no recent message or customer of ours, so earn no credit."
        )
    if ignored := merged(profiled, "ignored"):
        lines.append(f"Of kinds that are not used: {listed(ignored)}.")
    empty = [found.plan.export for found in profiled if not found.stats.counts["rows"]["read"]]
    if empty:
        shown = ", ".join(map(short_name, empty[:5])) + ", ..." * (len(empty) > 5)
        lines.append(f"{len(empty):,} empty file{'s' * (len(empty) > 1)} of outcomes: {shown}.")
    return lines + unread.notes(source, profiled)


def progress(workspace: Workspace) -> Progress:
    conf = workspace.conf
    rules = conf.outcomes.model_dump(include={"from_transactions", "window_days", "windows"})
    return Progress(
        rules=fingerprint([rules, labelling(workspace), conf.sensitive_themes, conf.timezone]),
        transactions=latest_load(workspace) if conf.outcomes.from_transactions else 0,
        reports=Loader(workspace, "outcomes").latest,
        decides=len(workspace.runs.of("decide")),
        delivers=len(workspace.runs.of("deliver")),
    )


def update_outcomes(workspace: Workspace, as_of: date) -> Progress:
    """Credit again the days that new rows or messages bear on. Returns the progress made.

    The table holds what happened before the latest day that was learned, whenever it was known.
    """
    now, last = progress(workspace), workspace.runs.latest(LearnRecord)
    then = last.record.progress if last else None
    until = max(as_of, then.until if then else as_of)
    first = min(first_running_day(workspace) or until, until)
    derives = bool(now.transactions) and first < until

    if then is None or then.rules != now.rules:
        is_needed = derives or now.reports or workspace.exists(OUTCOMES)
        since = date(1970, 1, 1) if is_needed else until
    else:
        runs = workspace.runs.of("decide")[then.decides :]
        runs += workspace.runs.of("deliver")[then.delivers :]
        since = min([then.until, *(run.as_of for run in runs if run.as_of)])
        since = min([since, *_earliest_new(workspace, then, now, first if derives else None)])
        since = since if derives or now.reports else until
    if since < until:
        log.info("Crediting outcomes")
        rows = _outcomes(workspace, Calendar(workspace, since, until), now, derives)
        write_outcomes(workspace, since, rows)
    return now.model_copy(update={"until": until})


def _earliest_new(
    workspace: Workspace, then: Progress, now: Progress, first: date | None
) -> list[date]:
    """The first day of the rows loaded since then; of transactions, from `first` on."""
    parts = []
    if now.reports > then.reports:
        new = _reports(workspace, now.reports).where(f"load > {then.reports}")
        # A bounce, or a delivery after one, changes the credit since its message was sent.
        days = (workspace.conf.outcomes.longest_window + 1) * _has_bounces(workspace)
        back = f"timestamp - IF(kind IN ('bounce', 'delivery'), {days}, 0) * INTERVAL 1 DAY"
        parts.append(new.selectExpr(f"{back} AS timestamp"))
    if first and now.transactions > then.transactions:
        new = changed_since(workspace, then.transactions)
        parts.append(new.where(new["timestamp"] >= workspace.start_of(first)))
    if not parts:
        return []
    times = reduce(lambda rows, more: rows.union(more), (p.select("timestamp") for p in parts))
    return [day for (day,) in times.selectExpr("to_date(min(timestamp))").collect() if day]


def _outcomes(
    workspace: Workspace, calendar: Calendar, loads: Progress, derives: bool
) -> DataFrame:
    from pyspark.sql import functions as F

    from themecast.outcomes import credit

    conf, time, since, until = workspace.conf, F.col("timestamp"), calendar.since, calendar.until
    during = (time >= workspace.start_of(since)) & (time < workspace.start_of(until))
    earliest = since - timedelta(conf.outcomes.longest_window + 1)
    messages, bounced = sent_messages(workspace, earliest, until), None
    reports = _reports(workspace, loads.reports)
    events = credit.reported(reports.where(during), calendar.frame)
    if derives:
        events = events.unionByName(calendar.conversions(messages))
    if _has_bounces(workspace):
        lately = reports.where(time >= workspace.start_of(earliest))
        bounced = credit.bounced(credit.reported(lately, calendar.frame), messages, conf.outcomes)
    return calendar.valued(credit.credited(events, messages, conf.outcomes, bounced))


def _has_bounces(workspace: Workspace) -> bool:
    return any(entry["facts"].get("bounces") for entry in Loader(workspace, "outcomes").finished)


def _reports(workspace: Workspace, finished: int) -> DataFrame:
    """The rows of the loads that finished."""
    return workspace.read(REPORTED_OUTCOMES).where(f"load <= {finished}")
