"""Which nights are finished. Late rows count as known from the latest, and days age from it."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from themecast.errors import ThemecastError
from themecast.runtime.runs import Record
from themecast.workspace import Workspace

NIGHT_STEPS = ("score", "decide")
_QUIET_DAYS = 5
"""A feed is silent for this long over Easter."""
_STALE_DAYS = 45
"""With `allow_stale`, real nights may go on for this long, as on a monthly feed."""
_DAY = timedelta(1)


class NightRecord(Record):
    """The part of the record of `score` that tells a real night from a mistaken --as-of."""

    step = "score"
    days_past_feed: int = 0


def today(workspace: Workspace) -> date:
    return datetime.now(ZoneInfo(workspace.conf.timezone)).date()


def finished_days(workspace: Workspace, step: str) -> list[date]:
    """The days that a step has run for, less those that look like a mistaken --as-of.

    Such a day was run before its eve, or lay far past the feed with no nights leading up to it.
    """
    past = {run.as_of: run.record.days_past_feed for run in workspace.runs.of(NightRecord)}
    earlier, days = set[date](), []
    for run in workspace.runs.of(step):
        if not run.as_of or run.as_of > _day_of(workspace, run.finished_at) + _DAY:
            continue
        before = (run.as_of - back * _DAY for back in range(1, _QUIET_DAYS + 1))
        follows = step != "score" and not earlier.isdisjoint(before)
        if past.get(run.as_of, 0) <= (_STALE_DAYS if follows else _QUIET_DAYS):
            days.append(run.as_of)
        earlier.add(run.as_of)
    return days


def latest_night(workspace: Workspace, steps: Sequence[str] = NIGHT_STEPS) -> date | None:
    """The latest day that has begun, and that one of the steps has finished."""
    days, now = (day for step in steps for day in finished_days(workspace, step)), today(workspace)
    return max((day for day in days if day <= now), default=None)


def check_not_ahead(workspace: Workspace, as_of: date) -> None:
    """Refuse a day after tomorrow."""
    if as_of > (now := today(workspace)) + _DAY:
        raise ThemecastError(
            f"{as_of} is later than tomorrow: today is {now} in {workspace.conf.timezone}. "
            "Check --as-of."
        )


def is_backfill(workspace: Workspace, as_of: date, days_past_feed: int | None) -> bool:
    """Whether the day was skipped, and later ones have been decided since.

    The day on whose eve the feed ends is the next night, unless the clock shows that it is over.
    """
    now, real = today(workspace), set(finished_days(workspace, "decide"))
    runs = workspace.runs.of("decide")
    later = [run for run in runs if run.as_of and run.as_of in real and as_of < run.as_of <= now]
    if not later or workspace.runs.latest("decide", as_of):
        return False
    were_live = (run.as_of and _day_of(workspace, run.finished_at) <= run.as_of for run in later)
    return days_past_feed != 0 or any(were_live)


def missed_nights(workspace: Workspace, as_of: date) -> list[date]:
    """The days between the night before this one and this one, oldest first."""
    step = "decide" if workspace.conf.campaigns else "score"
    last = workspace.runs.last_day(step, before=as_of)
    return [last + n * _DAY for n in range(1, (as_of - last).days)] if last else []


def missed_alert(workspace: Workspace, as_of: date) -> list[str]:
    """A line for the summary, if any night was missed."""
    if not (days := missed_nights(workspace, as_of)):
        return []
    if len(days) == 1:
        return [f"ALERT: the night of {days[0]} was missed. Check the scheduler."]
    span = f"from {days[0]} to {days[-1]}"
    return [f"ALERT: {len(days):,} nights were missed, {span}. Check the scheduler."]


def _day_of(workspace: Workspace, instant: datetime) -> date:
    return instant.astimezone(ZoneInfo(workspace.conf.timezone)).date()
