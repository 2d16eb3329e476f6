"""Matches the merchants that campaigns name to the cleaned names in the transactions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from themecast.config.names import regroup
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.merchants import clean_merchants
from themecast.ingest.text import key

_SEPARATOR = re.compile(r"[;|]|,(?! *(?:INC|LLC|LTD|GMBH)\b)| (?:OR|AND|\+) ")
_DIGITS = re.compile(r"\d")
_SENSITIVE_SHARE = 0.25
"""A supermarket with a pharmacy counter is under it, and a chemist with a gift shelf is over."""
_MOST_COMPARED = 20_000


class Merchant(NamedTuple):
    name: str
    purchases: int
    kept_out: int = 0
    """Those of a sensitive class that the settings do not allow."""
    sensitive: str | None = None
    has_branches: bool = False
    """Whether the source spells it in several ways."""

    @property
    def is_forbidden(self) -> bool:
        return self.kept_out >= _SENSITIVE_SHARE * self.purchases


def spellings(names: Iterable[str]) -> dict[str, list[str]]:
    """What each may be stored as. Cleaning would cut a list down to its first name."""
    written = {name: " ".join(name.split()).upper() for name in names}
    cleaned = clean_merchants(pa.array(list(written), pa.string())).to_pylist()
    return {
        name: [upper] if _SEPARATOR.search(upper) else [upper, clean]
        for (name, upper), clean in zip(written.items(), cleaned, strict=True)
    }


class MerchantFinder:
    def __init__(self, merchants: Sequence[Merchant]) -> None:
        """The commonest come first."""
        self._by_name = {merchant.name: merchant for merchant in merchants}
        self._by_key = {key(merchant.name): merchant for merchant in reversed(merchants)}
        self._by_key.pop("", None)

    def spell(self, names: Sequence[str], who: str) -> list[str]:
        """The stored names. One that is sensitive, or does not exist, is refused.

        Args:
            who: What names them, for the error, such as `Campaign 'a'`.
        """
        meant = regroup(names, lambda name: self.match(name) is not None)
        return [self._allowed(name, who) for name in meant]

    def match(self, name: str) -> Merchant | None:
        if name in self._by_name:
            return self._by_name[name]
        own = spellings([name])[name]
        found = [*map(self._by_name.get, own), *(self._by_key.get(key(each)) for each in own)]
        return next(filter(None, found), None)

    def _allowed(self, name: str, who: str) -> str:
        merchant = self.match(name)
        if merchant is None:
            raise ThemecastError(
                f"{who} names the merchant {name!r}, at which nobody has spent.{self._hint(name)}"
            )
        if merchant.is_forbidden:
            raise ThemecastError(
                f"{who} names the merchant {name!r}, of whose purchases "
                f"{merchant.kept_out / merchant.purchases:.0%} are sensitive "
                f"({merchant.sensitive}), so it is not used. Choose another, or allow it with "
                f"`sensitive_themes: [{merchant.sensitive}]`."
            )
        if merchant.has_branches and _DIGITS.findall(name) != _DIGITS.findall(merchant.name):
            raise ThemecastError(
                f"{who} names the merchant {name!r}, but store numbers are not kept: it is "
                f"{merchant.name!r}, with all its branches. Write that if all are meant."
            )
        return merchant.name

    def _hint(self, name: str) -> str:
        if not self._by_name:
            return " The transactions have no merchants: check `transactions.columns.merchant`."
        usable = [own for own, merchant in self._by_name.items() if not merchant.is_forbidden]
        holding = [repr(own) for own in usable if own.startswith(f"{name.upper()} ")][:3]
        hint = f" Did you mean {' or '.join(holding)}?" if holding else ""
        hint = hint or did_you_mean(name, usable[:_MOST_COMPARED])
        hint = hint or f" Merchants include {', '.join(map(repr, usable[:5]))}."
        return f"{hint} The column `merchant` of `transactions` has the cleaned names."
