"""What `decide` refuses before it plans."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.slots import open_slots
from themecast.allocation.rules.themes import ThemeFinder
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.ingest.labels import Labeller
from themecast.models.vocabulary import OTHER
from themecast.steps.contacts.outputs import check_list_sizes, check_lists
from themecast.steps.decisions.decide_scores import scored_themes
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
    check_lists(conf)
    if not open_slots(conf).any():
        raise ThemecastError(
            "`quiet_hours` leave no whole half hour in any of `send_windows`. Change either."
        )
    check_names(conf)
    campaigns = load_campaigns(conf)
    _check_sources(conf, campaigns)
    return _finder(conf, None).spell_all(campaigns)


def check_before_night(
    workspace: Workspace, as_of: date, *, will_plan: bool, allow_shorter_lists: bool
) -> tuple[Campaign, ...]:
    """Refuse what can be refused before any long step. Returns the campaigns."""
    if will_plan:
        check_list_sizes(workspace, allow_shorter=allow_shorter_lists)
    campaigns = check_settings(workspace.conf)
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
    if loaded := theme_names(workspace)[1:]:
        _finder(workspace.conf, [*loaded, OTHER]).spell_all(load_campaigns(workspace.conf))


def with_themes(
    workspace: Workspace, as_of: date, campaigns: Sequence[Campaign]
) -> tuple[Campaign, ...]:
    """The campaigns with their themes and products spelt as the day's scores spell them."""
    known = [*scored_themes(workspace, as_of), *theme_names(workspace)[1:]]
    campaigns = with_products(workspace, as_of, campaigns)
    return _finder(workspace.conf, known).spell_all(campaigns)


def _check_sources(conf: Settings, campaigns: Sequence[Campaign]) -> None:
    for campaign in campaigns:
        if campaign.product and not conf.holdings:
            raise ThemecastError(
                f"Campaign {campaign.name!r} names a product, which is scored from monthly "
                "holdings. Add `holdings: {path: FILE}`."
            )
        if (campaign.theme or campaign.eligibility) and not conf.transactions and conf.holdings:
            raise ThemecastError(
                f"Campaign {campaign.name!r} has a `theme` or `eligibility`, which need card "
                "transactions. Add `transactions`, or give it a `product` alone."
            )


def _finder(conf: Settings, seen: list[str] | None) -> ThemeFinder:
    labeller = Labeller.of(conf.themes, conf.not_sensitive)

    def forbidden(theme: str) -> str | None:
        sensitive = labeller.sensitive_class(theme)
        return None if sensitive in conf.sensitive_themes else sensitive

    return ThemeFinder(labeller.possible_themes or seen, forbidden)
