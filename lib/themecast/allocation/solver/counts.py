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


def keep_best(chosen: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Of the chosen (customers, options), the `counts[option]` with the highest scores."""
    kept = chosen.copy("F")
    for option in np.flatnonzero(chosen.sum(axis=0) > counts):
        rows = np.flatnonzero(chosen[:, option])
        ranked = rows[np.argsort(-scores[rows, option], kind="stable")]
        kept[ranked[counts[option] :], option] = False
    return kept
