"""A customer's whole history in one theme, as one record that merges with others.

A purchase is a summary of one. Nightly updates, full builds and point-in-time lookups all
reach their summaries through `merge`.
"""

from functools import cache

import numpy as np

from themecast.features.events import days_of

LAST_DAY = 65_535


@cache
def summary_type(half_lives: int) -> np.dtype:
    """The record. Days count from 1970, and nothing in it depends on the day of the run."""
    return np.dtype(
        [
            ("theme", "<u2"),
            ("count", "<u4"),
            ("active_days", "<u2"),
            ("first_day", "<u2"),
            ("last_day", "<u2"),
            ("previous_day", "<u2"),  # the active day before last_day; 0 if there is none
            ("last_mills", "<i8"),  # spent on last_day
            ("decayed", "<f8", (half_lives,)),  # as they stood on last_day
        ]
    )


def of_events(events: np.ndarray, opens_day: np.ndarray, half_lives: tuple[int, ...]) -> np.ndarray:
    """A summary of each event. `opens_day` marks one event per customer, theme and day."""
    summaries = np.zeros(len(events), summary_type(len(half_lives)))
    summaries["theme"] = events["theme"]
    summaries["count"] = 1
    summaries["active_days"] = opens_day
    summaries["first_day"] = summaries["last_day"] = days_of(events)
    summaries["last_mills"] = events["mills"]
    for column in range(len(half_lives)):
        summaries["decayed"][:, column] = 1
    return summaries


def merge(summaries: np.ndarray, starts: np.ndarray, half_lives: tuple[int, ...]) -> np.ndarray:
    """One summary for each run of summaries that begins at `starts`, in any order within it."""
    merged = summaries.take(starts)
    if len(starts) == len(summaries):
        return merged
    group = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(summaries)))

    def reduce(operation: np.ufunc, values: np.ndarray, start: int = 0) -> np.ndarray:
        result = np.full(len(starts), start, values.dtype)
        operation.at(result, group, np.ascontiguousarray(values))
        return result

    day = summaries["last_day"].copy()
    merged["last_day"] = last_day = reduce(np.maximum, day)
    age = (last_day[group] - day).astype(np.intp)
    is_last = age == 0
    merged["previous_day"] = reduce(np.maximum, np.where(is_last, summaries["previous_day"], day))
    merged["first_day"] = reduce(np.minimum, summaries["first_day"], LAST_DAY)
    merged["count"] = reduce(np.add, summaries["count"])
    merged["active_days"] = reduce(np.add, summaries["active_days"])
    merged["last_mills"] = reduce(np.add, summaries["last_mills"] * is_last)
    for column, half_life in enumerate(half_lives):
        weights = summaries["decayed"][:, column] * fading(half_life)[age]
        merged["decayed"][:, column] = reduce(np.add, weights)
    return merged


@cache
def fading(half_life: int) -> np.ndarray:
    """What a purchase counts for, indexed by its age in days."""
    weights = 0.5 ** (np.arange(LAST_DAY + 1) / half_life)
    # Arithmetic on subnormal numbers is many times slower, and they add nothing.
    return np.where(weights < 1e-30, 0, weights)
