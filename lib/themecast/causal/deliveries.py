"""Our own messages as a log, on which a candidate's offers, channels and times are judged.

Every message's delivery was drawn with a logged chance, explored or not. So each message that the
candidate would also have sent shows what its choice of delivery would have changed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.causal.off_policy import Log, Passes, TargetPolicy, evaluate
from themecast.causal.verdict import Finding

CHOICES = ("offer", "channel", "send_window")


@dataclass(frozen=True)
class DeliveryLog:
    """Reads a row per message: `unit`, `campaign`, `score`, `timing_propensity`, what it `earned`,
    the logged CHOICES, and the candidate's draw of each as `new_` and its name.

    That draw must be independent of the logged one. An offer's name includes its campaign.
    """

    options: Mapping[str, Sequence[str]]
    """For each of CHOICES, those that were logged."""
    stands_for: Mapping[str, float]
    """By campaign: the candidate's messages for each one of the log."""

    def log(self, table: pa.RecordBatch) -> Log:
        campaigns = _one_hot(table["campaign"], list(self.stands_for))
        scale = campaigns @ np.array(list(self.stands_for.values()))
        scores = campaigns * table["score"].to_numpy()[:, None]
        logged, wanted = (
            np.hstack([_one_hot(table[prefix + name], self.options[name]) for name in CHOICES])
            for prefix in ("", "new_")
        )
        is_same, always = (logged == wanted).all(axis=1), np.ones(len(table), bool)
        logged, wanted = (np.hstack([own, scores]) * scale[:, None] for own in (logged, wanted))
        chances = table["timing_propensity"].to_numpy(zero_copy_only=False)
        policies = (
            TargetPolicy(is_same.astype(float), wanted, always),
            TargetPolicy(chances, logged, always),
        )
        earned = table["earned"].to_numpy() * scale
        return Log(table["unit"].to_numpy(), earned, chances, logged, policies)

    def judge(
        self, passes: Passes, days: int, never_logged: float, clip: float | None = None
    ) -> Finding:
        """Values per day, of all conversions: only the difference is caused by the delivery."""
        evaluation = evaluate(passes, clip=clip)
        per_day = evaluation.stats.rows / days
        return Finding(
            evaluation,
            ("the candidate's delivery", "the logged one"),
            (never_logged, 0.0),
            {name: found.times(per_day) for name, found in evaluation.estimates(0).items()},
            evaluation.estimates(1)["dr"].times(per_day),
            evaluation.difference.times(per_day),
        )


def _one_hot(names: pa.Array, known: Sequence[str]) -> np.ndarray:
    at = pc.index_in(names, pa.array(known, pa.string())).fill_null(-1).to_numpy()
    return at[:, None] == np.arange(len(known))
