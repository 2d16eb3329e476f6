"""Numbers as people write them: 1,234.50, 1.234,50, ($12.00), 12.00- or EUR 5."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.currencies import lettered
from themecast.ingest.text import flags, tidy

_SIGNS = {"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "₪": "ILS"}
_SIGNS |= {"US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "R$": "BRL", "ZŁ": "PLN"}
_SHARED_SIGNS = {
    "$": {"USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "ARS", "CLP", "COP"},
    "¥": {"JPY", "CNY"},
    "KR": {"SEK", "NOK", "DKK", "ISK"},
}
_UNIT = re.compile(r"[A-Z]{3}|[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₱₦₫฿%]|kr\.?|zł|Kč")
_PARTS = re.compile(r"([^\d]*?)((?:\d|[.,]\d)[\d.,' ]*(?<! ))([eE][+-]?\d{1,3})?(\D*)")
_SPELLINGS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}((,\d\d)*(,\d{3})+|([' ]\d{3})+))(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}((\.\d{3})+|([' ]\d{3})+))(,\d*)?"),
}
_TYPOGRAPHY = str.maketrans("−–—’", "---'")


@dataclass(frozen=True)
class Numbers:
    """A column of numbers; each array has a value per cell."""

    values: np.ndarray
    """NaN where a cell holds no number."""
    units: pa.Array
    """The currency, or %, written with it."""
    ambiguous: np.ndarray
    """Where the value depends on the decimal mark, as in 1.234."""
    marks: Counter[str]
    """How many cells can only be read with each decimal mark."""


class _Cell(NamedTuple):
    with_point: float = np.nan
    with_comma: float = np.nan
    unit: str | None = None


def parse_numbers(cells: pa.Array, decimal: str = ".") -> Numbers:
    """Read each cell the one way that it can be read, and with `decimal` where there are two."""
    size = len(cells)
    if pa.types.is_decimal(cells.type) or pa.types.is_float32(cells.type):
        cells = cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        finite = np.where(np.isfinite(values), values, np.nan)
        return Numbers(finite, pa.nulls(size, pa.string()), np.zeros(size, bool), Counter())
    text = tidy(cells)
    is_plain = flags(pc.match_substring_regex(text, r"^-?[0-9]{1,15}(\.[0-9]{1,2})?$"))
    plain = text.filter(is_plain)
    others = text.fill_null("").filter(~is_plain).dictionary_encode()
    read = [_read(cell) for cell in others.dictionary.to_pylist()]
    which = others.indices.to_numpy()
    point, comma = np.array([cell[:2] for cell in read]).reshape(-1, 2)[which].T
    first, second = (point, comma) if decimal == "." else (comma, point)

    values, ambiguous, unit = np.empty(size), np.zeros(size, bool), np.full(size, len(read))
    values[is_plain] = plain.cast(pa.float64()).to_numpy()
    values[~is_plain] = np.where(np.isnan(first), second, first)
    ambiguous[~is_plain] = np.abs(point - comma) > 0
    unit[~is_plain] = which
    marks = Counter(
        {
            ".": int(flags(pc.match_substring(plain, ".")).sum())
            + int((np.isnan(comma) & ~np.isnan(point)).sum()),
            ",": int((np.isnan(point) & ~np.isnan(comma)).sum()),
        }
    )
    units = pa.array([*(cell.unit for cell in read), None], pa.string()).take(unit)
    return Numbers(values, units, ambiguous, +marks)


def readings_of(cell: str) -> frozenset[float]:
    """The values that one cell may have, with either decimal mark."""
    return frozenset(value for value in _read(cell)[:2] if not np.isnan(value))


def currency_code(name: str) -> str:
    """The ISO code for a sign that stands for one currency only; otherwise the name in capitals."""
    name = name.upper().rstrip(".")
    return _SIGNS.get(name, name)


def same_currency(one: str, other: str) -> bool:
    """Whether two codes or signs can mean the same money, as $, 840 and USD do."""
    one, other = lettered(one), lettered(other)
    return bool(_SHARED_SIGNS.get(one, {one}) & _SHARED_SIGNS.get(other, {other}))


@lru_cache(maxsize=200_000)
def _read(cell: str) -> _Cell:
    cell = unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY)
    parts = _PARTS.fullmatch(cell) if len(cell) < 60 else None
    if not parts:
        return _Cell()
    before, digits, exponent, after = parts.groups("")
    units = _UNIT.findall(before + " " + after)
    signs = _UNIT.sub("", before + " " + after).replace(" ", "").upper()
    if len(units) > 1 or signs not in ("", "+", "DR", "-", "()", "CR"):
        return _Cell()
    sign = -1 if signs in ("-", "()", "CR") else 1
    values = [
        sign * float(re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + exponent)
        if spelling.fullmatch(digits)
        else np.nan
        for mark, spelling in _SPELLINGS.items()
    ]
    point, comma = (value if abs(value) < np.inf else np.nan for value in values)
    if exponent and not np.isnan(point):  # programs write exponents, and never with thousands
        point = comma = comma if "," in digits else point
    return _Cell(point, comma, currency_code(units[0]) if units else None)
