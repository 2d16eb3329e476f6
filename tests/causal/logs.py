"""Logs whose target policy has a known value, evaluated without Spark."""

import numpy as np
import pyarrow as pa

from themecast.causal.plain_log import Columns

RATES = np.array([0.1, 0.3, 0.5])


def bandit_log(seed, rows=2_000, logging=(0.5, 0.3, 0.2), target=(0.1, 0.2, 0.7), repeats=1):
    """Three arms. Each customer has `repeats` rows, and luck of their own that averages 1."""
    random = np.random.default_rng(seed)
    actions, units = random.choice(3, rows, p=logging), np.arange(rows) // repeats
    luck = random.choice([0.1, 1.9], rows)[units]
    return {
        "unit": units,
        "reward": (random.random(rows) < RATES[actions] * luck).astype(float),
        "propensity": np.array(logging)[actions],
        "target_probability": np.array(target)[actions],
        "action": np.array(["a", "b", "c"])[actions],
        **{f"target_probability_{a}": np.full(rows, p) for a, p in zip("abc", target, strict=True)},
    }


def judge(log, clip=None, batch=10**6, parts=1):
    """In `parts` of whole units, each read `batch` rows at a time."""
    table, columns = pa.table(log), Columns.of("log", list(log))
    pieces = [table.filter(table["unit"].to_numpy() % parts == part) for part in range(parts)]

    def passes(function):
        sums = [function(map(columns.log, piece.to_batches(batch))) for piece in pieces]
        return sum(sums[1:], sums[0])

    return columns.judge(passes, clip)


def three_columns(log):
    return {name: log[name] for name in ("unit", "reward", "propensity", "target_probability")}
