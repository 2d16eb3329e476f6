"""A night as a good engineer would glue it together, on Delta: native Spark aggregates and
windows, stock PyTorch behind predict_batch_udf, and OR-Tools on the whole problem.

python benchmarks/glue.py FOLDER, where `nightly.py` has laid out its tables and `job.pickle`.

It does less than our night. It checks no row, shows the model only the last 100 purchases, and
neither explores, learns, nor records why.
"""

import json
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

import native_features
from allocation import whole_flow
from harness import FOR_WORKERS
from themecast import hash_random
from themecast.features.definitions import Retention
from themecast.features.events import EVENT, MILLS, ThemeNames, day_number
from themecast.features.histories import Histories
from themecast.models.files import card_of, from_files
from themecast.workspace.session import start_spark

TOP, PER_DAY, PER_WEEK, COOLDOWN, HOLDOUT = 5, 2, 5, 7, 0.05
BATCH_SIZE = 128
"""The quickest of 32 to 1,024, as `scoring.py` finds."""


@dataclass(frozen=True)
class Job:
    as_of: date
    export: str
    campaigns: list[dict]
    model: dict[str, bytes]
    theme_names: ThemeNames
    retention: Retention


@dataclass(frozen=True)
class Night:
    spark: SparkSession
    folder: Path
    job: Job

    def read(self, name: str) -> DataFrame:
        return self.spark.read.format("delta").load(str(self.folder / name))

    def append(self, name: str, rows: DataFrame) -> None:
        rows.write.format("delta").mode("append").save(str(self.folder / name))

    def ingest(self) -> None:
        rows = self.spark.read.parquet(self.job.export).withColumnRenamed(
            "merchant", "merchant_raw"
        )
        labels = self.spark.read.parquet(str(self.folder / "labels"))
        rows = rows.join(F.broadcast(labels), ["category", "merchant_raw"], "left")
        kind = dict(self.read("transactions").dtypes)["amount"]
        self.append("transactions", rows.withColumn("amount", F.col("amount").cast(kind)))

    def features(self) -> None:
        known = (F.col("known_at") < self.job.as_of) & (F.col("amount") > 0)
        purchases = self.read("transactions").where(known)
        self.append("features", native_features.without_pivot(purchases, self.job.as_of))

    def score(self) -> None:
        length, events = native_features.LENGTH, F.col("sequence")
        fields = [
            F.transform(events["timestamp"], lambda at: F.unix_seconds(at)),
            events["theme_id"],
            events["merchant_id"],
            events["amount"],
        ]
        padding = F.array_repeat(F.lit(0), length - F.size(events))
        udf = predict_batch_udf(
            stock_function(self.job),
            return_type=StructType.fromDDL(
                "column array<long>, next array<float>, window array<float>, scores array<float>"
            ),
            batch_size=BATCH_SIZE,
            input_tensor_shapes=[[length]] * len(fields),
        )
        scored = udf(*(F.concat(field, padding) for field in fields)).alias("scored")
        rows = self.read("features").select("customer_id", scored)
        self.append("predictions", rows.select("customer_id", "scored.*"))

    def allocate(self) -> float:
        as_of, campaigns = self.job.as_of, self.job.campaigns
        names = [campaign["name"] for campaign in campaigns]
        place = F.array_position(F.lit(names), F.col("campaign")) - 1
        age = F.datediff(F.lit(as_of), "as_of")
        recent = self.read("messages").where(F.col("as_of") >= as_of - timedelta(COOLDOWN))
        converted = self.read("outcomes").where("message_id IS NOT NULL")
        past = recent.select("customer_id", "campaign", (age < 7).alias("this_week")).union(
            converted.select("customer_id", "campaign", F.lit(False))
        )
        closed = past.groupBy("customer_id").agg(
            F.count_if("this_week").alias("sent"), F.collect_set(place).alias("closed")
        )
        identity = F.xxhash64("customer_id").alias("identity")
        cap = F.least(F.lit(PER_DAY), PER_WEEK - F.coalesce("sent", F.lit(0))).alias("cap")
        rows = self.read("predictions").join(closed, "customer_id", "left")
        rows = (
            rows.select("customer_id", "scores", "closed", cap, identity).toArrow().combine_chunks()
        )

        scores = rows["scores"].chunk(0).flatten().to_numpy().reshape(len(rows), -1)
        values = scores * np.array([campaign["value"] for campaign in campaigns])
        shut = rows["closed"].chunk(0)
        values[shut.value_parent_indices().to_numpy(), shut.flatten().to_numpy()] = np.nan
        values[hash_random.uniform("holdout", "", rows["identity"].to_numpy()) < HOLDOUT] = np.nan
        quotas = np.array([campaign["quota"] for campaign in campaigns])
        who, what = np.nonzero(whole_flow(values, quotas, rows["cap"].to_numpy()))
        sent = {
            "customer_id": rows["customer_id"].take(who),
            "campaign": pa.array(names).take(what),
        }
        messages = self.spark.createDataFrame(pa.table(sent)).withColumn("as_of", F.lit(as_of))
        self.append("messages", messages)
        return float(values[who, what].sum())


def stock_function(job: Job) -> Callable[[], Callable[..., dict]]:
    """The `make_predict_fn` of predict_batch_udf."""
    files, names, retention = job.model, job.theme_names, job.retention
    day, vocabulary = day_number(job.as_of), card_of(files).vocabulary.names
    wanted = [vocabulary.index(campaign["theme"]) for campaign in job.campaigns]

    def load() -> Callable[..., dict]:
        import stock_model

        model = from_files(files)

        def predict(
            time: np.ndarray, theme: np.ndarray, merchant: np.ndarray, amount: np.ndarray
        ) -> dict[str, np.ndarray]:
            held = theme > 0
            events = np.zeros(held.sum(), EVENT)
            fields = time, theme, merchant, np.rint(amount * MILLS)
            for name, values in zip(EVENT.names, fields, strict=True):
                events[name] = values[held]
            nothing = dict.fromkeys(("events", "summary"), pa.nulls(len(time), pa.binary()))
            empty = Histories.from_columns(pa.record_batch(nothing), day, names, retention)
            histories = empty.advance(held.nonzero()[0], events, day)
            next_theme, in_window = stock_model.probabilities(model, histories)
            best, columns = next_theme.topk(TOP)
            return {
                "column": columns.numpy(),
                "next": best.numpy(),
                "window": in_window.gather(1, columns).numpy(),
                "scores": in_window[:, wanted].numpy(),
            }

        return predict

    return load


def main(folder: Path) -> None:
    night = Night(
        start_spark(FOR_WORKERS | {"spark.sql.session.timeZone": "UTC"}),
        folder,
        pickle.loads((folder / "job.pickle").read_bytes()),
    )
    seconds = {}
    for stage in (night.ingest, night.features, night.score, night.allocate):
        started = perf_counter()
        value = stage()
        seconds[stage.__name__] = round(perf_counter() - started, 1)
    (folder / "result.json").write_text(json.dumps({"value": value, "steps": seconds}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
