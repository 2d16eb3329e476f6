"""Matches the themes that campaigns name, in any letter case, to the themes that exist."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from themecast.config.base import listed
from themecast.config.campaigns import Campaign, one_or_several
from themecast.config.names import regroup
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.text import key

_SUBSCRIPT = re.compile(r"""\[\s*(?:'((?:[^'\\]|\\.|'')+)'|"((?:[^"\\]|\\.)+)")\s*\]""")


@dataclass(frozen=True)
class ThemeFinder:
    known: Sequence[str] | None
    """Earlier names win. None while the names cannot be known yet."""
    forbidden: Callable[[str], str | None]
    """A name's sensitive class, unless it has none or the settings allow it."""

    def spell_all(self, campaigns: Sequence[Campaign]) -> tuple[Campaign, ...]:
        """As `spell`, with one error for all that are wrong."""
        spelt, faults = [], []
        for campaign in campaigns:
            try:
                spelt.append(self.spell(campaign))
            except ThemecastError as error:
                faults.append(str(error))
        if faults:
            raise ThemecastError("\n".join(faults))
        return tuple(spelt)

    def spell(self, campaign: Campaign) -> Campaign:
        """The campaign with its own themes, and those in its condition, as they are spelt."""

        def subscript(found: re.Match[str]) -> str:
            theme = self.find(_unquote(found), campaign)
            return "['{}']".format(theme.replace("\\", "\\\\").replace("'", "\\'"))

        names = regroup(listed(campaign.theme) if campaign.themes else (), self.exists)
        themes = one_or_several([self.find(name, campaign) for name in names])
        return campaign.model_copy(
            update={
                "theme": themes or campaign.theme,
                "eligibility": _SUBSCRIPT.sub(subscript, campaign.eligibility),
            }
        )

    def find(self, name: str, campaign: Campaign) -> str:
        """The theme as it is spelt. One that is sensitive, or does not exist, is refused."""
        known, theme = self.known or (), self._match(name)
        if sensitive := self.forbidden(theme or name):
            raise ThemecastError(
                f"Campaign {campaign.name!r} names the theme {name!r}, which is sensitive "
                f"({sensitive}), so it is not used. Choose another theme, or allow it with "
                f"`sensitive_themes: [{sensitive}]`."
            )
        if theme is None:
            holding = [repr(other) for other in known if key(name) in key(other)][:3]
            hint = did_you_mean(name, known) or (
                holding and f" Did you mean {' or '.join(holding)}?"
            )
            raise ThemecastError(
                f"Campaign {campaign.name!r} names the theme {name!r}, which does not exist."
                + (hint or f" Themes include {', '.join(map(repr, known[:8]))}.")
                + " The table `themes` lists all that were loaded."
            )
        return theme

    def exists(self, name: str) -> bool:
        return self._match(name) is not None

    def _match(self, name: str) -> str | None:
        if self.known is None:
            return name
        return next((own[fold(name)] for fold, own in self._by_fold if fold(name) in own), None)

    @cached_property
    def _by_fold(self) -> list[tuple[Callable[[str], str], dict[str, str]]]:
        folds: tuple[Callable[[str], str], ...] = (str, str.casefold, key)
        return [(fold, {fold(t): t for t in reversed(self.known or ())}) for fold in folds]


def themes_in(condition: str) -> list[str]:
    """The themes by which a SQL condition looks features up."""
    return [_unquote(found) for found in _SUBSCRIPT.finditer(condition)]


def _unquote(found: re.Match[str]) -> str:
    return re.sub(r"\\(.)", r"\1", found[2] or found[1].replace("''", "'"))
