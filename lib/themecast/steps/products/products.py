"""`themecast products`: the month's next-product recommendations, and `themecast similar`."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.ingest.text import mask
from themecast.models.products.base import NETWORKS, card_of, from_files
from themecast.models.products.inputs import ProductInputs
from themecast.models.products.panel import HoldingsPanel, Span
from themecast.runtime.buckets import COUNTS, replace_days
from themecast.runtime.runs import Run
from themecast.steps.base import StepResult, exclusive, step
from themecast.steps.failures import reported
from themecast.steps.models.outputs import ROWS_PER_SHARD, Files
from themecast.steps.products import products_train
from themecast.steps.products.outputs import ProductsRecord, month_run, recommended
from themecast.steps.products.products_inputs import PastMonths, ProductStore
from themecast.steps.sources.outputs import ingest, latest_load
from themecast.tables.products import (
    PRODUCT_CUSTOMER_EMBEDDINGS,
    PRODUCT_RECOMMENDATIONS,
)
from themecast.training.history import Version
from themecast.training.products.recommend import latest_cases, recommendations
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from themecast.models.products.neural import Neural

log = logging.getLogger(__name__)

MAX_SIMILAR = 1000
_TOP = "top "


def products(workspace: Workspace, as_of: date) -> StepResult:
    """Load what is new, and then bring the month's recommendations up to date."""
    _ = PastMonths(workspace, as_of).source
    with exclusive(workspace):
        loaded, result = ingest(workspace), refresh(workspace, as_of)
    lines = loaded.lines * loaded.changed + result.lines
    changed, seconds = loaded.changed or result.changed, loaded.seconds + result.seconds
    return StepResult(lines, loaded.counts | result.counts, result.details, changed, seconds)


@step("products")
def refresh(
    workspace: Workspace, as_of: date, *, allow_stale: bool = False, keep_champion: bool = False
) -> StepResult:
    """Train if the holdings or the recipes are new, and score. Otherwise Spark is not started.

    Args:
        keep_champion: If training fails and a champion fits, score with it and say so.
    """
    done, month = month_run(workspace, as_of), as_of.replace(day=1)
    # A month has one set of recommendations, so an earlier day of it never brings an older model.
    past = PastMonths(workspace, max(as_of, done.record.day) if done else as_of)
    store = ProductStore(workspace, past.as_of)
    recipes = products_train.untried(past, store)
    if (
        done
        and _needs_no_scoring(past, store, done)
        and (not recipes or done.record.tried == _tried(past))
    ):
        return StepResult.repeat(done)
    if not (allow_stale or past.source.allow_stale):
        past.check_fresh()
    try:
        trained = products_train.train(past, store, recipes) if recipes else StepResult([])
    except Exception as error:
        if not (keep_champion and (champion := store.fitting_champion(past.as_of))):
            raise
        line, _ = reported(f"TRAINING FAILED, so {champion} stays champion.", error)
        trained = StepResult([line], {"failed": 1})

    champion, embedder = _versions(store, past.as_of)
    kernel = _Scorer(
        past.span, *((v.number, store.registry.files(v)) for v in (champion, embedder))
    )
    log.info("Recommending products for %s", f"{month:%Y-%m}")
    written = replace_days(
        workspace,
        kernel,
        {"rows": past.rows(kernel.reads_themes)},
        [PRODUCT_CUSTOMER_EMBEDDINGS, PRODUCT_RECOMMENDATIONS],
        month,
        workspace.partitions(past.cells(kernel.reads_themes) / ROWS_PER_SHARD),
    )
    customers, rows = written.counts["customers"], written.rows[PRODUCT_RECOMMENDATIONS.name]
    firsts = {k.removeprefix(_TOP): n for k, n in written.counts.items() if k.startswith(_TOP)}
    line = f"Ranked products for {customers:,} customers for {month:%Y-%m}, with {champion}."
    record = ProductsRecord(
        cache_key=_cache_key(past, store),
        day=past.as_of,
        tried=None if "failed" in trained.counts else _tried(past),
        transactions=latest_load(workspace),
        model=champion.origin.recipe.model,
        model_version=champion.number,
        products=list(past.products),
        top_products=dict(sorted(firsts.items(), key=lambda pair: (-pair[1], pair[0]))),
        standing=[line, *past.notes()],
    )
    counts = trained.counts | {"customers": customers, "recommendations": rows}
    return StepResult(trained.lines + record.standing, counts, trained.details | record.details())


