"""`themecast nightly --from --to`: past days' features and predictions, and never a message."""

from datetime import date, timedelta
from time import perf_counter

from themecast.errors import ThemecastError
from themecast.steps import nights
from themecast.steps.base import StepResult, exclusive
from themecast.steps.models.outputs import scored_for
from themecast.steps.nightly import combined, predict
from themecast.steps.sources.freshness import check_feed
from themecast.steps.sources.ingest import ingest
from themecast.workspace import Workspace


def backfill(
    workspace: Workspace, first: date, last: date, *, allow_stale: bool = False
) -> StepResult:
    """Build and score each day from `first` to `last`, oldest first. A rerun resumes.

    Each day is scored by the champion of that day, which is trained if the night would have.
    """
    today = nights.today(workspace)
    if first > last:
        raise ThemecastError(f"--from {first} is after --to {last}. Swap them.")
    if last > today:
        raise ThemecastError(f"--to {last} has not begun. Give {today} or an earlier day.")
    with exclusive(workspace):
        return _fill(workspace, first, last, allow_stale)


def _fill(workspace: Workspace, first: date, last: date, allow_stale: bool) -> StepResult:
    started, results = perf_counter(), {"ingest": ingest(workspace)}
    # Rows that arrive after a day is scored do not count on that day.
    if not allow_stale and last > (workspace.runs.last_day("score") or date.min):
        check_feed(workspace, last)
    days = []
    for day in (first + timedelta(n) for n in range((last - first).days + 1)):
        steps = predict(workspace, day)
        scored = scored_for(workspace, day)
        days.append(
            {
                "as_of": day.isoformat(),
                "customers": scored.counts["customers"],
                "model": scored.record.model,
                "model_version": scored.record.model_version,
            }
        )
        shown = [steps[name] for name in ("train", "score") if name in steps]
        results[day.isoformat()] = StepResult(
            [line for result in shown for line in result.lines],
            changed=any(result.changed for result in steps.values()),
        )
    title = f"Features and predictions from {first} to {last}, with no messages"
    whole = combined(title, results, started)
    counts = whole.counts | {"days": len(days)}
    return StepResult(whole.lines, counts, {"days": days}, whole.changed, whole.seconds)
