"""A purchase as a packed record, and the one order in which purchases are kept."""

from datetime import date, timedelta
from functools import lru_cache

import numpy as np

from themecast.features.ragged import Ragged, pack
from themecast.hash_random import bits, text_keys

DAY = 86_400
MILLS = 1000
"""Amounts are whole thousandths of the currency, so that sums are exact."""

EVENT = np.dtype([("time", "<u4"), ("theme", "<u2"), ("merchant", "<i4"), ("mills", "<i8")])
"""`time` is seconds since 1970 on the configured zone's clock, so `time // DAY` is the day."""


class ThemeNames(tuple[str, ...]):
    """Theme names by id; id 0 is no theme. Hashed once, so that it is a cheap cache key."""

    def __hash__(self) -> int:
        if "_hash" not in vars(self):
            self._hash = super().__hash__()
        return self._hash

    def __reduce__(self) -> tuple[type, tuple[tuple[str, ...]]]:
        return ThemeNames, (tuple(self),)


def day_number(day: date) -> int:
    """Days since 1970."""
    return (day - date(1970, 1, 1)).days


def day_date(number: int) -> date:
    return date(1970, 1, 1) + timedelta(int(number))


def days_of(events: np.ndarray) -> np.ndarray:
    """Days since 1970."""
    return (events["time"] // np.uint32(DAY)).astype(np.int32)


def time_order(rows: np.ndarray, events: np.ndarray, theme_names: tuple[str, ...]) -> np.ndarray:
    """The order that sorts events by row and then by time.

    Many feeds have dates only. Events at one time are put in the order of a hash of their
    content, which says nothing about their themes and is the same in every run.
    """
    keys = pack(rows, events["time"], 32)
    order = np.argsort(keys)
    keys = keys[order]
    tied = np.zeros(len(keys), bool)
    tied[1:] = keys[1:] == keys[:-1]
    tied[:-1] |= tied[1:]
    at = order[tied]
    some = events.take(at)
    content = bits(
        some["time"], _name_keys(theme_names)[some["theme"]], some["merchant"], some["mills"]
    )
    by_content = np.argsort(content)
    order[tied] = at[by_content[np.argsort(keys[tied][by_content], kind="stable")]]
    return order


def recent(events: Ragged, since: np.ndarray | int, length: int) -> Ragged:
    """Each row's last `length` events, or all from its day `since` on if those are more."""
    first_day = np.repeat(since, events.lengths) if np.ndim(since) else since
    return events.last(np.maximum(length, events.count(days_of(events.values) >= first_day)))


@lru_cache(maxsize=4)
def _name_keys(theme_names: tuple[str, ...]) -> np.ndarray:
    return text_keys(theme_names)
