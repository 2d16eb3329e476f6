"""What a simulated world must say: how its customers react to any message."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from themecast.simulation.market import Market


@dataclass(frozen=True)
class Categorical:
    """An array of names, held as positions in `names`."""

    names: Sequence[str | None]
    codes: np.ndarray

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> Categorical:
        coded = column.cast(pa.string()).combine_chunks().dictionary_encode("encode")
        return cls(coded.dictionary.to_pylist(), coded.indices.to_numpy())

    def __getitem__(self, rows: np.ndarray) -> Categorical:
        return Categorical(self.names, self.codes[rows])

    def map(self, numbers: Mapping[str, float]) -> np.ndarray:
        """Each name's number. A name that is not listed gets the mean of those that are."""
        usual = np.mean(list(numbers.values()))
        return np.array([numbers.get(name or "", usual) for name in self.names], float)[self.codes]

    def choose(self, arrays: Mapping[str, ArrayLike]) -> np.ndarray:
        """As `map`, where each name has an array that broadcasts with the codes."""
        usual = np.mean(np.broadcast_arrays(*arrays.values()), axis=0)
        chosen = np.zeros(np.broadcast_shapes(self.codes.shape, usual.shape))
        for code, name in enumerate(self.names):
            np.copyto(chosen, arrays.get(name or "", usual), where=self.codes == code)
        return chosen


@dataclass(frozen=True)
class SimulatedSends:
    """A day's messages, real or imagined. The arrays broadcast together."""

    day: date
    who: np.ndarray
    theme: np.ndarray
    offer: Categorical
    channel: Categorical
    hour: np.ndarray
    placement: Categorical
    position: np.ndarray
    others: np.ndarray
    """The customer's other messages on that day and the seven before."""


class Reaction(NamedTuple):
    """Arrays that broadcast with the sends."""

    persuasion: np.ndarray
    """The chance of an extra purchase. It earns nothing from a customer who buys anyway."""
    aversion: np.ndarray
    """The chance that the customer is put off, and drops the purchases that were to come."""
    delay: np.ndarray
    """The mean days until the extra purchase or a click."""


class Behaviour(Protocol):
    """A message's known effect on buying in its theme within `window_days`.

    The oracle ranks a customer's slots once, so that ranking must not depend on the message.
    """

    @property
    def window_days(self) -> int: ...

    @property
    def idle_clicks(self) -> float:
        """The chance of a click that leads to nothing."""
        ...

    def react(self, market: Market, sends: SimulatedSends) -> Reaction: ...
