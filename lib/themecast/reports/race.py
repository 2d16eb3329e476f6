"""The bandit lab's race: the bandits' policies against invented customers, on identical draws."""

from __future__ import annotations

from functools import cache
from itertools import product
from typing import Any

import numpy as np

from themecast import hash_random
from themecast.bandits.evidence import SendCounts, weigh
from themecast.bandits.policies import Ranking, with_floor
from themecast.config.bandits import Bandits

ARMS = (("push", "morning"), ("push", "evening"), ("email", "morning"), ("email", "evening"))
RATES = np.array([0.03, 0.05, 0.04, 0.07])
NIGHTS, CUSTOMERS = 35, 1_000
DELAYS = (0, 3, 6, 9)
"""Days, give or take one, until an email's conversion is known. A push's is known that day."""
CAPS = (1, 2, 3)
FATIGUE = 0.6
"""Each further message of a customer's day converts this much as often as the one before."""
POLICIES = {
    "Thompson, lag-corrected": Bandits(policy="thompson"),
    "Thompson, uncorrected": Bandits(policy="thompson", pending="failure"),
    "Epsilon-greedy": Bandits(policy="epsilon_greedy", floor=0),
    "UCB1": Bandits(policy="ucb1", floor=0),
    "Even split": Bandits(policy="uniform"),
}

_LAGS = max(DELAYS) + 2
_DRAWS = 100
_IS_SLOW = np.array([channel == "email" for channel, _ in ARMS])


@cache
def races() -> list[dict[str, Any]]:
    """A record per delay, cap and policy, in that order."""
    return [
        {"delay": delay, "cap": cap, "policy": name} | race(conf, delay, cap)
        for delay, cap, (name, conf) in product(DELAYS, CAPS, POLICIES.items())
    ]


@cache
def luck() -> np.ndarray:
    """(3, nights, messages of a day, customers) draws: of the arm, the conversion and its lag."""
    places = np.arange(3 * NIGHTS * max(CAPS) * CUSTOMERS)
    return hash_random.uniform("race", places).reshape(3, NIGHTS, max(CAPS), CUSTOMERS)


def race(conf: Bandits, delay: int, cap: int) -> dict[str, Any]:
    """Every customer gets `cap` messages a night, and the policy relearns between nights.

    Returns the conversions, and up to each night: those lost against always playing the best
    arm, in expectation, and the best arm's share of the messages.
    """
    # By night, place in the day, arm and lag. Column 0 holds those that never convert.
    sent = np.zeros((NIGHTS, cap, len(ARMS), 1 + _LAGS), int)
    place = np.arange(cap)[:, None]
    for night in range(NIGHTS):
        choice, conversion, jitter = luck()[:, night, :cap]
        arm = np.searchsorted(_shares(conf, sent[:night]).cumsum()[:-1], choice)
        lag = (delay - 1 + (3 * jitter).astype(int)) * (_IS_SLOW[arm] & (delay > 0))
        column = (1 + lag) * (conversion < RATES[arm] * FATIGUE**place)
        cells = np.ravel_multi_index((place, arm, column), sent.shape[1:])
        sent[night].flat = np.bincount(cells.ravel(), None, sent[night].size)
    by_arm = sent.sum(axis=3)
    lost = (by_arm @ (RATES.max() - RATES)) @ FATIGUE ** np.arange(cap)
    best_share = by_arm[..., RATES.argmax()].sum(axis=1).cumsum() / by_arm.sum(axis=(1, 2)).cumsum()
    return {
        "conversions": int(sent[..., 1:].sum()),
        "lost": lost.cumsum().round(1).tolist(),
        "best_share": best_share.round(3).tolist(),
    }


def _shares(conf: Bandits, sent: np.ndarray) -> np.ndarray:
    """(arms,) tonight's chances, from what is known of the earlier nights."""
    ages = np.arange(len(sent))[::-1]
    known = sent * (np.arange(-1, _LAGS) <= ages[:, None, None, None])
    known[..., 0] += (sent - known).sum(axis=3)
    policy = Ranking.uniform(len(ARMS))
    if conf.policy != "uniform" and known[..., 1:].any():
        night, place, arm, column = np.nonzero(known)
        sends = SendCounts(ages[night], place, arm, column - 1, known[known > 0])
        key = hash_random.bits("race", len(sent))
        counts = weigh(sends, ARMS, conf, _LAGS, key, _DRAWS).counts
        if conf.policy == "thompson":
            policy = Ranking.thompson(counts, np.random.default_rng(key), _DRAWS)
        elif conf.policy == "ucb1":
            policy = Ranking.ucb1(counts)
        else:
            policy = Ranking.epsilon_greedy(counts, conf.epsilon)
    everything = np.ones((1, len(ARMS)), bool)
    return with_floor(policy.probabilities(everything, everything), everything, conf.floor)[0]
