"""What a policy is, how an arm is drawn from one, and the policies that need no network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from themecast import hash_random
from themecast.bandits.evidence import DRAWS, BanditExamples, Counts

"""Decisions at a time: their scores stay in the processor's cache."""


class Policy(Protocol):
    """Says how likely each arm is to be played."""

    def probabilities(self, context: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """(decisions, arms), from (decisions, features) and a Boolean of the result's shape.

        Every row allows some arm. It sums to 1, and is 0 where not allowed.
        """
        ...


def draw(probabilities: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column of each row, by these probabilities, and its probability."""
    running = np.array(probabilities.T, float, order="C")
    for arm in range(1, len(running)):
        running[arm] += running[arm - 1]
    arms = (
        (running < hash_random.uniform(keys) * running[-1]).sum(axis=0, dtype=np.int16).astype(int)
    )
    return arms, probabilities[np.arange(len(arms)), arms]


def with_floor(probabilities: np.ndarray, allowed: np.ndarray, floor: float) -> np.ndarray:
    return (1 - floor) * probabilities + floor * evenly(allowed) if floor else probabilities


def evenly(marked: np.ndarray) -> np.ndarray:
    """Each row's probability, shared among its marked columns."""
    return marked * (1 / marked.sum(axis=1, keepdims=True, dtype=np.int16))


def best(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Each row's probability, shared among its highest allowed scores."""
    scores = np.where(allowed, scores, -np.inf)
    return evenly(scores == scores.max(axis=1, keepdims=True))


@dataclass(frozen=True)
class Ranking:
    """Plays each arm as often as it is the best allowed one in a row of `scores`."""

    scores: np.ndarray
    """(draws, arms)."""
    epsilon: float = 0.0

    @classmethod
    def uniform(cls, arms: int) -> Ranking:
        return cls(np.zeros((1, arms)))

    @classmethod
    def thompson(cls, counts: Counts, random: np.random.Generator, draws: int = DRAWS) -> Ranking:
        """Beta Thompson sampling. Each draw has its own lag curves."""
        return cls(random.beta(*counts.beta(), (draws, len(counts.successes))))

    @classmethod
    def epsilon_greedy(cls, counts: Counts, epsilon: float) -> Ranking:
        return cls(counts.rates[None], epsilon)

    @classmethod
    def ucb1(cls, counts: Counts) -> Ranking:
        """An untried arm comes first."""
        trials = np.maximum(counts.trials.mean(axis=0), 1e-12)
        bonus = np.sqrt(2 * np.log(max(trials.sum(), 2)) / trials)
        return cls((counts.successes / trials + bonus)[None])

    def probabilities(self, context: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        packed = np.ascontiguousarray(np.packbits(allowed, axis=1))
        patterns = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, pattern = np.unique(patterns, return_index=True, return_inverse=True)
        shares = np.array([best(self.scores, row).mean(axis=0) for row in allowed[first]])
        return with_floor(shares, allowed[first], self.epsilon)[pattern]


@dataclass(frozen=True)
class LinUCB:
    """A ridge regression for each arm, played by its upper confidence bound."""

    weights: np.ndarray
    """(arms, features)."""
    widths: np.ndarray
    """(arms, features, features): an arm's bonus is the length of its matrix times the context."""

    @classmethod
    def fit(
        cls, examples: BanditExamples, arms: int, optimism: float, ridge: float = 1.0
    ) -> LinUCB:
        weights, widths = [], []
        for arm in range(arms):
            its = examples.arm == arm
            context = examples.context[its].astype(float)
            gram = ridge * np.eye(context.shape[1]) + context.T * examples.trials[its] @ context
            weights.append(np.linalg.solve(gram, examples.successes[its] @ context))
            widths.append(optimism * np.linalg.inv(np.linalg.cholesky(gram)))
        return cls(np.array(weights, np.float32), np.array(widths, np.float32))

    def probabilities(self, context: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(context.T, np.float32)
        bonus = np.empty((len(self.weights), len(context)), self.widths.dtype)
        for squares, width in zip(bonus, self.widths, strict=True):
            spread = width @ columns
            np.einsum("fn,fn->n", spread, spread, out=squares)
        return best((self.weights @ columns + np.sqrt(bonus)).T, allowed)


@dataclass(frozen=True)
class Rearmed:
    """A policy whose arms have changed since it was fitted. New arms get an even share."""

    policy: Policy
    same: np.ndarray
    """(arms now, arms then) Boolean."""

    def probabilities(self, context: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        even, is_known = evenly(allowed), self.same.any(axis=1)
        known = allowed @ self.same
        learned = self.policy.probabilities(context, known | ~known.any(axis=1, keepdims=True))
        share = even[:, is_known].sum(axis=1, keepdims=True)
        return even * ~is_known + share * (learned @ self.same.T)
