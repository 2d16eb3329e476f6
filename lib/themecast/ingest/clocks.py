"""Times of day in a column of their own: 19:30, 7:30 PM, 193000, or a spreadsheet's 0.8125."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.text import NO_VALUE, flags, key, tidy

_WITH_COLON = re.compile(r"(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[a-z.]+| ?[+-][\d:]+)*")
_BARE = re.compile(r"(?i)\d{1,6}|0?[.,]\d+|\d\d?[.h]\d\d(\.\d\d)?|\d\d? ?[ap]m")
_TIME_WORD = re.compile("time|zeit|heure|hora|hour|tijd|^ora|tm$")
_DATE_WORD = re.compile("date|datum|stamp|zone")
_FORMS = {"hhmmss": r"^\d{5,6}$", "share": r"^(0?[.,]\d{3,}|\d\.\d+e-0\d)$"}
_ON_DAY_ZERO = r"^(1899-12-3[01]|1900-01-0[01]|1970-01-01)[T ]"
"""Spreadsheets and databases put a bare time of day on their calendar's first day."""


@dataclass(frozen=True)
class Clocks:
    text: pa.Array
    """Each time with colons, ready to follow a date; null where the cell is blank."""
    ambiguous: np.ndarray
    """Where it depends on the column's form, as in 930 or 0.25."""
    forms: Counter[str]
    """How many cells show that the form is "hhmmss", or a "share" of the day."""


def holds_clocks(name: str, cells: Sequence[str]) -> bool:
    """Whether a column has times of day and no dates: by its first cells, or else by its name."""
    texts = [re.sub(_ON_DAY_ZERO, "", cell.strip()) for cell in cells if re.search(r"\d", cell)]
    with_colon = sum(bool(_WITH_COLON.fullmatch(text)) for text in texts)
    if with_colon > len(texts) / 2:
        return True
    is_named = bool(_TIME_WORD.search(key(name))) and not _DATE_WORD.search(key(name))
    return is_named and with_colon + sum(bool(_BARE.fullmatch(x)) for x in texts) >= len(texts) / 2


def holds_hours(name: str) -> bool:
    """Whether 9 in a column of this name is nine o'clock, and not 0009."""
    return bool(re.search("(hour|hr|stunde)(ofday)?(utc|local)?$", key(name)))


def read_clocks(cells: pa.Array, form: str) -> Clocks:
    """Cells that are no time of day stay as they are, and so give no time."""
    if pa.types.is_duration(cells.type):
        cells = cells.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.timestamp("us"))
    coded = tidy(cells).dictionary_encode()
    text = pc.replace_substring_regex(coded.dictionary, _ON_DAY_ZERO, "")
    is_usual = flags(pc.match_substring_regex(text, r"^\d\d:\d\d"))
    is_usual &= ~flags(pc.ends_with(text, " uhr", ignore_case=True))
    if form == "hours" and flags(pc.match_substring_regex(text, r"^\d{3,4}$")).any():
        form = "hhmm"
    others = [_with_colons(cell, form) for cell in text.filter(~is_usual).to_pylist()]
    spelt = pc.replace_with_mask(text, pa.array(~is_usual), pa.array(others, pa.string()))
    ambiguous = pc.match_substring_regex(text, r"^(\d{1,4}|0[.,]\d\d?)$").take(coded.indices)
    forms = {
        name: int(flags(pc.match_substring_regex(text, x)).sum()) for name, x in _FORMS.items()
    }
    return Clocks(spelt.take(coded.indices), flags(ambiguous), +Counter(forms))


def _with_colons(cell: str, form: str) -> str | None:
    if cell.lower() in NO_VALUE:
        return None
    if form == "hours" and re.fullmatch(r"\d\d?", cell, re.ASCII):
        return f"{cell:0>2}:00"
    if re.fullmatch(r"\d{1,6}", cell, re.ASCII):
        digits = cell.zfill(6) if form == "hhmmss" or len(cell) > 4 else f"{cell:0>4}00"
        return f"{digits[:2]}:{digits[2:4]}:{digits[4:]}"
    if re.fullmatch(_FORMS["share"], cell) or (form == "share" and re.fullmatch(r"0[.,]\d+", cell)):
        minutes, second = divmod(min(round(float(cell.replace(",", ".")) * 86_400), 86_399), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"
    cell = re.sub(r"(?i)^(\d\d?) ?([ap]\.?m)", r"\1:00 \2", cell)
    return re.sub(r"(?i)^(\d\d?)h(\d\d)| uhr$", lambda x: f"{x[1]}:{x[2]}" if x[1] else "", cell)
