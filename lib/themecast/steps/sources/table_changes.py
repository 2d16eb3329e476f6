"""Works out which rows of a table or view a load must read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from themecast.config.sources import Source
from themecast.digests import fingerprint
from themecast.ingest import tables
from themecast.ingest.fields import Field, dating_field
from themecast.ingest.files import Export
from themecast.ingest.plan import ReadPlan, plan_for
from themecast.ingest.table_state import UNDATED, TableRead, TableState
from themecast.runtime.tasks import total
from themecast.workspace import Workspace

MoreFields = Callable[[ReadPlan], Sequence[Field]]
"""Gives the fields that depend on an export's header."""


@dataclass(frozen=True)
class TableSource:
    """An open table, and the plan that names the columns to read."""

    workspace: Workspace
    plan: ReadPlan
    table: TableRead

    @classmethod
    def open(
        cls,
        workspace: Workspace,
        export: Export,
        source: Source,
        fields: Sequence[Field],
        more: MoreFields | None,
    ) -> TableSource:
        """Without `fields`, every column counts."""
        export, zone = tables.opened(workspace.spark, export), workspace.conf.timezone
        assert export.table
        fields = fields or [Field(f"any {n}", spellings=(n,)) for n in export.table.columns]
        plan = plan_for(export, source, fields, zone)
        if more:
            plan = plan_for(export, source, [*fields, *more(plan)], zone)
        return cls(workspace, plan, export.table)

    def whole(self, settings: str, before: TableState | None) -> TableRead:
        state = self._state(settings, before)
        is_same = before and self.table.commits and replace(state, days=before.days) == before
        days = before.days if before and is_same else tables.checksums(self.table.rows, self.plan)
        return replace(self.table, state=replace(state, days=days), before=before)

    def changes(self, settings: str, before: TableState | None) -> TableRead:
        """The rows that were appended, or else all those of the days that differ."""
        state = self._state(settings, before)
        if not before or (state.settings, state.columns) != (before.settings, before.columns):
            return self.whole(settings, before)
        if read := self._appended(state, before):
            return read
        read = self.whole(settings, before)
        if UNDATED in (days := read.changed_days):
            return read
        if UNDATED in before.days:  # some of these may be stored under the days that differ
            days.append(UNDATED)
        return replace(read, rows=tables.on_days(read.rows, self.plan, days), extent="days")

    def _state(self, settings: str, before: TableState | None) -> TableState:
        """Without its checksums."""
        columns = fingerprint(tables.wanted(self.table.rows, self.plan).dtypes)
        state = TableState(settings, columns, {})
        if before and (before.settings, before.columns) == (settings, columns):
            state = replace(state, reading=before.reading)
        for latest in self.table.commits[:1]:
            state = replace(state, commit=[latest.version, latest.time], version=latest.version)
        return state

    def _appended(self, state: TableState, before: TableState) -> TableRead | None:
        """None unless the history shows that the table was only appended to since then."""
        commits, spark = self.table.commits, self.workspace.spark
        if not (commits and before.commit):
            return None
        if commits[-1].version > before.commit[0]:
            count = commits[0].version - before.commit[0] + len(commits)  # more may have arrived
            commits = tables.history(spark, self.plan.export, count)
        effects = {c.effect for c in commits if before.version < c.version <= state.version}
        if tuple(before.commit) not in {c[:2] for c in commits} or "other" in effects:
            return None
        rows, version, days = self.table.rows.limit(0), state.version, before.days
        if "append" in effects:
            field = dating_field(self.plan.fields)
            if field and field.kind == "month":  # a month is replaced whole
                return None
            folder = self.workspace.scratch_folder()
            if not (found := tables.appended(spark, self.plan, before.version, folder)):
                return None
            rows, version = found
            days = total([dict(days), dict(tables.checksums(rows, self.plan))])
        state = replace(state, days=days, version=version)
        return replace(self.table, rows=rows, extent="appended", state=state, before=before)
