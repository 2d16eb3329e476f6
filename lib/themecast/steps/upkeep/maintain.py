"""`themecast maintain`: remove old days, merge small files, and drop old versions."""

import logging
from datetime import date, timedelta

from themecast.runtime.runs import Record
from themecast.steps.base import StepResult, step
from themecast.steps.nights import NIGHT_STEPS, finished_days, latest_night
from themecast.tables import Table
from themecast.tables.all import TABLES
from themecast.workspace import Workspace

log = logging.getLogger(__name__)

_STEPS = (*NIGHT_STEPS, "products")


class MaintainRecord(Record):
    step = "maintain"
    night: date | None
    removed_days: dict[str, int]


def is_due(workspace: Workspace) -> bool:
    """Whether enough nights have passed since the last time, or since the first night."""
    every, latest = workspace.conf.retention.every_days, latest_night(workspace, _STEPS)
    if not (every and latest):
        return False
    done = [run.record.night for run in workspace.runs.of(MaintainRecord)]
    first = min(day for name in _STEPS for day in finished_days(workspace, name))
    return (latest - max([first, *filter(None, done)])).days >= every


@step("maintain")
def maintain(workspace: Workspace) -> StepResult:
    """Apply `retention`, then compact, vacuum and checkpoint every table."""
    upkeep, latest = workspace.upkeep, latest_night(workspace, _STEPS)
    lines, removed, merged = [], {}, 0
    for table in filter(workspace.exists, TABLES.values()):
        log.debug("Maintaining %s", table.name)
        if latest and (first := _first_kept(workspace, table, latest)):
            begun = [day for day in upkeep.days(table) if day <= latest]
            if old := [day for day in begun[:-1] if day < first]:
                upkeep.delete(table, {"as_of": slice(None, old[-1] + timedelta(1))})
                removed[table.name] = len(old)
                lines.append(f"Removed {table.name} from {old[0]} to {old[-1]}.")
        merged += upkeep.tidy(table)
        workspace.wrote(table)
    lines.append(f"Merged {merged:,} small files, and deleted those of expired versions.")
    return StepResult(
        lines,
        {"merged_files": merged, "removed_days": sum(removed.values())},
        MaintainRecord(night=latest, removed_days=removed).details(),
    )


def _first_kept(workspace: Workspace, table: Table, latest: date) -> date | None:
    conf, days = workspace.conf, table.expires and getattr(workspace.conf.retention, table.expires)
    if not days:
        return None
    return latest - timedelta(max(days, conf.days_judged) - 1)
