"""Plans a published day again, beside those of its messages that may have gone out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np

from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.spark.planning import Planned
from themecast.ingest.text import key
from themecast.runtime.remote import frame_of
from themecast.steps.decisions.decide_spend import budget_totals, expected_spend
from themecast.steps.history.outputs import VERSION, sent_messages
from themecast.tables.decisions import MESSAGES
from themecast.tables.delivery import DELIVERIES, DELIVERY_BATCHES, REPLACED_MESSAGES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Replacement:
    """A plan that keeps every rule even if the day's earlier messages went out too."""

    planned: Planned
    blocked: int = 0
    """The messages that would have been planned, had none gone out."""
    removed: DataFrame | None = None
    """The earlier messages that it drops or changes."""
    removed_count: int = 0
    removed_spend: dict[str, Decimal] | None = None
    """By campaign with a budget."""


def may_have_left(workspace: Workspace, as_of: date, *, unsent: bool) -> DataFrame | None:
    """The day's messages, of any plan, that are not known to have stayed. None for none.

    Args:
        unsent: The user says that no sender has read `messages`.
    """
    has_replaced = not unsent and workspace.has_rows(REPLACED_MESSAGES, as_of=as_of)
    is_readable = not (unsent or _goes_through_deliver(workspace, as_of))
    if is_readable and (has_replaced or workspace.has_rows(MESSAGES, as_of=as_of)):
        return workspace.scratch(sent_messages(workspace, as_of, as_of))
    if not (has_replaced or workspace.has_rows(DELIVERIES, as_of=as_of)):
        return None
    ids = workspace.read_day(DELIVERIES, as_of).select("message_id")
    if has_replaced:
        ids = ids.union(workspace.read_day(REPLACED_MESSAGES, as_of).select("message_id"))
    rows = sent_messages(workspace, as_of, as_of).join(ids, "message_id", "left_semi")
    return workspace.scratch(rows.select(MESSAGES.arrow_schema.names))


def beside(
    workspace: Workspace,
    book: Rulebook,
    old: DataFrame,
    free: Planned,
    plan: Callable[[Rulebook, DataFrame], Planned],
) -> Replacement:
    """The `free` plan if it only adds to the `old` messages or only drops some; else a new one.

    Where a budget cannot pay for both plans, its campaign is closed to new customers.
    """
    result, wanted = _compared(workspace, book, old, free), messages_of(workspace, free)
    if not result.removed_count or wanted.join(old, VERSION, "left_anti").isEmpty():
        return result
    closed = frozenset[str]()
    while True:
        planned = plan(replace(book, replacing=closed), old)
        result = _compared(workspace, book, old, planned)
        if not (over := _overspent(workspace, book, result) - closed):
            break
        closed |= over
    blocked = wanted.join(messages_of(workspace, planned), "message_id", "left_anti").count()
    return replace(result, blocked=blocked)


def messages_of(workspace: Workspace, planned: Planned) -> DataFrame:
    """The plan's rows of `messages`, without `as_of`."""
    if not isinstance(planned.messages, list):
        return frame_of(workspace.spark, planned.messages)
    return workspace.read_files(planned.messages)


def is_as_published(workspace: Workspace, as_of: date, planned: Planned) -> bool:
    """Whether writing the plan's messages would change nothing."""
    new, stored = messages_of(workspace, planned), workspace.read_day(MESSAGES, as_of)
    if stored.count() != planned.totals.by_campaign.total():
        return False
    declared = [new[c.name].cast(c.type) for c in MESSAGES.columns if c.name != "as_of"]
    names = [name for name in MESSAGES.arrow_schema.names if name != "as_of"]
    return new.select(declared).exceptAll(stored.select(names)).isEmpty()


def unchanged(workspace: Workspace, book: Rulebook, planned: Planned) -> np.ndarray:
    """(campaigns,): the plan's messages that the published plan has too."""
    stored = workspace.read_day(MESSAGES, book.as_of)
    kept = messages_of(workspace, planned).join(stored, "message_id", "left_semi")
    counts = Counter({key(name): n for name, n in kept.groupBy("campaign").count().collect()})
    return np.array([counts[key(name)] for name in book.names])


def _goes_through_deliver(workspace: Workspace, as_of: date) -> bool:
    """One try of `deliver` on another day does not show that no sender reads `messages`."""
    days = workspace.collect(DELIVERY_BATCHES, ["as_of"])["as_of"].to_pylist()
    return as_of in days or bool(days and workspace.conf.deliver.destination)


def _compared(
    workspace: Workspace, book: Rulebook, old: DataFrame, planned: Planned
) -> Replacement:
    from pyspark.sql import functions as F

    removed = old.join(messages_of(workspace, planned), VERSION, "left_anti")
    sums = removed.groupBy("campaign").agg(
        F.count("*").alias("count"), F.sum(expected_spend()).alias("spend")
    )
    rows = sums.toArrow().to_pylist()
    count = sum(row["count"] for row in rows)
    return Replacement(planned, 0, removed if count else None, count, budget_totals(book, rows))


def _overspent(workspace: Workspace, book: Rulebook, result: Replacement) -> set[str]:
    from pyspark.sql import functions as F

    if not result.removed_spend:
        return set()
    new = messages_of(workspace, result.planned).groupBy("campaign")
    rows = new.agg(F.sum(expected_spend()).alias("spend")).toArrow().to_pylist()
    both = budget_totals(
        book, rows + [{"campaign": n, "spend": s} for n, s in result.removed_spend.items()]
    )
    left = {campaign.name: book.budget_left(campaign) or 0 for campaign in book.campaigns}
    return {name for name in result.removed_spend if both[name] > left[name]}
