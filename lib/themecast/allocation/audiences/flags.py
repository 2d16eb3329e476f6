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
        """A test of `columns`. It is false where an outer join left them null."""
        word, bit = divmod(self.number(fact), 64)
        return call("bit", call("column", f"{FLAGS}{word}"), bit)

    @property
    def columns(self) -> list[str]:
        """Those that hold the flags so far."""
        return [f"{FLAGS}{word}" for word in range(len(self.numbers) // 64 + 1)]

    def as_columns(self, pairs: DataFrame) -> DataFrame:
        """From rows of `customer_id` and `flag`, rows that have that flag alone."""
        words = (
            f"if(flag div 64 = {word}, shiftleft(1L, flag % 64), 0L) AS {name}"
            for word, name in enumerate(self.columns)
        )
        return pairs.selectExpr("customer_id", *words)


def merged(frames: Sequence[DataFrame]) -> DataFrame:
    """A row per `customer_id`, with every flag that any of its rows has."""
    rows = reduce(lambda some, more: some.unionByName(more, allowMissingColumns=True), frames)
    words = (F.bit_or(name).alias(name) for name in rows.columns if name.startswith(FLAGS))
    return rows.groupBy("customer_id").agg(*words)
