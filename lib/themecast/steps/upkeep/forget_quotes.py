"""Takes customers' ids out of the few texts that quote a user's rows or settings."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from themecast.ingest.forgotten import GONE, Forgotten
from themecast.ingest.text import mask
from themecast.steps.sources.outputs import campaign_changes, forgotten_in
from themecast.tables import Table
from themecast.tables.decisions import CAMPAIGNS
from themecast.tables.ingest import LOADS, REJECTED_ROWS
from themecast.tables.runs import RUNS
from themecast.workspace import Workspace

QUOTING = (REJECTED_ROWS, RUNS, LOADS, CAMPAIGNS)

Row = dict[str, Any]


def remove_quotes(workspace: Workspace, ids: Sequence[str]) -> None:
    """Only these places are searched: a short id such as 12 also occurs as a count or a version."""
    forgotten = Forgotten.of([*ids, *map(mask, ids)])  # a long number was starred out when quoted
    _from_rejected_rows(workspace, forgotten)
    _edit(workspace, RUNS, lambda row: _run(row, forgotten))
    _edit(workspace, LOADS, lambda row: _load(row, ids))
    forgotten_in_rules = forgotten_in(workspace)  # in any spelling
    _edit(workspace, CAMPAIGNS, lambda row: campaign_changes(row, forgotten_in_rules))
    workspace.runs.refresh()


def _from_rejected_rows(workspace: Workspace, forgotten: Forgotten) -> None:
    """A row whose cells are out of place may name its customer anywhere."""

    def blank(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for at in map(batch.schema.get_field_index, ("customer_id", "raw")):
                field, texts = batch.schema.field(at), batch.column(at).to_pylist()
                batch = batch.set_column(
                    at, field, pa.array(map(forgotten.without, texts), field.type)
                )
            yield batch

    if workspace.has_rows(REJECTED_ROWS):
        rows = workspace.read(REJECTED_ROWS)
        workspace.overwrite(REJECTED_ROWS, rows.mapInArrow(blank, rows.schema))


def _edit(workspace: Workspace, table: Table, changes: Callable[[Row], Row]) -> None:
    rows = workspace.collect(table).to_pylist()
    if (edited := [row | changes(row) for row in rows]) != rows:
        workspace.overwrite(table, table.rows(edited))


def _run(row: Row, forgotten: Forgotten) -> Row:
    """A summary shows some bad cells and unknown categories, in quotes."""
    lines = []
    for line in row["summary"]:
        ours, *theirs = re.split(r"(?<!\w)(?=['\"])", line, maxsplit=1)
        lines.append(ours + "".join(str(forgotten.without(text)) for text in theirs))
    details = json.loads(row["details"])
    unknown = details.get("unknown_categories", {})
    for name in list(filter(forgotten.named_in, unknown)):
        unknown[GONE] = unknown.get(GONE, 0) + unknown.pop(name)
    return {"summary": lines, "details": json.dumps(details)}


def _load(row: Row, ids: Sequence[str]) -> Row:
    """A file's range of transaction ids, which may be made from customers', is widened."""
    facts = json.loads(row["facts"])
    span = facts.get("spans", {}).get("transaction_id", [])
    for end, filler in enumerate(("", "\U0010ffff")[: len(span)]):
        if found := [span[end].index(customer) for customer in ids if customer in span[end]]:
            span[end] = span[end][: min(found)] + filler
    return {"facts": json.dumps(facts)}
