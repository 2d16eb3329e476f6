"""Plans a day from what is known of each customer and from their other messages."""

from __future__ import annotations

from datetime import date
from typing import TYPE_CHECKING

from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.spark.planning import Planned, plan
from themecast.steps.contacts.outputs import Row
from themecast.steps.decisions.decide_facts import day_facts
from themecast.steps.decisions.decide_past import past_of
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def plan_day(
    workspace: Workspace,
    book: Rulebook,
    version: str,
    before: date = date.max,
    *,
    replaced: DataFrame | None = None,
    allow_shorter_lists: bool = False,
) -> tuple[Planned, list[str], list[Row]]:
    """The audited plan, notes for the summary, and the lists' checks.

    Args:
        before: Only messages of earlier days count.
        replaced: The day's own earlier messages, where they count too.
    """
    facts = day_facts(workspace, book, allow_shorter_lists=allow_shorter_lists)
    past = past_of(workspace, facts.book, before, replaced)
    with facts.blaming():
        planned = plan(
            facts.rows, past, facts.customers, facts.book, version, workspace.scratch_folder
        )
    return planned, facts.notes, facts.checks
