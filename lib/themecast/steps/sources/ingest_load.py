"""One load of transactions: checks its files, works out its changes, and writes them."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from themecast.config.settings import Settings
from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field
from themecast.ingest.files import Export
from themecast.ingest.guards import check_load
from themecast.ingest.ids import fit_the_driver
from themecast.ingest.labels import Labeller
from themecast.ingest.meanings import negative_debits
from themecast.ingest.overlaps import check_read_alike
from themecast.ingest.plan import ReadPlan
from themecast.ingest.profiling import ExportProfile, merged, total
from themecast.ingest.transactions import FIELDS, Feed
from themecast.ingest.watched import watched_fields
from themecast.steps.base import StepResult
from themecast.steps.sources.ingest_files import Mending
from themecast.steps.sources.ingest_log import Entry, LoadLog
from themecast.steps.sources.ingest_summary import facts, summary
from themecast.steps.sources.known_at import known_from, latest_night_start
from themecast.steps.sources.loader import Loader
from themecast.steps.sources.relabel import label_facts, store_themes, theme_names
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from themecast.steps.sources.ingest_writes import Changes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Load:
    """Files whose every row was checked, and what is to be done with them."""

    feed: Feed
    profiled: Sequence[ExportProfile] = ()
    mending: Mending = Mending()  # noqa: RUF009  it is frozen
    notes: Sequence[str] = ()


def source_of(conf: Settings) -> TransactionSource:
    if conf.transactions is None:
        raise ThemecastError(
            "The settings name no transactions. Add `transactions: {path: ..., columns: ...}`, "
            "or let `themecast init DIR --from FILE` write them."
        )
    return conf.transactions


def watched(plan: ReadPlan) -> list[Field]:
    return watched_fields([plan])


def profile(workspace: Workspace, log: Loader, feed: Feed, exports: Sequence[Export]) -> Load:
    """Read every row of these exports."""
    if not exports:
        return Load(feed)
    workspace.incoming_bytes += sum(export.size for export in exports)
    feed = replace(feed, hashes_ids=fit_the_driver(exports))
    fields = [*FIELDS, *watched_fields(log.first_plans(exports, feed.source, FIELDS))]
    profiled = log.profile(exports, feed.source, fields, feed.inspect)
    earlier = [entry["facts"].get("signs", {}) for entry in log.files]
    feed = replace(feed, negative_debits=negative_debits(profiled, earlier, feed.source.spending))
    turned = [found for found in profiled if found.plan.export.name in feed.negative_debits]
    if merged(turned, "signs")["negative_credits"]:  # these are rejected once the sign is known
        profiled = log.profile(exports, feed.source, fields, feed.inspect)
    return Load(replace(feed, has_cards_in_ids=bool(total(profiled, "cards_in_ids"))), profiled)


def check(conf: Settings, log: LoadLog, load: Load) -> None:
    """Raise unless the files may be stored beside the rows that remain."""
    files = log.without(load.mending.taken_back)
    check_timezone(files, conf)
    check_load(load.profiled, load.feed.source, currencies(files) if files else None)
    check_read_alike(load.profiled, [(entry["file"], entry["facts"]) for entry in files])


def currencies(files: Sequence[Entry]) -> set[str]:
    return {code for entry in files for code in entry["facts"].get("currencies", ())}


def check_timezone(files: Sequence[Entry], conf: Settings) -> None:
    """A date without a time is stored as midnight, which another zone would put on another day."""
    for entry in files:
        if (zone := entry["facts"]["timezone"]) != conf.timezone:
            raise ThemecastError(
                f"The workspace's transactions were read in the time zone {zone}, and `timezone` "
                f"is now {conf.timezone}. Set it back, or run `themecast ingest --reload` with "
                f"every loaded file in place, such as {entry['file']}."
            )


def prepare(
    workspace: Workspace, log: LoadLog, load: Load, only_lines: DataFrame | None = None
) -> tuple[Feed, Changes]:
    """The load's changes, and its feed with an id for each theme. Nothing is written."""
    from themecast.steps.sources.ingest_changes import find_changes

    workspace.reads_history |= bool(load.mending.taken_back)
    labeller = load.feed.labeller.with_ids(theme_names(workspace), merged(load.profiled, "themes"))
    start = latest_night_start(workspace)
    feed = replace(load.feed, labeller=labeller, not_before=start, with_reversals=True)
    return feed, find_changes(workspace, log, feed, load.profiled, load.mending, only_lines)


def write(workspace: Workspace, load: Load) -> StepResult:
    """Store a checked load."""
    from themecast.steps.sources import ingest_writes as writes

    log, mending = Loader(workspace, "transactions"), load.mending
    logger.info("Loading %s rows", f"{total(load.profiled, 'good'):,}")
    feed, changes = prepare(workspace, log, load)
    profiled, start = () if mending.is_undo else load.profiled, feed.not_before
    first = {f.plan.export.name: log.next for f in profiled} | dict(mending.first_loads)
    known: list[dict[str, Any]] = [
        facts(found) | {"first_load": first[found.plan.export.name]} for found in profiled
    ] or [{}]
    for found, entry in zip(profiled, known, strict=False):
        if (export := found.plan.export).table:
            entry["table_since"] = _table_since(log, export.name, mending, changes)
    if mending.taken_back:
        night_start = start and start.isoformat()
        known[0] |= {"taken_back": mending.taken_back, "night_start": night_start}
        known[0] |= {"is_cleared": False}
    begin(workspace, log, feed.labeller, profiled, known)
    accepted = changes.write(workspace, log)
    log.write_rejections(profiled, feed.check)
    log.finish()
    if mending.taken_back:
        writes.purge_taken_back(workspace, LoadLog(workspace, "transactions"))
    result = summary(workspace.conf, profiled, mending, accepted, changes.counts)
    if (
        accepted
        and start
        and (late := writes.count_late(workspace, log.next, profiled, changes, start))
    ):
        result.lines.append(known_from(workspace, late, start))
    result.lines.extend(load.notes)
    return result


def _table_since(log: LoadLog, name: str, mending: Mending, changes: Changes) -> int:
    """The first load whose rows the table still stands for, so that --reload replaces them."""
    earlier = [entry for entry in log.without(mending.taken_back) if entry["file"] == name]
    if not earlier or mending.taken_back or changes.counts.get("drops_old_days"):
        return log.next
    return int(earlier[-1]["facts"].get("table_since", earlier[0]["load"]))


def begin(
    workspace: Workspace,
    log: LoadLog,
    labeller: Labeller,
    profiled: Sequence[ExportProfile],
    known: Sequence[dict[str, Any]],
) -> None:
    log.begin(profiled, [one | label_facts(log, labeller) for one in known])
    store_themes(workspace, labeller)
