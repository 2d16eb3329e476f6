"""Reads one date, without its time of day, in each order in which it can be read."""

import re
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from dateutil import parser

from themecast.config.date_formats import ORDERS

SECOND = 1_000_000
DAY = 86_400 * SECOND
_EPOCH = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = 25_569
_FIRST_SERIAL = 32_874
"""1990. Smaller numbers are more often a year and its day, as 25189 is for 8 July 2025."""
_FIRST_UNIX = 1e9
_RUN_TOGETHER = {
    5: (("d", "mm", "yy"), ("m", "dd", "yy")),
    10: (
        *(
            (*day, "HH")
            for day in (("yyyy", "mm", "dd"), ("dd", "mm", "yyyy"), ("mm", "dd", "yyyy"))
        ),
        *(
            (*day, "HH", "MM")
            for day in (("yy", "mm", "dd"), ("dd", "mm", "yy"), ("mm", "dd", "yy"))
        ),
    ),
}
_RANGES = {"d": (1, 31), "m": (1, 12), "H": (0, 23), "M": (0, 59), "y": (0, 39)}


class Day(NamedTuple):
    readings: dict[str, int]
    """Microseconds from 1970, for each order."""
    has_clock: bool = False
    is_number: bool = False
    """It counts days or seconds."""
    lookalike: bool = False
    """It is such a number, and could also be a date without separators."""
    is_utc: bool = False


@lru_cache(maxsize=100_000)
def read_day(text: str, any_number: bool) -> Day:
    """`any_number` takes a count of days or seconds for a date, however early."""
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        serial = float(text.replace(",", "."))
        micros = round((serial - _SPREADSHEET_EPOCH) * 86_400) * SECOND
        readings = dict.fromkeys(ORDERS if any_number or serial >= _FIRST_SERIAL else (), micros)
        return Day(readings, serial % 1 > 0, True, _runs_together(text))
    if re.fullmatch(r"\d{10}(\d{3})?(\.\d+)?" + r"|\d{9}" * any_number, text):
        seconds = float(text) / (1 if float(text) < 1e10 else 1e3)
        orders = ORDERS if any_number or seconds >= _FIRST_UNIX else ()
        micros = round(float(text) * (1e6 if float(text) < 1e10 else 1e3))
        return Day(dict.fromkeys(orders, micros), True, True, _runs_together(text), True)
    text = re.sub(r"^(\d{8})\.0+$", r"\1", text)
    if found := re.fullmatch(r"(\d{1,4})[-/.年 ] ?(\d\d?)[-/.月 ] ?(\d{1,4})[.日]?", text):
        return Day(_numeric_day(*found.groups()))
    if re.fullmatch(r"\d{6}", text):
        return Day(_numeric_day(text[:2], text[2:4], text[4:]))
    if re.fullmatch(r"\d{8}", text):
        year_first = _numeric_day(text[:4], text[4:6], text[6:])
        return Day(year_first or _numeric_day(text[:2], text[2:4], text[4:]))
    names_month = any(map(parser.parserinfo().month, re.findall(r"[A-Za-z]+", text)))
    if not re.fullmatch(r"[\w ,./-]{6,40}" if names_month else r"\d{8}T?\d{6}", text):
        return Day({}, is_number=text.isdigit())
    try:  # a part that the text lacks comes from the default, so two defaults disagree
        one, other = (
            parser.parse(text, default=datetime(year, year - 2000, year - 2000), ignoretz=True)
            for year in (2001, 2003)
        )
    except (ValueError, OverflowError):
        return Day({})
    micros = int((one - datetime(1970, 1, 1)).total_seconds()) * SECOND
    has_clock = not names_month or micros % DAY > 0
    return Day(dict.fromkeys(ORDERS if one == other else (), micros), has_clock)


def stated_day(year: str, month: str, day: str, ordinal: str) -> Day:
    """The date with these parts, which a `date_format` has told apart."""
    number = int(year) + 2000 * (len(year) == 2)
    try:
        if ordinal:
            found = date(number, 1, 1) + timedelta(days=int(ordinal) - 1)
        else:
            named = int(month) if month.isdigit() else parser.parserinfo().month(month)
            found = date(number, named or 0, int(day))
    except (ValueError, OverflowError):
        return Day({})
    return Day(dict.fromkeys(ORDERS if found.year == number else (), _micros(found)))


def _runs_together(text: str) -> bool:
    """Whether the digits also spell a recent date, as 41525 does 4/15/25."""

    def spells(parts: tuple[str, ...]) -> bool:
        start = 0
        for part in parts:
            number, start = int(text[start : start + len(part)]), start + len(part)
            low, high = _RANGES[part[0]]
            if not low <= number - 2000 * (len(part) == 4) <= high:
                return False
        return True

    return text.isdigit() and any(map(spells, _RUN_TOGETHER.get(len(text), ())))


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
            readings[order] = _micros(day)
    return readings


def _micros(day: date) -> int:
    return (day.toordinal() - _EPOCH) * DAY
