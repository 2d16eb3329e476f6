"""Gathers what `decide` knows of each customer on the day."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from themecast.allocation.rules.catalogue import campaigns_placed
from themecast.allocation.rules.rulebook import Rulebook
from themecast.errors import ThemecastError
from themecast.ingest.customers import is_withheld
from themecast.steps.contacts.outputs import AudienceLists, ReadLists, Row, alert_lines, read_lists
from themecast.steps.decisions.decide_audiences import Audiences
from themecast.steps.decisions.decide_checks import theme_finder
from themecast.steps.decisions.decide_scores import CampaignScores, day_scores, has_holdings_alone
from themecast.steps.decisions.decide_subjects import with_pilots
from themecast.steps.decisions.decide_unscored import needing_no_score, with_unscored
from themecast.steps.features.outputs import built_for, customer_view
from themecast.steps.learning.outputs import policy_for
from themecast.steps.sources.outputs import theme_names
from themecast.subjects.scores import SubjectScores
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_RESERVED = ("score", "mean_score", "messages_last_week")
_MOST_WARNINGS = 20
"""Of each kind. Every row of `campaigns` stores the night's notes."""


@dataclass(frozen=True)
class DayFacts:
    book: Rulebook
    """With the response model and the scoring filled in."""
    rows: DataFrame
    """A row per customer, with the columns of `FACTS` that do not come from earlier messages."""
    customers: int
    notes: list[str]
    checks: list[Row]
    """For `record_lists`."""
    meets_on: Callable[[date], DataFrame] | None
    """`customer_id` and `meets` from the same features, with another day as `as_of`."""
    audiences: Audiences
    context_view: DataFrame | None

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """If a job over `rows` fails because of a user's SQL, say which."""
        from themecast.allocation.spark.context import blame_context

        try:
            yield
        except Exception:
            self.audiences.blame()
            _refuse_faults(self.audiences)
            if self.context_view is not None:
                blame_context(self.context_view, self.book.conf.bandits.context)
            raise


def day_facts(
    workspace: Workspace,
    book: Rulebook,
    *,
    allow_shorter_lists: bool = False,
    until: date | None = None,
) -> DayFacts:
    """Nothing is written but scratch files. Call it within a step.

    Args:
        until: Find the audiences of the campaigns that start by this later day too.
    """
    from themecast.allocation.spark import context, gather

    campaigns, notes = with_pilots(workspace, book.as_of, book.campaigns)
    book = replace(book, campaigns=campaigns)
    scores = day_scores(workspace, book)
    contacts = read_lists(workspace, book, allow_shorter=allow_shorter_lists)
    audiences = _audiences(workspace, book, until or book.as_of)
    scores = _with_unscored(workspace, book, scores, contacts, audiences.lists)
    parts, said, checks = contacts.matched(scores.rows)
    notes += [*said, *_capped([f"ALERT: {warning}" for warning in audiences.warnings])]
    pairs = audiences.open_pairs(scores.rows) if audiences.campaigns else None
    if pairs:
        parts.append(pairs.on(book.as_of))
        checks = [*checks, *pairs.alerts]
        notes += [*_capped(pairs.notes), *_capped(alert_lines(pairs.alerts))]

    policy, learned = policy_for(workspace, book)
    expressions, view = book.conf.bandits.context, None
    if (attributes := _attribute_names(workspace, book.as_of)) or expressions:
        themes = context.context_themes(expressions, theme_names(workspace))
        view = customer_view(workspace, book.as_of, sorted(themes))
        numbers, texts = _by_kind(view, attributes - {*expressions, *_RESERVED})
        policy = replace(policy, numbers=numbers, texts=texts)
        if expressions or numbers or texts:
            parts.append(context.context(view, expressions, numbers, texts))
    book = replace(
        book, response=replace(policy, customers=scores.customers), scoring=scores.scoring
    )
    rows, notes = gather.gather(scores.rows, parts, book), [*notes, *scores.notes, *learned]
    meets_on = pairs.on if pairs else None
    return DayFacts(book, rows, scores.customers, notes, checks, meets_on, audiences, view)


def with_unscored_ids(
    workspace: Workspace,
    book: Rulebook,
    customers: DataFrame,
    contacts: ReadLists | None,
    lists: AudienceLists,
) -> DataFrame:
    """These rows of `customer_id`, and those that a night would add to them."""
    scores = CampaignScores(customers, SubjectScores.plain([]), 0)
    return _with_unscored(workspace, book, scores, contacts, lists).rows


def _with_unscored(
    workspace: Workspace,
    book: Rulebook,
    scores: CampaignScores,
    contacts: ReadLists | None,
    lists: AudienceLists,
) -> CampaignScores:
    if not (campaigns := needing_no_score(book)):
        return scores
    consenting = contacts.consenting if contacts else None
    return with_unscored(workspace, book, scores, consenting, lists.ids(campaigns))


def _audiences(workspace: Workspace, book: Rulebook, until: date) -> Audiences:
    targeted = {
        at: c
        for at, c in enumerate(book.campaigns)
        if c.is_targeted and (c.start or until) <= until and book.as_of <= (c.end or book.as_of)
    }
    audiences = Audiences(
        workspace,
        book.as_of,
        targeted,
        AudienceLists(workspace, [*targeted.values()]),
        theme_finder(workspace.conf, workspace if targeted else None),
        partial(customer_view, workspace, book.as_of),
    )
    audiences.check()
    _refuse_faults(audiences)
    return audiences


def _refuse_faults(audiences: Audiences) -> None:
    with campaigns_placed(audiences.workspace.conf):
        if audiences.faults:
            raise ThemecastError("\n".join(audiences.faults)) from None


def _capped(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_WARNINGS
    rest = [f"`themecast check` lists {more:,} more like these"] if more > 0 else []
    return [*lines[:_MOST_WARNINGS], *rest]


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
