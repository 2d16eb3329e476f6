"""Tonight's histories as they stood on an earlier day, without reading the transactions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from themecast.features import summary
from themecast.features.events import days_of
from themecast.features.histories import Histories
from themecast.features.ragged import Ragged, pack, run_starts

_MOST_HALVINGS = 40


def rewound(histories: Histories, as_of: int, undone: np.ndarray) -> Histories:
    """The histories at an earlier cutoff, without the events that `undone` marks.

    Counts come out exact, and so do the days of the visits that are among the events. Older
    visits are taken as evenly spread, and the events that have dropped out since stay out.
    """
    events, themes, half_lives = histories.events, histories.themes, histories.retention.half_lives
    pairs = np.searchsorted(
        pack(themes.rows, themes.values["theme"]), pack(events.rows, events.values["theme"])
    )
    touched = np.bincount(pairs[undone], minlength=len(themes.values)) > 0
    changed, theirs = np.flatnonzero(touched), touched[pairs]
    pairs = (np.cumsum(touched) - 1)[pairs]
    before, gone, left = (
        _summaries(events.values[at], pairs[at], len(changed), half_lives)
        for at in (theirs, undone, theirs & ~undone)
    )

    whole = themes.values.take(changed)
    first, last = (whole[name].astype(np.int64) for name in ("first_day", "last_day"))
    visits = np.maximum(whole["active_days"] - before["active_days"] + left["active_days"], 1)
    oldest_kept = days_of(events.values)[events.offsets[themes.rows[changed]]]
    guess = oldest_kept - np.maximum(oldest_kept - first, 0) // (2 * visits - 1)
    is_dropped = (whole["previous_day"] > 0) & (before["previous_day"] == 0)
    dropped_day = np.where(is_dropped, whole["previous_day"], guess)
    day = np.minimum(np.where(left["count"] > 0, left["last_day"], dropped_day), as_of - 1)
    spread = (day - (day - first) // np.maximum(visits - 1, 1)) * (visits > 1)

    earlier = whole.copy()
    earlier["count"] -= gone["count"]
    earlier["active_days"], earlier["last_day"] = visits, day
    earlier["first_day"] = np.where(visits == left["active_days"], left["first_day"], first)
    earlier["previous_day"] = np.where(left["previous_day"] > 0, left["previous_day"], spread)
    earlier["last_mills"] = np.where(left["count"] > 0, left["last_mills"], whole["last_mills"])
    for column, half_life in enumerate(half_lives):
        undone_part = gone["decayed"][:, column] * 0.5 ** ((last - gone["last_day"]) / half_life)
        halvings = (last - day) / half_life
        # Past the limit, rounding errors would grow larger than what is left.
        rest = (whole["decayed"][:, column] - undone_part) * (halvings < _MOST_HALVINGS)
        rest *= 2 ** halvings.clip(max=_MOST_HALVINGS)
        earlier["decayed"][:, column] = np.maximum(rest, left["decayed"][:, column].clip(min=1))

    summaries = themes.values.copy()
    summaries.put(changed, earlier)
    return replace(
        histories,
        as_of=np.full(len(histories), as_of, np.int32),
        events=events.where(~undone),
        themes=Ragged(themes.offsets, summaries).where(summaries["count"] > 0),
    )


def _summaries(
    events: np.ndarray, pairs: np.ndarray, size: int, half_lives: tuple[int, ...]
) -> np.ndarray:
    """A summary of the events of each of `size` pairs; all 0 for a pair with none."""
    visits = pack(pairs, days_of(events))
    order = np.argsort(visits, kind="stable")
    opens_day = np.zeros(len(order), bool)
    opens_day[run_starts(visits[order])] = True
    starts = run_starts(pairs[order])
    single = summary.of_events(events.take(order), opens_day, half_lives)
    summaries = np.zeros(size, single.dtype)
    summaries.put(pairs[order][starts], summary.merge(single, starts, half_lives))
    return summaries
