"""Compares customers who could be messaged with those who were held out at random."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

import numpy as np

from themecast.causal.intervals import Estimate, Moments

_CUSTOMERS_PER_COVARIATE = 20


@dataclass(frozen=True)
class Lift:
    """Totals over the customers who could be messaged, whether or not they were."""

    conversions: Estimate
    value: Estimate
    variance_reduction: float
    """The share of the conversions' variance that the covariates removed."""


def lift(open_to: Moments, held_out: Moments) -> Lift:
    """The difference between the two groups, adjusted by regression on the covariates.

    A unit is a customer. The terms are conversions, their value, and then any covariates from
    before the first message.
    """
    conversions, value = (difference(open_to, held_out, term, outcomes=2) for term in (0, 1))
    plain = difference(open_to.take([0]), held_out.take([0])).variance
    reduction = max(1 - conversions.variance / plain, 0.0) if plain > 0 else 0.0
    return Lift(conversions, value, reduction)


def difference(open_to: Moments, held_out: Moments, term: int = 0, outcomes: int = 1) -> Estimate:
    """For one of the first `outcomes` terms, adjusted by regression on those that follow them."""
    both, terms = open_to + held_out, [term, *range(outcomes, len(open_to.sums))]
    if both.count < _CUSTOMERS_PER_COVARIATE * len(terms):
        terms = terms[: max(both.count // _CUSTOMERS_PER_COVARIATE, 1)]
    groups, both = [group.take(terms) for group in (open_to, held_out)], both.take(terms)
    within = groups[0].scatter + groups[1].scatter
    # Scaled by the raw squares, a constant covariate's rounding errors fall below the cut.
    scales = np.sqrt(both.products.diagonal()[1:].clip(1e-12))
    inverse = np.linalg.pinv(within[1:, 1:] / np.outer(scales, scales), 1e-9, hermitian=True)
    inverse *= (within.diagonal()[1:] > 1e-9 * scales**2) / np.outer(scales, scales)
    slopes = inverse @ within[1:, 0]
    contrast, centre = np.append(1, -slopes), both.sums / both.count

    # The fit uses up some of the residuals' freedom, and has an error of its own.
    unused = max(both.count - 2, 1) / max(both.count - 1 - len(terms), 1)
    residual = unused * (contrast @ within @ contrast) / max(both.count - 2, 1)
    gap = (groups[0].sums / groups[0].count - groups[1].sums / groups[1].count)[1:]
    fit = Estimate(0, float(max(residual * gap @ inverse @ gap, 0)), inf)

    def mean(group: Moments) -> Estimate:
        """The holdout may lack the large values, so it borrows their size from everyone."""
        adjusted = float(contrast @ group.sums / group.count + slopes @ centre[1:])
        spread = unused * float(contrast @ group.scatter @ contrast) / max(group.count - 1, 1)
        size = max(group.dispersion(spread), both.dispersion(residual), key=abs) / group.count
        estimate = Estimate(adjusted, max(spread, 0) / group.count, group.count - 1)
        return estimate.with_events(size, size * adjusted)

    return (mean(groups[0]) - mean(groups[1]) + fit).times(open_to.count)
