"""Random numbers that depend only on their keys, never on order, batching or partitioning."""

import hashlib
import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def bits(*keys: ArrayLike | str) -> np.ndarray:
    """64 random bits (SplitMix64) for each combination of keys.

    Keys are integers or integer arrays that broadcast together; a string names a stream.
    The result has at least one dimension. Put the largest key last: it is the cheapest order.
    """
    state = np.zeros(1, np.uint64)
    for key in keys:
        number = zlib.crc32(key.encode()) if isinstance(key, str) else key
        state = state + (np.atleast_1d(number).astype(np.uint64) + np.uint64(1)) * _GOLDEN
        state ^= state >> np.uint64(30)
        state *= np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(27)
        state *= np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def uniform(*keys: ArrayLike | str) -> np.ndarray:
    """Uniform draws strictly between 0 and 1."""
    return ((bits(*keys) >> np.uint64(12)).astype(np.float64) + 0.5) * 2.0**-52


def normal(*keys: ArrayLike | str) -> np.ndarray:
    """Standard normal draws (Box-Muller)."""
    key = bits(*keys)
    return np.sqrt(-2 * np.log(uniform(key, 0))) * np.cos(2 * np.pi * uniform(key, 1))


def poisson(mean: ArrayLike, *keys: ArrayLike | str) -> np.ndarray:
    """Poisson counts by inversion, for means up to a few hundred."""
    draw = uniform(*keys)
    counts = np.zeros(draw.size, np.int64)
    at = np.arange(draw.size)
    rate = np.broadcast_to(np.asarray(mean, np.float64), draw.shape).ravel()
    left, mass = draw.ravel(), np.exp(-rate)
    count = 0
    while at.size:
        more = np.flatnonzero((left > mass) & (mass > 0))
        count += 1
        at, rate, left = at[more], rate[more], left[more] - mass[more]
        mass = mass[more] * rate / count
        counts[at] = count
    return counts.reshape(draw.shape)


def text_keys(texts: Iterable[str]) -> np.ndarray:
    """A 64-bit key for each text, such as a customer id."""
    digests = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")
