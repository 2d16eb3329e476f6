"""Self-attention over a customer's last purchases. It never sees the cutoff."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from themecast.features.events import DAY
from themecast.features.ragged import Ragged
from themecast.models.transformer.inputs import (
    AMOUNT_BUCKETS,
    RaggedTensors,
    amount_buckets,
    doublings,
    merchant_rows,
    pick,
)

_GAP_BUCKETS = 20
_GAP_UNIT = 169
"""Seconds. Its doublings then fall just past half a day, a day, two days, four and so on."""
_HOUR = 3600
_BASKET_BUCKETS = 6
_TOKENS = {"cpu": 2048, "cuda": 1 << 19}
"""Per bucket: few enough to stay in a core's cache, or enough to fill a GPU."""
_MAX_SEQUENCES = 32_768
"""CUDA's fused attention takes fewer than 65,536."""


class Bucket(NamedTuple):
    """Sequences of like length, padded on the right by repeating their last entries."""

    events: Tensor
    """(sequences, length) places in the flat events."""
    reads: Tensor
    """(sequences, reads) the positions whose outputs are wanted."""
    slots: np.ndarray
    """(sequences, reads) places in the flat outputs."""


class Encoder(nn.Module):
    """A causal, pre-norm transformer, pooled by reading its output at a history's last purchase.

    The weights are those of a stock `nn.TransformerEncoder`. The last layer is computed just
    where it is read, and takes `time_bias` as its attention mask.
    """

    def __init__(
        self, themes: int, length: int, sizes: dict[str, Any], merchants: np.ndarray
    ) -> None:
        """`merchants` are the sorted ids of those that get an embedding."""
        super().__init__()
        width, self.heads = sizes["width"], sizes["heads"]
        tables = [themes, AMOUNT_BUCKETS, _GAP_BUCKETS + 1, length]
        context = [len(merchants) + 1, DAY // _HOUR, 7, _BASKET_BUCKETS]
        self._firsts = np.cumsum([0, *tables, *context[:-1]]).tolist()
        self.embeddings = nn.Parameter(torch.randn(sum(tables), width) * 0.3)
        self.embeddings.data[self._firsts[3] :] *= 0.1
        self.merchants = nn.Buffer(torch.tensor(merchants, dtype=torch.int64))
        self.context = nn.Parameter(torch.randn(sum(context), width) * 0.03)
        layer = nn.TransformerEncoderLayer(
            width, self.heads, 2 * width, dropout=0.0, batch_first=True, norm_first=True
        )
        self.stack = nn.TransformerEncoder(
            layer, sizes["layers"], nn.LayerNorm(width), enable_nested_tensor=False
        )
        self.slopes = nn.Parameter(torch.linspace(0, 1, self.heads))

    def forward(
        self, events: RaggedTensors, columns: Tensor, reads: Ragged | None = None
    ) -> Tensor:
        """(reads, width).

        Args:
            columns: The vocabulary column of each theme id.
            reads: The positions to read in each sequence. Left out, each one's last, and an
                empty sequence gives zeros.
        """
        if reads is None:
            reads = Ragged(np.arange(len(events.lengths) + 1), events.lengths - 1)
        tokens = self.tokens(events, columns)
        parts, source, done = [], np.full(len(reads.values), -1), 0
        for bucket in buckets(events, reads):
            inner = self._inner_layers(self.embed(tokens, bucket.events))
            parts.append(self._attend(inner, events["time"][bucket.events], bucket.reads)[0])
            source[bucket.slots.ravel()] = done + np.arange(bucket.slots.size)
            done += bucket.slots.size
        outputs = self.embeddings.new_zeros(1, self.embeddings.shape[1])
        if parts:
            attended = _feed_forward(self.stack.layers[-1], torch.cat(parts))
            outputs = torch.cat([outputs, self.stack.norm(attended).float()])  # type: ignore[misc]
        return pick(outputs, events.move(source + 1))

    def attention(self, events: RaggedTensors, columns: Tensor) -> Tensor:
        """(heads, purchases): where the last layer looks, for a single history."""
        at = torch.arange(len(events), device=columns.device)[None]
        inner = self._inner_layers(self.embed(self.tokens(events, columns), at))
        return self._attend(inner, events["time"][at], at[:, -1:])[1][0, 0]

    def tokens(self, events: RaggedTensors, columns: Tensor) -> Tensor:
        """(events, 8) rows of `embeddings` and then of `context`.

        They are for the theme, amount, time gap and position; and for the merchant, hour, weekday
        and place in the basket, which is the purchases that share a time.
        """
        time = events["time"]
        at = torch.arange(len(events), device=time.device)
        position = at - pick(events.offsets, events.rows)
        opens_basket = (position == 0) | (time != time.roll(1))
        gap = doublings((time - time.roll(1)).abs() // _GAP_UNIT, _GAP_BUCKETS)
        parts = (
            pick(columns, events["theme"]),
            amount_buckets(events["mills"]),
            torch.where(position > 0, gap, _GAP_BUCKETS),
            position,
            merchant_rows(self.merchants, events["merchant"]),
            time % DAY // _HOUR,
            time // DAY % 7,
            doublings(at - (at * opens_basket).cummax(0).values, _BASKET_BUCKETS),
        )
        return torch.stack(
            [part + first for part, first in zip(parts, self._firsts, strict=True)], 1
        )

    def embed(self, tokens: Tensor, at: Tensor) -> Tensor:
        """(sequences, length, width) sums of embeddings, for the tokens at (sequences, length)."""
        table = torch.cat([self.embeddings, self.context])
        summed = F.embedding_bag(pick(tokens, at.flatten()), table, mode="sum")
        return summed.unflatten(0, at.shape)

    def time_bias(self, seconds: Tensor) -> Tensor:
        """(..., heads, length) terms of the last layer's scores, from (..., length) intervals.

        Each head learns how fast its attention fades with time, after TiSASRec.
        """
        return (seconds.abs() / DAY + 1).log().unsqueeze(-2) * (-2 * self.slopes[:, None])

    def _inner_layers(self, x: Tensor) -> Tensor:
        sequences, length, width = x.shape
        for layer in list(self.stack.layers)[:-1]:
            attention = layer.self_attn
            projected = F.linear(layer.norm1(x), attention.in_proj_weight, attention.in_proj_bias)
            projected = projected.view(sequences, length, 3, self.heads, -1)
            query, key, value = projected.permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
            mixed = mixed.transpose(1, 2).reshape(sequences, length, width)
            x = _feed_forward(layer, x + attention.out_proj(mixed))
        return x

    def _attend(self, x: Tensor, times: Tensor, reads: Tensor) -> tuple[Tensor, Tensor]:
        """The last layer's attention: its flat outputs, and (sequences, reads, heads, length).

        The key and value projections are applied to the few queries, not to the many purchases.
        A key's bias is the same for all purchases, so the softmax drops it.
        """
        layer = self.stack.layers[-1]
        (sequences, length, width), heads = x.shape, self.heads
        to_query, to_key, to_value = layer.self_attn.in_proj_weight.view(3, heads, -1, width)
        query_bias, _, value_bias = layer.self_attn.in_proj_bias.view(3, width)
        at = (reads + torch.arange(sequences, device=x.device)[:, None] * length).flatten()
        normed = layer.norm1(x)
        query = F.linear(pick(normed.flatten(0, 1), at), to_query.flatten(0, 1), query_bias)
        query = torch.einsum("nhd,hdw->nhw", query.unflatten(1, (heads, -1)), to_key)
        scores = query.reshape(sequences, -1, width) @ normed.mT * (width // heads) ** -0.5
        unseen = torch.arange(length, device=x.device) > reads[:, :, None]
        apart = times.gather(1, reads)[:, :, None] - times[:, None]
        scores = scores.unflatten(1, (-1, heads)) + self.time_bias(apart)
        weights = scores.masked_fill(unseen[:, :, None], -torch.inf).softmax(-1)
        mixed = (weights.flatten(1, 2) @ normed).view(-1, heads, width)
        mixed = torch.einsum("nhw,hdw->nhd", mixed, to_value).flatten(1) + value_bias
        return pick(x.flatten(0, 1), at) + layer.self_attn.out_proj(mixed), weights


def buckets(events: RaggedTensors, reads: Ragged) -> Iterator[Bucket]:
    """The sequences that are not empty, longest first, in groups that need little padding."""
    budget = _TOKENS[events.offsets.device.type]
    order = np.argsort(-events.lengths, kind="stable")[: np.count_nonzero(events.lengths)]
    while len(order):
        longest = int(events.lengths[order[0]])
        padding = np.cumsum(
            longest - events.lengths[order[: np.clip(budget // longest, 1, _MAX_SEQUENCES)]]
        )
        rows, order = np.split(order, [np.searchsorted(padding, budget // 8, "right")])
        counts = reads.lengths[rows, None]
        slots = reads.offsets[rows, None] + np.minimum(np.arange(counts.max()), counts - 1)
        on_device = events.move(rows)
        places = pick(events.offsets, on_device)[:, None] + torch.arange(
            longest, device=on_device.device
        )
        last = pick(events.offsets, on_device + 1)[:, None] - 1
        yield Bucket(places.minimum(last), events.move(reads.values[slots]), slots)


def _feed_forward(layer: Any, x: Tensor) -> Tensor:
    return x + layer.linear2(layer.linear1(layer.norm2(x)).relu())
