"""`themecast nightly`: every step of one night, in one session."""

from datetime import date
from time import perf_counter

from themecast.steps import decide, train, uplift
from themecast.steps.base import StepResult
from themecast.steps.features import built_for, features
from themecast.steps.freshness import check_feed
from themecast.steps.ingest import ingest
from themecast.steps.learn import learn
from themecast.steps.learn_outcomes import check_reports
from themecast.steps.score import score
from themecast.workspace import Workspace


def nightly(
    workspace: Workspace, as_of: date, *, replace: bool = False, allow_stale: bool = False
) -> StepResult:
    """Ingest, build features, train when due, score, learn and decide. Each step records itself."""
    conf, started = workspace.conf, perf_counter()
    if conf.campaigns:
        decide.check_settings(conf)
        check_reports(workspace, as_of)

    results = {"ingest": ingest(workspace)}
    if not allow_stale:
        check_feed(workspace, as_of)
    results["features"] = features(workspace, as_of)
    built_for(workspace, as_of)
    if train.is_due(workspace, as_of):
        results["train"] = train.train(workspace, as_of)
    results["score"] = score(workspace, as_of)
    if not conf.campaigns:
        results["decide"] = StepResult(["No campaigns are set, so no messages."], changed=False)
    elif not replace and _is_backfill(workspace, as_of):
        note = "Later days are decided, so this is a backfill and has no messages."
        results["decide"] = StepResult([note], changed=False)
    else:
        results["learn"] = learn(workspace, as_of)
        if uplift.is_due(workspace, as_of):
            results["uplift"] = uplift.uplift(workspace, as_of)
        results["decide"] = decide.decide(workspace, as_of, replace=replace)

    seconds = round(perf_counter() - started, 3)
    lines = [f"The night of {as_of}, in {seconds:.0f} s"]
    for name, result in results.items():
        lines += [f"  {'' if n else name:<9}{line}" for n, line in enumerate(result.lines)]
    return StepResult(
        lines,
        {
            f"{name}.{key}": n
            for name, result in results.items()
            for key, n in result.counts.items()
        },
        {name: result.details for name, result in results.items()},
        any(result.changed for result in results.values()),
        seconds,
    )


def _is_backfill(workspace: Workspace, as_of: date) -> bool:
    latest = workspace.runs.last_day("decide")
    return latest is not None and as_of < latest and not workspace.runs.latest("decide", as_of)
