"""Derives each subject's scores from the few columns that travel with a customer.

A thousand campaigns may have a thousand subjects. Only themes, products and the merchants that a
customer has visited are stored; the rest is worked out for the rows that ask for it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.subjects import NO_THEME
from themecast.subjects.any_of import any_of

ASSUMED_SCORE = 0.02
"""Everyone's score where there is no theme. The response model learns the true chances."""
MERCHANT_SCORES = pa.list_(pa.struct([("merchant", pa.int32()), ("rate", pa.float32())]))
"""The campaigns' merchants that a customer has visited. The chance is 1 - exp(-rate)."""

Rows = np.ndarray | slice


@dataclass(frozen=True)
class Member:
    """A theme or merchant of a subject."""

    column: int
    """Of `probabilities`: a theme's chance, or the appetite for new merchants of that theme."""
    merchant: int | None = None
    """Its `merchant_id`."""
    appeal: tuple[float, ...] = ()
    """By segment. Times their shares and appetite, the rate of customers who have not been."""


@dataclass(frozen=True)
class Formula:
    members: tuple[Member, ...]
    dependence: float = 0.0
    """How much its members are bought in the same weeks: see `any_of`."""
    spend: float | None = None
    """For merchants: what a customer who spends there within a window spends on average."""


@dataclass(frozen=True)
class SubjectScores:
    """How to read the columns `probabilities` and `merchant_scores`."""

    chances: tuple[str, ...]
    """The themes and products with which `probabilities` begins. With merchants, the customer's
    shares of the segments follow, and then their appetites."""
    formulas: Mapping[str, Formula] = field(default_factory=dict)
    """For the other subjects, by name. One that is in neither scores 0."""

    @classmethod
    def plain(cls, subjects: Sequence[str]) -> SubjectScores:
        """With a column for each subject."""
        return cls(tuple(subjects))

    def of(self, table: pa.Table) -> ScoredCustomers:
        return ScoredCustomers(self, table)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.chances)}

    @cached_property
    def width(self) -> int:
        """The length of each customer's `probabilities`."""
        used = (m.column + 1 for formula in self.formulas.values() for m in formula.members)
        return max([len(self.chances), *used])


@dataclass(frozen=True)
class ScoredCustomers:
    scoring: SubjectScores
    table: pa.Table

    def __call__(self, subject: str | None, rows: Rows = slice(None)) -> np.ndarray:
        """(rows,) float32. NaN where the subject is a product that may be held."""
        if subject in self.scoring.positions:
            return self._columns[rows, self.scoring.positions[subject]]
        if formula := self.scoring.formulas.get(subject or ""):
            chances = np.array([self._chances(member, rows) for member in formula.members])
            return any_of(chances, formula.dependence).astype(np.float32)
        score = ASSUMED_SCORE if subject == NO_THEME else 0
        return np.full(len(self._columns[rows, :0]), score, np.float32)

    def mean_spend(self, subject: str | None, rows: Rows = slice(None)) -> np.ndarray:
        """(rows,) float32: what each would spend on the subject, if they spent at all.

        For themes it reads `expected_spends`, which is in the order of `chances`.
        """
        formula, position = self.scoring.formulas.get(subject or ""), self.scoring.positions
        if formula and formula.spend is not None:
            return np.full(len(self._columns[rows, :0]), formula.spend, np.float32)
        columns = [member.column for member in formula.members] if formula else []
        columns += [position[subject]] if subject in position else []
        spends = sum((self._spends[rows, column] for column in columns), np.float32(0))
        return spends / np.fmax(self(subject, rows), np.float32(1e-9))

    def mean(self) -> np.ndarray:
        """(customers,): the mean chance of the campaigns' themes and products."""
        chances = np.nan_to_num(self._columns[:, : len(self.scoring.chances)])
        return chances.sum(axis=1) / np.float32(max(chances.shape[1], 1))

    def _chances(self, member: Member, rows: Rows) -> np.ndarray:
        column = self._columns[:, member.column]
        if member.merchant is None:
            return column[rows]
        merchants, visitors, known = self._visits
        its = slice(*np.searchsorted(merchants, [member.merchant, member.merchant + 1]))
        first = len(self.scoring.chances)
        shares = self._columns[rows, first : first + len(member.appeal)]
        strangers = column[rows] * (shares * np.array(member.appeal)).sum(axis=1)
        own = np.zeros(len(column), np.float32)
        own[visitors[its]] = known[its]
        return -np.expm1(-np.where(own[rows] > 0, own[rows], strangers).astype(np.float32))

    @cached_property
    def _columns(self) -> np.ndarray:
        flat = pc.list_flatten(self.table["probabilities"]).to_numpy()
        width = len(flat) // len(self.table) if len(self.table) else self.scoring.width
        return flat.reshape(len(self.table), width)

    @cached_property
    def _spends(self) -> np.ndarray:
        flat = pc.list_flatten(self.table["expected_spends"]).to_numpy()
        return flat.reshape(len(self.table), len(self.scoring.chances))

    @cached_property
    def _visits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each visit's merchant, in order, with its customer and rate."""
        lists = self.table["merchant_scores"].combine_chunks()
        merchants, rates = (part.to_numpy() for part in pc.list_flatten(lists).flatten())
        order = np.argsort(merchants, kind="stable")
        customers = pc.list_parent_indices(lists).to_numpy()
        return merchants[order].astype(np.int64), customers[order], rates[order]
