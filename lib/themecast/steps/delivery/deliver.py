"""`themecast deliver`: hand a day's messages to the sender, each of them once."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from themecast.allocation.rules.rulebook import Rulebook
from themecast.config.base import is_uri
from themecast.config.campaigns import Campaign
from themecast.errors import ThemecastError
from themecast.runtime.files import mounted
from themecast.steps.base import StepResult, step
from themecast.steps.contacts.outputs import check_contacts, check_list_sizes, contact_lists
from themecast.steps.decisions.outputs import check_settings
from themecast.steps.delivery.batches import DeliveryBatch, batches, stored
from themecast.steps.delivery.columns import (
    SenderColumn,
    decided_campaigns,
    sender_columns,
    with_sender_columns,
)
from themecast.steps.delivery.destinations import Destination, Folder, SenderTable
from themecast.steps.delivery.drafting import Drafted, Drafter
from themecast.steps.delivery.withholding import with_reasons
from themecast.steps.history.outputs import published, sent_messages, with_former_names
from themecast.tables import Table
from themecast.tables.decisions import MESSAGES
from themecast.tables.delivery import DELIVERIES, WITHHELD_MESSAGES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ROWS_PER_TASK = 500_000


@step("deliver")
def deliver(
    workspace: Workspace,
    as_of: date,
    *,
    out: str | Path | None = None,
    until: str | time | datetime | None = None,
    allow_shorter_lists: bool = False,
) -> StepResult:
    """Hand over the day's messages that have not been yet, less those that the lists now forbid.

    A batch of that day that was cut off is finished first.

    Args:
        out: A folder or URI, in place of the settings' `deliver.out` or `deliver.table`.
        until: Leave the messages whose `send_at` is later for another run.
    """
    latest = _instant(workspace, as_of, until)
    if not (plan := published(workspace, as_of)):
        raise ThemecastError(
            f"{as_of} is not decided, so it has no messages. Check --as-of, or run "
            f"`themecast nightly --as-of {as_of}`."
        )
    earlier = batches(workspace, as_of=as_of)
    if _is_all_handed_over(workspace, as_of, earlier):
        return _result(workspace, as_of, [], [])
    check_list_sizes(workspace, allow_shorter=allow_shorter_lists)
    named = with_former_names(workspace, as_of, check_settings(workspace.conf)).campaigns
    campaigns = decided_campaigns(workspace, as_of, named)
    columns = check_delivery(workspace, campaigns)
    handing = _Handing(
        workspace,
        Rulebook(workspace.conf, named, as_of),
        campaigns,
        columns,
        _destination(workspace, out, columns),
        allow_shorter_lists,
        sum(row["sent"] for row in plan),
        notes=[],
    )
    done = [handing.resume(batch) for batch in earlier if batch.state != "finished"]
    done += handing.new_batch(latest, is_first=not earlier)
    if latest:
        handing.notes.append(f"Any message after {latest:%Y-%m-%d %H:%M} waits for another run.")
    return _result(workspace, as_of, done, handing.notes, is_whole=latest is None)


def check_delivery(workspace: Workspace, campaigns: list[Campaign]) -> list[SenderColumn]:
    """Refuse columns that cannot be filled, without Spark."""
    columns = sender_columns(workspace, campaigns)
    own = {column.held_in: column.name for column in columns if column.kind == "customer"}
    if own and workspace.conf.customers:
        check_contacts(workspace.conf.customers, own)
    return columns


@dataclass(frozen=True)
class _Handing:
    """Drafts come first, then our record, and only then does the sender see anything."""

    workspace: Workspace
    book: Rulebook
    campaigns: list[Campaign]
    columns: list[SenderColumn]
    destination: Destination
    allow_shorter_lists: bool
    planned: int
    notes: list[str]

    def new_batch(self, until: datetime | None, *, is_first: bool) -> list[DeliveryBatch]:
        """None, if nothing is due. A day's first batch is written even so, for a waiting sender."""
        as_of, taken = (
            self.book.as_of,
            {b.batch for b in batches(self.workspace, as_of=self.book.as_of)},
        )
        names = (f"{as_of}-{number:03d}" for number in count(1))
        name = next(n for n in names if n not in taken and not self.destination.is_taken(n))
        batch = DeliveryBatch(as_of, name, datetime.now(UTC), until, self.destination.name)
        drafted = self._draft(batch, self._due)
        if not (is_first or drafted.by_channel or drafted.withheld):
            self.destination.discard(batch)
            return []
        return [
            self._hand_over(stored(self.workspace, batch), drafted, WITHHELD_MESSAGES, DELIVERIES)
        ]

    def resume(self, batch: DeliveryBatch) -> DeliveryBatch:
        """What the sender cannot have seen is checked against the lists, and drafted, again."""
        workspace, destination = self.workspace, self.destination
        self.notes.append(f"Finished batch {batch.batch}, which had been cut off.")
        if batch.state == "written":
            if batch.destination != destination.name:
                kind = Folder if "drafts" in batch.manifest else SenderTable
                destination = kind(workspace, batch.destination, self.columns)
            if not destination.is_untouched(batch):
                destination.release(batch)
                return stored(workspace, batch, state="finished")
        batch = stored(workspace, batch, state="begun", destination=self.destination.name)
        destination.discard(batch)
        if not workspace.has_rows(DELIVERIES, as_of=batch.as_of, batch=batch.batch):
            drafted = self._draft(batch, self._due)
            return self._hand_over(batch, drafted, WITHHELD_MESSAGES, DELIVERIES)
        drafted = self._draft(batch, self._recorded)
        return self._hand_over(batch, drafted, WITHHELD_MESSAGES)

    def _due(self, batch: DeliveryBatch) -> DataFrame:
        rows = self.workspace.read_day(MESSAGES, batch.as_of)
        rows = rows.where(rows["send_at"] <= batch.until) if batch.until else rows
        return self._without(rows, DELIVERIES, WITHHELD_MESSAGES)

    def _recorded(self, batch: DeliveryBatch) -> DataFrame:
        handed = self.workspace.read_day(DELIVERIES, batch.as_of).where(f"batch = '{batch.batch}'")
        sent = sent_messages(self.workspace, batch.as_of, batch.as_of)
        return sent.join(handed, "message_id", "left_semi")

    def _draft(
        self, batch: DeliveryBatch, rows_of: Callable[[DeliveryBatch], DataFrame]
    ) -> Drafted:
        workspace, csv, rows = self.workspace, self.destination.begin(batch), rows_of(batch)
        customers = rows.select("customer_id")
        lists = contact_lists(
            workspace, self.book, customers, allow_shorter=self.allow_shorter_lists, subset=True
        )
        self.notes.extend(note for note in lists.notes if note not in self.notes)
        rows = with_reasons(rows, lists.parts, self.book, self.campaigns)
        rows = with_sender_columns(workspace, rows, self.columns, self.campaigns)
        rows = rows.coalesce(workspace.partitions(self.planned / _ROWS_PER_TASK))
        drafter = Drafter(
            batch.batch, batch.handed_at, self.columns, csv, workspace.scratch_folder()
        )
        return drafter.draft(rows)

    def _hand_over(self, batch: DeliveryBatch, drafted: Drafted, *records: Table) -> DeliveryBatch:
        workspace, manifest = self.workspace, self.destination.seal(batch, drafted)
        for table in records:
            if files := drafted.parts.get(table.name):
                workspace.append_day(table, batch.as_of, files)
        counts = {"messages": drafted.by_channel.total(), "withheld": drafted.withheld.total()}
        batch = stored(workspace, batch, state="written", manifest=manifest, **counts)
        self.destination.release(batch)
        self.notes.extend(
            f"ALERT: {blank:,} messages have no {header}."
            for header, blank in drafted.blanks.items()
        )
        return stored(workspace, batch, state="finished")

    def _without(self, rows: DataFrame, *tables: Table) -> DataFrame:
        for table in tables:
            if self.workspace.has_rows(table, as_of=self.book.as_of):
                known = self.workspace.read_day(table, self.book.as_of).select("message_id")
                rows = rows.join(known, "message_id", "left_anti")
        return rows


