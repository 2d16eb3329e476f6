"""The chance of any of several things, from the chance of each.

Themes are bought in the same basket or the same busy week, so treating them as independent
overstates it. A Clayton copula with one parameter for each list takes that out.
"""

import numpy as np

_LEAST, _MOST = 1e-6, 16.0


def any_of(chances: np.ndarray, dependence: float = 0.0) -> np.ndarray:
    """(rows,), from (members, rows). It is never below the largest chance or above their sum.

    Args:
        dependence: 0 for independent members. As it grows, the result nears the largest chance.
    """
    if len(chances) == 1:
        return chances[0]
    dependence = max(dependence, _LEAST)
    found = _joined(_terms(chances.astype(float), dependence).sum(axis=0), dependence)
    return found.clip(chances.max(axis=0), chances.sum(axis=0))


def fit_dependence(each: np.ndarray, together: int, periods: int) -> float:
    """The dependence at which `any_of` gives as many periods with a purchase as there were.

    Args:
        each: (members, customers): in how many of the periods they bought each member.
        together: The pairs of customer and period with a purchase of any member.
    """
    from scipy.optimize import brentq

    def excess(dependence: float) -> float:
        terms = _terms(np.arange(periods + 1) / periods, dependence)
        return float(periods * _joined(terms[each].sum(axis=0), dependence).sum() - together)

    if excess(_LEAST) <= 1e-3:
        return 0.0
    return _MOST if excess(_MOST) >= 0 else float(brentq(excess, _LEAST, _MOST, xtol=0.01))


def _terms(chances: np.ndarray, dependence: float) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.expm1(-dependence * np.log1p(-chances))


def _joined(total: np.ndarray, dependence: float) -> np.ndarray:
    return -np.expm1(-np.log1p(total) / dependence)
