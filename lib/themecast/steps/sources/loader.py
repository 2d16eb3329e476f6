"""Finds what is new in a source, checks its rows, and stores those that are rejected."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from functools import reduce
from typing import TYPE_CHECKING

from themecast.config.sources import Source
from themecast.digests import fingerprint
from themecast.ingest.damage import NoFileError
from themecast.ingest.fields import Field
from themecast.ingest.files import Export, bare, find_exports, named
from themecast.ingest.plan import ReadPlan, plan_for
from themecast.ingest.table_state import TableRead, TableState
from themecast.steps.sources.forgotten import forgotten_in
from themecast.steps.sources.ingest_log import Entry, LoadLog, among
from themecast.tables.ingest import REJECTED_ROWS

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from themecast.ingest.profiling import ExportProfile, Inspect
    from themecast.steps.sources.table_changes import MoreFields

logger = logging.getLogger(__name__)

_NOT_FOR_READING = {"path", "table", "max_rejected", "allow_stale", "zeros_matter"}


class Loader(LoadLog):
    """A source's log, with the means to read the source in the light of it."""

    def listed(self, source: Source, settings: object = None) -> list[Export]:
        """The source's exports, stamped with these settings. Loaded ones may all be archived.

        This needs no Spark, so a catalog table has no stamp yet.
        """
        try:
            exports = find_exports(source)
        except NoFileError:
            places = tuple(place for place in source.path if not self._is_archived(source, place))
            exports = find_exports(source.model_copy(update={"path": places}))
        return [replace(e, stamp=e.stamp and fingerprint([e.stamp, settings])) for e in exports]

    def exports(self, source: Source, settings: object = None) -> list[Export]:
        """As `listed`, with a stamp for a catalog table too."""
        listed = self.listed(source, settings)
        return [e if e.stamp else self.whole(e, source, settings=settings) for e in listed]

    def new_among(self, exports: Sequence[Export]) -> list[Export]:
        loaded = {entry["file"]: entry["stamp"] for entry in self.finished}
        return [e for e in exports if e.stamp is None or e.stamp != loaded.get(e.name)]

    def new_exports(
        self,
        source: Source,
        fields: Sequence[Field],
        more: MoreFields | None = None,
        settings: object = None,
        listed: Sequence[Export] | None = None,
    ) -> list[Export]:
        """The files that are new or have changed, and the changed rows of tables.

        Args:
            fields, more: What is read. A change in a table's other columns is none.
            settings: When these change, everything is new.
            listed: In place of all the source's exports.
        """
        listed = self.listed(source, settings) if listed is None else listed
        new = {export.name for export in self.new_among(listed)}
        found = (
            (e if e.name in new else None)
            if e.paths
            else self._changed_rows(e, source, fields, more, settings)
            for e in listed
        )
        return [export for export in found if export]

    def whole(
        self,
        export: Export,
        source: Source,
        fields: Sequence[Field] = (),
        more: MoreFields | None = None,
        settings: object = None,
    ) -> Export:
        """A file as it is, or all the rows of a table."""
        if export.paths:
            return export
        from themecast.steps.sources.table_changes import TableSource

        table = TableSource.open(self._workspace, export, source, fields, more)
        read = table.whole(self._settings(source, settings), self._state(export))
        return _with_rows(export, read, settings)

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
        from themecast.ingest.scan import profile_exports

        workspace, plans = self._workspace, self.first_plans(exports, source, fields)
        logger.info("Checking %s", named(exports))
        # One day's few long ids may all pass for card numbers by chance.
        seen = sum((Counter(e["facts"].get("long_ids")) for e in self.finished), Counter[str]())
        has_long_ids, forgotten = seen["ids"] > seen["cards"], forgotten_in(workspace)
        plans = [replace(plan, has_long_ids=has_long_ids, forgotten=forgotten) for plan in plans]
        return profile_exports(workspace.spark, plans, inspect, workspace.scratch)

    def write_rejections(self, profiled: Sequence[ExportProfile], inspect: Inspect | None) -> None:
        """Replace the rows of `rejected_rows` that these exports stand for."""
        from themecast.ingest.scan import scan_rejections

        workspace = self._workspace
        plans = [found.plan for found in profiled if found.stats.counts["rejected"]]
        had_some = {entry["file"] for entry in self.finished + self.unfinished if entry["rejected"]}
        exports = [
            export
            for found in profiled
            for export in [found.plan.export]
            if found.stats.counts["rejected"]
            or (
                export.name in had_some and not (export.table and export.table.extent == "appended")
            )
        ]
        if not exports:
            if not workspace.exists(REJECTED_ROWS):
                workspace.append(REJECTED_ROWS, REJECTED_ROWS.rows([]))
            return
        parts = [scan_rejections(workspace.spark, plans, inspect, self.next)] if plans else []
        for export in exports:
            if export.name in had_some and export.table and export.table.extent != "whole":
                parts.append(_not_read(workspace.read(REJECTED_ROWS), export.name, export.table))
        rows = reduce(lambda a, b: a.unionByName(b), parts) if parts else REJECTED_ROWS.rows([])
        workspace.replace_where(REJECTED_ROWS, among("file", [e.name for e in exports]), rows)

    def _changed_rows(
        self,
        export: Export,
        source: Source,
        fields: Sequence[Field],
        more: MoreFields | None,
        settings: object,
    ) -> Export | None:
        entries, before = self.entries_of(export.name), self._state(export)
        reading = self._settings(source, settings)
        # Rows that were rejected may pass under other settings.
        retries = before and before.settings != reading and any(e["rejected"] for e in entries)
        if not (retries or self.new_among([export])):
            return None
        from themecast.steps.sources.table_changes import TableSource

        table = TableSource.open(self._workspace, export, source, fields, more)
        if table.table.commits:  # its stamp is known without a look at its rows
            export = _with_rows(export, table.table, settings)
            if not (retries or self.new_among([export])):
                return None
        read = table.changes(reading, before)
        export = _with_rows(export, read, settings)
        if not (retries or self.new_among([export])):
            return None
        if read.changed_days if read.extent != "whole" else not _is_loaded(read, entries, settings):
            return export
        if self._workspace.is_locked and read.state:  # spares the next run the same search
            entries[-1]["stamp"], earlier = export.stamp, self._state(export, -1)
            self.amend(entries[-1:], table=read.state.changes_from(earlier))
        return None

    def _state(self, export: Export, stop: int | None = None) -> TableState | None:
        return TableState.of(e["facts"].get("table") for e in self.entries_of(export.name)[:stop])

    def _settings(self, source: Source, settings: object) -> str:
        return fingerprint([reading_stamp(source), self._workspace.conf.timezone, settings])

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


def reading_stamp(source: Source) -> str:
    """Changes with the settings that could turn a rejected row into a good one."""
    return fingerprint(source.model_dump(exclude=_NOT_FOR_READING, exclude_defaults=True))


def _with_rows(export: Export, read: TableRead, settings: object) -> Export:
    """A Delta folder keeps the stamp of its log's listing."""
    content = (
        read.commits[0][:2] if read.commits else read.state and sorted(read.state.days.items())
    )
    return replace(export, table=read, stamp=export.stamp or fingerprint([content, settings]))


def _is_loaded(read: TableRead, entries: Sequence[Entry], settings: object) -> bool:
    """Whether the table is as a load left it that stamped tables by their files' names."""
    if read.before or not entries or entries[-1]["read"] != read.row_count:
        return False
    return entries[-1]["stamp"] == fingerprint(
        [fingerprint(sorted(read.rows.inputFiles())), settings]
    )


def _not_read(rejected: DataFrame, name: str, read: TableRead) -> DataFrame:
    """A table's earlier rejections, less those of the days that were read again."""
    rows = rejected.where(rejected["file"] == name)
    if read.extent == "appended":
        return rows
    return rows.where(~rows["day"].cast("string").isin(read.changed_days))
