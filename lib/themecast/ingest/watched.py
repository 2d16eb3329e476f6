"""Refuses a load where a column that the settings leave unread would change its money. No Spark."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field
from themecast.ingest.meanings import DIRECTIONS, is_word, meanings_of, statuses_of
from themecast.ingest.numbers import currency_code, same_currency
from themecast.ingest.plan import Plan
from themecast.ingest.rows import Rows
from themecast.ingest.survey import Surveyed, merged
from themecast.ingest.text import flags, key, mask
from themecast.ingest.unused import is_billed, suspects

WATCHED = "unread "
"""A watched field is named `unread KIND COLUMN`."""


def watched_fields(plans: Sequence[Plan]) -> list[Field]:
    """The unread columns that look like a status, a direction or a currency, to be surveyed too."""
    found = {
        (column, kind)
        for plan in {plan.layout.header: plan for plan in plans}.values()
        for column, kind in suspects(plan)
        if [key(name) for name in plan.layout.header].count(key(column)) == 1
    }
    return [Field(f"{WATCHED}{kind} {name}", spellings=(name,)) for name, kind in sorted(found)]


def unwatched(plan: Plan) -> Plan:
    """The plan with only the fields that are stored."""
    layout = plan.layout
    positions = {name: at for name, at in layout.positions.items() if not name.startswith(WATCHED)}
    return replace(plan, layout=replace(layout, positions=positions))


def watch(rows: Rows, amounts: np.ndarray, source: TransactionSource) -> None:
    """Tally the watched columns' words that are at odds with how their rows are read."""
    for name in rows.records.cells:
        kind = name.split(" ")[1] if name.startswith(WATCHED) else None
        if not kind or (kind != "status" and kind in rows.records.cells):
            continue
        words, matters = rows.values[name], rows.good
        if kind == "status":
            statuses = statuses_of(words, source.statuses)
            matters &= flags(statuses.is_valid()) & ~is_word(statuses, "completed")
        elif kind == "direction":
            sides = meanings_of(words, DIRECTIONS, source.directions)
            matters &= is_word(sides, "credit") & (amounts > 0)
        elif is_billed(rows.plan.layout.columns["amount"]):
            continue
        rows.tally.count_values(name, words.filter(pa.array(matters)))


def check_watched(surveyed: Sequence[Surveyed], source: TransactionSource) -> None:
    for found in surveyed:
        for name in (name for name in found.plan.layout.positions if name.startswith(WATCHED)):
            _, kind, column = name.split(" ", 2)
            words = found.tally.counts[name]
            if kind == "currency":
                codes = sorted({currency_code(word) for word in merged(surveyed, name)})
                codes = [code for code in codes if re.fullmatch(r"[A-Z]{3}|\d{3}|\W", code)]
                home = source.currency or next(iter(codes), "")
                is_wrong = bool(words) and not all(same_currency(code, home) for code in codes)
                fault = f"names the currencies {', '.join(codes[:5])}, which would be added up"
            else:
                shown = ", ".join(repr(mask(word)[:30]) for word, _ in words.most_common(3))
                is_wrong = bool(words)
                fault = f"marks {words.total():,} rows as {shown}, which would count as purchases"
            if is_wrong:
                raise ThemecastError(
                    f"{found.plan.export.name}: the column {column!r} is not read, but {fault}, so "
                    f"nothing was loaded. Under `transactions.columns`, add `{kind}: {column!r}`, "
                    f"or `{kind}: []` if it is not the {kind} of the amounts."
                )
