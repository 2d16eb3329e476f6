"""Dates and times as exports spell them. The order of day and month is never guessed."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config import date_formats
from themecast.config.date_formats import ORDERS as ORDERS
from themecast.ingest import zones
from themecast.ingest.days import DAY, SECOND, Day, read_day, stated_day
from themecast.ingest.text import flags, tidy

INSTANT = pa.timestamp("us", "UTC")
NO_SURE_DATE = (
    "is a number that only looks like a date; if it is one, set `date_format`, such as YYDDD, "
    "YYYYMMDDHH, `serial` or `unix`"
)
_UNKNOWN_ZONE = (
    "has a time zone that is unknown or means several; set the source's `timezone` to one that "
    "uses it, such as America/Chicago for CST"
)
_LAST = 47_482 * DAY  # 2100; later and earlier "dates" are placeholders, such as 9999-12-31
_ANY_SPELLING = (
    r"(?i)^(?P<day>.+?)(?:[T ,_:]+(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)? ?(?:(?P<half>[AP])\.?M\.?)?"
    rf" ?(?P<zone>{date_formats.ZONE})?)?$"
)
_CLOCK_PARTS = ("hour", "minute", "second", "fraction", "half", "zone")
_DAY_AFTER_YEAR = {
    r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)": r"\1-\3-\2",
    r"^(\d\d)[-/.](\d\d?)[-/.](\d\d?)(\D|$)": r"20\1-\3-\2\4",
    r"^(20\d\d)(\d\d)(\d\d)(\D|$|\d{6}$)": r"\1\3\2\4",
}
_STATED = "\x1f"
"""Separates the year, month, day and ordinal that a `date_format` found."""


@dataclass(frozen=True)
class Times:
    """A column of instants; each array has a value per cell."""

    values: pa.Array
    """Null where a cell holds no date from 1970 to 2099."""
    ambiguous: np.ndarray
    """Where the value depends on the order of day, month and year, as in 03/04/2024."""
    is_number: np.ndarray
    """Where the cell is a count of days or seconds."""
    lookalike: np.ndarray
    """Where that count could also be a date without separators, as 41525."""
    orders: Counter[str] = field(default_factory=Counter)
    """How many cells can be read in each set of orders only, such as "dmy" or "dmy ymd"."""
    faults: dict[str, np.ndarray] = field(default_factory=dict)
    """Why some values are null, where a setting would fix it."""


TimeReader = Callable[..., Times]
"""`parse_times` bound to one column. It still takes `timezone` and `own_zone`."""


def parse_times(
    cells: pa.Array,
    timezone: str,
    order: str = "dmy",
    *,
    own_zone: str | None = None,
    date_format: str | None = None,
) -> Times:
    """Read cells as instants: in `timezone` if they state no zone, in `order` if in doubt.

    Args:
        own_zone: Takes the place of `timezone` for times. A bare date stays on its day.
        date_format: Cells that have this form are read by it, and the others as without it.
    """
    is_day: np.ndarray | bool = pa.types.is_date(cells.type)
    if not pa.types.is_temporal(cells.type):
        text = tidy(cells)
        cells = text if swaps_iso(date_format) else _iso(text)
        if pa.types.is_string(cells.type):
            return _spelled(cells, timezone, order, own_zone, date_format or "")
        is_day = bool(own_zone) and flags(pc.less_equal(pc.binary_length(text), 10))
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        values = cells.cast(INSTANT, safe=False)
    elif pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        values = _local(cells.cast(pa.timestamp("us"), safe=False), is_day, timezone, own_zone)
    else:  # a time of day, or a duration
        values = pa.nulls(len(cells), INSTANT)
    nowhere = np.zeros(len(cells), bool)
    return Times(_plausible(values), nowhere, nowhere, nowhere)


def possible_orders(shown: Counter[str]) -> set[str]:
    """The orders in which every cell of a file can be read."""
    return set(ORDERS).intersection(*(orders.split() for orders in shown))


def swaps_iso(date_format: str | None) -> bool:
    """Whether the day follows the year, so that what looks like ISO 8601 is not."""
    pattern = date_formats.pattern(date_format) if date_format else None
    return bool(pattern and re.search("<year>.*<day>.*<month>", pattern))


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
    cells: pa.Array, timezone: str, order: str, own_zone: str | None, date_format: str
) -> Times:
    """Each distinct cell is split once, and each distinct date among them is read once."""
    coded = cells.fill_null("").dictionary_encode()
    rows, parts = coded.indices.to_numpy(), _parts(coded.dictionary, date_format)
    dates = parts["day"].dictionary_encode()
    which, any_number = dates.indices.to_numpy(), date_format.lower() in date_formats.NUMBERS
    days = [_day(text, any_number) for text in dates.dictionary.to_pylist()]
    starts = np.array([day.readings.get(order, -_LAST) for day in days], np.int64)[which]
    marks = [(len(set(day.readings.values())) > 1, *day[1:]) for day in days]
    ambiguous, has_clock, is_number, lookalike, is_utc = (
        np.array(marks, bool).reshape(-1, 5)[which].T
    )

    clock, is_valid = _clock(parts)
    micros, invalid = starts + clock, (starts == -_LAST) | ~is_valid
    local = pa.array(micros, pa.timestamp("us"), mask=invalid)
    is_day = ~has_clock & flags(pc.equal(parts["hour"], ""))
    values = pc.if_else(is_utc, local.cast(INSTANT), _local(local, is_day, timezone, own_zone))
    values, unknown_zone = _in_stated_zones(values, local, parts["zone"], timezone, own_zone)

    allowed = np.array([" ".join(day.readings) for day in days], str)
    uses = np.bincount(which[rows], minlength=len(days))
    telling = {*allowed.tolist()} - {"", " ".join(ORDERS)}
    return Times(
        _plausible(values).take(rows),
        ambiguous[rows],
        is_number[rows],
        lookalike[rows],
        Counter({name: int(uses[allowed == name].sum()) for name in telling}),
        {_UNKNOWN_ZONE: (unknown_zone & ~invalid)[rows], NO_SURE_DATE: (is_number & invalid)[rows]},
    )


def _parts(text: pa.Array, date_format: str) -> dict[str, pa.Array]:
    """The `day` and the `_CLOCK_PARTS` of each cell, as text; empty where it has none."""
    text = pc.utf8_normalize(text, "NFKC")

    def part(found: pa.Array, name: str) -> pa.Array:
        if found.type.get_field_index(name) < 0:
            return pa.repeat("", len(found))
        return pc.struct_field(found, name).fill_null("")

    if not (pattern := date_formats.pattern(date_format) if date_format else None):
        found = pc.extract_regex(text, _ANY_SPELLING)
        return {name: part(found, name) for name in ("day", *_CLOCK_PARTS)}
    found = pc.extract_regex(text, pattern)
    parts = {name: part(found, name) for name in _CLOCK_PARTS}
    date = [part(found, name) for name in ("year", "month", "day", "ordinal")]
    parts["day"] = pc.binary_join_element_wise(*date, _STATED)
    is_other = found.is_null()
    text = text.filter(is_other)
    for form, as_iso in _DAY_AFTER_YEAR.items() if swaps_iso(date_format) else ():
        text = pc.replace_substring_regex(text, form, as_iso)
    others = _parts(text, "")
    return {name: pc.replace_with_mask(parts[name], is_other, others[name]) for name in parts}


def _day(text: str, any_number: bool) -> Day:
    if re.fullmatch(rf"\d+({_STATED}\w*){{3}}", text, re.ASCII):
        return stated_day(*text.split(_STATED))
    return read_day(text, any_number)


def _clock(parts: dict[str, pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds into the day, and whether that is a time of day."""
    hour, minute, second = (
        pc.utf8_lpad(parts[name], 1, "0").cast(pa.int64()).to_numpy()
        for name in ("hour", "minute", "second")
    )
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(parts["fraction"], 6, "0"), 0, 6)
    half = pc.ascii_upper(parts["half"])
    hour = hour + 12 * (flags(pc.starts_with(half, "P")) & (hour < 12))
    hour = hour - 12 * (flags(pc.starts_with(half, "A")) & (hour == 12))
    clock = (hour * 3600 + minute * 60 + second) * SECOND + fraction.cast(pa.int64()).to_numpy()
    return clock, (clock <= DAY) & (minute < 60) & (second <= 60)


