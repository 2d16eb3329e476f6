"""Who may be contacted: consent, suppression and unsubscribes, as they stand now."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.rulebook import Rulebook
from themecast.config.campaigns import Campaign
from themecast.config.lists import ConsentSource
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.ingest import unread
from themecast.ingest.answers import channel_bits
from themecast.ingest.consent import ConsentReader
from themecast.ingest.customer_zones import ZONE_HINT
from themecast.ingest.customers import TIME_ZONES
from themecast.ingest.files import files_passed_over
from themecast.ingest.list_reader import ListReader, short_name
from themecast.ingest.suppression import SuppressionReader, known_names
from themecast.steps.contacts.list_checks import (
    CheckedList,
    Row,
    check_columns,
    check_if_small,
    check_list,
    last_night,
    loss_of,
)
from themecast.steps.contacts.outcome_files import has_any_report
from themecast.steps.contacts.unsubscribes import unknown_kinds, unsubscribes_now
from themecast.steps.sources.outputs import LoadLog, forgotten_among
from themecast.tables.decisions import CAMPAIGNS
from themecast.tables.ingest import CUSTOMERS
from themecast.tables.lists import CONTACT_LISTS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_FACTS = ("customer_id", "consent", "quiet", "suppressed", "timezone")

_ALERT_SPAN = timedelta(14)
_MOST_IN_DOUBT, _FEWEST_IN_DOUBT = 1 / 5, 10


class ContactLists(NamedTuple):
    parts: list[DataFrame]
    """None or one, with at most a row per `customer_id`, and columns of `FACTS`."""
    notes: list[str]
    checks: list[Row]
    """For `record_lists`."""


@dataclass
class _List:
    """Statements about customers, and what the night says of them."""

    statements: DataFrame
    row: Row = field(default_factory=dict)
    """Of `contact_lists`; empty where nothing is said."""
    min_matched: float = 0
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class ReadLists:
    """Lists that have passed their checks."""

    workspace: Workspace
    checked: list[CheckedList]
    lists: list[_List]
    alerts: list[Row]

    @property
    def consenting(self) -> DataFrame | None:
        """The `customer_id` of each yes; None under `consent: everyone`."""
        if not isinstance(self.workspace.conf.consent, ConsentSource):
            return None
        return self.lists[0].statements.where("agreed <> 0").select("customer_id")

    def matched(self, customers: DataFrame, *, subset: bool = False) -> ContactLists:
        workspace, conf = self.workspace, self.workspace.conf
        unspoken = (forgotten_among(workspace, customers), _addresses(workspace))
        lists = [*self.lists, *(_List(rows) for rows in unspoken if rows is not None)]
        parts, checks = [], self.alerts
        if lists:
            from themecast.ingest.statements import by_customer

            by_default = channel_bits(list(conf.channels))["all"] * (conf.consent == "everyone")
            rows = by_customer(customers, [one.statements for one in lists], by_default)
            rows = workspace.scratch(rows)
            for one in self.checked:
                one.refuse_change()
            checks = [*_matches(rows, lists, None if subset else customers), *checks]
            parts = [rows.select([name for name in rows.columns if name in _FACTS])]
        notes = [*_lines(checks), *(note for one in lists for note in one.notes)]
        return ContactLists(parts, notes, checks)


def check_lists(conf: Settings) -> None:
    """Refuse a missing file, or columns that leave any doubt, without Spark."""
    for reader in _readers(conf, ()):
        check_columns(reader)


def list_faults(workspace: Workspace) -> list[str]:
    """All that a night would refuse in the lists, whatever their size."""
    conf, faults = workspace.conf, []
    readers = _readers(conf, _campaign_names(workspace, load_campaigns(conf)))
    for reader, before in zip(readers, last_night(workspace, readers)[0], strict=True):
        try:
            check_list(workspace, reader, before, allow_shorter=False)
        except ThemecastError as error:
            faults.append(str(error))
    return faults


def check_list_sizes(workspace: Workspace, *, allow_shorter: bool = False) -> None:
    """Before a night's long steps: refuse a list that is gone, or small and damaged or shorter."""
    conf = workspace.conf
    readers = _readers(conf, _campaign_names(workspace, load_campaigns(conf)))
    for reader, before in zip(readers, last_night(workspace, readers)[0], strict=True):
        check_if_small(workspace, reader, before, allow_shorter=allow_shorter)


