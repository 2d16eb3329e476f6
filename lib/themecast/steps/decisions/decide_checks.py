"""What `decide` refuses before it plans."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

from themecast.allocation.rules.catalogue import load_campaigns
from themecast.allocation.rules.slots import open_slots
from themecast.allocation.rules.themes import ThemeFinder
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.ingest.labels import Labeller
from themecast.models.vocabulary import OTHER
from themecast.steps.decisions.decide_lists import check_lists
from themecast.steps.decisions.decide_scores import scored_themes
from themecast.steps.learning.learn import check_names
from themecast.steps.products.products_month import with_products
from themecast.steps.sources.ingest import theme_names
from themecast.workspace import Workspace

if TYPE_CHECKING:
    pass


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
    return tuple(map(_finder(conf, None).spell, campaigns))


def check_themes(workspace: Workspace) -> None:
    """Refuse a theme that the loaded transactions lack, before a training is spent on the night."""
    if loaded := theme_names(workspace)[1:]:
        finder = _finder(workspace.conf, [*loaded, OTHER])
        for campaign in load_campaigns(workspace.conf):
            finder.spell(campaign)


def with_themes(
    workspace: Workspace, as_of: date, campaigns: Sequence[Campaign]
) -> tuple[Campaign, ...]:
    """The campaigns with their themes and products spelt as the day's scores spell them."""
    known = [*scored_themes(workspace, as_of), *theme_names(workspace)[1:]]
    campaigns = with_products(workspace, as_of, campaigns)
    return tuple(map(_finder(workspace.conf, known).spell, campaigns))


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
    labeller = Labeller.of(conf.themes)

    def forbidden(theme: str) -> str | None:
        sensitive = labeller.sensitive_class(theme)
        return None if sensitive in conf.sensitive_themes else sensitive

    return ThemeFinder(labeller.possible_themes or seen, forbidden)
