"""Finding the open pairs of customers and campaigns, against Spark's own evaluation of the rules.

Each of the conditions is open to about 2% of the customers. The rival is the quickest plain form
that was found: generated code, with each theme's feature already in a column of its own.
"""

import argparse
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from harness import fastest, measure, report
from themecast.allocation.audiences.matching import open_campaigns
from themecast.allocation.rules.themes import ThemeFinder
from themecast.config.campaigns import Campaign
from themecast.config.settings import load_settings
from themecast.steps.contacts.outputs import AudienceLists
from themecast.steps.decisions.outputs import Audiences
from themecast.workspace import Workspace
from themecast.workspace.session import start_spark

THEMES, BOUGHT = 90, 15


def checksum(rows: DataFrame) -> tuple[int, int]:
    pairs = rows.selectExpr("customer_id", "explode(meets) AS at")
    return tuple(pairs.selectExpr("count(*)", "sum(hash(customer_id, int(at)))").collect()[0])


def from_files(spark: SparkSession, folder: Path, customers: int, campaigns: int) -> dict:
    """As many pairs from an audience file for each campaign: checked, read and matched."""
    rng, size = np.random.default_rng(0), customers // 50
    listed = []
    for at in range(campaigns):
        ids = rng.choice(customers, size, replace=False)
        (folder / f"{at}.csv").write_text("\n".join(["customer_id", *map(str, ids)]))
        listed.append(Campaign(name=f"c{at}", value=1, audience=folder / f"{at}.csv"))
    workspace = Workspace(load_settings({"workspace": folder / "workspace"}), spark)
    everyone = spark.range(customers).selectExpr("string(id) AS customer_id")
    spark.sparkContext.setJobGroup("files", "")
    with workspace.tracking(), measure("files") as timed:
        lists = AudienceLists(workspace, listed)
        finder = ThemeFinder(None, lambda _: None)
        audiences = Audiences(workspace, date.today(), dict(enumerate(listed)), lists, finder, None)
        pairs, _ = checksum(audiences.open_pairs(everyone).on(date.today()))
    assert pairs == size * campaigns
    jobs = len(spark.sparkContext.statusTracker().getJobIdsForGroup("files"))
    return {"seconds": timed.seconds, "jobs": jobs, "peak_memory_mb": timed.peak_mb}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=300_000)
    parser.add_argument("--campaigns", type=int, default=1_000)
    args = parser.parse_args()
    spark = start_spark({})
    with tempfile.TemporaryDirectory() as folder:
        spark.range(args.customers).selectExpr(
            "string(id) AS customer_id",
            "concat('region ', pmod(hash(id, 1), 5)) AS region",
            "double(pmod(hash(id, 2), 70) + 18) AS age",
            f"transform(sequence(1, {BOUGHT}), n -> 'theme ' || (id + 6 * n) % {THEMES}) themes",
            f"transform(sequence(1, {BOUGHT}), n -> pmod(hash(id, n), 5)) AS counts",
        ).write.parquet(f"{folder}/customers")
        customers = spark.read.parquet(f"{folder}/customers")
        customers = customers.withColumn("count_30d", F.map_from_arrays("themes", "counts"))

        def condition(at: int, count: str) -> str:
            return f"region = 'region {at % 5}' AND {count} > 0 AND age >= {25 + at // THEMES}"

        numbers = range(args.campaigns)
        conditions = {at: condition(at, f"count_30d['theme {at % THEMES}']") for at in numbers}
        ours = open_campaigns(customers, conditions, {}, {"count_30d": 0.0})
        wide = (f"coalesce(count_30d['theme {n}'], 0) AS theme_{n}" for n in range(THEMES))
        tests = (f"if({condition(at, f'theme_{at % THEMES}')}, {at}, -1)" for at in numbers)
        # The filter keeps whole-stage generation, whose one method would be too long, from failing.
        meets = f"concat(array_remove(array({', '.join(tests)}), -1), filter(counts, n -> n < 0))"
        plain = customers.selectExpr("*", *wide).selectExpr("customer_id", f"{meets} AS meets")
        found: dict[str, tuple[int, int]] = {}
        timed = {
            name: fastest(name, [lambda n=name, r=rows: found.update({n: checksum(r)})] * 2)
            for name, rows in (("ours", ours), ("spark", plain))
        }
        files = from_files(spark, Path(folder), args.customers, args.campaigns)
    assert found["ours"] == found["spark"], found
    report(
        timed["spark"].seconds / timed["ours"].seconds,
        timed["ours"].peak_mb,
        seconds={name: each.seconds for name, each in timed.items()},
        from_files=files,
        open_share=round(found["ours"][0] / args.customers / args.campaigns, 4),
    )


if __name__ == "__main__":
    main()
