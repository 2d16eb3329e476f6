"""When late rows count as known, and how far the loaded feed reaches."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from themecast.ingest.feed_end import feed_end
from themecast.steps.nights import NIGHT_STEPS, latest_night
from themecast.steps.sources.ingest_log import LoadLog
from themecast.workspace import Workspace


def latest_night_start(workspace: Workspace, steps: Sequence[str] = NIGHT_STEPS) -> datetime | None:
    """When the latest finished night began. Late rows count as known from then on."""
    day = latest_night(workspace, steps)
    return workspace.start_of(day) if day else None


def days_past_feed(workspace: Workspace, as_of: date) -> int:
    """The whole days from the end of the loaded feed to the start of a day."""
    files = [entry["facts"] for entry in LoadLog(workspace, "transactions").files]
    latest = feed_end(files, datetime.now(UTC))
    return (workspace.start_of(as_of) - latest).days


def known_from(workspace: Workspace, rows: int, start: datetime) -> str:
    """The line that tells how many late rows were given the start of a night."""
    day = start.astimezone(ZoneInfo(workspace.conf.timezone)).date()
    counted = "1 row counts" if rows == 1 else f"{rows:,} rows count"
    return f"{counted} as known from {day}, the latest finished night."
