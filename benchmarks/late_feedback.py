"""Five arms, of which the best may report late. The settings were fixed before any comparison."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from themecast import hash_random
from themecast.bandits.learning import LOG, learn_from
from themecast.bandits.policies import draw, with_floor
from themecast.config.settings import load_settings

RATES = np.array([0.03, 0.04, 0.04, 0.05, 0.07])
NIGHTS, SENDS = 90, 2_000
SLOW = np.array([0, 0, 0, 1, 2, 3, 4, 3, 2, 1]) / 16
"""The best arm's outcomes by lag, 3 to 9 days, where it is delayed. All others come that day."""
_FIRST = date(2025, 1, 1)


def play(seed: int, delayed: bool, nights: int = NIGHTS, **bandits: object) -> tuple[float, float]:
    """The best arm's share of all sends, and the conversions lost against always playing it."""
    channels = [f"channel {arm}" for arm in range(len(RATES))]
    conf = load_settings(
        {
            "workspace": "unused",
            "channels": channels,
            "send_windows": {"day": "08:00-21:00"},
            "allocation": {"seed": seed},
            "bandits": {"policy": "thompson", "floor": 0.05, "slate": {"placements": []}} | bandits,
        }
    )
    width, everything = len(SLOW), np.ones((SENDS, len(RATES)), bool)
    sent, won = np.zeros((nights, len(RATES)), int), np.zeros((nights, len(RATES), width), int)
    for night in range(nights):
        log = _log(sent[:night], won[:night], channels, conf.bandits.memory_days)
        bandit = learn_from(log, conf, _FIRST + timedelta(night)).bandits["timing"]
        keys = hash_random.bits(seed, night, np.arange(SENDS))
        arms, _ = draw(
            with_floor(bandit.probabilities({}, everything), everything, conf.bandits.floor), keys
        )
        converts = hash_random.uniform("converts", keys) < RATES[arms]
        lags = np.searchsorted(SLOW.cumsum(), hash_random.uniform("lag", keys))
        lags *= delayed & (arms == RATES.argmax())
        sent[night] = np.bincount(arms, None, len(RATES))
        np.add.at(won[night], (arms[converts], lags[converts]), 1)
    totals = sent.sum(axis=0)
    return totals[RATES.argmax()] / totals.sum(), totals @ (RATES.max() - RATES)


def compare(seeds: int) -> dict[str, dict[str, float]]:
    """Means over the seeds, and the lowest share in any."""
    runs = {
        "naive_undelayed": (False, {"pending": "failure"}),
        "naive": (True, {"pending": "failure"}),
        "ours": (True, {}),
        "epsilon_greedy": (True, {"policy": "epsilon_greedy", "floor": 0}),
        "ucb1": (True, {"policy": "ucb1", "floor": 0}),
    }
    figures = {}
    for name, (delayed, bandits) in runs.items():
        shares, regrets = np.array([play(seed, delayed, **bandits) for seed in range(seeds)]).T
        figures[name] = {
            "share": round(shares.mean(), 3),
            "lowest_share": round(shares.min(), 3),
            "regret": round(regrets.mean()),
        }
    return figures


def _log(sent: np.ndarray, won: np.ndarray, channels: list[str], memory: int) -> pa.Table:
    """What is known after these nights: `won` is (nights, arms, lags), come or still to come."""
    ages = len(sent) - np.arange(len(sent))[:, None, None]
    known = won * (np.arange(won.shape[2]) < ages)
    counts = np.dstack([sent - known.sum(axis=2), known]) * (ages <= memory)
    night, arm, column = np.nonzero(counts)
    columns = {
        "sent_on": np.datetime64(_FIRST) + night,
        "campaign": pa.repeat("offer", len(arm)),
        "channel": pa.array(channels).take(arm),
        "send_window": pa.repeat("day", len(arm)),
        "lag": pa.array(column - 1, mask=column == 0),
        "sends": counts[night, arm, column],
    }
    return pa.table({f.name: columns.get(f.name, pa.nulls(len(arm))) for f in LOG}).cast(LOG)
