"""Dividing whole numbers of messages, and meeting them within a block."""

import numpy as np


def apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to `weights`, of the same shape, that add up to `total`.

    With whole weights that add up to `total` or more, none exceeds its weight.
    """
    running = np.cumsum(weights)
    edges = (running * total // running[-1]).astype(np.int64)
    edges[running == running[-1]] = total
    return np.diff(edges, prepend=0).reshape(weights.shape)


def ranks_within(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each score's place in its group, from 0 for the highest. Of equals, the first comes first."""
    order, ranks = np.lexsort([-scores, groups]), np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks


def keep_best(
    chosen: np.ndarray, options: np.ndarray, scores: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Of the chosen (entries,), the `counts[option]` of each option with the highest scores."""
    at, kept = np.flatnonzero(chosen), chosen.copy()
    at = at[(np.bincount(options[at], None, len(counts)) > counts)[options[at]]]
    kept[at] = ranks_within(options[at], scores[at]) < counts[options[at]]
    return kept
