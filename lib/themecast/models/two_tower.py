"""Retrieves merchants from a catalogue too large for a column each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from themecast.features.definitions import MODEL_HALF_LIVES
from themecast.features.events import days_of
from themecast.features.histories import Histories
from themecast.features.ragged import pack
from themecast.features.summary import fading
from themecast.models.base import Card
from themecast.models.frequency import decayed_counts
from themecast.models.transformer.inputs import pick, sum_by

_SCORES_AT_ONCE = 4_000_000


class MerchantCatalogue(NamedTuple):
    """An entry for each merchant, in the order of their ids."""

    merchants: np.ndarray
    columns: np.ndarray
    """Its theme's column in the vocabulary."""
    popularity: np.ndarray
    """Its share of all pairs of customer and merchant."""

    def find(self, merchants: np.ndarray) -> np.ndarray:
        """Each merchant's place, or -1 where it has none."""
        places = np.searchsorted(self.merchants, merchants)
        return np.where(self.merchants.take(places, mode="clip") == merchants, places, -1)


class TowerInputs(NamedTuple):
    """Histories as the towers read them. The first three have an entry per row and merchant."""

    rows: np.ndarray
    items: np.ndarray
    counts: np.ndarray
    """Decayed, one for each half-life."""
    theme_rows: np.ndarray
    theme_columns: np.ndarray
    theme_counts: np.ndarray
    size: int

    @classmethod
    def of(cls, card: Card, catalogue: MerchantCatalogue, histories: Histories) -> TowerInputs:
        items = catalogue.find(histories.events.values["merchant"])
        events, themes = histories.events.where(items >= 0), histories.themes
        pairs, pair = np.unique(pack(events.rows, items[items >= 0], 32), return_inverse=True)
        ages = histories.as_of[events.rows] - days_of(events.values)
        counts = [np.bincount(pair, fading(days)[ages], len(pairs)) for days in MODEL_HALF_LIVES]
        return cls(
            pairs >> 32,
            pairs & 0xFFFFFFFF,
            np.stack(counts, axis=1).astype(np.float32),
            themes.rows,
            card.vocabulary.columns(histories.theme_names)[themes.values["theme"]],
            decayed_counts(histories)[:, -1].astype(np.float32),
            len(histories),
        )


class Towers(nn.Module):
    """A merchant's weight is its popularity times exp(customer · merchant).

    A dot product recalls repeats poorly, so a merchant in the customer's history gets a second
    term, from how often and how lately they went there.
    """

    def __init__(self, card: Card, catalogue: MerchantCatalogue) -> None:
        super().__init__()
        width, themes, merchants = (
            card.parameters["width"],
            len(card.vocabulary),
            len(catalogue.merchants),
        )
        self.columns = nn.Buffer(torch.tensor(catalogue.columns), persistent=False)
        self.popularity = nn.Buffer(torch.tensor(catalogue.popularity).float(), persistent=False)
        self.visited = nn.Parameter(torch.randn(merchants, width) * 0.02)
        self.offered = nn.Parameter(torch.randn(merchants, width) * 0.02)
        self.tastes = nn.Parameter(torch.randn(themes, width) * 0.2)
        self.kinds = nn.Parameter(torch.randn(themes, width) * 0.1)
        self.dropout = nn.Dropout(0.3)
        self.mix = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
        self.repeat = nn.Sequential(
            nn.Linear(2 * len(MODEL_HALF_LIVES) + 2, 32), nn.SiLU(), nn.Linear(32, 1)
        )

    def customers(self, visits: TowerInputs) -> Tensor:
        """(rows, width)."""
        merchants = self._bag(
            self.visited, visits.rows, visits.items, visits.counts[:, -1], visits.size
        )
        themes = self._bag(
            self.tastes, visits.theme_rows, visits.theme_columns, visits.theme_counts, visits.size
        )
        return merchants + themes + self.mix(merchants + themes)

    def merchants(self, items: Tensor) -> Tensor:
        """(items, width)."""
        return pick(self.offered, items) + pick(self.kinds, pick(self.columns, items))

    def repeats(self, visits: TowerInputs, customers: Tensor) -> Tensor:
        """The second term, for each of the visited merchants."""
        rows, items, counts = map(self.tensor, visits[:3])
        logs = (torch.cat([counts, pick(sum_by(counts, rows, visits.size), rows)], 1) + 0.02).log()
        match = (pick(customers, rows) * self.merchants(items)).sum(1, keepdim=True)
        signals = torch.cat([logs, match / 2, pick(self.popularity, items).log()[:, None] + 8], 1)
        return (self.repeat(signals / 2).squeeze(1) + logs[:, 2] - 1).float().clamp(-25, 25).exp()

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.popularity.device)

    def _bag(
        self, table: Tensor, rows: np.ndarray, at: np.ndarray, counts: np.ndarray, size: int
    ) -> Tensor:
        shares = counts / (np.bincount(rows, counts, size)[rows] + 1)
        return F.embedding_bag(
            self.tensor(at),
            table,
            self.tensor(np.searchsorted(rows, np.arange(size))),
            mode="sum",
            per_sample_weights=self.dropout(self.tensor(np.sqrt(shares, dtype=np.float32))),
        )


class TwoTower:
    def __init__(
        self, card: Card, catalogue: MerchantCatalogue, weights: Mapping[str, np.ndarray]
    ) -> None:
        self.card, self.catalogue, self.merchants = card, catalogue, catalogue.merchants
        with torch.random.fork_rng([]):
            self.towers = Towers(card, catalogue)
        self.towers.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
        self.towers.eval().requires_grad_(False)

    def merchant_embeddings(self) -> np.ndarray:
        """(merchants, width)."""
        return self.towers.merchants(torch.arange(len(self.merchants))).numpy()

    def customer_embeddings(self, histories: Histories) -> np.ndarray:
        """(rows, width)."""
        return self.towers.customers(TowerInputs.of(self.card, self.catalogue, histories)).numpy()

    def retrieve(
        self, histories: Histories, k: int, new_only: bool = False, by_frequency: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ids of each row's best merchants and their probabilities: (rows, k), best first.

        The search is exact, and `k` is at most the size of the catalogue.

        Args:
            new_only: Merchants among the history's events get probability 0.
            by_frequency: The baseline: the customer's decayed counts, and then popularity.
        """
        best = [
            (weights / weights.sum(1, keepdim=True).clamp(min=1e-30)).topk(
                min(k, len(self.merchants))
            )
            for weights in self._weights(histories, new_only, by_frequency)
        ]
        chances, items = (torch.cat(each).numpy() for each in zip(*best, strict=True))
        return self.merchants[items], chances

    def _weights(
        self, histories: Histories, new_only: bool, by_frequency: bool
    ) -> Iterator[Tensor]:
        """(rows, merchants), some rows at a time."""
        towers, merchants = self.towers, torch.from_numpy(self.merchant_embeddings())
        step = max(1, _SCORES_AT_ONCE // len(merchants))
        for start in range(0, max(len(histories), 1), step):
            visits = TowerInputs.of(
                self.card, self.catalogue, histories.take(slice(start, start + step))
            )
            if by_frequency:
                weights = towers.popularity.repeat(visits.size, 1)
                repeats = towers.tensor(visits.counts[:, 2])
            else:
                customers = towers.customers(visits)
                weights = (customers @ merchants.T).clamp_(-25, 25).exp_().mul_(towers.popularity)
                repeats = towers.repeats(visits, customers)
            own = towers.tensor(visits.rows), towers.tensor(visits.items)
            weights[own] = 0 if new_only else weights[own] + repeats
            yield weights
