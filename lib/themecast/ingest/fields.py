"""The columns that a caller wants from a source."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from themecast.config.sources import Source
from themecast.ingest.text import key

Kind = Literal["text", "id", "number", "integer", "money", "time", "date", "month", "flag"]


@dataclass(frozen=True)
class Field:
    """A column to read.

    An `id` names a customer: it is text, and no card number. A `number` may be written as a
    percentage. `money` keeps the currency written with it. A `time` is an instant. A `month` is
    its first day. A `flag` is yes or no.
    """

    name: str
    kind: Kind = "text"
    required: bool = False
    """The column must be there, and each row must have a value in it."""
    spellings: tuple[str, ...] = ()
    is_mapped: bool = False
    """The column must be there, under one of `spellings`; rows may leave it blank."""
    unless: str | None = None
    """A row that has a value in this other field may leave a required one blank."""

    @cached_property
    def keys(self) -> list[str]:
        """The header names that it goes by, in order of preference."""
        names = self.spellings if self.is_mapped else (self.name, *self.spellings)
        return [key(name) for name in names]


def dating_field(fields: Iterable[Field]) -> Field | None:
    """The field that says to which day or month a row belongs: the first of its kind."""
    return next((field for field in fields if field.kind in ("time", "month")), None)


def clock_of(name: str) -> str:
    """What a time field's second column, with the time of day, is called in a layout."""
    return f"{name} time"


def spells(spelling: str, columns: Mapping[str, str], name: str) -> bool:
    """Whether a spelling from the settings, such as `Date + Time`, names a field's columns."""
    column = key(columns.get(name, ""))
    return key(spelling) in (column, column + key(columns.get(clock_of(name), "")))


def as_mapped(fields: Iterable[Field], source: Source) -> tuple[Field, ...]:
    """The fields under the names that the source's `columns` give them; [] turns one off."""
    return tuple(
        replace(field, spellings=source.columns[field.name], is_mapped=True)
        if field.name in source.columns
        else field
        for field in fields
    )
