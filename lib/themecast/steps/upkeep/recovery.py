"""Finishes or takes back what a killed run left, whichever command comes next.

Most steps need none of this, since their tables count only once `runs` says so. But messages are
out as soon as they are written, and a request to forget must be honoured.
"""

import json
import logging
from datetime import date

from themecast.steps.base import StepResult, step
from themecast.tables.decisions import CAMPAIGNS, DECISIONS
from themecast.tables.learning import SENDS
from themecast.tables.runs import FORGOTTEN_CUSTOMERS
from themecast.workspace import Workspace

log = logging.getLogger(__name__)


def recover(workspace: Workspace) -> None:
    """Needs the lock. It may itself be cut off."""
    for day in _unrecorded_days(workspace):
        _settle(workspace, day)
    if workspace.has_rows(FORGOTTEN_CUSTOMERS, finished=False):
        from themecast.steps.upkeep.forget import finish_forgetting

        log.info("Finishing a `forget` that was cut off")
        finish_forgetting(workspace)


def _unrecorded_days(workspace: Workspace) -> list[date]:
    """Those whose plan in `campaigns` is not the one in `runs`."""
    recorded, days = {run.as_of: run.details for run in workspace.runs.of("decide")}, []
    plans = workspace.collect(CAMPAIGNS, ["as_of", "policy_version", "night"], position=0)
    for row in plans.sort_by("as_of").to_pylist():
        plan = json.loads(row["night"]) | {"policy_version": row["policy_version"]}
        said = recorded.get(row["as_of"], {})
        if any(repr(said.get(name)) != repr(plan[name]) for name in plan.keys() - {"customers"}):
            days.append(row["as_of"])
    return days


@step("decide")
def _settle(workspace: Workspace, as_of: date) -> StepResult:
    """Record a day whose messages are out, and clear one whose messages never were."""
    from themecast.steps.decisions.outputs import result_of
    from themecast.steps.history.outputs import half_replaced, published

    rows = published(workspace, as_of, even_half=True)
    if not rows:
        log.info("Clearing the plan for %s, which was cut off before its messages", as_of)
        for table in filter(workspace.exists, (SENDS, DECISIONS, CAMPAIGNS)):
            workspace.upkeep.delete(table, {"as_of": as_of})
    elif half_replaced(rows[0]):
        log.warning("Finish the cut-off `themecast decide --as-of %s --replace`.", as_of)
    else:
        log.info("Recording %s, which was cut off after its messages", as_of)
        return result_of(rows)
    return StepResult([], changed=False)
