"""Applies rules such as `lapsed for 90 days` to customers' purchases."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from themecast.allocation.audiences.flags import Flags
from themecast.allocation.audiences.predicates import Call, all_of, any_of, call
from themecast.config.audiences import PurchaseRule, PurchaseTest
from themecast.config.subjects import Subject

_EVER = 2**31 - 1


@dataclass(frozen=True)
class Bought:
    """A purchase on at least `times` of the last `days` days."""

    subject: Subject
    """Any of its themes or merchants; any purchase at all if it has none."""
    days: int
    times: int = 1

    @property
    def keys(self) -> list[tuple[str, str]]:
        """Each column of the purchases, with a value that counts."""
        themes = [("theme", name) for name in self.subject.themes]
        return themes + [("merchant", name) for name in self.subject.merchants] or [("any", "")]


def rule_test(rule: PurchaseRule, own: Subject, named: Mapping[str, Subject], flags: Flags) -> Call:
    """The rule as a test of flags.

    Args:
        own: What `it` means.
        named: What each name in a rule means.
    """

    def passes(test: PurchaseTest) -> Call:
        subject = named[test.what] if test.what else own
        if test.kind == "new":
            return call("invert", flags.is_set(Bought(subject, _EVER)))
        lately = flags.is_set(Bought(subject, test.days, test.times))
        if test.kind == "lapsed":
            return all_of([flags.is_set(Bought(subject, _EVER)), call("invert", lately)])
        return call("invert", lately) if test.kind == "not bought" else lately

    return any_of([passes(test) for test in rule.tests])


def purchase_flags(purchases: DataFrame, flags: Flags) -> list[DataFrame]:
    """A row with its flag set for each customer and `Bought` that holds.

    Args:
        purchases: `customer_id`, `theme`, `merchant`, and `age` in days, from 1.
    """
    facts = {fact: at for fact, at in flags.numbers.items() if isinstance(fact, Bought)}
    once = {fact: at for fact, at in facts.items() if fact.times == 1}
    often = {fact: at for fact, at in facts.items() if fact.times > 1}
    parts = []
    if once:
        latest = _keyed(purchases, once).groupBy("customer_id", "kind", "name")
        parts.append(_within(latest.agg(F.min("age").alias("age")), once))
    if often:
        days = _within(_keyed(purchases, often).distinct(), often)
        counted = days.groupBy("customer_id", "flag", "times").agg(
            F.count_distinct("age").alias("n")
        )
        parts.append(counted.where("n >= times"))
    return list(map(flags.as_columns, parts))


def _keyed(purchases: DataFrame, facts: Mapping[Bought, int]) -> DataFrame:
    """`customer_id`, `age`, `kind` and `name`, for the purchases that some fact counts."""
    keys = {key for fact in facts for key in fact.keys}
    columns = {"theme": "theme", "merchant": "merchant", "any": "''"}
    structs = [
        f"named_struct('kind', '{kind}', 'name', {columns[kind]})"
        for kind in sorted({kind for kind, _ in keys})
    ]
    recent = purchases.where(F.col("age") <= max(fact.days for fact in facts))
    rows = recent.selectExpr("customer_id", "age", f"inline(array({', '.join(structs)}))")
    wanted = pa.table(list(zip(*keys, strict=True)), names=["kind", "name"])
    return rows.join(
        F.broadcast(rows.sparkSession.createDataFrame(wanted)), ["kind", "name"], "semi"
    )


def _within(rows: DataFrame, facts: Mapping[Bought, int]) -> DataFrame:
    """Each row once for each fact that counts it, with that fact's `flag` and `times`."""
    counted = [
        {"kind": kind, "name": name, "flag": at, "days": fact.days, "times": fact.times}
        for fact, at in facts.items()
        for kind, name in fact.keys
    ]
    frame = rows.sparkSession.createDataFrame(pa.Table.from_pylist(counted))
    joined = rows.join(F.broadcast(frame), ["kind", "name"]).where("age <= days")
    return joined.withColumn("flag", F.col("flag").cast("int"))
