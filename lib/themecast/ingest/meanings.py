"""What the words in a status or direction column mean, and the sign that they give. No Spark."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.profiling import ExportProfile
from themecast.ingest.rows import Rows
from themecast.ingest.text import by_value, flags, key

_ENOUGH_DEBITS = 10


def word_key(word: str) -> str:
    """A word without case or punctuation. A code such as -1 or + keeps its sign."""
    return key(word) if any(map(str.isalpha, word)) else word.strip()


def _by_word(**meanings: str) -> dict[str, str]:
    return {word_key(word): ours for ours, words in meanings.items() for word in words.split()}


DIRECTIONS = _by_word(
    debit="d dr db dbit debit purchase sale charge out withdrawal s soll belastung af débit cargo",
    credit="c cr crdt credit refund return reversal in h haben gutschrift bij crédit abono",
)
STATUSES = _by_word(
    completed="completed complete approved accepted posted settled cleared booked book captured "
    "processed executed paid success successful succeeded ok gebucht abgeschlossen",
    pending="pending pdng hold on-hold processing in-progress unposted unsettled uncleared "
    "vorgemerkt",
    declined="declined decline denied failed failure refused rejected rjct unsuccessful abgelehnt "
    "fehlgeschlagen",
    reversed="reversed reversal reverted void voided cancelled canceled storniert storno",
)
"""Words that banks use in two senses, such as `authorised` and `refunded`, are left to the user."""


def meanings_of(words: pa.Array, usual: Mapping[str, str], own: Mapping[str, str]) -> pa.Array:
    """Our word for each of theirs; null where neither map has it. A blank is the word ""."""
    known = {**usual, **{word_key(theirs): ours for theirs, ours in own.items()}}
    return by_value(
        words.fill_null(""),
        lambda found: pa.array([known.get(word_key(w)) for w in found.to_pylist()], pa.string()),
    )


def statuses_of(words: pa.Array, own: Mapping[str, str]) -> pa.Array:
    """As `meanings_of`. A decline may be followed by its cause, as in `Declined - no funds`."""
    statuses = meanings_of(words, STATUSES, own)
    if not statuses.null_count:
        return statuses
    first = by_value(words, lambda found: pc.replace_substring_regex(found, r"(?s)\PL.*", ""))
    return pc.if_else(
        is_word(meanings_of(first, STATUSES, own), "declined"),
        statuses.fill_null("declined"),
        statuses,
    )


def is_word(words: pa.Array, word: str) -> np.ndarray:
    return flags(pc.equal(words, word))


def read_statuses(rows: Rows, own: Mapping[str, str]) -> pa.Array:
    """Each row's status, and null where it is completed. An unknown word rejects its row."""
    if "status" not in rows.records.cells:
        return rows.values["status"]
    statuses = statuses_of(rows.values["status"], own)
    is_unknown = flags(statuses.is_null())
    rows.reject(
        is_unknown & flags(rows.values["status"].is_null()),
        'status is blank; say what that means under `statuses`, as in {"": completed}',
    )
    rows.reject(
        is_unknown,
        "status is not known; map it under `statuses` to completed, pending, declined or reversed, "
        "or turn the column off with `columns: {status: []}`",
        "status",
    )
    return pc.if_else(pc.equal(statuses, "completed"), None, statuses)


def written_sides(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Which amounts are marked DR, and which CR."""
    cells, none = rows.records.cells["amount"], np.zeros(len(rows.good), bool)
    if cells.type not in (pa.string(), pa.large_string()):
        return none, none
    if not flags(pc.match_substring_regex(cells, "[rR]")).any():
        return none, none
    debit, credit = (
        flags(pc.match_substring_regex(cells, rf"(?i)(^|\PL){side}(\PL|$)"))
        for side in ("DR", "CR")
    )
    return debit, credit


def signed_by_direction(
    rows: Rows, amounts: np.ndarray, own: Mapping[str, str], debits_are_negative: bool
) -> np.ndarray:
    """Amounts with spending positive. A debit against its file's usual sign is a reversal."""
    sides = meanings_of(rows.values["direction"], DIRECTIONS, own)
    is_ignored = is_word(sides, "ignore")
    rows.stats.counts["left_out"]["ignored for their direction"] += int(is_ignored.sum())
    rows.skip(is_ignored)
    rows.reject(
        flags(sides.is_null()),
        "direction is neither debit nor credit; map it under `directions`",
        "direction",
    )
    is_debit, is_credit = is_word(sides, "debit"), is_word(sides, "credit")
    says_debit, says_credit = written_sides(rows)
    is_bare = ~(says_debit | says_credit)
    is_reversed_credit = is_credit & is_bare & (amounts < 0) & debits_are_negative
    rows.reject(
        (is_debit & says_credit) | (is_credit & says_debit) | is_reversed_credit,
        "the amount's sign and the direction disagree; correct one, or go by the sign alone with "
        "`columns: {direction: []}`",
        "amount",
    )
    rows.stats.counts["signs"].update(
        positive_debits=int((is_debit & is_bare & (amounts > 0)).sum()),
        negative_debits=int((is_debit & is_bare & (amounts < 0)).sum()),
        negative_credits=int((is_credit & is_bare & (amounts < 0)).sum()),
    )
    debits = np.where(is_bare & debits_are_negative, -amounts, amounts)
    return np.where(is_credit, -np.abs(amounts), debits)


def negative_debits(
    profiled: Sequence[ExportProfile], earlier: Sequence[Mapping[str, int]], spending: str | None
) -> frozenset[str]:
    """The exports that write debits with a minus. One with few debits follows the whole feed.

    Args:
        earlier: The stats of "signs" of each loaded file.
        spending: The setting, which decides where the debits hardly do.
    """

    def lead(signs: Mapping[str, int]) -> int:
        return signs.get("negative_debits", 0) - signs.get("positive_debits", 0)

    own = {found.plan.export.name: lead(found.stats.counts["signs"]) for found in profiled}
    feed = sum(own.values()) + sum(map(lead, earlier))
    stated = {"negative": 0.5, "positive": -1.5, None: -0.5}[spending]
    return frozenset(
        name
        for name, ahead in own.items()
        if (ahead if abs(ahead) >= _ENOUGH_DEBITS else feed + stated) > 0
    )
