"""The contact policy: who may be reached, how often, where and when."""

import re
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from themecast.config.base import Name, Section
from themecast.config.campaigns import Count, Days, Price


class Caps(Section):
    """Limits for each customer. Messages of other days count."""

    per_day: Annotated[Count, Field(le=1_000)] = 2
    """Messages in a day, over all campaigns and channels."""
    per_week: Count = 5
    """In any seven days in a row."""
    cooldown_days: Days = 7
    """After a campaign's message, this many days pass without another from that campaign."""


class Channel(Section):
    """A way to reach customers, and its limits."""

    capacity: Count | None = None
    """Messages a day, over all campaigns."""
    per_day: Count | None = None
    """Messages a day for each customer."""
    per_week: Count | None = None
    """Messages in any seven days in a row, for each customer."""
    cost: Price = Decimal(0)
    """What a message on it costs, on top of the campaign's `cost`."""
    carousel: bool = True
    """Whether its messages get a placement and a position."""

    @property
    def caps_customers(self) -> bool:
        return self.per_day is not None or self.per_week is not None


def _by_name(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return {str(name): {} for name in given}
    if isinstance(given, dict):
        return {name: limits or {} for name, limits in given.items()}
    return given


Channels = Annotated[
    dict[Name, Channel], BeforeValidator(_by_name), Field(min_length=1, max_length=16)
]
"""Names with their limits, or a plain list of names."""


class Hours(Section):
    """A stretch of the day, written `21:00-08:00`. It may run over midnight."""

    start: int
    """Minutes after midnight."""
    end: int

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        clock = r"\s*([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)\s*"
        found = re.fullmatch(f"{clock}[-–]{clock}", given) if isinstance(given, str) else None
        if not found:
            raise ValueError("write two 24-hour times, such as 21:00-08:00.")
        hour, minute, end_hour, end_minute = map(int, found.groups())
        return {"start": 60 * hour + minute, "end": 60 * end_hour + end_minute}

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        if self.start == self.end:
            raise ValueError("the two times are the same. For the whole day, write 00:00-24:00.")
        return self

    def holds(self, minute: int) -> bool:
        if self.start < self.end:
            return self.start <= minute < self.end
        return not self.end <= minute < self.start


QUIET_HOURS = Hours.model_validate("21:00-08:00")
SEND_WINDOWS = {
    "morning": Hours.model_validate("08:00-12:00"),
    "afternoon": Hours.model_validate("12:00-17:00"),
    "evening": Hours.model_validate("17:00-21:00"),
}


class Allocation(Section):
    """How the solver works. The defaults suit most banks."""

    time_limit_seconds: float = Field(1800, gt=0)
    """Past it, the best legal plan so far goes out, with its gap."""
    core_size: int = Field(50_000, ge=100, le=1_000_000)
    """The most customers that the driver holds. With more, the passes run in Spark."""
    temperature: float = Field(0.3, ge=0.01, le=100)
    """How far exploration strays, as a share of the average message's value."""
    ready_hour: int = Field(0, ge=0, le=23)
    """The hour by which the sender has the night's plan. No message is timed before it."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Changes every daily draw, but not the holdouts."""
