"""Matches an export's columns to a transaction's fields, by their names and cells. No Spark."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.numbers import parse_numbers
from themecast.ingest.text import NO_VALUE, flags, key, tidy
from themecast.ingest.times import ORDERS, parse_times
from themecast.ingest.transactions import FIELDS
from themecast.ingest.unused import is_billed, is_foreign

_REQUIRED = {field.name for field in FIELDS if field.required}
_SIDE = "(amount|amt|betrag)?({})(amount|amt)?(usd|eur|gbp|chf|cad|aud|inr)?"
LATER = "post|book|settl|process|load|clear|buchung"
_AMOUNT = ".*(amount|amt|betrag|importe|montant|bedrag).*"
CHARGED = "(total|you)?(charged|converted|debited)(in)?(usd|eur|gbp|chf|cad|aud|inr)?"
"""It may be the billed amount, a fee or a date."""
_NO_PURCHASE = re.compile(
    "balance|saldo|available|limit|outstanding|cashback|reward|discount|interest|commission|rate$"
    "|^(?!.*(incl|with|gross)).*(fee|tax|vat(?!e)|tip(?!l))"
)
# Patterns for a header without case and punctuation, likeliest first. A column is used once,
# so the more particular fields come first.
_WORDINGS = {
    "transaction_id": ("(transaction|trans|txn|tx|trx)(id|ref|reference|no|number)",),
    "customer_id": (
        "(customer|cust|client|member|user|cardholder|party)(id|no|number|ref|key|code)",
        "customer|client|cardholder|member|user|kunde.*|cliente",
        "(account|acct|card)(id|no|number|ref|key|token)?",
        "(?!.*(amount|amt|currency|status)).*(cardholder|customer).*",
    ),
    "timestamp": (
        "timestamp|(transaction|trans|txn|tx|trx|purchase|auth.*)(date|datetime|time|timestamp|dt|ts)",
        "date|datetime|datum|fecha|ts|day|when",
        f"(?!known|{LATER}).*(date|time|datum|fecha).*",
        ".*(date|time|posted|booked|buchung).*",
    ),
    "known_at": ("knownat", f"({LATER}).*"),
    "credit": (_SIDE.format("credits?|refunds?|deposits?|paidin|moneyin|haben|gutschrift"),),
    "amount": (
        "amount",
        _SIDE.format("debits?|withdrawals?|paidout|moneyout|soll|belastung"),
        "(transaction|trans|txn)?(amount|amt).*",
        f"{_AMOUNT}|(transaction|billing|billed)?value|billed.*|spend|total|price|umsatz",
        f"charges?|purchases?|{CHARGED}",
    ),
    "category": ("mcc.*|.*mcc|merchantcategory.*", "category|theme", ".*([ck]ategor|sector).*"),
    "merchant": (
        "(merchant|vendor|payee|supplier|store|shop|retailer)(name)?|händler",
        "description|narrative|details|counterparty|.*merchant(name|desc).*",
    ),
}


def match_columns(header: list[str], cells: dict[str, pa.Array]) -> dict[str, str]:
    """Give each field the likeliest column whose cells, if there are any, suit it.

    A required field that none suits gets the likeliest by name, so that its bad cells are named.
    """
    columns: dict[str, str] = {}
    for ours in _WORDINGS:
        likely = [name for name in likely_columns(ours, header) if name not in columns.values()]
        if ours == "credit":
            likely = [name for name in likely if not _annotates(name, header, cells)]
        suited = (name for name in likely if name not in cells or suits(ours, cells[name]))
        if found := next(suited, likely[0] if likely and ours in _REQUIRED else None):
            columns[ours] = found
    return columns


def _annotates(name: str, header: list[str], cells: dict[str, pa.Array]) -> bool:
    """Whether a column of refunds says how much of a purchase came back, in the purchase's row."""
    if "refund" not in key(name):
        return False
    others = [
        other for other in likely_columns("amount", header) if other != name and other in cells
    ]
    if not (others and name in cells):
        return True
    is_refund, has_amount = (np.abs(amounts_in(cells[column])) > 0 for column in (name, others[0]))
    return not is_refund.any() or bool((is_refund & has_amount).any())


def likely_columns(ours: str, header: list[str]) -> list[str]:
    """The columns whose names fit a field, likeliest first. The billed amount leads."""
    matches = (n for pattern in _WORDINGS[ours] for n in header if re.fullmatch(pattern, key(n)))
    names = list(dict.fromkeys(matches))
    if ours != "amount":
        return names
    names = [name for name in names if not _NO_PURCHASE.search(key(name))]
    return sorted(names, key=lambda name: (is_foreign(name), not is_billed(name)))


def suits(ours: str, cells: pa.Array) -> bool:
    text = tidy(cells)
    filled = len(text) - text.null_count
    if ours in ("timestamp", "known_at"):
        unread = min(parse_times(cells, "UTC", order).values.null_count for order in ORDERS)
        return len(cells) - unread > filled / 2
    if ours in ("amount", "credit") and {*text.drop_null().unique().to_pylist()} in (
        {"1"},
        {"0", "1"},
    ):
        return False  # a flag
    if ours in ("amount", "credit"):
        filled -= flags(pc.is_in(pc.ascii_lower(text), pa.array(sorted(NO_VALUE)))).sum()
        numbers = (~np.isnan(parse_numbers(cells).values)).sum()
        return numbers > filled / 2 or (ours == "credit" and not filled)
    if ours == "transaction_id":
        return pc.count_distinct(text).as_py() > filled / 2
    return True


def amounts_in(cells: pa.Array) -> np.ndarray:
    return parse_numbers(cells).values