def contact_lists(
    workspace: Workspace,
    book: Rulebook,
    customers: DataFrame,
    *,
    allow_shorter: bool = False,
    subset: bool = False,
) -> ContactLists:
    """What the lists say now of these customers, given by `customer_id`. Call it within a step.

    Args:
        allow_shorter: Accept a list that has lost many rows since the last night.
        subset: These are only some of the customers, so few rows may match.
    """
    lists = read_lists(workspace, book, allow_shorter=allow_shorter)
    return lists.matched(customers, subset=subset)


def read_lists(workspace: Workspace, book: Rulebook, *, allow_shorter: bool = False) -> ReadLists:
    """The first half of `contact_lists`, which needs no customers."""
    readers = _readers(workspace.conf, _campaign_names(workspace, book.campaigns))
    befores, removed = last_night(workspace, readers)
    checked = [
        check_list(workspace, reader, before, allow_shorter=allow_shorter)
        for reader, before in zip(readers, befores, strict=True)
    ]
    lists = [_read(workspace, one, before) for one, before in zip(checked, befores, strict=True)]
    lists += _from_outcomes(workspace, book.as_of)
    alerts = [*map(_removed, removed), *_unread_outcomes(workspace, book.as_of)]
    return ReadLists(workspace, checked, lists, alerts)


def record_lists(workspace: Workspace, as_of: date, checks: Sequence[Row]) -> None:
    """Keep the lists' sizes and alerts, as a day is published."""
    if checks or workspace.has_rows(CONTACT_LISTS):
        # A day with no list has a row all the same, so that an older day is not the latest.
        rows = CONTACT_LISTS.rows(checks or [{"list": "consent", "name": "everyone"}])
        workspace.replace_day(CONTACT_LISTS, as_of, rows)


def _readers(conf: Settings, campaigns: Sequence[str]) -> list[ListReader]:
    channels = list(conf.channels)
    consent = [conf.consent] if isinstance(conf.consent, ConsentSource) else []
    return [
        *(ConsentReader(source, channels) for source in consent),
        *(SuppressionReader(source, channels, campaigns) for source in conf.suppression),
    ]


def _campaign_names(workspace: Workspace, campaigns: Sequence[Campaign]) -> list[str]:
    """Those that a suppression list may hold."""
    if not workspace.conf.suppression:
        return []
    decided = workspace.collect(CAMPAIGNS, ["as_of", "campaign"])
    former = [name for campaign in campaigns for name in campaign.formerly]
    return [*former, *known_names([campaign.name for campaign in campaigns], decided)]


def _read(workspace: Workspace, checked: CheckedList, before: Row | None) -> _List:
    reader, row = checked.reader, checked.row()
    plans = [found.plan for found in checked.profiled]
    if loss := loss_of(row, before):
        row["alert"] = f"{loss} That was allowed."
    elif not row["rows"]:
        row["alert"] = f"The {reader.kind} list {reader.name} has no rows."
    notes = unread.notes(reader.source, checked.profiled)
    if older := len(checked.exports) - len(plans):
        latest = short_name(plans[0].export)
        notes.append(f"Consent is read from {latest}, and not from {older:,} older.")
    return _List(reader.read(workspace.spark, plans), row, reader.source.min_matched, notes)


def _from_outcomes(workspace: Workspace, as_of: date) -> Iterator[_List]:
    now = unsubscribes_now(workspace, recent=as_of - _ALERT_SPAN)
    if now and now.rows:
        row: Row = {"list": "unsubscribes", "name": "outcomes", "rows": now.rows}
        if now.unmatched:
            row["alert"] = (
                f"Of the recent unsubscribes, {now.unmatched:,} named no customer and no message "
                "of ours, so stopped nothing. Put those people on a suppression list."
            )
        yield _List(now.stops, row, min_matched=1 / 5)
    if now and now.unknown:
        row = {"list": "unknown kinds", "name": "outcomes", "rows": now.unknown.total()}
        yield _List(now.held, row | {"alert": unknown_kinds(now.unknown)})


