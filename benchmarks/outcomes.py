"""A night with two years of `outcomes`, beside the same night with the 90 days that it learns from.

The bank is small, so that the rows of `outcomes` are most of what a night could read. --size is
their number per day: deliveries, purchases that follow no message, and 1% credited conversions.
"""

import argparse
import shutil
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
from deltalake import write_deltalake
from pyspark.sql import SparkSession

from aging import THEMES, cpu_seconds, export, settings
from harness import measure, report
from themecast import Themecast
from themecast.simulation import Bank
from themecast.tables.outcomes import CREDITED_CONVERSIONS, OUTCOMES
from themecast.workspace.session import start_spark

CUSTOMERS, DAYS, TIMED = 1_000, {"young": 90, "old": 730}, 2


def day_of_outcomes(day: date, size: int) -> pa.Table:
    """Of customers who are not the bank's, so that both workspaces send the same messages."""
    random = np.random.default_rng(day.toordinal())
    share, ids = random.random(size), pa.array(random.integers(10**9, 10**10, size)).cast("string")
    times = np.datetime64(day, "us") + random.integers(0, 86_400 * 10**6, size)
    is_purchase = share >= 0.3
    columns = {
        "customer_id": ids,
        "campaign": random.choice([theme.lower() for theme in THEMES], size),
        "message_id": pa.array(ids.to_numpy(zero_copy_only=False), mask=share >= 0.31),
        "kind": np.where(is_purchase, "conversion", "delivery"),
        "timestamp": times,
        "known_at": times,
        "day": pa.repeat(day, size),
        "source": np.where(is_purchase, "transactions", "reported"),
    }
    schema = OUTCOMES.arrow_schema
    return pa.table({n: columns.get(n, pa.nulls(size)) for n in schema.names}).cast(schema)


def rows_read(spark: SparkSession) -> int:
    """From files, by all of the session's stages so far."""
    context = spark._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    none = spark.sparkContext._gateway.new_array(spark._jvm.double, 0)
    stages = context.statusStore().stageList(None, False, False, none, None)
    return sum(stages.apply(at).inputRecords() for at in range(stages.size()))


def main(size: int, folder: Path) -> None:
    bank, spark = Bank(customers=CUSTOMERS, days=100), start_spark({}, small=True)
    casts = {name: Themecast(settings(folder, name, CUSTOMERS), spark) for name in DAYS}
    (folder / "exports").mkdir()
    last = bank.end + timedelta(1)
    for start, day in ((bank.start, bank.end), (bank.end, last)):
        export(bank, folder, start, day)
        casts["young"].nightly(day)
    shutil.copytree(folder / "young", folder / "old")
    for name, days in DAYS.items():
        tables = folder / name / "tables"
        shutil.rmtree(tables / CREDITED_CONVERSIONS.name)  # the next night makes it from `outcomes`
        for first in range(days, 0, -10):  # files of ten days, as `maintain` would merge them
            ages = range(first, first - 10, -1)
            rows = pa.concat_tables(day_of_outcomes(bank.end - timedelta(a), size) for a in ages)
            write_deltalake(tables / OUTCOMES.name, rows, mode="append")

    seconds: dict[str, list[float]] = {name: [] for name in DAYS}
    read = {}
    for day in (last + timedelta(night) for night in range(1, TIMED + 2)):
        export(bank, folder, day - timedelta(1), day)
        sent = set()
        for name, cast in casts.items():
            rows_before, started = rows_read(spark), cpu_seconds()
            with measure(name) as night:
                sent.add(cast.nightly(day).counts["decide.messages"])
            seconds[name].append(round(cpu_seconds() - started, 1))
            read[name] = rows_read(spark) - rows_before
            print(f"{seconds[name][-1]} CPU seconds, {read[name]:,} rows read", file=sys.stderr)
        assert len(sent) == 1
    best = {name: min(each[1:]) for name, each in seconds.items()}
    stored = {name: days * size for name, days in DAYS.items()}
    figures = {"cpu_seconds": best, "rows_read": read, "outcomes": stored}
    report(best["young"] / best["old"], night.peak_mb, **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=50_000, help="outcomes per day")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().size, Path(scratch))
