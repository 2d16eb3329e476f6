"""What the report reads back from `runs` and the small tables, as they stood on its day."""

from __future__ import annotations

from collections import Counter
from datetime import date, timedelta

import pyarrow.compute as pc

from themecast.errors import ThemecastError
from themecast.reports.facts import ReportFacts, Row
from themecast.reports.tonight import ALERT
from themecast.runtime.runs import R, Run
from themecast.steps.delivery.outputs import batches
from themecast.steps.history.outputs import DecideRecord, published
from themecast.steps.learning.outputs import LearnRecord, UpliftRecord
from themecast.steps.models.outputs import ScoreRecord
from themecast.steps.nights import missed_alert
from themecast.steps.products.outputs import month_run
from themecast.steps.reports.report_figures import by_day
from themecast.tables import Table
from themecast.tables.ingest import LOADS, REJECTED_ROWS
from themecast.tables.learning import ARMS, LAG_CURVES
from themecast.tables.training import MODEL_MOVES
from themecast.tables.uplift import OFFER_RESULTS, UPLIFT
from themecast.workspace import Workspace

NIGHTS = 60
"""How far the charts go back."""
_STEPS = ("features", "train", "score", "products", "learn", "uplift", "decide", "report")
_COUNTS = {"transactions": "files", "customers": "customers_read", "holdings": "holdings_read"}
_FILES_WITH_REASONS = 10


def recorded(workspace: Workspace, as_of: date) -> ReportFacts:
    """The facts of a night, but for those that the report computes itself."""
    runs = {step: by_day(workspace, step, as_of) for step in (*_STEPS, "failed_training")}

    def latest(step: str) -> Run | None:
        return next(reversed(runs[step].values()), None)

    def rows(table: Table, step: str) -> list[Row]:
        run = latest(step)
        return workspace.collect(table, as_of=run.as_of).to_pylist() if run else []

    scored, ranked = workspace.runs.latest(ScoreRecord, as_of), month_run(workspace, as_of)
    if not (source := scored or (None if workspace.conf.transactions else ranked)):
        last = workspace.runs.last_day("score")
        raise ThemecastError(
            f"{as_of} has not been scored, so there is nothing to report. Run `themecast nightly "
            f"--as-of {as_of}`" + (f", or give --as-of {last}, the latest night." if last else ".")
        )
    since, ingests = as_of - timedelta(NIGHTS), _ingests(workspace)
    loads = _loads(workspace, ingests.get(as_of, []))
    moves = workspace.collect(MODEL_MOVES).filter(pc.field("as_of") <= as_of).sort_by("move")
    failed, trained = (max(runs[step], default=date.min) for step in ("failed_training", "train"))
    seconds = {
        day: ({"ingest": sum(run.seconds for run in ingests[day])} if ingests.get(day) else {})
        | {step: runs[step][day].seconds for step in _STEPS if day in runs[step]}
        for day in sorted({*runs["score"], *runs["products"], *runs["decide"]})
        if day > since
    }
    measured = [UpliftRecord(), *_records(workspace, UpliftRecord, as_of)][-1]
    learned = _records(workspace, LearnRecord, as_of)
    decided = by_day(workspace, DecideRecord, as_of)
    return ReportFacts(
        as_of,
        workspace.conf,
        source.counts["customers"],
        source.record.model,
        source.record.model_version,
        predicts_themes=scored is not None,
        campaigns=published(workspace, as_of),
        sent={day: run.record.sent for day, run in decided.items() if day > since},
        uplift=rows(UPLIFT, "uplift"),
        offer_results=rows(OFFER_RESULTS, "uplift"),
        not_measured=measured.skipped,
        holdout_faults=measured.faults,
        effect=measured.effect,
        values=learned[-1].values if learned else None,
        notes=[*missed_alert(workspace, as_of), *_cut_off(workspace, as_of)],
        model_moves=moves.to_pylist(),
        failed_training=failed if failed > trained else None,
        arms=rows(ARMS, "learn"),
        lag_curves=rows(LAG_CURVES, "learn"),
        loads=loads,
        rejected=_reasons(workspace, loads),
        uncategorised=sum(run.counts.get("unknown_category", 0) for run in ingests.get(as_of, ())),
        seconds=seconds,
        products=ranked.record.details() | ranked.counts if ranked else None,
    )


def _records(workspace: Workspace, kind: type[R], until: date) -> list[R]:
    return [run.record for run in by_day(workspace, kind, until).values()]


def _cut_off(workspace: Workspace, as_of: date) -> list[str]:
    days = {b.as_of for b in batches(workspace) if b.state != "finished" and b.as_of <= as_of}
    return [
        f"{ALERT}the delivery of {day} was cut off. Run “themecast deliver --as-of {day}”."
        for day in sorted(days)
    ]


def _ingests(workspace: Workspace) -> dict[date, list[Run]]:
    """The runs of `ingest`, each under the first day that was worked on after it."""
    found: dict[date, list[Run]] = {}
    waiting: list[Run] = []
    steps = ("ingest", "features", "products", "decide")
    for run in sorted(
        (r for s in steps for r in workspace.runs.of(s)), key=lambda r: r.finished_at
    ):
        waiting.append(run)
        if run.as_of:
            found.setdefault(run.as_of, []).extend(waiting[:-1])
            waiting = []
    return found


def _loads(workspace: Workspace, ingests: list[Run]) -> list[Row]:
    """The files that these runs loaded, each in its last version."""
    columns = ["source", "load", "file", "read", "rejected", "skipped"]
    stored = workspace.collect(LOADS, columns, finished=True).sort_by("load").to_pylist()
    found: dict[tuple[str, str], Row] = {}
    for source, count in _COUNTS.items():
        rows = [row for row in stored if row["source"] == source and row["file"]]
        # A run that read a source made one load of it, so the two pair off from the latest.
        runs = [run for run in workspace.runs.of("ingest") if run.counts.get(count)]
        pairs = zip(sorted({row["load"] for row in rows})[::-1], runs[::-1], strict=False)
        own = {load for load, run in pairs if run in ingests}
        found |= {(source, row["file"]): row for row in rows if row["load"] in own}
    return list(found.values())


def _reasons(workspace: Workspace, loads: list[Row]) -> dict[str, int]:
    """Of the files with the most rejections, which `max_rejected` bounds."""
    reasons: Counter[str] = Counter()
    for row in sorted(loads, key=lambda row: -row["rejected"])[:_FILES_WITH_REASONS]:
        if row["rejected"]:
            own = workspace.collect(REJECTED_ROWS, ["reason"], file=row["file"], load=row["load"])
            counts = own["reason"].value_counts().to_pylist()
            reasons.update({each["values"]: each["counts"] for each in counts})
    return dict(reasons)
