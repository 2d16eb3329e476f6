"""A night in a workspace that is a year old, beside the same night in a new one.

All have the same year of transactions. In the old ones these arrived night by night, and every
table has a commit for each night: a copy of a real night's rows, under an earlier day. One was
last maintained a week ago, and one never. --size is the number of customers.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

from harness import measure, report
from themecast import Themecast
from themecast.simulation import Bank, transactions
from themecast.workspace.session import start_spark

NIGHTS, SINCE_MAINTAINED, TIMED = 365, 6, 2
THEMES = ("Hotels", "Restaurants", "Groceries", "Fuel", "Airlines")


def settings(folder: Path, name: str, customers: int) -> dict[str, Any]:
    """The weekly work is left out of the timed nights."""
    quota = customers // 10
    return {
        "workspace": folder / name,
        "transactions": folder / "exports",
        "consent": "everyone",
        "training": {"models": ["frequency"], "retrain_days": 1000},
        "uplift": {"every_days": 366},
        "retention": {"every_days": None},
        "campaigns": [{"name": t.lower(), "theme": t, "value": 5, "quota": quota} for t in THEMES],
    }


def export(bank: Bank, folder: Path, start: date, end: date) -> None:
    rows = transactions(bank, None, start, end).drop_columns("transaction_id")
    pq.write_table(rows, folder / "exports" / f"{start}.parquet")


def earlier(rows: pa.Table, days: int) -> pa.Table:
    """The rows with every date and time moved back, and ids of their own."""
    for at, (name, column) in enumerate(zip(rows.column_names, rows.columns, strict=True)):
        if pa.types.is_temporal(column.type):
            moved = pc.subtract(column, pa.scalar(timedelta(days))).cast(column.type)
            rows = rows.set_column(at, rows.field(at), moved)
        elif name == "message_id":
            own = pc.binary_join_element_wise(column, str(days), "-")
            rows = rows.set_column(at, rows.field(at), own)
    return rows


def nights_of(table: Path, last: date, ages: range) -> Iterator[pa.Table]:
    """A table's rows for each commit of the nights so many days before the last real one."""
    rows = DeltaTable(table).to_pyarrow_dataset().to_table()
    if table.name == "transactions":
        day = rows["known_at"].cast(pa.date32())
        yield from (rows.filter(pc.equal(day, last - timedelta(age + 1))) for age in ages)
    elif table.name == "loads":
        latest = rows.sort_by("load")[-1:].to_pylist()[0]
        for age in ages:
            facts = json.loads(latest["facts"]) | {"spans": {}}
            entry = latest | {"load": -age, "file": f"{age}.parquet", "facts": json.dumps(facts)}
            yield pa.Table.from_pylist([entry], rows.schema)
    elif table.name == "runs":
        real = rows.filter(pc.equal(rows["as_of"], last).fill_null(True))
        yield from (earlier(real[n : n + 1], age) for age in ages for n in range(len(real)))
    elif table.name in ("outcomes", "credited_conversions"):
        real = rows.filter(pc.equal(rows["day"], last - timedelta(1)))
        yield from (earlier(real, age - 1) for age in ages)
    elif "as_of" in rows.column_names:
        real = rows.filter(pc.equal(rows["as_of"], last))
        yield from (earlier(real, age) for age in ages)


def commit_each(table: Path, parts: list[pa.Table]) -> None:
    """One write by delta-rs makes the files and their statistics; its commit is then split up."""
    if not (parts := [part for part in parts if len(part)]):
        return
    delta, draft = DeltaTable(table), table.with_name("draft")
    numbered = [part.append_column("n", pa.repeat(n, len(part))) for n, part in enumerate(parts)]
    partitions = delta.metadata().partition_columns
    write_deltalake(draft, pa.concat_tables(numbered), partition_by=["n", *partitions])
    lines = (draft / "_delta_log" / f"{0:020d}.json").read_text().splitlines()
    adds = [action["add"] for action in map(json.loads, lines) if "add" in action]
    adds.sort(key=lambda add: int(add["partitionValues"]["n"]))
    for version, add in enumerate(adds, delta.version() + 1):
        number = add["partitionValues"].pop("n")
        name = add["path"].partition("/")[2].replace("part-", f"part-{number}-")
        (table / name).parent.mkdir(exist_ok=True)
        (draft / add["path"]).rename(table / name)
        actions = [{"commitInfo": {"operation": "WRITE"}}, {"add": add | {"path": name}}]
        (table / "_delta_log" / f"{version:020d}.json").write_text(
            "\n".join(map(json.dumps, actions))
        )
        if version % 100 == 99:  # as delta-rs does; Spark makes one in every ten
            DeltaTable(table).create_checkpoint()
    shutil.rmtree(draft)


def grow_old(young: Path, old: Path, last: date, ages: range) -> None:
    for table in list((young / "tables").iterdir()):
        if table.name == "transactions":
            span = [f"{last - timedelta(age)}T00:00:00Z" for age in (ages[0] + 1, ages[-1])]
            DeltaTable(old / "tables" / table.name).delete(
                "known_at >= '{}' AND known_at < '{}'".format(*span)
            )
        commit_each(old / "tables" / table.name, list(nights_of(table, last, ages)))
    for checksum in old.glob("tables/*/_delta_log/._last_checkpoint.crc"):
        checksum.unlink()


def cpu_seconds() -> float:
    """Of this process, the JVM and the workers. Unlike the clock, it ignores other programs."""
    return sum(sum(p.cpu_times()[:4]) for p in (psutil.Process(), *psutil.Process().children(True)))


def main(customers: int, folder: Path) -> None:
    bank, spark = Bank(customers=customers, days=NIGHTS + 10), start_spark({}, small=True)
    names, last = ("new", "maintained", "neglected"), bank.end + timedelta(1)
    casts = {name: Themecast(settings(folder, name, customers), spark) for name in names}
    (folder / "exports").mkdir()
    for start, day in ((bank.start, bank.end), (bank.end, last)):
        export(bank, folder, start, day)
        casts["new"].nightly(day)

    young, kept = folder / "new", folder / "maintained"
    shutil.copytree(young, kept)
    grow_old(young, kept, last, range(NIGHTS, SINCE_MAINTAINED, -1))
    shutil.copytree(kept, folder / "neglected")
    long_ago = (datetime.now() - timedelta(60)).timestamp()
    for path in kept.glob("tables/**/*"):
        os.utime(path, (long_ago, long_ago))
    started = cpu_seconds()
    print(casts["maintained"].maintain(), file=sys.stderr)
    upkeep = round(cpu_seconds() - started, 1)
    for name in names[1:]:
        grow_old(young, folder / name, last, range(SINCE_MAINTAINED, 1, -1))

    seconds: dict[str, list[float]] = {name: [] for name in names}
    for day in (last + timedelta(night) for night in range(1, TIMED + 2)):
        export(bank, folder, day - timedelta(1), day)
        for name, cast in casts.items():
            spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()  # as in a new process
            started = cpu_seconds()
            with measure(name) as night:
                steps = cast.nightly(day).details["steps"]
            print({step["step"]: step["seconds"] for step in steps}, file=sys.stderr)
            seconds[name].append(round(cpu_seconds() - started, 1))
            print(f"{seconds[name][-1]} CPU seconds", file=sys.stderr)
    best = {name: min(each[1:]) for name, each in seconds.items()}
    report(best["new"] / best["maintained"], night.peak_mb, cpu_seconds=best | {"maintain": upkeep})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1_000)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().size, Path(scratch))
