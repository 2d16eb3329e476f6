"""Scoring, table to table, beside the same weights in stock PyTorch behind predict_batch_udf.

--size is the number of customers. --shapes picks history lengths like Oklahoma's (`mixed`, which
gives `ratio`) or `full` ones. --keep DIR holds the prepared workspaces for another run.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType
from xgboost import XGBRegressor
from xgboost.spark import SparkXGBRegressor, SparkXGBRegressorModel

import spenders
import stock_model
from banks import open_workspace
from harness import FOR_WORKERS, fastest, report
from themecast.config.scoring import Scoring
from themecast.config.training import RegistrySettings, Training
from themecast.features.events import ThemeNames, day_date, day_number
from themecast.features.histories import Histories
from themecast.models.files import card_of, from_files
from themecast.models.tabular import feature_rows
from themecast.steps.features.features import features
from themecast.steps.features.outputs import STATE_COLUMNS
from themecast.steps.models.champion import champion
from themecast.steps.models.score import score
from themecast.steps.models.train import train
from themecast.steps.sources.ingest import ingest, theme_names
from themecast.tables.features import CUSTOMER_FEATURES
from themecast.tables.scores import THEME_PREDICTIONS
from themecast.workspace import Workspace
from themecast.workspace.session import start_spark

EVE, DAY = day_date(spenders.END), day_date(spenders.END + 1)
TRAINED_ON = 2000
TOP = 5


def prepare(spark: SparkSession, folder: Path, shape: str, size: int) -> Workspace:
    """A champion, and features for two nights between which a fifth of the customers spend."""
    campaigns = [{"name": f"c{n}", "theme": spenders.THEMES[n], "value": 1} for n in range(5)]
    quick = {"transformer": {"epochs": 1, "examples_per_epoch": 20_000}}  # size, not fit, matters
    workspace = open_workspace(spark, folder, themes="as_given", campaigns=campaigns, models=quick)
    if workspace.runs.latest("features", DAY):
        return workspace
    (folder / "exports").mkdir(parents=True)
    lengths, year = spenders.lengths_like(shape, size), range(spenders.END - 300, spenders.END)

    def export(first: int, counts: np.ndarray, days: range) -> None:
        rows = spenders.as_export(spenders.purchases(first, counts, days))
        pq.write_table(rows, folder / "exports" / f"{days.start}-{first}.parquet")

    export(0, lengths[:TRAINED_ON], year)
    ingest(workspace)
    train(workspace, EVE, model="transformer")
    if shape == "mixed":
        train(with_xgboost(workspace), EVE, model="xgboost")
    for first in range(TRAINED_ON, size, 50_000):
        export(first, lengths[first : first + 50_000], year)
    export(0, (np.arange(size) % 5 == 0).astype(int), range(spenders.END, spenders.END + 1))
    ingest(workspace)
    features(workspace, EVE)
    features(workspace, DAY)
    return workspace


def stock_function(workspace: Workspace, day: date) -> Callable[[], Callable[..., dict]]:
    """The `make_predict_fn` of predict_batch_udf."""
    files, names = champion(workspace, day).files, ThemeNames(theme_names(workspace))
    retention = workspace.conf.features.retention()

    def load() -> Callable[..., dict]:
        model = from_files(files)

        def predict(events: np.ndarray, summary: np.ndarray) -> dict[str, np.ndarray]:
            cells = {"events": events, "summary": summary}
            rows = pa.record_batch({name: pa.array(c, pa.binary()) for name, c in cells.items()})
            histories = Histories.from_columns(rows, day_number(day), names, retention)
            top = stock_model.predict(model, histories, TOP)
            return {
                name: t.numpy() for name, t in zip(("column", "next", "window"), top, strict=True)
            }

        return predict

    return load


def best_batch_size(workspace: Workspace) -> int:
    """The stock function's quickest batch size, on one core as in a task."""
    torch.set_num_threads(1)
    rows = workspace.read_day(CUSTOMER_FEATURES, DAY).select(*STATE_COLUMNS).limit(2048).toPandas()
    predict, seconds = stock_function(workspace, DAY)(), {}
    for size in (1024, 512, 256, 128, 64, 32):
        started = perf_counter()
        for first in range(0, len(rows), size):
            predict(*(rows[c].to_numpy()[first : first + size] for c in ("events", "summary")))
        seconds[size] = perf_counter() - started
    return min(seconds, key=seconds.__getitem__)


def stock_scoring(workspace: Workspace, batch_size: int, out: Path) -> None:
    result = StructType.fromDDL("column array<long>, next array<float>, window array<float>")
    udf = predict_batch_udf(
        stock_function(workspace, DAY), return_type=result, batch_size=batch_size
    )
    names = F.lit(list(card_of(champion(workspace, DAY).files).vocabulary.names))
    top = workspace.read_day(CUSTOMER_FEATURES, DAY).withColumn("top", udf("events", "summary"))
    ranked = F.posexplode(F.arrays_zip("top.column", "top.next", "top.window"))
    top.select("customer_id", ranked).select(
        "customer_id",
        (F.col("pos") + 1).alias("rank"),
        names[F.col("col.column")].alias("theme"),
        F.col("col.next").alias("probability"),
        F.col("col.window").alias("probability_in_window"),
    ).write.format("delta").mode("overwrite").save(str(out))


