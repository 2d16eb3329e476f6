"""The map from the response model's parameters to each trial's rates, and its normal equations.

Trials that have the same dense levels are worked out together, as one matrix product. With many
campaigns that would leave a few trials in each product, so all but the largest campaigns' own
terms are held in a sparse matrix instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from themecast.response.censoring import LagCurves
from themecast.response.curvature import Gram
from themecast.response.terms import OF_CAMPAIGN, Cell, Terms

DENSE_CAMPAIGNS = 24
_CELLS_AT_ONCE = 512


@dataclass(frozen=True)
class Data:
    """Trials, sorted by cell. The arrays are (rows,) unless they say otherwise."""

    cells: Sequence[Cell]
    starts: np.ndarray
    """(cells + 1,): each cell's first row."""
    columns: np.ndarray
    """(columns, rows) float32."""
    offset: np.ndarray
    """The log of the customer's own rate, by the score."""
    sent: np.ndarray
    weight: np.ndarray
    age: np.ndarray
    lag: np.ndarray
    """Of the outcome; -1 for none yet."""
    curves: tuple[LagCurves, LagCurves]
    """For BASE and LIFT, before any evidence."""


class Design:
    def __init__(self, data: Data, terms: Terms, dense_campaigns: int = DENSE_CAMPAIGNS) -> None:
        self._data, self._terms, count = data, terms, len(data.columns)
        used, self._column = np.unique(terms.side * count + terms.column, return_inverse=True)
        self._sides = [slice(0, (used < count).sum()), slice((used < count).sum(), len(used))]
        self._used = used % count
        self._cells = _marks([terms.of_cell(cell) for cell in data.cells], len(terms.levels))
        sizes = np.diff(data.starts)
        self._campaign = _sparse_campaigns(self._cells, sizes, terms, dense_campaigns)
        self._is_sparse = self._campaign[terms.level] >= 0

        # Cells that differ only in sparse levels are merged, and the rows put in their order.
        merged: dict[tuple[int, ...], int] = {}
        is_dense = (self._campaign < 0).tolist()
        of_cell = [
            merged.setdefault(tuple(at for at in levels if is_dense[at]), len(merged))
            for levels in self._cells.tolil().rows
        ]
        self._membership = _marks(list(merged), len(terms.levels))
        of_row = np.repeat(of_cell, sizes)
        self._order = np.argsort(of_row, kind="stable")
        starts = np.searchsorted(of_row[self._order], np.arange(len(merged) + 1))
        self._spans = list(map(slice, starts[:-1], starts[1:]))

    @cached_property
    def _blocks(self) -> list[np.ndarray]:
        """(used columns, rows) for each merged cell."""
        columns = self._data.columns
        return [columns.take(self._order[span], axis=1)[self._used] for span in self._spans]

    @cached_property
    def _sparse(self) -> csr_array:
        """(rows in `_order`, sparse parameters)."""
        terms, sizes = self._terms, np.diff(self._data.starts)
        of_level = _marks(terms.level[self._is_sparse, None], len(terms.levels)).T
        found = csr_array(self._cells @ of_level)[np.arange(len(sizes)).repeat(sizes)[self._order]]
        rows = self._order.repeat(np.diff(found.indptr))
        found.data = self._data.columns[terms.column[self._is_sparse][found.indices], rows]
        return found

    def log_rates(self, values: np.ndarray) -> np.ndarray:
        """(2, rows), without the offset."""
        terms = self._terms
        by_level = np.zeros((len(terms.levels), len(self._used)), np.float32)
        by_level[terms.level, self._column] = values
        found = np.empty((2, len(self._order)), np.float32)
        for span, block, own in zip(
            self._spans, self._blocks, self._membership @ by_level, strict=True
        ):
            for side, part in enumerate(self._sides):
                np.matmul(own[part], block[part], out=found[side, span])
        result = np.empty_like(found)
        for side in range(2):
            if self._is_sparse.any():
                own = (values * (terms.side == side))[self._is_sparse]
                found[side] += self._sparse @ own.astype(np.float32)
            result[side, self._order] = found[side]
        return result

    def normal_equations(
        self, scales: np.ndarray, residuals: np.ndarray
    ) -> tuple[Gram, np.ndarray]:
        """J'J and J'r, where J is the design with each row's sides scaled by (2, rows) `scales`."""
        scales, residuals = scales.take(self._order, axis=1), residuals[self._order]
        is_sparse, gradient = self._is_sparse, np.zeros(len(self._is_sparse))
        dense, gradient[~is_sparse] = self._dense_equations(scales, residuals)
        if not is_sparse.any():
            return Gram(dense), gradient
        sparse = self._sparse.copy()
        rows = np.arange(len(residuals)).repeat(np.diff(sparse.indptr))
        sparse.data *= scales[self._terms.side[is_sparse][sparse.indices], rows]
        gradient[is_sparse] = sparse.T @ residuals
        campaigns = self._campaign[self._terms.level]
        return Gram(dense, campaigns, sparse.T @ sparse, *self._cross(sparse, scales)), gradient

    def _scaled(self, cell: int, scales: np.ndarray) -> np.ndarray:
        block, scaled = self._blocks[cell], np.empty_like(self._blocks[cell])
        for side, part in enumerate(self._sides):
            np.multiply(block[part], scales[side, self._spans[cell]], out=scaled[part])
        return scaled

    def _dense_equations(
        self, scales: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        level, column = self._terms.level[~self._is_sparse], self._column[~self._is_sparse]
        present, level = np.unique(level, return_inverse=True)
        membership, width = self._membership[:, present], len(self._used)
        gram, gradient = np.zeros((len(level), len(level))), np.zeros(len(level))
        bounds = np.searchsorted(level, np.arange(len(present) + 1))
        for first in range(0, len(self._spans), _CELLS_AT_ONCE):
            members = membership[first : first + _CELLS_AT_ONCE]
            squares = np.empty((members.shape[0], width, width), np.float32)
            sums = np.empty((members.shape[0], width), np.float32)
            for at in range(members.shape[0]):
                scaled = self._scaled(first + at, scales)
                squares[at] = scaled @ scaled.T
                sums[at] = scaled @ residuals[self._spans[first + at]]
            gradient += (members.T @ sums)[level, column]
            marks = members.toarray()
            for at in np.flatnonzero(marks.any(axis=0)).tolist():
                own, cells = slice(bounds[at], bounds[at + 1]), np.flatnonzero(marks[:, at])
                met = marks[cells].any(axis=0) & (np.arange(marks.shape[1]) >= at)
                others = np.flatnonzero(met[level])
                shared = squares[np.ix_(cells, column[own])]
                summed = np.tensordot(marks[cells][:, met], shared, (0, 0))
                gram[others, own] += summed[met.cumsum()[level[others]] - 1, :, column[others]]
        return gram, gradient  # the lower triangle is whole

    def _cross(self, sparse: csr_array, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The dense parameters that meet a sparse one in a row, and their part of J'J."""
        level, column = self._terms.level[~self._is_sparse], self._column[~self._is_sparse]
        cells = [at for at, span in enumerate(self._spans) if sparse[span].nnz]
        applies = self._membership[cells][:, level].toarray() > 0
        shared = np.flatnonzero(applies.any(axis=0))
        cross = np.zeros((len(shared), sparse.shape[1]), np.float32)
        for cell, its in zip(cells, applies[:, shared], strict=True):
            products = sparse[self._spans[cell]].T @ self._scaled(cell, scales).T
            cross[its] += np.ascontiguousarray(products.T)[column[shared[its]]]
        return shared, cross.T


def _marks(levels: Sequence[Sequence[int]] | np.ndarray, count: int) -> csr_array:
    """(rows, count), with ones at each row's levels."""
    ends = np.cumsum([0, *map(len, levels)])
    flat = np.fromiter((at for own in levels for at in own), int, ends[-1])
    return csr_array((np.ones(ends[-1], np.float32), flat, ends), (len(levels), count))


def _sparse_campaigns(cells: csr_array, sizes: np.ndarray, terms: Terms, dense: int) -> np.ndarray:
    """(levels,): a number for the levels of each campaign whose terms are sparse; else -1."""
    own = np.flatnonzero([factor in OF_CAMPAIGN for factor, _ in terms.levels])
    count, campaign = connected_components(cells[:, own].T @ cells[:, own], directed=False)
    parameters = np.bincount(terms.level, minlength=len(terms.levels))
    entries = np.bincount(campaign, ((sizes @ cells) * parameters)[own], count)
    is_sparse = ~np.isin(campaign, np.argsort(-entries, kind="stable")[:dense])
    found = np.full(len(terms.levels), -1)
    found[own[is_sparse]] = campaign[is_sparse]
    return found
