"""Customers' visits to merchants, and the features that the merchant model reads of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from themecast.features.events import days_of
from themecast.features.ragged import Ragged, pack, run_starts

_HALF_LIVES = (4, 16, 90)
_PRIOR_DAYS = 14
_LAST_MONTH = (24, 31)
"""The ages of visits that a monthly bill would repeat within a week."""


@dataclass(frozen=True)
class Visits:
    """A row per customer, merchant and day, in that order."""

    customers: int
    customer: np.ndarray
    merchant: np.ndarray
    theme: np.ndarray
    day: np.ndarray

    @classmethod
    def of(cls, events: Ragged) -> Visits:
        """From each customer's `EVENT` records, oldest first."""
        merchant, day = events.values["merchant"], days_of(events.values)
        pairs = pack(events.rows, merchant.view(np.uint32), 32)
        order = np.argsort(pairs, kind="stable")
        is_new = np.ones(len(order), bool)
        is_new[1:] = (np.diff(pairs[order]) != 0) | (np.diff(day[order]) != 0)
        kept = order[is_new]
        theme = events.values["theme"][kept]
        return cls(len(events), events.rows[kept], merchant[kept], theme, day[kept])

    def between(self, first: int, stop: int) -> Visits:
        keep = (self.day >= first) & (self.day < stop)
        columns = (self.customer, self.merchant, self.theme, self.day)
        return Visits(self.customers, *(column[keep] for column in columns))

    @cached_property
    def pairs(self) -> np.ndarray:
        """Each row's customer and merchant, as one ascending key."""
        return pack(self.customer, self.merchant.view(np.uint32), 32)

    @cached_property
    def firsts(self) -> np.ndarray:
        """The first row of each pair of customer and merchant."""
        return run_starts(self.pairs)


class VisitFeatures:
    """What the visits say on the morning of one day."""

    def __init__(self, visits: Visits, day: int) -> None:
        self.visits, self._age = visits, (day - visits.day).clip(1)
        self._weights = np.array([0.5 ** (self._age / days) for days in _HALF_LIVES])
        count, customer = visits.customers, visits.customer
        oldest, latest = np.zeros(count, int), np.full(count, 365)
        np.maximum.at(oldest, customer, self._age)
        np.minimum.at(latest, customer, self._age)
        lives = np.array(_HALF_LIVES)[:, None]
        self._exposure = (1 - 0.5 ** ((oldest + _PRIOR_DAYS) / lives)) * lives / np.log(2)
        is_first = np.zeros(len(customer))
        is_first[visits.firsts] = 1
        # The last row counts merchants, and not visits: it shows who tries many.
        weights = [*self._weights, self._weights[-1] * is_first]
        self._exposure = np.vstack([self._exposure, self._exposure[-1]])
        totals = np.array([np.bincount(customer, w, count) for w in weights])
        self._of_customer = np.vstack(
            [np.log((totals + 0.3) / self._exposure), np.log(latest), np.log1p(oldest) / 2]
        )
        self._themes, which = np.unique(pack(customer, visits.theme), return_inverse=True)
        self._theme_totals = np.array(
            [np.bincount(which, w, len(self._themes) + 1) for w in weights]
        )

    def of_themes(self, customers: np.ndarray, themes: np.ndarray) -> np.ndarray:
        """(features, rows): each customer's activity in a theme, and in all."""
        at = positions(self._themes, pack(customers, themes))  # -1 picks a column of zeros
        rates = np.log((self._theme_totals[1:, at] + 0.3) / self._exposure[1:, customers])
        return np.vstack([self._of_customer[:, customers], rates, at >= 0])

    @property
    def active_themes(self) -> tuple[np.ndarray, np.ndarray]:
        """The customers and themes of the pairs that have a visit."""
        return self._themes >> 16, self._themes & 0xFFFF

    def of_merchants(self) -> np.ndarray:
        """(features, pairs), by `Visits.firsts`. The first is the log of the visits in a day."""
        visits, firsts = self.visits, self.visits.firsts
        counts = np.diff(firsts, append=len(visits.day))
        pair, lasts = np.repeat(np.arange(len(firsts)), counts), firsts + counts - 1
        customers = visits.customer[firsts]

        def total(weights: np.ndarray) -> np.ndarray:
            return np.bincount(pair, weights, len(firsts))

        short, medium, long = map(total, self._weights)
        rate = np.log(long / self._exposure[-1, customers])
        idle, known = np.log(self._age[lasts]), np.log(self._age[firsts])
        gap = (self._age[firsts] - self._age[lasts]) / np.maximum(counts - 1, 1)
        overdue = np.where(counts > 1, idle - np.log(gap.clip(1)), 0)
        monthly = total((self._age >= _LAST_MONTH[0]) & (self._age <= _LAST_MONTH[1])) > 0
        often = np.log(counts)
        own = [rate, np.log1p(short), np.log1p(medium), np.log1p(long), often, often**2 / 4]
        own += [counts == 1, idle, idle**2 / 8, idle * (counts == 1), known, overdue]
        own += [overdue.clip(0), monthly, monthly * (gap > 20), np.log1p(medium) ** 2]
        return np.vstack([*own, self.of_themes(customers, visits.theme[lasts])])


def positions(ascending: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each is; -1 where it is not."""
    at = np.searchsorted(ascending, wanted)
    return np.where((at < len(ascending)) & (np.append(ascending, 0)[at] == wanted), at, -1)
