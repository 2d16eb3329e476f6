"""The transformer that Genify described for the Santander data, built from that description.

It ends in a sigmoid for each product, where the article says softmax: a customer holds several.
"""

from __future__ import annotations

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from themecast.models.products.base import ProductCard
from themecast.models.products.inputs import ARTICLE_NUMBERS, ARTICLE_SEGMENTS, ProductInputs
from themecast.models.products.panel import PanelCases


class Article(nn.Module):
    """An encoder over a window of months, whose last month's state predicts the next."""

    def __init__(self, card: ProductCard) -> None:
        super().__init__()
        sizes = card.parameters
        numbers = len(card.products) + len(ARTICLE_NUMBERS) + ARTICLE_SEGMENTS + 1 + 12
        self.months, self.width = sizes["months"], numbers + -numbers % sizes["heads"]
        self.layers = nn.ModuleList(
            _Layer(self.width, sizes["heads"], sizes["feed_forward"], sizes["dropout"])
            for _ in range(sizes["layers"])
        )
        self.head = nn.Linear(self.width, len(card.products))

    def read(self, inputs: ProductInputs, cases: PanelCases) -> tuple[np.ndarray, ...]:
        """(cases, months, width): products, attributes, a year bit and the month of the year.

        The bit is 1 in the year of the window's last month, so 0 in 2015 and 1 in 2016 there.
        """
        steps = cases.step[:, None] + np.arange(1 - self.months, 1)
        cells, months = (cases.customer[:, None], steps.clip(min=0)), inputs.first + steps
        is_real = (steps >= 0)[..., None]
        parts = [
            inputs.held[cells] & is_real,
            inputs.traits[cells] * is_real,
            (months // 12 == months[:, -1:] // 12)[..., None],
            months[..., None] % 12 == np.arange(12),
        ]
        words = np.concatenate(parts, axis=2, dtype=np.float32)
        return (np.pad(words, [(0, 0), (0, 0), (0, self.width - words.shape[2])]),)

    def forward(self, words: Tensor) -> tuple[Tensor, Tensor]:
        """(cases, products) logits of holding each product, and (cases, width) embeddings."""
        for layer in self.layers:
            words = layer(words, last_only=layer is self.layers[-1])
        return self.head(words[:, -1]), words[:, -1]


class _Layer(nn.Module):
    """Attention, then a feed-forward layer: each after batch normalisation and before dropout."""

    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        self.before_attention, self.before_feeding = nn.BatchNorm1d(width), nn.BatchNorm1d(width)
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        # Convolutions of size 1 are linear layers, and at these shapes twice as fast on a CPU.
        self.feed = nn.Sequential(
            nn.Conv2d(width, feed_forward, 1), nn.ReLU(True), nn.Conv2d(feed_forward, width, 1)
        )

    def forward(self, words: Tensor, last_only: bool) -> Tensor:
        """With `last_only`, the months that nothing reads afterwards are not fed forward."""
        normal = self.before_attention(words.flatten(0, 1))
        split = self.project(normal).view(*words.shape[:2], 3, self.heads, -1)
        attended = F.scaled_dot_product_attention(*split.permute(2, 0, 3, 1, 4))
        words = words + self.dropout(self.merge(attended.transpose(1, 2).flatten(2)))
        normal = self.before_feeding(words.flatten(0, 1)).view_as(words)
        if last_only:
            words, normal = words[:, -1:], normal[:, -1:]
        fed = self.feed(normal.contiguous()[:, :, None].permute(0, 3, 1, 2))
        return words + self.dropout(fed.permute(0, 2, 3, 1).squeeze(2))
