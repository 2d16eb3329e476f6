"""The updates that nights at past cutoffs would have made, for backtests and the gate."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from themecast.features.point_in_time import PointInTimeEvents
from themecast.models.base import Card
from themecast.models.files import card_of, from_files
from themecast.models.updating.matured import MaturedWindows
from themecast.models.updating.panel import in_panel
from themecast.models.updating.recent import RecentPurchases
from themecast.models.updating.update import ModelUpdate

OverShards = Callable[[Callable[[PointInTimeEvents, int], Sequence[Any]]], Sequence[Any]]
"""Runs a function on each shard and its number, and adds up each of its results."""


def updates_at(
    over_shards: OverShards, files: Mapping[str, bytes], cutoffs: Sequence[int]
) -> dict[int, ModelUpdate]:
    """A model's update at each cutoff, from what was known then."""
    card = card_of(files)
    counted = over_shards(partial(_count, card, cutoffs))
    updates = [ModelUpdate.of(card, *each) for each in zip(counted, cutoffs, strict=True)]
    replayed = over_shards(partial(_replay, files, updates))
    return {u.as_of: u.corrected(card, m) for u, m in zip(updates, replayed, strict=True)}


def _count(
    card: Card, cutoffs: Sequence[int], timeline: PointInTimeEvents, _: int
) -> list[RecentPurchases]:
    count = partial(RecentPurchases.of, card, timeline.theme_names, timeline.retention)
    return [
        count(day, timeline.events.where((timeline.known <= day) & (day < timeline.until)))
        for day in cutoffs
    ]


def _replay(
    files: Mapping[str, bytes], updates: Sequence[ModelUpdate], timeline: PointInTimeEvents, _: int
) -> list[MaturedWindows]:
    model, replayed = from_files(files), []
    for update in updates:
        panel = np.flatnonzero(in_panel(timeline.customer_ids, update.customers))
        replayed.append(update.replay(model, timeline.at(panel, update.as_of)))
    return replayed
