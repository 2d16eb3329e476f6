"""A day's published plan, as `campaigns` and `runs` record it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import date
from typing import Any

from themecast.errors import ThemecastError
from themecast.runtime.runs import Record
from themecast.tables.decisions import CAMPAIGNS, DECISIONS, MESSAGES
from themecast.workspace import Workspace


class DecideRecord(Record):
    step = "decide"
    sent: dict[str, int]
    """Messages, by campaign."""


def half_replaced(row: Mapping[str, Any]) -> bool:
    """Whether this row of `campaigns` may no longer match its day's decisions and messages."""
    return "replacing" in json.loads(row["night"])


def half_replaced_days(workspace: Workspace) -> list[date]:
    """The days that nothing may be learnt from until their --replace is finished."""
    plans = workspace.collect(CAMPAIGNS, ["as_of", "night"], position=0).to_pylist()
    return [row["as_of"] for row in plans if half_replaced(row)]


def published(
    workspace: Workspace, as_of: date, *, even_half: bool = False
) -> list[dict[str, Any]]:
    """The day's rows of `campaigns`, if its messages are out or it has none to send.

    Args:
        even_half: Return those of a half-replaced day, which is otherwise refused.
    """
    rows = workspace.collect(CAMPAIGNS, as_of=as_of).sort_by("position").to_pylist()
    if rows and half_replaced(rows[0]):
        if even_half:
            return rows
        raise ThemecastError(
            f"A --replace of {as_of} was cut off, so that day's decisions may not match its "
            f"messages. Finish it with `themecast decide --as-of {as_of} --replace`."
        )
    if not rows or workspace.runs.latest("decide", as_of):
        return rows
    last = MESSAGES if any(row["sent"] for row in rows) else DECISIONS
    return rows if workspace.has_rows(last, as_of=as_of) else []
