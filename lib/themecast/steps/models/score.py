"""`themecast score`: each customer's likeliest next themes, from the champion."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.features.events import ThemeNames, day_number
from themecast.ingest.text import key
from themecast.models.files import card_of
from themecast.runtime.buckets import COUNTS, Stored, replace_days
from themecast.runtime.runs import Run
from themecast.scoring.kernel import Scorer
from themecast.steps.base import StepResult, step
from themecast.steps.features.features import built_for, stored_histories
from themecast.steps.models.champion import Champion, champion
from themecast.steps.sources.ingest import theme_names
from themecast.steps.sources.ingest_log import days_past_feed
from themecast.tables.scores import CUSTOMER_SCORES, THEME_PREDICTIONS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

_FOR_ALLOCATION = ("customer_id", "probabilities", "model_version", "is_fallback")


@step("score")
def score(workspace: Workspace, as_of: date, *, afresh: bool = False) -> StepResult:
    """Write one day's predictions. `afresh` reuses nothing from an earlier run."""
    built, model = built_for(workspace, as_of), champion(workspace, as_of)
    card = card_of(model.files)
    campaigned = {key(c.theme) for c in load_campaigns(workspace.conf) if c.theme}
    themes = [theme for theme in card.vocabulary.names if key(theme) in campaigned]
    scorer = _scorer(workspace, as_of, model, themes)
    basis = fingerprint(
        [built.details["basis"], scorer.model_key, model.version, scorer.top, themes]
    )
    done = workspace.runs.latest("score", as_of)
    if done and not afresh and done.details["basis"] == basis and _is_current(workspace, done):
        return StepResult.repeat(done)

    log.info("Scoring %s customers", f"{built.counts['customers']:,}")
    inputs = {"histories": stored_histories(workspace, as_of)}
    if not afresh and (day := workspace.runs.last_day("score", before=as_of)):
        inputs["earlier"] = Stored(
            CUSTOMER_SCORES, day, ("customer_id", "encoding", "encoding_key")
        )
    written = replace_days(
        workspace,
        partial(_score_bucket, scorer, basis),
        inputs,
        [CUSTOMER_SCORES, THEME_PREDICTIONS],
        as_of,
        built.details["buckets"],
    )
    customers, seen = written.rows[CUSTOMER_SCORES.name], written.counts
    devices = sorted(name.removeprefix("on ") for name in seen if name.startswith("on "))
    details: dict[str, Any] = {
        "basis": basis,
        "model": card.name,
        "model_version": model.version,
        "devices": devices,
        "themes": themes,
        "vocabulary": card.vocabulary.names,
        "days_past_feed": days_past_feed(workspace, as_of),
    }
    line = (
        f"Scored {customers:,} customers with v{model.version} ({card.name}) "
        f"on {' and '.join(devices)}"
    )
    if seen["fallbacks"]:
        line += f"; {seen['fallbacks']:,} with no purchase got the fallback"
    counts = {"customers": customers, "fallbacks": seen["fallbacks"], "reused": seen["reused"]}
    return StepResult([f"{line}."], counts, details)


def vocabulary(workspace: Workspace, as_of: date) -> list[str]:
    """The themes that the day's model knows."""
    return list(_scored(workspace, as_of).details["vocabulary"])


def window_probabilities(workspace: Workspace, as_of: date, themes: Sequence[str]) -> DataFrame:
    """A row per customer, with the in-window `probabilities` of these themes in their order.

    Scoring stores those of the campaigns' themes. Others are computed now, and not stored.
    """
    from pyspark.sql import functions as F

    scored = _scored(workspace, as_of).details
    stored = scored["themes"]
    if set(themes) <= set(stored):
        rows = workspace.read_day(CUSTOMER_SCORES, as_of)
        picked = F.array([F.col("probabilities")[stored.index(theme)] for theme in themes])
        return rows.withColumn("probabilities", picked.cast("array<float>")).select(
            *_FOR_ALLOCATION
        )
    model = champion(workspace, as_of)
    if model.version != scored["model_version"]:
        raise ThemecastError(f"The champion has changed. Run `themecast score --as-of {as_of}`.")
    udf = partial(_for_allocation, _scorer(workspace, as_of, model, themes))
    ddl = ", ".join(
        f"{c.name} {c.type}" for c in CUSTOMER_SCORES.columns if c.name in _FOR_ALLOCATION
    )
    return stored_histories(workspace, as_of).frame(workspace).mapInArrow(udf, ddl)


def _scorer(workspace: Workspace, as_of: date, model: Champion, themes: Sequence[str]) -> Scorer:
    conf = workspace.conf
    return Scorer(
        model.files,
        model.version,
        day_number(as_of),
        ThemeNames(theme_names(workspace)),
        conf.features.retention(),
        conf.scoring.top,
        tuple(themes),
        conf.scoring.device,
        conf.scoring.batch_size,
    )


def _score_bucket(
    scorer: Scorer, basis: str, bucket: Mapping[str, pa.Table]
) -> Iterator[tuple[str, pa.RecordBatch]]:
    if "histories" not in bucket:
        return
    for scored in scorer(bucket["histories"].to_batches(), bucket.get("earlier")):
        stamp = pa.repeat(basis, len(scored.customers))
        yield CUSTOMER_SCORES.name, scored.customers.append_column("basis", stamp)
        yield THEME_PREDICTIONS.name, scored.predictions
        counts = {"key": list(scored.counts), "n": list(scored.counts.values())}
        yield COUNTS.name, pa.record_batch(counts)


def _for_allocation(scorer: Scorer, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return (scored.customers.select(_FOR_ALLOCATION) for scored in scorer(batches))


def _is_current(workspace: Workspace, run: Run) -> bool:
    return workspace.has_rows(CUSTOMER_SCORES, as_of=run.as_of, basis=run.details["basis"])


def _scored(workspace: Workspace, as_of: date) -> Run:
    run = workspace.runs.latest("score", as_of)
    if not run or not _is_current(workspace, run):
        raise ThemecastError(f"{as_of} has not been scored. Run `themecast score --as-of {as_of}`.")
    return run
