"""`themecast plan`: a forecast of the coming nights, as tables and one page."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date
from math import isfinite
from numbers import Integral
from pathlib import Path
from typing import Any

from themecast.atomic import atomic_write
from themecast.errors import ThemecastError
from themecast.planning.forecast import MAX_DAYS, forecast
from themecast.reports.plan import PlanPage
from themecast.runtime.tasks import map_numbers
from themecast.steps.base import StepResult, step
from themecast.steps.planning.plan_inputs import read_scenario
from themecast.steps.reports.outputs import folder_of, page_path, prune
from themecast.workspace import Workspace


@step("plan", reads_only=True)
def plan(
    workspace: Workspace,
    as_of: date,
    *,
    days: int = 30,
    budget: float | None = None,
    out: str | Path | None = None,
) -> StepResult:
    """Forecast the days from `as_of` on. It writes its page, and no table.

    Args:
        budget: A total for the cost and rewards of those days, to split among the campaigns.
        out: Left out, the page goes to the reports' folder, if there is one.
    """
    if not (isinstance(days, Integral) and 1 <= days <= MAX_DAYS):
        raise ThemecastError(f"--days is {days!r}. Give a whole number from 1 to {MAX_DAYS}.")
    if budget is not None and not (isfinite(budget) and budget > 0):
        raise ThemecastError(f"--budget is {budget}. Give an amount above 0, such as 25000.")
    budget = None if budget is None else float(budget)
    path = page_path(workspace, f"plan-{as_of}", out) if out or folder_of(workspace) else None

    def in_tasks(functions: Sequence[Callable[[], Any]]) -> list[Any]:
        return map_numbers(workspace.spark, len(functions), lambda at: functions[at]())

    scenario, customers, notes = read_scenario(workspace, as_of, int(days))
    found, unit = forecast(scenario, budget, in_tasks), workspace.conf.money_unit
    is_measured = scenario.book.response.model.is_measured
    page = PlanPage(found, unit, customers, budget, is_measured, notes)
    if path:
        with atomic_write(path) as draft:
            draft.write_text(page.html(), "utf-8", "replace", newline="\n")
        if out is None:
            prune(workspace, "plan")

    details = vars(found) | {"customers": customers, "currency": unit, "notes": notes}
    details["path"] = path and str(path)
    where = f"Wrote {path}" if path else "No page: give --out, or set `report.folder`."
    counts = {name: found.total[name] for name in ("messages", "reached")}
    return StepResult([*page.lines(), where], counts, details, changed=False)
