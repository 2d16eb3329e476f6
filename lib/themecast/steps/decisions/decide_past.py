"""The earlier messages and conversions that bear on a day's rules."""

from __future__ import annotations

from datetime import date
from typing import TYPE_CHECKING

from themecast.allocation.rules.rulebook import Rulebook
from themecast.ingest.text import key
from themecast.workspace import Workspace
from themecast.workspace.tables.decisions import CAMPAIGNS, MESSAGES
from themecast.workspace.tables.outcomes import OUTCOMES

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def past_of(workspace: Workspace, book: Rulebook, before: date) -> DataFrame:
    from themecast.allocation.spark.past import past

    closing = {key(c.name) for c in book.campaigns if c.stop_after_conversion}
    decided = workspace.collect(CAMPAIGNS, ["campaign"])["campaign"].unique().to_pylist()
    return past(
        workspace.read(MESSAGES).where(f"as_of < '{before}'"),
        workspace.read(OUTCOMES),
        book,
        workspace.start_of(book.as_of),
        [name for name in decided if key(name) not in closing],
    )
