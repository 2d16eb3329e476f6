"""`themecast forget`: erase customers from the workspace, and keep them out."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from secrets import token_hex
from typing import Any

from themecast.ingest.forgotten import digest
from themecast.ingest.loose_ids import loose
from themecast.steps.base import StepResult, exclusive, step
from themecast.steps.reports.outputs import remove_customer_pages
from themecast.steps.sources.outputs import given_ids, near_ids
from themecast.steps.upkeep.forget_quotes import QUOTING, remove_quotes
from themecast.tables.all import TABLES
from themecast.tables.runs import FORGOTTEN_CUSTOMERS
from themecast.workspace import Workspace

log = logging.getLogger(__name__)

_MOST_SHOWN = 50
_CHECKPOINT = r"(transformer|products)-[0-9a-f]{16}\.(pt|draft)|_[0-9a-f]{32}"

Row = dict[str, Any]


def forget(workspace: Workspace, customers: Sequence[str]) -> StepResult:
    """Delete the rows of exactly these ids, and every old file version. This cannot be undone."""
    ids = given_ids(customers, "forgotten")
    with exclusive(workspace):
        near = near_ids(workspace, ids)
        result = _forget(workspace, ids)
    if near:  # outside the step, since `runs` must not keep another spelling of the id
        shown = ", ".join(map(repr, near[:_MOST_SHOWN])) + ", ..." * (len(near) > _MOST_SHOWN)
        line = (
            "NOT ERASED, as they differ by zeros, letter case, spaces or a spreadsheet's marks: "
            f"{shown}. They get no messages, and their new rows are skipped. If they are the same "
            "people, forget them too."
        )
        return replace(result, lines=[result.lines[0], line, *result.lines[1:]])
    return result


@step("forget")
def _forget(workspace: Workspace, ids: Sequence[str]) -> StepResult:
    """The request is stored first, so the next run that writes finishes one that was cut off."""
    rows = workspace.collect(FORGOTTEN_CUSTOMERS).to_pylist()
    salt = rows[0]["salt"] if rows else token_hex(16)
    known = {row["digest"]: row for row in rows}
    new = {"salt": salt, "forgotten_at": datetime.now(UTC)}
    for customer in ids:
        entry = new | {"digest": digest(salt, customer), "length": len(customer)}
        known.setdefault(entry["digest"], entry).update(
            pending_id=customer, finished=False, loose_digest=digest(salt, loose(customer))
        )
    _store(workspace, list(known.values()))
    result = _erase(workspace, list(known.values()))
    if len(known) > len(rows) and not result.counts["rows"]:
        result.lines.insert(1, "No table named them. Check the id, leading zeros included.")
    return result


@step("forget")
def finish_forgetting(workspace: Workspace) -> StepResult:
    """Carry out the requests that were cut off."""
    return _erase(workspace, workspace.collect(FORGOTTEN_CUSTOMERS).to_pylist())


def _erase(workspace: Workspace, requests: list[Row]) -> StepResult:
    upkeep, erased = workspace.upkeep, {}
    if ids := [row["pending_id"] for row in requests if row["pending_id"]]:
        tables = [t for t in TABLES.values() if t.customer_columns or t in QUOTING]
        tables = list(filter(workspace.exists, tables))
        tables = [t for t in tables if t in QUOTING or upkeep.may_name(t, ids)]
        for table in (table for table in tables if table.customer_columns):
            log.info("Erasing from %s", table.name)
            erased[table.name] = upkeep.erase(table, ids)
        remove_quotes(workspace, ids)
        log.info("Deleting old file versions")
        for table in tables:
            upkeep.purge(table)
            workspace.wrote(table)
        upkeep.remove_strays()
        _remove_other_files(workspace)
    _store(workspace, [row | {"pending_id": None} for row in requests])
    upkeep.purge(FORGOTTEN_CUSTOMERS)
    _store(workspace, [row | {"pending_id": None, "finished": True} for row in requests])

    asked, rows = sum(not row["finished"] for row in requests), sum(erased.values())
    found = ", ".join(f"{name} {count:,}" for name, count in erased.items() if count)
    found = found and f" ({found})"
    lines = [
        f"Forgot {asked:,} customer{'s' * (asked != 1)}: {rows:,} rows{found}, "
        "and all old file versions. Their rows in any source are skipped from now on.",
        "What remains:",
        *(f"  {line}" for line in _remains(workspace)),
    ]
    return StepResult(lines, {"customers": asked, "rows": rows, **erased})


def _store(workspace: Workspace, rows: list[Row]) -> None:
    workspace.overwrite(FORGOTTEN_CUSTOMERS, FORGOTTEN_CUSTOMERS.rows(rows))


def _remove_other_files(workspace: Workspace) -> None:
    workspace.remove_scratch(readers_too=True)
    remove_customer_pages(workspace)
    for path in (workspace.root / "checkpoints").files() if workspace.root else ():
        if re.fullmatch(_CHECKPOINT, path.name):
            path.remove()


def _remains(workspace: Workspace) -> list[str]:
    lines = [
        "Model weights that were trained on their rows. The next training leaves them out, and "
        "earlier versions stay in MLflow until you delete them.",
        "Totals that counted them, such as campaigns' funnels and spend, arms and uplift.",
        "A salted digest of each id, by which they are kept out; and the names of loaded files.",
        "Your own files: sources, consent and suppression lists, settings, files written with "
        "--out or by deliver, logs and backups; and messages that a sender has already read.",
    ]
    if not workspace.upkeep.clears_log:
        lines.append(
            "Each old file's lowest and highest transaction_id, until Delta's log expires in 30 "
            "days."
        )
    if not (workspace.folder and workspace.upkeep.clears_log):
        lines.append("Whatever your storage's own versioning keeps.")
    return lines
