"""`themecast features --spine`: features for any customers on any days, as they were known."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from themecast.config.sources import Source
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field, Kind
from themecast.ingest.files import find_exports
from themecast.ingest.lists import read_list
from themecast.ingest.plan import plan_for
from themecast.steps.base import StepResult, step
from themecast.steps.ingest import ingest
from themecast.steps.ledger import feature_columns, ledger_partitions, ledger_rows
from themecast.steps.out_file import check_out, gather
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_KEYS = (Field("customer_id", "id", required=True), Field("as_of", "date", required=True))


def spine_features(workspace: Workspace, spine: DataFrame, *, wide: bool = False) -> DataFrame:
    """The spine's rows (`customer_id`, `as_of` and any others) with their features.

    There is a row per spine row and theme that has history. `wide` gives exactly one row per
    spine row instead, with arrays as in `customer_features`.
    """
    from pyspark.sql import functions as F

    from themecast.features import frames

    if missing := {key.name for key in _KEYS}.difference(map(str.lower, spine.columns)):
        raise ThemecastError(f"The spine has no column {' or '.join(sorted(missing))}. Add it.")
    if workspace.conf.transactions:
        ingest(workspace)
    columns = feature_columns(workspace)
    taken = {"theme", "attributes", "requested", *(name for name, _, _ in columns.described())}
    if clashes := taken.intersection(map(str.lower, spine.columns)):
        raise ThemecastError(
            f"The spine's column {min(clashes)!r} has the name of a feature column. Rename it."
        )
    spine = spine.withColumns(
        {
            "customer_id": F.col("customer_id").cast("string"),
            "as_of": F.col("as_of").try_cast("date"),
        }
    )
    is_usable = F.col("customer_id").isNotNull() & F.year("as_of").between(1970, 2105)
    if unusable := spine.where(~F.coalesce(is_usable, F.lit(False))).count():
        raise ThemecastError(
            f"{unusable:,} of the spine's rows lack a customer_id, or an as_of that is a date "
            "from 1970 to 2105. Fill them in, or leave them out."
        )
    rows = frames.for_spine(spine, ledger_rows(workspace), columns, ledger_partitions(workspace))
    return rows if wide else frames.by_theme(rows, columns.definitions)


@step("spine")
def spine_to_file(
    workspace: Workspace, spine: str | Path, out: str | Path, *, wide: bool = False
) -> StepResult:
    """`spine_features` from a file in any format that ingest reads, to a Parquet file."""
    source = Source.model_validate(str(spine))
    fields = (*_KEYS, *_other_fields(source))
    check_out(out)
    requests = read_list(workspace.spark, source, fields, workspace.conf.timezone)
    folder = workspace.scratch_dir() / "features"
    spine_features(workspace, requests, wide=wide).write.parquet(str(folder))
    parts = list(folder.glob("*.parquet"))
    rows = gather(parts, pq.read_schema(parts[0]).remove_metadata(), Path(out))
    return StepResult([f"Wrote {rows:,} rows of features to {out}."], {"rows": rows})


def _other_fields(source: Source) -> list[Field]:
    """The spine's own columns, such as labels. They keep their types where the file has types."""
    exports = [export for export in find_exports(source) if export.paths]
    if not exports:
        return []
    export, types = exports[0], {}
    layout = plan_for(export, source, _KEYS).layout
    if export.format == "parquet":
        types = {field.name: field.type for field in pq.read_schema(export.paths[0])}
    return [
        Field(name, _kind(types.get(name, pa.string())))
        for at, name in enumerate(layout.header)
        if name and not name.startswith("__index") and at not in layout.positions.values()
    ]


def _kind(stored: pa.DataType) -> Kind:
    kinds: dict[Kind, bool] = {
        "integer": pa.types.is_integer(stored),
        "number": pa.types.is_floating(stored) or pa.types.is_decimal(stored),
        "date": pa.types.is_date(stored),
        "time": pa.types.is_timestamp(stored),
    }
    return next((kind for kind, matches in kinds.items() if matches), "text")
