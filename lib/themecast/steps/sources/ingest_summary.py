"""What a load of transactions tells the user, and what it leaves for later loads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from themecast.config.settings import Settings
from themecast.ingest import labels
from themecast.ingest.endings import open_end
from themecast.ingest.feed_end import last_days
from themecast.ingest.fields import spells
from themecast.ingest.files import named
from themecast.ingest.overlaps import how_read
from themecast.ingest.profiling import ExportProfile, merged, total
from themecast.ingest.text import mask
from themecast.ingest.themes import UNKNOWN
from themecast.steps.base import StepResult
from themecast.steps.sources.ingest_files import Mending, identity, short
from themecast.steps.sources.ingest_log import LoadLog
from themecast.steps.sources.loader import reading_stamp


def row_counts(
    profiled: Sequence[ExportProfile], accepted: int, changed: Mapping[str, int]
) -> dict[str, int]:
    """accepted + rejected + repeated + skipped = read. Corrections are among the accepted."""
    return {
        "files": len(profiled),
        "read": total(profiled, "read"),
        "accepted": accepted,
        "rejected": total(profiled, "rejected"),
        "repeated": total(profiled, "good") - accepted,
        "skipped": total(profiled, "skipped"),
        "corrected": changed.get("corrected", 0),
        "reversed": changed.get("reversed", 0),
        "unknown_category": merged(profiled, "themes")[UNKNOWN],
    }


def summary(
    conf: Settings,
    profiled: Sequence[ExportProfile],
    mending: Mending,
    accepted: int,
    changed: Mapping[str, int],
) -> StepResult:
    """`changed` has the counts of `Changes`."""
    if mending.is_undo:
        return _taken_back(mending, changed)
    counts = row_counts(profiled, accepted, changed)
    fates = [f"{counts[fate]:,} {fate}" for fate in ("accepted", "rejected", "repeated", "skipped")]
    if counts["corrected"]:
        fates[0] += f" ({counts['corrected']:,} as corrections)"
    files = named([found.plan.export for found in profiled])
    lines = [f"Read {counts['read']:,} rows from {files}: {', '.join(fates)}."]
    if mending.taken_back:
        replaced = _taken_back(mending, changed)
        lines, counts = lines + replaced.lines, counts | replaced.counts
    if left_out := +merged(profiled, "left_out"):
        kinds = ", ".join(f"{rows:,} {kind}" for kind, rows in left_out.most_common())
        lines.append(f"Skipped, as they are no purchases: {kinds}.")
    if counts["reversed"]:
        lines.append(f"Purchases that no longer count, as reversed: {counts['reversed']:,}.")
    if deleted := changed.get("deleted"):
        counts["taken_back"] = deleted
        lines.append(f"Taken back, as deleted or changed in the table: {deleted:,}.")
    if kept := changed.get("kept"):
        lines.append(
            f"{kept:,} rows have left the table and stay stored, as they are its oldest or "
            "a large part of it."
        )
    faults = [line for found in profiled for line in found.rejections()]
    lines += [f"Rejected: {fault}." for fault in faults[:3]]
    if counts["repeated"] and any(map(_may_repeat_by_chance, profiled)):
        lines.append(
            "These rows have dates without times and no ids, so two equal purchases in two files "
            "count as one. Say whether files overlap with `transactions.files_overlap`."
        )
    unknown = {mask(name)[:60]: rows for name, rows in merged(profiled, "unknown").most_common(20)}
    if unknown:
        examples = ", ".join(f"{name!r} ({rows:,})" for name, rows in list(unknown.items())[:3])
        lines.append(f"{counts['unknown_category']:,} rows are {UNKNOWN}; categories: {examples}.")
    classes = labels.kept_out(merged(profiled, "sensitive"), conf.sensitive_themes)
    sensitive = {name: sum(rows.values()) for name, rows in classes.items()}
    details = {
        "unknown_categories": unknown,
        "rejected": dict(merged(profiled, "rejected")),
        "left_out": dict(left_out),
        "sensitive": sensitive,
    }
    counts["sensitive"] = sum(sensitive.values())
    return StepResult(lines + labels.kept_out_lines(classes), counts, details)


def combined(results: Sequence[StepResult]) -> StepResult:
    """Several parts of one `ingest` as one result, with their counts added up."""
    counts = Counter[str]()
    for result in results:
        counts.update(result.counts)
    return StepResult(
        [line for result in results for line in result.lines],
        dict(counts),
        {name: detail for result in results for name, detail in result.details.items()},
        any(result.changed for result in results),
    )


def some(names: Sequence[str]) -> str:
    """The first few files' short names."""
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(map(short, names[:3])) + more


def facts(found: ExportProfile) -> dict[str, Any]:
    """What `loads` keeps about a file."""
    counts = found.stats.counts
    return {
        **how_read(found),
        **identity(found.plan.export),
        "currencies": sorted(counts["currencies"]),
        "timezone": found.plan.timezone,
        "settings": reading_stamp(found.plan.source),
        "days": last_days(counts["days"]),
        "signs": counts["signs"],
        "reversals": counts["rows"]["reversals"],
        "open_end": open_end(found),
    }


def settings_changes(log: LoadLog, conf: Settings) -> list[str]:
    """A warning if stored rows were read under settings that would now read them otherwise."""
    source, changed = conf.transactions, set[str]()
    if source is None:
        return []
    for was in (entry["facts"] for entry in log.files):
        if was["spending"] != (source.spending or "positive"):
            changed.add("spending")
        if (was.get("amount_decimals") or 0) != (source.amount_decimals or 0):
            changed.add("amount_decimals")
        if (was.get("own_timezone") or conf.timezone) != (source.timezone or conf.timezone):
            changed.add("timezone")
        changed |= {
            f"columns.{name}"
            for name, spellings in source.columns.items()
            if not any(spells(spelling, was["columns"], name) for spelling in spellings)
            and (spellings or name in was["columns"])
        }
    if not changed:
        return []
    return [
        f"Rows that are already stored were read with another {', '.join(sorted(changed))}, and "
        "stay as they are. To read their files again, run `themecast ingest --reload`."
    ]


def _taken_back(mending: Mending, changed: Mapping[str, int]) -> StepResult:
    same, files = changed["unchanged"], some(sorted(mending.taken_back))
    counts = {"taken_back": changed["taken_back"] - same, "unchanged": same}
    if not mending.is_undo:
        line = (
            f"Of the rows stored earlier from {files}, {same:,} are unchanged and "
            f"{counts['taken_back']:,} were taken back."
        )
        return StepResult([line], counts)
    lines = [f"Took back {counts['taken_back']:,} rows of {files}."]
    if same:
        lines.append(f"{same:,} of its rows stay, because other files have them too.")
    if changed["restored"]:
        lines.append(f"{changed['restored']:,} rows that it corrected or reversed count again.")
    return StepResult(lines, row_counts([], 0, {}) | counts)


def _may_repeat_by_chance(found: ExportProfile) -> bool:
    rows = found.stats.counts["rows"]
    is_said = "files_overlap" in found.plan.source.model_fields_set
    return bool(rows["without_id"]) and not (rows["with_time"] or is_said)
