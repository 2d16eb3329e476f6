"""Small nights built by hand or at random, with no Spark."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa

from themecast import hash_random
from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.facts import FACTS
from themecast.allocation.rules.reasons import Reason
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.spark.planning import plan_here
from themecast.config.settings import load_settings

DAY = date(2025, 3, 10)
PLAIN = {"workspace": "unused", "consent": "everyone", "holdout": 0, "exploration": 0}
PLAIN |= {"uplift": {"allocate": False}}  # a message is worth its score times its value


def campaign(name, **rules):
    """Its theme is its own unless one is given."""
    return {"name": name, "theme": name.upper(), "value": 10} | rules


def rulebook(campaigns, day=DAY, spent=None, **settings):
    conf = load_settings(PLAIN | {"campaigns": campaigns} | settings)
    return Rulebook(conf, load_campaigns(conf), day, spent or {})


def facts(book, scores, **columns):
    """Customers c0, c1, … with these scores by theme. Other columns are {row: value}."""
    scores = np.reshape(scores, (len(scores), len(book.subjects)))
    rows = [
        {
            "customer_id": f"c{row}",
            "identity": int(identity),
            "probabilities": scores[row].tolist(),
            "consent": 2 ** len(book.channels) - 1,
            "quiet": 0,
        }
        | {name: values[row] for name, values in columns.items() if row in values}
        for row, identity in enumerate(hash_random.bits(np.arange(len(scores))).view(np.int64))
    ]
    return pa.Table.from_pylist(rows, FACTS)


def night(book, scores, **columns):
    return plan_here(facts(book, scores, **columns), book, "test")


def by_customer(planned, column):
    rows = sorted(planned.decisions.to_pylist(), key=lambda row: int(row["customer_id"][1:]))
    return [row[column] for row in rows]


def bundles(planned):
    return by_customer(planned, "bundle")


def reasons(planned):
    return [[Reason(code) for code in codes] for codes in by_customer(planned, "reasons")]


def sent(name, days, channel="email"):
    return {"campaign": name, "channel": channel, "days": days}


def random_night(seed, customers, **settings):
    """A rulebook and facts in which any rule may be in force."""
    random = np.random.default_rng(seed)
    names, channels = [f"k{n}" for n in range(random.integers(2, 7))], ["email", "push", "sms"]

    def sometimes(chance, **rule):
        return rule if random.random() < chance else {}

    def count(share):
        return int(random.integers(0, share * customers + 2))

    def some(items, chance):
        return [item for item in items if random.random() < chance]

    campaigns = []
    for name in names:
        others, minimum = [other for other in names if other != name], count(0.3)
        rules = campaign(name, theme=f"T{random.integers(5)}", value=int(random.integers(1, 20)))
        rules |= sometimes(0.5, cost=0.5) | sometimes(0.2, min_score=0.25)
        rules |= sometimes(0.6, quota=minimum + count(0.3)) | sometimes(0.3, minimum=minimum)
        rules |= sometimes(0.2, cost=1, budget=3 * count(0.5), end=DAY + timedelta(2))
        rules |= sometimes(0.05, start=DAY + timedelta(1)) | sometimes(0.2, cooldown_days=2)
        rules |= sometimes(0.5, channels=some(channels, 0.6)) | {"groups": some("gh", 0.2)}
        rules |= {
            "never_with": some(others, 0.1),
            "not_within": dict.fromkeys(some(others, 0.05), 3),
        }
        rules |= sometimes(0.1, stop_after_conversion=False)
        rules |= sometimes(0.1, mandatory=True) or sometimes(0.2, holdout=0.2)
        campaigns.append(rules | sometimes(0.6, eligibility="age > 30"))
    policy = {
        "caps": {"per_day": int(random.integers(1, 4)), "per_week": 4},
        "channels": {
            name: sometimes(0.4, capacity=count(0.7))
            | sometimes(0.3, per_day=1)
            | sometimes(0.2, per_week=2)
            for name in channels
        },
        "holdout": 0.1,
    }
    book = rulebook(campaigns, spent={"k0": Decimal(2)}, **policy | settings)

    def history():
        days = random.integers(-9, 4, random.poisson(1.5))
        return [sent(random.choice([*names, "gone"]), day, random.choice(channels)) for day in days]

    everyone = range(customers)
    scores = random.random((customers, len(book.subjects)))
    return book, facts(
        book,
        scores.round(1) if seed % 2 else scores,
        consent={row: random.integers(8) for row in some(everyone, 0.4)},
        quiet={row: int(random.choice([2**48 - 1, 2**30 - 1])) for row in some(everyone, 0.1)},
        meets={row: some(range(len(names)), 0.8) for row in everyone},
        suppressed={row: some([*names, ""], 0.05) for row in everyone},
        converted={row: some(names, 0.05) for row in everyone},
        history={row: history() for row in everyone},
    )
