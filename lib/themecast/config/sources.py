"""Settings for the files and tables that a user brings."""

import codecs
import re
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from themecast.config.base import Listed, Location, Section
from themecast.errors import did_you_mean


def field_order(date_format: str) -> str:
    """The order of day, month and year in `%d/%m/%Y`, `DD.MM.YYYY` or `dmy`, such as "dmy"."""
    if "%" in date_format:
        letters = "".join(re.findall(r"%-?([dembByY])", date_format))
        letters = letters.lower().translate(str.maketrans("eb", "dm"))
    else:
        letters = "".join(re.findall("[dmy]", date_format.lower()))
    return "".join(dict.fromkeys(letters))


class Source(Section):
    """Files or a table, and how to read them. A bare path stands for `{path: ...}`."""

    COLUMNS: ClassVar[tuple[str, ...]] = ()
    """The names allowed under `columns`; empty allows any."""

    path: Listed[Location] = ()
    """A file, a folder, a pattern such as `exports/*.csv`, or a list of these."""
    table: str | None = None
    """A catalog table, in place of `path`."""
    columns: dict[str, Listed[str]] = Field(default_factory=dict)
    """Ours: theirs. A list gives other spellings. Case, spaces and punctuation are ignored."""
    date_format: str | None = None
    """Such as `DD/MM/YYYY`. Needed only where a file does not show whether the day comes first."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where a file does not show it, as in 1.234."""
    encoding: str = "utf-8"
    """Of text files, such as `cp1252` or `utf-16`."""
    sheet: str | None = None
    """The Excel sheet. Needed only where several have the columns."""
    ids_are_tokens: bool = False
    """Accept customer ids that pass for card numbers, because they are tokens of that form."""

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | Path) else given

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, Any]) -> dict[str, Any]:
        for name in columns:
            if cls.COLUMNS and name not in cls.COLUMNS:
                hint = did_you_mean(name, cls.COLUMNS) or f" Ours are {', '.join(cls.COLUMNS)}."
                raise ValueError(f"unknown column {name!r}; write `ours: theirs`.{hint}")
        return columns

    @field_validator("date_format")
    @classmethod
    def _has_an_order(cls, date_format: str | None) -> str | None:
        if date_format and field_order(date_format) not in ("dmy", "mdy", "ymd"):
            raise ValueError("write it like DD/MM/YYYY, MM/DD/YYYY or YY-MM-DD.")
        return date_format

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
