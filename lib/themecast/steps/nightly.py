"""`themecast nightly`: every step of one night, in one session."""

from collections.abc import Mapping
from datetime import date
from time import perf_counter

from themecast.errors import ThemecastError, TryLaterError
from themecast.steps.base import StepResult, exclusive, step
from themecast.steps.decisions import decide
from themecast.steps.decisions.decide_checks import check_before_night, check_themes
from themecast.steps.delivery.deliver import check_delivery, deliver
from themecast.steps.failures import after_publishing, reported
from themecast.steps.features.features import features
from themecast.steps.features.outputs import built_for
from themecast.steps.learning import uplift
from themecast.steps.learning.learn import learn
from themecast.steps.models import train
from themecast.steps.models.champion import champion
from themecast.steps.models.score import score
from themecast.steps.nights import check_not_ahead, finished_days, is_backfill, missed_alert
from themecast.steps.products.products_night import products_tonight
from themecast.steps.reports.report import after_night
from themecast.steps.sources.freshness import check_feed
from themecast.steps.sources.ingest import ingest
from themecast.steps.sources.outputs import days_past_feed
from themecast.steps.upkeep import maintain
from themecast.workspace import Workspace


def nightly(
    workspace: Workspace,
    as_of: date,
    *,
    replace: bool = False,
    unsent: bool = False,
    allow_stale: bool = False,
    allow_shorter_lists: bool = False,
) -> StepResult:
    """Ingest, build features, train when due, score, learn, decide and perhaps deliver.

    Each step records itself. The options are those of `decide`.
    """
    conf, started = workspace.conf, perf_counter()
    decide.check_flags(replace=replace, unsent=unsent)
    check_not_ahead(workspace, as_of)
    if conf.campaigns:
        is_new = replace or as_of > max(finished_days(workspace, "decide"), default=date.min)
        campaigns = check_before_night(
            workspace, as_of, will_plan=is_new, allow_shorter_lists=allow_shorter_lists
        )
        if conf.deliver.nightly:
            check_delivery(workspace, list(campaigns))
    with exclusive(workspace):
        results = _scores(workspace, as_of, allow_stale)
        results |= _messages(workspace, as_of, replace, unsent, allow_shorter_lists)
        if maintain.is_due(workspace):
            results["maintain"] = after_publishing("maintain", lambda: maintain.maintain(workspace))
        if conf.report.nightly:
            results["report"] = after_publishing("report", lambda: after_night(workspace, as_of))
    return combined(f"The night of {as_of}", results, started)


def _scores(workspace: Workspace, as_of: date, allow_stale: bool) -> dict[str, StepResult]:
    conf, results = workspace.conf, {"ingest": ingest(workspace, with_holdings=False)}
    if conf.campaigns:
        check_themes(workspace)
    if conf.transactions:
        if not allow_stale:
            check_feed(workspace, as_of)
        results |= predict(workspace, as_of)
    if conf.holdings:
        results["products"] = products_tonight(workspace, as_of, allow_stale)
    return results


def _messages(
    workspace: Workspace, as_of: date, replace: bool, unsent: bool, allow_shorter_lists: bool
) -> dict[str, StepResult]:
    conf = workspace.conf
    if not conf.campaigns:
        lines = ["No campaigns are set, so no messages.", *missed_alert(workspace, as_of)]
        return {"decide": StepResult(lines, changed=False)}
    past_feed = days_past_feed(workspace, as_of) if conf.transactions else None
    if not replace and is_backfill(workspace, as_of, past_feed):
        note = (
            "Later days are decided, so this is a backfill and has no messages. To decide it all "
            "the same, run `themecast decide` for it."
        )
        return {"decide": StepResult([note], changed=False)}
    results = {"learn": learn(workspace, as_of)}
    if conf.transactions and uplift.is_due(workspace, as_of):
        results["uplift"] = uplift.uplift(workspace, as_of)
    results["decide"] = decide.decide(
        workspace,
        as_of,
        replace=replace,
        unsent=unsent,
        allow_shorter_lists=allow_shorter_lists,
        is_checked=True,
    )
    if conf.deliver.nightly:
        results["deliver"] = deliver(workspace, as_of, allow_shorter_lists=allow_shorter_lists)
    return results


def predict(workspace: Workspace, as_of: date) -> dict[str, StepResult]:
    """Build a day's features, train when due, and score."""
    results = {"features": features(workspace, as_of)}
    built_for(workspace, as_of)
    if train.is_due(workspace, as_of):
        results["train"] = _train_or_keep_champion(workspace, as_of)
    return results | {"score": score(workspace, as_of)}


def combined(title: str, results: Mapping[str, StepResult], started: float) -> StepResult:
    """Several named results as one, timed from a reading of `perf_counter`."""
    seconds, width = round(perf_counter() - started, 3), max(map(len, results)) + 1
    lines = [f"{title}, in {seconds:.0f} s"]
    counts: dict[str, int] = {}
    for name, result in results.items():
        lines += [f"  {'' if n else name:<{width}}{line}" for n, line in enumerate(result.lines)]
        counts |= {f"{name}.{key}": count for key, count in result.counts.items()}
    steps = [{"step": n, "seconds": r.seconds, "wrote": r.changed} for n, r in results.items()]
    details = {"steps": steps} | {name: result.details for name, result in results.items()}
    return StepResult(lines, counts, details, any(r.changed for r in results.values()), seconds)


def _train_or_keep_champion(workspace: Workspace, as_of: date) -> StepResult:
    """A failed training stops the night only if no champion can score it."""
    try:
        return train.train(workspace, as_of)
    except TryLaterError:
        raise
    except Exception as error:
        try:
            version = champion(workspace, as_of).version
        except ThemecastError:
            raise error from error.__cause__
        return _failed_training(workspace, as_of, version, error)


@step("failed_training")
def _failed_training(
    workspace: Workspace, as_of: date, version: str, error: Exception
) -> StepResult:
    line, cause = reported(
        f"TRAINING FAILED, so version {version} stays champion, and the next night tries again.",
        error,
    )
    return StepResult([line], {"failed": 1}, {"champion": version, "error": cause})
