"""Dates and times as exports spell them. The order of day and month is never guessed."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from themecast.ingest.text import flags, tidy

INSTANT = pa.timestamp("us", "UTC")
ORDERS = ("dmy", "mdy", "ymd")

_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_LAST = 47_482 * _DAY  # 2100; later and earlier "dates" are placeholders, such as 9999-12-31
_EPOCH = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = 25_569
_CLOCK = (
    r"(?i)^(?P<day>.+?)(?:[T ,_:]+(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)? ?(?:(?P<half>[AP])\.?M\.?)?"
    r" ?(?P<zone>Z|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?|UTC|GMT)?)?$"
)


@dataclass(frozen=True)
class Times:
    """A column of instants; each array has a value per cell."""

    values: pa.Array
    """Null where a cell holds no date from 1970 to 2099."""
    unsure: np.ndarray
    """Where the value depends on the order of day, month and year, as in 03/04/2024."""
    orders: Counter[str]
    """How many cells can be read in each set of orders only, such as "dmy" or "dmy ymd"."""


def parse_times(cells: pa.Array, timezone: str, order: str = "dmy") -> Times:
    """Read cells as instants: in `timezone` if they have no offset, in `order` if in doubt."""
    if not pa.types.is_temporal(cells.type):
        cells = _iso(tidy(cells))
    if pa.types.is_string(cells.type):
        coded = cells.fill_null("").dictionary_encode()
        rows = coded.indices.to_numpy()
        values, unsure, orders = _spelled(coded.dictionary, timezone, order)
        uses = np.bincount(rows, minlength=len(values))
        shown = Counter({name: int(uses[where].sum()) for name, where in orders.items()})
        return Times(_plausible(values).take(rows), unsure[rows], shown)
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        values = cells.cast(INSTANT, safe=False)
    else:
        values = _in_zone(cells.cast(pa.timestamp("us"), safe=False), timezone)
    return Times(_plausible(values), np.zeros(len(cells), bool), Counter())


def possible_orders(shown: Counter[str]) -> set[str]:
    """The orders in which every cell of a file can be read."""
    return set(ORDERS).intersection(*(orders.split() for orders in shown))


def _iso(text: pa.Array) -> pa.Array:
    """The fast path: timestamps if every cell is ISO 8601 of one kind, or else the text."""
    for kind in (pa.timestamp("us"), INSTANT):
        try:
            text[:8].cast(kind)  # a cast that fails is slow, so try a few cells first
            return text.cast(kind)
        except pa.ArrowInvalid:
            continue
    return text


def _spelled(
    text: pa.Array, timezone: str, order: str
) -> tuple[pa.Array, np.ndarray, dict[str, np.ndarray]]:
    text = pc.utf8_normalize(text, "NFKC")
    parts = pc.extract_regex(text, _CLOCK)
    days = pc.struct_field(parts, "day").fill_null("").dictionary_encode()
    which = days.indices.to_numpy()
    readings = [_read_day(day) for day in days.dictionary.to_pylist()]
    starts = np.array([found.get(order, -_LAST) for found in readings], np.int64)[which]
    unsure = np.array([len(set(found.values())) > 1 for found in readings], bool)[which]
    allowed = np.array([" ".join(found) for found in readings], str)
    orders = {
        name: (allowed == name)[which] for name in {*allowed.tolist()} - {"", " ".join(ORDERS)}
    }

    def part(name: str) -> pa.Array:
        return pc.struct_field(parts, name).fill_null("")

    hour, minute, second = (
        pc.utf8_lpad(part(name), 1, "0").cast(pa.int64()).to_numpy()
        for name in ("hour", "minute", "second")
    )
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(part("fraction"), 6, "0"), 0, 6)
    half = pc.ascii_upper(part("half"))
    hour = hour + 12 * (flags(pc.equal(half, "P")) & (hour < 12))
    hour = hour - 12 * (flags(pc.equal(half, "A")) & (hour == 12))
    clock = (hour * 3600 + minute * 60 + second) * _SECOND + fraction.cast(pa.int64()).to_numpy()
    invalid = (starts == -_LAST) | (clock > _DAY) | (minute > 59) | (second > 60)
    local = pa.array(starts + clock, pa.timestamp("us"), mask=invalid)

    zones = part("zone").dictionary_encode()
    offsets = np.array([_offset(zone) for zone in zones.dictionary.to_pylist()], np.int64)
    exact = pa.array(starts + clock - offsets[zones.indices.to_numpy()], INSTANT, mask=invalid)
    since_epoch = pc.match_substring_regex(text, r"^\d{10}(\d{3})?(\.\d+)?$")
    is_exact = pc.or_(pc.not_equal(part("zone"), ""), since_epoch)
    return pc.if_else(is_exact, exact, _in_zone(local, timezone)), unsure, orders


@lru_cache(maxsize=100_000)
def _read_day(text: str) -> dict[str, int]:
    """Microseconds from 1970 to the start of a date, for each order in which it can be read."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        serial = float(text.replace(",", ".")) - _SPREADSHEET_EPOCH
        return dict.fromkeys(ORDERS, round(serial * 86_400) * _SECOND)
    if re.fullmatch(r"\d{10}(\d{3})?(\.\d+)?", text):
        return dict.fromkeys(ORDERS, round(float(text) * (1e6 if float(text) < 1e10 else 1e3)))
    text = re.sub(r"^(\d{8})\.0+$", r"\1", text)
    if found := re.fullmatch(r"(\d{1,4})[-/.年 ] ?(\d\d?)[-/.月 ] ?(\d{1,4})[.日]?", text):
        return _numeric_day(*found.groups())
    if re.fullmatch(r"\d{6}", text):
        return _numeric_day(text[:2], text[2:4], text[4:])
    if re.fullmatch(r"\d{8}", text):
        year_first = _numeric_day(text[:4], text[4:6], text[6:])
        return year_first or _numeric_day(text[:2], text[2:4], text[4:])
    names_month = any(map(parser.parserinfo().month, re.findall(r"[A-Za-z]+", text)))
    if not re.fullmatch(r"[\w ,./-]{6,40}" if names_month else r"\d{8}T?\d{6}", text):
        return {}
    try:  # a part that the text lacks comes from the default, so two defaults disagree
        one, other = (
            parser.parse(text, default=datetime(year, year - 2000, year - 2000), ignoretz=True)
            for year in (2001, 2003)
        )
    except (ValueError, OverflowError):
        return {}
    seconds = int((one - datetime(1970, 1, 1)).total_seconds())
    return dict.fromkeys(ORDERS, seconds * _SECOND) if one == other else {}


def _numeric_day(*parts: str) -> dict[str, int]:
    readings = {}
    for order in ORDERS:
        named = dict(zip("ymd" if len(parts[0]) == 4 else order, parts, strict=True))
        year = int(named["y"]) + 2000 * (len(named["y"]) == 2)
        try:
            day = date(year, int(named["m"]), int(named["d"]))
        except ValueError:
            continue
        if 1970 <= year < 2100:
            readings[order] = (day.toordinal() - _EPOCH) * _DAY
    return readings


def _offset(zone: str) -> int:
    found = re.search(r"([+-])(\d\d?):?(\d\d)?$", zone)
    if not found:
        return 0
    minutes = int(found[2]) * 60 + int(found[3] or 0)
    return int(found[1] + "60") * minutes * _SECOND


def _in_zone(local: pa.Array, timezone: str) -> pa.Array:
    if timezone != "UTC":
        local = pc.assume_timezone(local, timezone, ambiguous="earliest", nonexistent="latest")
    return local.cast(INSTANT)


def _plausible(instants: pa.Array) -> pa.Array:
    micros = instants.cast(pa.int64()).fill_null(0).to_numpy()
    return pa.array(micros, INSTANT, mask=(micros < _DAY) | (micros >= _LAST))
