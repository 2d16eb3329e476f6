"""`themecast train`: fit challengers, judge them beside the champion, and promote a winner."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date

from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.evaluation.metric_sums import MetricSums
from themecast.evaluation.metrics import METRICS
from themecast.evaluation.report import TITLES
from themecast.features.events import day_date, day_number
from themecast.models.files import card_of, from_files, to_files
from themecast.steps.base import StepResult, step
from themecast.steps.models.champion import ModelStore, champion
from themecast.steps.models.outputs import TrainRecord
from themecast.steps.models.promotion import Entry, Files, Round, candidates, play
from themecast.steps.models.shards import ShardedEvents, TrainingEvents, check_workers
from themecast.steps.nights import finished_days
from themecast.tables.ingest import CUSTOMERS, SUPERSEDED_TRANSACTIONS, TRANSACTIONS
from themecast.training.history import ModelRecipe, Origin, Version
from themecast.training.recipes import recipe_of
from themecast.training.replay import compare
from themecast.training.splits import held_out_cutoffs
from themecast.training.updates import updates_at
from themecast.workspace import Workspace

__all__ = ["champion", "is_due", "train"]

log = logging.getLogger(__name__)


def is_due(workspace: Workspace, as_of: date) -> bool:
    """Whether a night should train: with no champion that fits, for a new recipe, or by age."""
    store, conf = ModelStore(workspace), workspace.conf
    champion = store.fitting_champion(as_of)
    if champion is None:
        return True
    if _is_settled(workspace, store, champion, as_of):
        return False
    tried = [version.origin for version in store.history.judged(as_of)]
    if all((as_of - origin.as_of).days >= conf.training.retrain_days for origin in tried):
        return True
    known = [origin.recipe for origin in tried]
    return any(recipe not in known for recipe in _challengers(conf, champion))


def _challengers(conf: Settings, champion: Version | None) -> list[ModelRecipe]:
    names = candidates(conf.training.models or conf.models.names, champion)
    return [recipe_of(name, conf) for name in names]


@step("train")
def train(workspace: Workspace, as_of: date, *, model: str | None = None) -> StepResult:
    """Train on the rows before the gate's weeks, and judge on those weeks.

    Args:
        model: The one challenger to train, in place of `training.models`.
    """
    store, conf = ModelStore(workspace), workspace.conf
    champion = store.fitting_champion(as_of)
    recipes = [recipe_of(model, conf)] if model else _challengers(conf, champion)
    if champion and _is_settled(workspace, store, champion, as_of):
        kept = f"Nothing trained: {champion} has already scored days after {as_of}, and keeps them."
        return StepResult(
            [kept], details=TrainRecord(champion=champion.number).details(), changed=False
        )
    if champion and not model and champion.origin.recipe not in recipes:
        recipes.append(champion.origin.recipe)

    check_workers(workspace)
    purchases = TrainingEvents.of(workspace, as_of)
    cutoffs = _gate_cutoffs(conf, purchases.end, champion)
    split = purchases.split(workspace, cutoffs[0])
    judged = [version.origin for version in store.history.judged(as_of)]
    origins = [
        Origin(recipe, as_of, day_date(split.end), store.basis(), purchases.digest)
        for recipe in recipes
    ]
    # With no champion, an earlier verdict stands in nobody's way: judge those versions again.
    if not (origins := [origin for origin in origins if not champion or origin not in judged]):
        store.publish()
        return _already_trained(workspace, as_of, champion)

    trial = _ThemeTrial(workspace, ShardedEvents(workspace, purchases, split), cutoffs)
    return _result(conf, store, as_of, cutoffs, play(store, trial, origins, conf.training.gate))


def _is_settled(workspace: Workspace, store: ModelStore, champion: Version, as_of: date) -> bool:
    """Whether a promotion on this day would change later days that are already scored."""
    later = [day for day in finished_days(workspace, "score") if day > as_of]
    return bool(later) and store.history.champion(min(later)) == champion


def _gate_cutoffs(conf: Settings, end: int, champion: Version | None) -> list[int]:
    """The latest weeks with purchases, less those that the champion was trained on."""
    cutoffs = held_out_cutoffs(end, conf.training.gate.weeks, conf.models.window_days)
    unseen = [c for c in cutoffs if not champion or c >= day_number(champion.origin.fitted_before)]
    if not unseen:
        raise ThemecastError(
            f"The champion, {champion}, was trained on the latest rows here, so no challenger can "
            "be compared with it fairly. Load newer transactions."
        )
    return unseen


@dataclass(frozen=True)
class _ThemeTrial:
    workspace: Workspace
    timeline: ShardedEvents
    cutoffs: Sequence[int]

    def fit(self, recipe: ModelRecipe) -> Files:
        return to_files(self.timeline.fit(recipe))

    def judge(self, models: Sequence[Files]) -> list[MetricSums]:
        cutoffs = self.cutoffs
        log.info("Judging on the days from %s", day_date(cutoffs[0]))
        updates = [updates_at(self.timeline.total, files, cutoffs) for files in models]
        all_sums = self.timeline.total(
            lambda shard, _: compare(shard, list(map(from_files, models)), cutoffs, updates)
        )
        if not all_sums[0].cases():
            raise ThemecastError(
                f"No customer with earlier purchases spent in the days from "
                f"{day_date(cutoffs[0])}, so models cannot be judged. Check that `customer_id` "
                "stays the same across a customer's rows, or raise `training.gate.weeks`."
            )
        return all_sums

    def entry(self, origin: Origin, files: Files, metric_sums: MetricSums) -> Entry:
        """Its recipe, its split, the versions of its data and its figures."""
        workspace, timeline = self.workspace, self.timeline
        conf, tables = workspace.conf, (TRANSACTIONS, SUPERSEDED_TRANSACTIONS, CUSTOMERS)
        parameters = {
            "model": origin.recipe.model,
            **origin.recipe.settings["models"],
            "split": {part: day_date(day) for part, day in asdict(timeline.split).items()},
            "data": {
                "purchases": timeline.fitted_rows,
                "digest": origin.data,
                **{
                    f"{t.name}_version": workspace.version(t) for t in tables if workspace.exists(t)
                },
            },
        }
        metrics = _metrics(metric_sums) | {
            f"fit.{k}": value for k, value in card_of(files).figures.items()
        }
        context = {"timezone": conf.timezone, "sensitive_themes": list(conf.sensitive_themes)}
        return Entry(parameters, metrics, context)


def _metrics(metric_sums: MetricSums) -> dict[str, float]:
    return {
        "cases": metric_sums.cases(),
        **{name: metric_sums.estimate(name).value for name in METRICS},
    }


def _already_trained(workspace: Workspace, as_of: date, champion: Version | None) -> StepResult:
    assert champion
    run = workspace.runs.latest(TrainRecord, as_of)
    if run and run.record.champion == champion.number:
        return StepResult.repeat(run)
    line = f"Already trained for {as_of}. The champion is {champion}."
    return StepResult(
        [line], details=TrainRecord(champion=champion.number).details(), changed=run is None
    )


def _result(
    conf: Settings, store: ModelStore, as_of: date, cutoffs: Sequence[int], played: Round
) -> StepResult:
    gate, winner, field = conf.training.gate, played.winner, played.field
    cases = round(field[0].metric_sums.cases())
    lines = [f"The champion is {winner}, judged on {cases:,} cases from {day_date(cutoffs[0])}."]
    lines += played.lines(("log_loss", "top1"))
    in_a_row = store.history.inside_gate_in_a_row(as_of)
    if saturated := in_a_row >= gate.saturation:
        lines.append(
            f"Saturation: the last {in_a_row} challengers all landed within {gate.margin:g} of the "
            f"champion's {TITLES[gate.metric]}. New inputs are likelier to help than tuning."
        )
    details = TrainRecord(champion=winner.number).details() | {
        "saturated": saturated,
        "gate_cutoffs": [day_date(cutoff).isoformat() for cutoff in cutoffs],
        "metrics": {each.version.number: _metrics(each.metric_sums) for each in field},
    }
    return StepResult(lines, {"trained": len(played.moves), "cases": cases}, details)
