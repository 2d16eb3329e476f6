"""What `decide` checks and reads before it plans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.rules.slots import open_slots
from themecast.allocation.rules.themes import ThemeFinder, themes_in
from themecast.allocation.spark import suppression
from themecast.allocation.spark.consent import check_consent, read_consent
from themecast.allocation.spark.planning import Planned, plan
from themecast.config.campaigns import Campaign
from themecast.config.contact import ConsentSource
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.ingest.labels import Labeller
from themecast.ingest.lists import check_source
from themecast.steps.features import customer_view
from themecast.steps.ingest import theme_names
from themecast.steps.learn import bandits_for, check_names
from themecast.steps.score import vocabulary, window_probabilities
from themecast.steps.uplift_inputs import apply_uplift
from themecast.workspace import Workspace
from themecast.workspace.tables.decisions import CAMPAIGNS, MESSAGES, OUTCOMES

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def check_settings(conf: Settings) -> tuple[Campaign, ...]:
    """Refuse what can be refused without Spark or a workspace. Returns the campaigns."""
    if conf.consent is None:
        raise ThemecastError(
            "The settings do not say who has consented, so no message can be sent. Add "
            "`consent: FILE` with those who have, or `consent: everyone`."
        )
    if not conf.campaigns:
        raise ThemecastError(
            "The settings have no campaigns. Under `campaigns`, name a file of them or list "
            "some, such as `- {name: hotel-cashback, theme: Hotels, value: 12, quota: 500}`."
        )
    if isinstance(conf.consent, ConsentSource):
        check_consent(conf.consent, list(conf.channels))
    for source in conf.suppression:
        check_source(source, suppression.FIELDS)
    if not open_slots(conf).any():
        raise ThemecastError(
            "`quiet_hours` leave no whole half hour in any of `send_windows`. Change either."
        )
    check_names(conf)
    return tuple(map(_finder(conf, None).spell, load_campaigns(conf)))


def with_themes(
    workspace: Workspace, as_of: date, campaigns: Sequence[Campaign]
) -> tuple[Campaign, ...]:
    """The campaigns with their themes spelt as the day's scores and features spell them."""
    known = [*vocabulary(workspace, as_of), *theme_names(workspace)[1:]]
    return tuple(map(_finder(workspace.conf, known).spell, campaigns))


def plan_day(
    workspace: Workspace, book: Rulebook, version: str, before: date = date.max
) -> tuple[Planned, list[str]]:
    """The audited plan, and notes for the summary. Only messages of days `before` count."""
    from themecast.allocation.spark import context, gather

    known, run = vocabulary(workspace, book.as_of), workspace.runs.latest("score", book.as_of)
    if not (run and run.counts["customers"]):
        raise ThemecastError(f"No customer is scored for {book.as_of}. Run `themecast score`.")
    scored = [theme for theme in book.themes if theme in known]
    notes = [
        f"{c.name}: the model has no score for {c.theme!r}; it had too few purchases in training"
        for c in book.campaigns
        if c.theme and c.theme not in known and c.runs_on(book.as_of)
    ]
    parts, view = _lists(workspace, book, before), None
    conditional, expressions = gather.conditional(book), book.conf.bandits.context
    if conditional or expressions:
        themes = {theme for campaign in conditional for theme in themes_in(campaign.eligibility)}
        themes |= context.context_themes(expressions, theme_names(workspace))
        view = customer_view(workspace, book.as_of, sorted(themes))
        parts += [gather.failed_conditions(view, book)] if conditional else []
        parts += [context.context(view, expressions)] if expressions else []
    bandits, stale = bandits_for(workspace, book.as_of)
    book, notes = replace(book, bandits=bandits), notes + stale
    facts = gather.gather(window_probabilities(workspace, book.as_of, scored), scored, parts, book)
    facts, by_uplift = apply_uplift(workspace, book, facts)
    notes += by_uplift
    try:
        return plan(facts, run.counts["customers"], book, version, workspace.scratch_dir), notes
    except Exception:
        if view is not None:
            gather.blame_condition(view, book)
            context.blame_context(view, expressions)
        raise


def _lists(workspace: Workspace, book: Rulebook, before: date) -> list[DataFrame]:
    from themecast.allocation.spark import gather

    conf, spark, parts = workspace.conf, workspace.spark, []
    if isinstance(conf.consent, ConsentSource):
        parts.append(read_consent(spark, conf.consent, book.channels))
    if conf.suppression:
        decided = workspace.collect(CAMPAIGNS, ["campaign"])["campaign"].unique().to_pylist()
        names = [*sorted(decided), *book.names]
        parts.append(suppression.read_suppressions(spark, conf.suppression, names))
    if workspace.exists(MESSAGES):
        parts.append(gather.history(workspace.read(MESSAGES).where(f"as_of < '{before}'"), book))
    if workspace.exists(OUTCOMES):
        parts.append(gather.conversions(workspace.read(OUTCOMES), workspace.start_of(book.as_of)))
    return parts


def _finder(conf: Settings, seen: list[str] | None) -> ThemeFinder:
    labeller = Labeller.of(conf.themes)

    def forbidden(theme: str) -> str | None:
        sensitive = labeller.sensitive_class(theme)
        return None if sensitive in conf.sensitive_themes else sensitive

    return ThemeFinder(labeller.possible_themes or seen, forbidden)
