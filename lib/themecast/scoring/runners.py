"""Runs a model on one batch of histories, and keeps only the probabilities that are wanted."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from themecast.features.histories import Histories
from themecast.models.base import ThemeModel


class Scores(NamedTuple):
    top_columns: np.ndarray
    """(rows, top) places in the vocabulary, likeliest first."""
    top_next: np.ndarray
    top_in_window: np.ndarray
    wanted_in_window: np.ndarray
    """(rows, wanted columns)."""


class Runner(Protocol):
    model: ThemeModel
    device: str
    """In words."""
    batch_size: int
    reuses: bool
    """Whether looking up an earlier encoding is quicker than making it again."""

    def start(
        self, histories: Histories, encodings: np.ndarray | None, top: int, wanted: list[int]
    ) -> Callable[[], Scores]:
        """Begin a batch. The function that is returned waits for its scores."""
        ...


class HostRunner:
    """Any model, on the CPU."""

    device = "CPU"

    def __init__(self, model: ThemeModel) -> None:
        self.model, self.reuses = model, model.encoding_width > 0
        self.batch_size = int(np.clip(1_000_000 // len(model.card.vocabulary), 256, 8192))

    def start(
        self, histories: Histories, encodings: np.ndarray | None, top: int, wanted: list[int]
    ) -> Callable[[], Scores]:
        next_theme, in_window = self.model.predict(histories, encodings)
        columns = top_columns(next_theme, top)
        top_next, top_in_window = (
            np.take_along_axis(each, columns, 1) for each in (next_theme, in_window)
        )
        scores = Scores(columns, top_next, top_in_window, in_window[:, wanted])
        return lambda: scores


def top_columns(probabilities: np.ndarray, top: int) -> np.ndarray:
    """Each row's largest columns, in order. Of equals, the first wins."""
    left, rows = probabilities.copy(), np.arange(len(probabilities))
    columns = np.empty((len(left), top), np.int64)
    for rank in range(top):
        columns[:, rank] = best = left.argmax(axis=1)
        left[rows, best] = -1
    return columns
