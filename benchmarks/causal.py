"""How often the 95% intervals miss a simulated truth, on either side.

Each seed is a small bank whose nights the real allocator decides, under binding quotas, a cap and
a cool-down. Outcomes arrive late, scores follow what is known, and customers come back day after
day. A message helps some customers and puts others off. Further cases need no allocator, and have
skewed values, rare conversions or a tiny holdout.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from themecast.allocation.night import plan_night
from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.facts import FACTS, Facts
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.screening import screen
from themecast.allocation.solver.problem import InMemory
from themecast.causal.baseline import Baseline
from themecast.causal.holdouts import lift
from themecast.causal.intervals import Estimate, Moments
from themecast.causal.plain_log import Columns as LogColumns
from themecast.causal.replay import PLANS, Replay
from themecast.causal.verdict import Finding
from themecast.config.settings import load_settings

CUSTOMERS, DAYS, WINDOW, LATEST, EARLIER = 3_000, 11, 3, 2, 60
NAMES, VALUES, COST = ["a", "b", "c", "d"], np.array([10.0, 8.0, 6.0, 12.0]), 0.1
QUOTAS = {"current": (200, 200, 200, 100), "candidate": (100, 300, 200, 200)}
START = date(2025, 3, 1)

Columns = dict[str, np.ndarray]


class Bank:
    """Arrays are (customers, campaigns), with days first where there are days."""

    def __init__(self, seed: int) -> None:
        random, shape = np.random.default_rng(seed), (CUSTOMERS, len(NAMES))
        self.identities = random.integers(2**63, size=CUSTOMERS)
        self.rates = random.beta(0.8, 9, shape) * random.uniform(0.5, 1.3, (CUSTOMERS, 1))
        self.rates = self.rates.clip(max=1)
        self.effects = self.rates * random.choice([0.8, 0.0, -0.3], shape, p=[0.5, 0.35, 0.15])
        self.effects = np.minimum(self.effects, 1 - self.rates)
        self.earlier = random.binomial(EARLIER, self.rates)
        self.luck = random.random((DAYS, *shape))
        self.known_on = np.arange(DAYS)[:, None, None] + random.integers(0, LATEST + 1, shape)
        self.sent = np.zeros((DAYS, *shape), bool)

    @property
    def persuaded(self) -> np.ndarray:
        """What the messages so far add to each day's chance."""
        active = [self.sent[max(day - WINDOW + 1, 0) : day + 1].any(axis=0) for day in range(DAYS)]
        return np.array(active) * self.effects

    def bought(self, known_before: int) -> np.ndarray:
        return (self.luck < self.rates + self.persuaded) & (self.known_on < known_before)

    def worth(self, bundles: np.ndarray) -> float:
        """What a day's messages truly add."""
        gain = (1 - self.rates) ** WINDOW - (1 - self.rates - self.effects) ** WINDOW
        return float((bundles * (gain * VALUES - COST)).sum())

    def facts(self, day: int) -> pa.Table:
        daily = (self.earlier + self.bought(day).sum(axis=0) + 0.8) / (EARLIER + day + 10)
        who, when, what = np.nonzero(self.sent[:day].transpose(1, 0, 2))
        sends = [pa.array(NAMES).take(what), pa.repeat("email", len(who)), pa.array(when - day)]
        history = pa.StructArray.from_arrays(sends, ["campaign", "channel", "days"])
        columns = {
            "customer_id": pa.array(np.arange(CUSTOMERS)),
            "identity": pa.array(self.identities),
            "probabilities": _column(1 - (1 - daily) ** WINDOW),
            "consent": pa.repeat(1, CUSTOMERS),
            "quiet": pa.repeat(0, CUSTOMERS),
            "history": _lists(history, np.bincount(who, None, CUSTOMERS)),
        }
        nothing = pa.nulls(CUSTOMERS)
        return pa.table({f.name: columns.get(f.name, nothing).cast(f.type) for f in FACTS})


def intervals(seed: int) -> Iterator[tuple[str, Estimate, float]]:
    """Each estimate of one bank, with its kind and the truth."""
    bank, settled = Bank(seed), DAYS - LATEST
    days = []
    for day in range(settled):
        facts = bank.facts(day)
        decided = _decide(facts, day, seed, "current", exploration=0.3)
        bank.sent[day] = decided["bundle"]
        if day + WINDOW <= settled:
            days.append(decided | {p: _decide(facts, day, seed, p)["bundle"] for p in PLANS})
    bought, held = bank.bought(DAYS), days[0]["holdout"]

    counts, added = bought[:settled].sum(axis=0), bank.persuaded[:settled].sum(axis=(0, 1))
    for name, picks in [*(("campaign", row) for row in np.eye(len(NAMES))), ("overall", 1)]:
        scales = np.column_stack([np.ones(len(NAMES)) * picks, VALUES * picks])
        terms = np.hstack([counts @ scales, bank.earlier @ scales])
        found = lift(Moments.of(terms[~held]), Moments.of(terms[held]))
        yield f"uplift_{name}_conversions", found.conversions, added @ scales[:, 0]
        if name == "overall":
            yield "uplift_overall_value", found.value, added @ scales[:, 1]

    for day, decided in enumerate(days):
        decided["converted"] = bought[day : day + WINDOW].any(axis=0)
    candidate, current = (np.mean([bank.worth(day[plan]) for day in days]) for plan in PLANS)
    finding = _judge({name: np.concatenate([day[name] for day in days]) for name in days[0]})
    yield from ((name, estimate, candidate) for name, estimate in finding.estimates.items())
    yield "dr_difference", finding.difference, candidate - current


