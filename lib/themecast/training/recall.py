"""How many of the merchants that customers went on to visit were retrieved for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from themecast.features.point_in_time import PointInTimeEvents
from themecast.features.ragged import pack
from themecast.training.labels import Labels

if TYPE_CHECKING:
    from themecast.models.two_tower import TwoTower

MERCHANTS = ("all", "new")
METHODS = ("two-tower", "frequency")


@dataclass(frozen=True)
class Recall:
    """Sums over cases, so that those of several shards and cutoffs add up.

    A case is a customer with a history who visits a merchant in the window; for `new`, one that
    they never visited before. Merchants outside the catalogue count as missed.
    """

    ks: tuple[int, ...]
    cases: np.ndarray
    """(MERCHANTS,)"""
    found: np.ndarray
    """(MERCHANTS, METHODS, ks) sums of the share of each case's merchants in the top k."""

    def __add__(self, other: Recall) -> Recall:
        return Recall(self.ks, self.cases + other.cases, self.found + other.found)

    def value(self, merchants: str, method: str, k: int) -> float:
        """NaN without cases."""
        kind = MERCHANTS.index(merchants)
        return float(
            self.found[kind, METHODS.index(method), self.ks.index(k)] / (self.cases[kind] or np.nan)
        )

    def lines(self) -> list[str]:
        return [
            f"Recall@{k}, {merchants} merchants: "
            + ", ".join(f"{method} {self.value(merchants, method, k):.3f}" for method in METHODS)
            + f" ({cases:,} cases)"
            for merchants, cases in zip(MERCHANTS, self.cases.tolist(), strict=True)
            for k in self.ks
            if cases
        ]


def recall(
    model: TwoTower, timeline: PointInTimeEvents, as_of: int, ks: Sequence[int] = (10, 50)
) -> Recall:
    """At one cutoff, whose window must lie within the timeline."""
    before = timeline.events.where((timeline.known <= as_of) & (timeline.until > as_of))
    customers = np.flatnonzero(before.lengths)
    outcomes = Labels(timeline, model.card.window_days).at(customers, as_of)
    merchants = outcomes.events["merchant"]
    visited = np.unique(_keys(customers[outcomes.rows], merchants)[merchants != 0])
    new = np.setdiff1d(visited, _keys(before.rows, before.values["merchant"]))
    cases, found = (
        np.zeros(len(MERCHANTS), np.int64),
        np.zeros((len(MERCHANTS), len(METHODS), len(ks))),
    )
    for kind, targets in enumerate((visited, new)):
        judged, wanted = np.unique(targets >> 32, return_counts=True)
        cases[kind], histories = len(judged), timeline.at(judged, as_of)
        for method in range(len(METHODS)):
            best, _ = model.retrieve(
                histories, max(ks), new_only=bool(kind), by_frequency=bool(method)
            )
            hits = np.isin(_keys(judged[:, None], best), targets) / wanted[:, None]
            found[kind, method] = [hits[:, :k].sum() for k in ks]
    return Recall(tuple(ks), cases, found)


def _keys(customers: np.ndarray, merchants: np.ndarray) -> np.ndarray:
    return pack(customers, merchants.astype(np.uint32), 32)
