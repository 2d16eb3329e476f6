"""What `learn` and `uplift` tell later runs."""

from datetime import date
from typing import Any

from pydantic import BaseModel, Field

from themecast.runtime.runs import CachedRecord, Record
from themecast.tables import Table
from themecast.tables.learning import BANDIT_MODELS


class Progress(BaseModel):
    """What `outcomes` is made from. Comparing two of these tells which days have changed."""

    rules: str
    transactions: int
    reports: int
    """The latest load of each."""
    decides: int
    delivers: int = 0
    """How many runs of each there have been."""
    until: date = date.min


class LearnRecord(CachedRecord):
    step = "learn"
    progress: Progress
    values: str | None = None
    """Whether effects are "measured" or "assumed"."""

    def rows(self, as_of: date) -> tuple[Table, dict[str, Any]]:
        return BANDIT_MODELS, {"as_of": as_of}


class UpliftRecord(Record):
    step = "uplift"
    effect: float | None = None
    faults: list[dict[str, Any]] = Field(default_factory=list)
    """The holdouts that cannot be trusted."""
    skipped: list[dict[str, Any]] = Field(default_factory=list)
    """The campaigns that were not measured, and why."""
