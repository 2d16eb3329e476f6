"""What a campaign is about: themes, merchants, a product, or nothing that can be scored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

NO_THEME = "(no theme)"
"""The subject of every optional campaign that names no theme, merchant or product."""
MERCHANT_MARK = "merchant: "
"""Comes before a merchant's name, since a theme may have the same."""


def says_no_theme(theme: str | Sequence[str] | None) -> bool:
    """Whether a campaign's `theme` is the word `none`, which tells that from a forgotten one."""
    return [name.casefold() for name in _names(theme)] == ["none"]


@dataclass(frozen=True)
class Subject:
    """At most one of its parts is set. Names are sorted, so their order makes no new subject."""

    themes: tuple[str, ...] = ()
    merchants: tuple[str, ...] = ()
    product: str | None = None
    is_notice: bool = False
    """A mandatory campaign about nothing. It has no score and no conversions."""

    @classmethod
    def of(cls, rules: Mapping[str, Any]) -> Subject:
        """From a campaign's settings, also as any version stored them in `campaigns.rules`."""
        themes = () if says_no_theme(rules.get("theme")) else _names(rules.get("theme"))
        merchants, product = _names(rules.get("merchant")), rules.get("product") or None
        is_notice = bool(rules.get("mandatory")) and not (themes or merchants or product)
        return cls(themes, merchants, product, is_notice)

    @property
    def name(self) -> str | None:
        """Campaigns with the same name have the same scores. None for a notice."""
        if self.product:
            return f"product: {self.product}"
        if self.merchants:
            return f"{MERCHANT_MARK}{self.merchant_text}"
        return None if self.is_notice else self.theme_text or NO_THEME

    @property
    def topics(self) -> frozenset[str]:
        """A customer gets one message a day about each of these."""
        products = [f"product: {self.product}"] if self.product else []
        return frozenset([*self.themes, *(MERCHANT_MARK + m for m in self.merchants), *products])

    @property
    def theme_text(self) -> str | None:
        """For a table's `theme` column."""
        return "; ".join(self.themes) or None

    @property
    def merchant_text(self) -> str | None:
        return "; ".join(self.merchants) or None

    @property
    def converts_by_card(self) -> bool:
        """Whether a purchase is a conversion. Otherwise conversions must be reported."""
        return bool(self.themes or self.merchants)


def _names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given or ()
    return tuple(sorted(set(names), key=lambda name: (name.casefold(), name)))
