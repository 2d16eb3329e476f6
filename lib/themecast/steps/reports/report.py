"""`themecast report`: one HTML page about a night."""

from __future__ import annotations

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from themecast.atomic import atomic_write
from themecast.errors import ThemecastError
from themecast.reports.alerts import alerts
from themecast.reports.page import render
from themecast.steps.base import StepResult, step
from themecast.steps.models.outputs import ModelStore
from themecast.steps.reports.report_facts import NIGHTS, recorded
from themecast.steps.reports.report_figures import Figures
from themecast.steps.reports.report_files import folder_of, prune, report_path
from themecast.steps.reports.report_labs import Labs
from themecast.workspace import Workspace


@step("report")
def report(
    workspace: Workspace, as_of: date, *, out: str | Path | None = None, customer: str | None = None
) -> StepResult:
    """Write a night's page. `details` has its `path`, and the `alerts` that it leads with.

    Args:
        out: Left out, the page goes to the reports' folder.
        customer: A real customer to show in the attention lab, before the invented ones.
    """
    facts, labs, figures = recorded(workspace, as_of), Labs(workspace), None
    path = report_path(workspace, as_of, out, names_a_customer=customer is not None)
    if facts.predicts_themes:
        store, since = ModelStore(workspace), as_of - timedelta(NIGHTS)
        figures = Figures(workspace, store, as_of)
        facts = replace(
            facts,
            attention=labs.attention(store, facts.model_version, as_of, customer),
            names_a_customer=customer is not None,
            drift=figures.drift(),
            realised_accuracy=[row for row in figures.accuracy() if row["judged_on"] > since],
            inside_gate_in_a_row=store.history.inside_gate_in_a_row(as_of),
        )
    elif customer is not None:
        raise ThemecastError("The attention lab needs `transactions`. Leave --customer out.")
    facts = replace(facts, races=labs.races())
    with atomic_write(path) as draft:
        draft.write_text(render(facts), "utf-8", "replace", newline="\n")
    if out is None:
        prune(workspace)

    found = [{"alert": alert.title, "urgent": alert.is_urgent} for alert in alerts(facts)]
    lines = [f"Wrote {path}", *(f"Needs attention: {each['alert']}" for each in found[:5])]
    # A page about a customer leaves no row in `runs`, since its path may name them.
    changed = (labs.wrote or bool(figures and figures.wrote)) and customer is None
    return StepResult(lines, {"alerts": len(found)}, {"path": str(path), "alerts": found}, changed)


def after_night(workspace: Workspace, as_of: date) -> StepResult:
    """The night's page, if it has a place."""
    if folder_of(workspace):
        return report(workspace, as_of)
    return StepResult(["No page: set `report.folder` to have one each night."], changed=False)
