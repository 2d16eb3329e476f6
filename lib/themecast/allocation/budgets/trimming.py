"""Makes a plan keep its priced budgets exactly, by dropping its worst buys."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from themecast.allocation.budgets.pricing import Budgets
from themecast.allocation.solver.problem import Block, Population

_STEPS = 200
"""A block offers the driver this many single cuts of a campaign, and as many growing ones."""

Choose = Callable[[Block], tuple[np.ndarray, np.ndarray]]
"""Gives a block's (customers, options) messages, and those of them that may be dropped."""


@dataclass(frozen=True)
class Trim:
    """Arrays are (blocks, campaigns), and money is in millionths."""

    cuts: np.ndarray
    """The messages to drop."""
    spare: np.ndarray
    """The money that is left, shared among the blocks by their messages."""
    overspend: np.ndarray
    """(campaigns,): what could not be cut without breaking a minimum or a random draw."""
    dropped: np.ndarray
    """(options,) messages."""

    def drops(self, block: Block, budgets: Budgets, droppable: np.ndarray) -> np.ndarray:
        """(customers, options) Boolean."""
        drops, cuts = np.zeros_like(droppable), self.cuts[block.number]
        planned = budgets.planned(block) if cuts.any() else ()
        for campaign in np.flatnonzero(cuts).tolist():
            rows, options, *_ = _worst_first(budgets, planned, droppable, campaign)
            drops[rows[: cuts[campaign]], options[: cuts[campaign]]] = True
        return drops


def trim(population: Population, budgets: Budgets, choose: Choose) -> Trim:
    book = budgets.book
    campaigns, members = np.flatnonzero(book.priced).tolist(), book.members[:, book.priced_options]
    width = len(book.campaign_of)

    def measure(block: Block) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        (chosen, droppable), planned = choose(block), budgets.planned(block)
        chosen = chosen[:, book.priced_options]
        steps = [
            _steps(block.number, width, *_worst_first(budgets, planned, droppable, at)[1:])
            for at in campaigns
        ]
        return members @ chosen.sum(axis=0), members @ (chosen * planned[2]).sum(axis=0), steps

    counts, charges, steps = zip(*population.map(measure), strict=True)
    sent, left = np.array(counts), (book.day_budgets - np.sum(charges, axis=0)) * book.priced
    cuts, dropped = np.zeros_like(sent), np.zeros(width, int)
    for at, of_blocks in zip(campaigns, zip(*steps, strict=True), strict=True):
        if left[at] < 0:
            its = np.concatenate(of_blocks)
            its = its[np.argsort(its[:, 0], kind="stable")]
            its = its[: np.searchsorted(its[:, 1].cumsum(), -left[at]) + 1]
            messages = its[:, 3:].astype(int)
            if sent[:, at].sum() - messages.sum() >= book.rules.least[at]:
                np.add.at(cuts[:, at], its[:, 2].astype(int), messages.sum(axis=1))
                left[at] += its[:, 1].sum()
                dropped += messages.sum(axis=0)
    kept = sent - cuts
    spare = np.floor(np.maximum(left, 0) * (kept / np.maximum(kept.sum(axis=0), 1)))
    return Trim(cuts, spare, np.maximum(-left, 0), dropped)


def _worst_first(
    budgets: Budgets, planned: tuple[np.ndarray, ...], droppable: np.ndarray, campaign: int
) -> tuple[np.ndarray, ...]:
    """The rows, options, returns and charges of a campaign's messages that cost something.

    Of a mandatory campaign's the dearest come first, so that the most customers are told.
    """
    book, (values, _, charges) = budgets.book, planned
    its = book.campaign_of[book.priced_options] == campaign
    at = np.nonzero(droppable[:, book.priced_options] & its & (charges > 0))
    returns = values[at] if book.mandatory[campaign] else values[at] / charges[at]
    order = np.argsort(returns, kind="stable")
    return at[0][order], book.priced_options[at[1][order]], returns[order], charges[at][order]


def _steps(
    block: int, width: int, options: np.ndarray, returns: np.ndarray, charges: np.ndarray
) -> np.ndarray:
    """A row for each run of messages: its best return, its charge, the block, its (options,)."""
    if not len(options):
        return np.zeros((0, 3 + width))
    growing = np.geomspace(1, len(options), _STEPS).round().astype(int)
    ends = np.union1d(np.arange(min(_STEPS, len(options))) + 1, growing)
    runs = np.searchsorted(ends, np.arange(len(options)), side="right")
    counts = np.bincount(runs * width + options, None, len(ends) * width).reshape(-1, width)
    blocks = np.full(len(ends), block)
    return np.column_stack([returns[ends - 1], np.bincount(runs, charges), blocks, counts])
