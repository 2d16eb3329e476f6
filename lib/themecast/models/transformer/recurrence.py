"""What the cutoff makes of each theme that a customer has bought: signals of its coming again."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from themecast.features.definitions import MODEL_HALF_LIVES
from themecast.features.events import MILLS
from themecast.models.transformer.inputs import (
    Inputs,
    pick,
    sum_by,
)

PAIR_SIGNALS, CUSTOMER_SIGNALS = 23, 11

_MAX_IDLE_DAYS = 800


class ThemePairs(NamedTuple):
    """An entry for each customer and theme ever bought, by row and then by theme name."""

    keys: Tensor
    rows: Tensor
    columns: Tensor
    order: Tensor
    """Their places in `Inputs.themes`, whose order depends on the theme ids."""

    @classmethod
    def of(cls, inputs: Inputs) -> ThemePairs:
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


def summary_signals(inputs: Inputs, pairs: ThemePairs, popularity: Tensor) -> Signals:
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
    all_sums = torch.stack(
        [visits, count, torch.ones_like(once), once, (known_for < 60).float()], 1
    )
    totals = sum_by(torch.cat([decayed, all_sums], 1), rows, n)
    own_totals = pick(totals, rows)
    shares = (decayed + prior[:, None] / 2) / (own_totals[:, :4] + 0.5)
    idle = since.new_full((n,), _MAX_IDLE_DAYS).scatter_reduce_(0, rows, since, "amin")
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
