"""`themecast rollback`: undo the latest change of champion."""

from datetime import date

from themecast.errors import ThemecastError
from themecast.steps.base import StepResult, step
from themecast.steps.models.outputs import ModelStore
from themecast.steps.products.outputs import ProductStore
from themecast.training.history import Move
from themecast.workspace import Workspace


@step("rollback")
def rollback(workspace: Workspace, *, products: bool = False) -> StepResult:
    """Make the previous champion the champion again, from the latest scored day on.

    Args:
        products: That of the next-product models, in place of the next-theme models.
    """
    latest = workspace.runs.last_day("products") or date.today()
    store = ProductStore(workspace, latest) if products else ModelStore(workspace)
    current, previous = store.history.champion(), store.history.predecessor()
    if previous is None:
        fault = f"{current} has no predecessor" if current else "there is no champion yet"
        raise ThemecastError(f"Nothing to roll back: {fault}.")
    if incompatibility := store.incompatibility(previous):
        raise ThemecastError(
            f"Cannot roll back to {previous}: {incompatibility}. Undo that change first, or run "
            f"`themecast {'products' if products else 'train'}`."
        )
    day, undone = store.present(), store.history.alias
    store.record([Move(day, "rollback", previous.number, undone, "themecast rollback")])
    return StepResult(
        [
            f"The champion is {previous} again, from {day} on, in place of {current or 'none'}.",
            f"Earlier days keep their model. To score {day} with it, run `themecast "
            f"{store.SCORED_BY} --as-of {day}`.",
        ],
        details={"champion": previous.number, "undone": undone},
    )
