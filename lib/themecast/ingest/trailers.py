"""Reads trailer records, such as `TRL,000060,750.00`, and checks them against the rows above."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, product

import numpy as np
import pyarrow as pa

from themecast.ingest.numbers import readings_of

TOTAL_WORD = "totals?|sum|summe|gesamt|totaal|totale"
_SUM_WORDS = f"((grand|control|file) )?({TOTAL_WORD})([ _](amount|value))?"
_RECORD_WORD = "trl|trlr|tlr|trailer|trailer record|footer|ftr|eof|end of (file|report|data|list)"
_SHORT_WORD = "t|tr|z+|end|ctl|ctrl|9|99|999"
_ROWS = r"(rows?|row\(s\)|records?|recs|lines|transactions|entries|customers|zeilen|datensätze)"
_COUNT_WORDS = (
    rf"((total|number of|no\.? of|anzahl)[ _]?)?{_ROWS}([ _]?(count|exported|total))?"
    rf"|(total )?count|anzahl|\d[\d.,]* {_ROWS}( (affected|selected|exported|returned|in total))?"
)
MAY_BE_TRAILER = (
    rf"(?i)^[^\pL\pN]*({_SUM_WORDS}|{_RECORD_WORD}|{_COUNT_WORDS}|"
    rf'({_SHORT_WORD})[ "]*([,;|\t]|$))'
)
"""For a whole row's text, in Arrow; `read_trailer` decides."""

_FIGURES = rf"(\W+(\d.*|{_ROWS}\b.*))?\W*"
_RECORD = re.compile(rf"(?i)\W*(({_RECORD_WORD})(\d+|\W.*)?|({_COUNT_WORDS}){_FIGURES})")
_SHORT = re.compile(rf"(?i)\W*({_SHORT_WORD})\W*")
_TOTAL = re.compile(rf"(?i)\W*{_SUM_WORDS}(\W*|\s*[:=(]\s*\d.*|\W+[\d.,]+ {_ROWS}\W*)")
_DATE_OR_TIME = re.compile(
    r"\d+[-/]\w+[-/]\d+(T\S*)?|\d\d?\.\d\d?\.\d{2,4}\b(?![.,]\d)|\d+:\d\d[\d:.]*"
    r"|\b20\d\d[01]\d[0-3]\d(\d{6})?\b(?![.,]\d)|\b\d\d? [A-Za-z]{3,9} \d{4}\b"
)
_SPLITS_TOTALS = ("direction", "status")
"""A total may add, subtract or leave out rows by their values in these fields."""
_MOST_GROUPS = 8
_ROUNDING = 0.0051
_UNITS_OR_CENTS = (1, 100)
_MOST_SECTIONS = 1_000
_ROW_COUNT, _UNREAD = "rows", "unread"

Readings = frozenset[float]
"""The values that a figure may have: 1,234 has two."""


@dataclass(frozen=True)
class Trailer:
    line: int
    counts: tuple[Readings, ...]
    """Its whole numbers, of which one is the count. Another may be a total in cents."""
    totals: tuple[Readings, ...]
    is_record: bool
    """False for a mere `Total`, which in the middle of a file may sum up anything."""


@dataclass(frozen=True)
class FileSection:
    """The rows up to a trailer, or up to the end of what was read."""

    sums: Counter[str] = field(default_factory=Counter)
    """How many rows there are, how many have no readable amount, and each group's amounts."""
    trailer: Trailer | None = None


def read_trailer(
    row: Sequence[str],
    line: int,
    kinds: Sequence[str],
    *,
    is_aligned: bool,
    has_money: bool,
) -> Trailer | None:
    """The trailer that a row is, if its first cell says so.

    Args:
        kinds: Of the field in each cell's column; empty where none is read.
        is_aligned: Each figure of a `Total` may be the sum of the column that it stands in.
    """
    first = next((at for at, cell in enumerate(row) if cell), 0)
    label = row[first] if row else ""
    is_total = bool(_TOTAL.fullmatch(label))
    is_short = bool(_SHORT.fullmatch(label))
    if not (is_total or is_short or _RECORD.fullmatch(label)):
        return None
    counts, totals = [], []
    for at in range(first + is_short, len(row)):
        is_sum = is_total and at > first and kinds[at] == "money"
        if is_total and is_aligned and at > first and kinds[at] not in ("money", "id", "time"):
            continue
        for text, readings in _figures(row[at]):
            if is_sum or re.search(r"[.,]\d\d?\D*$", text) or min(readings) < 0:
                totals.append(frozenset(map(abs, readings)))
            else:
                counts.append(readings)
    return Trailer(line, tuple(counts), tuple(totals) if has_money else (), not is_total)


