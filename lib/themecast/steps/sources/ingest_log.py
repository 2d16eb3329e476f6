"""The record of a source's loads: which files are in, and whether the last load finished."""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from fnmatch import fnmatch
from functools import partial
from itertools import groupby
from math import inf
from operator import itemgetter
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from themecast.config.sources import Source
from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.ingest.damage import NoFileError
from themecast.ingest.feed_end import feed_end
from themecast.ingest.fields import Field
from themecast.ingest.files import Export, bare, find_exports, named
from themecast.ingest.plan import ReadPlan, plan_for
from themecast.steps.nights import NIGHT_STEPS, latest_night
from themecast.steps.sources.forgotten import forgotten_in
from themecast.tables import Table
from themecast.tables.ingest import LOADS, REJECTED_ROWS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from themecast.ingest.profiling import ExportProfile, Inspect

logger = logging.getLogger(__name__)

Entry = dict[str, Any]
"""A row of `loads`, with its facts parsed."""


class LoadLog:
    """One source's rows in `loads`.

    Delta has no transaction across tables, so a load is entered before its first write and
    marked finished after its last. The next ingest undoes one that was cut off in between.
    """

    def __init__(self, workspace: Workspace, source: str) -> None:
        self._workspace, self._source = workspace, source
        rows = workspace.collect(LOADS, source=source).sort_by("load").to_pylist()
        entries = [row | {"facts": json.loads(row["facts"])} for row in rows]
        self.finished = [entry for entry in entries if entry["finished"]]
        self.unfinished = [entry for entry in entries if not entry["finished"]]
        self.latest: int = self.finished[-1]["load"] if self.finished else 0
        self.next = self.latest + 1
        self._begun: list[dict[str, Any]] = []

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

    @property
    def last_taken_back(self) -> int:
        """The latest load that took rows back; 0 if none did."""
        return max((e["load"] for e in self.finished if "taken_back" in e["facts"]), default=0)

    def without(self, taken_back: Mapping[str, int]) -> list[Entry]:
        """`files`, less each of these files' entries from the given load on."""
        ends, standing = dict(taken_back), []
        for _, group in groupby(reversed(self.finished), itemgetter("load")):
            entries = list(group)
            standing += [e for e in entries if e["file"] and e["load"] < ends.get(e["file"], inf)]
            for entry in entries:
                for name, first in entry["facts"].get("taken_back", {}).items():
                    ends[name] = min(first, ends.get(name, first))
        return standing[::-1]

    def spans_taken_back(self, after: int) -> list[Sequence[int]]:
        """The first and last timestamp of each file whose rows a later load took back."""
        later = (e["facts"].get("taken_back", {}) for e in self.finished if e["load"] > after)
        names = {name for taken_back in later for name in taken_back}
        spans = (e["facts"].get("spans", {}) for e in self.finished if e["file"] in names)
        return [span["timestamp"] for span in spans if "timestamp" in span]

    def exports(self, source: Source, settings: object = None) -> list[Export]:
        """The source's exports, stamped with these settings. Loaded ones may all be archived."""
        try:
            exports = find_exports(source)
        except NoFileError:
            places = tuple(place for place in source.path if not self._is_archived(source, place))
            exports = find_exports(source.model_copy(update={"path": places}))
        if source.table:
            from themecast.ingest.scan import stamped

            exports = [stamped(self._workspace.spark, export) for export in exports]
        return [replace(e, stamp=e.stamp and fingerprint([e.stamp, settings])) for e in exports]

    def new_exports(self, source: Source, settings: object = None) -> list[Export]:
        """The exports that are new or have changed; all of them if these settings have."""
        return self.new_among(self.exports(source, settings))

    def new_among(self, exports: Sequence[Export]) -> list[Export]:
        loaded = {entry["file"]: entry["stamp"] for entry in self.finished}
        return [e for e in exports if e.stamp is None or e.stamp != loaded.get(e.name)]

    def first_plans(
        self, exports: Sequence[Export], source: Source, fields: Sequence[Field]
    ) -> list[ReadPlan]:
        """From the exports' heads. A file that lacks a column is refused before Spark starts."""
        from themecast.ingest.scan import spark_plan

        workspace, zone = self._workspace, self._workspace.conf.timezone
        files = {e.name: plan_for(e, source, fields, zone) for e in exports if e.paths}
        return [
            files.get(export.name) or spark_plan(workspace.spark, export, source, fields, zone)
            for export in exports
        ]

    def profile(
        self,
        exports: Sequence[Export],
        source: Source,
        fields: Sequence[Field],
        inspect: Inspect | None,
    ) -> list[ExportProfile]:
        """Check every row of these exports, in the light of earlier loads."""
        from themecast.ingest.scan import survey_exports

        plans = self.first_plans(exports, source, fields)
        logger.info("Checking %s", named(exports))
        # One day's few long ids may all pass for card numbers by chance.
        seen = sum((Counter(e["facts"].get("long_ids")) for e in self.finished), Counter[str]())
        has_long_ids, forgotten = seen["ids"] > seen["cards"], forgotten_in(self._workspace)
        plans = [replace(plan, has_long_ids=has_long_ids, forgotten=forgotten) for plan in plans]
        return survey_exports(self._workspace.spark, plans, inspect)

    def begin(self, profiled: Sequence[ExportProfile], facts: Sequence[dict[str, Any]]) -> None:
        """Enter the next load, with facts for each file or, if it has no file, for itself."""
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
        self._begun = [
            file | {"source": self._source, "load": self.next, "facts": json.dumps(known)}
            for file, known in zip(files or [{}], facts, strict=True)
        ]
        self._write(finished=False)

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
        rows = LOADS.rows(e | {"facts": json.dumps(e["facts"])} for e in self.finished)
        condition = f"source = '{self._source}' AND load <= {self.latest}"
        self._workspace.replace_where(LOADS, condition, rows)

    def write_rejections(self, profiled: Sequence[ExportProfile], inspect: Inspect | None) -> None:
        """Replace these files' rows in `rejected_rows`."""
        from themecast.ingest.scan import scan_rejections

        workspace = self._workspace
        plans = [found.plan for found in profiled if found.stats.counts["rejected"]]
        had_some = {entry["file"] for entry in self.finished + self.unfinished if entry["rejected"]}
        files = {found.plan.export.name for found in profiled} & had_some
        files |= {plan.export.name for plan in plans}
        write = partial(workspace.replace_where, REJECTED_ROWS, among("file", sorted(files)))
        if plans:
            write(scan_rejections(workspace.spark, plans, inspect, self.next))
        elif files:
            write(workspace.read(REJECTED_ROWS).limit(0))
        elif not workspace.exists(REJECTED_ROWS):
            workspace.append(REJECTED_ROWS, REJECTED_ROWS.rows([]))

    def _is_archived(self, source: Source, place: str) -> bool:
        """Whether a place has no file now, though files were loaded from it."""
        with suppress(NoFileError):
            return not find_exports(source.model_copy(update={"path": (place,)}))
        where = bare(place).rstrip("/")
        return any(
            name == where or name.startswith(f"{where}/") or fnmatch(name.lower(), pattern.lower())
            for name in {bare(entry["file"]) for entry in self.finished if entry["file"]}
            for pattern in [where.replace("**/", "*")]
        )

    def _write(self, finished: bool) -> None:
        rows = LOADS.rows(entry | {"finished": finished} for entry in self._begun)
        self._workspace.replace_where(
            LOADS, f"source = '{self._source}' AND load = {self.next}", rows
        )


def latest_night_start(workspace: Workspace, steps: Sequence[str] = NIGHT_STEPS) -> datetime | None:
    """When the latest finished night began. Late rows count as known from then on."""
    day = latest_night(workspace, steps)
    return workspace.start_of(day) if day else None


def days_past_feed(workspace: Workspace, as_of: date) -> int:
    """The whole days from the end of the loaded feed to the start of a day."""
    files = [entry["facts"] for entry in LoadLog(workspace, "transactions").files]
    latest = feed_end(files, datetime.now(UTC))
    return (workspace.start_of(as_of) - latest).days


def known_from(workspace: Workspace, rows: int, start: datetime) -> str:
    """The line that tells how many late rows were given the start of a night."""
    day = start.astimezone(ZoneInfo(workspace.conf.timezone)).date()
    counted = "1 row counts" if rows == 1 else f"{rows:,} rows count"
    return f"{counted} as known from {day}, the latest finished night."


def among(column: str, texts: Sequence[str]) -> str:
    quoted = ("'{}'".format(text.replace("\\", "\\\\").replace("'", "\\'")) for text in texts)
    return f"{column} IN ({', '.join(quoted)})"
