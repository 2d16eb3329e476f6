"""The rows of `arms` and `lag_curves`, and the lines that sum them up."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from themecast.bandits.evidence import DRAWS
from themecast.bandits.learning import Learned

_PARTS = {"timing": ("channel", "send_window"), "slate": ("placement", "position")}
ARM_NAMES = {"timing": "{channel}, {send_window}", "slate": "{placement}, position {position}"}
_ENDS = (0.025, 0.975)
_SURE, _REACH = 0.95, 2.0


def arm_rows(
    learned: Learned,
    floor: float,
    by_model: Mapping[str, tuple[np.ndarray, np.ndarray]] | None = None,
) -> list[dict[str, Any]]:
    """Rows of `arms`.

    Args:
        by_model: Where the response model chooses: (draws, arms) effects, and (arms,) shares.
    """
    rows = []
    for name, fitted in learned.fitted.items():
        counts, arms, shares = fitted.counts, fitted.bandit.arms, fitted.shares
        draws, rates = (
            np.random.default_rng(0).beta(*counts.beta(), (DRAWS, len(arms))),
            counts.rates,
        )
        low, high = np.quantile(draws, _ENDS, axis=0)
        is_best = _is_surely_best(draws)
        if by_model and name in by_model:
            draws, shares = by_model[name]
            rates = np.median(draws, axis=0)
            low, high = rates + np.outer([-_REACH, _REACH], draws.std(axis=0))
            is_best &= _is_surely_best(draws)  # the model's word alone may rest on clicks
        figures = {
            "sends": fitted.sends.astype(int),
            "trials": counts.trials.mean(axis=0),
            "successes": counts.successes,
            "rate": rates,
            "low": low,
            "high": high,
            "share": (1 - floor) * shares + floor / len(arms),
            "favoured": is_best & (low > 0) & (counts.successes > 0) & (len(arms) > 1),
        }
        rows += [
            {"bandit": name, **dict(zip(_PARTS[name], arm, strict=True))}
            | {column: values[at].item() for column, values in figures.items()}
            for at, arm in enumerate(arms)
        ]
    return rows


def _is_surely_best(draws: np.ndarray) -> np.ndarray:
    return np.bincount(draws.argmax(axis=1), None, draws.shape[1]) >= _SURE * len(draws)


def lag_rows(learned: Learned) -> list[dict[str, Any]]:
    return [
        {"channel": channel, "lag": lag, "share": draws.mean()}
        | dict(zip(("low", "high"), np.quantile(draws, _ENDS), strict=True))
        for channel, curves in learned.curves.items()
        for lag, draws in enumerate(curves.T)
    ]


def favoured_lines(arms: Sequence[Mapping[str, Any]]) -> list[str]:
    leaders = [
        f"{ARM_NAMES[row['bandit']].format_map(row)} ({row['share']:.0%} of messages)"
        for row in arms
        if row["favoured"]
    ]
    if leaders:
        return [f"Favoured now: {'; '.join(leaders)}."]
    is_tried = any(row["successes"] for row in arms)
    return ["No channel, time or slot is clearly the best yet."] if is_tried else []
