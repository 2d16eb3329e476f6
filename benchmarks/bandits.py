"""The bandits' targets, on simulated feedback. `ratio` is LinUCB's speed over MABWiser's.

python benchmarks/bandits.py [--size DECISIONS] [--seeds N] [--only PART ...]
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import closed_loop
import late_feedback
import slates
from harness import fastest, measure, report
from themecast import hash_random
from themecast.bandits.evidence import BanditExamples
from themecast.bandits.neural import NeuralThompson
from themecast.bandits.policies import LinUCB, Policy, draw, with_floor

FEATURES = 20


def choose(
    policy: Policy, context: np.ndarray, allowed: np.ndarray, keys: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """An arm for each key and its exact chance, by a night's own calls, a block at a time."""
    arms, chances, block = np.zeros(len(keys), int), np.zeros(len(keys)), 2_048
    for start in range(0, len(keys), block):
        rows = slice(start, start + block)
        open_arms = np.asfortranarray(allowed[rows])  # so that sums over arms vectorise
        spread = with_floor(policy.probabilities(context[rows], open_arms), open_arms, floor)
        arms[rows], chances[rows] = draw(spread, keys[rows])
    return arms, chances


def speed(size: int) -> dict[str, Any]:
    """Ours draw by key and give propensities; MABWiser gives the arm alone."""
    from mabwiser.mab import MAB, LearningPolicy

    random, arms = np.random.default_rng(0), len(slates.SLOTS)
    seen, played = random.normal(size=(30_000, FEATURES)), random.integers(arms, size=30_000)
    logits = (seen * random.normal(0, 0.3, (arms, FEATURES))[played]).sum(axis=1) - 2
    rewards = (random.random(len(seen)) < 1 / (1 + np.exp(-logits))).astype(float)
    examples = BanditExamples(seen, played, rewards, np.ones(len(seen)))
    peer = MAB(list(range(arms)), LearningPolicy.LinUCB(alpha=1.0, l2_lambda=1.0))
    peer.fit(played, rewards, seen)
    linucb, neural = (
        LinUCB.fit(examples, arms, 1.0),
        NeuralThompson.fit(examples, slates.SLOTS, random),
    )

    context, allowed = random.normal(size=(size, FEATURES)), np.ones((size, arms), bool)
    keys = hash_random.bits(np.arange(size))

    def ours(policy: Policy, floor: float) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
        return lambda: choose(policy, context, allowed, keys, floor)

    agreement = np.mean(ours(linucb, 0)()[0] == peer.predict(context))
    assert agreement > 0.9999, agreement  # float32 may break a near tie the other way
    theirs = fastest("MABWiser's LinUCB", [lambda: peer.predict(context)] * 3)
    linear = fastest("LinUCB", [ours(linucb, slates.FLOOR)] * 3)
    sampled = fastest("neural Thompson", [ours(neural, slates.FLOOR)] * 3)
    return {
        "mabwiser_seconds": theirs.seconds,
        "linucb_seconds": linear.seconds,
        "neural_seconds": sampled.seconds,
        "neural_over_mabwiser": round(sampled.seconds / theirs.seconds, 2),
        "agreement": agreement,
        "peak_mb": max(linear.peak_mb, sampled.peak_mb),
    }


def real_nights(days: int) -> dict[str, int]:
    from themecast.workspace.session import start_spark

    with tempfile.TemporaryDirectory() as folder:
        equal = closed_loop.check(Path(folder), 2_000, days, start_spark({}, small=True))
    return {"nights": days, "equal_messages": equal}


def main() -> None:
    parts: dict[str, Callable[[int], object]] = {
        "late_feedback": lambda seeds: late_feedback.compare(2 * seeds),
        "slates": lambda seeds: slates.compare(2 * seeds, kinds=4),
        "slates_without_context": lambda seeds: slates.compare(seeds, kinds=1),
        "real_nights": real_nights,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1_000_000, help="decisions to time")
    parser.add_argument("--seeds", type=int, default=3, help="cheap parts take a multiple")
    parser.add_argument("--only", nargs="*", choices=parts, default=parts, help="beside the timing")
    given = parser.parse_args()

    figures = {"speed": speed(given.size)}
    for name in given.only:
        with measure(name):
            figures[name] = parts[name](given.seeds)
        print(figures[name], file=sys.stderr)
    timed = figures["speed"]
    report(timed["mabwiser_seconds"] / timed["linucb_seconds"], timed.pop("peak_mb"), **figures)


if __name__ == "__main__":
    main()
