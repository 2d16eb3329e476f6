"""Who has been forgotten, and which of the workspace's ids come close to theirs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from themecast.errors import ThemecastError
from themecast.ingest.forgotten import GONE, Forgotten
from themecast.ingest.loose_ids import loose, loose_column
from themecast.ingest.text import tidy_ids
from themecast.tables.ingest import CUSTOMERS, TRANSACTIONS
from themecast.tables.lists import UNSUBSCRIBES
from themecast.tables.outcomes import REPORTED_OUTCOMES
from themecast.tables.products import HOLDINGS
from themecast.tables.runs import FORGOTTEN_CUSTOMERS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MAX_CUSTOMERS = 10_000

_SOURCES = (TRANSACTIONS, CUSTOMERS, HOLDINGS, REPORTED_OUTCOMES, UNSUBSCRIBES)


def forgotten_in(workspace: Workspace) -> Forgotten:
    return Forgotten.stored(workspace.collect(FORGOTTEN_CUSTOMERS))


def forgotten_among(workspace: Workspace, customers: DataFrame) -> DataFrame | None:
    """`customer_id` and `stopped`, for those whose id is close to a forgotten one."""
    forgotten = forgotten_in(workspace)
    if not forgotten.digests:
        return None

    def find(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (batch.filter(forgotten.among(batch["customer_id"])) for batch in batches)

    found = customers.select("customer_id").mapInArrow(find, "customer_id string")
    return found.selectExpr("customer_id", "true AS stopped")


def near_ids(workspace: Workspace, ids: Sequence[str]) -> list[str]:
    """Loaded ids that differ from one of these only by zeros, case, spaces or wrapping."""
    tables = [workspace.read(table) for table in _SOURCES if workspace.exists(table)]
    if not tables:
        return []
    loaded = reduce(lambda a, b: a.union(b), (rows.select("customer_id") for rows in tables))
    near = loaded.distinct().where(loose_column("customer_id").isin(*map(loose, ids)))
    return sorted({row.customer_id for row in near.limit(2 * MAX_CUSTOMERS).collect()} - {*ids})


def given_ids(customers: Sequence[str], done: str) -> list[str]:
    """A command's customers, as ingest would have stored them."""
    if not 0 < len(customers) <= MAX_CUSTOMERS:
        raise ThemecastError(f"Give from 1 to {MAX_CUSTOMERS:,} customers at a time.")
    ids, rounded = tidy_ids(pa.array(map(str, customers), pa.string()))
    if ids.null_count or rounded.any():
        raise ThemecastError(
            f"A customer's id is blank, or was rounded by a spreadsheet, so nobody was {done}. "
            "Give each id as it is in the exports."
        )
    return sorted(set(ids.to_pylist()))


def without_forgotten(
    workspace: Workspace, campaigns: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    """New rows of `campaigns`. The settings may go on naming someone who has been forgotten."""
    forgotten = forgotten_in(workspace)
    return [row | campaign_changes(row, forgotten) for row in campaigns]


def campaign_changes(row: dict[str, Any], forgotten: Forgotten) -> dict[str, Any]:
    """A campaign's eligibility may list customers. Elsewhere in it, a bare number is no id."""
    rules = json.loads(row["rules"])
    condition = rules.get("eligibility") or ""
    quoted = (found[2] for found in re.finditer(r"(['\"])(.+?)\1", condition))
    if any(map(forgotten.named_in, [condition] if "customer_id" in condition.lower() else quoted)):
        return {"rules": json.dumps(rules | {"eligibility": GONE})}
    return {}
