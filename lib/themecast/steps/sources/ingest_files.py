"""Which exports of transactions are which loaded files, and which stored rows they stand for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any

from themecast.config.base import is_uri
from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.endings import cut_line
from themecast.ingest.files import Export, bare
from themecast.redaction import without_credentials
from themecast.runtime.files import fsspec_filesystem
from themecast.steps.sources.ingest_log import Entry, LoadLog
from themecast.steps.sources.loader import Loader
from themecast.tables.ingest import TRANSACTIONS
from themecast.workspace import Workspace

_END_BYTES = 1 << 13
_TOO_LONG_FOR_CHANCE = 1_000


@dataclass(frozen=True)
class Mending:
    """What a load does besides adding new files."""

    taken_back: Mapping[str, int] = field(default_factory=dict)
    """The files whose rows go, each with the first load whose rows do."""
    first_loads: Mapping[str, int] = field(default_factory=dict)
    """The files that are read again unchanged, each with the load that first read it."""
    is_undo: bool = False
    """Files are read again only for the rows that they share with those taken back."""


def listed_exports(log: Loader, source: TransactionSource) -> list[Export]:
    """The source's exports. A loaded file that was moved, as to an archive, is still that file."""
    exports = log.listed(source)
    stamps, latest = {e.name: e.stamp for e in exports}, latest_entries(log.finished)
    missing: dict[int, list[Entry]] = {}
    for entry in reversed(log.finished):
        if entry["facts"].get("digest") and stamps.get(entry["file"]) != entry["stamp"]:
            missing.setdefault(entry["facts"]["size"], []).append(entry)
    listed = []
    for export in exports:
        was = None if export.name in latest else _moved_from(export, missing.get(export.size, ()))
        if was is None:
            listed.append(export)
        elif was["file"] not in stamps and was["stamp"] == latest[was["file"]]["stamp"]:
            stamps[was["file"]] = was["stamp"]
            listed.append(replace(export, name=was["file"], stamp=was["stamp"]))
    return listed


def identity(export: Export) -> dict[str, Any]:
    """The facts by which a file is known again in another place: its size and its two ends."""
    if len(export.paths) != 1:
        return {}
    files, path = fsspec_filesystem(export.paths[0])
    ends = (0, min(_END_BYTES, export.size)), (max(export.size - _END_BYTES, 0), export.size)
    try:
        content = b"".join(files.cat_file(path, *end) for end in ends)
    except OSError:  # reading its rows will say why
        return {}
    return {"size": export.size, "digest": sha256(content).hexdigest()[:16]}


def latest_entries(entries: Sequence[Entry]) -> dict[str, Entry]:
    return {entry["file"]: entry for entry in entries if entry["file"]}


def first_loads(entries: Sequence[Entry]) -> dict[str, int]:
    """The load that first read each file as it last was. Later files' corrections win."""
    latest = latest_entries(entries)
    return {name: e["facts"].get("first_load", e["load"]) for name, e in latest.items()}


def undone(log: LoadLog, exports: Sequence[Export]) -> list[Export]:
    """The exports that were taken back and have not changed since."""
    latest, stored = latest_entries(log.finished), latest_entries(log.files)
    return [
        export
        for export in exports
        if export.name in latest
        and export.stamp in (None, latest[export.name]["stamp"])
        and stored.get(export.name) is not latest[export.name]
    ]


def half_written(log: LoadLog, exports: Sequence[Export]) -> dict[str, int]:
    """The files that were loaded with their last line cut short, each with that load."""
    latest, found = latest_entries(log.files), {}
    for export in exports:
        entry = latest.get(export.name)
        if entry and (mark := entry["facts"].get("open_end")) and cut_line(export, mark):
            alike = (e for e in log.files if e["file"] == export.name)
            found[export.name] = min(e["load"] for e in alike if e["stamp"] == entry["stamp"])
    return found


def named_file(given: str | Path, names: Sequence[str]) -> str:
    """The one loaded file that a path, or the end of one, stands for."""
    text = without_credentials(str(given)) if is_uri(str(given)) else str(given)
    spellings = [text] if is_uri(text) else [text, str(Path(text).expanduser().resolve())]
    found = [
        n for n in names if n in spellings or (n[:1] == "/" and str(Path(n).resolve()) in spellings)
    ]
    ending = f"/{PurePosixPath(text)}"
    found = found or [name for name in names if bare(name).endswith(ending)]
    if len(found) > 1:
        raise ThemecastError(f"{text} may be {' or '.join(found[:5])}. Give its whole path.")
    if not found:
        hint = did_you_mean(short(text), map(short, names))
        raise ThemecastError(
            f"No transactions are stored from {text}.{hint} The table `loads` lists the files."
        )
    return found[0]


def short(name: str) -> str:
    return PurePosixPath(bare(name)).name


def stored_rows(workspace: Workspace) -> dict[tuple[str, int], int]:
    """The current rows by file and load."""
    counts = workspace.read(TRANSACTIONS).groupBy("file", "load").count()
    return {(file, load): rows for file, load, rows in counts.collect()}


def good_rows(entry: Entry) -> int:
    return entry["read"] - entry["rejected"] - entry["skipped"]


def first_covered(
    entries: Sequence[Entry],
    stamp: str | None,
    span: Sequence[int] | None,
    rows: int,
    stored: Mapping[tuple[str, int], int],
) -> int | None:
    """The first load of a file's name from which on one content of it holds all that was loaded.

    A file may have grown or been edited, or been overwritten with other days. Only in the first
    two cases does its content stand for the earlier loads too. A table's loads record the answer.

    Args:
        entries: Of that name, in order.
        stamp, span, rows: Of that content.
    """
    if entries and (since := entries[-1]["facts"].get("table_since")):
        return int(since)
    first, stamps = None, {stamp} - {None}
    for entry in reversed(entries):
        own = entry["facts"]["spans"].get("timestamp")
        later = (
            n
            for (file, load), n in stored.items()
            if file == entry["file"] and load >= entry["load"]
        )
        is_within = not own or bool(span and span[0] <= own[0] and own[1] <= span[1])
        # Two parts of one day, without clock times, have the same span by chance.
        is_conclusive = bool(own) and (own[0] < own[1] or good_rows(entry) == rows)
        is_edited = is_conclusive and list(own) == list(span or ())
        if not (entry["stamp"] in stamps or is_edited or (is_within and sum(later) <= rows)):
            break
        first, stamps = entry["load"], stamps | {entry["stamp"]} - {None}
    return first


def _moved_from(export: Export, entries: Sequence[Entry]) -> Entry | None:
    """Two small files may be equal by chance, so they need the same name as well."""
    is_long = export.size >= _TOO_LONG_FOR_CHANCE
    likely = [entry for entry in entries if is_long or short(entry["file"]) == short(export.name)]
    digest = identity(export).get("digest") if likely else None
    return next((entry for entry in likely if entry["facts"]["digest"] == digest), None)
