"""The record of a source's loads: which files are in, and whether the last load finished."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from math import inf
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from themecast.errors import ThemecastError
from themecast.tables import Table
from themecast.tables.ingest import LOADS, REJECTED_ROWS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from themecast.ingest.profiling import ExportProfile

logger = logging.getLogger(__name__)

Entry = dict[str, Any]
"""A row of `loads`, with its facts parsed."""
_NO_FILE = dict.fromkeys(column.name for column in LOADS.columns)


class LoadLog:
    """One source's rows in `loads`.

    Delta has no transaction across tables, so a load is entered before its first write and
    marked finished after its last. The next ingest undoes one that was cut off in between.
    """

    def __init__(self, workspace: Workspace, source: str) -> None:
        self._workspace, self._source = workspace, source
        entries = [entry for entry in _entries(workspace) if entry["source"] == source]
        self.finished = [entry for entry in entries if entry["finished"]]
        self.unfinished = [entry for entry in entries if not entry["finished"]]
        self.latest: int = self.finished[-1]["load"] if self.finished else 0
        self.next = self.latest + 1
        self._begun: list[Entry] = []

    def settled(self) -> LoadLog:
        """This log, unless the tables may hold half a load."""
        if self.unfinished:
            raise ThemecastError(
                f"The last load of {self._source} did not finish. Run `themecast ingest` again."
            )
        return self

    @property
    def files(self) -> list[Entry]:
        """The entries of the files whose rows are stored: those not undone or replaced since."""
        return self.without({})

    def entries_of(self, name: str) -> list[Entry]:
        return [entry for entry in self.files if entry["file"] == name]

    @property
    def last_taken_back(self) -> int:
        """The latest load that took rows back; 0 if none did."""
        return max((e["load"] for e in self.finished if "taken_back" in e["facts"]), default=0)

    def without(self, taken_back: Mapping[str, int]) -> list[Entry]:
        """`files`, less each of these files' entries from the given load on."""
        ends, stored = dict(taken_back), []
        for _, group in groupby(reversed(self.finished), itemgetter("load")):
            entries = list(group)
            stored += [e for e in entries if e["file"] and e["load"] < ends.get(e["file"], inf)]
            for entry in entries:
                for name, first in entry["facts"].get("taken_back", {}).items():
                    ends[name] = min(first, ends.get(name, first))
        return stored[::-1]

    def spans_taken_back(self, after: int) -> list[Sequence[int]]:
        """The first and last timestamp of each file whose rows a later load took back."""
        later = (e["facts"].get("taken_back", {}) for e in self.finished if e["load"] > after)
        names = {name for taken_back in later for name in taken_back}
        spans = (e["facts"].get("spans", {}) for e in self.finished if e["file"] in names)
        return [span["timestamp"] for span in spans if "timestamp" in span]

    def begin(
        self,
        profiled: Sequence[ExportProfile],
        facts: Sequence[dict[str, Any]],
        *,
        finished: bool = False,
    ) -> None:
        """Enter the next load, with facts for each file or, if it has no file, for itself.

        Args:
            finished: Its rows are written already, and would do no harm if this were cut off.
        """
        files = [
            {
                "file": found.plan.export.name,
                "stamp": found.plan.export.stamp,
                "read": found.stats.counts["rows"]["read"],
                "rejected": found.stats.counts["rejected"].total(),
                "skipped": found.stats.counts["rows"]["skipped"],
            }
            for found in profiled
        ]
        for known, found in zip(facts, profiled, strict=False):
            known["long_ids"] = found.stats.counts["long_ids"]
            if (table := found.plan.export.table) and table.state:
                reading = {**table.state.reading, **found.shown_reading()}
                known["table"] = replace(table.state, reading=reading).changes_from(table.before)
        self._begun = [
            _NO_FILE
            | file
            | {"source": self._source, "load": self.next, "facts": json.loads(json.dumps(known))}
            for file, known in zip(files or [{}], facts, strict=True)
        ]
        self._write(finished)

    def append(self, table: Table, rows: DataFrame) -> int:
        """Append rows and say how many. Delta makes no commit for none."""
        before, new = self._workspace.version(table), self._workspace.if_few(rows)
        if before is not None and isinstance(new, pa.Table) and not len(new):
            return 0
        commit = self._workspace.append(table, new)
        return commit.rows if commit.version != before else 0

    def finish(self) -> None:
        """Mark the load finished. Without `begin`, this drops what is left of an undone one."""
        files = [entry["file"] for entry in self.unfinished if entry["rejected"]]
        if files and not self._begun and self._workspace.exists(REJECTED_ROWS):
            condition = f"{among('file', files)} AND load = {self.next}"
            self._workspace.replace_where(REJECTED_ROWS, condition, REJECTED_ROWS.rows([]))
        self._write(finished=True)

    def amend(self, entries: Sequence[Entry], **facts: Any) -> None:
        """Add facts to some of the finished entries, in one commit."""
        for entry in entries:
            entry["facts"] |= facts
        if numbers := [entry["load"] for entry in entries]:
            loads = range(min(numbers), max(numbers) + 1)
            self._replace(loads, [entry for entry in self.finished if entry["load"] in loads])

    def _write(self, finished: bool) -> None:
        entries = [entry | {"finished": finished} for entry in self._begun]
        self._replace(range(self.next, self.next + 1), entries)

    def _replace(self, loads: range, new: Sequence[Entry]) -> None:
        """Swap the source's rows of these loads for `new`."""
        workspace, source = self._workspace, self._source
        kept = [e for e in _entries(workspace) if e["source"] != source or e["load"] not in loads]
        workspace.while_locked.pop(LOADS.name, None)  # in case the write fails
        rows = LOADS.rows(entry | {"facts": json.dumps(entry["facts"])} for entry in new)
        condition = {"source": source, "load": slice(loads.start, loads.stop)}
        commit = workspace.replace_where(LOADS, condition, rows)
        _remember(workspace, commit.version, sorted([*kept, *new], key=itemgetter("load")))


def _entries(workspace: Workspace) -> list[Entry]:
    """All of `loads`, in order. A run that holds the lock reads it once."""
    version = workspace.version(LOADS) if workspace.is_locked else None
    known, entries = workspace.while_locked.get(LOADS.name, (None, None))
    if entries is None or known != version:
        rows = workspace.collect(LOADS).sort_by("load").to_pylist()
        entries = [row | {"facts": json.loads(row["facts"])} for row in rows]
        _remember(workspace, version, entries)
    return entries


def _remember(workspace: Workspace, version: int | None, entries: list[Entry]) -> None:
    if workspace.is_locked:
        workspace.while_locked[LOADS.name] = version, entries


def among(column: str, texts: Sequence[str]) -> str:
    """A condition for Spark and delta-rs alike, which escape quotes and backslashes differently."""

    def literal(text: str) -> str:
        spelt = re.sub(r"['\\]", lambda found: f"', chr({ord(found[0])}), '", text)
        return f"'{text}'" if spelt == text else f"concat('{spelt}')"

    return f"{column} IN ({', '.join(map(literal, texts))})"
