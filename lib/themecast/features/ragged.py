"""Rows of unequal length, held as one flat array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each row starts, and last where the final one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The positions start, start + 1, … of every span, end to end."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def run_starts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys begins."""
    begins = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=begins[1:])
    return np.flatnonzero(begins)


def pack(high: np.ndarray, low: np.ndarray, bits: int = 16) -> np.ndarray:
    """One integer key that sorts by `high` and then by `low`, which fits in `bits`."""
    return (high.astype(np.int64, copy=False) << bits) | low


def join(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate record arrays as bytes; NumPy would copy them field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


@dataclass(frozen=True)
class Ragged:
    """Row i is `values[offsets[i]:offsets[i + 1]]`. Offsets start at 0."""

    offsets: np.ndarray
    values: np.ndarray

    @classmethod
    def of_rows(cls, rows: np.ndarray, values: np.ndarray, n: int) -> Ragged:
        """From values that are already in the order of their row numbers."""
        return cls(np.searchsorted(rows, np.arange(n + 1)), values)

    @classmethod
    def concat(cls, parts: Sequence[Ragged]) -> Ragged:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(offsets_of(lengths), join([part.values for part in parts]))

    @classmethod
    def from_binary(cls, column: pa.Array, dtype: np.dtype) -> Ragged:
        """A view of a binary column whose cells hold packed records. A null cell is empty."""
        _, offsets, data = column.buffers()
        width = np.int64 if pa.types.is_large_binary(column.type) else np.int32
        if not len(column) or data is None:
            return cls(np.zeros(len(column) + 1, np.int64), np.zeros(0, dtype))
        ends = np.frombuffer(offsets, width)[column.offset :][: len(column) + 1].astype(np.int64)
        values = np.frombuffer(data, np.uint8)[ends[0] : ends[-1]].view(dtype)
        return cls((ends - ends[0]) // dtype.itemsize, values)

    def to_binary(self) -> pa.Array:
        ends = (self.offsets * self.values.itemsize).astype(np.int32, casting="same_kind")
        data = np.ascontiguousarray(self.values).view(np.uint8)
        return pa.Array.from_buffers(
            pa.binary(), len(self), [None, *map(pa.py_buffer, (ends, data))]
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def rows(self) -> np.ndarray:
        """The row number of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, rows: np.ndarray | slice) -> Ragged:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            ends = self.offsets[start : stop + 1]
            return Ragged(ends - ends[0], self.values[ends[0] : ends[-1]])
        return self._ending_at(self.offsets[1:][rows], self.lengths[rows])

    def last(self, count: np.ndarray | int) -> Ragged:
        """Each row's last values, `count` at most."""
        lengths = np.minimum(self.lengths, count)
        if np.array_equal(lengths, self.lengths):
            return self
        return self._ending_at(self.offsets[1:], lengths)

    def count(self, mask: np.ndarray) -> np.ndarray:
        """How many of each row's values the mask marks."""
        return np.diff(np.searchsorted(np.flatnonzero(mask), self.offsets))

    def where(self, mask: np.ndarray) -> Ragged:
        kept = np.flatnonzero(mask)
        return Ragged(np.searchsorted(kept, self.offsets), self.values.take(kept))

    def _ending_at(self, stops: np.ndarray, lengths: np.ndarray) -> Ragged:
        return Ragged(offsets_of(lengths), self.values.take(spans(stops - lengths, lengths)))