def predictions(workspace: Workspace) -> pa.Table:
    return workspace.collect(THEME_PREDICTIONS, as_of=DAY)


def check(ours: pa.Table, theirs: pa.Table, tolerance: float) -> None:
    """The same probabilities, and the same themes but where two all but tie."""
    order = [("customer_id", "ascending"), ("rank", "ascending")]
    a, b = (rows.sort_by(order).to_pandas() for rows in (ours, theirs))
    same = a.theme == b.theme
    assert a.customer_id.equals(b.customer_id) and same.mean() > 0.999
    np.testing.assert_allclose(a.probability, b.probability, 0, tolerance)
    np.testing.assert_allclose(
        a.probability_in_window[same], b.probability_in_window[same], 0, tolerance
    )


def compare(workspace: Workspace, folder: Path, shape: str) -> dict[str, float]:
    afresh = fastest(
        f"{shape}: afresh", [partial(score, workspace, d, afresh=True) for d in (EVE, DAY)]
    )
    fresh = predictions(workspace)
    # Another `top` makes each run real work, where the same settings would make it a no-op.
    usual = fastest(
        f"{shape}: usual night", [partial(score, with_top(workspace, n), DAY) for n in (6, TOP)]
    )
    check(predictions(workspace), fresh, 1e-5)

    batch_size = best_batch_size(workspace)
    stock = fastest(
        f"{shape}: stock", [partial(stock_scoring, workspace, batch_size, folder / "stock")]
    )
    check(fresh, workspace.spark.read.format("delta").load(str(folder / "stock")).toArrow(), 1e-4)
    return {
        "ratio": round(stock.seconds / afresh.seconds, 2),
        "usual_night_ratio": round(stock.seconds / usual.seconds, 2),
        "afresh_seconds": afresh.seconds,
        "usual_night_seconds": usual.seconds,
        "stock_seconds": stock.seconds,
        "stock_batch_size": batch_size,
        "peak_mb": afresh.peak_mb,
        "worker_mb": afresh.worker_mb,
        "stock_peak_mb": stock.peak_mb,
    }


def compare_xgboost(workspace: Workspace, folder: Path) -> dict[str, float]:
    """Our whole step, beside nothing but the boosters' transform on rows made beforehand."""
    workspace = with_xgboost(workspace)
    ours = fastest("xgboost", [partial(score, workspace, DAY, afresh=True)] * 2)
    model = from_files(champion(workspace, DAY).files)
    card, names = model.card, ThemeNames(theme_names(workspace))

    def as_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            histories = Histories.from_columns(batch, day_number(DAY), names, card.retention)
            rows = feature_rows(card, histories)
            owners = batch["customer_id"].take(np.r_[histories.themes.rows, : len(batch)])
            lists = pa.ListArray.from_arrays(
                np.arange(0, rows.size + 1, rows.shape[1]), rows.ravel()
            )
            yield pa.record_batch({"customer_id": owners, "features": lists})

    stored = workspace.read_day(CUSTOMER_FEATURES, DAY).select(*STATE_COLUMNS)
    rows = workspace.scratch(
        stored.mapInArrow(as_rows, "customer_id string, features array<float>")
    )
    for target, booster in model.boosters.items():
        regressor = XGBRegressor()
        regressor.load_model(booster.save_raw("ubj"))
        estimator = SparkXGBRegressor(prediction_col=target)
        rows = estimator._copyValues(SparkXGBRegressorModel(regressor)).transform(rows)
    write = rows.drop("features").write.format("delta").mode("overwrite")
    theirs = fastest("xgboost.spark", [partial(write.save, str(folder / "transformed"))] * 2)
    ratio = round(theirs.seconds / ours.seconds, 2)
    return {"ratio": ratio, "seconds": ours.seconds, "transform_seconds": theirs.seconds}


def with_top(workspace: Workspace, top: int) -> Workspace:
    return changed(workspace, scoring=Scoring(top=top))


def with_xgboost(workspace: Workspace) -> Workspace:
    """The same tables with a registered model of their own."""
    return changed(workspace, training=Training(registry=RegistrySettings(name="xgboost")))


def changed(workspace: Workspace, **settings: object) -> Workspace:
    return Workspace(workspace.conf.model_copy(update=settings), workspace.spark)


def main(size: int, shapes: list[str], folder: Path) -> None:
    spark = start_spark(FOR_WORKERS)
    results = {}
    for shape in shapes:
        own = folder / f"{shape}-{size}"
        workspace = prepare(spark, own, shape, size)
        results[shape] = compare(workspace, own, shape)
        if shape == "mixed":
            results["xgboost"] = compare_xgboost(workspace, own)
    first = results[shapes[0]]
    report(first["ratio"], int(first["peak_mb"]), customers=size, **results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200_000)
    parser.add_argument("--shapes", nargs="+", choices=["mixed", "full"], default=["mixed", "full"])
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(given.size, given.shapes, given.keep or Path(scratch))
