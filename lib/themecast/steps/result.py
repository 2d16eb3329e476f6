"""What every step returns, and how it shows in a terminal, a notebook or pandas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

from themecast.errors import ThemecastError, did_you_mean

if TYPE_CHECKING:
    import pandas as pd

    from themecast.runtime.runs import Run

Rows = list[dict[str, Any]]

_SHOWN_ROWS = 20
# Both classes keep Jupyter from reading the text between two dollar signs as a formula.
_FRAME = '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">{}</div>'


@dataclass(frozen=True, repr=False)
class StepResult:
    """What a step did."""

    lines: list[str]
    """A short summary for people."""
    counts: dict[str, int] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    """Plain values, kept as JSON in `runs`."""
    changed: bool = True
    """False when the step stored nothing, such as a rerun. It then leaves no row in `runs`."""
    seconds: float = 0.0

    @classmethod
    def repeat(cls, run: Run[Any]) -> StepResult:
        """The result of an earlier run that is still current."""
        return cls(run.summary, run.counts, run.details, changed=False)

    @property
    def tables(self) -> dict[str, Rows]:
        """The parts of `details` that are tables, by their dotted path; or else the counts."""
        counts = [{"name": name, "count": count} for name, count in self.counts.items()]
        return dict(_tables(self.details, "")) or {"counts": counts}

    def to_pandas(self, name: str | None = None) -> pd.DataFrame:
        """One of `tables`, by default the first."""
        import pandas as pd

        tables = self.tables
        if name is not None and name not in tables:
            raise ThemecastError(
                f"This result has no table {name!r}, only {', '.join(tables)}."
                + did_you_mean(name, tables)
            )
        return pd.DataFrame(tables[name or next(iter(tables))])

    def __repr__(self) -> str:
        return "\n".join(self.lines)

    def _repr_html_(self) -> str:
        parts = [f'<pre style="white-space: pre-wrap">{escape(repr(self))}</pre>']
        for name, rows in self.tables.items():
            if rows:
                html = self.to_pandas(name).to_html(
                    index=False, border=0, max_rows=_SHOWN_ROWS, na_rep="", float_format=_number
                )
                parts.append(f"<p><b>{escape(name)}</b></p>{html}")
        return _FRAME.format("".join(parts))


def _tables(details: Mapping[str, Any], path: str) -> Iterator[tuple[str, Rows]]:
    """A list of dictionaries is a table, and so are named dictionaries with the same keys."""
    named = {name: value for name, value in details.items() if isinstance(value, dict)}
    shapes = Counter(tuple(row) for row in named.values() if _cells(row))
    for shape, count in shapes.most_common(1):
        if count > 1 or (path and len(details) == 1):
            alike = [name for name in named if tuple(named[name]) == shape]
            yield path or "figures", [{"name": n, **_cells(named.pop(n))} for n in alike]
    for name, value in details.items():
        place = f"{path}.{name}" if path else name
        if name in named:
            yield from _tables(value, place)
        elif isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            yield place, [_cells(row) for row in value]


def _cells(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: cell for name, cell in row.items() if not isinstance(cell, dict | list)}


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