def sections(
    trailers: Mapping[int, Trailer],
    is_data: np.ndarray,
    faulty: np.ndarray,
    values: Mapping[str, pa.Array],
    money: Sequence[str],
) -> list[FileSection]:
    """The sums of some consecutive rows, split at their trailers, which are given by position."""
    amounts = {n: values[n].to_numpy(zero_copy_only=False) for n in money if n in values}
    groups, labels = np.zeros(len(is_data), np.int64), [""]
    for name in (name for name in _SPLITS_TOTALS if amounts and name in values):
        coded = values[name].cast(pa.string()).fill_null("").dictionary_encode()
        words = [*coded.dictionary.to_pylist()[:_MOST_GROUPS], "others"]
        groups = groups * len(words) + np.minimum(coded.indices.to_numpy(), len(words) - 1)
        labels = [f"{label} {word}" for label in labels for word in words]
    found = []
    for start, stop in pairwise([0, *sorted(trailers), len(is_data)]):
        rows = slice(start, stop)
        sums = Counter({_ROW_COUNT: int(is_data[rows].sum())})
        sums[_UNREAD] = int((is_data[rows] & faulty[rows]).sum())
        for name, column in amounts.items():
            signed = np.where(is_data[rows] & ~np.isnan(column[rows]), column[rows], 0)
            added = np.bincount(2 * groups[rows] + (signed < 0), np.abs(signed))
            for at in np.flatnonzero(added):
                sums[f"{name} {'+-'[at % 2]}{labels[at // 2]}"] += added[at]
        found.append(FileSection(sums, trailers.get(stop)))
    return found


def joined(
    first: list[FileSection], second: Sequence[FileSection], lines_before: int
) -> list[FileSection]:
    """The sections of two runs of rows, of which the second follows the first."""
    found = list(first)
    for section in second:
        trailer = section.trailer and replace(
            section.trailer, line=section.trailer.line + lines_before
        )
        is_open = found and found[-1].trailer is None
        found.append(
            FileSection(found.pop().sums + section.sums if is_open else section.sums, trailer)
        )
        if len(found) > _MOST_SECTIONS:
            found[:2] = [FileSection(found[0].sums + found[1].sums, found[1].trailer)]
    return found


def disagreement(
    found: Sequence[FileSection], counted: str, *, all_of_them: bool
) -> tuple[int, str] | None:
    """The line of the first trailer that fits neither its own rows nor all above it, and why.

    Args:
        counted: The source's `trailers`.
        all_of_them: Check also a `Total` that more rows follow.
    """
    whole, own = Counter[str](), Counter[str]()
    rows = sum(section.sums[_ROW_COUNT] for section in found)
    for section in found if counted != "unchecked" else ():
        whole, trailer = whole + section.sums, section.trailer
        own = section.sums if section.sums[_ROW_COUNT] else own
        if trailer and (trailer.is_record or all_of_them or whole[_ROW_COUNT] == rows):
            faults = [_fault(trailer, sums, counted) for sums in (own, whole)]
            if all(faults):
                return trailer.line, faults[0]
    return None


def _fault(trailer: Trailer, sums: Counter[str], counted: str) -> str:
    rows = sums[_ROW_COUNT]
    groups = {name: amount for name, amount in sums.items() if name not in (_ROW_COUNT, _UNREAD)}
    possible = _possible_totals(list(groups.values()))
    fix, waiver = "The file may have lost rows: export it again.", "set `trailers: unchecked`"

    def is_total(figure: Readings, scales: Sequence[int]) -> bool:
        values = np.array([value / scale for value in figure for scale in scales])
        return bool((np.abs(values[:, None] - possible) < _ROUNDING).any())

    allowed = {rows} if counted == "rows" else {rows + 1, rows + 2}
    others = [figure for figure in trailer.counts if not figure & allowed]
    # A whole number near the sum is a total. Any other may be the file's serial number.
    gross = sum(groups.values())
    near = [x for x in others if any(gross / 2 < max(x) / n < 2 * gross for n in _UNITS_OR_CENTS)]
    wrong = [max(x) for x in others if not (x in near and is_total(x, _UNITS_OR_CENTS))]
    if wrong and len(others) == len(trailer.counts):
        stated = int(min(wrong, key=lambda count: abs(count - rows)))
        cure = f"If it is no count of rows, {waiver}."
        if stated - rows in (1, 2):
            cure = "If it counts the header or itself too, set `trailers: lines`."
        return f"the trailer counts {stated:,} rows, and there are {rows:,}. {fix} {cure}"
    if sums[_UNREAD] or not len(possible):
        return ""
    totals, scales = (trailer.totals, (1,)) if trailer.totals else (near, _UNITS_OR_CENTS)
    if not totals or any(is_total(x, scales) or (rows in x and not trailer.counts) for x in totals):
        return ""
    net = abs(sum(-amount if " -" in name else amount for name, amount in groups.items()))
    return (
        f"the trailer's total is {max(map(max, totals)):,.2f}, and the amounts above it add up to "
        f"{net:,.2f}. {fix} If it totals something else, {waiver}."
    )


def _possible_totals(groups: Sequence[float]) -> np.ndarray:
    """Every sum of the groups in which each is added, subtracted or left out."""
    if not 0 < len(groups) <= _MOST_GROUPS:
        return np.empty(0)
    signs = np.array(list(product((0, 1, -1), repeat=len(groups)))[1:])
    return np.abs(signs @ np.array(groups))


def _figures(cell: str) -> Iterator[tuple[str, Readings]]:
    """Each number in a cell, as written and as read. Dates and times are none."""
    cell = _DATE_OR_TIME.sub("", cell).strip()
    is_one = readings_of(cell) and not re.match(r"[A-Za-z]{3}\d", cell)
    for text in [cell] if is_one else re.findall(r"\d(?:[\d.,']*\d)?", cell):
        if readings := readings_of(text):
            yield text, readings
