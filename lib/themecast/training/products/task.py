"""What the training loop needs to fit either product network."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from themecast.models.products.base import ProductCard
from themecast.models.products.inputs import ProductInputs
from themecast.models.products.neural import build
from themecast.models.products.panel import HoldingsPanel, PanelCases
from themecast.training.products.shards import MonthSplit, Panels
from themecast.training.workers import Worker

Batch = tuple[Tensor, ...]
"""The network's inputs, and last what was held in the month after."""

_VALIDATION_CASES = 40_000
"""Per worker."""


@dataclass
class NextProductTask:
    """The default has a loss at every month. The article's has a window per customer and epoch."""

    card: ProductCard
    panels: Panels
    split: MonthSplit
    _inputs: dict[int, ProductInputs] = field(default_factory=dict, init=False)

    def network(self) -> nn.Module:
        network = build(self.card)
        self._read = network.read
        return network

    def training(self, worker: Worker, epoch: int, everything: bool) -> Iterator[Batch]:
        settings = self.card.parameters
        rng = np.random.default_rng([settings["seed"], epoch, worker.rank])
        months = self.split.training + self.split.validation * everything
        batches = (
            batch
            for shard in rng.permutation(self._shards(worker)).tolist()
            for batch in self._batches(shard, months, rng)
        )
        most = settings.get("examples_per_epoch")
        return islice(batches, most and ceil(most / settings["batch_size"]))

    def validation(self, worker: Worker) -> Iterator[Batch]:
        rng = np.random.default_rng(self.card.parameters["seed"])
        months = self.split.validation
        batches = (b for n in self._shards(worker) for b in self._batches(n, months, rng))
        return islice(batches, ceil(_VALIDATION_CASES / self.card.parameters["batch_size"]))

    def loss(self, network: nn.Module, batch: Batch, device: torch.device) -> tuple[Tensor, float]:
        *given, after = (part.to(device) for part in batch)
        logits = network(*given)[0].float()
        return F.binary_cross_entropy_with_logits(logits, after, reduction="sum"), len(after)

    def _shards(self, worker: Worker) -> range:
        return range(worker.rank, len(self.panels), worker.of)

    def _batches(
        self, shard: int, months: Sequence[int], rng: np.random.Generator
    ) -> Iterator[Batch]:
        panel, size = self.panels.panel(shard), self.card.parameters["batch_size"]
        if shard not in self._inputs:
            self._inputs = {shard: ProductInputs.of(self.card, panel)}
        for inputs, cases in self._inputs[shard].parts(self._cases(panel, months, rng)):
            cases = cases.take(rng.permutation(cases.size))
            arrays = (*self._read(inputs, cases), inputs.held[cases.following].astype(np.float32))
            split = (torch.from_numpy(x).tensor_split(ceil(cases.size / size)) for x in arrays)
            yield from zip(*split, strict=True)

    def _cases(
        self, panel: HoldingsPanel, months: Sequence[int], rng: np.random.Generator
    ) -> PanelCases:
        """The customers in random order, each with their cases together."""
        cases, place = panel.cases(months), rng.permutation(len(panel))
        if self.card.name == "article":
            cases = cases.take(rng.permutation(cases.size))
            cases = cases.take(np.unique(cases.customer, return_index=True)[1])
        return cases.take(np.argsort(place[cases.customer], kind="stable"))
