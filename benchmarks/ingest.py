"""Ingest beside Spark's plain CSV-to-Delta copy, on a simulated bank's export.

The copy is given the schema and checks nothing. Ingest checks every row, finds repeats, cleans
merchants and gives themes. The target is a ratio of at least 0.5.
"""

import argparse
import tempfile
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.csv
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from harness import Measurement, measure, report
from themecast.config.settings import load_settings
from themecast.simulation import Bank, transactions
from themecast.steps.sources.ingest import ingest
from themecast.tables.ingest import TRANSACTIONS
from themecast.workspace import Workspace
from themecast.workspace.session import start_spark

TYPES = {"timestamp": "timestamp", "known_at": "timestamp", "amount": "decimal(18,2)"}
CUSTOMERS_AT_ONCE = 5_000


def write_export(path: Path, rows: int, with_ids: bool) -> list[str]:
    """Write one CSV file of about this many rows, and return its columns."""
    bank = Bank(customers=rows // 100)
    with path.open("wb") as file:
        for first in range(0, bank.customers, CUSTOMERS_AT_ONCE):
            part = transactions(bank, range(first, min(first + CUSTOMERS_AT_ONCE, bank.customers)))
            part = part if with_ids else part.drop_columns("transaction_id")
            for name in ("timestamp", "known_at"):
                seconds = pc.floor_temporal(part[name], unit="second").cast("timestamp[s]")
                part = part.set_column(part.column_names.index(name), name, seconds)
            options = pyarrow.csv.WriteOptions(include_header=not first, quoting_style="none")
            pyarrow.csv.write_csv(part, file, options)
    return part.column_names


def totals(rows: DataFrame) -> list[tuple[object, ...]]:
    sums = F.count("*"), F.sum("amount"), F.sum(F.unix_seconds("timestamp")), F.max("customer_id")
    return [tuple(row) for row in rows.select(*sums).collect()]


def compare(
    spark: SparkSession, folder: Path, rows: int, with_ids: bool
) -> tuple[Measurement, Measurement, int]:
    """Our load and the plain copy of one export, and its number of rows."""
    folder.mkdir()
    export, copy = folder / "export.csv", str(folder / "copy")
    schema = ", ".join(
        f"{name} {TYPES.get(name, 'string')}" for name in write_export(export, rows, with_ids)
    )
    workspace = Workspace(load_settings({"workspace": folder, "transactions": export}), spark)
    with measure(f"{folder.name}, plain copy") as plain:
        reader = workspace.spark.read.schema(schema).option("header", True)
        reader.csv(str(export)).write.format("delta").save(copy)
    with measure(f"{folder.name}, ingest") as ours:
        read = ingest(workspace).counts["read"]
    if totals(workspace.read(TRANSACTIONS)) != totals(spark.read.format("delta").load(copy)):
        raise SystemExit("The two tables differ.")
    return ours, plain, read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=5_000_000, help="rows in the export")
    size = parser.parse_args().size
    spark = start_spark({})
    with tempfile.TemporaryDirectory() as work:
        compare(spark, Path(work, "warm-up"), min(size, 300_000), with_ids=True)
        ours, plain, rows = compare(spark, Path(work, "with ids"), size, with_ids=True)
        bare, bare_plain, _ = compare(spark, Path(work, "no ids"), size, with_ids=False)
    report(
        plain.seconds / ours.seconds,
        ours.peak_mb,
        rows=rows,
        seconds=ours.seconds,
        baseline_seconds=plain.seconds,
        baseline_peak_memory_mb=plain.peak_mb,
        ratio_without_ids=round(bare_plain.seconds / bare.seconds, 2),
        seconds_without_ids=bare.seconds,
        baseline_seconds_without_ids=bare_plain.seconds,
    )


if __name__ == "__main__":
    main()
