"""What the cutoff makes of each theme that a customer has bought: signals of its coming again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from themecast.features.definitions import MODEL_HALF_LIVES
from themecast.features.events import MILLS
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

PAIR_SIGNALS, CUSTOMER_SIGNALS = 23, 11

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


class Pairs(NamedTuple):
    """An entry for each customer and theme ever bought, by row and then by theme name."""

    keys: Tensor
    rows: Tensor
    columns: Tensor
    order: Tensor
    """Their places in `Inputs.themes`, whose order depends on the theme ids."""

    @classmethod
    def of(cls, inputs: Inputs) -> Pairs:
        theme, rows = inputs.themes["theme"], inputs.themes.rows
        keys, order = (rows << 16 | pick(inputs.ranks, theme)).sort()
        return cls(keys, rows, pick(inputs.columns, pick(theme, order)), order)


class Signals(NamedTuple):
    pairs: Tensor
    """(pairs, PAIR_SIGNALS)"""
    customers: Tensor
    """(rows, CUSTOMER_SIGNALS)"""
    shares: Tensor
    """(pairs, half-lives) of the customer's decayed counts."""


def summary_signals(inputs: Inputs, pairs: Pairs, popularity: Tensor) -> Signals:
    """Signals from the summaries, which cover the whole history. Each is scaled to about ±1."""
    rows, n = pairs.rows, len(inputs)
    count, visits, first, last, previous, mills = (
        pick(inputs.themes[name], pairs.order).float()
        for name in ("count", "active_days", "first_day", "last_day", "previous_day", "last_mills")
    )
    as_of, prior = pick(inputs.as_of, rows), pick(popularity, pairs.columns)
    since, known_for = as_of - last, as_of - first
    halvings = torch.stack([since / days for days in MODEL_HALF_LIVES], 1).clamp_(max=60)
    decayed = pick(inputs.themes["decayed"], pairs.order)[:, : len(MODEL_HALF_LIVES)]
    decayed = decayed * torch.exp2(-halvings)
    once, repeated = (visits == 1).float(), visits > 1
    tallies = torch.stack([visits, count, torch.ones_like(once), once, (known_for < 60).float()], 1)
    totals = sum_by(torch.cat([decayed, tallies], 1), rows, n)
    own_totals = pick(totals, rows)
    shares = (decayed + prior[:, None] / 2) / (own_totals[:, :4] + 0.5)
    idle = since.new_full((n,), _OLDEST).scatter_reduce_(0, rows, since, "amin")
    tenure = since.new_ones(n).scatter_reduce_(0, rows, known_for, "amax")
    behind = since - pick(idle, rows)
    usual_gap, last_gap = (last - first) / (visits - 1).clamp_(min=1), (last - previous) * repeated
    signals = [
        prior.log() / 2 + 2,
        count.log() / 2,
        visits.log() / 2,
        (visits / own_totals[:, 4]).log() / 2 + 1,
        once,
        since.log() / 2 - 1.5,
        known_for.log() / 2 - 2,
        (behind == 0).float(),
        (behind + 1).log() / 2 - 1,
        (usual_gap + 1).log() / 2 - 1,
        (last_gap + 1).log() / 2 - 1,
        ((since + 1) / (usual_gap + 1)).log() / 2 * repeated,
        _near(since, 29),
        _near(since + 2, last_gap) * (last_gap > 5),
        (mills / MILLS).clamp_(min=0).add_(1).log() / 2 - 2.5,
    ]
    return Signals(
        torch.cat([shares.log() / 3 + 1, (decayed + 1).log(), torch.stack(signals).T], 1),
        torch.cat([(totals + 1).log(), idle.log()[:, None], tenure.log()[:, None] - 2], 1) / 2 - 1,
        shares,
    )


