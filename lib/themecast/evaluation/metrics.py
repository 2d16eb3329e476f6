"""Each metric as a ratio of sums over cases, where a case is one customer at one cutoff."""

import numpy as np

TOP_K = (1, 3, 5)
BINS = 20
SMALLEST_PROBABILITY = 1e-9

RANKING = (*(f"top{k}" for k in TOP_K), "mrr", "ndcg", "log_loss")
METRICS = (*RANKING, "calibration", "window_brier", "window_calibration")
HIGHER_IS_BETTER = frozenset(RANKING) - {"log_loss"}

# The columns of a sum: weight, RANKING, BINS gaps; then pairs, squared error, BINS gaps.
_WEIGHT = 0
_GAPS = slice(1 + len(RANKING), 1 + len(RANKING) + BINS)
_PAIRS, _SQUARES = _GAPS.stop, _GAPS.stop + 1
_WINDOW_GAPS = slice(_SQUARES + 1, _SQUARES + 1 + BINS)
WIDTH = _WINDOW_GAPS.stop


def case_sums(
    next_theme: np.ndarray,
    in_window: np.ndarray,
    targets: np.ndarray,
    bought: np.ndarray,
    counted: np.ndarray,
) -> np.ndarray:
    """What each case adds to the metrics, (cases, WIDTH). All arguments are (cases, themes).

    Args:
        next_theme, in_window: A model's two probabilities. One that is not finite makes
            every metric NaN.
        targets: Each theme's share of the next active day's purchases; all 0 without any.
        bought: Whether the customer spent in the theme within the window.
        counted: The pairs of case and theme to judge. Ranks are always among all themes.
    """
    sums = np.zeros((len(targets), WIDTH))
    broken = ~(np.isfinite(next_theme) & np.isfinite(in_window)).all(axis=1)
    next_theme, in_window = np.nan_to_num(next_theme), np.nan_to_num(in_window)
    _add_ranking(sums, next_theme, targets * counted)
    case, theme = np.nonzero(counted)
    chance = in_window[case, theme].astype(np.float64)
    gap = chance - bought[case, theme]
    sums[:, _PAIRS] = counted.sum(axis=1)
    sums[:, _SQUARES] = np.bincount(case, gap**2, len(sums))
    by_bin = np.bincount(case * BINS + _bin(chance), gap, len(sums) * BINS)
    sums[:, _WINDOW_GAPS] = by_bin.reshape(-1, BINS)
    sums[broken, _WEIGHT + 1 : _PAIRS] = sums[broken, _SQUARES:] = np.nan
    return sums


def _add_ranking(sums: np.ndarray, probabilities: np.ndarray, targets: np.ndarray) -> None:
    cases = len(sums)
    case, theme = np.nonzero(targets)
    weight, given = targets[case, theme], probabilities[case, theme].astype(np.float64)
    # Tied themes all take the worst of their ranks, so that a flat model earns nothing.
    rank = (probabilities[case] >= given[:, None]).sum(axis=1)
    best_rank = np.empty(len(case))
    best_rank[np.lexsort((-weight, case))] = 1 + np.arange(len(case)) - np.searchsorted(case, case)
    total = np.bincount(case, weight, cases)
    ideal = np.bincount(case, weight / np.log2(1 + best_rank), cases)
    values = [
        *(rank <= k for k in TOP_K),
        1 / rank,
        total[case] / ideal[case] / np.log2(1 + rank),
        -np.log(np.maximum(given, SMALLEST_PROBABILITY)),
    ]
    sums[:, _WEIGHT] = total
    for column, value in enumerate(values, _WEIGHT + 1):
        sums[:, column] = np.bincount(case, weight * value, cases)
    every, top = np.arange(cases), probabilities.argmax(axis=1)
    confidence = probabilities[every, top].astype(np.float64)
    sums[every, _GAPS.start + _bin(confidence)] = total * confidence - targets[every, top]


def _bin(probability: np.ndarray) -> np.ndarray:
    return np.minimum(np.clip(probability, 0, 1) * BINS, BINS - 1).astype(np.int64)


def weight_of(sums: np.ndarray) -> np.ndarray:
    """How many cases with a target some (..., WIDTH) sums hold."""
    return sums[..., _WEIGHT]


def metric_of(sums: np.ndarray, metric: str) -> np.ndarray:
    """One of METRICS from (..., WIDTH) sums; NaN where they hold nothing to judge.

    Calibration is the expected error over BINS equal bins: of the top theme's probability for
    `calibration`, and of every customer and theme for `window_calibration`.
    """
    if metric == "window_brier":
        total = sums[..., _SQUARES]
    elif metric == "window_calibration":
        total = np.abs(sums[..., _WINDOW_GAPS]).sum(axis=-1)
    elif metric == "calibration":
        total = np.abs(sums[..., _GAPS]).sum(axis=-1)
    else:
        total = sums[..., _WEIGHT + 1 + RANKING.index(metric)]
    with np.errstate(invalid="ignore"):
        return total / sums[..., _PAIRS if metric.startswith("window") else _WEIGHT]
