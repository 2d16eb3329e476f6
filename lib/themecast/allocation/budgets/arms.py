"""The arms of a block's entries under a priced budget, and the best one at a price."""

from dataclasses import dataclass

import numpy as np

from themecast import hash_random
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.solver.problem import Block

SPREAD = 0.02
"""Values are spread by this share, so that a price can split customers who are alike."""


@dataclass(frozen=True)
class PlannedArms:
    """(entries under a priced budget,) each. Money is in millionths."""

    entries: np.ndarray
    """Their places in the block."""
    campaigns: np.ndarray
    spread: np.ndarray
    """Between -0.5 and 0.5."""
    values: np.ndarray
    """-inf where the arm is closed."""
    spends: np.ndarray
    charges: np.ndarray
    """The spend and a reserve, from which dearer arms are explored."""


@dataclass(frozen=True)
class PricedArms(PlannedArms):
    """With every arm: `values`, `spends` and `charges` are (offers × channels, entries)."""

    @classmethod
    def of(cls, block: Block, book: Rulebook) -> "PricedArms":
        entries = np.flatnonzero(book.priced[book.campaign_of].take(block.options))
        options, (values, spends) = block.options[entries], np.asarray(block.arms)
        campaigns = book.campaign_of[options]
        mandatory, money = book.mandatory[campaigns], book.day_budgets[campaigns]
        is_open = (
            block.open[entries] & (spends <= money) & (values > np.where(mandatory, -np.inf, 0))
        )
        values = np.where(is_open, np.where(mandatory, -spends, values), -np.inf)
        dearest = (spends * is_open).max(axis=0)
        reserve = np.clip(dearest - spends, 0, np.floor(spends * book.conf.exploration / 2))
        spread = hash_random.uniform("budget", block.keys[block.rows[entries]], options) - 0.5
        return cls(entries, campaigns, spread, values, spends, spends + reserve * ~mandatory)

    def best(self, prices: np.ndarray, spread: float) -> PlannedArms:
        """At these (campaigns,) prices. Of arms that gain the same, it takes the cheaper."""
        gains = self.values * (1 + spread * self.spread)
        gains -= np.maximum(prices[self.campaigns], 1e-15) * self.charges
        at = gains.argmax(axis=0), np.arange(len(self.entries))
        is_open = np.isfinite(self.values[at])
        money = self.spends[at] * is_open, self.charges[at] * is_open
        return PlannedArms(self.entries, self.campaigns, self.spread, self.values[at], *money)
