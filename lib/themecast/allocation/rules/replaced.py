"""Keeps a new plan within the rules beside the day's earlier messages, which may have gone out.

A message that is chosen again keeps its id, so it costs nothing. Of the other campaigns, only as
many stay open as there is room for, so whatever the solver picks is legal beside the old ones.
"""

import numpy as np

from themecast.allocation.rules.facts import Facts


def beside_replaced(
    facts: Facts, values: np.ndarray, cap: np.ndarray, channel_caps: np.ndarray
) -> np.ndarray:
    """The (customers, options) values, with -inf for the options that the old messages close."""
    book, old = facts.book, facts.history.where(facts.history.days == 0)

    def had(messages: np.ndarray) -> np.ndarray:
        known, marked = (
            old.where(messages & (old.campaigns >= 0)),
            np.zeros(facts.scores.shape, bool),
        )
        marked[known.customers, known.campaigns] = True
        return marked

    every = np.ones(len(old.days), bool)
    again = had(every)[:, book.campaign_of]
    apart = book.clashes | (book.spacing >= 0) | np.eye(len(book.campaigns), dtype=bool)
    barred = had(every) @ apart | np.isin(book.names, [*(book.replacing or ())])
    new = np.where(barred[:, book.campaign_of], -np.inf, values)
    for column, channel in enumerate(book.capped_channels):
        route, on_it = book.routes[:, channel], old.channels == channel
        again &= ~route | had(on_it)[:, book.campaign_of]
        used = np.bincount(old.customers[on_it], None, len(facts))
        fits = _best(np.where(route, new, -np.inf), channel_caps[:, column], used)
        new = np.where(fits | ~route, new, -np.inf)
    by_campaign = np.column_stack([new[:, options].max(axis=1) for options in book.members])
    fits = _best(by_campaign, cap, np.bincount(old.customers, None, len(facts)))
    new = np.where(fits[:, book.campaign_of], new, -np.inf)
    return np.where(again, values, new).astype(values.dtype)


def _best(values: np.ndarray, cap: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Each row's highest values, as many as the cap has room for; all where none of it is used."""
    ranks = np.argsort(np.argsort(-values, axis=1, kind="stable"), axis=1)
    return (ranks < (cap - used)[:, None]) | (used == 0)[:, None]
