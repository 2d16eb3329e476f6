"""Keeps a new plan within the rules beside the day's earlier messages, which may have gone out.

A message that is chosen again keeps its id, so it costs nothing. Of the other campaigns, only as
many stay open as there is room for, so whatever the solver picks is legal beside the old ones.
"""

import numpy as np

from themecast.allocation.rules.facts import Facts
from themecast.allocation.solver.counts import ranks_within
from themecast.allocation.solver.problem import Block


def beside_replaced(facts: Facts, block: Block, pairs: np.ndarray) -> Block:
    """The block, less the entries that the old messages close. `pairs` is each entry's pair."""
    book, old = facts.book, facts.history.where(facts.history.days == 0)
    campaigns = book.campaign_of[block.options]

    def had(messages: np.ndarray | slice) -> np.ndarray:
        return facts.pairs.marked(old.customers[messages], old.campaigns[messages])[pairs]

    known = old.where(old.campaigns >= 0)
    others = block.entries_of(known.customers)
    apart = book.excludes[known.campaigns.repeat(block.sizes[known.customers]), campaigns[others]]
    new = np.where(np.isin(book.names, [*(book.replacing or ())])[campaigns], -np.inf, block.values)
    new[others[apart]] = -np.inf
    again = had(slice(None))
    for channel, caps in zip(book.capped_channels, block.channel_caps.T, strict=True):
        route, on_it = book.routes[block.options, channel], old.channels == channel
        again &= ~route | had(on_it)
        fits = _best(block.rows, np.where(route, new, -np.inf), caps, old.customers[on_it])
        new = np.where(fits | ~route, new, -np.inf)
    by_pair = np.full(len(facts.pairs), -np.inf)
    np.maximum.at(by_pair, pairs, new)
    fits = _best(facts.pairs.rows, by_pair, block.cap, old.customers)
    return block.only(again | (fits[pairs] & (new > -np.inf)))


def _best(rows: np.ndarray, values: np.ndarray, cap: np.ndarray, sent_to: np.ndarray) -> np.ndarray:
    """Each row's highest values, as many as the cap has room for; all where none of it is used."""
    used = np.bincount(sent_to, None, len(cap))
    return (ranks_within(rows, values) < (cap - used)[rows]) | (used == 0)[rows]
