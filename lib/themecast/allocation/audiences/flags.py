"""Yes-or-no facts about customers, packed 64 to a column, so that testing one takes one step."""

from collections.abc import Hashable, Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from themecast.allocation.audiences.predicates import Call, call

FLAGS = "_flags_"
"""The start of each packed column's name."""


class Flags:
    """Numbers each fact when it is first asked for, so that campaigns share those in common."""

    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}

    def number(self, fact: Hashable) -> int:
        return self.numbers.setdefault(fact, len(self.numbers))

    def is_set(self, fact: Hashable) -> Call:
        """A test of the columns of `pack`. It is false where an outer join left them null."""
        word, bit = divmod(self.number(fact), 64)
        return call("bit", call("column", f"{FLAGS}{word}"), bit)

    def pack(self, pairs: Sequence[DataFrame]) -> DataFrame:
        """A row per customer, from rows of `customer_id` and `flag`, which may repeat."""
        words = [
            F.expr(f"bit_or(if(flag div 64 = {word}, shiftleft(1L, flag % 64), 0L))").alias(
                f"{FLAGS}{word}"
            )
            for word in range(len(self.numbers) // 64 + 1)
        ]
        return reduce(lambda a, b: a.unionByName(b), pairs).groupBy("customer_id").agg(*words)
