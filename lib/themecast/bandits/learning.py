"""One night's learning: from the log of sends to both bandits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast import hash_random
from themecast.bandits.bandit import Arm, Bandit
from themecast.bandits.evidence import BanditExamples, Counts, SendCounts, weigh
from themecast.bandits.slates import slots_of
from themecast.config.bandits import PolicyName
from themecast.config.settings import Settings

LOG = pa.schema(
    [
        ("sent_on", pa.date32()),
        ("campaign", pa.string()),
        ("channel", pa.string()),
        ("send_window", pa.string()),
        ("lag", pa.int32()),  # days until the first outcome was known; null for none yet
        ("sends", pa.int64()),
        # The rest are null unless the row is a single send.
        ("placement", pa.string()),
        ("position", pa.int32()),
        ("context", pa.list_(pa.float32())),  # by `features_of`
    ]
)
"""A row for some sends of earlier days that are alike. The same order gives the same bandits."""


@dataclass(frozen=True)
class Fitted:
    """A bandit and what it was fitted on."""

    bandit: Bandit
    counts: Counts
    sends: np.ndarray
    """(arms,) undiscounted."""
    shares: np.ndarray
    """(arms,): how often each would be played if all were allowed, before the floor."""


@dataclass(frozen=True)
class Learned:
    fitted: dict[str, Fitted]
    """`timing` and, where there are placements, `slate`."""
    curves: dict[str, np.ndarray]
    """(draws, lags) by channel."""

    @property
    def bandits(self) -> dict[str, Bandit]:
        return {name: fitted.bandit for name, fitted in self.fitted.items()}


def timings_of(conf: Settings) -> list[tuple[str, str]]:
    return [(channel, window) for channel in conf.channels for window in conf.send_windows]


def features_of(conf: Settings) -> list[str]:
    """The message's score, then what `decisions.context` holds."""
    return list(dict.fromkeys(["score", "mean_score", "messages_last_week", *conf.bandits.context]))


def learn_from(log: pa.Table, conf: Settings, as_of: date) -> Learned:
    """Fit the bandits for a day. Sends by a channel or window that was retired are left out."""
    timings, slots, features = timings_of(conf), slots_of(conf.bandits.slate), features_of(conf)
    log = log.filter(_arms_in(log, "channel", "send_window", timings) >= 0)
    sends = SendCounts(
        age=pc.days_between(log["sent_on"], pa.scalar(as_of)).to_numpy() - 1,
        campaign=pc.index_in(log["campaign"], pc.unique(log["campaign"])).to_numpy(),
        arm=_arms_in(log, "channel", "send_window", timings),
        lag=log["lag"].fill_null(-1).to_numpy(),
        count=log["sends"].to_numpy(),
    )
    key = hash_random.bits("bandits", conf.allocation.seed, as_of.toordinal())
    lags = conf.outcomes.longest_window + conf.outcomes.late_days + 1
    evidence = weigh(sends, timings, conf.bandits, lags, key)
    sampled = np.flatnonzero(log["context"].is_valid().to_numpy())
    context = pc.list_flatten(log["context"]).to_numpy().reshape(len(sampled), len(features))

    def examples(arms: np.ndarray, trials: np.ndarray) -> BanditExamples:
        rows = sampled[arms[sampled] >= 0]
        kept = context[arms[sampled] >= 0]
        return BanditExamples(kept, arms[rows], evidence.successes[rows], trials[rows])

    def fit(
        name: PolicyName,
        arms: Sequence[Arm],
        played: np.ndarray,
        counts: Counts,
        seen: BanditExamples,
    ) -> Fitted:
        random = np.random.default_rng(hash_random.bits(key, name))
        bandit = Bandit.fit(name, arms, features, counts, seen, conf.bandits, random)
        typical = context[:: len(context) // 1_000 + 1] if len(context) else bandit.centre[None]
        everything = np.ones((len(typical), len(arms)), bool)
        shares = bandit.policy.probabilities(bandit.standardised(typical), everything).mean(axis=0)
        return Fitted(
            bandit, counts, np.bincount(played + 1, sends.count, len(arms) + 1)[1:], shares
        )

    counts = evidence.counts
    seen = examples(sends.arm, evidence.trials)
    fitted = {"timing": fit(conf.bandits.policies["timing"], timings, sends.arm, counts, seen)}
    if slots:
        slot = _arms_in(log, "placement", "position", slots)
        # A slot gets no credit for the channel and window that came with it.
        seen = examples(slot, evidence.trials * counts.rates[sends.arm] / counts.usual_rate)
        fitted["slate"] = fit(
            conf.bandits.policies["slate"], slots, slot, seen.counts(len(slots)), seen
        )
    return Learned(fitted, evidence.curves)


def priors_for(conf: Settings, as_of: date) -> dict[str, Bandit]:
    """The bandits before any send."""
    return learn_from(LOG.empty_table(), conf, as_of).bandits


def _arms_in(log: pa.Table, first: str, second: str, arms: Sequence[Arm]) -> np.ndarray:
    """(rows,) the arm that two columns name, or -1."""
    names = pc.binary_join_element_wise(log[first], log[second].cast(pa.string()), "\0")
    known = pa.array([f"{one}\0{other}" for one, other in arms], pa.string())
    return pc.index_in(names, known).fill_null(-1).to_numpy()
