"""What `decide` refuses before it plans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date

from themecast.allocation.rules.catalogue import campaigns_placed, load_campaigns
from themecast.allocation.rules.slots import open_slots
from themecast.allocation.rules.themes import ThemeFinder
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.ingest.labels import Labeller
from themecast.models.vocabulary import OTHER
from themecast.steps.contacts.outputs import audience_file_faults, check_list_sizes, check_lists
from themecast.steps.decisions.decide_scores import scored_themes
from themecast.steps.decisions.decide_subjects import with_merchants
from themecast.steps.features.outputs import FeaturesRecord, built_for
from themecast.steps.learning.outputs import check_names, check_reports
from themecast.steps.models.outputs import champion
from themecast.steps.products.outputs import PastMonths, with_products
from themecast.steps.sources.outputs import (
    LoadLog,
    check_feed,
    is_outdated,
    latest_load,
    theme_names,
)
from themecast.workspace import Workspace


def check_settings(conf: Settings) -> tuple[Campaign, ...]:
    """Refuse what can be refused without Spark or a workspace. Returns the campaigns."""
    if conf.consent is not None and not conf.campaigns:
        raise ThemecastError(
            "The settings have no campaigns. Under `campaigns`, name a file of them or list "
            "some, such as `- {name: hotel-cashback, theme: Hotels, value: 12, quota: 500}`."
        )
    check_lists(conf)
    campaigns = load_campaigns(conf)
    with campaigns_placed(conf):
        if faults := list(settings_faults(conf, campaigns)):
            raise ThemecastError("\n".join(faults))
        return theme_finder(conf, None).spell_all(campaigns)


def settings_faults(conf: Settings, campaigns: Sequence[Campaign]) -> Iterator[str]:
    """Those between settings that are each valid."""
    if conf.consent is None:
        yield (
            "The settings do not say who has consented, so no message can be sent. Add "
            "`consent: FILE` with those who have, or `consent: everyone`."
        )
    if not open_slots(conf).any():
        yield "`quiet_hours` leave no whole half hour in any of `send_windows`. Change either."
    try:
        check_names(conf)
    except ThemecastError as error:
        yield from str(error).splitlines()
    for c in campaigns:
        if c.product and not conf.holdings:
            yield (
                f"Campaign {c.name!r} names a product, which is scored from monthly holdings. Add "
                "`holdings: {path: FILE}`."
            )
        needs_cards = c.about.converts_by_card or c.eligibility or c.audience_rules
        if needs_cards and not conf.transactions and conf.holdings:
            yield (
                f"Campaign {c.name!r} has a `theme`, a `merchant`, `eligibility` or a rule on "
                "purchases, which need card transactions. Add `transactions`, or give it a "
                "`product` alone."
            )


def check_before_night(
    workspace: Workspace, as_of: date, *, will_plan: bool, allow_shorter_lists: bool
) -> tuple[Campaign, ...]:
    """Refuse what can be refused before any long step. Returns the campaigns."""
    if will_plan:
        check_list_sizes(workspace, allow_shorter=allow_shorter_lists)
    campaigns = check_settings(workspace.conf)
    running = [campaign for campaign in campaigns if will_plan and campaign.runs_on(as_of)]
    with campaigns_placed(workspace.conf):
        if faults := audience_file_faults(workspace.conf, running):
            raise ThemecastError("\n".join(faults))
    check_reports(workspace, as_of)
    return campaigns


def check_scores(
    workspace: Workspace, as_of: date, campaigns: Sequence[Campaign], *, allow_stale: bool
) -> None:
    """Refuse scores that a night with these settings would have refused, or made anew."""
    conf = workspace.conf
    if conf.transactions:
        _check_theme_scores(workspace, as_of, allow_stale)
    has_products = any(campaign.product and campaign.runs_on(as_of) for campaign in campaigns)
    if has_products and conf.holdings and not (allow_stale or conf.holdings.allow_stale):
        PastMonths(workspace, as_of).check_fresh()


def _check_theme_scores(workspace: Workspace, as_of: date, allow_stale: bool) -> None:
    conf, runs = workspace.conf, workspace.runs
    latest_load(workspace)  # refuses another time zone, and a load that was cut off
    scored_themes(workspace, as_of)
    if is_outdated(
        LoadLog(workspace, "transactions"), Labeller.of(conf.themes, conf.not_sensitive)
    ):
        raise ThemecastError(
            "The stored transactions were given their themes and sensitive classes by other "
            f"rules than today's. Run `themecast nightly --as-of {as_of}`, with --replace if the "
            "day is published."
        )
    built, scored = built_for(workspace, as_of), runs.latest("score", as_of)
    then = [
        run.record.state
        for run in runs.of(FeaturesRecord)
        if scored and run.as_of == as_of and run.finished_at < scored.finished_at
    ]
    champion(workspace, as_of)
    if then[-1:] != [built.record.state]:
        raise ThemecastError(
            f"{as_of} was scored under other settings. Run `themecast score --as-of {as_of}`."
        )
    if not allow_stale:
        check_feed(workspace, as_of)


def check_themes(workspace: Workspace) -> None:
    """Refuse a theme that the loaded transactions lack, before a training is spent on the night."""
    if theme_names(workspace)[1:]:
        with campaigns_placed(workspace.conf):
            theme_finder(workspace.conf, workspace).spell_all(load_campaigns(workspace.conf))


def with_themes(
    workspace: Workspace, as_of: date, campaigns: Sequence[Campaign]
) -> tuple[Campaign, ...]:
    """The campaigns with their themes, merchants and products spelt as the day's scores do."""
    finder = theme_finder(workspace.conf, workspace, scored_themes(workspace, as_of))
    with campaigns_placed(workspace.conf):
        campaigns = with_merchants(workspace, as_of, with_products(workspace, as_of, campaigns))
        return finder.spell_all(campaigns)


def theme_finder(
    conf: Settings, workspace: Workspace | None, scored: Sequence[str] = ()
) -> ThemeFinder:
    """Without a workspace, it knows the themes only where the settings fix them."""
    labeller = Labeller.of(conf.themes, conf.not_sensitive)

    def forbidden(theme: str) -> str | None:
        sensitive = labeller.sensitive_class(theme)
        return None if sensitive in conf.sensitive_themes else sensitive

    seen = (
        [*scored, *theme_names(workspace)[1:], *([] if scored else [OTHER])] if workspace else None
    )
    return ThemeFinder(labeller.possible_themes or seen, forbidden)
