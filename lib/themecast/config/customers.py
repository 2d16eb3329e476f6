"""Settings for the customers' attributes."""

from typing import Any, Literal

from pydantic import (
    Field,
    field_validator,
)

from themecast.config.sources import Source


class CustomerSource(Source):
    """Attributes of customers, such as age or segment."""

    attributes: dict[str, Literal["number", "text"] | None] = Field(default_factory=dict)
    """The columns to use: a list, or each with its kind. Left out, all that suit a model.
    A protected one, such as religion, ethnicity or health, is used only if it is listed here."""
    max_rejected: float = Field(0.01, ge=0, le=1)
    """Past this share of rejected rows, a load stops and loads nothing."""

    @field_validator("attributes", mode="before")
    @classmethod
    def _list_of_names(cls, given: Any) -> Any:
        return dict.fromkeys(map(str, given)) if isinstance(given, list) else given
