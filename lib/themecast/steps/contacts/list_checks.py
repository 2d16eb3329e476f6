"""Checks consent and suppression lists against themselves, and against the last night's."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from themecast.errors import ThemecastError, TryLaterError
from themecast.ingest.damage import DamagedFileError, NoFileError
from themecast.ingest.files import Export, find_exports
from themecast.ingest.list_reader import ListReader, short_name
from themecast.ingest.plan import ReadPlan, plan_for
from themecast.ingest.profiling import ExportProfile, profile, run_here, total
from themecast.tables.lists import CONTACT_LISTS
from themecast.tables.schema import as_dicts
from themecast.workspace import Workspace

Row = dict[str, Any]

_SMALL_BYTES = 8 << 20
"""The driver checks a list up to this size sooner than Spark could start a job."""
_MOST_LOST, _FEWEST_LOST = 1 / 5, 10
_OVERRIDE = "If it is right as it stands, pass --allow-shorter-lists."


@dataclass(frozen=True)
class CheckedList:
    reader: ListReader
    exports: list[Export]
    """All that the settings name, read or not."""
    profiled: list[ExportProfile]

    @property
    def files(self) -> Counter[str]:
        """The rows of each file that is read."""
        files = Counter[str]()
        for found in self.profiled:
            files[short_name(found.plan.export)] += total([found], "read") - total(
                [found], "skipped"
            )
        return files

    def row(self) -> Row:
        """Of `contact_lists`."""
        return {
            "list": self.reader.kind,
            "name": self.reader.name,
            "rows": self.files.total(),
            "files": dict(self.files),
            "trailers": total(self.profiled, "trailers"),
        }

    def refuse_change(self) -> None:
        """A list that was written to since its check may have been read in part."""
        with damage_is_passing():
            has_files = any(
                export.paths for export in self.exports
            )  # a table is read as of a version
            if has_files and find_exports(self.reader.source) != self.exports:
                raise TryLaterError(f"{self.reader.name} changed while it was read. Run again.")


@contextmanager
def damage_is_passing() -> Iterator[None]:
    """A list that is cut or garbled is often still being copied."""
    try:
        yield
    except DamagedFileError as error:
        raise TryLaterError(f"{error} Nothing is sent until the list is whole.") from None


def check_columns(reader: ListReader) -> None:
    """Refuse a missing file, or columns that leave any doubt, without Spark."""
    fields = reader.fields
    with damage_is_passing():
        exports = reader.choose(find_exports(reader.source))
        if all(export.paths for export in exports):
            reader.check([plan_for(export, reader.source, fields) for export in exports])


def check_list(
    workspace: Workspace, reader: ListReader, before: Row | None, *, allow_shorter: bool
) -> CheckedList:
    """Check every row. Raises TryLaterError for a list that is damaged, gone or much shorter."""
    exports = _exports(reader, before)
    with damage_is_passing():
        checked = CheckedList(
            reader, exports, profile_list(workspace, reader, reader.choose(exports))
        )
        if not allow_shorter and (loss := loss_of(checked.row(), before)):
            raise TryLaterError(f"{loss} Nothing is sent until it is whole again. {_OVERRIDE}")
        for found in checked.profiled:
            found.refuse_any_rejection()
    return checked


def check_if_small(
    workspace: Workspace, reader: ListReader, before: Row | None, *, allow_shorter: bool
) -> None:
    """As much of `check_list` as needs no Spark."""
    if _is_small(reader.choose(_exports(reader, before))):
        check_list(workspace, reader, before, allow_shorter=allow_shorter)


def last_night(
    workspace: Workspace, readers: Sequence[ListReader]
) -> tuple[list[Row | None], list[Row]]:
    """Each list's row of the latest decided day; and that day's lists that are no longer set.

    A list with a new name takes the place of one that is gone.
    """
    rows = as_dicts(workspace.collect(CONTACT_LISTS))
    latest = max((row["as_of"] for row in rows), default=None)
    left = [row for row in rows if row["as_of"] == latest and row["files"] is not None]
    paired: list[Row | None] = [None] * len(readers)
    for needs_name in (True, False):
        for at, reader in enumerate(readers):
            alike = [row for row in left if row["list"] == reader.kind]
            alike = [row for row in alike if row["name"] == reader.name or not needs_name]
            if alike and not paired[at]:
                paired[at] = left.pop(left.index(alike[0]))
    return paired, left


def loss_of(now: Row, before: Row | None) -> str | None:
    """A sentence, if the list looks cut short."""
    title = f"The {now['list']} list {now['name']}"
    if before:
        since = f"on {before['as_of']}"
        if _has_lost(now["rows"], before["rows"]):
            return f"{title} has {now['rows']:,} rows, and had {before['rows']:,} {since}."
        if before["trailers"] and not now["trailers"]:
            return f"{title} has no trailer record, and had one {since}."
        for name, rows in now["files"].items():
            had = before["files"].get(name, 0)
            # Rows that only moved to another of the list's files are not lost.
            if _has_lost(rows, had) and before["rows"] - now["rows"] >= _FEWEST_LOST:
                return f"{title} has {rows:,} rows in {name}, and had {had:,} there {since}."
    if now["list"] == "consent" and not now["rows"]:
        return f"{title} has no rows."
    return None


def _has_lost(rows: int, had: int) -> bool:
    return had - rows >= _FEWEST_LOST and had - rows > _MOST_LOST * had


def _exports(reader: ListReader, before: Row | None) -> list[Export]:
    try:
        with damage_is_passing():
            return find_exports(reader.source)
    except NoFileError as error:
        was_there = before and before["name"] == reader.name
        raise (TryLaterError if was_there else ThemecastError)(str(error)) from None


def _is_small(exports: Sequence[Export]) -> bool:
    return all(e.paths for e in exports) and sum(e.size for e in exports) <= _SMALL_BYTES


def profile_list(
    workspace: Workspace,
    reader: ListReader,
    exports: Sequence[Export],
    widened: Callable[[ReadPlan], ReadPlan] = lambda plan: plan,
) -> list[ExportProfile]:
    """Check every row: a small list on the driver, and any other in one job."""
    source, fields = reader.source, reader.fields
    if _is_small(exports):
        plans = [widened(plan_for(export, source, fields)) for export in exports]
        reader.check(plans)
        return profile(plans, partial(run_here, inspect=reader.inspect))
    from themecast.ingest.scan import profile_exports, spark_plan

    plans = [widened(spark_plan(workspace.spark, e, source, fields, "UTC")) for e in exports]
    reader.check(plans)
    return profile_exports(workspace.spark, plans, reader.inspect, workspace.scratch)
