"""A fitted policy with the names of its arms and context, so that it can be stored and reused."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from io import BytesIO

import numpy as np

from themecast.bandits.evidence import BanditExamples, Counts
from themecast.bandits.neural import NeuralThompson
from themecast.bandits.policies import LinUCB, Policy, Ranking, Rearmed
from themecast.config.bandits import Bandits, PolicyName

Arm = tuple[str, str | int]
"""A channel and a send window, or a placement and a position."""

_KINDS = {kind.__name__: kind for kind in (Ranking, LinUCB, NeuralThompson)}
_FARTHEST = 4.0
"""In standard deviations."""


@dataclass(frozen=True)
class Bandit:
    arms: tuple[Arm, ...]
    policy: Policy
    features: tuple[str, ...]
    centre: np.ndarray
    """(features,), as is the scale."""
    scale: np.ndarray

    @classmethod
    def fit(
        cls,
        name: PolicyName,
        arms: Sequence[Arm],
        features: Sequence[str],
        counts: Counts,
        examples: BanditExamples,
        conf: Bandits,
        random: np.random.Generator,
    ) -> Bandit:
        """Until there is evidence, every policy plays every arm alike."""
        context = np.ma.masked_invalid(examples.context.astype(float))
        centre, scale = np.zeros(len(features)), np.full(len(features), np.inf)
        if len(context):
            centre, spread = context.mean(axis=0).filled(0), context.std(axis=0).filled(0)
            scale = np.where(spread > 1e-9, spread, np.inf)
        even = cls(tuple(arms), Ranking.uniform(len(arms)), tuple(features), centre, scale)
        examples = replace(examples, context=even.standardised(examples.context))
        policy: Policy
        match name:
            case "thompson" if counts.successes.any():
                policy = Ranking.thompson(counts, random)
            case "epsilon_greedy" if counts.successes.any():
                policy = Ranking.epsilon_greedy(counts, conf.epsilon)
            case "ucb1" if counts.successes.any():
                policy = Ranking.ucb1(counts)
            case "linucb" if examples.successes.any():
                policy = LinUCB.fit(examples, len(arms), conf.optimism)
            case "neural_thompson" if examples.successes.any():
                policy = NeuralThompson.fit(examples, arms, random)
            case _:
                return even
        return replace(even, policy=policy)

    def standardised(self, context: np.ndarray) -> np.ndarray:
        """(decisions, features + 1). A missing value is the mean, and the last column is 1."""
        scaled = np.where(np.isfinite(context), context - self.centre, 0) / self.scale
        return np.pad(
            scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float32),
            [(0, 0), (0, 1)],
            constant_values=1,
        )

    def probabilities(self, context: Mapping[str, np.ndarray], allowed: np.ndarray) -> np.ndarray:
        """(decisions, arms), before the floor. `context` has a column per feature."""
        unknown = np.full(len(allowed), np.nan)
        columns = np.array([context.get(name, unknown) for name in self.features], float)
        matrix = self.standardised(columns.reshape(len(self.features), len(allowed)).T)
        return self.policy.probabilities(matrix, allowed)

    def with_arms(self, arms: Sequence[Arm]) -> Bandit:
        """This bandit after arms were added, retired or put in another order."""
        if tuple(arms) == self.arms:
            return self
        same = np.array([[now == then for then in self.arms] for now in arms], bool)
        return replace(self, arms=tuple(arms), policy=Rearmed(self.policy, same))

    def to_bytes(self) -> bytes:
        """JSON and plain arrays, never a pickle."""
        card = json.dumps([type(self.policy).__name__, self.arms, self.features])
        archive = BytesIO()
        np.savez(archive, card=card, centre=self.centre, scale=self.scale, **vars(self.policy))
        return archive.getvalue()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Bandit:
        with np.load(BytesIO(stored), allow_pickle=False) as archive:
            arrays = dict(archive)
        kind, arms, features = json.loads(str(arrays.pop("card")))
        centre, scale = arrays.pop("centre"), arrays.pop("scale")
        return cls(tuple(map(tuple, arms)), _KINDS[kind](**arrays), tuple(features), centre, scale)
