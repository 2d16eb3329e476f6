"""The themes that a model predicts. It knows them by name, so theme ids never matter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

OTHER = "OTHER"
"""The last column of every vocabulary. It stands for all themes without a column of their own."""


@dataclass(frozen=True)
class Vocabulary:
    """The name of each column of a prediction: the commonest theme first, and OTHER last."""

    names: tuple[str, ...]

    @classmethod
    def of_commonest(cls, counts: Mapping[str, int], limit: int) -> Vocabulary:
        ranked = sorted(counts.keys() - {OTHER}, key=lambda name: (-counts[name], name))
        return cls((*ranked[:limit], OTHER))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def other(self) -> int:
        return len(self.names) - 1

    def columns(self, names: Iterable[str]) -> np.ndarray:
        """The column of each name. Given a table of theme names, it is indexed by theme id."""
        return _columns(self, names if isinstance(names, tuple) else tuple(names))

    @cached_property
    def column_of(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}


@lru_cache(maxsize=8)
def _columns(vocabulary: Vocabulary, names: tuple[str, ...]) -> np.ndarray:
    return np.array([vocabulary.column_of.get(name, vocabulary.other) for name in names], np.int64)


@lru_cache(maxsize=8)
def name_ranks(theme_names: tuple[str, ...]) -> np.ndarray:
    """Each theme id's place in the order of the names; id 0, which is no theme, stays 0."""
    ranks = np.zeros(len(theme_names), np.int64)
    by_name = sorted(range(1, len(theme_names)), key=theme_names.__getitem__)
    ranks[by_name] = np.arange(1, len(theme_names))
    return ranks
