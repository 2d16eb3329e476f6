"""Attention from the cutoff to each recent purchase, by the time between them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from themecast.features.summary import LAST_DAY
from themecast.models.transformer.inputs import (
    AMOUNT_BUCKETS,
    Inputs,
    amount_buckets,
    days_of,
    doublings,
    pick,
    sum_by,
)
from themecast.models.transformer.recurrence import ThemePairs

_OLDEST = 800
_AGE_EDGES = (
    *range(1, 36), 38, 42, 46, 50, *range(54, 64, 2), 70, 78, 84, 88, 92,
    100, 120, 150, 175, 185, 240, 300, 350, 358, 366, 375, 500, 730,
)  # fmt: skip
_GAP_EDGES = (0, 1, 2, 4, 6, 7, 12, 15, 25, 27, 32, 36, 55, 65, 100, 200)
_MONTHLY = (25, 36)
_DUE = 11
_RECENT_DAYS = 13
_COUNTS = 6


class Series(NamedTuple):
    """The events, regrouped: a customer's purchases at one merchant in one theme lie together."""

    pair_keys: Tensor
    order: Tensor
    is_first: Tensor

    @classmethod
    def of(cls, inputs: Inputs) -> Series:
        events = inputs.events
        pair_keys = events.rows << 16 | pick(inputs.ranks, events["theme"])
        keys, order = (pair_keys << 16 | events["merchant"] & 0xFFFF).sort(stable=True)
        return cls(keys >> 16, order, _changes(keys))


class IntervalAttention(nn.Module):
    """Attention from the cutoff to each recent purchase, summed by theme, in several channels.

    As in HSTU there is no softmax, so that repeats add up. A purchase's weight is a product of
    learned factors: of its age, weekday and day of the month as seen from the cutoff, and of the
    rhythm and amounts of the customer's visits to its merchant.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        days = torch.arange(_OLDEST + 1)
        dates = np.arange(LAST_DAY + 1).astype("datetime64[D]")
        day_of_month = torch.from_numpy((dates - dates.astype("datetime64[M]")).astype(np.int64))
        self.day_of_month = nn.Buffer(day_of_month, persistent=False)
        self.age_bucket, self.gap_bucket = (
            nn.Buffer(torch.bucketize(days, torch.tensor(edges)), persistent=False)
            for edges in (_AGE_EDGES, _GAP_EDGES)
        )
        self.week_slot = nn.Buffer(days % 7 * 2 + (days <= 7), persistent=False)

        def table(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(*shape, channels) * 0.05)

        self.fading = nn.Parameter(torch.linspace(0, 1.2, channels))
        self.by_age, self.by_weekday = table(len(_AGE_EDGES) + 1), table(7)
        self.by_month, self.by_bill = table(31, 1), table(31, 4)
        self.by_both_weekdays = table(7 * 14)
        self.by_rhythm = table((len(_GAP_EDGES) + 1) * 8)
        self.by_due = table((2 * _DUE + 2) * 2)
        self.by_counts = table(_COUNTS * _COUNTS)
        self.by_recency, self.by_amount = table(_RECENT_DAYS, 1), table(AMOUNT_BUCKETS)

    def forward(
        self, inputs: Inputs, series: Series, pairs: ThemePairs, more: dict[Tensor, Tensor]
    ) -> Tensor:
        """(pairs, channels), positive; 0 for a theme with no recent purchase.

        Args:
            more: Further tables of factors, each with the series' purchases' rows in it.
        """
        days = torch.arange(_OLDEST + 1, device=pairs.keys.device)
        by_age = pick(self.by_age, self.age_bucket) + pick(self.by_weekday, days % 7)
        tables = [
            by_age - days.log1p()[:, None] * self.fading,
            (self.by_month + self.by_bill).flatten(0, 1),
            self.by_both_weekdays,
            self.by_rhythm,
            self.by_due,
            self.by_counts,
            (self.by_recency + self.by_amount).flatten(0, 1),
        ]
        entries = [*self.entries(inputs, series), *more.values()]
        weights = _sum_of_rows([*tables, *more], entries).exp_()
        if torch.is_grad_enabled():
            pair = torch.searchsorted(pairs.keys, series.pair_keys)
            return sum_by(weights, pair, len(pairs.keys))
        # A pair's purchases lie together, and a bag sums such runs faster, but not backward.
        starts = torch.searchsorted(series.pair_keys, pairs.keys)
        everyone = torch.arange(len(weights), device=starts.device)
        return F.embedding_bag(everyone, weights, starts, mode="sum")

    def entries(self, inputs: Inputs, series: Series) -> list[Tensor]:
        """Each purchase's row in each table of factors, in the order of the series."""
        events = inputs.events
        rows, day = events.rows, days_of(events)
        active_day = _changes(rows << 16 | day).cumsum(0) - 1
        days_back = pick(active_day, pick(events.offsets[1:], rows) - 1) - active_day
        that_day = _total(torch.ones_like(day), active_day)

        order, is_first = series.order, series.is_first
        day, mills = pick(day, order), pick(events["mills"], order)
        is_last, opens = is_first.roll(-1), is_first | _changes(day)
        visit, number = opens.cumsum(0) - 1, is_first.cumsum(0) - 1
        gap = _total((day - day.roll(1)) * ~is_first, visit).clamp_(max=_OLDEST)
        earlier_visits = visit - _total(visit * is_first, number)
        same_amount = opens & ~is_first & ~_changes(mills)
        is_monthly = (gap >= _MONTHLY[0]) & (gap <= _MONTHLY[1])

        age = (pick(inputs.as_of, rows) - day).clamp_(max=_OLDEST)
        today = pick(self.day_of_month, inputs.as_of)
        into_month = pick(self.day_of_month, day) - pick(today, rows)
        due = ((gap - age).clamp_(-_DUE, _DUE) + _DUE + 1) * (gap > 5)
        return [
            age,
            into_month % 31 * 4 + is_monthly * 2 + same_amount,
            pick(inputs.as_of % 7 * 14, rows) + pick(self.week_slot, age),
            pick(self.gap_bucket, gap) * 8 + same_amount * 4 + is_last * 2 + opens,
            due * 2 + is_last,
            doublings(earlier_visits, _COUNTS) * _COUNTS
            + doublings(pick(that_day, order) - 1, _COUNTS),
            pick(days_back, order).clamp_(max=_RECENT_DAYS - 1) * AMOUNT_BUCKETS
            + amount_buckets(mills),
        ]


def _sum_of_rows(tables: list[Tensor], entries: list[Tensor]) -> Tensor:
    """The fused lookup is the quicker one, but its backward pass is much the slower."""
    if torch.is_grad_enabled():
        return sum(map(pick, tables[1:], entries[1:]), pick(tables[0], entries[0]))
    firsts = np.cumsum([0, *map(len, tables[:-1])]).tolist()
    at = torch.stack([e + first for e, first in zip(entries, firsts, strict=True)], 1)
    return F.embedding_bag(at, torch.cat(tables), mode="sum")


def _total(values: Tensor, groups: Tensor) -> Tensor:
    """Each value's group's sum. No shape depends on the data, so the host never waits."""
    return pick(sum_by(values, groups, len(values)), groups)


def _changes(values: Tensor) -> Tensor:
    """Whether each value differs from the one before; the first does."""
    changed = values != values.roll(1)
    changed[:1].fill_(True)
    return changed
