"""Features, table to table: a full build and a night, beside native Spark.

--size is the number of customers, each with about 100 transactions a year. With --years 10 the same
customers are also given ten times the history, and a night is timed on that.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import native_features
from banks import load_days, open_workspace
from harness import Measurement, fastest, report
from themecast.features.events import EVENT
from themecast.features.ragged import Ragged
from themecast.simulation import Bank
from themecast.steps.features.features import features
from themecast.steps.sources.ingest import theme_names
from themecast.tables.features import CUSTOMER_FEATURES
from themecast.tables.ingest import TRANSACTIONS
from themecast.workspace import Workspace
from themecast.workspace.session import start_spark

NIGHTS = 3


def main(customers: int, years: int, folder: Path) -> None:
    workspace, day, full, night = ours(customers, 1, folder)
    pivot, grouped = (baseline(workspace, day, folder, with_pivot) for with_pivot in (True, False))
    longer = ours(customers, years, folder / "longer")[2:] if years > 1 else ()
    report(
        pivot.seconds / full.seconds,
        full.peak_mb,
        night_ratio=round(pivot.seconds / night.seconds, 2),
        transactions=workspace.read(TRANSACTIONS).count(),
        full_seconds=full.seconds,
        night_seconds=night.seconds,
        pivot_seconds=pivot.seconds,
        without_pivot_seconds=grouped.seconds,
        worker_mb=full.worker_mb,
        baseline_peak_mb=pivot.peak_mb,
        **{
            f"longer_{n}_seconds": m.seconds
            for n, m in zip(("full", "night"), longer, strict=False)
        },
    )


def ours(
    customers: int, years: int, folder: Path
) -> tuple[Workspace, date, Measurement, Measurement]:
    """The workspace, its last night, and the timings of a full build and of a night."""
    bank = Bank(customers=customers, days=365 * years, rows_per_customer=100 * years)
    days = [bank.end + timedelta(night) for night in range(NIGHTS + 1)]
    workspace = open_workspace(start_spark({}), folder)
    load_days(workspace, bank, bank.start, bank.end)
    rebuilds = [partial(features, workspace, days[0], rebuild=True)] * (3 if years == 1 else 1)
    full = fastest(f"full build, {years} y", rebuilds)

    def nights() -> Iterator[Callable[[], object]]:
        for yesterday, day in pairwise(days):
            load_days(workspace, bank, yesterday, day)
            yield partial(features, workspace, day)

    return workspace, days[-1], full, fastest(f"night, {years} y", nights())


def baseline(workspace: Workspace, day: date, folder: Path, with_pivot: bool) -> Measurement:
    """Time a native build, and check that it agrees with our last incremental night."""
    name = "pivot" if with_pivot else "without_pivot"
    known = F.col("known_at") < workspace.start_of(day)
    purchases = workspace.read(TRANSACTIONS).where(known & (F.col("amount") > 0))

    def build() -> None:
        if with_pivot:
            rows = native_features.with_pivot(purchases, day, list(theme_names(workspace)[1:]))
        else:
            rows = native_features.without_pivot(purchases, day)
        rows.write.format("delta").mode("overwrite").save(str(folder / name))

    timing = fastest(f"native, {name}", [build] * 2)
    theirs = workspace.spark.read.format("delta").load(str(folder / name))
    check(sample(workspace.read_day(CUSTOMER_FEATURES, day)), sample(theirs))
    return timing


def sample(rows: DataFrame) -> pa.Table:
    some = rows.where((F.pmod(F.hash("customer_id"), F.lit(50)) == 0) & (F.size("themes") > 0))
    return some.toArrow().sort_by("customer_id").combine_chunks()


def check(ours: pa.Table, theirs: pa.Table) -> None:
    assert len(ours) and ours["customer_id"] == theirs["customer_id"]
    arrays = [name for name in theirs.column_names if name not in ("customer_id", "sequence")]
    by_theme = [
        rows.select(["customer_id", *arrays]).to_pandas().explode(arrays) for rows in (ours, theirs)
    ]
    mine, native = (rows.set_index(["customer_id", "themes"]).sort_index() for rows in by_theme)
    assert mine.index.equals(native.index)
    np.testing.assert_allclose(mine.astype(float), native.astype(float), rtol=1e-5, atol=1e-9)
    events = Ragged.from_binary(ours["events"].chunk(0), EVENT).last(native_features.LENGTH)
    times = theirs["sequence"].chunk(0).flatten().field("timestamp").cast("int64").to_numpy()
    np.testing.assert_array_equal(events.values["time"], times // 10**6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--years", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(given.size, given.years, Path(scratch))
