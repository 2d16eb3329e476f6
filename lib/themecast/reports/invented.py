"""Invented customers for the attention lab, in the themes that a model knows."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from themecast.features.events import DAY, EVENT, MILLS
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.features.ragged import Ragged, pack
from themecast.models.base import Card

Purchase = tuple[str, int, int, float]
"""A theme, days ago, the hour and the amount."""

_EVERYDAY: list[Purchase] = [
    *(("Groceries", ago, 17, 58 + ago % 5 * 6) for ago in (31, 24, 17, 10, 3)),
    *(("Fuel", ago, 8, 44) for ago in (33, 19, 5)),
    *(("Restaurants", ago, 20, 36) for ago in (23, 9)),
]
STORIES: dict[str, list[Purchase]] = {
    "{Airlines}, then {Hotels}": [*_EVERYDAY, ("Airlines", 2, 10, 320), ("Hotels", 2, 11, 210)],
    "{Hotels}, then {Airlines}": [*_EVERYDAY, ("Hotels", 2, 10, 210), ("Airlines", 2, 11, 320)],
    "A weekly routine": _EVERYDAY,
    "A monthly bill is due": [*_EVERYDAY, *(("Utilities", ago, 6, 95) for ago in (91, 61, 30))],
}


def invented(card: Card, as_of: int) -> tuple[list[str], PointInTimeEvents]:
    """Each story's title, and a timeline with a row for each. Nobody has an attribute.

    The model's commonest themes stand in for those of ours that it does not know.
    """
    ours = list(dict.fromkeys(theme for story in STORIES.values() for theme, *_ in story))
    names = card.vocabulary.names
    spare = [name for name in names[:-1] if name not in ours] or list(names)
    cast = {
        theme: theme if theme in names else spare[at % len(spare)] for at, theme in enumerate(ours)
    }
    records = sorted(
        (row, (as_of - ago) * DAY + hour * 3_600, 1 + names.index(cast[theme]), 0, amount * MILLS)
        for row, story in enumerate(STORIES.values())
        for theme, ago, hour, amount in story
    )
    rows, everyone = np.array([record[0] for record in records]), np.arange(len(STORIES))
    events = np.array([record[1:] for record in records], EVENT)
    attributes = {
        each.name: pa.nulls(len(STORIES), pa.string() if each.levels else pa.float64())
        for each in card.attributes
    }
    return [title.format_map(cast) for title in STORIES], PointInTimeEvents(
        pa.nulls(len(STORIES)),
        Ragged.of_rows(rows, events, len(STORIES)),
        (events["time"] // DAY + 1).astype(np.int32),
        np.full(len(events), NEVER, np.int32),
        ("", *names),
        card.retention,
        pa.table(attributes) if attributes else None,
        pack(everyone, np.zeros_like(everyone)),
    )
