"""A transaction's amount: its sign, its unit and its currency. No Spark."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.transactions import TransactionSource
from themecast.ingest.cards import without_cards
from themecast.ingest.currencies import lettered, minor_decimals
from themecast.ingest.meanings import is_word, signed_by_direction, written_sides
from themecast.ingest.numbers import currency_code, same_currency
from themecast.ingest.rows import Rows
from themecast.ingest.text import by_value, flags, mask, tidy


def signed(rows: Rows, source: TransactionSource, has_negative_debits: bool) -> np.ndarray:
    """Amounts with spending positive."""
    amounts = rows.values["amount"].to_numpy(zero_copy_only=False)
    if "direction" in rows.records.cells:
        return signed_by_direction(rows, amounts, source.directions, has_negative_debits)
    if source.spending != "negative":
        return amounts
    return np.where(np.logical_or(*written_sides(rows)), amounts, -amounts)


def in_whole_units(
    amounts: np.ndarray, currency: pa.Array, source: TransactionSource
) -> np.ndarray:
    places = source.amount_decimals
    if places != "currency":
        return amounts / 10**places if places else amounts
    codes = currency.fill_null(source.currency or "").dictionary_encode()
    scales = np.array([10 ** minor_decimals(code) for code in codes.dictionary.to_pylist()])
    return amounts / scales[codes.indices.to_numpy()]


def currencies(rows: Rows, source: TransactionSource) -> tuple[pa.Array, np.ndarray]:
    """Each row's own currency, and its rate to the one that is stored."""
    currency = _named_currencies(rows)
    home, given = source.currency, source.exchange_rates
    rates = np.ones(len(currency))
    for code in pc.unique(currency).drop_null().to_pylist() if home else ():
        if home and not same_currency(code, home):
            in_it = flags(pc.equal(currency, code))
            rate = given.get(code) or given.get(lettered(code))
            rates[in_it] = rate or 1
            reason = f"currency {mask(code)[:10]} is not {home} and not in `exchange_rates`"
            rows.reject(in_it & (rate is None), reason)
    return currency, rates


def _named_currencies(rows: Rows) -> pa.Array:
    """The currency in each row's own column or beside its amount. The two must agree."""

    def codes(found: pa.Array) -> pa.Array:
        return without_cards(pa.array(map(currency_code, found.to_pylist()), "string"))

    stated = by_value(rows.values["currency"], codes)
    written = pc.coalesce(pa.nulls(len(stated), pa.string()), *rows.units.values())
    if "currency" in rows.records.cells:
        is_blank = flags(stated.is_null()) & flags(written.is_null())
        rows.stats.counts["rows"]["without_currency"] += int((is_blank & rows.good).sum())
        pairs = pc.binary_join_element_wise(written, stated, " ")
        for pair in pc.unique(pairs).drop_null().to_pylist():
            sign, code = pair.split(" ", 1)
            are_codes = re.fullmatch("([A-Z]{3}|¥) [A-Z]{3}", pair)
            if are_codes and not same_currency(sign, code):
                reason = "the amount's currency is not that of the `currency` column"
                rows.reject(is_word(pairs, pair), reason, "amount")
    elif written.null_count < len(written):
        # A spreadsheet may give only some cells its own sign; any other unit marks a foreign one.
        is_marked = flags(written.is_valid())
        for name in rows.units.keys() & rows.records.cells.keys():
            is_marked = is_marked & ~flags(
                pc.match_substring_regex(tidy(rows.records.cells[name]), "[$€£]")
            )
        rows.stats.counts["rows"]["with_unit"] += int((is_marked & rows.good).sum())
    return pc.coalesce(stated, written)


def with_credits(rows: Rows, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The amounts with the credit column's as refunds, whatever their sign, and where those are."""
    if "credit" not in rows.records.cells:
        return amounts, np.zeros(len(amounts), bool)
    refunds = -np.abs(rows.values["credit"].fill_null(0).to_numpy())
    amounts = np.nan_to_num(amounts)
    is_credit = (refunds < 0) & (amounts != refunds)  # a signed amount may say the same
    rows.reject(is_credit & (amounts != 0), "amount and credit both have a value", "credit")
    return np.where(is_credit, refunds, amounts), is_credit
