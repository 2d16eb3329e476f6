"""What a merchant's campaign added to its sales, and took from the theme's other merchants."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from themecast.causal.holdouts import difference
from themecast.causal.intervals import Estimate, Moments

SALES = ("own", "others")
"""A customer's first terms: their spend at the campaign's merchants, and at the theme's others."""
_LEAST_SHARE = 0.1


class MerchantMarket(NamedTuple):
    """The themes in which a campaign's merchants sell."""

    themes: frozenset[str] = frozenset()
    main: frozenset[str] = frozenset()
    """Those with a tenth of a merchant's purchases, or its largest. Its rivals sell there."""

    @classmethod
    def of(cls, purchases: Iterable[Mapping[str, int]]) -> MerchantMarket:
        """From each merchant's purchases by theme."""
        themes, main = set[str](), set[str]()
        for own in filter(None, purchases):
            least = min(_LEAST_SHARE * sum(own.values()), max(own.values()))
            themes |= own.keys()
            main |= {theme for theme, count in own.items() if count >= least}
        return cls(frozenset(themes), frozenset(main))


@dataclass(frozen=True)
class Sales:
    """Totals over the customers outside the holdout."""

    total: float
    incremental: Estimate
    others: Estimate | None = None
    """The change in what they spent at the theme's other merchants; None if nobody spent there."""
    share: float | None = None
    """The merchants' part of what they spent in the theme."""
    shift: Estimate | None = None
    """`share`, less what it would have been without the messages."""


def measure_sales(open_to: Moments, held_out: Moments) -> Sales:
    """From the moments of `SALES` and covariates."""
    own, others = (difference(open_to, held_out, term, len(SALES)) for term in range(2))
    total, market = float(open_to.sums[0]), float(open_to.sums[:2].sum())
    if not (open_to + held_out).products[1, 1]:
        return Sales(total, own)
    without = market - own.value - others.value
    if min(market, without) <= 0:
        return Sales(total, own, others)
    # The shift is exactly the change in (own - share × market), over the market without messages.
    share = total / market
    weights = (1 - share, -share)
    exact = difference(_mixed(open_to, weights), _mixed(held_out, weights))
    # That term has a mean near 0, so the allowance for rare large sales comes from its parts.
    parts = own.times(weights[0]) + others.times(weights[1])
    shift = replace(parts, variance=exact.variance)
    return Sales(total, own, others, share, shift.times(1 / without))


def _mixed(moments: Moments, weights: Sequence[float]) -> Moments:
    """With one weighted sum in place of the first terms."""
    matrix = np.eye(len(moments.sums))[len(weights) - 1 :]
    matrix[0, : len(weights)] = weights
    return Moments(moments.count, matrix @ moments.sums, matrix @ moments.products @ matrix.T)
