"""Where a feed ends, so that a row with a mistaken date does not move the end. No Spark."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from statistics import median
from typing import Any

DAY = 86_400 * 1_000_000
"""In microseconds. Days are numbered from 1970, in UTC."""
TIMES = ("timestamp", "stated_known_at")
LAST_DAYS = 60
"""For this many of a file's last days, `loads` keeps the number of rows."""
_STRAY_SHARE = 0.01


def last_days(rows_by_day: Mapping[str, int]) -> dict[str, int]:
    return {day: rows_by_day[day] for day in sorted(rows_by_day, key=int)[-LAST_DAYS:]}


def feed_end(files: Sequence[Mapping[str, Any]], now: datetime) -> datetime:
    """The time of the last row, less rows after tomorrow and a few strays beyond a gap.

    Args:
        files: The facts of each loaded file: its `spans` and, where they were counted, its `days`.
    """
    ends, counts = [], Counter[int]()
    for facts in files:
        spans = facts.get("spans", {})
        own = [spans[name][1] for name in TIMES if name in spans]
        ends += own
        counts.update({int(day): rows for day, rows in facts.get("days", {}).items()})
        if own and "days" not in facts:
            counts[max(own) // DAY] += 1
    tomorrow = now.timestamp() * 1e6 // DAY + 1
    days = sorted(day for day in counts if day <= tomorrow) or sorted(counts)
    if not days:
        return datetime.fromtimestamp(0, UTC)
    few = median(counts[day] for day in days[-LAST_DAYS:]) / 2
    last, strays = days[-1], 0
    for day, before in zip(days[::-1], days[-2::-1], strict=False):
        strays += counts[day]
        if strays >= few or strays > max(1, _STRAY_SHARE * counts.total()):
            break
        if day - before > 2:
            last = before
    end = max((end for end in ends if end // DAY == last), default=(last + 1) * DAY - 1)
    return datetime.fromtimestamp(end / 1e6, UTC)