@step("similar", reads_only=True)
def similar(workspace: Workspace, as_of: date, customer: str, top: int = 10) -> StepResult:
    """The customers with the nearest embeddings, by an exact search of all of them in Spark."""
    if not 1 <= top <= MAX_SIMILAR:
        raise ThemecastError(f"--top is {top:,}. Give a number from 1 to {MAX_SIMILAR:,}.")
    table, month, customer = PRODUCT_CUSTOMER_EMBEDDINGS, as_of.replace(day=1), customer.strip()
    recommended(workspace, as_of)
    found = workspace.collect(table, ["embedding"], as_of=month, customer_id=customer)
    if not len(found):
        raise ThemecastError(
            f"Customer {mask(customer)!r} has no embedding for {month:%Y-%m}. Check the id, "
            "leading zeros included, and that `products.models` has network or article."
        )
    from pyspark.sql import functions as F

    others = workspace.read_day(table, month).where(F.col("customer_id") != customer)
    own = found["embedding"][0].as_py()
    cosine = sum((F.col("embedding")[at] * value for at, value in enumerate(own)), F.lit(0.0))
    nearest = others.select("customer_id", F.round(cosine, 6).alias("similarity"))
    rows = nearest.orderBy(F.desc("similarity"), "customer_id").limit(top).toArrow().to_pylist()
    lines = [f"The customers most like {customer} in {month:%Y-%m}, by cosine:"]
    lines += [f"  {row['customer_id']}  {row['similarity']:.3f}" for row in rows]
    return StepResult(lines, {"similar": len(rows)}, {"similar": rows}, changed=False)


@dataclass(frozen=True)
class _Scorer:
    """One bucket's recommendations and embeddings. Each model is its version and its files."""

    span: Span
    champion: tuple[str, Files]
    embedder: tuple[str, Files]

    @property
    def reads_themes(self) -> bool:
        return any(card_of(files).themes for _, files in (self.champion, self.embedder))

    def __call__(self, bucket: Mapping[str, pa.Table]) -> Iterator[tuple[str, pa.RecordBatch]]:
        if "rows" not in bucket:
            return
        panel = HoldingsPanel.from_arrow(bucket["rows"], self.span)
        if not (cases := latest_cases(panel)).size:
            return
        rows = recommendations(from_files(self.champion[1]), panel, cases)
        yield PRODUCT_RECOMMENDATIONS.name, _stamped(rows, self.champion[0])
        firsts = pc.value_counts(rows.filter(pc.field("rank") == 1)["product"]).to_pylist()
        counts = {"customers": cases.size} | {_TOP + f["values"]: f["counts"] for f in firsts}
        yield COUNTS.name, pa.record_batch({"key": list(counts), "n": list(counts.values())})
        if card_of(self.embedder[1]).name in NETWORKS:
            model = cast("Neural", from_files(self.embedder[1]))
            vectors = model.embed(ProductInputs.of(model.card, panel), cases)
            offsets = np.arange(len(vectors) + 1, dtype=np.int32) * vectors.shape[1]
            embedding = pa.ListArray.from_arrays(offsets, vectors.ravel())
            rows = {"customer_id": panel.ids.take(cases.customer), "embedding": embedding}
            yield (
                PRODUCT_CUSTOMER_EMBEDDINGS.name,
                _stamped(pa.record_batch(rows), self.embedder[0]),
            )


def _stamped(rows: pa.RecordBatch, version: str) -> pa.RecordBatch:
    return rows.append_column("model_version", pa.repeat(version, len(rows)))


def _versions(store: ProductStore, as_of: date) -> tuple[Version, Version]:
    """The champion; and for embeddings the champion again, or else the newest network that fits."""
    champion = store.fitting_champion(as_of)
    assert champion
    return champion, store.newest(NETWORKS, as_of) or champion


def _cache_key(past: PastMonths, store: ProductStore) -> str:
    return fingerprint([past.digest, past.basis, [v.number for v in _versions(store, past.as_of)]])


def _tried(past: PastMonths) -> str:
    conf = past.workspace.conf
    return fingerprint([conf.products.model_dump(), conf.models.seed])


def _needs_no_scoring(past: PastMonths, store: ProductStore, done: Run[ProductsRecord]) -> bool:
    """Once one of the month's nights has run, new transactions count as known too late for it."""
    workspace, month = past.workspace, past.as_of.replace(day=1)
    has_night = (workspace.runs.last_day("score") or date.min) >= month
    return (
        store.fitting_champion(past.as_of) is not None
        and workspace.runs.is_current(done, _cache_key(past, store))
        and (has_night or done.record.transactions == latest_load(workspace))
    )
