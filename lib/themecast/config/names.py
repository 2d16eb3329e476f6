"""Tells several names from one name that holds a comma, by the names that exist."""

import re
from collections.abc import Callable, Sequence

_SEPARATOR = re.compile(r"(\s*[,;|]\s*(?:or\s+|and\s+)?|\s+(?:or|and|\+)\s+)", re.IGNORECASE)
_MOST_PARTS = 12
"""Of one name."""


def regroup(given: Sequence[str], exists: Callable[[str], bool]) -> list[str]:
    """The names that were meant, in their order. What is no name comes back too, to be refused.

    `["Hotels, Airlines"]` becomes two names. `["Books", "Periodicals"]`, as YAML reads
    `[Books, Periodicals]`, becomes one if only `Books, Periodicals` exists. The longest name wins.
    """
    if all(map(exists, given)):
        return list(given)
    pieces = _SEPARATOR.split(", ".join(given))  # parts at even places, separators between them
    names: list[str] = []
    start, is_unknown = 0, False
    while start < len(pieces):
        ends = range(start + 1, min(len(pieces), start + 2 * _MOST_PARTS) + 1, 2)
        end = next((end for end in reversed(ends) if exists("".join(pieces[start:end]))), None)
        if end is None and is_unknown:
            names[-1] += pieces[start - 1] + pieces[start]
        else:
            names.append("".join(pieces[start : end or start + 1]))
        start, is_unknown = (end or start + 1) + 1, end is None
    return [name for name in names if name]
