"""Settings for the files and tables that a user brings."""

import codecs
from pathlib import Path
from typing import Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from themecast.config import date_formats
from themecast.config.base import Listed, Location, Section
from themecast.errors import did_you_mean


def known_zone(name: str) -> str:
    """The name, if it is a time zone's."""
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones())
        raise ValueError(
            f"{name!r} is no time zone; use a name such as America/Chicago.{hint}"
        ) from None
    return name


class Source(Section):
    """Files or a table, and how to read them. A bare path stands for `{path: ...}`."""

    COLUMNS: ClassVar[tuple[str, ...]] = ()
    """The names allowed under `columns`; empty allows any."""
    STRICT: ClassVar[bool] = False
    """Every file, sheet and row is read or refused, unless the settings name it as unread."""
    NUMBERS_COLUMNS: ClassVar[bool] = False
    """A column without a heading goes by its place, as `column 5`."""

    path: Listed[Location] = ()
    """A file, a folder, a pattern such as `exports/*.csv`, or a list of these."""
    table: str | None = None
    """A catalog table, in place of `path`."""
    columns: dict[str, Listed[str]] = Field(default_factory=dict)
    """Ours: theirs. A list gives other spellings. Case, spaces and punctuation are ignored."""
    date_format: str | None = None
    """Such as `DD/MM/YYYY`. Needed where a file does not show whether the day comes first, and
    for unusual spellings, such as `%d-%m-%Y / %H:%M`, `YYDDD`, `serial` or `unix`."""
    timezone: str | None = None
    """The zone of this source's times that state none. Left out, the settings' `timezone`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where a file does not show it, as in 1.234."""
    encoding: str = "utf-8"
    """Of text files, such as `cp1252` or `utf-16`."""
    sheet: str | None = None
    """The Excel sheet. Needed only where several have the columns."""
    header: Listed[str] = ()
    """The columns' names, in order, for CSV and Excel files that have no header."""
    trailers: Literal["rows", "lines", "unchecked"] = "rows"
    """What a trailer record counts: the data `rows`, or `lines`, with the header and itself."""
    unread_files: Listed[str] = ()
    """Files to pass over, by name; `*` stands for any text."""
    unread_sheets: Listed[str] = ()
    """Sheets to pass over, likewise."""
    unread_rows: Listed[str] = ()
    """Rows to pass over, by their text, such as `Exported on *`."""
    ids_are_tokens: bool = False
    """Accept customer ids that pass for card numbers, because they are tokens of that form."""

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | Path) else given

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, Any]) -> dict[str, Any]:
        unknown = [name for name in columns if cls.COLUMNS and name not in cls.COLUMNS]
        if unknown:
            hints = [did_you_mean(name, cls.COLUMNS) for name in unknown]
            ours = "" if all(hints) else f" Ours are {', '.join(cls.COLUMNS)}."
            raise ValueError(
                f"unknown column {' and '.join(map(repr, unknown))}; write `ours: theirs`."
                f"{''.join(hints)}{ours}"
            )
        return columns

    @field_validator("date_format")
    @classmethod
    def _gives_a_date(cls, date_format: str | None) -> str | None:
        if date_format == "%s":
            return "unix"
        if date_format and not date_formats.is_valid(date_format):
            raise ValueError(
                "write it like DD/MM/YYYY, MM/DD/YYYY, YY-MM-DD HH:mm or %d.%m.%Y %H:%M."
            )
        return date_format

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        return name and known_zone(name)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name.removesuffix("-sig")
        except LookupError:
            raise ValueError(f"{name!r} is no encoding; try utf-8, cp1252 or utf-16.") from None

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if bool(self.path) == bool(self.table):
            raise ValueError("give either `path` or `table`.")
        return self
