"""Spark's hash of a customer's id, for kernels. Buckets and samples both go by it."""

import numpy as np
import pyarrow as pa

from themecast.features.ragged import Ragged


def spark_hash(texts: pa.Array) -> np.ndarray:
    """Spark's `hash` of each text: Murmur3, but with each trailing byte mixed in by itself."""
    packed = Ragged.from_binary(texts, np.dtype(np.int8))
    starts, lengths = packed.offsets[:-1], packed.lengths
    state, done = np.full(len(texts), 42, np.uint32), np.zeros(len(texts), np.int64)
    for width, kind in ((4, "<u4"), (1, "i1")):
        while len(at := np.flatnonzero(lengths - done >= width)):
            word = packed.values[(starts + done)[at, None] + np.arange(width)].view(kind)[:, 0]
            mixed = _rotated(word.astype(np.uint32) * np.uint32(0xCC9E2D51), 15)
            turned = _rotated(state[at] ^ mixed * np.uint32(0x1B873593), 13)
            state[at] = turned * np.uint32(5) + np.uint32(0xE6546B64)
            done[at] += width
    state ^= lengths.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * np.uint32(factor)
    return state.view(np.int32)


def _rotated(words: np.ndarray, by: int) -> np.ndarray:
    return words << by | words >> (32 - by)
