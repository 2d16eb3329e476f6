"""Publishes a decided day so that a cut loses nothing, and says what it holds."""

from __future__ import annotations

import json
from datetime import date
from typing import TYPE_CHECKING, Any

from themecast.allocation.spark.planning import Planned
from themecast.allocation.summary import summary_lines
from themecast.steps.history.outputs import DecideRecord, published
from themecast.steps.result import StepResult
from themecast.tables import Table
from themecast.tables.decisions import CAMPAIGNS, DECISIONS, MESSAGES
from themecast.tables.delivery import REPLACED_MESSAGES, WITHHELD_MESSAGES
from themecast.tables.learning import SENDS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def publish(
    workspace: Workspace,
    as_of: date,
    planned: Planned,
    rows: list[dict[str, Any]],
    removed: DataFrame | None = None,
    *,
    same_messages: bool = False,
) -> None:
    """Cut off anywhere, a new day stays unpublished, and a published one keeps its messages.

    Args:
        rows: Of `campaigns`.
        removed: The day's earlier messages that the plan lacks, and that may have gone out.
        same_messages: They are the published ones, so a stream of `messages` is left undisturbed.
    """

    def cleared(table: Table) -> list[tuple[Table, Any]]:
        return [(table, table.rows([]))] if workspace.has_rows(table, as_of=as_of) else []

    writes: list[tuple[Table, Any]] = [
        (DECISIONS, planned.decisions),
        (SENDS, planned.totals.sends),
    ]
    if not same_messages:
        writes.append((MESSAGES, planned.messages))
    if before := published(workspace, as_of, even_half=True):
        night = json.dumps(json.loads(before[0]["night"]) | {"replacing": True})
        marked = CAMPAIGNS.rows([row | {"night": night} for row in before])
        # A message that may have gone out is in `messages` or `replaced_messages` at every moment.
        if removed is not None:
            if workspace.has_rows(REPLACED_MESSAGES, as_of=as_of):
                writes.append((REPLACED_MESSAGES, workspace.if_few(removed)))
                earlier = workspace.read_day(REPLACED_MESSAGES, as_of)
                removed = removed.unionByName(earlier.join(removed, "message_id", "left_anti"))
            writes.insert(0, (REPLACED_MESSAGES, workspace.if_few(removed)))
        else:
            writes += cleared(REPLACED_MESSAGES)
        writes += cleared(WITHHELD_MESSAGES)
        writes = [(CAMPAIGNS, marked), *writes, (CAMPAIGNS, CAMPAIGNS.rows(rows))]
    else:  # first, since recovery finds a day that was cut off by these rows
        writes.insert(0, (CAMPAIGNS, CAMPAIGNS.rows(rows)))
    for table, new in writes:
        workspace.replace_day(table, as_of, new)


def result_of(rows: list[dict[str, Any]]) -> StepResult:
    """What `decide` says of a day, from its rows of `campaigns`."""
    details = json.loads(rows[0]["night"])
    details["paused"] = {row["campaign"]: row["shortfall"] for row in rows if row["shortfall"]}
    record = DecideRecord(sent={row["campaign"]: row["sent"] for row in rows})
    details |= record.details()
    details["campaigns"] = [
        {name: row[name] for name in ("campaign", "status", "sent", "daily_limit", "price")}
        | {name: float(row[name]) for name in ("expected_value", "spend")}
        for row in rows
    ]
    details["policy_version"] = rows[0]["policy_version"]
    counts = details.pop("customers")
    counts = {
        "customers": counts.pop("scored"),
        "messages": sum(record.sent.values()),
        **counts,
    }
    return StepResult(summary_lines(rows), counts, details)
