"""From an encoding and a cutoff to a score for every theme, for both predictions."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from themecast.models.base import Card
from themecast.models.population import SIGNALS, USUAL_WEIGHTS
from themecast.models.transformer.inputs import Inputs, RaggedTensors, merchant_rows, pick, sum_by
from themecast.models.transformer.intervals import IntervalAttention, Series
from themecast.models.transformer.recurrence import (
    CUSTOMER_SIGNALS,
    PAIR_SIGNALS,
    ThemePairs,
    summary_signals,
)

_CHANNELS = 16
_HIDDEN = 64
_LIMIT = 25
_SHARED_SIGNALS = 3
"""The first so many of SIGNALS are the same for all themes."""


class Head(nn.Module):
    """Scores the themes that a customer has bought with a small network, one theme at a time.

    The others, usually most of them, get only a dot product with the customer's vector.
    """

    def __init__(self, card: Card, merchants: np.ndarray) -> None:
        super().__init__()
        themes, width = len(card.vocabulary), card.parameters["width"]
        self.dropout = nn.Dropout(card.parameters["dropout"])
        self.popularity = nn.Buffer(torch.tensor(card.popularity), persistent=False)
        self.intervals = IntervalAttention(_CHANNELS)
        self.merchant_factors = nn.Parameter(torch.zeros(len(merchants) + 1, _CHANNELS))
        self.theme_factors = nn.Parameter(torch.zeros(themes, _CHANNELS))

        facts = CUSTOMER_SIGNALS + _CHANNELS + sum(each.width for each in card.attributes)
        self.from_encoding = nn.Linear(width, width, bias=False)
        self.from_facts = nn.Linear(facts, width)
        self.tastes = nn.Parameter(torch.randn(2, themes, width) * 0.3)
        self.merchants = nn.Buffer(torch.tensor(merchants, dtype=torch.int64))
        self.from_merchant = nn.Parameter(torch.randn(len(merchants) + 1, width) * 0.02)
        self.calendar = nn.Parameter(torch.randn(7 + 31, width) * 0.05)
        # A year has only twelve of each day of the month, so neighbours share what they learn.
        apart = ((torch.arange(31)[:, None] - torch.arange(31) + 15) % 31 - 15).abs()
        self.smoothing = nn.Buffer((4 - apart).clamp(min=0) / 32 - torch.eye(31))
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

        # The signals' weights for the next theme and the window: of new themes, then of others.
        self.season = nn.Parameter(torch.zeros(4, len(SIGNALS)))
        self.usual_season = nn.Buffer(torch.tensor(USUAL_WEIGHTS))
        self.season_by_customer = nn.Parameter(torch.zeros(width, _SHARED_SIGNALS, 3))
        self.season_hidden = nn.Parameter(torch.zeros(len(SIGNALS), _HIDDEN))

        # It starts out as decayed frequency, which is already hard to beat.
        with torch.no_grad():
            self.from_encoding.weight *= 0.3
            # An attribute that training never sees, as one loaded lately, must have no effect.
            self.from_facts.weight[:, CUSTOMER_SIGNALS + _CHANNELS :] = 0
            self.affinity.weight *= 0.1
            self.affinity.bias.zero_()
            self.shortcut.weight.zero_()[:, 2:4] = 1.5

    def forward(self, inputs: Inputs, encodings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next theme's weights, the odds of spending in the window, and the customer's vector.

        The first two are (rows, vocabulary) and positive.
        """
        pairs, series = ThemePairs.of(inputs), Series.of(inputs)
        signals = summary_signals(inputs, pairs, self.popularity)
        merchants = merchant_rows(self.merchants, pick(inputs.events["merchant"], series.order))
        columns = pick(inputs.columns, pick(inputs.events["theme"], series.order))
        factors = {self.merchant_factors / 2: merchants, self.theme_factors: columns}
        attended = self.intervals(inputs, series, pairs, factors)
        totals = sum_by(attended, pairs.rows, len(inputs)) + 0.1
        facts = torch.cat([signals.customers, totals.log() / 2, inputs.attributes], 1)
        joined = (
            self.from_encoding(self.dropout(encodings))
            + self.from_facts(facts)
            + self._tastes(inputs, pairs, signals.shares)
            + self._merchants(inputs, series, merchants)
            + self._calendar(inputs.as_of)
        )
        customer = self.dropout(F.silu(joined))
        customer = customer + F.silu(self.mix(customer))
        affinity, levels = self.affinity(customer), self.levels(customer)
        shared = pick(inputs.season[:, 0, :_SHARED_SIGNALS], inputs.cutoffs)
        own_weights = (customer @ self.season_by_customer.flatten(1)).view(-1, _SHARED_SIGNALS, 3)
        levels = levels + 0.1 * (own_weights * shared[..., None]).sum(1)
        season = inputs.season @ (self.season + self.usual_season).T
        of_pair = pick(inputs.cutoffs, pairs.rows) * affinity.shape[1] + pairs.columns

        attended = attended + 0.02
        recent = [attended.log() / 2 + 0.5, 2 * attended / pick(totals, pairs.rows)]
        own = torch.cat([signals.pairs, *recent], 1)
        hidden = self.from_signals(own) + pick(self.from_theme, pairs.columns)
        hidden = hidden + pick(self.from_customer(customer), pairs.rows)
        hidden = hidden + pick(inputs.season.flatten(0, 1), of_pair) @ self.season_hidden
        cells = pairs.rows * affinity.shape[1] + pairs.columns
        seen = self.repeat(hidden) + self.shortcut(own) + pick(season.flatten(0, 1), of_pair)[:, 2:]
        seen = seen + 0.3 * pick(affinity.flatten(), cells)[:, None]
        unseen = affinity + self.popularity.log()
        odds = _combine(
            unseen + self.window_bias + (levels[:, 1:2] - 1) + pick(season[..., 1], inputs.cutoffs),
            seen[:, 1] + pick(levels[:, 2], pairs.rows) - 2,
            cells,
        )
        unseen = unseen + (levels[:, :1] + 1) + pick(season[..., 0], inputs.cutoffs)
        return _combine(unseen, seen[:, 0], cells), odds, customer

    def _calendar(self, as_of: Tensor) -> Tensor:
        """(rows, width): of the cutoff's weekday and day of the month."""
        month = self.calendar[7:] + self.smoothing @ self.calendar[7:]
        day = pick(self.intervals.day_of_month, as_of)
        return pick(self.calendar, as_of % 7) + pick(month, day)

    def _tastes(self, inputs: Inputs, pairs: ThemePairs, shares: Tensor) -> Tensor:
        """(rows, width): theme embeddings, weighted by their shares of weeks and of years."""
        lately, always = (
            self._bag(table, pairs.columns, inputs.themes, share)
            for table, share in zip(self.tastes, shares.T[1::2].sqrt(), strict=True)
        )
        return lately + always

    def _merchants(self, inputs: Inputs, series: Series, place: Tensor) -> Tensor:
        """(rows, width): an embedding for each common merchant among the events, counted once."""
        events = inputs.events
        counts = series.is_first & (place < len(self.merchants))
        weight = pick(events.offsets.diff().clamp_(min=1).rsqrt() / 2, events.rows)
        return self._bag(self.from_merchant, place, events, counts * weight)

    def _bag(self, table: Tensor, at: Tensor, of: RaggedTensors, weights: Tensor) -> Tensor:
        weights = self.dropout(weights)
        return F.embedding_bag(at, table, of.offsets[:-1], mode="sum", per_sample_weights=weights)


def _combine(unseen: Tensor, seen: Tensor, cells: Tensor) -> Tensor:
    """exp(unseen), but exp(seen) in these flat cells. In OTHER, the last column, all add up."""
    dense = unseen.clamp(-_LIMIT, _LIMIT).exp()
    combined = dense.flatten().index_fill(0, cells, 0).view_as(dense)
    combined[:, -1] = dense[:, -1]
    return combined.view(-1).index_add_(0, cells, seen.clamp(-_LIMIT, _LIMIT).exp()).view_as(dense)
