"""Where outcomes come from, and how long a message earns credit."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from themecast.config.base import Name
from themecast.config.campaigns import Days
from themecast.config.sources import Source

Window = Annotated[Days, Field(ge=1, le=90)]
Kind = Literal[
    "delivery", "click", "conversion", "bounce", "unsubscribe", "complaint", "lift", "ignore"
]


class Outcomes(Source):
    """Files or a table of outcomes, if there are any, and the rules for crediting them."""

    COLUMNS = ("customer_id", "message_id", "campaign", "kind", "timestamp", "known_at", "value")

    kinds: dict[Name, Kind] = Field(default_factory=dict)
    """Theirs: ours, for kinds of outcome that go by other names."""
    kind_by_file: dict[Name, Kind] = Field(default_factory=dict)
    """Pattern: kind, for files with no column of kinds, such as `{"*Unsub*": unsubscribe}`."""
    contact_key: Name | None = None
    """The column of `customers` that the reports hold in place of the customer's id."""
    from_transactions: bool = True
    """A purchase in a campaign's theme is a conversion, with or without a message."""
    window_days: Window = 7
    """For how long after it is sent a message is credited."""
    windows: dict[Name, Window] = Field(default_factory=dict)
    """Campaign: days, for those with a window of their own."""
    late_days: Annotated[Days, Field(le=60)] = 3
    """How long an outcome usually takes, at most, to become known. Later ones still count."""

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if self.path and self.table:
            raise ValueError("give either `path` or `table`.")
        return self

    @property
    def is_reported(self) -> bool:
        return bool(self.path or self.table)

    @property
    def longest_window(self) -> int:
        return max([self.window_days, *self.windows.values()])

    def window(self, campaign: str) -> int:
        return self.windows.get(campaign, self.window_days)
