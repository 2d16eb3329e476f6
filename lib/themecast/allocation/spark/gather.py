"""Joins scores and lists into a row of `FACTS` per customer."""

from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from themecast.allocation.rules.facts import FACTS
from themecast.allocation.rules.rulebook import Rulebook


def gather(scores: DataFrame, parts: Sequence[DataFrame], book: Rulebook) -> DataFrame:
    """A row for each customer in `scores`, which `with_past` makes one of `FACTS`.

    Args:
        parts: At most a row per customer, with other columns of `FACTS`.
    """
    rows = reduce(lambda rows, part: rows.join(part, "customer_id", "left"), parts, scores)
    given = {name: F.col(name) for name in rows.columns}
    everyone = (1 << len(book.channels)) - 1 if book.conf.consent == "everyone" else 0
    columns = given | {
        "identity": F.xxhash64("customer_id"),
        "consent": F.coalesce(given.get("consent", F.lit(None)), F.lit(everyone)),
        "quiet": F.coalesce(given.get("quiet", F.lit(None)), F.lit(0)),
    }
    # Spark hands runs of null lists to Python in quadratic time, so absent ones stay absent.
    columns |= {name: F.coalesce(name, F.array()) for name in {"meets", "suppressed"} & {*given}}
    fields = [field for field in from_arrow_schema(FACTS) if field.name in columns]
    return rows.select([columns[f.name].cast(f.dataType).alias(f.name) for f in fields])
