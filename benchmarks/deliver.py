"""`deliver` for a million messages, beside a plain Spark script that does the same.

Both run in the session that `deliver` starts. They read a consent list of every customer and a
suppression list, record what they hand over and what they withhold in Delta, and write CSV files by
channel. The script checks no row of the lists, matches ids exactly, and hands messages over twice
if it is cut off and run again.
"""

import argparse
import json
import tempfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from harness import measure, report
from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.spark.population import BLOCK_SIZE
from themecast.config.settings import load_settings
from themecast.runtime.runs import Run
from themecast.steps.delivery.deliver import deliver
from themecast.tables.decisions import CAMPAIGNS, MESSAGES
from themecast.workspace import Workspace

DAYS = [date(2025, 3, 10) + timedelta(n) for n in range(3)]
CHANNELS = ["email", "push", "sms"]
NAMES = [f"campaign-{n}" for n in range(20)]
FILE_ROWS = BLOCK_SIZE * 3 // 2
"""As `decide` writes them: a file for each block of customers."""


def write_lists(folder: Path, customers: pa.Array) -> None:
    """One in a hundred has withdrawn since the night, and as many are suppressed."""
    random = np.random.default_rng(0)
    answers = np.where(random.random(len(customers)) < 0.01, "no", "yes")
    consent = pa.table({"customer_id": customers, "consent": answers})
    pyarrow.csv.write_csv(consent, folder / "consent.csv")
    suppressed = customers.filter(random.random(len(customers)) < 0.01)
    pyarrow.csv.write_csv(pa.table({"customer_id": suppressed}), folder / "suppression.csv")


def publish(workspace: Workspace, day: date, customers: pa.Array, size: int) -> None:
    """A day of messages, written without Spark so that the JVM stays cold."""
    random = np.random.default_rng(day.toordinal())
    names = pa.array(NAMES).take(random.integers(len(NAMES), size=size))
    seconds = int(workspace.start_of(day).timestamp()) + 60 * random.integers(480, 1260, size)
    hashes = pa.array(np.frombuffer(random.bytes(16 * size).hex().encode(), "S32")).cast("string")
    known = {
        "message_id": pc.binary_join_element_wise(f"{day:%Y%m%d}", hashes, "-"),
        "customer_id": customers.take(random.permutation(size) % len(customers)),
        "campaign": names,
        "offer": names,
        "theme": pa.repeat("Hotels", size),
        "channel": pa.array(CHANNELS).take(random.integers(3, size=size)),
        "send_window": pa.repeat("morning", size),
        "send_at": pa.array(seconds * 10**6),
        "expires_at": pa.array((seconds // 14_400 + 1) * 14_400 * 10**6),
        "timing_propensity": pa.array(random.random(size)),
        "slot_propensity": pa.repeat(1.0, size),
        "score": pa.array(random.random(size, np.float32)),
        "expected_value": pa.array(random.random(size).round(6)),
        "cost": pa.repeat(Decimal("0.05"), size),
        "mandatory": pa.repeat(False, size),
        "explored": pa.array(random.random(size) < 0.1),
    }
    schema = MESSAGES.day_schema
    columns = [known.get(f.name, pa.nulls(size)).cast(f.type, safe=False) for f in schema]
    rows, folder = pa.table(columns, schema=schema), workspace.scratch_folder()
    files = [folder / f"{start}.parquet" for start in range(0, size, FILE_ROWS)]
    for number, file in enumerate(files):
        file.write_table(rows.slice(number * FILE_ROWS, FILE_ROWS))
    workspace.replace_day(MESSAGES, day, files)
    plans = [
        {"campaign": c.name, "position": at, "rules": c.model_dump_json(), "night": "{}"}
        | {"sent": pc.sum(pc.equal(names, c.name)).as_py(), "policy_version": "benchmark"}
        for at, c in enumerate(load_campaigns(workspace.conf))
    ]
    workspace.replace_day(CAMPAIGNS, day, CAMPAIGNS.rows(plans))
    details = {"policy_version": "benchmark"}
    workspace.runs.record(Run("decide", day, datetime.now(UTC), 0, {}, {}, {}, [], details))


def plain_spark(spark: SparkSession, folder: Path, day: date) -> None:
    def listed(name: str) -> DataFrame:
        return spark.read.csv(str(folder / name), header=True)

    columns = ["message_id", "customer_id", "campaign", "offer", "channel", "send_at", "expires_at"]
    columns += ["send_window", "placement", "position"]
    messages = spark.read.format("delta").load(str(folder / "workspace/tables/messages"))
    suppressed = listed("suppression.csv").distinct().withColumn("suppressed", F.lit(True))
    rows = (
        messages.where(F.col("as_of") == day)
        .join(listed("consent.csv"), "customer_id", "left")
        .join(F.broadcast(suppressed), "customer_id", "left")
        .withColumn("withheld", F.expr("NOT consent <=> 'yes' OR suppressed IS NOT NULL"))
        .select("as_of", *columns, "withheld")
    )
    record = str(folder / "plain-record")
    rows.write.format("delta").mode("append").partitionBy("as_of").save(record)
    handed = spark.read.format("delta").load(record).where(f"as_of = '{day}' AND NOT withheld")
    handed.select(columns).write.partitionBy("channel").csv(
        str(folder / "plain" / str(day)), header=True
    )


def ids_in(folder: Path) -> pa.ChunkedArray:
    only = pyarrow.csv.ConvertOptions(include_columns=["message_id"])
    files = [pyarrow.csv.read_csv(path, convert_options=only) for path in folder.rglob("*.csv")]
    return pa.concat_tables(files).sort_by("message_id")["message_id"]


def main(size: int, folder: Path) -> None:
    customers = pa.array(np.arange(size * 2 // 3) + 10**8).cast("string")
    write_lists(folder, customers)
    campaigns = [{"name": name, "theme": "Hotels", "value": 10} for name in NAMES]
    lists = {"consent": folder / "consent.csv", "suppression": folder / "suppression.csv"}
    conf = load_settings({"workspace": folder / "workspace", "campaigns": campaigns, **lists})
    for day in DAYS:
        publish(Workspace(conf), day, customers, size)
    spark, ours, plain = Workspace(conf).spark, [], []
    for day in DAYS:
        with measure("deliver") as run:
            result = deliver(Workspace(conf, spark), day, out=folder / "ours" / str(day))
        ours.append(run)
        with measure("plain Spark") as run:
            plain_spark(spark, folder, day)
        plain.append(run)
        assert ids_in(folder / "ours" / str(day)).equals(ids_in(folder / "plain" / str(day)))
        manifest = next((folder / "ours" / str(day)).glob("*/manifest.json"))
        assert json.loads(manifest.read_text())["messages"] == result.counts["messages"]
    best, plain_best = (min(run.seconds for run in runs[1:]) for runs in (ours, plain))
    report(
        plain_best / best,
        max(run.peak_mb for run in ours),
        messages=size,
        withheld=result.counts["withheld"],
        first_seconds=ours[0].seconds,
        warm_seconds=best,
        plain_first_seconds=plain[0].seconds,
        plain_warm_seconds=plain_best,
        driver_mb=max(run.driver_mb for run in ours),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().messages, Path(scratch))
