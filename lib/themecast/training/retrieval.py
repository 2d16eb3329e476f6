"""Fits the two-tower model, on the same loop as the transformer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from themecast.config.models import Models
from themecast.errors import ThemecastError
from themecast.features.ragged import pack
from themecast.models.base import Card
from themecast.models.transformer.inputs import pick, sum_by
from themecast.models.two_tower import MerchantCatalogue, TowerInputs, Towers, TwoTower
from themecast.training.dataset_stats import DatasetStats
from themecast.training.distributed import check_slots, train_on_workers
from themecast.training.examples import Cutoffs, Examples
from themecast.training.fit import parameters_of
from themecast.training.labels import Labels
from themecast.training.loop import Schedule
from themecast.training.shards import Shards
from themecast.training.splits import Split
from themecast.training.workers import Worker

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_NEGATIVES = 1024
_SPACING = 7
_VALIDATION_SHARE = 0.125


def fit_two_tower(
    shards: Shards, split: Split, conf: Models, spark: SparkSession | None = None
) -> TwoTower:
    """Learn which merchants a customer visits within the window."""
    check_slots(spark, conf)
    stats = DatasetStats.of(shards)
    examples = stats.examples(shards, split, conf.window_days, conf.seed)
    card = replace(
        stats.card("two_tower", examples, parameters_of(conf, "two_tower")), attributes=()
    )
    task = RetrievalTask(card, _catalogue(card, stats, shards), examples)
    trained = train_on_workers(task, Schedule.of(card.parameters), conf, spark)
    return TwoTower(replace(card, figures=trained.figures), task.catalogue, trained.weights)


def _catalogue(card: Card, stats: DatasetStats, shards: Shards) -> MerchantCatalogue:
    """A merchant with purchases in several themes counts under the commonest theme."""
    merchants = stats.commonest_merchants(card.parameters["merchants"], least_customers=1)
    if not len(merchants):
        raise ThemecastError(
            "There are no merchants. Name their column in `transactions.columns.merchant`."
        )
    customers = np.array([stats.merchant_customers[merchant] for merchant in merchants.tolist()])
    catalogue = MerchantCatalogue(
        merchants, np.full(len(merchants), card.vocabulary.other), customers / customers.sum()
    )
    for timeline in map(shards.timeline, range(len(shards))):
        items = catalogue.find(timeline.events.values["merchant"])
        columns = card.vocabulary.columns(timeline.theme_names)[timeline.events.values["theme"]]
        np.minimum.at(catalogue.columns, items[items >= 0], columns[items >= 0])
    return catalogue


class RetrievalBatch(NamedTuple):
    visits: TowerInputs
    targets: np.ndarray
    """The packed row and item of each merchant visited in a window."""
    negatives: np.ndarray
    """Items drawn by popularity."""


@dataclass(frozen=True)
class RetrievalTask:
    """A sampled softmax. The merchants of one window share a weight of 1."""

    card: Card
    catalogue: MerchantCatalogue
    examples: Examples

    def network(self) -> Towers:
        return Towers(self.card, self.catalogue)

    def training(self, worker: Worker, epoch: int, everything: bool) -> Iterator[RetrievalBatch]:
        days = self.examples.all_days if everything else self.examples.training_days
        return self._batches(days, worker, epoch, _SPACING, 1)

    def validation(self, worker: Worker) -> Iterator[RetrievalBatch]:
        return self._batches(self.examples.validation_days, worker, 0, 1, _VALIDATION_SHARE)

    def loss(
        self, network: Towers, batch: RetrievalBatch, device: torch.device
    ) -> tuple[Tensor, float]:
        visits, tensor = batch.visits, network.tensor
        customers = network.customers(visits)
        repeats = network.repeats(visits, customers)
        sampled = (customers @ network.merchants(tensor(batch.negatives)).T).float()
        totals = sampled.clamp(max=25).exp().mean(1) + sum_by(
            repeats, tensor(visits.rows), visits.size
        )

        rows, items = tensor(batch.targets >> 32), tensor(batch.targets & 0xFFFFFFFF)
        match = (pick(customers, rows) * network.merchants(items)).sum(1).float()
        fresh = match.clamp(-25, 25).exp() * pick(network.popularity, items)
        own = pack(visits.rows, visits.items, 32)
        place = np.searchsorted(own, batch.targets)
        again = pick(torch.cat([repeats, repeats.new_zeros(1)]), tensor(place))
        again = again * tensor(np.append(own, -1)[place] == batch.targets)
        surprise = (pick(totals, rows) + fresh).log() - (fresh + again).log()
        per_row = np.bincount(batch.targets >> 32)
        return (surprise / pick(tensor(per_row), rows)).sum(), float(np.count_nonzero(per_row))

    def _batches(
        self, days: range, worker: Worker, turn: int, spacing: int, share: float
    ) -> Iterator[RetrievalBatch]:
        size, most = (
            self.card.parameters["batch_size"],
            share * self.card.parameters["examples_per_epoch"],
        )
        for labels, cutoffs, rng in self.examples.draw(days, worker, turn, spacing):
            active = rng.permutation(np.flatnonzero(cutoffs.weights == 1))
            for start in range(0, len(active), size):
                batch = self._batch(
                    labels, cutoffs.take(np.sort(active[start : start + size])), rng
                )
                if len(batch.targets):
                    yield batch
                most -= size
                if most <= 0:
                    return

    def _batch(self, labels: Labels, cutoffs: Cutoffs, rng: np.random.Generator) -> RetrievalBatch:
        outcomes = labels.at(cutoffs.customers, cutoffs.as_of)
        items = self.catalogue.find(outcomes.events["merchant"])
        return RetrievalBatch(
            TowerInputs.of(
                self.card, self.catalogue, labels.timeline.at(cutoffs.customers, cutoffs.as_of)
            ),
            np.unique(pack(outcomes.rows, items, 32)[items >= 0]),
            rng.choice(len(self.catalogue.merchants), _NEGATIVES, p=self.catalogue.popularity),
        )
