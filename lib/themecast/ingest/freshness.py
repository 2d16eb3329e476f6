"""Tells a feed that has gone quiet from a weekend, a holiday or an old gap."""

from collections.abc import Mapping
from datetime import date, timedelta
from statistics import median
from typing import NamedTuple

USUAL_WEEKS = 12
_QUIET_DAYS = 3
_QUIET_SHARE = 0.2
_BUSY_SHARE = 0.3  # of the busiest weekday; a weekday below it, such as Sunday, is not judged
_FEWEST_MISSED = 15  # rows; a very small feed is silent for days by chance


class QuietDay(NamedTuple):
    day: date
    rows: int
    usual: float


def quiet_days(rows_by_day: Mapping[date, int], as_of: date) -> list[QuietDay]:
    """The run of far too small days that ends before `as_of`, if it is too long for a holiday."""
    days = [day for day in rows_by_day if day < as_of]
    if not days or (max(days) - min(days)).days < 13:
        return []
    first = max(min(days), max(days) - timedelta(weeks=USUAL_WEEKS, days=-1))
    recent = [first + timedelta(n) for n in range((max(days) - first).days + 1)]
    usual = [
        median(rows_by_day.get(day, 0) for day in recent if day.weekday() == weekday)
        for weekday in range(7)
    ]
    quiet: list[QuietDay] = []
    for back in range(1, (as_of - first).days):
        day = as_of - timedelta(back)
        rows, expected = rows_by_day.get(day, 0), usual[day.weekday()]
        is_busy = expected > _BUSY_SHARE * max(usual)
        if rows > _QUIET_SHARE * (expected if is_busy else max(usual)):
            break
        # Spending can all but stop for the week after Christmas; a live feed still trickles.
        is_year_end = not (1, 1) < (day.month, day.day) < (12, 24)
        if is_busy and not (is_year_end and rows):
            quiet.insert(0, QuietDay(day, rows, expected))
    is_stale = len(quiet) >= _QUIET_DAYS and sum(day.usual for day in quiet) >= _FEWEST_MISSED
    return quiet if is_stale else []
