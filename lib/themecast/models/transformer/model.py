"""The transformer behind the interface that all models share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from themecast.features.histories import Histories
from themecast.models.base import Card, Prediction
from themecast.models.transformer.encoder import Encoder
from themecast.models.transformer.head import Head
from themecast.models.transformer.inputs import Inputs, Move, mover

_ROWS = {"cpu": 2048, "cuda": 65_536}


class Network(nn.Module):
    """Tensors in and tensors out. Under autocast, the head stays in float32."""

    def __init__(self, card: Card, merchants: np.ndarray) -> None:
        """`merchants` are the sorted ids of those that get an embedding."""
        super().__init__()
        self.encoder = Encoder(len(card.vocabulary), card.retention.length, card.parameters)
        self.head = Head(card, merchants)
        self.base_rates = nn.Buffer(torch.tensor(card.base_rates), persistent=False)

    def encode(self, inputs: Inputs) -> Tensor:
        return self.encoder(inputs.events, inputs.columns)

    def forward(self, inputs: Inputs, encodings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with torch.autocast(encodings.device.type, enabled=False):
            return self.head(inputs, encodings.float())

    def probabilities(self, inputs: Inputs, encodings: Tensor) -> tuple[Tensor, Tensor]:
        """Of the next theme, and of spending in the window: (rows, vocabulary) each."""
        weights, odds, _ = self(inputs, encodings)
        is_new = (inputs.themes.offsets.diff() == 0)[:, None]
        return (
            torch.where(is_new, self.head.popularity, weights / weights.sum(1, keepdim=True)),
            torch.where(is_new, self.base_rates, odds / (1 + odds)),
        )


class Transformer:
    def __init__(self, card: Card, weights: Mapping[str, np.ndarray]) -> None:
        self.card, self.device = card, torch.device("cpu")
        with torch.random.fork_rng([]):
            self.network = Network(card, weights["head.merchants"])
        self.network.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
        self.network.eval().requires_grad_(False)

    def to(self, device: torch.device | str) -> Self:
        self.device = torch.device(device)
        self.network.to(self.device)
        return self

    def inputs(self, histories: Histories, move: Move | None = None) -> Inputs:
        return Inputs.of(self.card, histories, move or mover(self.device))

    @property
    def encoding_width(self) -> int:
        return self.card.parameters["width"]

    @torch.inference_mode()
    def encode(self, histories: Histories) -> np.ndarray:
        return self.network.encode(self.inputs(histories)).cpu().numpy()

    @torch.inference_mode()
    def predict(self, histories: Histories, encodings: np.ndarray | None = None) -> Prediction:
        parts = [self.network.probabilities(*part) for part in self._parts(histories, encodings)]
        return Prediction(*(torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True)))

    def weights(self) -> dict[str, np.ndarray]:
        return {name: w.cpu().numpy() for name, w in self.network.state_dict().items()}

    @torch.inference_mode()
    def customer_embeddings(self, histories: Histories) -> np.ndarray:
        """(rows, width). Its product with a theme's embedding is the customer's affinity for it."""
        parts = [self.network(*part)[2] for part in self._parts(histories, None)]
        return torch.cat(parts).cpu().numpy()

    def theme_embeddings(self) -> np.ndarray:
        """(vocabulary, width)."""
        return self.network.head.affinity.weight.cpu().numpy().copy()

    @torch.inference_mode()
    def attention(self, history: Histories) -> np.ndarray:
        """(heads, purchases read) weights of the last layer, for one row. Each head's sum to 1."""
        inputs = self.inputs(history)
        return self.network.encoder.attention(inputs.events, inputs.columns).cpu().numpy()

    def _parts(
        self, histories: Histories, encodings: np.ndarray | None
    ) -> Iterator[tuple[Inputs, Tensor]]:
        """Encoding is quickest on many rows, which fill its buckets, and the head on few."""
        encodings = self.encode(histories) if encodings is None else encodings
        step = _ROWS[self.device.type]
        for start in range(0, max(len(histories), 1), step):
            rows = slice(start, start + step)
            yield self.inputs(histories.take(rows)), mover(self.device)(encodings[rows])
