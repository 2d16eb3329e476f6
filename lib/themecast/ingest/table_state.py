"""What a load reads of a table, and what it notes so that the next reads only the changes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Checksums = Mapping[str, Sequence[int]]
"""By ISO day: the number of rows, and the sum of their hashes."""
Effect = Literal["none", "append", "other"]
"""What a commit did to a table's rows."""
UNDATED = ""
"""The key of the rows whose day only our own parser can tell."""


class TableCommit(NamedTuple):
    """A row of a Delta table's history."""

    version: int
    time: int
    """In microseconds. It tells this commit from that of a table which was made again."""
    effect: Effect


@dataclass(frozen=True)
class TableState:
    """A table as a load saw it."""

    settings: str
    """A fingerprint of the settings that it was read with."""
    columns: str
    """Likewise, of the names and types of the columns that were read."""
    days: Checksums
    commit: Sequence[int] = ()
    """The version and time of a Delta table's latest commit when the load began."""
    version: int = -1
    """The last version that was read. Appends are read past `commit` if more have arrived."""
    reading: Mapping[str, str] = field(default_factory=dict)
    """What its rows have shown of a `Reading`, which a few new rows may not show again."""

    @classmethod
    def of(cls, stored: Iterable[Mapping[str, Any] | None]) -> TableState | None:
        """From what `changes_from` gave for each load, in order. None where a load noted none."""
        days: dict[str, Sequence[int]] = {}
        last = None
        for last in stored:
            days |= last["days"] if last else dict.fromkeys(days, (0, 0))
        return (
            cls(**{**last, "days": {d: sums for d, sums in days.items() if sums[0]}})
            if last
            else None
        )

    def changes_from(self, before: TableState | None) -> dict[str, Any]:
        """As JSON for `loads`, with only the days that differ."""
        days = {day: self.days.get(day, (0, 0)) for day in self.days_unlike(before)}
        return asdict(replace(self, days=days))

    def days_unlike(self, other: TableState | None) -> list[str]:
        theirs = other.days if other else {}
        both = sorted({*self.days, *theirs})
        return [day for day in both if [*self.days.get(day, ())] != [*theirs.get(day, ())]]


@dataclass(frozen=True)
class TableRead:
    """The rows to read of a table or view."""

    rows: DataFrame
    columns: tuple[str, ...]
    """All of the table's. `rows` may have only those that are read."""
    is_pinned: bool
    """Whether `rows` are the same each time that they are computed."""
    commits: Sequence[TableCommit] = ()
    """A Delta table's latest, newest first."""
    extent: Literal["whole", "appended", "days"] = "whole"
    state: TableState | None = None
    before: TableState | None = None
    """The state after the last load."""

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the plan, but can have no DataFrame."""
        return vars(self) | {"rows": None}

    @property
    def changed_days(self) -> list[str]:
        return self.state.days_unlike(self.before) if self.state else []

    @property
    def rereads(self) -> bool:
        """Whether it covers days that an earlier load may have read."""
        if self.extent == "days" and self.before:
            return not self.before.days.keys().isdisjoint(self.changed_days)
        return self.extent == "whole"

    @property
    def row_count(self) -> int:
        """Of the whole table; 0 if it was not counted."""
        return sum(rows for rows, _ in self.state.days.values()) if self.state else 0

    @property
    def most_rows(self) -> int:
        """At least as many as are read: those of the days that changed."""
        if not self.state or self.extent == "whole":
            return self.row_count
        return sum(self.state.days.get(day, [0])[0] for day in {*self.changed_days, UNDATED})
