"""Reads and extends the `runs` manifest."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from themecast.errors import ThemecastError
from themecast.tables.runs import RUNS

if TYPE_CHECKING:
    from themecast.runtime.stores import Store

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Run:
    """One row of `runs`."""

    step: str
    as_of: date | None
    finished_at: datetime
    seconds: float
    inputs: dict[str, int]
    outputs: dict[str, int]
    counts: dict[str, int]
    summary: list[str]
    details: dict[str, Any]
    format_version: int = FORMAT_VERSION


class Manifest:
    """The finished steps, oldest first. A few rows a night, so the driver holds them all."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _runs(self) -> list[Run]:
        rows = self._store.collect(RUNS, None, {})
        newest = pc.max(rows["format_version"]).as_py() or FORMAT_VERSION
        if newest > FORMAT_VERSION:
            raise ThemecastError(
                f"The workspace has format {newest}, and this themecast reads up to "
                f"{FORMAT_VERSION}. Upgrade themecast."
            )
        return _parsed(rows.sort_by("finished_at"))

    def check_format(self) -> None:
        """Refuse a workspace that a newer themecast has written to."""
        _ = self._runs

    def of(self, step: str) -> list[Run]:
        """Every finished run of a step."""
        return [run for run in self._runs if run.step == step]

    def latest(self, step: str, as_of: date | None = None) -> Run | None:
        """The step's most recently finished run: for that day, if one is given."""
        return next((run for run in reversed(self.of(step)) if as_of in (None, run.as_of)), None)

    def last_day(self, step: str, before: date = date.max) -> date | None:
        """The latest day for which the step has finished."""
        return max((r.as_of for r in self.of(step) if r.as_of and r.as_of < before), default=None)

    def record(self, run: Run) -> None:
        row = RUNS.rows([asdict(run) | {"details": json.dumps(run.details, default=str)}])
        known = self._runs
        self._store.write(RUNS, row, "append", None)
        known.extend(_parsed(row))

    def refresh(self) -> None:
        """Forget what was read, so that other processes' runs are seen."""
        vars(self).pop("_runs", None)


def _parsed(rows: pa.Table) -> list[Run]:
    return [
        Run(**row | {"details": json.loads(row["details"])})
        for row in rows.to_pylist(maps_as_pydicts="strict")
    ]
