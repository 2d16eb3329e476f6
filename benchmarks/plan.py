"""`themecast plan` against 30 simulated nights, and its time for a million customers.

python benchmarks/plan.py [--size N] [--seeds N ...] [--worlds NAME ...] [--histories PARQUET]
python benchmarks/plan.py --time [--size N] [--campaigns N] [--keep DIR]

Each run learns for 14 nights, forecasts 30 on at most half of the customers, and then plays them.
Errors are against what the simulator knows: the true incremental value, and the rewards really
paid. `ratio` is the error in value of the next night's plan times 30, over ours. With --time it is
a minute over the command's seconds, in a fresh process. The default seed is kept for published
figures: develop with others.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import yaml
from threadpoolctl import threadpool_limits

from closed_loop import Nights
from harness import measure, report
from themecast import Themecast, hash_random
from themecast.config.settings import load_settings
from themecast.planning.forecast import forecast, sample_size
from themecast.planning.rollout import COST, GROSS, REWARDS, Scenario, roll_out
from themecast.planning.sample import WeightedSample
from themecast.simulation import Bank, transactions
from themecast.simulation.worlds import WORLDS

SEEDS, LEARNT, DAYS = (201,), 14, 30
STYLES = ("quotas", "mixed")
FIGURES = ("messages", "cost", "rewards", "value")
TARGETS = np.array([0.1, 0.1, 0.2, 0.2])


def mixed(settings: dict[str, Any], customers: int, first: date) -> dict[str, Any]:
    """The world's campaigns with costs, and each under another kind of limit."""
    rules = [
        {"quota": None, "budget": round(0.03 * customers), "end": first + timedelta(LEARNT + DAYS)},
        {"quota": max(customers // 1_000, 1)},
        {"weekdays": "Mon-Fri", "holdout": 0.2},
        {"quota": None, "cooldown_days": 14},
        {"start": first + timedelta(LEARNT + 5), "end": first + timedelta(LEARNT + 20)},
    ]
    campaigns = [
        campaign | {"cost": 0.02, "stop_after_conversion": True} | own
        for campaign, own in zip(settings["campaigns"], rules, strict=True)
    ]
    return settings | {"campaigns": campaigns}


def simulated(
    world: str, style: str, seed: int, customers: int, histories: Path | None
) -> tuple[Scenario, np.ndarray, np.ndarray]:
    """What is known after the nights of learning, the (days, 4, campaigns) that truly follow, and
    the (days,) values that the following nights themselves expect."""
    market, settings = WORLDS[world].build(customers, seed, LEARNT + DAYS, histories)
    customers, first = len(market.people), market.bank.end
    settings = mixed(settings, customers, first) if style == "mixed" else settings
    identities = hash_random.bits(seed, np.arange(customers)).view(np.int64)
    nights = Nights(load_settings(settings), market, identities)
    expected = []
    for night in range(LEARNT + DAYS):
        day = first + timedelta(night)
        scores = nights.market.scores(day)
        if night == LEARNT:
            book = nights.rulebook(day)
            everyone = WeightedSample.of(nights.facts(book, scores))
            scenario = Scenario(book, DAYS, everyone, nights.past(book))
        expected.append(nights.run(day, scores)["expected_value"].cast("double").to_numpy().sum())
    truth = np.array(list(nights.comparison.by_campaign.values()))
    return scenario, truth[LEARNT:], np.array(expected[LEARNT:])


def judged(scenario: Scenario, truth: np.ndarray, expected: np.ndarray) -> dict[str, np.ndarray]:
    """Each has `FIGURES` first. Errors are relative, and NaN where the truth is nothing."""
    size = min(sample_size(scenario.book), len(scenario.sample) // 2)
    found = forecast(scenario.thinned(size), with_curves=False)
    one_night = roll_out(replace(scenario, days=1)).totals().sum(axis=1) * DAYS
    one_night[GROSS] -= one_night[COST] + one_night[REWARDS]

    def column(rows: list[dict[str, Any]], ending: str = "") -> np.ndarray:
        return np.array([[row[name + ending] for row in rows] for name in FIGURES])

    def error(ours: np.ndarray, true: np.ndarray) -> np.ndarray:
        return (ours - true) / np.abs(np.where(true == 0, np.nan, true))

    def covered(rows: list[dict[str, Any]], true: np.ndarray) -> np.ndarray:
        low, high = column(rows, "_low") - 1e-3, column(rows, "_high") + 1e-3
        return np.where((true == 0) & (high < 0.01), np.nan, (low <= true) & (true <= high))

    by_campaign, total = truth.sum(axis=0), truth.sum(axis=(0, 2))[:, None]
    return {
        "error": error(column([found.total]), total),
        "error_of_one_night": error(one_night[:, None], total),
        "error_to_nights": error(column([found.total]), np.c_[[0, 0, 0, expected.sum()]]),
        "error_by_campaign": error(column(found.campaigns), by_campaign),
        "covered": covered([found.total], total),
        "covered_by_campaign": covered(found.campaigns, by_campaign),
        "covered_by_day": covered(found.campaign_days, truth.transpose(1, 2, 0).reshape(4, -1)),
    }


def play(world: str, style: str, seed: int, **given: Any) -> dict[str, np.ndarray]:
    with threadpool_limits(1):
        found = judged(*simulated(world, style, seed, **given))
    errors = zip(FIGURES, found["error"][:, 0], strict=True)
    print(world, style, seed, *(f"{n} {e:+.1%}" for n, e in errors), file=sys.stderr, flush=True)
    return found


def summary(runs: list[dict[str, np.ndarray]]) -> dict[str, dict[str, float]]:
    every = {name: np.hstack([run[name] for run in runs]) for name in runs[0]}
    sizes = np.abs(every["error"])
    parts = {
        "mean_error": (np.mean, sizes),
        "worst_error": (np.max, sizes),
        "bias": (np.mean, every["error"]),
        "within_target": (np.mean, np.where(np.isnan(sizes), np.nan, sizes <= TARGETS[:, None])),
        "mean_error_of_one_night": (np.mean, np.abs(every["error_of_one_night"])),
        "mean_error_to_nights_own_value": (np.mean, np.abs(every["error_to_nights"])),
        "median_error_by_campaign": (np.median, np.abs(every["error_by_campaign"])),
    } | {name: (np.mean, values) for name, values in every.items() if name.startswith("covered")}
    return {
        name: {
            figure: round(float(reduce(row[~np.isnan(row)])), 3)
            for figure, row in zip(FIGURES, values, strict=True)
            if not np.isnan(row).all()
        }
        for name, (reduce, values) in parts.items()
    }


def prepare(bank: Bank, campaigns: int, folder: Path) -> None:
    """A workspace with one published night. Past 20 campaigns, each is open to 2% of customers."""
    (folder / "exports").mkdir(parents=True)
    for first in range(0, bank.customers, 250_000):
        rows = transactions(
            bank, range(bank.customers)[first : first + 250_000], bank.start, bank.end
        )
        pq.write_table(rows, folder / "exports" / f"{first}.parquet")
    conf = {
        "workspace": str(folder / "workspace"),
        "transactions": str(folder / "exports"),
        "sensitive_themes": "allow",
        "consent": "everyone",
        "training": {"models": ["frequency"]},
    }
    cast, random = Themecast(conf), np.random.default_rng(0)
    cast.ingest()
    themes = [row.theme for row in cast.table("themes").orderBy("theme_id").limit(50).collect()]
    conf["campaigns"] = [
        {
            "name": f"campaign-{at}",
            "theme": themes[at % len(themes)],
            "value": round(random.uniform(3, 30), 2),
            "cost": 0.01,
            "quota": max(int(random.uniform(0.5, 1.5) * bank.customers / campaigns / 2), 1),
            "eligibility": f"pmod(hash(customer_id, {at}), 50) = 0" if campaigns > 20 else "",
        }
        for at in range(campaigns)
    ]
    print(Themecast(conf).nightly(bank.end), file=sys.stderr, flush=True)
    (folder / "themecast.yaml").write_text(yaml.safe_dump(conf))


def time_command(customers: int, campaigns: int, folder: Path) -> None:
    bank, conf = Bank(customers, days=90, rows_per_customer=10), folder / "themecast.yaml"
    if not conf.exists():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(prepare, bank, campaigns, folder).result()
    command = [sys.executable, "-c", "from themecast.cli import main; main()", "plan", "--json"]
    command += ["--conf", str(conf), "--as-of", str(bank.end + timedelta(1))]
    with measure("plan") as whole:
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    details = json.loads(printed)
    assert details["total"]["messages"] > details["customers"] > 0.9 * customers
    sizes = {name: details[name] for name in ("customers", "sampled")}
    report(60 / whole.seconds, whole.peak_mb, seconds=whole.seconds, campaigns=campaigns, **sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, help="10,000 customers, or a million with --time")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--styles", nargs="+", choices=STYLES, default=STYLES)
    parser.add_argument("--histories", type=Path, help="real purchases, for the habit world")
    parser.add_argument("--jobs", type=int, default=2, help="processes")
    parser.add_argument("--time", action="store_true", help="time the command instead")
    parser.add_argument("--campaigns", type=int, default=20, help="with --time")
    parser.add_argument("--keep", type=Path, help="with --time: holds the bank for another run")
    given = parser.parse_args()
    if given.time:
        with tempfile.TemporaryDirectory() as folder:
            return time_command(given.size or 10**6, given.campaigns, given.keep or Path(folder))

    worlds = [name for name in given.worlds if given.histories or not WORLDS[name].needs_histories]
    if not worlds:
        parser.error("that world needs --histories")
    customers = given.size or 10_000
    one = partial(play, customers=customers, histories=given.histories)
    with measure("all") as whole, ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        runs = [pool.submit(one, *run) for run in product(worlds, given.styles, given.seeds)]
        figures = summary([run.result() for run in runs])
    ratio = figures["mean_error_of_one_night"]["value"] / figures["mean_error"]["value"]
    setup = {"customers": customers, "worlds": worlds, "seeds": given.seeds, "runs": len(runs)}
    report(ratio, whole.peak_mb, **setup, **figures)


if __name__ == "__main__":
    main()
