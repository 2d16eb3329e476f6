"""Finds the text that a SQL condition compares a column with, and judges it by the real values."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, cast

import sqlglot
from rapidfuzz import process
from rapidfuzz.distance import OSA
from sqlglot import exp
from sqlglot.errors import SqlglotError

from themecast.config.campaigns import MAX_CAMPAIGNS
from themecast.ingest.text import mask

THEMES = "themes"
"""The column that a theme's name is compared with, however the condition looks it up."""

_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ)
_CHANGES: dict[type, Callable[[str], str]] = {
    exp.Lower: str.lower,
    exp.Upper: str.upper,
    exp.Trim: str.strip,
    exp.Paren: str,
}
_SHORTEST_TYPO, _SHORTEST_DOUBLE_TYPO = 4, 10
"""Shorter words that close, such as DE and DK or Northeast and Northwest, are other values."""
_MOST_SHOWN = 8


@dataclass(frozen=True)
class TextComparison:
    column: str
    """In small letters."""
    text: str
    is_pattern: bool = False
    changes: tuple[Callable[[str], str], ...] = ()
    """What the condition does to the column first, innermost first."""


@dataclass(frozen=True)
class ParsedCondition:
    columns: tuple[str, ...]
    comparisons: tuple[TextComparison, ...]
    unbracketed: tuple[str, ...]
    """The themes that it looks up as in `element_at(count_30d, 'X')` or `count_30d.X`."""


class TextFinding(NamedTuple):
    is_mistake: bool
    words: str
    """The end of a sentence about the condition."""


@lru_cache(MAX_CAMPAIGNS)
def syntax_tree(condition: str) -> exp.Expression | None:
    """None for SQL that sqlglot cannot read. Spark judges whether it is valid."""
    try:
        return cast(exp.Expression, sqlglot.parse_one(condition, read="spark"))
    except (SqlglotError, RecursionError):
        return None


def parse(condition: str) -> ParsedCondition | None:
    if (tree := syntax_tree(condition)) is None:
        return None
    nodes: list[Any] = [*tree.walk(bfs=False, prune=lambda node: isinstance(node, exp.Select))]
    columns = (node.parts[0].name.lower() for node in nodes if isinstance(node, exp.Column))
    found = (comparison for node in nodes for comparison in _comparisons(node))
    lookups = (node for node in nodes if isinstance(node, exp.Column) or node.args.get("offset"))
    unbracketed = tuple(each.text for node in lookups for each in _comparisons(node))
    return ParsedCondition(tuple(dict.fromkeys(columns)), tuple(dict.fromkeys(found)), unbracketed)


def _comparisons(node: exp.Expression) -> Iterator[TextComparison]:
    if isinstance(node, _EQUALITIES):
        yield from _compared(node.this, [node.expression])
        yield from _compared(node.expression, [node.this])
    elif isinstance(node, exp.In):
        yield from _compared(node.this, node.expressions)
    elif isinstance(node, exp.Like):
        yield from _compared(node.this, [node.expression], is_pattern=True)
    elif isinstance(node, exp.Case) and node.this:
        yield from _compared(node.this, [branch.this for branch in node.args["ifs"]])
    elif isinstance(node, exp.ArrayContains) and isinstance(node.this, exp.Array):
        yield from _compared(node.expression, node.this.expressions)
    elif isinstance(node, exp.ArrayContains):
        yield from _compared(node.this, [node.expression])
    elif isinstance(node, exp.Bracket) and isinstance(node.this, exp.Column):  # element_at too
        yield from (TextComparison(THEMES, key.name) for key in node.expressions if key.is_string)
    elif isinstance(node, exp.Column) and node.table:  # as in count_30d.Hotels
        yield TextComparison(THEMES, node.name)


def _compared(
    side: exp.Expression, others: Sequence[exp.Expression], *, is_pattern: bool = False
) -> Iterator[TextComparison]:
    changes: list[Callable[[str], str]] = []
    stand_ins: list[exp.Expression] = []
    while type(side) in _CHANGES or isinstance(side, exp.Coalesce):
        stand_ins += side.expressions if isinstance(side, exp.Coalesce) else []
        changes.insert(0, _CHANGES.get(type(side), str))
        side = side.this
    if isinstance(side, exp.Column) and not side.table:
        for other in map(exp.Expression.unnest, others):
            if other.is_string and other not in stand_ins:
                yield TextComparison(side.name.lower(), other.name, is_pattern, tuple(changes))


def judge(
    comparison: TextComparison, values: Collection[str], beside: Collection[str] = ()
) -> TextFinding | None:
    """None if the text is a real value.

    Args:
        beside: The other texts that the condition compares the column with.
    """
    for change in comparison.changes:
        values = set(map(change, values))
    text, column = comparison.text, comparison.column
    if comparison.is_pattern:
        like = "".join({"%": ".*", "_": "."}.get(sign, re.escape(sign)) for sign in text)
        if "\\" in text or any(re.fullmatch(like, value, re.S) for value in values):
            return None
        near = sorted(value for value in values if re.fullmatch(like, value, re.S | re.I))
        near = near or _near(text, values)
    else:
        near = _near(text, values) if text not in values else _respelt(text, values)
    near = [value for value in near if value not in beside]
    is_real = not comparison.is_pattern and text in values
    if is_real and not near:
        return None
    compares = f"compares `{column}` with {text!r}"
    absent = f"{compares}, which no customer has."
    if is_real:
        return TextFinding(False, f"{compares}, but some have it as {mask(near[0])!r}. Name both.")
    if near:
        return TextFinding(True, f"{absent} Did you mean {mask(near[0])!r}?")
    shown = ", ".join(repr(mask(value)) for value in sorted(values)[:_MOST_SHOWN])
    # The values of a column with many may tell who has them, and a night's warnings are stored.
    few = 0 < len(values) <= _MOST_SHOWN
    return TextFinding(False, f"{absent} There are {shown}." if few else absent)


def _near(text: str, values: Collection[str]) -> list[str]:
    close = process.extract(
        text, list(values), scorer=OSA.distance, processor=_fold, score_cutoff=2, limit=None
    )
    return [
        value for value, *_ in sorted(close, key=lambda c: (c[1], c[0])) if _is_slip(text, value)
    ]


def _respelt(text: str, values: Collection[str]) -> list[str]:
    close = process.extract(
        text, list(values), scorer=OSA.distance, processor=str.casefold, score_cutoff=0, limit=None
    )
    return sorted(value for value, *_ in close if value != text)


def _fold(text: str) -> str:
    """Without case, and without what parts words. The sign of `A-` stays."""
    return re.sub(r"\s+|(?<=\w)[_-](?=\w)", "", text.casefold())


def _is_slip(text: str, value: str) -> bool:
    """Whether two texts, at most two edits apart, differ only in case, spacing or by a typo."""
    if re.findall(r"\d+", text) != re.findall(r"\d+", value):
        return False
    if _fold(text) == _fold(value):
        return True
    ours, theirs = (re.findall(r"[^\W_]+|\S", each.casefold()) for each in (text, value))
    one = "".join(word for word in ours if word not in theirs)
    other = "".join(word for word in theirs if word not in ours)
    longest, edits = max(len(one), len(other)), OSA.distance(one, other)
    is_swap = longest == 3 and sorted(one) == sorted(other) and not text.isupper()
    if edits == 1:
        return longest >= _SHORTEST_TYPO or is_swap
    return edits == 2 and longest >= _SHORTEST_DOUBLE_TYPO and one[0] == other[0]
