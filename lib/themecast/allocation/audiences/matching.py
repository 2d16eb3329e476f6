"""Finds the campaigns that are open to each customer, in one pass however many there are."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from themecast.allocation.audiences.flags import FLAGS
from themecast.allocation.audiences.predicates import Call, all_of, call, meets
from themecast.allocation.audiences.translation import Translation, translate

HAS_FEATURES = "_has_features"
"""Where this column exists and is null, no condition is met."""
FEW_CONDITIONS = 20
"""Spark evaluates so many sooner than the rows could go to Python."""
_PER_WORD = 31
"""Conditions whose results are the bits of one integer column."""
_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LOOKUP = re.compile(rf"{_TEXT}|(?<![\w.])`?(\w+)`?\s*\[\s*(?:{_TEXT})\s*\]")


def open_campaigns(
    customers: DataFrame,
    conditions: Mapping[int, str],
    audiences: Mapping[int, Call],
    idle: Mapping[str, float | None],
) -> DataFrame:
    """`customer_id`, and `meets`: the positions of the campaigns whose rules hold. Null is not met.

    Args:
        customers: A row each, with the columns that the conditions and the audiences read.
        conditions: The `eligibility` of the campaigns that have one, by position.
        audiences: Likewise, the tests of flags.
        idle: The per-theme features, each with its value in a theme without purchases.
    """
    positions = defaultdict(list)
    for position, condition in conditions.items():
        positions[condition].append(position)
    is_few = len(positions) <= FEW_CONDITIONS
    if is_few and not audiences:
        met = met_in_spark({with_idle(c, idle): its for c, its in positions.items()})
        return customers.select("customer_id", met.alias("meets"))

    def types_of(operands: Sequence[str]) -> list[str]:
        filled = (with_idle(operand, idle) for operand in operands)
        return [kind for _, kind in customers.selectExpr(*filled).dtypes]

    done = Translation() if is_few else translate(positions, types_of, idle)
    rest = [condition for condition in positions if condition not in done.rules]
    tests = dict(done.rules)
    columns = {name: F.expr(with_idle(sql, idle)) for name, sql in done.columns.items()}
    for start in range(0, len(rest), _PER_WORD):
        name, some = f"_met_{start}", list(enumerate(rest[start : start + _PER_WORD]))
        bits = (F.when(F.expr(with_idle(c, idle)), 1 << bit).otherwise(0) for bit, c in some)
        columns[name] = reduce(lambda word, more: word.bitwiseOR(more), bits)
        tests |= {c: call("bit", call("column", name), bit) for bit, c in some}
    # A lambda turns whole-stage code generation off, whose one method would be too long to compile.
    columns["_not_whole_stage"] = F.expr("exists(array(customer_id), id -> id IS NULL)")
    guards = []
    if HAS_FEATURES in customers.columns:
        # Spark hands runs of null lists to Python in quadratic time.
        lists = {"themes", *idle}
        columns = {
            name: F.when(F.col(HAS_FEATURES), value).otherwise(F.array() if name in lists else None)
            for name, value in columns.items()
        }
        columns[HAS_FEATURES] = F.col(HAS_FEATURES).isNotNull()
        guards = [call("column", HAS_FEATURES)]
    rules = {
        at: all_of(
            ([audiences[at]] if at in audiences else [])
            + ([*guards, tests[conditions[at]]] if at in conditions else [])
        )
        for at in sorted({*conditions, *audiences})
    }

    def kernel(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            yield pa.record_batch(
                {"customer_id": batch["customer_id"], "meets": meets(batch, rules)}
            )

    flags = [name for name in customers.columns if name.startswith(FLAGS)]
    rows = customers.select("customer_id", *flags, *(c.alias(n) for n, c in columns.items()))
    return rows.mapInArrow(kernel, "customer_id string, meets array<smallint>")


def met_in_spark(numbers: Mapping[str, Sequence[int]]) -> Column:
    """The numbers of the conditions that are true.

    Spark interprets what is within `array_compact`, so no size of generated code limits them.
    """
    lists = (
        F.when(F.expr(condition), F.expr(f"array({', '.join(f'{n}S' for n in its)})"))
        for condition, its in numbers.items()
    )
    return F.flatten(F.array_compact(F.array(*lists)))


def with_idle(sql: str, idle: Mapping[str, float | None]) -> str:
    """The SQL with `count_30d['X']` made 0 for those who never bought X.

    Adding every theme that is named to every customer's maps would make each look-up slow.
    """

    def filled(found: re.Match[str]) -> str:
        is_zero = idle.get((found[1] or "").lower()) is not None
        return f"coalesce({found[0]}, 0)" if is_zero else found[0]

    return _LOOKUP.sub(filled, sql)
