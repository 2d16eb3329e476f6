"""The transformer behind the interface that all models share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from themecast.features.histories import Histories
from themecast.models.base import Card, Prediction
from themecast.models.transformer.encoder import Encoder
from themecast.models.transformer.head import Head
from themecast.models.transformer.inputs import Inputs, Move, mover

_FASTER_DECAY = 10
_ROWS = {"cpu": 2048, "cuda": 65_536}


class Network(nn.Module):
    """Tensors in and tensors out. Under autocast, the head stays in float32."""

    def __init__(self, card: Card, merchants: np.ndarray, common: np.ndarray) -> None:
        """The head embeds `merchants`, and the encoder the `common` ones. Both are sorted ids."""
        super().__init__()
        self.length = card.encoded_length
        self.encoder = Encoder(len(card.vocabulary), self.length, card.parameters, common)
        self.head = Head(card, merchants)
        self.base_rates = nn.Buffer(torch.tensor(card.base_rates), persistent=False)

    def memorising(self) -> tuple[float, list[nn.Parameter]]:
        """How many times faster the dense layers and these embeddings decay than the rest."""
        head = self.head
        tables = [head.tastes, head.from_merchant, head.merchant_factors, head.calendar]
        return _FASTER_DECAY, [self.encoder.embeddings, self.encoder.context, *tables]

    def encode(self, inputs: Inputs) -> Tensor:
        return self.encoder(inputs.events.last(self.length), inputs.columns)

    def forward(self, inputs: Inputs, encodings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with torch.autocast(encodings.device.type, enabled=False):
            return self.head(inputs, encodings.float())

    def probabilities(self, inputs: Inputs, encodings: Tensor) -> tuple[Tensor, Tensor]:
        """Of the next theme, and of spending in the window: (rows, vocabulary) each."""
        weights, odds, _ = self(inputs, encodings)
        if inputs.levels is not None:
            weights, odds = weights * inputs.levels[0], odds * inputs.levels[1]
        is_new = (inputs.themes.offsets.diff() == 0)[:, None]
        return (
            torch.where(is_new, self.head.popularity, weights / weights.sum(1, keepdim=True)),
            torch.where(is_new, self.base_rates, odds / (1 + odds)),
        )


class Transformer:
    def __init__(self, card: Card, weights: Mapping[str, np.ndarray]) -> None:
        self.card, self.device = card, torch.device("cpu")
        common = weights.get("encoder.merchants", np.zeros(0, np.int64))
        with torch.random.fork_rng([]):
            self.network = Network(card, weights["head.merchants"], common)
        # Parts that were added after a model was saved have no effect while they are 0.
        absent = {name: torch.zeros_like(w) for name, w in self.network.state_dict().items()}
        self.network.load_state_dict(absent | {n: torch.tensor(w) for n, w in weights.items()})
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
        latest = replace(histories, events=histories.events.last(self.card.encoded_length))
        return self.network.encode(self.inputs(latest)).cpu().numpy()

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
        """(heads, purchases read) weights of the last layer, for one row. Each head's sum to 1.

        Purchases that only the head reads get 0.
        """
        inputs = self.inputs(history)
        latest = inputs.events.last(self.card.encoded_length)
        weights = self.network.encoder.attention(latest, inputs.columns).cpu().numpy()
        return np.pad(weights, ((0, 0), (len(inputs.events) - len(latest), 0)))

    def _parts(
        self, histories: Histories, encodings: np.ndarray | None
    ) -> Iterator[tuple[Inputs, Tensor]]:
        """Encoding is quickest on many rows, which fill its buckets, and the head on few."""
        encodings = self.encode(histories) if encodings is None else encodings
        step = _ROWS[self.device.type]
        for start in range(0, max(len(histories), 1), step):
            rows = slice(start, start + step)
            yield self.inputs(histories.take(rows)), mover(self.device)(encodings[rows])
