"""Evaluates many campaigns' rules on a batch of customers, a whole column at a time. No Spark.

Spark tests one customer against one condition at a time, which for a thousand conditions takes
longer than the rest of the night. Arrow's Kleene logic has SQL's rules for null.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Call(NamedTuple):
    """An Arrow function, or a method of `_Batch`, with arguments: other calls, or constants."""

    function: str
    arguments: tuple[Any, ...]


def call(function: str, *arguments: Any) -> Call:
    return Call(function, arguments)


def all_of(parts: Sequence[Call]) -> Call:
    return parts[0] if len(parts) == 1 else call("fold", "and_kleene", *parts)


def any_of(parts: Sequence[Call]) -> Call:
    return parts[0] if len(parts) == 1 else call("fold", "or_kleene", *parts)


def meets(batch: pa.RecordBatch, rules: Mapping[int, Call]) -> pa.Array:
    """For each customer, the numbers of the rules that are true, in the order given."""
    values = _Batch(batch)
    rows = [pc.indices_nonzero(values.of(rule)).to_numpy().astype(int) for rule in rules.values()]
    numbers = np.repeat(np.array(list(rules), np.int16), [len(some) for some in rows])
    customers = np.concatenate(rows)
    offsets = np.append(0, np.bincount(customers, minlength=len(batch)).cumsum())
    order = np.argsort(customers.astype(np.min_scalar_type(len(batch))), kind="stable")
    return pa.ListArray.from_arrays(offsets.astype(np.int32), numbers[order])


@dataclass
class _Batch:
    batch: pa.RecordBatch

    def __post_init__(self) -> None:
        self._known: dict[Call, pa.Array] = {}

    def of(self, given: Any) -> Any:
        if not isinstance(given, Call):
            return given
        if given not in self._known:
            function = getattr(self, given.function, None) or getattr(pc, given.function)
            self._known[given] = function(*map(self.of, given.arguments))
        return self._known[given]

    def column(self, name: str) -> pa.Array:
        return self.batch[name]

    def fold(self, function: str, *parts: pa.Array) -> pa.Array:
        return reduce(getattr(pc, function), parts)

    def among(self, values: pa.Array, *wanted: Any) -> pa.Array:
        """SQL's IN, which is null for null."""
        return pc.if_else(values.is_null(), None, pc.is_in(values, pa.array(wanted)))

    def bit(self, words: pa.Array, bit: int) -> pa.Array:
        return pa.array(words.fill_null(0).to_numpy() >> bit & 1 == 1)

    def of_theme(self, lists: pa.Array, theme: str, idle: float | None) -> pa.Array:
        """A per-theme feature, from lists that begin in the order of the column `themes`."""
        rows, places = self._places.get(theme, (np.empty(0, int),) * 2)
        picks = np.full(len(lists), -1)
        picks[rows] = lists.offsets.to_numpy()[rows] + places
        values = lists.values.take(pa.array(picks, mask=picks < 0)).cast(pa.float64(), safe=False)
        values = values if idle is None else pc.if_else(pa.array(picks < 0), idle, values)
        return pc.if_else(pc.is_nan(values), np.inf, values)  # in Spark, NaN is above every number

    @cached_property
    def _places(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """By theme: the rows whose `themes` hold it, and where in the list."""
        lists = self.batch["themes"]
        rows = pc.list_parent_indices(lists).to_numpy()
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        coded = pc.list_flatten(lists).dictionary_encode()
        codes = coded.indices.to_numpy()
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        names = coded.dictionary.to_pylist()
        return {name: (rows[its], places[its]) for name, its in zip(names, groups, strict=False)}
