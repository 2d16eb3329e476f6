"""Logs of sends, and the settings to learn from them under."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from themecast.bandits.learning import LOG, learn_from
from themecast.config.settings import load_settings

TODAY = date(2025, 3, 10)


def settings(channels="ab", **bandits):
    """One send window, so that an arm is a channel."""
    return load_settings(
        {
            "workspace": "unused",
            "channels": list(channels),
            "send_windows": {"day": "08:00-21:00"},
            "bandits": {"policy": "thompson", "slate": {"policy": "neural_thompson"}} | bandits,
        }
    )


def cohort(channel, days_ago, sends, by_lag, campaign="offer"):
    """One day's sends, with those of their outcomes that are known by today."""
    known = {lag: count for lag, count in by_lag.items() if lag < days_ago and count}
    same = {"campaign": campaign, "channel": channel, "send_window": "day"}
    return [
        same | {"sent_on": TODAY - timedelta(days_ago), "lag": lag, "sends": count}
        for lag, count in (known | {None: sends - sum(known.values())}).items()
    ]


def daily(channel, days, sends, by_lag, campaign="offer"):
    return [row for days_ago in days for row in cohort(channel, days_ago, sends, by_lag, campaign)]


def learned(rows, conf=None):
    return learn_from(pa.Table.from_pylist(rows, LOG), conf or settings(), TODAY)


def shares(rows, conf=None):
    return learned(rows, conf).fitted["timing"].shares


def everything(decisions, arms):
    return np.ones((decisions, arms), bool)
