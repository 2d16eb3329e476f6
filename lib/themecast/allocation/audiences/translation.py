"""Turns the SQL conditions that only compare values with constants into calls of `predicates`.

Spark still computes each value, once for all conditions, and evaluates every other condition.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from themecast.allocation.audiences.predicates import Call, all_of, any_of, call
from themecast.allocation.audiences.text_values import syntax_tree

_COMPARISONS: dict[type, str] = {
    exp.EQ: "equal",
    exp.NEQ: "not_equal",
    exp.GT: "greater",
    exp.GTE: "greater_equal",
    exp.LT: "less",
    exp.LTE: "less_equal",
}
_NUMBERS = ("tinyint", "smallint", "int", "bigint", "float", "double")
_ESCAPE = re.compile(r"\\[^']|''|\"\"|\$\{")
"""Spark's versions differ in how they read these."""
_MOST_DIGITS = 15
"""A constant this long is the same number in a double as in SQL's decimal."""


class _UntranslatableError(Exception):
    pass


@dataclass
class Translation:
    rules: dict[str, Call] = field(default_factory=dict)
    """By condition; those that cannot be translated are absent."""
    columns: dict[str, str] = field(default_factory=dict)
    """The SQL of each column that the rules read, by name."""


def translate(
    conditions: Collection[str],
    types_of: Callable[[Sequence[str]], Sequence[str]],
    idle: Mapping[str, float | None],
) -> Translation:
    """Translate those of some valid conditions that allow it.

    Args:
        types_of: Gives the Spark types of SQL expressions.
        idle: The per-theme features, each with its value in a theme without purchases.
    """
    trees = {c: tree for c in conditions if not _ESCAPE.search(c) and (tree := syntax_tree(c))}
    # Only a condition's first operand is sure to be computed: in `n > 0 AND x / n > 2`, computing
    # the second for everyone would divide by zero.
    firsts = {c: _first_operand(tree, c) for c, tree in trees.items()}
    shared = {sql for sql, count in Counter(firsts.values()).items() if sql and count > 1}
    plain = {
        column.sql("spark")
        for tree in trees.values()
        if not tree.find(exp.Select, exp.Lambda)
        for column in tree.find_all(exp.Column)
        if not column.table
    }
    operands = sorted(shared | plain)
    translator = _Translator(dict(zip(operands, types_of(operands), strict=True)), idle)
    done = Translation()
    for condition, tree in trees.items():
        translator.columns = {}
        try:
            done.rules[condition] = translator.test(tree)
        except (_UntranslatableError, RecursionError):
            continue
        done.columns |= translator.columns
    return done


def _first_operand(tree: exp.Expression, condition: str) -> str | None:
    """Its SQL, if sqlglot writes it as the user did, and it has one value for a customer."""
    while isinstance(tree, exp.And | exp.Or | exp.Not | exp.Paren):
        tree = tree.this
    if not isinstance(tree, (*_COMPARISONS, exp.In, exp.Between)):
        return None
    sql = tree.this.sql("spark")
    if tree.this.find(exp.Select, exp.Rand, exp.Randn, exp.Uuid):
        return None
    return sql if _squeezed(sql) in _squeezed(condition) else None


def _squeezed(sql: str) -> str:
    return "".join(sql.lower().split())


class _Translator:
    def __init__(self, types: Mapping[str, str], idle: Mapping[str, float | None]) -> None:
        self._types, self._idle = types, idle
        self._names = {sql: f"_operand_{at}" for at, sql in enumerate(types)}
        self.columns: dict[str, str] = {}

    def test(self, node: Any) -> Call:
        node = node.unnest()
        if isinstance(node, exp.And | exp.Or):
            join = all_of if isinstance(node, exp.And) else any_of
            return join([self.test(part) for part in node.flatten()])
        if node.args.get("negate"):
            raise _UntranslatableError
        if isinstance(node, exp.Not):
            return call("invert", self.test(node.this))
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return call("is_null", self._operand(node.this, ())[0])
        if isinstance(node, exp.In) and node.expressions:
            values, wanted = self._operand(node.this, node.expressions)
            return call("among", values, *wanted)
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            values, (low, high) = self._operand(node.this, [node.args["low"], node.args["high"]])
            return all_of([call("greater_equal", values, low), call("less_equal", values, high)])
        if type(node) in _COMPARISONS:
            values, (constant,) = self._operand(node.this, [node.expression])
            return call(_COMPARISONS[type(node)], values, constant)
        raise _UntranslatableError

    def _operand(
        self, node: exp.Expression, constants: Sequence[exp.Expression]
    ) -> tuple[Call, list[str | float]]:
        """The values, and the constants to compare them with, which must be of their type."""
        if isinstance(node, exp.Bracket) and (feature := node.this.sql("spark")) in self._idle:
            self.columns |= {"themes": "themes", feature: f"map_values({feature})"}
            theme = _text(node.expressions[0])
            values = call("of_theme", call("column", feature), theme, self._idle[feature])
            return values, list(map(_number, constants))
        sql = node.sql("spark")
        if self._types.get(sql) not in ("string", *_NUMBERS):
            raise _UntranslatableError
        name, is_text = self._names[sql], self._types[sql] == "string"
        # In Spark, NaN is above every number. Adding 0 turns -0 into 0.
        self.columns[name] = sql if is_text else f"nanvl(double({sql}) + 0D, double('inf'))"
        return call("column", name), [_text(c) if is_text else _number(c) for c in constants]


def _text(node: exp.Expression) -> str:
    if not node.is_string:
        raise _UntranslatableError
    return node.name


def _number(node: exp.Expression) -> float:
    if isinstance(node, exp.Neg):
        return 0 - _number(node.this)
    digits = node.name.replace(".", "", 1) if isinstance(node, exp.Literal) else ""
    if node.is_string or not digits.isdecimal() or len(digits) > _MOST_DIGITS:
        raise _UntranslatableError
    return float(node.name)
