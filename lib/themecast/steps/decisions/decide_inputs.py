"""Gathers what `decide` knows of each customer, and plans the day."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.themes import themes_in
from themecast.allocation.spark.planning import Planned, plan
from themecast.steps.decisions.decide_lists import contact_lists
from themecast.steps.decisions.decide_past import past_of
from themecast.steps.decisions.decide_scores import day_scores
from themecast.steps.features.features import customer_view
from themecast.steps.learning.learn import bandits_for
from themecast.steps.learning.uplift_inputs import apply_uplift
from themecast.steps.sources.ingest import theme_names
from themecast.workspace import Workspace

if TYPE_CHECKING:
    pass


def plan_day(
    workspace: Workspace,
    book: Rulebook,
    version: str,
    before: date = date.max,
    *,
    allow_shorter_lists: bool = False,
) -> tuple[Planned, list[str]]:
    """The audited plan, and notes for the summary. Only messages of days `before` count."""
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
    if conditional or expressions:
        themes = {theme for campaign in conditional for theme in themes_in(campaign.eligibility)}
        themes |= context.context_themes(expressions, theme_names(workspace))
        view = customer_view(workspace, book.as_of, sorted(themes))
        parts += [gather.failed_conditions(view, book)] if conditional else []
        parts += [context.context(view, expressions)] if expressions else []
    bandits, stale = bandits_for(workspace, book.as_of)
    book, notes = replace(book, bandits=bandits), [*notes, *scores.notes, *stale]
    facts = gather.gather(scores.rows, scores.subjects, parts, book)
    facts, by_uplift = apply_uplift(workspace, book, facts)
    notes += by_uplift
    past = past_of(workspace, book, before)
    try:
        return plan(facts, past, scores.customers, book, version, workspace.scratch_dir), notes
    except Exception:
        if view is not None:
            gather.blame_condition(view, book)
            context.blame_context(view, expressions)
        raise
