"""Batches for the transformer, in which one pass over a sequence serves many cutoffs.

The encoder is causal, so its output at a position is the encoding of the purchases up to there.
For training, purchases are put in the order in which they became known: what was known at any
cutoff is then the start of the sequence, also where rows posted late.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from themecast.features.histories import Histories
from themecast.features.ragged import Ragged, offsets_of, pack, run_starts, spans
from themecast.models.base import Card
from themecast.models.population import CLOSED
from themecast.models.transformer.inputs import Inputs, RaggedTensors, mover
from themecast.models.transformer.model import Network
from themecast.training.dataset_stats import DatasetStats
from themecast.training.examples import SPACING, Cutoffs, Examples
from themecast.training.labels import Labels, WindowPurchases
from themecast.training.workers import Worker

_WINDOW_LOSS = 0.25
"""The weight of the window's loss, summed over themes, beside the next theme's."""
_LEAST_CUSTOMERS = 3
"""Of a merchant with an embedding. With fewer, it would only memorise them."""
_MOST_COMMON, _COMMON_CUSTOMERS = 1000, 25
"""The encoder overfits sooner, so it embeds only merchants with this many customers."""
_LEAST_BATCHES = 40
_VALIDATION_SHARE = 0.125


class SequenceBatch(NamedTuple):
    sequences: Ragged
    """EVENT records."""
    reads: Ragged
    """For each sequence, the position at which each of its examples reads it."""
    histories: Histories
    outcomes: WindowPurchases
    weights: np.ndarray


@dataclass
class NextThemeTask:
    """What `loop.train` needs to fit a transformer."""

    card: Card
    merchants: np.ndarray
    common_merchants: np.ndarray
    examples: Examples
    _validation: list[SequenceBatch] = field(default_factory=list, init=False, repr=False)

    @classmethod
    def of(cls, card: Card, stats: DatasetStats, examples: Examples) -> NextThemeTask:
        merchants = stats.commonest_merchants(card.parameters["merchants"], _LEAST_CUSTOMERS)
        common = stats.commonest_merchants(min(len(merchants), _MOST_COMMON), _COMMON_CUSTOMERS)
        return cls(card, merchants, common, examples)

    def network(self) -> Network:
        return Network(self.card, self.merchants, self.common_merchants)

    def training(self, worker: Worker, epoch: int, everything: bool) -> Iterator[SequenceBatch]:
        days = self.examples.all_days if everything else self.examples.training_days
        return self._batches(
            days, worker, epoch, SPACING, self.card.parameters["examples_per_epoch"]
        )

    def validation(self, worker: Worker) -> list[SequenceBatch]:
        if not self._validation:
            days, most = self.examples.validation_days, self.card.parameters["examples_per_epoch"]
            self._validation = list(self._batches(days, worker, 0, 1, most * _VALIDATION_SHARE))
        return self._validation

    def loss(
        self, network: Network, batch: SequenceBatch, device: torch.device
    ) -> tuple[Tensor, float]:
        move = mover(device)
        inputs = Inputs.of(self.card, batch.histories, move)
        encodings = network.encoder(
            RaggedTensors(batch.sequences, move), inputs.columns, batch.reads
        )
        weights, odds, _ = network(inputs, encodings)
        columns = self.card.vocabulary.columns(batch.histories.theme_names)
        targets, bought = map(move, batch.outcomes.dense(columns, len(self.card.vocabulary)))
        surprise = weights.sum(1, keepdim=True).log() - weights.log()
        in_window = ((odds + 1).log() - odds.log() * bought).sum(1)
        counts = batch.weights
        if population := self.card.population:
            counts = counts * ~population.is_disrupted(
                batch.histories.as_of, self.card.window_days, CLOSED
            )
        loss = (surprise * targets.float()).sum() + _WINDOW_LOSS * (in_window * move(counts)).sum()
        return loss, len(inputs)

    def _batches(
        self, days: range, worker: Worker, turn: int, spacing: int, most: float
    ) -> Iterator[SequenceBatch]:
        for labels, cutoffs, rng in self.examples.draw(days, worker, turn, spacing):
            # A small bank gets smaller batches, so that an epoch still has some steps.
            size = min(
                self.card.parameters["batch_size"], len(cutoffs.as_of) // _LEAST_BATCHES + 32
            )
            for batch in batches(labels, cutoffs, self.card.encoded_length, size, rng):
                yield batch
                most -= len(batch.weights)
                if most <= 0:
                    return


def batches(
    labels: Labels, cutoffs: Cutoffs, length: int, size: int, rng: np.random.Generator
) -> Iterator[SequenceBatch]:
    """About `size` examples each, from sequences of up to `length` purchases in random order."""
    timeline = labels.timeline
    keys = pack(timeline.events.rows, timeline.known)
    as_known = np.argsort(keys, kind="stable")
    stops = np.searchsorted(keys[as_known], pack(cutoffs.customers, cutoffs.as_of), "right")

    # Where a sequence starts must not depend on later purchases, or positions would foretell them.
    # Sequences overlap, so that no example is left with only a few of its purchases.
    stride, origins = length - length // 5, timeline.events.offsets[cutoffs.customers]
    excess = stops - origins - length
    shift = rng.integers(stride, size=len(timeline))[cutoffs.customers]
    starts = origins + (excess > 0) * (excess + (shift - excess) % stride)
    firsts = run_starts(starts)
    counts = np.diff(firsts, append=len(stops))
    starts, ends = starts[firsts], stops[firsts + counts - 1]

    order = rng.permutation(len(firsts))
    cuts = run_starts((offsets_of(counts[order])[:-1]) // size)[1:]
    for group in np.split(order, cuts):
        at, lengths = spans(firsts[group], counts[group]), (ends - starts)[group]
        chosen = cutoffs.take(at)
        events = timeline.events.values.take(as_known[spans(starts[group], lengths)])
        histories = timeline.at(chosen.customers, chosen.as_of)
        yield SequenceBatch(
            Ragged(offsets_of(lengths), events),
            Ragged(
                offsets_of(counts[group]), stops[at] - 1 - np.repeat(starts[group], counts[group])
            ),
            replace(histories, events=histories.events.last(timeline.retention.length)),
            labels.at(chosen.customers, chosen.as_of),
            chosen.weights,
        )
