"""Histories as tensors. The packed records go to the device whole, and are taken apart there."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from themecast.features.events import DAY, MILLS
from themecast.features.histories import Histories
from themecast.features.ragged import Ragged
from themecast.models import attributes
from themecast.models.base import Card
from themecast.models.vocabulary import name_ranks

Move = Callable[[np.ndarray], Tensor]
"""Puts an array on a device."""

_TYPES = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def mover(device: torch.device) -> Move:
    return lambda array: torch.from_numpy(np.require(array, requirements=("C", "A", "W"))).to(
        device
    )


class RaggedTensors:
    """Ragged records on a device. `lengths` stays on the host, where batches are planned."""

    def __init__(self, ragged: Ragged, move: Move) -> None:
        self._ragged, self.lengths, self.move = ragged, ragged.lengths, move
        self.offsets = move(ragged.offsets)
        self._type = ragged.values.dtype
        words = np.ascontiguousarray(ragged.values).view(np.int16)
        self._words = move(words).view(len(ragged.values), self._type.itemsize // 2)
        self._fields: dict[str, Tensor] = {}

    def __len__(self) -> int:
        return len(self._words)

    def __getitem__(self, name: str) -> Tensor:
        """A field of every record: whole numbers as int64, and a float field as (records, n)."""
        if name not in self._fields:
            self._fields[name] = self._unpack(name)
        return self._fields[name]

    def last(self, count: int) -> RaggedTensors:
        """Each row's last records, `count` at most."""
        return RaggedTensors(self._ragged.last(count), self.move)

    @cached_property
    def rows(self) -> Tensor:
        """The row of each record."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self))

    def _unpack(self, name: str) -> Tensor:
        kind, start = self._type.fields[name][:2]  # type: ignore[index]
        words = self._words[:, start // 2 : (start + kind.itemsize) // 2]
        copy = words.new_empty(words.shape).copy_(words)
        if kind.base.kind == "f":
            return copy.view(torch.float64).float()
        values = copy.view(_TYPES[kind.itemsize]).squeeze(1).long()
        return values & (256**kind.itemsize - 1) if kind.kind == "u" else values


@dataclass(frozen=True)
class Inputs:
    """All that the network reads of some customers."""

    as_of: Tensor
    events: RaggedTensors
    """Each row's last purchases, as many as the head reads."""
    themes: RaggedTensors
    attributes: Tensor
    columns: Tensor
    """The vocabulary column of each theme id."""
    ranks: Tensor
    """The place of each theme id in the order of the names."""
    season: Tensor
    """(distinct cutoffs, vocabulary, SIGNALS) of what everyone bought, and of the calendar."""
    cutoffs: Tensor
    """Each row's place among the distinct cutoffs."""
    levels: Tensor | None
    """See `Card.levels`."""

    @classmethod
    def of(cls, card: Card, histories: Histories, move: Move) -> Inputs:
        season, cutoffs = card.signals(histories.as_of)
        return cls(
            move(histories.as_of).long(),
            RaggedTensors(histories.events.last(card.retention.length), move),
            RaggedTensors(histories.themes, move),
            move(attributes.encode(card.attributes, histories.attributes, len(histories))),
            move(card.vocabulary.columns(histories.theme_names)),
            move(name_ranks(histories.theme_names)),
            move(season),
            move(cutoffs),
            None if card.levels is None else move(card.levels),
        )

    def __len__(self) -> int:
        return len(self.as_of)


AMOUNT_BUCKETS = 16


def amount_buckets(mills: Tensor) -> Tensor:
    """Each bucket spans a doubling of the amount, from 1 to over 30,000."""
    return doublings(mills // MILLS, AMOUNT_BUCKETS)


def doublings(values: Tensor, buckets: int) -> Tensor:
    """0 for 0, 1 for 1, 2 for 2 and 3, 3 for 4 to 7, and so on. Exact on every device."""
    exponent = values.float().view(torch.int32) >> 23
    return (exponent - 126).clamp_(0, buckets - 1)


def days_of(events: RaggedTensors) -> Tensor:
    return events["time"] // DAY


def merchant_rows(known: Tensor, merchants: Tensor) -> Tensor:
    """Each merchant's place among the sorted `known` ones; `len(known)` for all others."""
    place = torch.searchsorted(known, merchants)
    return torch.where(pick(F.pad(known, (0, 1)), place) == merchants, place, len(known))


def pick(table: Tensor, at: Tensor) -> Tensor:
    """`table[at]` for a flat `at`, which is quicker this way, backward as well."""
    return table.index_select(0, at)


def sum_by(values: Tensor, groups: Tensor, size: int) -> Tensor:
    return values.new_zeros((size, *values.shape[1:])).index_add_(0, groups, values)
