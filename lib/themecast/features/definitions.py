"""What a declared feature is. Models store these, so they hold plain values only."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "count", "sum", "mean", "max", "distinct_merchants", "recency", "decayed_count", "python"
]


@dataclass(frozen=True)
class Definition:
    """One column of features."""

    name: str
    kind: Kind
    per: Literal["theme", "customer"]
    days: int
    """The window, or a decayed count's half-life; 0 for recency."""
    function: str | None = None

    @property
    def is_whole_number(self) -> bool:
        return self.kind in ("count", "distinct_merchants", "recency")

    @property
    def is_zero_when_idle(self) -> bool:
        """Whether no purchase means 0. Otherwise it means no value."""
        return self.kind in ("count", "sum", "distinct_merchants", "decayed_count")
