"""Normalises ids to match opt-outs: no leading zeros, case, spaces or a spreadsheet's marks."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import Column

_UNSEEN = "".join(
    map(chr, [*range(0x2000, 0x2010), *range(0x2028, 0x2030), *range(0x205F, 0x206A)])
)
"""Unicode's spaces, joiners and marks of direction, which come along when an id is pasted."""
_IGNORED = "'’‘`´\"“”= \t\r\n\xa0\xad\u3000\ufeff" + _UNSEEN
_FRACTION = r"\.0+$"
_WITHOUT_IGNORED = str.maketrans("", "", _IGNORED)


def loose(customer: str) -> str:
    """The same text for 0701, 701, '0701 and ="701.0", and for ab12 and AB 12."""
    return re.sub(_FRACTION, "", unwrapped(customer)).upper().lstrip("0")


def unwrapped(customer: str) -> str:
    return customer.translate(_WITHOUT_IGNORED)


def loose_column(name: str) -> Column:
    """`loose` in Spark, so that a join on it needs no Python worker."""
    from pyspark.sql import functions as F

    ignored = "".join(f"\\u{ord(letter):04x}" for letter in _IGNORED)
    unwanted = f"[{ignored}]|\\.[{ignored}]*0[0{ignored}]*$"  # both patterns of `loose`
    # That pattern and `upper` are slow in Java, so cheap tests let most ids skip them.
    given = F.col(name)
    key = F.when(given.rlike(r"^[0-9A-Z]*\z"), given).when(
        given.rlike(r"^[\w-]*\z"), F.upper(given)
    )
    key = F.ltrim(key.otherwise(F.upper(F.regexp_replace(given, unwanted, ""))), F.lit("0"))
    # A null id gets a space, which no other id has: Spark computes a nullable join key twice.
    return F.coalesce(key, F.lit(" "))