def _is_all_handed_over(workspace: Workspace, as_of: date, earlier: list[DeliveryBatch]) -> bool:
    """Whether a run has taken the whole of the current plan."""
    decided = workspace.runs.latest("decide", as_of)
    return all(batch.state == "finished" for batch in earlier) and any(
        decided and batch.until is None and batch.handed_at > decided.finished_at
        for batch in earlier
    )


def _destination(
    workspace: Workspace, out: str | Path | None, columns: list[SenderColumn]
) -> Destination:
    conf = workspace.conf.deliver
    if place := mounted(str(out or conf.out or "")):
        local = place if is_uri(place) else str(Path(place).expanduser().absolute())
        return Folder(workspace, local, columns)
    if conf.table:
        return SenderTable(workspace, conf.table, columns)
    raise ThemecastError(
        "Say where the messages go: pass --out DIR, or set `deliver.out` or `deliver.table`."
    )


def _instant(
    workspace: Workspace, as_of: date, until: str | time | datetime | None
) -> datetime | None:
    """A time of the day, or a date and time; in the settings' zone unless it gives an offset."""
    if until is None:
        return None
    text = re.sub(r"^(\d):", r"0\1:", str(until).strip())
    try:
        if text == "24:00":
            found = datetime.combine(as_of + timedelta(1), time())
        elif re.match(r"\d\d:\d\d", text):
            found = datetime.combine(as_of, time.fromisoformat(text))
        else:
            found = datetime.fromisoformat(text if ":" in text else "")
    except ValueError:
        raise ThemecastError(
            f"--until {text!r} is no time. Write one as 14:00, or as 2025-03-31T14:00+02:00."
        ) from None
    return found.replace(tzinfo=found.tzinfo or ZoneInfo(workspace.conf.timezone))


