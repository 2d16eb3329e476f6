"""What a declared feature is. Models store these, so they hold plain values only."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal

Kind = Literal[
    "count", "sum", "mean", "max", "distinct_merchants", "recency", "decayed_count", "python"
]

MODEL_HALF_LIVES = (3, 14, 60, 365)
"""Always kept, and always first, because the models read them."""
MIN_DAYS = 35
"""Rows that arrive up to this late are always merged without reading the history."""


@dataclass(frozen=True)
class Definition:
    """One column of features."""

    name: str
    kind: Kind
    per: Literal["theme", "customer"]
    days: int
    """The window, or a decayed count's half-life; 0 for recency."""
    function: str | None = None
    """`file.py:function`, for a feature of the user's own."""
    digest: str | None = None
    """Of that file, so that changed code is a changed definition."""

    @property
    def has_window(self) -> bool:
        return self.kind not in ("recency", "decayed_count")

    @property
    def is_whole_number(self) -> bool:
        return self.kind in ("count", "distinct_merchants", "recency")

    @property
    def is_zero_when_idle(self) -> bool:
        """Whether no purchase means 0. Otherwise it means no value."""
        return self.kind in ("count", "sum", "distinct_merchants", "decayed_count")


@dataclass(frozen=True)
class Retention:
    """How much of the past a history keeps. Its repr is part of stored cache keys."""

    length: int = 100
    """At least this many of the last purchases…"""
    days: int = 90
    """…and every purchase of this many days."""
    half_lives: tuple[int, ...] = MODEL_HALF_LIVES

    @classmethod
    def covering(cls, definitions: Iterable[Definition], length: int) -> "Retention":
        """The least that serves these features and a sequence of this length."""
        definitions = list(definitions)
        declared = {d.days for d in definitions if d.kind == "decayed_count"}
        return cls(
            length,
            max([MIN_DAYS, *(d.days for d in definitions if d.has_window)]),
            (*MODEL_HALF_LIVES, *sorted(declared.difference(MODEL_HALF_LIVES))),
        )

    def covers(self, definition: Definition) -> bool:
        if definition.kind == "decayed_count":
            return definition.days in self.half_lives
        return definition.days <= self.days


def file_digest(path: str) -> str:
    return sha256(Path(path).read_text().encode()).hexdigest()[:16]
