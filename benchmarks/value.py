"""What the messages truly earn in the simulated worlds. `ratio` is ours over the expert's.

python benchmarks/value.py [--histories PARQUET] [--worlds NAME ...] [--seeds N ...] [--fit]

The default seeds are kept for published figures: develop with others. The world on real purchases
is skipped without --histories. --fit times `fit_response` instead, and needs EconML.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from closed_loop import Nights
from harness import fastest, measure, report
from themecast import hash_random
from themecast.config.settings import load_settings
from themecast.simulation.worlds import WORLDS

SEEDS, CHECKPOINTS = (101, 102, 103, 104, 105), (7, 14, 30, 60)
OTHER_WORLDS_DAYS = 30


def play(world: str, seed: int, customers: int, days: int, histories: Path | None) -> np.ndarray:
    """(3, days): what we, the expert and the oracle have earned by the end of each day."""
    days = days if world == "usual" else min(days, OTHER_WORLDS_DAYS)
    market, settings = WORLDS[world].build(customers, seed, days, histories)
    identities = hash_random.bits(seed, np.arange(len(market.people))).view(np.int64)
    nights = Nights(load_settings(settings), market, identities)
    with threadpool_limits(1):
        for day in (market.bank.end + timedelta(night) for night in range(days)):
            nights.run(day, nights.market.scores(day))
    sides = nights.comparison, nights.comparison.expert, nights.comparison.oracle
    allowed = days * sum(campaign["quota"] for campaign in settings["campaigns"])
    assert all(len(side.daily) == days and side.messages <= allowed for side in sides)
    print(world, seed, *(f"{side.earned:,.0f}" for side in sides), file=sys.stderr, flush=True)
    return np.cumsum([list(side.daily.values()) for side in sides], axis=1)


def summary(earned: np.ndarray) -> dict[int, dict[str, float]]:
    """By checkpoint, from (seeds, 3, days). Ratios are of sums over the seeds."""
    days, figures = earned.shape[2], {}
    for day in sorted({days, *(day for day in CHECKPOINTS if day < days)}):
        ours, expert, oracle = earned[:, :, day - 1].T
        ratios = {
            "over_expert": ours.sum() / expert.sum(),
            "worst_seed": (ours / expert).min(),
            "oracle_over_expert": oracle.sum() / expert.sum(),
            "gap_closed": (ours - expert).sum() / (oracle - expert).sum(),
        }
        figures[day] = {name: round(float(ratio), 2) for name, ratio in ratios.items()}
    return figures


def experiment(size: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A randomised experiment with seven traits, and each row's true effect."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(size, 4)), columns=["a", "b", "c", "d"])
    rows[["e", "f", "g"]] = random.integers(0, [2, 3, 5], (size, 3))
    rows["score"] = 1 / (1 + np.exp(2 - 0.5 * rows["a"] - 0.3 * rows["e"]))
    effect = (0.08 * rows["e"] + 0.06 * (rows["b"] > 0)).to_numpy()
    rows["sent"] = random.random(size) < 0.5
    rows["converted"] = random.random(size) < rows["score"] + effect * rows["sent"]
    return rows, effect


def fit_speed(size: int, seed: int) -> None:
    """Against the forest alone, on every core: `CausalForestDML` would add its nuisance models."""
    try:
        from econml.grf import CausalForest
    except ImportError:
        sys.exit("--fit needs EconML: pip install econml")
    from themecast.causal import fit_response

    (rows, _), (others, truth) = experiment(size, seed), experiment(size, seed + 1)
    context = rows.columns.drop(["sent", "converted"])
    columns = [rows[part].to_numpy(float) for part in (context, "sent", "converted")]
    forest = CausalForest(min_samples_leaf=50, random_state=seed)
    theirs = fastest("EconML's causal forest", [partial(forest.fit, *columns)] * 5)
    ours = fastest("fit_response", [partial(fit_response, rows)] * 5)
    effects = {
        "ours": np.asarray(fit_response(rows).effects(others[context])),
        "econml": forest.predict(others[context].to_numpy(float)).ravel(),
    }
    found = {name: round(np.corrcoef(each, truth)[0, 1], 2) for name, each in effects.items()}
    assert min(found.values()) > 0.3, found
    seconds = {"ours": ours.seconds, "econml": theirs.seconds}
    ratio = theirs.seconds / ours.seconds
    report(ratio, ours.peak_mb, rows=size, seconds=seconds, correlation_with_truth=found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, help="10,000 customers, or 16,000 rows with --fit")
    parser.add_argument("--days", type=int, default=60, help="other worlds than usual stop at 30")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--histories", type=Path, help="real purchases, for the habit world")
    parser.add_argument("--jobs", type=int, default=2, help="processes")
    parser.add_argument("--fit", action="store_true", help="time fit_response against EconML")
    given = parser.parse_args()
    if given.fit:
        return fit_speed(given.size or 16_000, given.seeds[0])

    worlds = [name for name in given.worlds if given.histories or not WORLDS[name].needs_histories]
    if not worlds:
        parser.error("that world needs --histories")
    customers = given.size or 10_000
    one = partial(play, customers=customers, days=given.days, histories=given.histories)
    with measure("all") as whole, ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        runs = {run: pool.submit(one, *run) for run in product(worlds, given.seeds)}
        figures: dict[str, Any] = {
            world: summary(np.array([runs[world, seed].result() for seed in given.seeds]))
            for world in worlds
        }
    first = figures[worlds[0]]
    skipped = [name for name in given.worlds if name not in worlds]
    setup = {"customers": customers, "seeds": given.seeds, "skipped": skipped}
    report(first[max(first)]["over_expert"], whole.peak_mb, **setup, **figures)


if __name__ == "__main__":
    main()