class Case(NamedTuple):
    """Customers who convert once at most, for a log-normal value."""

    customers: int = 3_000
    holdout: float = 0.05
    rate: float = 0.3
    sigma: float = 0.0
    factor: float = 1.0
    """By which the messages multiply the rate."""


CASES = {
    "equal values": Case(),
    "sigma 1": Case(sigma=1),
    "sigma 2": Case(sigma=2),
    "sigma 2, a gain": Case(sigma=2, factor=1.5),
    "sigma 2, a loss": Case(sigma=2, factor=0.6),
    "rare": Case(rate=0.01),
    "rare, sigma 1.5": Case(rate=0.02, sigma=1.5),
    "ten held out": Case(customers=200, sigma=1.5),
    "half held out": Case(holdout=0.5, sigma=1.5, factor=1.5),
}


def skewed_intervals(case: Case, seed: int) -> Iterator[tuple[str, Estimate, float]]:
    """The value added, against the holdout and by judging the holdout's policy off-policy."""
    random, count = np.random.default_rng(seed), case.customers
    held = np.arange(count) < case.holdout * count
    habit = random.uniform(0.2, 1.8, count)
    converted = random.random(count) < case.rate * habit * np.where(held, 1, case.factor)
    values = converted * random.lognormal(0, case.sigma, count)
    each = case.rate * (case.factor - 1) * np.exp(case.sigma**2 / 2)
    terms = np.column_stack([converted, values, habit])
    found = lift(Moments.of(terms[~held]), Moments.of(terms[held]))
    yield "holdout", found.value, each * habit[~held].sum()

    chances = np.where(held, case.holdout, 1 - case.holdout)
    columns = {"reward": values, "propensity": chances, "target_probability": held * 1.0}
    logs = [LogColumns().log(pa.record_batch(columns | {"unit": np.arange(count)}))]
    finding = LogColumns().judge(lambda function: function(logs))
    yield "off-policy", finding.difference, -each * (1 - case.holdout)


def misses(found: Iterable[tuple[str, Estimate, float]]) -> dict[str, list[float]]:
    """By kind, the shares of intervals that lie wholly above the truth, and wholly below."""
    sides = defaultdict(list)
    for name, estimate, truth in found:
        sides[name].append((estimate.low > truth, estimate.high < truth))
    return {name: np.mean(own, axis=0).round(3).tolist() for name, own in sides.items()}


def _decide(table: pa.Table, day: int, seed: int, plan: str, exploration: float = 0) -> Columns:
    """The day's decisions, in the customers' order."""
    campaigns = [
        {"name": name, "theme": name, "value": value, "cost": COST, "quota": quota}
        for name, value, quota in zip(NAMES, VALUES.tolist(), QUOTAS[plan], strict=True)
    ]
    conf = load_settings(
        {
            "workspace": "unused",
            "consent": "everyone",
            "campaigns": campaigns,
            "caps": {"cooldown_days": WINDOW},
            "holdout": 0.15,
            "exploration": exploration,
            "uplift": {"allocate": False},
            "allocation": {"seed": seed},
        }
    )
    facts = Facts(table, Rulebook(conf, load_campaigns(conf), START + timedelta(day)))
    block = screen(facts, 0).block
    choice = plan_night(InMemory([block]), facts.book).choose(block)
    bundle = np.zeros((len(facts), len(NAMES)), bool)
    bundle[block.rows, block.options] = choice.chosen
    columns = {
        "as_of": np.full(CUSTOMERS, np.datetime64(facts.book.as_of)),
        "unit": facts.table["customer_id"].cast(pa.int64()).to_numpy(),
        "bundle": bundle,
        "propensity": choice.propensities,
        "explored": choice.explored,
        "holdout": facts.holdout,
        "scores": facts.scores.reshape(len(NAMES), -1).T,
    }
    return {name: column[np.argsort(columns["unit"])] for name, column in columns.items()}


def _judge(log: Columns) -> Finding:
    who, what = np.nonzero(np.outer(log["holdout"], np.ones(len(NAMES))))
    held = log["unit"][who], what, log["scores"][who, what], log["converted"][who, what]
    positions = dict.fromkeys(np.unique(log["as_of"]).tolist(), range(len(NAMES)))
    replay = Replay(NAMES, VALUES, Baseline.of(*held, len(NAMES)), positions)
    log = log | {"paid": COST * log["bundle"].sum(axis=1)}
    either = (log["candidate"] | log["current"]).any(axis=1)
    rows = pa.record_batch({name: _column(column) for name, column in log.items()})
    logs = [replay.log(rows.filter(either & log["explored"]).sort_by("unit"))]
    return replay.judge(lambda function: function(logs), either.sum() / len(positions), (0, 0))


def _column(values: np.ndarray) -> pa.Array:
    """Marks by campaign become lists of names, as in `decisions`."""
    if values.ndim == 1:
        return pa.array(values)
    if values.dtype == bool:
        return _lists(pa.array(NAMES).take(np.nonzero(values)[1]), values.sum(axis=1))
    return _lists(pa.array(values.ravel()), np.full(len(values), len(NAMES)))


def _lists(items: pa.Array, sizes: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.append(0, sizes.cumsum()).astype(np.int32), items)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=400, help="The number of seeds.")
    seeds = parser.parse_args().size
    result: dict[str, object] = {
        name: misses(each for seed in range(3 * seeds) for each in skewed_intervals(case, seed))
        for name, case in CASES.items()
    }
    result["allocator"] = misses(each for seed in range(seeds) for each in intervals(seed))
    print(json.dumps(result))
