"""Reasons to stop a whole load before anything is written."""

from collections.abc import Sequence
from itertools import combinations

from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.currencies import names_minor_units
from themecast.ingest.numbers import same_currency
from themecast.ingest.profiling import ExportProfile, total
from themecast.ingest.text import mask
from themecast.ingest.watched import check_watched

_FEWEST_TO_JUDGE_SIGN = 20  # a later night's small file may well hold only refunds
_MANY_BLANK = 0.1  # per named currency; fewer are taken for gaps in the column


def check_load(
    profiled: Sequence[ExportProfile], source: TransactionSource, stored_currencies: set[str] | None
) -> None:
    """Raise if the files cannot be trusted. `stored_currencies` is None before the first load."""
    check_rejections(profiled, source.max_rejected, "transactions")
    _check_scale(profiled, source)
    _check_currencies(profiled, stored_currencies or set())
    _check_blank_currencies(profiled, source)
    check_watched(profiled, source)
    _check_signs(profiled, source, is_first=stored_currencies is None)


def check_rejections(profiled: Sequence[ExportProfile], max_share: float, section: str) -> None:
    """Raise if too many rows are rejected. `section` is where the settings give the limit."""
    rejected, rows = total(profiled, "rejected"), -total(profiled, "skipped")
    for found in profiled:  # a table is judged whole, however few of its rows are read
        table = found.plan.export.table
        rows += max(total([found], "read"), table.row_count if table else 0)
    if rejected > max_share * rows:
        faults = [line for found in profiled for line in found.rejections()]
        raise ThemecastError(
            f"{rejected:,} of {rows:,} rows ({rejected / rows:.1%}) would be rejected, which is "
            f"over {max_share * 100:g}%, so nothing was loaded.\n  "
            + "\n  ".join(faults[:10])
            + f"\nCorrect them, or raise `{section}.max_rejected` to load the others."
        )


def _check_scale(profiled: Sequence[ExportProfile], source: TransactionSource) -> None:
    for found in profiled if source.amount_decimals is None else ():
        if names_minor_units(column := found.plan.layout.columns.get("amount", "")):
            raise ThemecastError(
                f"{found.plan.export.name}: the column {mask(column)[:60]!r} is named as if it "
                "held minor units, such as cents, so nothing was loaded. Set "
                "`transactions.amount_decimals` to 2 if 1050 means 10.50, to `currency` if that "
                "depends on each row's currency, or to 0 if the amounts are in whole units."
            )


def _check_currencies(profiled: Sequence[ExportProfile], stored: set[str]) -> None:
    places = dict.fromkeys(sorted(stored), "the stored rows")
    for found in profiled:
        for code in sorted(found.stats.counts["currencies"])[:200]:
            places.setdefault(code, found.plan.export.name)
    for one, other in combinations(places, 2):
        if not same_currency(one, other):
            one, other = (f"{mask(code)[:10]} ({places[code]})" for code in (one, other))
            raise ThemecastError(
                f"Amounts are in mixed currencies, {one} and {other}, and cannot be added up, so "
                "nothing was loaded. Under `transactions`, set `currency` to the one to store "
                "and `exchange_rates` for the others, such as {EUR: 1.08}."
            )


def _check_blank_currencies(profiled: Sequence[ExportProfile], source: TransactionSource) -> None:
    """Some exports name a currency only where it is foreign."""
    for found in () if source.currency else profiled:
        named, blank = found.stats.counts["currencies"], total([found], "without_currency")
        bare = total([found], "good") - named.total()
        if 0 < total([found], "with_unit") <= bare:
            blank = bare
        if named and blank >= _MANY_BLANK * named.total():
            raise ThemecastError(
                f"{found.plan.export.name}: {named.total():,} amounts are in "
                f"{mask(min(named))[:10]} and {blank:,} name no currency, so nothing was loaded. "
                "Set `transactions.currency` to that of the unnamed ones, and `exchange_rates` "
                "for any other."
            )


def _check_signs(
    profiled: Sequence[ExportProfile], source: TransactionSource, is_first: bool
) -> None:
    all_look_wrong = is_first and total(profiled, "refunds") > total(profiled, "purchases")
    for found in profiled:
        rows = found.stats.counts["rows"]
        is_conclusive = all_look_wrong or rows["refunds"] >= _FEWEST_TO_JUDGE_SIGN
        is_stated = source.spending or "direction" in found.plan.layout.positions
        if is_conclusive and not is_stated and rows["refunds"] > rows["purchases"]:
            raise ThemecastError(
                f"{found.plan.export.name}: {rows['refunds']:,} of {rows['good']:,} amounts are "
                "negative, so nothing was loaded. If spending is negative in this feed, set "
                "`transactions.spending: negative`; if these are refunds, set it to `positive`."
            )
