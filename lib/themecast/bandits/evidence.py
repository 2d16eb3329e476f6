"""Turns sends and their outcomes so far into successes and effective trials.

A send is worth `discount × known × level` of a trial. The discount goes by its send date. `known`
is the share of its channel's outcomes that has arrived by its age. `level` is how well its campaign
converted on that day, whatever the arm, so that no arm is judged by the company that it kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from themecast import hash_random
from themecast.bandits.lags import chain_ladder, in_light_of_totals
from themecast.config.bandits import Bandits

DRAWS = 2_000
_ROUNDS = 20
_CAMPAIGN_PRIOR, _DAY_PRIOR = 2, 20
"""In conversions: how firmly a campaign is held to the whole, and a day to its campaign."""


@dataclass(frozen=True)
class SendCounts:
    """(rows,) each. A row stands for `count` sends that are alike."""

    age: np.ndarray
    """Whole days since the day after the send: the last lag that it can show."""
    campaign: np.ndarray
    arm: np.ndarray
    lag: np.ndarray
    """Days from the send until its first outcome was known; -1 for none yet."""
    count: np.ndarray


@dataclass(frozen=True)
class Counts:
    """What is known of each arm."""

    successes: np.ndarray
    """(arms,)."""
    trials: np.ndarray
    """(draws, arms): effective trials under each draw of the lag curves."""

    @property
    def usual_rate(self) -> float:
        """The rate over all arms."""
        return float(min((self.successes.sum() + 1) / (self.trials.mean(axis=0).sum() + 2), 0.99))

    def beta(self) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's Beta posterior. The prior is the usual rate, as firm as one success."""
        failures = np.maximum(self.trials - self.successes, 0)
        return 1 + self.successes, 1 / self.usual_rate - 1 + failures

    @property
    def rates(self) -> np.ndarray:
        """(arms,) posterior means."""
        alpha, beta = self.beta()
        return alpha / (alpha + beta.mean(axis=0))


@dataclass(frozen=True)
class BanditExamples:
    """Single sends, for the policies that use context."""

    context: np.ndarray
    """(sends, features)."""
    arm: np.ndarray
    successes: np.ndarray
    trials: np.ndarray

    def counts(self, arms: int) -> Counts:
        return Counts(
            np.bincount(self.arm, self.successes, arms),
            np.bincount(self.arm, self.trials, arms)[None],
        )


@dataclass(frozen=True)
class Evidence:
    counts: Counts
    curves: dict[str, np.ndarray]
    """(draws, lags) by channel."""
    successes: np.ndarray
    """(rows,), as are the trials."""
    trials: np.ndarray


def weigh(
    sends: SendCounts,
    arms: Sequence[tuple[str, str]],
    conf: Bandits,
    lags: int,
    key: np.ndarray,
    draws: int = DRAWS,
) -> Evidence:
    """The evidence on arms, each a channel and a send window.

    Args:
        lags: The days that a lag curve spans, unless an outcome took longer.
    """
    lags = max(lags, sends.lag.max(initial=0) + 1)
    shown = np.minimum(sends.age, lags - 1)
    weights = sends.count * 0.5 ** (sends.age / conf.half_life_days)
    won = weights * (sends.lag >= 0)
    successes = np.bincount(sends.arm, won, len(arms))
    seeds = _seeds(arms, conf, sends.age.max(initial=0))
    channels = np.array([channel for channel, _ in arms])

    def by_arm_and_lag(values: np.ndarray) -> np.ndarray:
        return _table(sends.arm, shown, values, (len(arms), lags))

    sent, curves = by_arm_and_lag(weights), {}
    randoms = {c: np.random.default_rng(hash_random.bits(key, c)) for c in channels.tolist()}
    for channel, random in randoms.items():
        rows = (sends.lag >= 0) & (channels == channel)[sends.arm]
        arrivals = _table(shown[rows], sends.lag[rows], won[rows], (lags, lags))
        curves[channel] = chain_ladder(arrivals, draws, random)

    def counted(sent: np.ndarray) -> Counts:
        trials = np.column_stack([curves[c] @ row for c, row in zip(channels, sent, strict=True)])
        return Counts(successes + seeds.successes, trials + seeds.trials)

    if conf.pending == "failure":
        curves = dict.fromkeys(curves, np.ones((draws, lags)))
        return Evidence(counted(sent), curves, won, weights)

    usual = counted(sent).usual_rate
    for channel, random in randoms.items():
        its = channels == channel
        curves[channel] = in_light_of_totals(
            curves[channel], sent[its], successes[its], usual, random
        )
    known = np.array([curves[channel].mean(axis=0) for channel in channels])[sends.arm, shown]
    levels = _levels(sends, won, weights * known, len(arms))
    return Evidence(
        counted(by_arm_and_lag(weights * levels)), curves, won, weights * known * levels
    )


def _seeds(arms: Sequence[tuple[str, str]], conf: Bandits, age: int) -> Counts:
    """Past results, which fade as if they had been sent with our own oldest send."""
    successes, trials = np.zeros(len(arms)), np.zeros(len(arms))
    for past in conf.past:
        its = [past.channel in (None, c) and past.send_window in (None, w) for c, w in arms]
        trials[its] = min(past.sends, conf.prior_sends) * 0.5 ** (age / conf.half_life_days)
        successes[its] = trials[its] * past.conversions / past.sends
    return Counts(successes, trials[None])


def _levels(sends: SendCounts, successes: np.ndarray, trials: np.ndarray, arms: int) -> np.ndarray:
    """(rows,) with a mean of 1, from fitting rate = arm × campaign × day by turns."""
    levels = np.ones(len(trials))
    if not successes.any():
        return levels
    campaign, day = sends.campaign, sends.campaign * (sends.age.max() + 1) + sends.age
    by_arm = np.bincount(sends.arm, successes, arms)
    by_campaign = np.bincount(campaign, successes) + _CAMPAIGN_PRIOR
    by_day = np.bincount(day, successes) + _DAY_PRIOR
    for _ in range(_ROUNDS):
        rates = Counts(by_arm, np.bincount(sends.arm, trials * levels, arms)[None]).rates
        expected = trials * rates[sends.arm]
        usual = (by_campaign / (np.bincount(campaign, expected) + _CAMPAIGN_PRIOR))[campaign]
        levels = usual * (by_day / (np.bincount(day, expected * usual) + _DAY_PRIOR))[day]
        levels *= trials.sum() / (trials * levels).sum()
    return levels


def _table(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    return np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1]).reshape(shape)
