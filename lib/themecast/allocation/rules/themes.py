"""Matches the themes that campaigns name, in any letter case, to the themes that exist."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from themecast.config.campaigns import Campaign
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
        """The campaign with its own theme, and those in its condition, as they are spelt."""

        def subscript(found: re.Match[str]) -> str:
            theme = self._find(_unquote(found), campaign)
            return "['{}']".format(theme.replace("\\", "\\\\").replace("'", "\\'"))

        return campaign.model_copy(
            update={
                "theme": campaign.theme and self._find(campaign.theme, campaign),
                "eligibility": _SUBSCRIPT.sub(subscript, campaign.eligibility),
            }
        )

    def _find(self, name: str, campaign: Campaign) -> str:
        known = [name] if self.known is None else self.known
        matches = (t for fold in (str, str.casefold, key) for t in known if fold(t) == fold(name))
        theme = next(matches, None)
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


def themes_in(condition: str) -> list[str]:
    """The themes by which a SQL condition looks features up."""
    return [_unquote(found) for found in _SUBSCRIPT.finditer(condition)]


def _unquote(found: re.Match[str]) -> str:
    return re.sub(r"\\(.)", r"\1", found[2] or found[1].replace("''", "'"))
