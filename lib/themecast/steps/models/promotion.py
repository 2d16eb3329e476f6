"""One round of the gate, for any kind of model: fit challengers, judge, register and promote."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from themecast.config.models import BASELINES
from themecast.config.training import Gate
from themecast.errors import ThemecastError
from themecast.evaluation.metric_sums import MetricSums
from themecast.evaluation.report import TITLES
from themecast.steps.models.champion import ModelStore
from themecast.training.gate import Contender, run_gate
from themecast.training.history import ModelRecipe, Move, Origin, Version

Files = dict[str, bytes]


class Entry(NamedTuple):
    """What is logged with a model. `context` is what it needs to predict outside themecast."""

    parameters: Mapping[str, Any]
    metrics: Mapping[str, float]
    context: Mapping[str, Any]


class Trial(Protocol):
    """The data of one round, split into what models are fitted on and what they are judged on."""

    def fit(self, recipe: ModelRecipe) -> Files: ...

    def judge(self, models: Sequence[Files]) -> list[MetricSums]:
        """Each model's metric sums on the same cases."""
        ...

    def entry(self, origin: Origin, files: Files, metric_sums: MetricSums) -> Entry: ...


@dataclass(frozen=True)
class Round:
    field: list[Contender]
    """The challengers, and last the champion until now."""
    moves: list[Move]
    winner: Version

    def lines(self, metrics: Sequence[str]) -> list[str]:
        """A line for each contender, with these figures and its verdict."""
        verdicts = {
            move.version: f"{'promoted' if move.action == 'promote' else 'rejected'}: {move.reason}"
            for move in self.moves
        }
        lines = []
        for each in self.field:
            figures = ", ".join(f"{TITLES[m]} {each.value(m):.4f}" for m in metrics)
            verdict = verdicts.get(each.version.number, "the champion until now")
            lines.append(f"  {each.version}: {figures}; {verdict}")
        return lines


def candidates(names: Iterable[str], champion: Version | None) -> list[str]:
    """The models to train. Baselines are left out once they have been beaten."""
    names = list(dict.fromkeys(names))
    if champion is None or champion.origin.recipe.model in BASELINES:
        return names
    return [name for name in names if name not in BASELINES] or names


def play(store: ModelStore, trial: Trial, origins: Sequence[Origin], gate: Gate) -> Round:
    """Fit, measure and register the challengers, and judge them beside the day's champion."""
    as_of, registry = origins[0].as_of, store.registry
    champion, registered = store.fitting_champion(as_of), store.history.versions.values()
    # A run that died after registering has left versions to take up again.
    found = [next((v for v in registered if v.origin == origin), None) for origin in origins]
    files = [
        registry.files(version) if version else trial.fit(origin.recipe)
        for origin, version in zip(origins, found, strict=True)
    ]
    all_sums = trial.judge(files + ([registry.files(champion)] if champion else []))
    field = []
    for origin, version, saved, metric_sums in zip(origins, found, files, all_sums, strict=False):
        version = version or registry.register(
            origin, saved, *trial.entry(origin, saved, metric_sums)
        )
        field.append(Contender(version, metric_sums))
    defender = Contender(champion, all_sums[-1]) if champion else None

    moves = run_gate(field, defender, gate, as_of)
    runner_up = next((move for move in reversed(moves) if move.action == "reject"), moves[-1])
    is_latest = as_of >= (store.history.last_day() or as_of)
    store.record(moves, challenger=runner_up.version if is_latest else None)
    if (winner := store.fitting_champion(as_of)) is None:
        raise ThemecastError(
            f"No model could become champion: {moves[-1].reason}. Lower its `learning_rate`, or "
            f"add frequency to `{store.SETTINGS}.models`."
        )
    return Round([*field, *filter(None, [defender])], moves, winner)
