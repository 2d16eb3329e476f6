"""How often the 95% intervals cover a simulated truth.

Each seed is a small bank whose nights the real allocator decides, under binding quotas, a cap and
a cool-down. Outcomes arrive late, scores follow what is known, and customers come back day after
day. A message helps some customers and puts others off.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from themecast.allocation.night import plan_night
from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.facts import FACTS, Facts
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.screening import screen
from themecast.allocation.solver.problem import InMemory
from themecast.causal.examples import Examples
from themecast.causal.holdouts import Baseline, lift
from themecast.causal.intervals import Estimate, Moments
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


def coverage(seeds: int = 600) -> dict[str, float]:
    """The share of intervals that cover, by kind."""
    hits = defaultdict(list)
    for seed in range(seeds):
        for name, estimate, truth in intervals(seed):
            hits[name].append(estimate.covers(truth))
    return {name: round(float(np.mean(covered)), 3) for name, covered in hits.items()}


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
            "allocation": {"seed": seed},
        }
    )
    facts = Facts(table, Rulebook(conf, load_campaigns(conf), START + timedelta(day)))
    block = screen(facts, 0).block
    choice = plan_night(InMemory([block]), facts.book).choose(block)
    columns = {
        "as_of": np.full(CUSTOMERS, np.datetime64(facts.book.as_of)),
        "unit": facts.table["customer_id"].cast(pa.int64()).to_numpy(),
        "bundle": choice.chosen,
        "propensity": choice.propensities,
        "explored": choice.explored,
        "holdout": facts.holdout,
        "scores": facts.scores,
    }
    return {name: column[np.argsort(columns["unit"])] for name, column in columns.items()}


def _judge(log: Columns) -> Finding:
    who, what = np.nonzero(np.outer(log["holdout"], np.ones(len(NAMES))))
    controls = Examples(
        log["unit"][who],
        np.array(NAMES)[what],
        log["scores"][who, what],
        np.zeros((len(who), 0)),
        None,
        np.zeros(len(who), bool),
        log["converted"][who, what],
    )
    positions = dict.fromkeys(np.unique(log["as_of"]).tolist(), range(len(NAMES)))
    costs = np.full(len(NAMES), COST)
    replay = Replay(NAMES, VALUES, costs, Baseline.of(controls, NAMES), positions)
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
    parser.add_argument("--size", type=int, default=600, help="The number of seeds.")
    print(json.dumps(coverage(parser.parse_args().size)))
