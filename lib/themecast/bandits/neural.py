"""Neural Thompson sampling: a network learns features of the context, and its head is Bayesian.

An arm's log rate is `features(context) · head[arm]`. The head is the sum of a part that all arms
share, one for the placement, one for the position and one of the slot's own, so slots borrow
strength from their neighbours and can still differ from them. Its posterior is Laplace's
approximation. Successes are Poisson in the effective trials, which is how censoring enters.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from themecast.bandits.evidence import BanditExamples

_HIDDEN, _DRAWS, _STEPS = 32, 48, 60
_HEAD_SPREAD, _OWN_RATE_SPREAD, _BODY_SPREAD = 0.03, 0.3, 2.0
"""Prior deviations: of a head's weights, of its intercept, and of the body from its start."""
_TEMPER = 0.3
"""Draws stray by this share of the posterior's deviation. With hundreds of weights, of which few
matter, the whole of it explores far too much."""
_STEEPEST = 6.0
_ROWS, _EXAMPLES = 256, 2048
"""Decisions, and examples, at a time: their features stay in the processor's cache."""


@dataclass(frozen=True)
class NeuralThompson:
    body: np.ndarray
    """(hidden, features)."""
    heads: np.ndarray
    """(arms, draws, hidden + 1) from the posterior."""

    @classmethod
    def fit(
        cls,
        examples: BanditExamples,
        arms: Sequence[tuple[object, ...]],
        random: np.random.Generator,
    ) -> NeuralThompson:
        """Each arm is a tuple of its parts, such as a placement and a position."""
        from scipy.optimize import minimize
        from threadpoolctl import threadpool_limits

        loss = _Loss(examples, _kinship(arms), random)
        options = {"maxiter": _STEPS, "maxfun": 2 * _STEPS}
        with threadpool_limits(1, "blas"):  # more threads only wait, on matrices this small
            start = np.zeros(loss.size)
            found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
            body, heads = loss.unpack(found.x)
            draws = heads[:, None] + _TEMPER * loss.deviations(body, heads, random)
        return cls(body, draws.astype(np.float32))

    def probabilities(self, context: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        arms, draws, _ = self.heads.shape
        features, heads = _features(self.body, context.T), self.heads.reshape(arms * draws, -1)
        barred = np.where(allowed.T, np.float32(0), np.float32(-np.inf))[:, None]
        wins = np.empty((arms, len(context)))
        for start in range(0, len(context), _ROWS):
            rows = slice(start, start + _ROWS)
            scores = (heads @ features[:, rows]).reshape(arms, draws, -1)
            scores += barred[..., rows]
            wins[:, rows] = (scores == scores.max(axis=0)).view(np.uint8).sum(1, dtype=np.uint8)
        return (wins / wins.sum(axis=0)).T


class _Part(NamedTuple):
    """Some examples of one arm."""

    arm: int
    context: np.ndarray
    """(features, examples)."""
    successes: np.ndarray
    usual: np.ndarray
    """The successes that their trials would bring at the usual rate."""

    def forward(self, body: np.ndarray, heads: np.ndarray) -> tuple[np.ndarray, ...]:
        """The features, the log rates and the expected successes."""
        features = _features(body, self.context)
        log_rates = np.minimum(heads[self.arm] @ features, _STEEPEST).astype(float)
        return features, log_rates, self.usual * np.exp(log_rates)


class _Loss:
    """The negative log posterior and its gradient, in units of the prior's deviations."""

    def __init__(
        self, examples: BanditExamples, kinship: np.ndarray, random: np.random.Generator
    ) -> None:
        order = np.argsort(examples.arm, kind="stable")
        edges = np.searchsorted(examples.arm[order], np.arange(len(kinship) + 1))
        usual = examples.trials * examples.counts(len(kinship)).usual_rate
        self.parts = [
            _Part(
                arm,
                np.ascontiguousarray(examples.context[rows].T, np.float32),
                examples.successes[rows],
                usual[rows],
            )
            for arm, (first, stop) in enumerate(pairwise(edges))
            for rows in np.split(order[first:stop], range(_EXAMPLES, stop - first, _EXAMPLES))
        ]
        width = examples.context.shape[1]
        self.start = random.normal(0, width**-0.5, (_HIDDEN, width))
        self.across = np.linalg.cholesky(kinship)
        self.along = np.array([*[_HEAD_SPREAD] * _HIDDEN, _OWN_RATE_SPREAD])
        self.size = self.start.size + len(kinship) * len(self.along)

    def unpack(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        body, heads = np.split(point, [self.start.size])
        body = self.start + _BODY_SPREAD * body.reshape(self.start.shape)
        heads = self.across @ heads.reshape(len(self.across), -1) * self.along
        return body.astype(np.float32), heads.astype(np.float32)

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        body, heads = self.unpack(point)
        loss, of_body, of_heads = point @ point / 2, np.zeros(body.shape), np.zeros(heads.shape)
        for part in self.parts:
            features, log_rates, means = part.forward(body, heads)
            loss += means.sum() - part.successes @ log_rates
            errors = (means - part.successes).astype(np.float32)
            of_heads[part.arm] += features @ errors
            active = (features[:-1] > 0).astype(np.float32)
            of_body += heads[part.arm, :-1, None] * (active @ (part.context * errors).T)
        parts = _BODY_SPREAD * of_body, self.across.T @ of_heads * self.along
        return loss, point + np.concatenate([part.ravel() for part in parts])

    def deviations(
        self, body: np.ndarray, heads: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """(arms, draws, hidden + 1) around the best heads, given the body."""
        from scipy.linalg import block_diag, solve_triangular

        curvatures = np.zeros((*heads.shape, heads.shape[1]))
        for part in self.parts:
            features, _, means = part.forward(body, heads)
            curvatures[part.arm] += features * means @ features.T
        prior = np.kron(np.linalg.inv(self.across @ self.across.T), np.diag(self.along**-2))
        root = np.linalg.cholesky(prior + block_diag(*curvatures))
        draws = solve_triangular(root.T, random.normal(size=(heads.size, _DRAWS)))
        return draws.reshape(*heads.shape, _DRAWS).transpose(0, 2, 1)


def _features(body: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(hidden + 1, decisions); the last row is 1."""
    features = np.empty((len(body) + 1, columns.shape[1]), np.float32)
    np.matmul(body, columns.astype(np.float32, copy=False), out=features[:-1])
    features[-1] = 1
    return np.maximum(features, np.zeros(columns.shape[1], np.float32), out=features)


def _kinship(arms: Sequence[tuple[object, ...]]) -> np.ndarray:
    """(arms, arms) prior covariance: 1 for all, 1/2 for each part in common, and 1 of its own."""
    parts = np.array(arms, str)
    return 1 + (parts[:, None] == parts).sum(axis=2) / 2 + np.eye(len(arms))
