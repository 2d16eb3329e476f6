"""`themecast features --spine`: features for any customers on any days, as they were known."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.parquet as pq

from themecast.config.sources import Source
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field
from themecast.ingest.files import Export, find_exports, open_file
from themecast.ingest.layout import table_layout
from themecast.ingest.lists import read_list
from themecast.ingest.plan import plan_for
from themecast.ingest.text import key
from themecast.steps.base import StepResult, step
from themecast.steps.features.events import event_partitions, event_rows, feature_columns
from themecast.steps.out_file import check_out, gather
from themecast.steps.sources.outputs import ingest
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_KEYS = (Field("customer_id", "id", required=True), Field("as_of", "date", required=True))


def spine_features(workspace: Workspace, spine: DataFrame, *, wide: bool = False) -> DataFrame:
    """The spine's rows (`customer_id`, `as_of` and any others) with their features.

    There is a row per spine row and theme that has history. `wide` gives exactly one row per
    spine row instead, with arrays as in `customer_features`.
    """
    from themecast.ingest.scan import typed_frame

    if missing := [x.name for x in _KEYS if key(x.name) not in map(key, spine.columns)]:
        raise ThemecastError(f"The spine has no column {' or '.join(missing)}. Add it.")
    export, layout = Export("The spine", "table"), table_layout("The spine", spine.columns, _KEYS)
    if spine.dtypes[layout.positions["customer_id"]][1] in ("float", "double"):
        raise ThemecastError(
            "The spine's customer_id is floating-point. Make it text or an integer."
        )
    plan = plan_for(export, _source(workspace, "spine"), _KEYS, workspace.conf.timezone, layout)
    return _with_features(workspace, typed_frame(spine, replace(plan, has_long_ids=True)), wide)


@step("spine", reads_only=True)
def spine_to_file(
    workspace: Workspace, spine: str | Path, out: str | Path, *, wide: bool = False
) -> StepResult:
    """`spine_features` from a file in any format that ingest reads, to a Parquet file."""
    source = _source(workspace, str(spine))
    exports = find_exports(source)
    check_out(out)
    parts = workspace.scratch_files(_from_files(workspace, source, exports, wide))
    rows = gather(parts, pq.read_schema(parts[0].open()).remove_metadata(), Path(out))
    return StepResult([f"Wrote {rows:,} rows of features to {out}."], {"rows": rows})


def _source(workspace: Workspace, path: str) -> Source:
    feed = workspace.conf.transactions
    return Source.model_validate(
        {"path": path, "ids_are_tokens": bool(feed and feed.ids_are_tokens)}
    )


def _with_features(workspace: Workspace, spine: DataFrame, wide: bool) -> DataFrame:
    """`spine_features`, for a spine whose `_KEYS` have been read."""
    from themecast.features import frames

    if workspace.conf.transactions:
        ingest(workspace)
    columns = feature_columns(workspace)
    taken = {"theme", "attributes", "requested", *(name for name, _, _ in columns.described())}
    if clashes := taken.intersection(map(str.lower, spine.columns)):
        raise ThemecastError(
            f"The spine's column {min(clashes)!r} has the name of a feature column. Rename it."
        )
    rows = frames.for_spine(spine, event_rows(workspace), columns, event_partitions(workspace))
    return rows if wide else frames.by_theme(rows, columns.definitions)


def _from_files(
    workspace: Workspace, source: Source, exports: list[Export], wide: bool
) -> DataFrame:
    """The spine's own columns, such as labels, keep their types where the file has types."""
    from themecast.ingest.tables import open_table

    first = exports[0]
    if first.format == "delta":
        return spine_features(workspace, open_table(workspace.spark, first), wide=wide)
    layout = plan_for(first, source, _KEYS).layout
    if first.format == "parquet":
        return spine_features(workspace, _parquet(workspace, exports), wide=wide)
    keys = layout.positions.values()
    own = [Field(name) for at, name in enumerate(layout.header) if name and at not in keys]
    spine = read_list(workspace.spark, source, (*_KEYS, *own), workspace.conf.timezone)
    return _with_features(workspace, spine, wide)


def _parquet(workspace: Workspace, exports: list[Export]) -> DataFrame:
    # Spark cannot read times in nanoseconds, as pandas writes them, so they are rounded in a copy.
    folder, paths = workspace.scratch_folder(), [path for e in exports for path in e.paths]
    copies = [folder / f"{number}.parquet" for number in range(len(paths))]
    rounding = {"coerce_timestamps": "us", "allow_truncated_timestamps": True}
    for path, copy in zip(paths, copies, strict=True):
        with open_file(path) as stream, copy.writing() as target:
            file = pq.ParquetFile(stream)
            with pq.ParquetWriter(target, file.schema_arrow, **rounding) as writer:
                for batch in file.iter_batches():
                    writer.write_batch(batch)
    return workspace.read_files(copies).drop("__index_level_0__")
