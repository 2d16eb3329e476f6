"""Refuses a load where a column that the settings leave unread would change its rows. No Spark."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field
from themecast.ingest.meanings import DIRECTIONS, is_word, meanings_of, statuses_of, word_key
from themecast.ingest.numbers import currency_code, same_currency
from themecast.ingest.plan import ReadPlan
from themecast.ingest.profiling import ExportProfile, merged
from themecast.ingest.rows import Rows
from themecast.ingest.text import key, mask
from themecast.ingest.time_marks import MARKS, moved_by
from themecast.ingest.unused import is_billed, is_plainly, suspects

WATCHED = "unread "
"""A watched field is named `unread KIND COLUMN`."""


def watched_fields(plans: Sequence[ReadPlan]) -> list[Field]:
    """The unread columns that may change an amount or a time, to be profiled too."""
    found = {
        (column, kind)
        for plan in {plan.layout.header: plan for plan in plans}.values()
        for column, kind in suspects(plan)
        if [key(name) for name in plan.layout.header].count(key(column)) == 1
    }
    return [Field(f"{WATCHED}{kind} {name}", spellings=(name,)) for name, kind in sorted(found)]


def unwatched(plan: ReadPlan) -> ReadPlan:
    """The plan with only the fields that are stored."""
    layout = plan.layout
    positions = {name: at for name, at in layout.positions.items() if not name.startswith(WATCHED)}
    return replace(plan, layout=replace(layout, positions=positions))


def watch(rows: Rows, amounts: np.ndarray, source: TransactionSource) -> None:
    """Count the watched columns' words, in the rows that they could change."""
    for name in rows.records.cells:
        kind = name.split(" ")[1] if name.startswith(WATCHED) else None
        if not kind or (kind != "status" and kind in rows.records.cells):
            continue
        if kind == "currency" and is_billed(rows.plan.layout.columns["amount"]):
            continue
        matters = rows.good if kind == "currency" else rows.good & (amounts > 0)
        if kind in MARKS:
            matters = rows.good & moved_by(rows, kind, rows.values[name])
        if "status" in rows.records.cells:
            matters &= is_word(statuses_of(rows.values["status"], source.statuses), "completed")
        rows.stats.count_values(name, rows.values[name].fill_null("").filter(pa.array(matters)))


def check_watched(profiled: Sequence[ExportProfile], source: TransactionSource) -> None:
    for found in profiled:
        for name in (name for name in found.plan.layout.positions if name.startswith(WATCHED)):
            _, kind, column = name.split(" ", 2)
            if not (words := found.stats.counts[name]):
                continue
            fault: str | None
            if kind in MARKS:
                fault = f"would change the time of {words.total():,} rows ({_shown([*words])})"
            elif kind == "currency":
                fault = _other_currencies(merged(profiled, name), source)
            else:
                is_open = kind not in found.plan.layout.positions
                is_the_one = is_open and is_plainly(kind, column, words)
                fault = _other_than_purchases(words, kind, is_the_one, source)
            if fault:
                whose = "times" if kind in MARKS else "amounts"
                raise ThemecastError(
                    f"{found.plan.export.name}: the column {column!r} is not read, but {fault}, so "
                    f"nothing was loaded. Under `transactions.columns`, add `{kind}: {column!r}`, "
                    f"or `{kind}: []` if it is not the {kind} of the {whose}."
                )


def _other_currencies(words: Counter[str], source: TransactionSource) -> str | None:
    codes = sorted({currency_code(word) for word in words})
    codes = [code for code in codes if re.fullmatch(r"[A-Z]{3}|\d{2,3}(\.0)?|\W", code)]
    if all(same_currency(code, source.currency or codes[0]) for code in codes):
        return None
    return f"names the currencies {', '.join(codes[:5])}, which would be added up unconverted"


def _other_than_purchases(
    words: Counter[str], kind: str, is_the_one: bool, source: TransactionSource
) -> str | None:
    """Known words that are no purchase; or, in a column named for the role, codes that differ."""
    theirs = [word for word, _ in words.most_common()]
    if kind == "status":
        ours = statuses_of(pa.array(theirs), source.statuses).to_pylist()
    else:
        ours = meanings_of(pa.array(theirs), DIRECTIONS, source.directions).to_pylist()
    meanings = dict(zip(theirs, ours, strict=True))
    odd = [word for word in theirs if meanings[word] not in (None, "completed", "debit")]
    if odd:
        rows = sum(words[word] for word in odd)
        return f"marks {rows:,} rows as {_shown(odd)}, which would count as purchases"
    if is_the_one and len({meanings[word] or word_key(word) for word in theirs}) > 1:
        return f"tells rows apart as {_shown(theirs)}, which would all count as purchases"
    return None


def _shown(words: Sequence[str]) -> str:
    return ", ".join(repr(mask(word)[:30]) for word in words[:3])
