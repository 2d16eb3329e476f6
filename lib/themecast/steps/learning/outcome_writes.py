"""Writes `outcomes`, and the few of its rows that every later night needs."""

from __future__ import annotations

from datetime import date
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from themecast.tables.outcomes import CREDITED_CONVERSIONS, OUTCOMES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_IS_CREDITED = "kind = 'conversion' AND (message_id IS NOT NULL OR source = 'reported')"


def write_outcomes(workspace: Workspace, since: date, rows: DataFrame) -> None:
    """Replace the days from `since` on, in `outcomes` and in `credited_conversions`.

    A conversion closes its campaign for good, so `decide` reads the second whole. It stays small,
    while the first gains every delivery and every purchase in a campaign's theme.
    """
    days, is_first = {"day": slice(since, None)}, not workspace.exists(CREDITED_CONVERSIONS)
    has_older = is_first and workspace.exists(OUTCOMES)
    workspace.replace_where(OUTCOMES, days, written := workspace.if_few(rows))
    if has_older:
        stored = workspace.read(OUTCOMES).where(_IS_CREDITED)
        workspace.overwrite(CREDITED_CONVERSIONS, workspace.if_few(stored))
    elif isinstance(written, pa.Table):
        is_credited = pc.field("message_id").is_valid() | (pc.field("source") == "reported")
        new = written.filter((pc.field("kind") == "conversion") & is_credited)
        if is_first or len(new) or workspace.has_rows(CREDITED_CONVERSIONS, day=days["day"]):
            workspace.replace_where(CREDITED_CONVERSIONS, days, new)
    else:
        stored = workspace.read(OUTCOMES, days).where(_IS_CREDITED)
        workspace.replace_where(CREDITED_CONVERSIONS, days, stored)
