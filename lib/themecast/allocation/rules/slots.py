"""When a message may go: the half hours of the customer's own day that the rules leave open.

A set of half hours is an integer with a bit for each, lowest bit first from midnight.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from themecast import hash_random
from themecast.config.settings import Settings

SLOT_MINUTES = 30
SLOTS = 24 * 60 // SLOT_MINUTES
_BITS = 1 << np.arange(SLOTS)
_DAYS = 3
"""Time zones lie up to 26 hours apart, so a whole local day is left by the third."""


def open_slots(conf: Settings) -> np.ndarray:
    """(windows, slots) Boolean: the half hours wholly in a window and outside quiet hours."""
    day = range(24 * 60)
    quiet = np.array([bool(conf.quiet_hours and conf.quiet_hours.holds(at)) for at in day])
    inside = np.array([[window.holds(at) for at in day] for window in conf.send_windows.values()])
    return (inside & ~quiet).reshape(-1, SLOTS, SLOT_MINUTES).all(axis=2)


def bits_of(masks: np.ndarray, width: int) -> np.ndarray:
    """(rows, width) Boolean, lowest bit first."""
    as_bytes = np.ascontiguousarray(masks, "<i8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(as_bytes, axis=1, count=width, bitorder="little").view(bool)


@dataclass(frozen=True)
class LocalDays:
    """The day on which each customer gets the night's messages, in their own time zone.

    It has the date of `as_of`, less the hours that are over before the plan is ready. A customer
    so far east that no open half hour is left of it gets their next day.
    """

    free: np.ndarray
    """(customers, windows): the open half hours."""
    weekdays: np.ndarray
    """(customers,): 0 is Monday."""
    starts: np.ndarray
    """(zones * days, slots): when each half hour begins, in seconds since 1970."""
    row_of: np.ndarray
    """(customers,): their row of `starts`."""

    @classmethod
    def of(cls, customers: pa.Table, conf: Settings, as_of: date) -> "LocalDays":
        """For rows of `FACTS`."""
        zones = customers["timezone"].combine_chunks().fill_null(conf.timezone).dictionary_encode()
        hour = time(conf.allocation.ready_hour)
        ready = datetime.combine(as_of, hour, ZoneInfo(conf.timezone)).timestamp()
        days = [
            _half_hours(ZoneInfo(name), as_of + timedelta(later))
            for name in zones.dictionary.to_pylist()
            for later in range(_DAYS)
        ]
        starts, exists = np.reshape(days, (-1, 2, SLOTS)).astype(np.int64).swapaxes(0, 1)
        ahead, windows = (exists & (starts >= ready)) @ _BITS, open_slots(conf) @ _BITS

        awake = ~customers["quiet"].to_numpy() & np.bitwise_or.reduce(windows)
        first = zones.indices.to_numpy() * _DAYS
        later = np.argmax([ahead[first + n] & awake != 0 for n in range(_DAYS)], axis=0)
        free = (ahead[first + later] & awake)[:, None] & windows
        return cls(free, (as_of.weekday() + later) % 7, starts, first + later)

    @property
    def windows(self) -> np.ndarray:
        """(customers, windows) Boolean: those with any time to send."""
        return self.free != 0

    def times(
        self, rows: np.ndarray, windows: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(messages,) each: a random open minute of its window, and when that open stretch ends."""
        free, days = bits_of(self.free[rows, windows], SLOTS), self.row_of[rows]
        slot = _pick(free, hash_random.uniform("slot", keys))
        minute = (hash_random.uniform("minute", keys) * SLOT_MINUTES).astype(int)
        closed = np.pad(
            ~free & (np.arange(SLOTS) > slot[:, None]), [(0, 0), (0, 1)], constant_values=True
        )
        last = closed.argmax(axis=1) - 1
        return self.starts[days, slot] + 60 * minute, self.starts[days, last] + 60 * SLOT_MINUTES


def _pick(allowed: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One allowed column of each row, each as likely as the next."""
    running = allowed.cumsum(axis=1, dtype=np.int16)
    return (running > (draws * running[:, -1]).astype(np.int16)[:, None]).argmax(axis=1)


def _half_hours(zone: ZoneInfo, day: date) -> tuple[list[int], list[bool]]:
    """When each slot starts, and whether it exists: a clock change skips some."""
    midnight = datetime.combine(day, time(), zone)
    starts = [midnight + timedelta(minutes=SLOT_MINUTES * slot) for slot in range(SLOTS)]
    exists = [start.astimezone(UTC).astimezone(zone).time() == start.time() for start in starts]
    return [int(start.timestamp()) for start in starts], exists