def _result(
    workspace: Workspace,
    as_of: date,
    done: list[DeliveryBatch],
    notes: list[str],
    *,
    is_whole: bool = True,
) -> StepResult:
    lines, withheld = [], Counter[str]()
    for batch in done:
        channels = ", ".join(f"{n:,} {name}" for name, n in batch.manifest["channels"].items())
        place = batch.destination + f"/{batch.batch}" * ("drafts" in batch.manifest)
        lines.append(
            f"Handed over {batch.messages:,} messages{channels and f' ({channels})'} to {place}"
        )
        withheld.update(batch.manifest["withheld"])
    if withheld:
        reasons = ", ".join(f"{n:,} for {reason}" for reason, n in withheld.items())
        lines.append(f"Withheld {withheld.total():,} that the lists now forbid: {reasons}")
    everything = batches(workspace)
    last = [batch for batch in everything if batch.as_of == as_of][-1]
    if not done:
        lines.append(
            f"No message of {as_of} is {'left' if is_whole else 'due'} to hand over. "
            f"Its last batch, {last.batch}, went to {last.destination}."
        )
    notes = notes + [
        f"ALERT: batch {batch.batch} was cut off. Run `themecast deliver --as-of {batch.as_of}`."
        for batch in everything
        if batch.state != "finished"
    ]
    counts = {"messages": sum(batch.messages for batch in done), "withheld": withheld.total()}
    shown = ("batch", "destination", "messages", "withheld")
    details = {"batches": [{name: getattr(b, name) for name in shown} for b in done]}
    run = workspace.runs.latest("deliver", as_of)  # learning looks there for what was withheld
    is_recorded = run is not None and run.finished_at > last.handed_at
    return StepResult(lines + notes, counts, details, changed=bool(done) or not is_recorded)
