"""Our own decisions as a log, on which two sets of settings are compared.

The reward is what the day's messages added: their conversions' value, less what the same
customers would have bought with no message, less their costs and rewards. Counting every
conversion would favour those who buy anyway, and credit doing nothing with tomorrow's message.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.causal.baseline import POWERS, Baseline, score_powers
from themecast.causal.intervals import Estimate
from themecast.causal.off_policy import Log, Passes, TargetPolicy, evaluate
from themecast.causal.verdict import MIN_UNITS, Finding

PLANS = ("candidate", "current")


@dataclass(frozen=True)
class Replay:
    """Reads explored rows of `decisions`, joined to these columns of campaign names:

    `converted` (within the window), and what each of PLANS would have sent; and to what the logged
    messages' costs and rewards came to, as `paid`.
    """

    campaigns: Sequence[str]
    values: np.ndarray
    baseline: Baseline
    positions: Mapping[date, Sequence[int]]
    """For each day, where each campaign stands in `scores`; -1 if it did not exist."""

    def log(self, table: pa.RecordBatch) -> Log:
        powers, sent = score_powers(self._scores(table)), self._marks(table["bundle"])
        size = _sizes(table["bundle"])

        def features(bundles: np.ndarray) -> np.ndarray:
            return (bundles[:, :, None] * powers).reshape(len(table), -1)

        def policy(name: str) -> TargetPolicy:
            wanted = self._marks(table[name])
            is_same = (wanted == sent).all(axis=1) & (wanted.sum(axis=1) == size)
            return TargetPolicy(is_same.astype(float), features(wanted), wanted.sum(axis=1) > 0)

        logged = features(sent)
        earned = (sent & self._marks(table["converted"])) @ self.values - table["paid"].to_numpy()
        return Log(
            table["unit"].to_numpy(),
            earned - logged @ (self.baseline.coefficients * self.values.repeat(POWERS)),
            table["propensity"].to_numpy(zero_copy_only=False),
            logged,
            (policy(PLANS[0]), policy(PLANS[1])),
        )

    def judge(
        self,
        passes: Passes,
        rows_per_day: float,
        never_logged: tuple[float, float],
        clip: float | None = None,
    ) -> Finding:
        """Values per day, with the baseline's own uncertainty in their intervals.

        Args:
            rows_per_day: The customers whom either plan messages, explored or not.
        """
        evaluation = evaluate(passes, clip=clip)
        candidate, current = evaluation.stats.wanted / evaluation.stats.rows

        def per_day(estimate: Estimate, features: np.ndarray) -> Estimate:
            error = self.baseline.error(features * self.values.repeat(POWERS))
            return (estimate - error).times(rows_per_day)

        is_sent, behind = (candidate + current)[::POWERS] > 0, self.baseline.customers
        too_few = [
            f"{count} held-out customers show what {name} adds, and a verdict needs {MIN_UNITS}"
            for name, count, matters in zip(self.campaigns, behind, is_sent, strict=True)
            if matters and behind.any() and count < MIN_UNITS
        ]
        return Finding(
            evaluation,
            ("the candidate", "the current plan"),
            never_logged,
            {name: per_day(found, candidate) for name, found in evaluation.estimates(0).items()},
            per_day(evaluation.estimates(1)["dr"], current),
            per_day(evaluation.difference, candidate - current),
            too_few,
        )

    def _marks(self, lists: pa.Array) -> np.ndarray:
        """(rows, campaigns) Boolean. Other names are left out."""
        columns = pc.index_in(lists.flatten(), pa.array(self.campaigns)).fill_null(-1).to_numpy()
        marks = np.zeros((len(lists), len(self.campaigns) + 1), bool)
        marks[np.arange(len(lists)).repeat(_sizes(lists)), columns] = True
        return marks[:, :-1]

    def _scores(self, table: pa.RecordBatch) -> np.ndarray:
        days, sizes = pc.dictionary_encode(table["as_of"]), _sizes(table["scores"])
        by_day = np.array([self.positions[day] for day in days.dictionary.to_pylist()])
        positions = by_day[days.indices.to_numpy()]
        flat = table["scores"].flatten().to_numpy()
        return np.where(positions < 0, 0, flat[(sizes.cumsum() - sizes)[:, None] + positions])


def _sizes(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()
