"""Neural Thompson against LinUCB on 3 placements × 5 positions that interact.

Customers have six features. Each kind of customer has its own table of rates by placement and
position, drawn anew for each seed. With four kinds, the kind depends on whether the first feature
is typical or extreme, and on the sign of the second; neither policy has that form built in.
The settings were fixed before any comparison.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from bandits import choose
from themecast import hash_random
from themecast.bandits.evidence import BanditExamples
from themecast.bandits.neural import NeuralThompson
from themecast.bandits.policies import LinUCB, Policy, Ranking
from themecast.bandits.slates import slots_of
from themecast.config.bandits import Bandits

NIGHTS, SENDS, FEATURES = 30, 4_000, 6
USUAL_RATE, PLACEMENT, POSITION, INTERACTION = 0.1, 0.2, 0.1, 0.5
"""The last three are deviations of the log rate."""
SLOTS, FLOOR = slots_of(Bandits().slate), Bandits().floor
_TUNING_SEEDS = (1_000, 1_001)
_GRID = list(product((0.1, 0.3, 1.0), (1.0, 100.0)))

Fit = Callable[[BanditExamples], Policy]


def raw(features: np.ndarray) -> np.ndarray:
    return np.column_stack([features, np.ones(len(features))]).astype(np.float32)


def quadratic(features: np.ndarray) -> np.ndarray:
    """With every square and product too."""
    one, other = np.triu_indices(features.shape[1])
    return raw(np.hstack([features, features[:, one] * features[:, other] - (one == other)]))


def regret(
    fit: Fit,
    expand: Callable[[np.ndarray], np.ndarray],
    seed: int,
    kinds: int,
    nights: int = NIGHTS,
) -> float:
    """The conversions lost against giving each customer their best slot. Fitted each night."""
    random = np.random.default_rng(seed)
    spreads = {(3, 1): PLACEMENT, (1, 5): POSITION, (3, 5): INTERACTION}
    log_rates = sum(random.normal(0, spread, (kinds, *shape)) for shape, spread in spreads.items())
    rates = np.minimum(USUAL_RATE * np.exp(log_rates), 1).reshape(kinds, len(SLOTS))
    everything, lost, seen = np.ones((SENDS, len(SLOTS)), bool), 0.0, []
    for night in range(nights):
        features = random.normal(size=(SENDS, FEATURES))
        kind = (2 * (np.abs(features[:, 0]) > 0.67) + (features[:, 1] > 0)) % kinds
        columns = map(np.concatenate, zip(*seen, strict=True))
        policy = fit(BanditExamples(*columns)) if seen else Ranking.uniform(len(SLOTS))
        context, keys = expand(features), hash_random.bits(seed, night, np.arange(SENDS))
        slots, _ = choose(policy, context, everything, keys, FLOOR)
        converts = random.random(SENDS) < rates[kind, slots]
        seen.append((context, slots, converts.astype(float), np.ones(SENDS)))
        lost += (rates.max(axis=1)[kind] - rates[kind, slots]).sum()
    return lost


def neural(examples: BanditExamples) -> Policy:
    return NeuralThompson.fit(examples, SLOTS, np.random.default_rng(len(examples.arm)))


def linucb(optimism: float, ridge: float) -> Fit:
    """A regression for each slot, so it can express any interaction of placement and position."""
    return partial(LinUCB.fit, arms=len(SLOTS), optimism=optimism, ridge=ridge)


def compare(seeds: int, kinds: int) -> dict[str, object]:
    """Mean regrets. LinUCB is tuned on other seeds, once for each set of features."""

    def mean(fit: Fit, expand: Callable[[np.ndarray], np.ndarray], among: object) -> int:
        return round(np.mean([regret(fit, expand, seed, kinds) for seed in among]))

    figures: dict[str, object] = {"neural_thompson": mean(neural, raw, range(seeds))}
    for name, expand in (("linucb", raw), ("linucb_quadratic", quadratic)):
        tuned = min(_GRID, key=lambda pair: mean(linucb(*pair), expand, _TUNING_SEEDS))
        figures |= {name: mean(linucb(*tuned), expand, range(seeds)), f"{name}_tuning": tuned}
    return figures
