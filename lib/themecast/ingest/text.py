"""Cells as text: tidying them, reading ids and flags, and quoting them in messages."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NO_TEXT = pa.scalar(None, pa.string())
NO_VALUE = frozenset({"", "-", "na", "n/a", "nan", "nat", "null", "none", "\\n"})
"""What exports write for a missing id, number or date, in lower case."""

_FLAGS = dict.fromkeys(("1", "y", "yes", "t", "true", "x", "✓"), True)
_FLAGS |= dict.fromkeys(("0", "n", "no", "f", "false"), False)
_PADDING = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"

# These patterns are read by both Arrow and `re`.
GAP = "[ \t\xa0._/–-]{1,3}"
PRINTED = rf"\d{{4}}{GAP}(?:\d{{4}}{GAP}\d{{4}}{GAP}\d{{1,4}}|\d{{6}}{GAP}\d{{4,5}})"
"""Digits in the groups that are printed on cards: 4-4-4-4 or 4-6-5."""
_LONG_NUMBER = re.compile(rf"\d(?:[ -]?\d){{12,}}|{PRINTED}")


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def mask(text: str) -> str:
    """The text with every run of digits that is long enough for a card number starred out."""
    return _LONG_NUMBER.sub(lambda run: starred(run[0]), text)


def flags(condition: pa.Array) -> np.ndarray:
    """A Boolean array for NumPy, false where it was null."""
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def by_value(values: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """`convert(values)`, computed once per distinct value. Null stays null."""
    coded = values.dictionary_encode()
    return convert(coded.dictionary).take(coded.indices)


def tidy(cells: pa.Array) -> pa.Array:
    """Cells of any type as text without padding, null where blank."""
    if pa.types.is_floating(cells.type):
        return by_value(cells, lambda found: pa.array(map(number_text, found.to_pylist()), "str"))
    text = pc.utf8_trim(cells.cast(pa.string()), _PADDING)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = by_value(pc.replace_substring(text, "\xa0", " "), _composed)
    return _blank_where(text, pc.equal(pc.binary_length(text), 0))


def _composed(texts: pa.Array) -> pa.Array:
    """In Unicode's form NFC. Before pyarrow 21, `utf8_normalize` splits accents off instead."""
    is_plain = pc.string_is_ascii(texts)
    others = [normalize("NFC", text) for text in texts.filter(pc.invert(is_plain)).to_pylist()]
    return pc.replace_with_mask(texts, pc.invert(is_plain), pa.array(others, texts.type))


def number_text(number: float) -> str | None:
    """A stored number as text that reads one way only: 1.234 becomes 1.2340."""
    if number != number:
        return None
    if abs(number) >= 1e15:  # digits were lost, which an id must not hide
        return f"{number:e}"
    return re.sub(r"(\.\d{3})$", r"\g<1>0", f"{number:.15g}")


def parse_flags(cells: pa.Array) -> pa.Array:
    """Cells such as 1, 0.0, yes, N, TRUE or x as Booleans; null where they are neither."""

    def read(found: pa.Array) -> pa.Array:
        words = pc.replace_substring_regex(pc.utf8_lower(tidy(found)), r"^([01])[.,]0+$", r"\1")
        return pa.array([_FLAGS.get(word) for word in words.to_pylist()], pa.bool_())

    return (
        pa.nulls(len(cells), pa.bool_())
        if cells.null_count == len(cells)
        else by_value(cells, read)
    )


def tidy_ids(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Ids as text (1,001 and 1001.0 are 1001), and where they were rounded, as in 1.2E+15."""
    ids = tidy(cells)
    if pa.types.is_integer(cells.type):
        return ids, np.zeros(len(ids), bool)
    if flags(pc.less_equal(pc.binary_length(ids), 4)).any():
        missing = pa.array(sorted(NO_VALUE - {"na"} | {"#n/a"}))
        ids = _blank_where(ids, pc.is_in(pc.ascii_lower(ids), missing))
    if not flags(pc.match_substring_regex(ids, "[.,]")).any():
        return ids, np.zeros(len(ids), bool)
    rounded = flags(pc.match_substring_regex(ids, r"^\d[.,]\d+[eE]\+\d+$"))
    is_grouped = pc.match_substring_regex(ids, r"^[1-9]\d{0,2}(,\d{3})+(\.00?)?$")
    ids = pc.if_else(is_grouped, pc.replace_substring(ids, ",", ""), ids)
    return pc.replace_substring_regex(ids, r"^(\d+)[.,]00?$", r"\1"), rounded


def starred(number: str) -> str:
    return re.sub(r"\d", "*", number)


def _blank_where(text: pa.Array, blank: pa.Array) -> pa.Array:
    return pc.if_else(blank, NO_TEXT, text) if pc.any(blank).as_py() else text
