"""Metrics of next-product models, for ownership, acquisition and first-ever acquisition.

A case is one customer in one month. A ranking metric is the mean over the cases that have at
least one relevant product. Log loss and the Brier score are over every candidate of every case.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from themecast.evaluation.metric_sums import ALL, MetricSums, Slice, resampling_weights
from themecast.evaluation.metrics import SMALLEST_PROBABILITY

PRECISION_AT = (1, 3, 5, 10, 20)
MAP_AT = 7
RANKING = (*(f"p{k}" for k in PRECISION_AT), "mrr", "ndcg", "map7")
LOSSES = ("log_loss", "window_brier")
VIEWS: dict[str, Slice] = {
    "ownership": ("ownership", 0),
    "acquisition": ALL,
    "first_ever": ("first_ever", 0),
}
_PAIRS = 1 + len(RANKING)
"""The columns of a sum are the cases that count, RANKING, the candidates, and LOSSES."""


@dataclass(frozen=True)
class Truth:
    """What became of some cases. The matrices are (cases, products) Boolean."""

    customer_ids: Sequence[str]
    ever: np.ndarray
    """Held in any month so far."""
    before: np.ndarray
    after: np.ndarray

    def candidates(self, view: str) -> np.ndarray:
        """The products that are ranked. Those among them that are held `after` are relevant."""
        return ~{"ownership": self.before & False, "acquisition": self.before}.get(view, self.ever)

    def mrr(self, chances: np.ndarray) -> float:
        """Of acquisitions; 0 if there are none."""
        counted = (self.after & ~self.before).any(axis=1)
        sums = case_sums(chances[counted], self.after[counted], ~self.before[counted])
        return float(sums[:, 1 + RANKING.index("mrr")].sum() / max(len(sums), 1))

    @cached_property
    def resamples(self) -> np.ndarray:
        return resampling_weights(self.customer_ids)


class ProductMetricSums(MetricSums):
    """One model's sums for each of VIEWS. The gate reads those of acquisition."""

    WIDTH = _PAIRS + 1 + len(LOSSES)

    @classmethod
    def judging(cls, truth: Truth, chances: np.ndarray) -> ProductMetricSums:
        """Judge (cases, products) probabilities of holding each product in the month after."""
        return cls(
            {
                part: truth.resamples @ case_sums(chances, truth.after, truth.candidates(view))
                for view, part in VIEWS.items()
            }
        )

    @staticmethod
    def metric_of(sums: np.ndarray, metric: str) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            if metric in LOSSES:
                return sums[..., _PAIRS + 1 + LOSSES.index(metric)] / sums[..., _PAIRS]
            return sums[..., 1 + RANKING.index(metric)] / sums[..., 0]

    def figures(self) -> dict[str, dict[str, float]]:
        """By view: the `cases` that its ranking metrics count, and each metric that has a value."""
        found = {}
        for view, part in VIEWS.items():
            values = {name: self.estimate(name, part).value for name in (*RANKING, *LOSSES)}
            finite = {name: value for name, value in values.items() if np.isfinite(value)}
            found[view] = {"cases": self.cases(part), **finite}
        return found


def ranked(chances: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """(cases, products) columns: the candidates first, likeliest first, ties in their order."""
    return np.argsort(np.where(candidates, -chances, np.inf), axis=1, kind="stable")


def case_sums(chances: np.ndarray, after: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """What each case adds to the metrics, (cases, WIDTH). A chance of NaN makes them all NaN.

    Precision at k divides by k even with fewer candidates, as trec_eval does. MAP@7 divides by
    the relevant products up to seven, as Kaggle does.
    """
    hits = np.take_along_axis(after & candidates, ranked(chances, candidates), axis=1)
    ranks, relevant = np.arange(1, hits.shape[1] + 1), hits.sum(axis=1)
    discounts = 1 / np.log2(1 + ranks)
    precisions = (hits * hits.cumsum(axis=1) / ranks)[:, :MAP_AT].sum(axis=1)
    given = np.where(after, chances, 1 - chances.astype(np.float64))
    sums = np.column_stack(
        [
            relevant > 0,
            *(hits[:, :k].sum(axis=1) / k for k in PRECISION_AT),
            (hits / ranks).max(axis=1),
            hits @ discounts / discounts.cumsum()[relevant - 1],
            precisions / relevant.clip(1, MAP_AT),
            candidates.sum(axis=1),
            -(np.log(given.clip(min=SMALLEST_PROBABILITY)) * candidates).sum(axis=1),
            ((1 - given) ** 2 * candidates).sum(axis=1),
        ]
    )
    sums[np.isnan(chances).any(axis=1), 1:_PAIRS] = np.nan
    return sums
