"""The `runs` manifest: each finished step's typed record, and whether its result is current."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AliasChoices, BaseModel, ConfigDict, Field
from typing_extensions import TypeVar

from themecast.errors import ThemecastError
from themecast.tables import Table
from themecast.tables.runs import RUNS
from themecast.tables.schema import as_dicts

if TYPE_CHECKING:
    from themecast.runtime.stores import Store

FORMAT_VERSION = 2


class Record(BaseModel):
    """What a step tells later ones. It is kept as JSON in `runs.details`.

    A field that an earlier release did not write needs a default.
    """

    model_config = ConfigDict(frozen=True, protected_namespaces=())
    step: ClassVar[str]

    def details(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)


class CachedRecord(Record):
    """The record of a step that is skipped while its result is current."""

    cache_key: str = Field(
        validation_alias=AliasChoices("cache_key", "basis"), serialization_alias="basis"
    )
    """A digest of the step's inputs and settings."""

    def rows(self, as_of: date) -> tuple[Table, dict[str, Any]]:
        """A table that the step wrote, and the column values that mark this run's rows there."""
        raise NotImplementedError


R = TypeVar("R", bound=Record, default=Record)
C = TypeVar("C", bound=CachedRecord)


@dataclass(frozen=True)
class Run(Generic[R]):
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
    kind: type[R] | None = None

    @cached_property
    def record(self) -> R:
        """The details, typed. A run has it if it was looked up by its record's class."""
        assert self.kind
        return self.kind.model_validate(self.details)


class Manifest:
    """The finished steps, oldest first. A few rows a night, so the driver holds them all."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _runs(self) -> list[Run[Any]]:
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

    def of(self, step: str | type[R]) -> list[Run[R]]:
        """Every finished run of a step, which is given by its name or its record's class."""
        if isinstance(step, str):
            return [run for run in self._runs if run.step == step]
        return [replace(run, kind=step) for run in self._runs if run.step == step.step]

    def latest(self, step: str | type[R], as_of: date | None = None) -> Run[R] | None:
        """The step's most recently finished run: for that day, if one is given."""
        return next((run for run in reversed(self.of(step)) if as_of in (None, run.as_of)), None)

    def is_current(self, run: Run[C], cache_key: str | None = None) -> bool:
        """Whether the run had these inputs, if they are given, and its rows are still stored.

        `maintain` may have removed them, or a later run may have replaced them and then died.
        """
        if run.as_of is None or cache_key not in (None, run.record.cache_key):
            return False
        table, marks = run.record.rows(run.as_of)
        return len(self._store.collect(table, ["as_of"], marks, limit=1)) > 0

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
    return [Run(**row | {"details": json.loads(row["details"])}) for row in as_dicts(rows)]
