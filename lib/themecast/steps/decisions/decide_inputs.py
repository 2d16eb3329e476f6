"""Gathers what `decide` knows of each customer, and plans the day."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.themes import themes_in
from themecast.allocation.spark.planning import Planned, plan
from themecast.ingest.customers import is_withheld
from themecast.steps.contacts.outputs import Row, contact_lists
from themecast.steps.decisions.decide_past import past_of
from themecast.steps.decisions.decide_scores import day_scores, has_holdings_alone
from themecast.steps.features.outputs import built_for, customer_view
from themecast.steps.learning.outputs import policy_for
from themecast.steps.sources.outputs import theme_names
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_RESERVED = ("score", "mean_score", "messages_last_week")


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
    from themecast.allocation.spark import context, gather

    scores = day_scores(workspace, book)
    notes = [
        f"{c.name}: the model has no score for {c.theme!r}; it had too few purchases in training"
        for c in book.campaigns
        if c.theme and c.theme not in scores.subjects and c.runs_on(book.as_of)
    ]
    lists = contact_lists(workspace, book, scores.rows, allow_shorter=allow_shorter_lists)
    parts, view, notes = list(lists.parts), None, notes + lists.notes
    conditional, expressions = gather.conditional(book), book.conf.bandits.context
    policy, learned = policy_for(workspace, book)
    attributes = _attribute_names(workspace, book.as_of)
    if conditional or expressions or attributes:
        themes = {theme for campaign in conditional for theme in themes_in(campaign.eligibility)}
        themes |= context.context_themes(expressions, theme_names(workspace))
        view = customer_view(workspace, book.as_of, sorted(themes))
        parts += [gather.failed_conditions(view, book)] if conditional else []
        numbers, texts = _by_kind(view, attributes - {*expressions, *_RESERVED})
        policy = replace(policy, numbers=numbers, texts=texts)
        if expressions or numbers or texts:
            parts.append(context.context(view, expressions, numbers, texts))
    book = replace(book, response=replace(policy, customers=scores.customers))
    notes += [*scores.notes, *learned]
    facts = gather.gather(scores.rows, scores.subjects, parts, book)
    past = past_of(workspace, book, before, replaced)
    try:
        planned = plan(facts, past, scores.customers, book, version, workspace.scratch_folder)
        return planned, notes, lists.checks
    except Exception:
        if view is not None:
            gather.blame_condition(view, book)
            context.blame_context(view, expressions)
        raise


def _attribute_names(workspace: Workspace, as_of: date) -> set[str]:
    """Those that the day's features may have. It is known without Spark."""
    if has_holdings_alone(workspace) or not workspace.runs.latest("features", as_of):
        return set()
    names = built_for(workspace, as_of).record.attributes
    return {name for name in names if not is_withheld(workspace.conf.customers, name)}


def _by_kind(view: DataFrame, attributes: set[str]) -> tuple[list[str], list[str]]:
    """The numbers, and the texts."""
    kinds = sorted((name, kind) for name, kind in view.dtypes if name in attributes)
    return [n for n, kind in kinds if kind != "string"], [
        n for n, kind in kinds if kind == "string"
    ]
