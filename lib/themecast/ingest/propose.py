"""Proposes a column map for an export, from its header's wording and its first rows. No Spark."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.sources import Source
from themecast.ingest.blocks import read_all
from themecast.ingest.fields import Field
from themecast.ingest.files import Export
from themecast.ingest.layout import Layout, possible_headers
from themecast.ingest.numbers import parse_numbers
from themecast.ingest.plan import Plan
from themecast.ingest.text import NO_VALUE, flags, key, tidy
from themecast.ingest.times import ORDERS, parse_times
from themecast.ingest.transactions import DIRECTIONS, FIELDS

_REQUIRED = {field.name for field in FIELDS if field.required}
_SIDE = "(amount|amt|betrag)?({})(amount|amt)?(usd|eur|gbp|chf|cad|aud|inr)?"
# Patterns for a header without case and punctuation, likeliest first. A column is used once,
# so the more particular fields come first.
_WORDINGS = {
    "transaction_id": ("(transaction|trans|txn|tx|trx)(id|ref|reference|no|number)",),
    "customer_id": (
        "(customer|cust|client|member|user|cardholder|party)(id|no|number|ref|key|code)",
        "customer|client|cardholder|member|user|kunde.*|cliente",
        "(account|acct|card)(id|no|number|ref|key|token)?|.*(cardholder|customer).*",
    ),
    "timestamp": (
        "timestamp|(transaction|trans|txn|tx|trx|purchase|auth.*)(date|datetime|time|timestamp|dt|ts)",
        "date|datetime|datum|fecha|ts|day|when",
        "(?!post|book|known|settl|process|load).*(date|time|datum|fecha).*",
        ".*(date|time|posted|booked|buchung).*",
    ),
    "known_at": ("knownat", "(post|book|settl|process|load|clear|buchung).*"),
    "credit": (_SIDE.format("credits?|deposits?|paidin|moneyin|haben|gutschrift"),),
    "amount": (
        "amount|(billing|billed)(amount|amt).*",
        _SIDE.format("debits?|withdrawals?|paidout|moneyout|soll|belastung"),
        "(transaction|trans|txn)?(amount|amt).*",
        ".*(amount|amt|betrag|importe|montant).*|value|spend|total|price",
    ),
    "currency": ("(billing)?(currency|ccy)(code)?|währung|moneda|devise",),
    "category": ("mcc.*|.*mcc|merchantcategory.*", "category|theme", ".*([ck]ategor|sector).*"),
    "merchant": (
        "(merchant|vendor|payee|supplier|store|shop|retailer)(name)?|händler",
        "description|narrative|details|counterparty|.*merchant(name|desc).*",
    ),
    "direction": ("direction|debitcredit.*|creditdebit.*|drcr|crdr|cdtdbtind|(transaction)?type",),
}


def propose_columns(export: Export, source: Source) -> dict[str, str]:
    """Ours: theirs, from the line that reads most like a header and the cells below it."""
    layout = max(possible_headers(export, source), key=_likeness)
    header = [name for name in layout.header if key(name)]
    everything = replace(layout, positions={name: layout.header.index(name) for name in header})
    plan = Plan(export, everything, tuple(map(Field, header)), source, "UTC", block_bytes=1 << 20)
    chunks = (records for records in read_all(plan) if len(records.lines))
    cells = next((records.cells for records in islice(chunks, 1)), {})
    return _match(header, {name: column[:5000] for name, column in cells.items()})


def _match(header: list[str], cells: dict[str, pa.Array]) -> dict[str, str]:
    """Give each field the likeliest column whose cells, if there are any, suit it.

    A required field that none suits gets the likeliest by name, so that its bad cells are named.
    """
    columns: dict[str, str] = {}
    for field, patterns in _WORDINGS.items():
        likely = [
            name
            for pattern in patterns
            for name in header
            if re.fullmatch(pattern, key(name)) and name not in columns.values()
        ]
        suited = (name for name in likely if name not in cells or _suits(field, cells[name]))
        if found := next(suited, likely[0] if likely and field in _REQUIRED else None):
            columns[field] = found
    return columns


def _likeness(layout: Layout) -> tuple[int, int]:
    return len(_match(list(layout.header), {})), sum(map(bool, layout.header))


def _suits(field: str, cells: pa.Array) -> bool:
    if pa.types.is_nested(cells.type):
        return False
    text = tidy(cells)
    filled = len(text) - text.null_count
    if field in ("timestamp", "known_at"):
        unread = min(parse_times(cells, "UTC", order).values.null_count for order in ORDERS)
        return len(cells) - unread > filled / 2
    if field in ("amount", "credit"):
        filled -= flags(pc.is_in(pc.ascii_lower(text), pa.array(sorted(NO_VALUE)))).sum()
        numbers = (~np.isnan(parse_numbers(cells).values)).sum()
        return numbers > filled / 2 or (field == "credit" and not filled)
    if field == "direction":
        words = {key(word) for word in pc.unique(text).drop_null().to_pylist()}
        return bool(words) and words <= set(DIRECTIONS)
    if field == "transaction_id":
        return pc.count_distinct(text).as_py() > filled / 2
    return True