def _in_stated_zones(
    values: pa.Array, local: pa.Array, stated: pa.Array, timezone: str, own_zone: str | None
) -> tuple[pa.Array, np.ndarray]:
    """The values with each stated zone applied, and where that zone is not known."""
    coded = stated.dictionary_encode()
    which = coded.indices.to_numpy()
    meanings = [
        zones.meaning(zone, own_zone, timezone) if zone else ""
        for zone in coded.dictionary.to_pylist()
    ]
    minutes = pa.array([x if isinstance(x, int) else None for x in meanings], pa.int64())
    offsets = pc.multiply(minutes, 60 * SECOND).cast(pa.duration("us")).take(which)
    values = pc.coalesce(pc.subtract(local, offsets).cast(INSTANT), values)
    for zone in {x for x in meanings if x and isinstance(x, str)}:
        in_it = np.array([x == zone for x in meanings], bool)[which]
        values = pc.if_else(in_it, _in_zone(local, zone), values)
    is_unknown = np.array([x is None for x in meanings], bool)[which]
    return pc.if_else(is_unknown, None, values), is_unknown


def _local(
    local: pa.Array, is_day: np.ndarray | bool, timezone: str, own_zone: str | None
) -> pa.Array:
    if not own_zone or np.all(is_day):
        return _in_zone(local, timezone)
    times = _in_zone(local, own_zone)
    return pc.if_else(is_day, _in_zone(local, timezone), times) if np.any(is_day) else times


def _in_zone(local: pa.Array, timezone: str) -> pa.Array:
    if timezone != "UTC":
        local = pc.assume_timezone(local, timezone, ambiguous="earliest", nonexistent="latest")
    return local.cast(INSTANT)


def _plausible(instants: pa.Array) -> pa.Array:
    micros = instants.cast(pa.int64()).fill_null(0).to_numpy()
    return pa.array(micros, INSTANT, mask=(micros < DAY) | (micros >= _LAST))
