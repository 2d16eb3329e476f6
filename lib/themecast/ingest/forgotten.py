"""Recognises forgotten customers in a source, by digests of their ids. No Spark."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

import numpy as np
import pyarrow as pa

from themecast.ingest.loose_ids import loose, unwrapped
from themecast.ingest.text import by_value, flags

GONE = "(forgotten)"
_START = re.compile(r"(?<![^\W_])")
_BETWEEN_CELLS = re.compile(r"""[,;|\t()\[\]=<>'"]""")


def digest(salt: str, customer: str) -> str:
    """As SQL's `sha2(concat(salt, id), 256)`."""
    return sha256((salt + customer).encode()).hexdigest()


@dataclass(frozen=True)
class Forgotten:
    salt: str = ""
    digests: frozenset[str] = frozenset()
    lengths: frozenset[int] = frozenset()
    loose_digests: frozenset[str] = frozenset()
    guessed_lengths: frozenset[int] = frozenset()
    """The lengths of ids stored without a loose digest, whose other spellings must be guessed."""

    @classmethod
    def of(cls, customers: Iterable[str], salt: str = "") -> Self:
        """These ids, and no other spelling of them."""
        ids = set(customers)
        return cls(salt, frozenset(digest(salt, name) for name in ids), frozenset(map(len, ids)))

    @classmethod
    def stored(cls, table: pa.Table) -> Self:
        """The ids in `forgotten_customers`, however they are spelt."""
        rows = table.to_pylist()
        return cls(
            rows[0]["salt"] if rows else "",
            frozenset(row["digest"] for row in rows),
            frozenset(row["length"] for row in rows),
            frozenset(row["loose_digest"] for row in rows if row["loose_digest"]),
            frozenset(row["length"] for row in rows if not row["loose_digest"]),
        )

    def __contains__(self, customer: str) -> bool:
        if self.loose_digests and digest(self.salt, loose(customer)) in self.loose_digests:
            return True
        if self.loose_digests and not self.guessed_lengths:
            return False
        core = unwrapped(customer).lstrip("0")
        cases = {core, core.upper(), core.lower()}
        guesses = {case.rjust(length, "0") for case in cases for length in self.guessed_lengths}
        return any(map(self._has_exactly, {customer, *guesses}))

    def _has_exactly(self, customer: str) -> bool:
        return len(customer) in self.lengths and digest(self.salt, customer) in self.digests

    def among(self, ids: pa.Array) -> np.ndarray:
        """Which of these ids are forgotten."""
        if not self.digests:
            return np.zeros(len(ids), bool)
        return flags(
            by_value(ids, lambda found: pa.array([n in self for n in found.to_pylist()], "bool"))
        )

    def named_in(self, text: str | None) -> bool:
        """Whether the text holds a forgotten id.

        Spelt exactly, it has no letter or digit on either side. Otherwise it is a cell or a word.
        """
        if not (text and self.digests):
            return False
        cells = _BETWEEN_CELLS.split(text)
        if any(word.strip() and word in self for cell in cells for word in {cell, *cell.split()}):
            return True
        starts = (found.start() for found in _START.finditer(text))
        return any(
            not text[start + length : start + length + 1].isalnum()
            and self._has_exactly(text[start : start + length])
            for start in starts
            for length in self.lengths
        )

    def without(self, text: str | None) -> str | None:
        """The text, unless it names a forgotten customer: the rest of it may be theirs too."""
        return GONE if self.named_in(text) else text
