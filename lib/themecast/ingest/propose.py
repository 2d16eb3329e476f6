"""Proposes a column map for an export, from its header's wording and its first rows. No Spark."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.sources import Source
from themecast.ingest.clocks import holds_clocks
from themecast.ingest.column_matching import (
    CHARGED,
    LATER,
    amounts_in,
    likely_columns,
    match_columns,
    suits,
)
from themecast.ingest.files import Export
from themecast.ingest.layout import Layout, measured, possible_headers, with_numbers
from themecast.ingest.meanings import DIRECTIONS, STATUSES, is_word, meanings_of, word_key
from themecast.ingest.plan import ReadPlan
from themecast.ingest.text import key, mask, tidy
from themecast.ingest.time_marks import MARKS, NAMES_UTC
from themecast.ingest.unused import (
    head_cells,
    is_billed,
    is_foreign,
    is_named_as,
    is_named_as_kind,
    role_of,
    words_in,
)

_DURATION = re.compile("duration|response|elapsed|wait|lifetime|times$|since|hours")
_OWN_ZONE = "(transaction|trans|txn|local)?(timezone|tz|zeitzone|(utc|gmt|tz|timezone)?offset)"
_CLOCK = re.compile(r"\d:\d\d")
_MIDNIGHT = re.compile(r"(?i)(12:00(:00)? ?AM|(?<![\d:])0?0:00(:00)?).*")
_CARD_TYPES = {"d", "dr", "db", "debit", "débit", "c", "cr", "credit", "crédit", "charge"}
"""Directions that are kinds of card too."""


@dataclass
class Proposal:
    """What one export's columns seem to be."""

    header: list[str]
    used: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By our field, their columns that it reads; a date and a time are two."""
    unwanted: set[str] = field(default_factory=set)
    """Our fields that have a column which belongs to something else."""
    doubts: dict[str, list[str]] = field(default_factory=dict)
    """For a field that only the user can settle, the columns that it may be."""
    words: dict[str, Counter[str]] = field(default_factory=dict)
    """By column, the values in its first rows."""

    @property
    def columns(self) -> dict[str, str]:
        """Ours: theirs, as the settings write it."""
        return {ours: " + ".join(theirs) for ours, theirs in self.used.items()}

    @property
    def unused(self) -> list[str]:
        taken = {name for theirs in self.used.values() for name in theirs}
        return [name for name in self.header if name not in taken]

    def take(self, ours: str, *theirs: str) -> None:
        self.used[ours] = theirs

    def unknown_words(self, role: str) -> list[str]:
        """The words in the status or direction column that the user must map."""
        meanings = STATUSES if role == "status" else DIRECTIONS
        words = self.words.get(self.columns.get(role, ""), Counter())
        return [mask(word) for word, _ in words.most_common() if word_key(word) not in meanings]


def propose(export: Export, source: Source) -> Proposal:
    """From the line that reads most like a header, and the cells below it."""
    candidates = possible_headers(export, source)
    layout = with_numbers(measured(max(candidates, key=_likeness), candidates))
    header = list(dict.fromkeys(name for name in layout.header if key(name)))
    cells = head_cells(ReadPlan(export, layout, (), source, "UTC"), header)
    numbered = {layout.header[at] for at in layout.numbered}
    header = [name for name in header if name not in numbered or any(words_in(cells.get(name)))]
    clocks = [name for name in header if _is_clock(name, words_in(cells.get(name)))]
    matched = match_columns([name for name in header if name not in clocks], cells)
    if (dates := cells.get(matched.get("timestamp", ""))) is not None:
        # Blank rows, totals and repeats of the header must not pass for words.
        is_dated = pc.match_substring_regex(tidy(dates), r"\d")
        cells = {name: column.filter(is_dated) for name, column in cells.items()}
    proposal = Proposal(header, words={name: words_in(cells.get(name)) for name in header})
    for ours, theirs in matched.items():
        proposal.take(ours, theirs)
    _add_clocks(proposal, clocks)
    suspects: dict[str | None, list[str]] = {}
    for name in proposal.unused:
        suspects.setdefault(role_of(name, proposal.words[name]), []).append(name)
    _settle_status(proposal, suspects.get("status", []))
    _settle_direction(proposal, suspects.get("direction", []), cells)
    _settle_currency(proposal, suspects.get("currency", []), cells)
    for mark in MARKS:
        _settle_mark(proposal, mark, suspects.get(mark, []))
    return proposal


def _likeness(layout: Layout) -> tuple[int, int]:
    return len(match_columns(list(layout.header), {})), sum(map(bool, layout.header))


def _is_clock(name: str, words: Counter[str]) -> bool:
    if role_of(name, words) in MARKS:  # an offset such as 01:00
        return False
    return any(words) and holds_clocks(name, list(words)) and not _DURATION.search(key(name))


def _add_clocks(proposal: Proposal, clocks: list[str]) -> None:
    """Join a date that has no time of day to the column that has it."""
    for ours in ("timestamp", "known_at"):
        if not (day := proposal.columns.get(ours)):
            continue
        has_time = any(_CLOCK.search(_MIDNIGHT.sub("", cell)) for cell in proposal.words[day])
        fitting = [name for name in clocks if _is_later(name) == _is_later(day)]
        if not fitting and "known_at" not in proposal.columns:
            fitting = [name for name in clocks if not _is_later(name)]
        if fitting and not has_time:
            proposal.take(ours, day, fitting[0])
            clocks.remove(fitting[0])


def _is_later(name: str) -> bool:
    return bool(re.match(f"known|{LATER}", key(name)))


def _settle_mark(proposal: Proposal, mark: str, names: list[str]) -> None:
    """A lone column of AM and PM, or of zones, completes times that state none themselves."""
    if not names:
        return
    is_in_utc = mark == "time_zone" and NAMES_UTC.search(proposal.columns.get("timestamp", ""))
    if is_in_utc:
        proposal.unwanted.add(mark)
    elif len(names) == 1 and (mark == "am_pm" or re.fullmatch(_OWN_ZONE, key(names[0]))):
        proposal.take(mark, names[0])
    else:
        proposal.doubts[mark] = names


def _settle_status(proposal: Proposal, names: list[str]) -> None:
    """A lone column with words that we know is the status."""
    if len(names) == 1 and any(word_key(word) in STATUSES for word in proposal.words[names[0]]):
        proposal.take("status", names[0])
    elif names:
        proposal.doubts["status"] = names


def _settle_direction(proposal: Proposal, names: list[str], cells: dict[str, pa.Array]) -> None:
    if names and "credit" in proposal.columns:
        proposal.unwanted.add("direction")
        return
    named = [name for name in names if is_named_as("direction", name)] or names
    if len(named) == 1 and _is_direction(proposal, named[0], cells):
        proposal.take("direction", named[0])
    elif names:
        proposal.doubts["direction"] = names


def _is_direction(proposal: Proposal, name: str, cells: dict[str, pa.Array]) -> bool:
    """Most rows must be spending, and Debit and Credit must not be the kinds of card."""
    rows: Counter[str | None] = Counter()
    for word, count in proposal.words[name].items():
        rows[DIRECTIONS.get(word_key(word))] += count
    if not rows["debit"] or rows["credit"] > rows["debit"]:
        return False
    known = {word_key(word) for word in proposal.words[name]} & set(DIRECTIONS)
    if is_named_as("direction", name) or is_named_as_kind(name) or known - _CARD_TYPES:
        return True
    if not (rows["credit"] and proposal.columns.get("amount") in cells):
        return False
    signs = np.sign(amounts_in(cells[proposal.columns["amount"]]))
    sides = meanings_of(tidy(cells[name]), DIRECTIONS, {})
    debits, credits = ({*signs[is_word(sides, side)]} - {0} for side in ("debit", "credit"))
    return not debits & credits


def _settle_currency(proposal: Proposal, names: list[str], cells: dict[str, pa.Array]) -> None:
    """Find the currency of the amount that was taken, where an export has two amounts."""
    amount = proposal.columns.get("amount", "")
    rivals = [
        name
        for name in likely_columns("amount", proposal.unused)
        if {name, amount} <= set(cells) and suits("amount", cells[name])
    ]
    differing = [
        name
        for name in rivals
        if (np.abs(np.abs(amounts_in(cells[name])) - np.abs(amounts_in(cells[amount]))) > 0).any()
    ]
    unclear = [n for n in differing if not is_foreign(n) and is_billed(n) == is_billed(amount)]
    if re.fullmatch(CHARGED, key(amount)):
        unclear = [name for name in differing if not is_foreign(name)]
    if unclear and (names or is_billed(amount)):
        proposal.doubts["amount"] = [*proposal.used.pop("amount"), *unclear]
    if not names:
        return
    own = [name for name in names if is_foreign(name) == is_foreign(amount)]
    if "amount" in proposal.doubts:
        proposal.doubts["currency"] = names
    elif is_billed(amount) and (billed := list(filter(is_billed, names))):
        proposal.take("currency", billed[0])
    elif (is_billed(amount) and rivals) or (not own and (rivals or is_billed(amount))):
        proposal.unwanted.add("currency")
    else:
        may_be_a_rivals = any(map(is_foreign, rivals)) and own == names
        # A billed amount has one currency, so a column with several is the merchant's.
        is_mixed = is_billed(amount) and any(len(proposal.words[name]) > 1 for name in own)
        if len(own) == 1 and not (may_be_a_rivals or is_mixed):
            proposal.take("currency", own[0])
        else:
            proposal.doubts["currency"] = names
