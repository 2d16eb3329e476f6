"""Settings for handing messages to the sender."""

import re
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, ValidationInfo, field_validator, model_validator

from themecast.config.base import Listed, Location, Name, Section, resolve
from themecast.errors import did_you_mean


class Delivery(Section):
    """Where `deliver` writes, and which columns."""

    out: Location | None = None
    """The folder or URI that gets CSV files. `--out` takes its place."""
    table: Name | None = None
    """In place of `out`: a Delta table to append to, as `catalog.schema.name` or as a path."""
    nightly: bool = False
    """Whether `nightly` ends by handing the whole day over."""
    columns: dict[Name, Listed[Name]] = Field(default_factory=dict)
    """Ours: theirs, in order. Ours is a column of `messages`, `fields.NAME` from the campaign, or
    `customer.NAME` from `customers`. Left out, what a sender usually needs, and all fields."""
    constants: dict[Name, str] = Field(default_factory=dict)
    """Further columns, each with the one text that it holds."""
    timezone: str | None = None
    """The zone in which the files give times. Left out, that of the workspace."""
    time_format: str | None = None
    """Such as `%Y-%m-%d %H:%M:%S`. Left out, ISO 8601 with the offset."""
    rows_per_file: int = Field(200_000, ge=1)
    """The most messages in one file."""

    @field_validator("table")
    @classmethod
    def _name_or_path(cls, table: str | None, info: ValidationInfo) -> str | None:
        if table and "/" in table:
            return resolve(table, info)
        if table and not re.fullmatch(r"[\w-]+(\.[\w-]+){0,2}", table):
            raise ValueError("write `catalog.schema.name`, or a path such as ./outbox.")
        return table

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            hint = did_you_mean(str(name), available_timezones())
            raise ValueError(f"{name!r} is no time zone; use one such as UTC.{hint}") from None

    @field_validator("time_format")
    @classmethod
    def _has_a_time(cls, pattern: str | None) -> str | None:
        if pattern is not None and not re.search("%[HITXRcs]", pattern):
            raise ValueError("write it like %Y-%m-%d %H:%M:%S, with the hour.")
        return pattern

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.out and self.table:
            raise ValueError("give either `out` or `table`.")
        if self.nightly and not self.destination:
            raise ValueError("`nightly: true` needs `out` or `table`.")
        return self

    @property
    def destination(self) -> str | None:
        return self.out or self.table
