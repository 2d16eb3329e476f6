"""From an encoding and a cutoff to a score for every theme, for both predictions."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from themecast.models.base import Card
from themecast.models.transformer.inputs import Inputs, pick, sum_by
from themecast.models.transformer.recurrence import (
    CUSTOMER_SIGNALS,
    PAIR_SIGNALS,
    IntervalAttention,
    Pairs,
    summary_signals,
)

_CHANNELS = 16
_HIDDEN = 64
_LIMIT = 25


class Head(nn.Module):
    """Scores the themes that a customer has bought with a small network, one theme at a time.

    The others, usually most of them, get only a dot product with the customer's vector.
    """

    def __init__(self, card: Card) -> None:
        super().__init__()
        themes, width = len(card.vocabulary), card.parameters["width"]
        self.dropout = nn.Dropout(card.parameters["dropout"])
        self.popularity = nn.Buffer(torch.tensor(card.popularity), persistent=False)
        self.intervals = IntervalAttention(_CHANNELS)

        facts = CUSTOMER_SIGNALS + _CHANNELS + sum(each.width for each in card.attributes)
        self.from_encoding = nn.Linear(width, width, bias=False)
        self.from_facts = nn.Linear(facts, width)
        self.tastes = nn.Parameter(torch.randn(2, themes, width) * 0.3)
        self.calendar = nn.Parameter(torch.randn(7 + 31, width) * 0.05)
        self.mix = nn.Linear(width, width)
        self.affinity = nn.Linear(width, themes)
        self.levels = nn.Linear(width, 3)
        self.window_bias = nn.Parameter(torch.zeros(themes))

        signals = PAIR_SIGNALS + 2 * _CHANNELS
        self.from_customer = nn.Linear(width, _HIDDEN, bias=False)
        self.from_signals = nn.Linear(signals, _HIDDEN)
        self.from_theme = nn.Parameter(torch.randn(themes, _HIDDEN) * 0.1)
        self.repeat = nn.Sequential(
            nn.SiLU(), nn.Linear(_HIDDEN, _HIDDEN // 2), nn.SiLU(), nn.Linear(_HIDDEN // 2, 2)
        )
        self.shortcut = nn.Linear(signals, 2)

        # It starts out as decayed frequency, which is already hard to beat.
        with torch.no_grad():
            self.from_encoding.weight *= 0.3
            self.affinity.weight *= 0.1
            self.affinity.bias.zero_()
            self.shortcut.weight.zero_()[:, 2:4] = 1.5

    def forward(self, inputs: Inputs, encodings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next theme's weights, the odds of spending in the window, and the customer's vector.

        The first two are (rows, vocabulary) and positive. Themes that share OTHER add up there.
        """
        pairs = Pairs.of(inputs)
        signals = summary_signals(inputs, pairs, self.popularity)
        attended = self.intervals(inputs, pairs)
        totals = sum_by(attended, pairs.rows, len(inputs)) + 0.1
        attended = attended + 0.02
        facts = torch.cat([signals.customers, totals.log() / 2, inputs.attributes], 1)
        customer = self._customer(inputs, encodings, facts, pairs, signals.shares)

        affinity, levels = self.affinity(customer), self.levels(customer)
        cells = pairs.rows * affinity.shape[1] + pairs.columns
        own = torch.cat(
            [signals.pairs, attended.log() / 2 + 0.5, 2 * attended / pick(totals, pairs.rows)], 1
        )
        hidden = self.from_signals(own) + pick(self.from_theme, pairs.columns)
        hidden = hidden + pick(self.from_customer(customer), pairs.rows)
        seen = (
            self.repeat(hidden)
            + self.shortcut(own)
            + 0.3 * pick(affinity.flatten(), cells)[:, None]
        )
        unseen = affinity + self.popularity.log()

        def combine(unseen: Tensor, seen: Tensor) -> Tensor:
            odds = unseen.clamp(-_LIMIT, _LIMIT).exp()
            kept = odds.flatten().index_fill(0, cells, 0).view_as(odds)
            kept[:, -1] = odds[:, -1]
            return (
                kept.view(-1).index_add_(0, cells, seen.clamp(-_LIMIT, _LIMIT).exp()).view_as(odds)
            )

        return (
            combine(unseen + (levels[:, :1] + 1), seen[:, 0]),
            combine(
                unseen + self.window_bias + (levels[:, 1:2] - 1),
                seen[:, 1] + pick(levels[:, 2], pairs.rows) - 2,
            ),
            customer,
        )

    def _customer(
        self, inputs: Inputs, encodings: Tensor, facts: Tensor, pairs: Pairs, shares: Tensor
    ) -> Tensor:
        """(rows, width): the encoding, joined with the customer's tastes, facts and calendar."""
        joined = self.from_encoding(self.dropout(encodings)) + self.from_facts(facts)
        for tastes, share in zip(self.tastes, shares.T[1::2].sqrt(), strict=True):
            joined = joined + F.embedding_bag(
                pairs.columns,
                tastes,
                inputs.themes.offsets[:-1],
                mode="sum",
                per_sample_weights=self.dropout(share),
            )
        day_of_month = pick(self.intervals.day_of_month, inputs.as_of)
        joined = (
            joined + pick(self.calendar, inputs.as_of % 7) + pick(self.calendar, 7 + day_of_month)
        )
        joined = self.dropout(F.silu(joined))
        return joined + F.silu(self.mix(joined))
