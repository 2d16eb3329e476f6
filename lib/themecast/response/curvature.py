"""Factors the posterior's precision, in time and memory that grow in line with the campaigns.

Two campaigns' own parameters never meet in a trial, so the matrix is an arrow: small blocks along
the diagonal, and a dense border. The blocks are eliminated first, leaving the Schur complement.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

_RIDGE = 1e-5
"""The sums are in single precision, and terms are collinear: this keeps the matrix definite."""


def _no_positions() -> np.ndarray:
    return np.zeros(0, int)


@dataclass(frozen=True)
class Gram:
    """J'J. Without `blocks`, all parameters are dense."""

    dense: np.ndarray
    """(dense, dense): its lower triangle."""
    blocks: np.ndarray | None = None
    """(parameters,): each one's block; -1 for the dense ones."""
    sparse: csr_array = field(default_factory=lambda: csr_array((0, 0)))
    """(sparse, sparse)."""
    shared: np.ndarray = field(default_factory=_no_positions)
    """The positions in `dense` that `cross` has. The others meet no sparse parameter."""
    cross: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """(sparse, shared)."""


class Covariance:
    """The inverse of J'J plus a diagonal precision."""

    def __init__(self, gram: Gram, precision: np.ndarray) -> None:
        blocks = np.full(len(precision), -1) if gram.blocks is None else gram.blocks
        self._is_sparse, self._shared = blocks >= 0, gram.shared
        self._own = _block_roots(gram.sparse, blocks[blocks >= 0], precision[blocks >= 0])
        self._cross = self._own.T.astype(np.float32) @ gram.cross
        rest = gram.dense.copy()
        np.fill_diagonal(rest, rest.diagonal() * (1 + _RIDGE) + precision[blocks < 0])
        wide = self._cross.astype(float)
        rest[np.ix_(gram.shared, gram.shared)] -= wide.T @ wide
        self._dense = _inverse_root(rest)

    def spread(self, noise: np.ndarray) -> np.ndarray:
        """R × noise, where the covariance is R × R'. `noise` is (parameters, draws)."""
        found = np.empty(noise.shape)
        found[~self._is_sparse] = dense = self._dense @ noise[~self._is_sparse]
        pulled = self._cross @ dense[self._shared].astype(np.float32)
        found[self._is_sparse] = self._own @ (noise[self._is_sparse] - pulled)
        return found

    def times(self, vector: np.ndarray) -> np.ndarray:
        half, dense = np.empty(len(vector)), vector[~self._is_sparse]
        half[self._is_sparse] = own = self._own.T @ vector[self._is_sparse]
        dense[self._shared] -= own.astype(np.float32) @ self._cross
        half[~self._is_sparse] = self._dense.T @ dense
        return self.spread(half[:, None])[:, 0]

    def diagonal(self) -> np.ndarray:
        found, shared = np.empty(len(self._is_sparse)), self._dense[self._shared]
        found[~self._is_sparse] = (self._dense**2).sum(axis=1)
        pulls = self._own.astype(np.float32) @ self._cross
        borrowed = ((pulls @ (shared @ shared.T)) * pulls).sum(axis=1)
        found[self._is_sparse] = (self._own * self._own).sum(axis=1) + borrowed
        return found


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    lower, failed = lapack.dpotrf(matrix, lower=True)
    if failed:
        np.fill_diagonal(matrix, np.abs(matrix.diagonal()) * (1 + 100 * _RIDGE))
        return _inverse_root(matrix)
    return lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T


def _block_roots(gram: csr_array, blocks: np.ndarray, precision: np.ndarray) -> csr_array:
    """The inverse root of each block. Blocks of one size are factored together."""
    if not len(blocks):
        return gram
    order, sizes = np.argsort(blocks, kind="stable"), np.bincount(blocks)[blocks]
    gram, parts = csr_array(gram), []
    for size in np.unique(sizes).tolist():
        members = order[sizes[order] == size].reshape(-1, size)
        rows, columns = members.repeat(size, axis=1).ravel(), np.tile(members, size).ravel()
        entries = np.asarray(gram[rows, columns], float).ravel()
        entries += (rows == columns) * (entries * _RIDGE + precision[rows])
        lower = np.linalg.cholesky(entries.reshape(-1, size, size))
        parts.append((np.linalg.inv(lower).transpose(0, 2, 1).ravel(), rows, columns))
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return csr_array((values, (rows, columns)), gram.shape)
