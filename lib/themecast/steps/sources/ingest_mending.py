"""Mends what was loaded: undoes files, reads them again, and loads rows that had been rejected."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from themecast.errors import ThemecastError, TryLaterError
from themecast.ingest.files import Export
from themecast.ingest.guards import check_load
from themecast.ingest.overlaps import overlap
from themecast.ingest.profiling import total
from themecast.ingest.transactions import FIELDS, Feed
from themecast.steps.base import StepResult
from themecast.steps.sources import ingest_load as loading
from themecast.steps.sources.ingest_files import (
    Mending,
    first_covered,
    first_loads,
    good_rows,
    latest_entries,
    named_file,
    short,
    stored_rows,
    undone,
)
from themecast.steps.sources.ingest_load import Load
from themecast.steps.sources.ingest_log import Entry, LoadLog, among
from themecast.steps.sources.ingest_summary import facts, some
from themecast.steps.sources.loader import Loader, reading_stamp
from themecast.tables.ingest import REJECTED_ROWS
from themecast.workspace import Workspace

Files = Sequence[str | Path]


def to_undo(
    workspace: Workspace, log: Loader, feed: Feed, exports: Sequence[Export], files: Files
) -> Load:
    """The load that takes these files back, but for the rows that other files have too."""
    latest, order = latest_entries(log.files), first_loads(log.files)
    names = [named_file(given, list(latest)) for given in files]
    workspace.reads_history, taken_back = True, {}
    stored = stored_rows(workspace)
    for name in names:
        last = latest[name]
        span = last["facts"]["spans"].get("timestamp")
        first = first_covered(log.entries_of(name), last["stamp"], span, good_rows(last), stored)
        taken_back[name] = first or last["load"]
    kept = log.without(taken_back)
    gone = [e for e in log.files if e["file"] in names and e["load"] >= taken_back[e["file"]]]
    since = min(entry["facts"].get("first_load", entry["load"]) for entry in gone)

    def had_repeats(entry: Entry) -> bool:
        return good_rows(entry) > sum(
            rows for (file, load), rows in stored.items() if file == entry["file"] and load >= since
        )

    near = [
        entry
        for name, entry in latest_entries(kept).items()
        if name not in names
        and entry["load"] >= since
        and any(overlap(entry["facts"]["spans"], e["facts"]["spans"], ["timestamp"]) for e in gone)
    ]
    sharing = {e["file"] for e in near if feed.source.files_overlap and had_repeats(e)}
    if missing := sharing - {export.name for export in exports}:
        raise ThemecastError(
            f"{some(sorted(missing))} may have some of the same rows, which must stay, but can no "
            "longer be read. Nothing was undone. Put that back for the moment, or undo it as well."
        )
    wanted = sharing | {entry["file"] for entry in near if entry["facts"].get("reversals")}
    again = sorted((e for e in exports if e.name in wanted), key=lambda e: order[e.name])
    mending = Mending(taken_back, {export.name: order[export.name] for export in again}, True)
    load = loading.profile(workspace, log, feed, again)
    return replace(load, mending=mending, notes=_earlier_contents(kept, names))


def to_reload(
    workspace: Workspace, log: Loader, feed: Feed, exports: Sequence[Export], files: Files
) -> Load:
    """The load that reads these files again; without any, every file that was not undone."""
    if files:
        names = {named_file(given, [export.name for export in exports]) for given in files}
        exports = [export for export in exports if export.name in names]
    else:
        left_out = undone(log, exports)
        exports = [export for export in exports if export not in left_out] or left_out
    if not exports:
        raise ThemecastError("None of the loaded files is in place. Put them back to reload them.")
    exports = [log.whole(export, feed.source, FIELDS, loading.watched) for export in exports]
    latest, order = latest_entries(log.files), first_loads(log.files)
    same = {e.name: order[e.name] for e in exports if e.stamp and e.stamp == _stamp(latest, e.name)}
    workspace.reads_history, taken_back = True, {}
    load = loading.profile(
        workspace, log, feed, sorted(exports, key=lambda e: same.get(e.name, log.next))
    )
    stored = stored_rows(workspace)
    for found in load.profiled:
        name, stamp = found.plan.export.name, found.plan.export.stamp
        spans = latest[name]["facts"]["spans"] if name in same else found.stats.spans
        rows = max(total([found], "good"), good_rows(latest[name]) if name in same else 0)
        if first := first_covered(
            log.entries_of(name), stamp, spans.get("timestamp"), rows, stored
        ):
            taken_back[name] = first
    kept, read = log.without(taken_back), [export.name for export in exports]
    notes = _earlier_contents(kept, read)
    if not files and (archived := sorted({entry["file"] for entry in kept} - set(read))):
        notes.append(f"The rows of {some(archived)} stay as they were read: no such file is there.")
    load = replace(load, mending=Mending(taken_back, same), notes=notes)
    loading.check(workspace.conf, log, load)
    return load


def load_rejected(workspace: Workspace, feed: Feed, exports: Sequence[Export]) -> StepResult:
    """Try the rejected rows of unchanged files once more, if the settings have changed."""
    log, stamp = Loader(workspace, "transactions"), reading_stamp(feed.source)
    tables = {export.name for export in exports if not export.paths}  # these are read again whole
    waiting = {
        name: entry
        for name, entry in latest_entries(log.files).items()
        if (entry["rejected"] or entry["facts"].get("is_retry"))
        and entry["facts"].get("settings") != stamp
        and name not in tables
    }
    if not waiting:
        return StepResult([], changed=False)
    there = [export for export in exports if export.stamp == _stamp(waiting, export.name)]
    try:
        result = _retry(workspace, log, feed, there) if there else StepResult([], changed=False)
    except TryLaterError:
        raise
    except ThemecastError as error:  # an old file must not hold up the new ones
        if LoadLog(workspace, "transactions").unfinished:
            raise
        result = StepResult([f"Rows rejected earlier still cannot load. {error}"], changed=False)
    tried = {export.name for export in there}
    if archived := sorted(
        n for n, e in waiting.items() if n not in tried and "settings" in e["facts"]
    ):
        result.lines.append(
            f"The settings have changed since rows of {some(archived)} were rejected. To try them "
            "again, put that back and pass --reload."
        )
    log = Loader(workspace, "transactions")
    log.amend(
        [e for name, e in latest_entries(log.files).items() if name in waiting],
        settings=stamp,
        is_retry=False,
    )
    return result


def _retry(workspace: Workspace, log: Loader, feed: Feed, exports: Sequence[Export]) -> StepResult:
    """Only the rejected lines load: the new settings may read the others differently."""
    from themecast.ingest.scan import scan_rejections

    latest, order = latest_entries(log.files), first_loads(log.files)
    load = loading.profile(workspace, log, feed, sorted(exports, key=lambda e: order[e.name]))
    load = replace(
        load, mending=Mending({}, {export.name: order[export.name] for export in exports})
    )
    lenient = feed.source.model_copy(update={"max_rejected": 1})
    check_load(load.profiled, lenient, loading.currencies(log.files))
    of_files, place = among("file", [export.name for export in exports]), ["file", "line"]
    before = workspace.scratch(workspace.read(REJECTED_ROWS).where(of_files).select(place))
    plans = [found.plan for found in load.profiled]
    now = scan_rejections(workspace.spark, plans, load.feed.check, log.next)
    still = workspace.scratch(now.join(before, place, "left_semi"))
    mended = workspace.scratch(before.join(still, place, "left_anti"))
    if not (cured := mended.count()):
        return StepResult([], changed=False)

    feed, changes = loading.prepare(workspace, log, load, mended)
    known = []
    for found in load.profiled:
        was, new = latest[found.plan.export.name]["facts"], facts(found)
        kept = {
            n: was.get(n)
            for n in ("columns", "spending", "own_timezone", "amount_decimals", "settings")
        }
        known.append(
            new | kept | {"first_load": order[found.plan.export.name], "days": {}, "is_retry": True}
        )
    # The entries keep the earlier settings until the list is written, so a cut-off try is repeated.
    loading.begin(workspace, log, feed.labeller, load.profiled, known)
    accepted = changes.write(workspace, log)
    log.finish()
    workspace.replace_where(REJECTED_ROWS, of_files, workspace.if_few(still))
    left = still.count()
    tried = cured + left
    line = (
        f"Read again the {tried:,} rejected rows of {some([e.name for e in exports])}, under the "
        f"new settings: {accepted:,} accepted, {left:,} rejected."
    )
    counts = {"files": len(exports), "read": tried, "accepted": accepted, "rejected": left}
    return StepResult([line], counts | {"skipped": cured - accepted})


def _stamp(latest: dict[str, Entry], name: str) -> str | None:
    return latest[name]["stamp"] if name in latest else ""


def _earlier_contents(kept: Sequence[Entry], names: Sequence[str]) -> list[str]:
    overwritten = sorted({entry["file"] for entry in kept} & set(names))
    return [
        f"{short(name)} held other rows before it was overwritten, and those stay. "
        "Each further --undo takes back one such earlier content."
        for name in overwritten[:3]
    ]
