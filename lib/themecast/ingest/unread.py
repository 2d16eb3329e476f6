"""Names the files, sheets and lines of a source that were passed over."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from themecast.config.sources import Source
from themecast.ingest.files import files_passed_over, named
from themecast.ingest.plan import ReadPlan
from themecast.ingest.profiling import ExportProfile
from themecast.ingest.text import mask

_MOST_SHOWN = 5


def notes(source: Source, profiled: Sequence[ExportProfile]) -> list[str]:
    """Lines for a summary. What the settings name as unread is not mentioned."""
    files = [PurePosixPath(path).name for path in files_passed_over(source)]
    lines = _note(files, "file", "by name or suffix", "List each under `path` or `unread_files`")
    return lines + passed_over_in([found.plan for found in profiled])


def passed_over_in(plans: Sequence[ReadPlan]) -> list[str]:
    """The lines about sheets and titles. A strict source reads both."""
    sheets = [f"{sheet!r} in {_name(plan)}" for plan in plans for sheet in plan.layout.other_sheets]
    titles = [
        f"line {line} of {_name(plan)}"
        for plan in plans
        for line, _ in plan.layout.above
        if not plan.source.STRICT
    ]
    return [
        *_note(sheets, "sheet", "without the columns", "List each under `unread_sheets`"),
        *_note(titles, "title", "above the header", "List each under `unread_rows`"),
    ]


def _name(plan: ReadPlan) -> str:
    return named([plan.export])


def _note(names: Sequence[str], noun: str, why: str, fix: str) -> list[str]:
    if not names:
        return []
    shown = mask(", ".join(names[:_MOST_SHOWN])) + (", …" if len(names) > _MOST_SHOWN else "")
    counted = f"1 {noun}" if len(names) == 1 else f"{len(names):,} {noun}s"
    return [f"Passed over {counted} {why}: {shown}. {fix}."]
