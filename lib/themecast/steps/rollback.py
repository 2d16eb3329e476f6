"""`themecast rollback`: undo the latest change of champion."""

from themecast.errors import ThemecastError
from themecast.steps.base import StepResult, step
from themecast.steps.champion import ModelStore
from themecast.training.history import Move
from themecast.workspace import Workspace


@step("rollback")
def rollback(workspace: Workspace) -> StepResult:
    """Make the previous champion the champion again, from the latest scored day on."""
    store = ModelStore(workspace)
    current, previous = store.history.champion(), store.history.predecessor()
    if previous is None:
        fault = f"{current} has no predecessor" if current else "there is no champion yet"
        raise ThemecastError(f"Nothing to roll back: {fault}.")
    if misfit := store.misfit(previous):
        raise ThemecastError(
            f"Cannot roll back to {previous}: {misfit}. Undo that change first, or run "
            "`themecast train`."
        )
    day, undone = store.present(), store.history.alias
    store.record([Move(day, "rollback", previous.number, undone, "themecast rollback")])
    return StepResult(
        [
            f"The champion is {previous} again, from {day} on, in place of {current or 'none'}.",
            f"Earlier days keep their model. To score {day} with it, run `themecast score "
            f"--as-of {day}`.",
        ],
        details={"champion": previous.number, "undone": undone},
    )
