"""The chance of any of several things, from the chance of each."""

import numpy as np


def any_of(chances: np.ndarray, dependence: float = 0.0) -> np.ndarray:
    """(rows,), from (members, rows). It lies between the largest chance and their sum."""
    with np.errstate(divide="ignore"):
        rates = -np.log1p(-chances.astype(float))
    power = 1 + dependence
    found = -np.expm1(-((rates**power).sum(axis=0) ** (1 / power)))
    return found.clip(chances.max(axis=0), chances.sum(axis=0))
