"""Fits the T- and DR-learners on the response model's trials, and serves the one that won."""

from __future__ import annotations

from datetime import date
from typing import TYPE_CHECKING, Any

from themecast.steps.learning.learn_trials import read_trials
from themecast.steps.result import StepResult
from themecast.tables.uplift import QINI_CURVES, UPLIFT_MODELS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from themecast.causal.learners import UpliftModel

_BASIS = "sends"
"""Marks the models that read what `sends` holds. Any other is only history."""


def compare_learners(workspace: Workspace, as_of: date, known: date) -> StepResult:
    """Write the day's `qini_curves` and `uplift_models`, from outcomes known before `known`."""
    from themecast.causal.examples import UpliftExamples
    from themecast.causal.qini import SHARES
    from themecast.causal.selection import select

    conf = workspace.conf
    wait = conf.outcomes.longest_window + conf.outcomes.late_days
    trials = read_trials(workspace, known, conf.uplift.history_days + wait, conf.uplift.examples)
    is_complete = trials["age"] + 1 >= trials["window"] + conf.outcomes.late_days
    examples = UpliftExamples.of(trials.where(is_complete).observed())
    earlier = _latest(workspace, date.fromordinal(as_of.toordinal() - 1))
    selection = select(examples, in_force=bool(earlier and earlier["learner"]))
    curves: list[dict[str, Any]] = []
    for name, ranking in selection.rankings.items():
        curves.append({"ranking": name, "shares": SHARES, "gains": ranking.curve})
        for column, found in (("qini", ranking.qini), ("gain", ranking.gain)):
            ends = {"": found.value, "_low": found.low, "_high": found.high}
            curves[-1] |= {column + end: round(number, 6) for end, number in ends.items()}
    fit: dict[str, Any] = {"verdict": selection.verdict, "basis": _BASIS}
    if model := selection.model:
        fit["learner"], (fit["card"], fit["boosters"]) = model.learner.name, model.dump()
    for table, rows in ((QINI_CURVES, curves), (UPLIFT_MODELS, [fit])):
        workspace.replace_day(table, as_of, table.rows(rows))

    by = "the score" if conf.uplift.allocate is False else "the response model"
    by = f"the {fit['learner']}" if model and conf.uplift.allocate else by
    line = f"{selection.verdict}. Allocation goes by {by}."
    return StepResult([line], {"examples": len(examples)}, {"learner": fit.get("learner")})


def learner_for(workspace: Workspace, as_of: date) -> tuple[UpliftModel, date] | None:
    """The learner that is ahead of propensity on a day, if any, and the day of its fit."""
    fit = _latest(workspace, as_of)
    if not (fit and fit["learner"] and fit["basis"] == _BASIS):
        return None
    from themecast.causal.learners import UpliftModel

    return UpliftModel.load(fit["card"], fit["boosters"]), fit["as_of"]


def _latest(workspace: Workspace, as_of: date) -> dict[str, Any] | None:
    days = workspace.collect(UPLIFT_MODELS, ["as_of"])["as_of"].to_pylist()
    day = max((day for day in days if day <= as_of), default=None)
    return workspace.collect(UPLIFT_MODELS, as_of=day).to_pylist()[0] if day else None