def _unread_outcomes(workspace: Workspace, as_of: date) -> list[Row]:
    """An alert where unsubscribes may have been reported, and are not read."""
    source = workspace.conf.outcomes
    if not source.path:
        return []
    if others := [PurePosixPath(path).name for path in files_passed_over(source)]:
        alert = (
            f"Files among the outcomes are not read, and may hold unsubscribes: "
            f"{', '.join(others[:5])}. List each under `outcomes.path` or `outcomes.unread_files`."
        )
    elif workspace.runs.last_day("decide", before=as_of) and not has_any_report(workspace):
        alert = "No file is at `outcomes.path`, so no unsubscribe is known. Check the path."
    else:
        return []
    return [{"list": "unsubscribes", "name": "outcomes", "alert": alert}]


def _addresses(workspace: Workspace) -> DataFrame | None:
    source = workspace.conf.customers
    if source is None:
        return None
    log = LoadLog(workspace, "customers")
    stored = {name for entry in log.finished for name in entry["facts"].get("kinds", ())}
    names = [n for n in TIME_ZONES if n in stored and source.columns.get(n) != ()]
    if not names:
        return None
    from themecast.ingest.statements import addresses

    return addresses(workspace.read(CUSTOMERS).where(f"load <= {log.latest}"), names)


def _removed(before: Row) -> Row:
    alert = f"The {before['list']} list {before['name']} is no longer in the settings."
    return {"list": before["list"], "name": before["name"], "alert": alert}


def _matches(rows: DataFrame, lists: Sequence[_List], customers: DataFrame | None) -> list[Row]:
    """The rows of `contact_lists`. Without `customers`, no share is judged."""
    sums = [f"sum(matches_{at}), count_if(matches_{at} > 0)" for at, _ in enumerate(lists)]
    in_doubt = "zone_in_doubt" if "zone_in_doubt" in rows.columns else "false"
    totals = f"array({', '.join(sums)})", f"count_if({in_doubt})"
    [(found, without_zone)] = rows.selectExpr(*totals).collect()
    everyone = cache(customers.count if customers is not None else int)
    checks = []
    for one, matches, matched in zip(lists, found[::2], found[1::2], strict=True):
        if not one.row:
            continue
        row: Row = one.row | {"matches": min(matches or 0, one.row["rows"])}
        # A list of the whole bank may have many rows of people who are not scored.
        if (
            row["matches"] < one.min_matched * row["rows"]
            and matched < one.min_matched * everyone()
        ):
            few = (
                f"Only {row['matches']:,} of the {row['rows']:,} rows of {row['name']} "
                f"({row['list']}) match a customer. Check that it has the same ids as the "
                f"transactions{', leading zeros included' * (row['list'] == 'consent')}."
            )
            row["alert"] = " ".join(filter(None, [row.get("alert"), few]))
        checks.append(row)
    return [*checks, _zones_in_doubt(without_zone, everyone())] if without_zone else checks


def _zones_in_doubt(count: int, customers: int) -> Row:
    fault = (
        f"For {count:,} customer{'s' * (count > 1)}, the time zone in `customers` is not known, or "
        "the consent list gives two"
    )
    fix = f"{ZONE_HINT}; or turn the column off with `columns: {{timezone: []}}`."
    if customers and count >= _FEWEST_IN_DOUBT and count > _MOST_IN_DOUBT * customers:
        raise ThemecastError(f"{fault}, so their quiet hours cannot be kept. {fix}")
    alert = f"{fault}, so they get no message. {fix}"
    return {"list": "time zones", "name": "customers", "alert": alert}


def alert_lines(checks: Sequence[Row]) -> list[str]:
    return [f"ALERT: {row['alert']}" for row in checks if "alert" in row]


def _lines(checks: Sequence[Row]) -> list[str]:
    sizes = [
        f"{row['list'].capitalize()} ({row['name']}): {row['rows']:,} rows, of which "
        f"{row['matches']:,} match a customer"
        for row in checks
        if "rows" in row
    ]
    return sizes + alert_lines(checks)
