"""Which messages count as sent. A published one does until it is known not to have gone out."""

from __future__ import annotations

from datetime import date, timedelta
from typing import TYPE_CHECKING

from themecast.tables import Table
from themecast.tables.decisions import MESSAGES
from themecast.tables.delivery import DELIVERIES, REPLACED_MESSAGES, WITHHELD_MESSAGES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

VERSION = ["message_id", "channel", "offer"]
"""Two plans' messages that agree in these are the same message."""
_EARLIEST, _LATEST = date(1970, 1, 1), date(2999, 1, 1)


def sent_messages(workspace: Workspace, first: date = _EARLIEST, last: date = _LATEST) -> DataFrame:
    """A row of `messages` for each message of these days that went out, or may have.

    They are the published ones and those that --replace removed too late, less the withheld.
    Where neither happened on these days, this is a plain read of `messages`.
    """
    rows = _days(workspace, MESSAGES, first, last)
    if has_replaced(workspace, first, last):
        replaced = _days(workspace, REPLACED_MESSAGES, first, last)
        if _has_rows(workspace, DELIVERIES, first, last):
            replaced = _as_handed_over(replaced, _days(workspace, DELIVERIES, first, last))
        rows = rows.join(replaced, "message_id", "left_anti").unionByName(replaced)
    if has_unsent(workspace, first, last):
        rows = rows.join(unsent(workspace, first, last), "message_id", "left_anti")
    return rows.select(MESSAGES.arrow_schema.names)


def unsent(workspace: Workspace, first: date = _EARLIEST, last: date = _LATEST) -> DataFrame:
    """The rows of `withheld_messages`: these days' published messages that did not go out."""
    return _days(workspace, WITHHELD_MESSAGES, first, last)


def has_unsent(workspace: Workspace, first: date = _EARLIEST, last: date = _LATEST) -> bool:
    """Whether `unsent` has rows. In a folder, this needs no Spark."""
    return _has_rows(workspace, WITHHELD_MESSAGES, first, last)


def has_replaced(workspace: Workspace, first: date = _EARLIEST, last: date = _LATEST) -> bool:
    """Whether `sent_messages` has rows that `messages` lacks. Likewise."""
    return _has_rows(workspace, REPLACED_MESSAGES, first, last)


def replaced_days(workspace: Workspace) -> list[date]:
    """The days on which `has_replaced` holds."""
    return workspace.upkeep.days(REPLACED_MESSAGES) if has_replaced(workspace) else []


def _as_handed_over(replaced: DataFrame, handed: DataFrame) -> DataFrame:
    """A changed message keeps its id. Its old version is dropped if the sender got the new one."""
    never_handed = replaced.join(handed, "message_id", "left_anti")
    return never_handed.unionByName(replaced.join(handed, VERSION, "left_semi"))


def _has_rows(workspace: Workspace, table: Table, first: date, last: date) -> bool:
    return workspace.has_rows(table, as_of=slice(first, min(last, _LATEST) + timedelta(1)))


def _days(workspace: Workspace, table: Table, first: date, last: date) -> DataFrame:
    rows = workspace.read(table, as_of=slice(first, min(last, _LATEST) + timedelta(1)))
    return rows.select(table.arrow_schema.names)