def _near(days: Tensor, target: Tensor | int) -> Tensor:
    return torch.exp(-(((days - target) / 4) ** 2).clamp_(max=30))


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
        self.age_bucket = nn.Buffer(
            torch.bucketize(days, torch.tensor(_AGE_EDGES)), persistent=False
        )
        self.gap_bucket = nn.Buffer(
            torch.bucketize(days, torch.tensor(_GAP_EDGES)), persistent=False
        )

        def table(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(*shape, channels) * 0.05)

        self.fading = nn.Parameter(torch.linspace(0, 1.2, channels))
        self.by_age, self.by_weekday = table(len(_AGE_EDGES) + 1), table(7)
        self.by_month, self.by_bill = table(31, 1), table(31, 4)
        self.by_rhythm = table((len(_GAP_EDGES) + 1) * 8)
        self.by_due = table((2 * _DUE + 2) * 2)
        self.by_counts = table(_COUNTS * _COUNTS)
        self.by_recency, self.by_amount = table(_RECENT_DAYS, 1), table(AMOUNT_BUCKETS)

    def forward(self, inputs: Inputs, pairs: Pairs) -> Tensor:
        """(pairs, channels), positive; 0 for a theme with no recent purchase."""
        pair, entries = self._entries(inputs, pairs)
        days = torch.arange(_OLDEST + 1, device=pair.device)
        by_age = pick(self.by_age, self.age_bucket) + pick(self.by_weekday, days % 7)
        tables = [
            by_age - days.log1p()[:, None] * self.fading,
            (self.by_month + self.by_bill).flatten(0, 1),
            self.by_rhythm,
            self.by_due,
            self.by_counts,
            (self.by_recency + self.by_amount).flatten(0, 1),
        ]
        return sum_by(_sum_of_rows(tables, entries).exp_(), pair, len(pairs.keys))

    def _entries(self, inputs: Inputs, pairs: Pairs) -> tuple[Tensor, list[Tensor]]:
        """Each purchase's pair, and its row in each table of factors."""
        events = inputs.events
        rows, day = events.rows, days_of(events)
        active_day = _changes(rows << 16 | day).cumsum(0) - 1
        days_back = pick(active_day, pick(events.offsets[1:], rows) - 1) - active_day
        that_day = _total(torch.ones_like(day), active_day)

        # From here on, a customer's purchases at one merchant in one theme lie together.
        series = (rows << 16 | pick(inputs.ranks, events["theme"])) << 16 | events[
            "merchant"
        ] & 0xFFFF
        series, order = series.sort(stable=True)
        day, mills = pick(day, order), pick(events["mills"], order)
        is_first = _changes(series)
        is_last, opens = is_first.roll(-1), is_first | _changes(day)
        visit, number = opens.cumsum(0) - 1, is_first.cumsum(0) - 1
        gap = _total((day - day.roll(1)) * ~is_first, visit).clamp_(max=_OLDEST)
        earlier_visits = visit - _total(visit * is_first, number)
        same_amount = opens & ~is_first & ~_changes(mills)
        is_monthly = (gap >= _MONTHLY[0]) & (gap <= _MONTHLY[1])

        age = (pick(inputs.as_of, rows) - day).clamp_(max=_OLDEST)
        into_month = pick(self.day_of_month, day) - pick(
            pick(self.day_of_month, inputs.as_of), rows
        )
        due = ((gap - age).clamp_(-_DUE, _DUE) + _DUE + 1) * (gap > 5)
        entries = [
            age,
            into_month % 31 * 4 + is_monthly * 2 + same_amount,
            pick(self.gap_bucket, gap) * 8 + same_amount * 4 + is_last * 2 + opens,
            due * 2 + is_last,
            doublings(earlier_visits, _COUNTS) * _COUNTS
            + doublings(pick(that_day, order) - 1, _COUNTS),
            pick(days_back, order).clamp_(max=_RECENT_DAYS - 1) * AMOUNT_BUCKETS
            + amount_buckets(mills),
        ]
        return torch.searchsorted(pairs.keys, series >> 16), entries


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
