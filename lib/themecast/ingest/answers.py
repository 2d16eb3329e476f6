"""What a list's cells say: yes, no, an opt-out or a withdrawal. No Spark."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.fields import Field
from themecast.ingest.rows import Rows
from themecast.ingest.text import NO_VALUE, by_value, flags, key

_PLAIN = dict.fromkeys(("yes", "y", "true", "t", "1", "1.0"), True)
_PLAIN |= dict.fromkeys(("no", "n", "false", "f", "0", "0.0"), False)
_AGREED = dict.fromkeys(("granted", "opted in", "opt in", "subscribed"), True)
_AGREED |= dict.fromkeys(("withdrawn", "opted out", "opt out", "unsubscribed"), False)
"""These mean the same in a column of consent and in one of opt-outs."""
_TICKS = ("x", "✓")


@dataclass(frozen=True)
class Words:
    """Reads cells by our words for yes and no, and by the user's own."""

    own: Mapping[str, bool]

    @classmethod
    def of(cls, words: Mapping[str, bool]) -> Self:
        return cls({_word(word): means for word, means in words.items()})

    def agrees(self, cell: str) -> bool | None:
        """None for a word that is not known."""
        word = _word(cell)
        if word in self.own:
            return self.own[word]
        return False if word in NO_VALUE else _PLAIN.get(word, _AGREED.get(word))

    def opts_out(self, cell: str) -> bool | None:
        word = _word(cell)
        if word in _AGREED:
            return self.own.get(word, False) or not _AGREED[word]
        return True if word in _TICKS and word not in self.own else self.agrees(cell)

    def withdraws(self, cell: str) -> bool:
        """Anything but a no withdraws, even a date that cannot be read."""
        return self.opts_out(cell) is not False


@dataclass(frozen=True)
class OptOut:
    """A column that can close some channels."""

    setting: str
    """`opt_outs` or `withdrawals`."""
    column: str
    channels: int
    """A bit mask of the channels."""

    @property
    def field(self) -> Field:
        return Field(f"{self.setting} {self.channels} {key(self.column)}", spellings=(self.column,))

    def closed(self, rows: Rows, words: Words) -> np.ndarray:
        """The channels that each row closes, as bits."""
        read = words.opts_out if self.setting == "opt_outs" else words.withdraws
        return answers(rows, self.field.name, read) * np.int64(self.channels)


def opt_outs_of(
    place: str, setting: str, given: Mapping[str, Sequence[str]], channels: Sequence[str]
) -> list[OptOut]:
    """One for each column that a setting such as `opt_outs` names."""
    bits, found = channel_bits(channels), dict[str, int]()
    for channel, columns in given.items():
        if key(channel) not in bits:
            hint = did_you_mean(channel, channels) or f" Write all, {', '.join(channels)}."
            raise ThemecastError(
                f"settings: {place}.{setting}: unknown channel {channel!r}; write "
                f"`channel: column`.{hint}"
            )
        for column in columns:
            found[column] = found.get(column, 0) | bits[key(channel)]
    return [OptOut(setting, column, closes) for column, closes in found.items()]


def channel_bits(channels: Sequence[str]) -> dict[str, int]:
    """By the `key` of each channel's name, and of `all`."""
    return {key(name): 1 << at for at, name in enumerate(channels)} | {
        "all": (1 << len(channels)) - 1
    }


def answers(rows: Rows, name: str, read: Callable[[str], bool | None]) -> np.ndarray:
    """A field as Booleans, false where blank. A row with an unknown word is rejected."""
    cells = rows.values[name]
    found = each(cells, read, pa.bool_())
    if (unknown := flags(found.is_null()) & flags(cells.is_valid())).any():
        column = rows.plan.layout.columns[name]
        reason = (
            f"{column!r} has neither yes nor no. Give the list your own words, as in "
            "`words: {ja: yes, nein: no}`; or, if the column holds no answers, name it under "
            "`other_columns`"
        )
        # Only a plain word is shown: a column named `email` may well hold addresses.
        is_word = flags(pc.match_substring_regex(cells, r"^[^@\d]{1,30}$|^-?\d$"))
        rows.reject(unknown & is_word, reason, name)
        rows.reject(unknown, f"{reason}.")
    return flags(found)


def each(cells: pa.Array, read: Callable[[str], object], kind: pa.DataType) -> pa.Array:
    """`read` of each cell, called once per distinct value. Null stays null."""
    return by_value(cells, lambda found: pa.array(map(read, found.to_pylist()), kind))


def _word(cell: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", cell.strip().casefold())
