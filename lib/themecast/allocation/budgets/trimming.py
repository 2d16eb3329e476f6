"""Makes a plan keep its priced budgets exactly, by dropping its worst buys."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from themecast.allocation.budgets.arms import PlannedArms
from themecast.allocation.budgets.pricing import Budgets
from themecast.allocation.rules.pairs import groups_of
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.solver.problem import Block, Population

_STEPS = 200
"""A block offers the driver this many single cuts of a campaign, and as many growing ones."""

Choose = Callable[[Block], tuple[np.ndarray, np.ndarray]]
"""Gives a block's (entries,) messages, and those of them that may be dropped."""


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
        """(entries,) Boolean."""
        drops, cuts = np.zeros_like(droppable), self.cuts[block.number]
        if cuts.any():
            for campaign, entries, *_ in _worst_first(
                budgets.book, budgets.planned(block), droppable
            ):
                drops[entries[: cuts[campaign]]] = True
        return drops


def trim(population: Population, budgets: Budgets, choose: Choose) -> Trim:
    book, count = budgets.book, len(budgets.book.campaigns)

    def measure(block: Block) -> tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]:
        (chosen, droppable), planned, steps = choose(block), budgets.planned(block), {}
        for at, entries, returns, charges in _worst_first(book, planned, droppable):
            options, width = (
                block.options[entries] - book.first_options[at],
                len(book.options_of(at)),
            )
            steps[at] = _steps(block.number, width, options, returns, charges)
        sent = np.flatnonzero(chosen[planned.entries])
        campaigns, charges = planned.campaigns[sent], planned.charges[sent]
        return np.bincount(campaigns, None, count), np.bincount(campaigns, charges, count), steps

    counts, charges, steps = zip(*population.map(measure), strict=True)
    sent, left = np.array(counts), (book.day_budgets - np.sum(charges, axis=0)) * book.priced
    cuts, dropped = np.zeros_like(sent), np.zeros(len(book.campaign_of), int)
    for at in np.flatnonzero(left < 0).tolist():
        if not (of_blocks := [found[at] for found in steps if at in found]):
            continue
        its = np.concatenate(of_blocks)
        its = its[np.argsort(its[:, 0], kind="stable")]
        its = its[: np.searchsorted(its[:, 1].cumsum(), -left[at]) + 1]
        messages = its[:, 3:].astype(int)
        if sent[:, at].sum() - messages.sum() >= book.rules.least[at]:
            np.add.at(cuts[:, at], its[:, 2].astype(int), messages.sum(axis=1))
            left[at] += its[:, 1].sum()
            dropped[book.options_of(at)] += messages.sum(axis=0)
    kept = sent - cuts
    spare = np.floor(np.maximum(left, 0) * (kept / np.maximum(kept.sum(axis=0), 1)))
    return Trim(cuts, spare, np.maximum(-left, 0), dropped)


def _worst_first(
    book: Rulebook, planned: PlannedArms, droppable: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """Yields each campaign with the entries, returns and charges of its messages that cost money.

    Of a mandatory campaign's the dearest come first, so that the most customers are told.
    """
    costly = np.flatnonzero(droppable[planned.entries] & (planned.charges > 0))
    for campaign, its in groups_of(planned.campaigns[costly]):
        at = costly[its]
        returns = planned.values[at] / (1 if book.mandatory[campaign] else planned.charges[at])
        order = np.argsort(returns, kind="stable")
        yield campaign, planned.entries[at[order]], returns[order], planned.charges[at[order]]


def _steps(
    block: int, width: int, options: np.ndarray, returns: np.ndarray, charges: np.ndarray
) -> np.ndarray:
    """A row for each run of messages: its best return, charge, block, and counts by option."""
    growing = np.geomspace(1, len(options), _STEPS).round().astype(int)
    ends = np.union1d(np.arange(min(_STEPS, len(options))) + 1, growing)
    runs = np.searchsorted(ends, np.arange(len(options)), side="right")
    counts = np.bincount(runs * width + options, None, len(ends) * width).reshape(-1, width)
    blocks = np.full(len(ends), block)
    return np.column_stack([returns[ends - 1], np.bincount(runs, charges), blocks, counts])
