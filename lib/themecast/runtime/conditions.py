"""Conditions on rows that Spark, Arrow and delta-rs all understand, and that can skip files."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

Where = Mapping[str, Any]
"""The value that each named column equals, or the slice that it lies in. An end may be None."""

_OPERATORS = {"=": operator.eq, ">=": operator.ge, "<": operator.lt}


def comparisons(where: Where) -> list[tuple[str, str, Any]]:
    """As delta-rs's filters."""
    found = []
    for name, value in where.items():
        if isinstance(value, slice):
            ends = (name, ">=", value.start), (name, "<", value.stop)
            found += [end for end in ends if end[2] is not None]
        else:
            found.append((name, "=", value))
    return found


def matches(where: Where, column: Callable[[str], Any], true: Any) -> Any:
    """An expression from the named columns: Spark's, Arrow's, or plain values."""
    tests = (_OPERATORS[sign](column(name), value) for name, sign, value in comparisons(where))
    return reduce(operator.and_, tests, true)


def in_arrow(where: Where) -> pc.Expression:
    return matches(where, pc.field, pc.scalar(True))


def in_sql(where: Where | str) -> str:
    if isinstance(where, str):
        return where

    def literal(value: Any) -> str:
        return (
            str(value) if isinstance(value, int) else "'{}'".format(str(value).replace("'", "''"))
        )

    return " AND ".join(f"{name} {sign} {literal(v)}" for name, sign, v in comparisons(where))


def selected(rows: pa.Table, columns: Sequence[str] | None, where: Where) -> pa.Table:
    needed = rows.select(list({*columns, *where})) if columns else rows
    kept = needed.filter(in_arrow(where)) if where else needed
    return kept.select(columns) if columns else kept


def without(rows: pa.Table, where: Where) -> pa.Table:
    """As in SQL, a row for which the condition is null stays."""
    return rows.filter(~in_arrow(where) | in_arrow(where).is_null())
