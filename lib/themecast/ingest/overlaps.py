"""Which files may share rows, and whether such files were read alike. No Spark."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

from themecast.errors import ThemecastError
from themecast.ingest.feed_end import TIMES
from themecast.ingest.profiling import ExportProfile
from themecast.ingest.text import key
from themecast.ingest.watched import unwatched

Spans = Mapping[str, Sequence[Any]]
"""The lowest and highest value of some columns, in one file."""


def overlap(one: Spans, other: Spans, columns: Sequence[str]) -> bool:
    """Whether two files may share a row, going by these columns, of which the first is needed."""
    shared = [name for name in columns if name in one and name in other]
    return columns[0] in shared and all(
        one[name][0] <= other[name][1] and other[name][0] <= one[name][1] for name in shared
    )


def may_differ_by_zeros(
    profiled: Sequence[ExportProfile], stored: Sequence[Mapping[str, Any]], column: str
) -> bool:
    """Whether some file has a numeric id in this column that is shorter than another's padded ones.

    Args:
        stored: The facts of each loaded file.
    """
    new, old = [found.stats.spans for found in profiled], [facts["spans"] for facts in stored]
    plain, padded = f"plain {column} length", f"padded {column} length"
    if stored and not any("days" in facts for facts in stored):  # their lengths were not noted
        return any(plain in spans or padded in spans for spans in new)

    def is_shorter(some: Sequence[Spans], others: Sequence[Spans]) -> bool:
        shortest = min((spans[plain][0] for spans in some if plain in spans), default=inf)
        return shortest < max((spans[padded][1] for spans in others if padded in spans), default=0)

    return is_shorter(new, [*old, *new] if len(new) > 1 else old) or is_shorter(old, new)


def how_read(found: ExportProfile) -> dict[str, Any]:
    """What a file covers, and the columns and sign with which it was read."""
    plan = unwatched(found.plan)
    return {
        "spans": found.stats.spans,
        "columns": {name: key(theirs) for name, theirs in plan.layout.columns.items()},
        "spending": getattr(plan.source, "spending", None) or "positive",
        "own_timezone": plan.source.timezone,
        "amount_decimals": getattr(plan.source, "amount_decimals", None) or 0,
    }


def check_read_alike(
    profiled: Sequence[ExportProfile], stored: Sequence[tuple[str, Mapping[str, Any]]]
) -> None:
    """Raise if a file may repeat rows that were read otherwise, and so would not be recognised.

    Args:
        stored: Each loaded file's name and `how_read`.
    """
    others = [(f"the rows stored from {name}", was) for name, was in stored]
    for found in profiled:
        name, now = found.plan.export.name, how_read(found)
        header = {key(column) for column in found.plan.layout.header}
        converts = bool(getattr(found.plan.source, "currency", None))
        for other, was in others:
            changed = _differences(was, now, header, converts)
            zones = {how.get("own_timezone") or found.plan.timezone for how in (was, now)}
            changed += ["timezone"] if len(zones) > 1 else []
            times = TIMES[:1] if "columns.known_at" in changed else TIMES
            if changed and overlap(was["spans"], now["spans"], times):
                raise ThemecastError(
                    f"{name} covers some of the same time as {other}, but is read with another "
                    f"{', '.join(changed)}. Rows that both have would count twice, so nothing was "
                    "loaded. Under `transactions`, have them read alike ([] turns a column off), "
                    "or run `themecast ingest --reload` with both files in place."
                )
        others.append((name, now))


def _differences(
    was: Mapping[str, Any], now: Mapping[str, Any], header: set[str], converts: bool
) -> list[str]:
    """The settings by which the same row would read differently in a file with this header."""
    before, after = was["columns"], now["columns"]
    harmless = {"credit", "status"} | (set() if converts else {"currency"})  # change no purchase
    changed = [
        f"columns.{name}"
        for name in sorted({*before, *after} - harmless)
        if (name in before) != (name in after)
        # Another name is a mere renaming, unless the file still has the earlier one.
        or (before[name] != after[name] and before[name] in header)
    ]
    if was["spending"] != now["spending"] and "direction" not in after:
        changed.append("spending")
    if (was.get("amount_decimals") or 0) != (now.get("amount_decimals") or 0):
        changed.append("amount_decimals")
    return changed
