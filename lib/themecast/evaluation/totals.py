"""Purchases observed over purchases expected, by cutoff and theme, for a model and for counting."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from themecast.features.events import day_date

SUMS = 7
_SURE = 1e-6
_OBSERVED, _SPENT, _EXPECTED_SPEND = range(3)
_EXPECTED, _LOSS = slice(3, 5), slice(5, 7)
_COLUMNS = (
    ("buyers", "observed", ",.0f"),
    ("observed_over_expected", "obs./exp.", ".3f"),
    ("theme_gap", "theme gap", ".3f"),
    ("counting_observed_over_expected", "obs./exp.", ".3f"),
    ("counting_theme_gap", "theme gap", ".3f"),
    ("skill", "skill", ".4f"),
    ("spend_observed_over_expected", "obs./exp.", ".3f"),
)


def window_totals(
    spent: np.ndarray, chances: np.ndarray, counting: np.ndarray, expected_spend: np.ndarray
) -> np.ndarray:
    """(SUMS, themes) sums, which add up over customers. Each argument is (customers, themes)."""
    both = np.array([chances, counting], np.float64)
    losses = -np.log(np.where(spent > 0, both, 1 - both).clip(_SURE))
    parts = spent > 0, spent, expected_spend, *both, *losses
    return np.array([part.sum(axis=0, dtype=np.float64) for part in parts])


def records(totals: Mapping[int, np.ndarray]) -> list[dict[str, str | float | None]]:
    """The figures of each cutoff's `window_totals`, and last those of all cutoffs."""
    slices = {f"week of {day_date(day)}": [totals[day]] for day in sorted(totals)}
    slices["all"] = list(totals.values())
    return [{"slice": name} | _figures(np.stack(sums, 1)) for name, sums in slices.items() if sums]


def lines(totals: Mapping[int, np.ndarray], window_days: int) -> list[str]:
    title = f"Buyers within {window_days} days"
    out = [
        f"{title:<38}{'the model':>22}{'counting':>22}{'spend':>22}",
        " " * 27 + "".join(f"{heading:>11}" for _, heading, _ in _COLUMNS),
    ]
    for row in records(totals):
        cells = ("-" if row[name] is None else format(row[name], f) for name, _, f in _COLUMNS)
        out.append(f"{row['slice']:<27}" + "".join(f"{cell:>11}" for cell in cells))
    return out


def _figures(sums: np.ndarray) -> dict[str, float | None]:
    """From (SUMS, cutoffs, themes)."""
    observed, (own_loss, counting_loss) = sums[_OBSERVED], sums[_LOSS].sum(axis=(1, 2))
    figures: dict[str, float | None] = {"buyers": float(observed.sum())}
    for prefix, expected in zip(("", "counting_"), sums[_EXPECTED], strict=True):
        missed = np.abs(observed - expected).sum()
        figures[f"{prefix}observed_over_expected"] = _ratio(observed.sum(), expected.sum())
        figures[f"{prefix}theme_gap"] = _ratio(missed, observed.sum())
    return figures | {
        "skill": _ratio(counting_loss - own_loss, counting_loss),
        "spend_observed_over_expected": _ratio(sums[_SPENT].sum(), sums[_EXPECTED_SPEND].sum()),
    }


def _ratio(above: float, below: float) -> float | None:
    return float(above / below) if below > 0 else None
