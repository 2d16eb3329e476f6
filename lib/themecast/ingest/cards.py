"""Finds valid card numbers in ids and text, and masks them before anything is stored."""

import re
from collections.abc import Callable
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.text import GAP, PRINTED, flags, starred

_CARD = r"^(?:[3-6]\d{12,18}|(?:2[2-7]|8[12])\d{14,17})$"
"""The lengths and first digits that card networks issue."""
_DIGEST = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}"
"""A UUID or a hash, whose digits fall together by chance."""
_SHORT_DIGEST = "^(?:[0-9a-f]{4}){4,7}$"
_EACH_PRINTED = re.compile(rf"(?<!\d)(?=({PRINTED})({GAP}\d{{1,3}})?(?!\d))", re.ASCII)
_TOO_MANY_FOR_CHANCE = 5
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def without_cards(text: pa.Array) -> pa.Array:
    """Text to store: each valid card number in it is starred out, and other numbers stay."""
    return _masked(text, lambda _: "")


def ids_without_cards(ids: pa.Array) -> pa.Array:
    """As `without_cards`, but distinct ids stay distinct: a masked one ends in its digest."""
    return _masked(ids, lambda given: "#" + _digest(given))


def card_numbers(ids: pa.Array) -> tuple[np.ndarray, int, int]:
    """Which ids hold what passes for a card number, whatever stands around it.

    Returns:
        A flag per id, and how many of the distinct ids of that form passed and failed. One in
        ten random numbers passes, so only the shares tell cards from other long numbers.
    """
    if not _may_hold_cards(ids):
        return np.zeros(len(ids), bool), 0, 0
    distinct = pc.unique(ids)
    distinct = distinct.filter(pc.match_substring_regex(distinct, rf"\d(?:(?:{GAP})?\d){{12}}"))
    is_number = pc.match_substring_regex(distinct, rf"^\W*(?:\d(?:{GAP})?){{13,19}}\W*$")
    joined = pc.replace_with_mask(
        distinct, is_number, pc.replace_substring_regex(distinct.filter(is_number), r"\D", "")
    )
    has_form, passes = np.zeros((2, len(distinct)), bool)
    for spelling in (distinct,) if joined.equals(distinct) else (distinct, joined):
        rows, numbers = _long_numbers(spelling)
        is_form, is_valid = _luhn_check(numbers)
        has_form[rows[is_form]] = passes[rows[is_valid]] = True
    # Digits that are run into a card number, such as its sequence number, show only over many.
    is_longer = flags(pc.greater(pc.binary_length(numbers), 16))
    for ends in ((0, 16), (-16, None)):
        is_valid = _luhn_check(pc.utf8_slice_codeunits(numbers.filter(is_longer), *ends))[1]
        cards = pc.utf8_slice_codeunits(numbers.filter(is_longer).filter(is_valid), *ends)
        if len(pc.unique(cards)) >= _TOO_MANY_FOR_CHANCE and is_valid.mean() > 0.9:
            passes[rows[is_longer][is_valid]] = True
    is_card = flags(pc.is_in(ids, distinct.filter(passes)))
    return is_card, int(passes.sum()), int((has_form & ~passes).sum())


def _masked(text: pa.Array, ending: Callable[[str], str]) -> pa.Array:
    if not _may_hold_cards(text):
        return text
    rows, numbers = _long_numbers(text)
    is_valid = _luhn_check(numbers)[1]
    if not is_valid.any():
        return text
    has_card = np.zeros(len(text), bool)
    has_card[rows[is_valid]] = True
    given = dict(zip(np.flatnonzero(has_card), text.filter(has_card).to_pylist(), strict=True))
    masked = dict(given)
    for row, card in zip(rows[is_valid], numbers.filter(is_valid).to_pylist(), strict=True):
        masked[row] = masked[row].replace(card, starred(card))
    replacements = pa.array([masked[row] + ending(given[row]) for row in given], text.type)
    return pc.replace_with_mask(text, pa.array(has_card), replacements)


def _may_hold_cards(text: pa.Array) -> bool:
    return (pc.max(pc.binary_length(text)).as_py() or 0) >= 13


def _long_numbers(text: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each run of 13 digits or more and each number in a card's groups: its row, and its text."""
    rows = _with_many_digits(text)
    rows = rows[flags(pc.match_substring_regex(text.take(rows), rf"\d{{13}}|{PRINTED}"))]
    cells = text.take(rows)
    is_digest = pc.and_not(
        pc.match_substring_regex(cells, _SHORT_DIGEST), pc.ascii_is_decimal(cells)
    )
    cells = pc.replace_substring_regex(pc.if_else(is_digest, "x", cells), _DIGEST, "x")
    parts = pc.split_pattern_regex(cells, r"\D+")
    runs = pc.ascii_ltrim(parts.flatten().cast(pa.string()), "0")
    is_long = flags(pc.greater_equal(pc.binary_length(runs), 13))
    is_printed = flags(pc.match_substring_regex(cells, PRINTED))
    printed = [
        (row, number)
        for row, cell in zip(rows[is_printed], cells.filter(is_printed).to_pylist(), strict=True)
        for usual, more in _EACH_PRINTED.findall(cell)
        for number in dict.fromkeys([usual + more, usual])
    ]
    places = [rows[parts.value_parent_indices().to_numpy()[is_long]], [row for row, _ in printed]]
    numbers = [runs.filter(is_long), pa.array([number for _, number in printed], pa.string())]
    return np.concatenate(places).astype(np.intp), pa.concat_arrays(numbers)


def _with_many_digits(text: pa.Array) -> np.ndarray:
    """The rows with 13 digits or more. Where digits are rare, this beats a pattern by far."""
    text = text.cast(pa.string())
    _, offsets, data = text.buffers()
    edges = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    is_digit = np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]] - ord("0") < 10
    return np.flatnonzero(np.diff(np.searchsorted(np.flatnonzero(is_digit), edges - edges[0])) > 12)


def _luhn_check(numbers: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Which numbers have a card's form, and which of those have the right Luhn digit too."""
    if not pc.all(pc.ascii_is_decimal(numbers), min_count=0).as_py():
        numbers = pc.replace_substring_regex(numbers, r"\D", "")
    has_form = flags(pc.match_substring_regex(numbers, _CARD))
    padded = pc.ascii_lpad(numbers.filter(has_form), 19, "0")
    digits = np.frombuffer(padded.buffers()[2] or b"", np.uint8, 19 * len(padded)) - ord("0")
    digits = digits.reshape(-1, 19)
    doubled = 2 * digits[:, 1::2]
    is_valid = has_form.copy()
    is_valid[has_form] = (digits[:, ::2].sum(1) + (doubled // 10 + doubled % 10).sum(1)) % 10 == 0
    return has_form, is_valid


def _digest(text: str) -> str:
    """In letters, so that it holds no number to mask."""
    return sha256(text.encode()).hexdigest()[:24].translate(_AS_LETTERS)
