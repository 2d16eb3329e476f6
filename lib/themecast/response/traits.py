"""Turns what is known of customers, as text and numbers, into centred columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Traits = Mapping[str, pa.Array]
"""A column for each trait: text, or numbers. Null and NaN are missing."""

MAX_LEVELS = 24
MIN_ROWS = 20
"""A rarer value could identify a customer, so it gets no column and is never saved."""
_FEW_VALUES = 6
_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)


@dataclass(frozen=True)
class Trait:
    """Text has a column for each of its `levels`. A number has a trend, and a bump at each knot."""

    name: str
    levels: tuple[str, ...] = ()
    knots: tuple[float, ...] = ()
    means: tuple[float, ...] = ()
    """Of its columns, over the rows that it was fitted on."""

    @classmethod
    def fit(cls, name: str, column: pa.Array) -> Trait | None:
        """None for a trait that tells no rows apart."""
        if _is_text(column):
            counts = pc.value_counts(column.drop_null()).to_pylist()
            counts = sorted((-row["counts"], row["values"]) for row in counts)[:MAX_LEVELS]
            levels = tuple(v for count, v in counts if MIN_ROWS <= -count < len(column))
            trait = cls(name, levels=levels)
        else:
            values = _numbers(column)
            values = values[~np.isnan(values)]
            knots = np.unique(values)
            if len(knots) > _FEW_VALUES:
                knots = _knots(values)
            trait = cls(name, knots=tuple(knots.tolist()) if len(values) >= MIN_ROWS else ())
        if not (trait.levels or len(trait.knots) > 1):
            return None
        columns, known = trait._uncentred(column)
        return cls(name, trait.levels, trait.knots, tuple(columns[:, known].mean(axis=1).tolist()))

    @property
    def groups(self) -> list[str]:
        """A name for each column. Those that share one are shrunk together."""
        if self.levels:
            return [self.name] * len(self.levels)
        return [self.name, *[f"{self.name} (shape)"] * (len(self.means) - 1)]

    def encode(self, column: pa.Array | None, rows: int) -> np.ndarray:
        """(columns, rows). A missing value, or a trait that has changed its kind, is the mean."""
        if column is None or _is_text(column) != bool(self.levels):
            return np.zeros((len(self.means), rows), np.float32)
        columns, known = self._uncentred(column)
        return (columns - np.array(self.means, np.float32)[:, None]) * known

    def _uncentred(self, column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        if self.levels:
            level = pc.index_in(column, pa.array(self.levels, column.type)).fill_null(-1).to_numpy()
            marks = np.arange(len(self.levels))[:, None] == level
            return marks.astype(np.float32), np.asarray(column.is_valid())
        values, count = _numbers(column), len(self.knots)
        place = np.nan_to_num(np.interp(values, self.knots, np.arange(count))).astype(np.float32)
        trend = place[None] * np.float32(2 / max(count - 1, 1.5))
        return np.vstack([trend, bumps(place, count * (count > 2))]), ~np.isnan(values)


def bumps(place: np.ndarray, count: int) -> np.ndarray:
    """(count, rows): the hat functions around 0, 1, … count - 1."""
    return np.maximum(1 - np.abs(place - np.arange(count, dtype=np.float32)[:, None]), 0)


def _knots(values: np.ndarray) -> np.ndarray:
    """Quantiles. Where one value takes several, as 0 may, the other values have their own."""
    knots, counts = np.unique(np.quantile(values, _QUANTILES, method="nearest"), return_counts=True)
    if counts.max() > 2:
        usual = knots[counts.argmax()]
        others = np.quantile(values[values != usual], _QUANTILES[::2], method="nearest")
        return np.unique([usual, *others])
    return knots


def _is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _numbers(column: pa.Array) -> np.ndarray:
    values = np.asarray(column.cast(pa.float64(), safe=False))
    return np.where(np.isfinite(values), values, np.nan)
