"""Allocation against OR-Tools' min-cost flow on the whole problem. All values are simulated.

python benchmarks/allocation.py                     the kernel, on each of `CASES`
python benchmarks/allocation.py --size 100000 --campaigns 300 --shape themes
python benchmarks/allocation.py --whole-night       1,000 campaigns beside 20, from new rows to
                                                    published messages; 300,000 customers
python benchmarks/allocation.py --spark 2500000,10000000 --campaigns 50
                                                    allocation through Spark, at each size
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

from harness import measure, report
from themecast.allocation.kernel import allocate_with_bound

CAP = 2
SHAPES = {
    "distinct": "skewed scores times each campaign's value; every quota binds",
    "tied": "three distinct values",
    "new_customers": "half of the customers have the same scores",
    "tiny": "the distinct values times 1e-9",
    "loose": "no quota binds",
    "themes": "six campaigns to a theme, which rank customers alike; half of the pairs are open",
    "identical": "every campaign has the same values",
    "tight": "quotas for one customer in fifty",
    "crowded": "quotas for about as many messages as the caps allow",
    "minimums": "a third of the campaigns must send exactly their quota",
    "sparse": "six campaigns to a theme, each open to 2% of the customers",
    "rare": "likewise, with three campaigns open to each customer",
    "heavy_tail": "log-normal values, and quotas that differ a thousandfold",
}
CASES = [
    (100_000, 300, "themes"),
    *((1_000_000, 20, shape) for shape in list(SHAPES)[:5]),
    *((50_000, 300, shape) for shape in ("tied", "identical", "tight", "crowded", "minimums")),
    (50_000, 300, "heavy_tail"),
    (100_000, 1_000, "sparse"),
    (20_000, 1_000, "themes"),
]


def make_problem(shape: str, customers: int, campaigns: int) -> tuple[np.ndarray, ...]:
    """Values, quotas and minimums. Usually 30% of values are NaN, and quotas allow 1.5 each."""
    random = np.random.default_rng(0)
    per_theme = {"themes": 6, "sparse": 6, "rare": 6, "identical": campaigns}.get(shape, 1)
    scores = random.beta(0.6, 6, (customers, -(-campaigns // per_theme)))
    values = scores.take(np.arange(campaigns) // per_theme, axis=1)
    values *= random.uniform(3, 30, 1 if shape == "identical" else campaigns)
    messages = {"tight": 0.02, "crowded": 2.1, "loose": 3 * campaigns}.get(shape, 1.5)
    quotas = (random.uniform(1 / 3, 5 / 3, campaigns) * messages * customers / campaigns).astype(
        int
    )
    if shape == "tied":
        values = random.integers(1, 4, values.shape).astype(float)
    elif shape == "new_customers":
        values[customers // 2 :] = values.mean(axis=0)
    elif shape == "tiny":
        values *= 1e-9
    elif shape == "heavy_tail":
        values = random.lognormal(0, 2, values.shape)
        quotas = (np.geomspace(0.01, 10, campaigns) * customers / campaigns).astype(int) + 1
    closed = {"themes": 0.5, "sparse": 0.98, "rare": 1 - 3 / campaigns}.get(shape, 0.3)
    values[random.random(values.shape, np.float32) < closed] = np.nan
    minimums = quotas * (np.arange(campaigns) % 3 == 0) * (shape == "minimums")
    return values, quotas * (2 if shape == "minimums" else 1) - minimums, minimums


def whole_flow(
    values: np.ndarray, quotas: np.ndarray, cap: ArrayLike, minimums: ArrayLike = 0
) -> np.ndarray:
    """The baseline: the quickest of three networks tried, built from arrays, with coarse costs."""
    customers, campaigns = values.shape
    rows, columns = np.nonzero(values > 0)
    found = values[rows, columns]
    costs = -np.rint(found * (10**5 / found.max())).astype(np.int64)
    people, offers = np.arange(customers), customers + np.arange(campaigns)
    source, sink, flow = customers + campaigns, customers + campaigns + 1, SimpleMinCostFlow()

    def add(*tail_head_room_cost: ArrayLike) -> np.ndarray:
        return flow.add_arcs_with_capacity_and_unit_cost(*np.broadcast_arrays(*tail_head_room_cost))

    arcs = add(rows, offers[columns], 1, costs)
    room, least = np.broadcast_to(cap, customers).sum(), np.broadcast_to(minimums, campaigns)
    add(source, people, cap, 0)
    add(offers, sink, quotas - least, 0)
    add([source], sink, room, 0)
    flow.set_nodes_supplies([source, sink, *offers], [room, least.sum() - room, *-least])
    assert flow.solve() == flow.OPTIMAL
    chosen = np.zeros(values.shape, bool)
    chosen[rows, columns] = flow.flows(arcs) > 0
    return chosen


def compare(customers: int, campaigns: int, shape: str) -> dict[str, float]:
    values, quotas, minimums = make_problem(shape, customers, campaigns)
    label = f"{customers:,} x {campaigns:,}, {shape}"
    with measure(f"{label}, ours") as ours:
        chosen, bound = allocate_with_bound(values, quotas, CAP, minimums)
    with measure(f"{label}, min-cost flow") as baseline:
        exact = whole_flow(values, quotas, CAP, minimums)
    sent, value, optimum = chosen.sum(axis=0), values[chosen].sum(), values[exact].sum()
    assert ((minimums <= sent) & (sent <= quotas)).all()
    assert (chosen.sum(axis=1) <= CAP).all()
    assert 0.999 * bound <= value <= bound and optimum <= bound
    return {
        "ratio": round(baseline.seconds / ours.seconds, 1),
        "seconds": ours.seconds,
        "baseline_seconds": baseline.seconds,
        "share_of_optimum": round(value / optimum, 7),
        "proven_gap": round(1 - value / bound, 7),
        "peak_mb": ours.peak_mb,
        "baseline_peak_mb": baseline.peak_mb,
    }


def compare_kernels(cases: list[tuple[int, int, str]]) -> None:
    allocate_with_bound([[1.0]], [1], CAP)  # imports
    results = {"{} x {}, {}".format(*case): compare(*case) for case in cases}
    worst = min(result["ratio"] for result in results.values())
    report(worst, int(max(result["peak_mb"] for result in results.values())), shapes=results)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--size", type=int, help="customers")
    parser.add_argument("--campaigns", type=int)
    parser.add_argument("--shape", choices=SHAPES, action="append", help="all, if left out")
    parser.add_argument("--spark", metavar="SIZES", help="numbers of customers, split by commas")
    night = parser.add_argument_group("a whole night")
    night.add_argument("--whole-night", action="store_true")
    night.add_argument("--nights", type=int, default=2, help="before the timed one")
    night.add_argument("--rows", type=int, default=30, help="transactions of each customer")
    night.add_argument("--model", default="transformer")
    night.add_argument("--keep", type=Path, help="a folder; the next run times its next night")
    given = parser.parse_args()
    if given.whole_night:
        from allocation_nights import Bank, compare_nights

        bank = Bank(customers=given.size or 300_000, days=120, rows_per_customer=given.rows)
        compare_nights(bank, given.nights, given.model, given.keep)
    elif given.spark:
        from allocation_spark import measure_nights

        measure_nights([int(size) for size in given.spark.split(",")], given.campaigns or 20)
    elif given.size or given.campaigns or given.shape:
        size = given.size or 1_000_000, given.campaigns or 20
        compare_kernels([(*size, shape) for shape in given.shape or SHAPES])
    else:
        compare_kernels(CASES)


if __name__ == "__main__":
    main()
