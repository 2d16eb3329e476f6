"""Either network as a product model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import torch

from themecast.models.products.article import Article
from themecast.models.products.base import ProductCard
from themecast.models.products.inputs import ProductInputs
from themecast.models.products.network import ProductNetwork
from themecast.models.products.panel import PanelCases

_CASES_AT_ONCE = {"network": 2048, "article": 32}
"""What keeps each network's widest layer in the processor's cache."""


def build(card: ProductCard) -> ProductNetwork | Article:
    return Article(card) if card.name == "article" else ProductNetwork(card)


class Neural:
    def __init__(self, card: ProductCard, weights: Mapping[str, np.ndarray]) -> None:
        self.card, self._weights = card, dict(weights)
        with torch.random.fork_rng([]):
            self._network = build(card).eval().requires_grad_(False)
        self._network.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})

    def predict(self, inputs: ProductInputs, cases: PanelCases) -> np.ndarray:
        chances = [torch.sigmoid(logits).numpy() for logits, _ in self._run(inputs, cases)]
        return np.concatenate([np.zeros((0, len(self.card.products)), np.float32), *chances])

    def embed(self, inputs: ProductInputs, cases: PanelCases) -> np.ndarray:
        """(cases, width) float32 of length 1, so that a dot product is a cosine. Needs a case."""
        states = torch.cat([state for _, state in self._run(inputs, cases)])
        return torch.nn.functional.normalize(states).numpy()

    def weights(self) -> dict[str, np.ndarray]:
        return self._weights

    def _run(
        self, inputs: ProductInputs, cases: PanelCases
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for some, own in inputs.parts(cases):
            arrays = map(torch.from_numpy, self._network.read(some, own))
            batches = [array.split(_CASES_AT_ONCE[self.card.name]) for array in arrays]
            yield from map(self._network, *batches)
