"""Explains a prediction by the past purchases that moved it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from themecast.errors import ThemecastError, did_you_mean
from themecast.features.histories import Histories
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.features.ragged import Ragged, offsets_of
from themecast.models.base import ThemeModel

_EVENTS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Explanation:
    """A theme's probabilities for one customer. The arrays have an entry for each of `events`."""

    theme: str
    probability: float
    probability_in_window: float
    events: np.ndarray
    """The last purchases before the cutoff, as EVENT records, oldest first."""
    effects: np.ndarray
    """`probability`, less what it would be had that one purchase not been made."""
    window_effects: np.ndarray
    attention: np.ndarray | None
    """(heads, events) weights of the encoder's last layer; None for a model without one."""


def explain(
    model: ThemeModel,
    timeline: PointInTimeEvents,
    customer: int,
    as_of: int,
    theme: str | None = None,
) -> Explanation:
    """Predict again with each recent purchase left out in turn. This suits any model.

    Args:
        customer: A row of the timeline.
        theme: Left out, the likeliest next theme.
    """
    vocabulary = model.card.vocabulary
    if theme is not None and theme not in vocabulary.column_of:
        hint = did_you_mean(theme, vocabulary.names)
        raise ThemecastError(f"The model does not predict the theme {theme!r}.{hint}")
    history = timeline.at(np.array([customer]), as_of)
    next_theme, in_window = (each[0] for each in model.predict(history))
    column = int(next_theme.argmax()) if theme is None else vocabulary.column_of[theme]
    events = history.events.last(model.card.retention.length).values

    own = slice(*timeline.events.offsets[customer : customer + 2])
    known = timeline.events.values[own][
        (timeline.known[own] <= as_of) & (timeline.until[own] > as_of)
    ]
    omitted = np.arange(len(known) - len(events), len(known))
    without = np.zeros((2, len(events)), np.float32)
    step = max(1, _EVENTS_AT_ONCE // max(len(known), 1))
    for start in range(0, len(events), step):
        part = slice(start, start + step)
        without[:, part] = np.stack(model.predict(_omitting(history, known, omitted[part])))[
            ..., column
        ]
    return Explanation(
        vocabulary.names[column],
        float(next_theme[column]),
        float(in_window[column]),
        events,
        next_theme[column] - without[0],
        in_window[column] - without[1],
        model.attention(history) if hasattr(model, "attention") and len(events) else None,
    )


def _omitting(history: Histories, events: np.ndarray, omitted: np.ndarray) -> Histories:
    """A row for each omitted place: the history of all the other events, summaries included."""
    copies, as_of = len(omitted), int(history.as_of[0])
    _, kept = np.nonzero(np.arange(len(events)) != omitted[:, None])
    timeline = PointInTimeEvents(
        pa.nulls(copies),
        Ragged(offsets_of(np.full(copies, len(events) - 1)), events.take(kept)),
        np.full(len(kept), as_of, np.int32),
        np.full(len(kept), NEVER, np.int32),
        history.theme_names,
        history.retention,
    )
    attributes = history.take(np.zeros(copies, np.int64)).attributes
    return replace(timeline.at(np.arange(copies), as_of), attributes=attributes)
