"""Whole nights of allocation through Spark, with the default holdout and exploration."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from harness import FOR_WORKERS, measure, report
from themecast import hash_random
from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.past import PAST
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.spark.gather import gather
from themecast.allocation.spark.planning import plan
from themecast.config.settings import load_settings
from themecast.response.policy import ResponsePolicy
from themecast.runtime.files import StoragePath
from themecast.runtime.remote import frame_of
from themecast.workspace.session import start_spark


def make_rulebook(customers: int, campaigns: int) -> Rulebook:
    """Each campaign has its own theme. Quotas add up to about 1.5 messages a customer."""
    random = np.random.default_rng(0)
    listed = [
        {
            "name": f"campaign-{n}",
            "theme": f"theme-{n}",
            "value": round(random.uniform(3, 30), 2),
            "cost": 0.05,
            "quota": int(random.uniform(0.5, 2.5) * customers / campaigns),
        }
        for n in range(campaigns)
    ]
    conf = load_settings({"workspace": "unused", "consent": "everyone", "campaigns": listed})
    book = Rulebook(conf, load_campaigns(conf), date(2025, 3, 10))
    policy = ResponsePolicy.assumed(conf, book.campaigns, book.as_of)
    return replace(book, response=replace(policy, customers=customers))


def make_scores(spark: SparkSession, customers: int, themes: int) -> DataFrame:
    def score(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            draws = hash_random.uniform(batch["id"].to_numpy()[:, None], np.arange(themes))
            flat = (draws.astype(np.float32) ** 8).ravel()
            lists = pa.FixedSizeListArray.from_arrays(flat, themes).cast(pa.list_(pa.float32()))
            yield pa.record_batch(
                {"customer_id": batch["id"].cast("string"), "probabilities": lists}
            )

    return spark.range(customers).mapInArrow(
        score, "customer_id string, probabilities array<float>"
    )


def measure_nights(sizes: list[int], campaigns: int) -> None:
    """From scores to audited Parquet rows. The ratio is 1 where time is linear in customers."""
    spark, results = start_spark(FOR_WORKERS), {}
    for size in [60_000, *sizes]:  # the first warms the JVM and the workers
        book = make_rulebook(size, campaigns)
        facts = gather(make_scores(spark, size, campaigns), [], book)
        with tempfile.TemporaryDirectory() as folder, measure(f"{size:,} customers") as run:
            planned = plan(
                facts,
                frame_of(spark, PAST.insert(0, pa.field("customer_id", pa.string())).empty_table()),
                size,
                book,
                "benchmark",
                partial(_new_folder, folder),
            )
        results[size] = {
            "seconds": run.seconds,
            "seconds_per_million": round(run.seconds / size * 10**6, 1),
            "driver_mb": run.driver_mb,
            "worker_mb": run.worker_mb,
            "peak_mb": run.peak_mb,
            "messages": int(planned.night.sent.sum()),
            "solver_gap": max(solution.gap for solution in planned.night.solutions),
            "share_left_by_exploration": planned.totals.values.sum() / planned.night.optimum.value,
            "share_of_priority_order": planned.night.priority_order_value
            / planned.night.optimum.value,
        }
    first, last = results[sizes[0]], results[sizes[-1]]
    ratio = first["seconds_per_million"] / last["seconds_per_million"]
    report(ratio, int(last["peak_mb"]), campaigns=campaigns, sizes={n: results[n] for n in sizes})


def _new_folder(parent: str) -> StoragePath:
    return StoragePath.of(tempfile.mkdtemp(dir=parent))
