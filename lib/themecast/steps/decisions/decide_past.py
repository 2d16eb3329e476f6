"""The earlier messages and conversions that bear on a day's rules."""

from __future__ import annotations

from datetime import date, timedelta
from typing import TYPE_CHECKING

from themecast.allocation.rules.rulebook import Rulebook
from themecast.ingest.text import key
from themecast.steps.history.outputs import sent_messages
from themecast.tables.decisions import CAMPAIGNS
from themecast.tables.outcomes import CREDITED_CONVERSIONS, OUTCOMES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def credited_conversions(workspace: Workspace) -> DataFrame:
    """From `outcomes` itself until `learn` has made their own table."""
    has_own = workspace.exists(CREDITED_CONVERSIONS)
    return workspace.read(CREDITED_CONVERSIONS if has_own else OUTCOMES)


def past_of(
    workspace: Workspace, book: Rulebook, before: date, replaced: DataFrame | None = None
) -> DataFrame:
    """Rows of `PAST`, from the other days `before` that one.

    Args:
        replaced: The day's own earlier messages, where they count.
    """
    from themecast.allocation.spark.past import past

    reach = timedelta(book.reach)
    last = min(book.as_of + reach, before - timedelta(1))
    near = sent_messages(workspace, book.as_of - reach, last).where(f"as_of <> '{book.as_of}'")
    closing = {key(name) for c in book.campaigns if c.stop_after_conversion for name in c.all_names}
    decided = workspace.collect(CAMPAIGNS, ["campaign"])["campaign"].unique().to_pylist()
    conversions = credited_conversions(workspace)
    return past(
        near if replaced is None else near.unionByName(replaced),
        conversions if closing else conversions.limit(0),
        book.as_of,
        workspace.start_of(book.as_of),
        [name for name in decided if key(name) not in closing],
    )
