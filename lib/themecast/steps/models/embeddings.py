"""`themecast embeddings`: export the transformer's customer and theme embeddings as tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa

from themecast.errors import ThemecastError
from themecast.features.columns import FeatureColumns
from themecast.features.events import day_number
from themecast.features.histories import Histories
from themecast.models.base import is_fallback
from themecast.models.files import from_files
from themecast.steps.base import StepResult, step
from themecast.steps.features.outputs import feature_columns, stored_histories
from themecast.steps.models.champion import ModelStore
from themecast.tables.training import CUSTOMER_EMBEDDINGS, THEME_EMBEDDINGS
from themecast.training.history import Version
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from themecast.models.transformer.model import Transformer


@step("embeddings")
def embeddings(workspace: Workspace, as_of: date) -> StepResult:
    """Write a day's embeddings, from its features and the champion or the newest transformer."""
    from pyspark.sql import functions as F

    stored = stored_histories(workspace, as_of)
    store = ModelStore(workspace)
    version = _transformer(store, as_of)
    files = store.registry.files(version)

    embed = partial(_embed, files, feature_columns(workspace), day_number(as_of))
    rows = (
        stored.frame(workspace)
        .mapInArrow(embed, "customer_id string, embedding array<float>")
        .withColumn("model_version", F.lit(version.number))
    )
    customers = workspace.replace_day(CUSTOMER_EMBEDDINGS, as_of, rows).rows

    model = cast("Transformer", from_files(files))
    themes = [
        {"theme": theme, "embedding": vector, "model_version": version.number}
        for theme, vector in zip(model.card.vocabulary.names, model.theme_embeddings(), strict=True)
    ]
    workspace.replace_day(THEME_EMBEDDINGS, as_of, THEME_EMBEDDINGS.rows(themes))
    return StepResult(
        [f"Embeddings of {customers:,} customers and {len(themes):,} themes, by {version}."],
        {"customers": customers, "themes": len(themes)},
        {"model_version": version.number},
    )


def _transformer(store: ModelStore, as_of: date) -> Version:
    if version := store.newest(["transformer"], as_of):
        return version
    raise ThemecastError(
        f"Embeddings come from the transformer, and none that fits the settings was trained by "
        f"{as_of}. Run `themecast train --model transformer --as-of {as_of}`."
    )


def _embed(
    files: dict[str, bytes], columns: FeatureColumns, as_of: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    model = cast("Transformer", from_files(files))
    for batch in batches:
        histories = Histories.from_columns(batch, as_of, columns.theme_names, columns.retention)
        vectors = model.customer_embeddings(histories)
        offsets = np.arange(len(vectors) + 1, dtype=np.int32) * vectors.shape[1]
        embedding = pa.ListArray.from_arrays(offsets, vectors.ravel())
        rows = pa.record_batch({"customer_id": batch["customer_id"], "embedding": embedding})
        yield rows.filter(~is_fallback(histories))
