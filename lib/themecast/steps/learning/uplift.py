"""`themecast uplift`: what the messages have earned, and how the uplift learners compare."""

from __future__ import annotations

import logging
from datetime import date
from itertools import groupby
from operator import itemgetter

from themecast.causal import wording
from themecast.causal.periods import periods
from themecast.steps.base import StepResult, step
from themecast.steps.learning import uplift_inputs as inputs
from themecast.steps.learning.records import UpliftRecord
from themecast.steps.learning.uplift_learners import compare_learners
from themecast.steps.learning.uplift_measure import Measured, measure_all
from themecast.tables.uplift import OFFER_RESULTS, UPLIFT
from themecast.workspace import Workspace

log = logging.getLogger(__name__)

_MOST_SHOWN = 11
_UNREPORTED = "its conversions must be reported, and none has been"


@step("uplift")
def uplift(workspace: Workspace, as_of: date) -> StepResult:
    """Write the day's `uplift`, `offer_results`, `qini_curves` and `uplift_models`."""
    decided, conf = inputs.campaign_log(workspace, as_of), workspace.conf
    known = inputs.known_before(workspace, as_of) if decided else as_of
    spans = periods(decided, conf.outcomes, known)
    unseen = {row.identity: row.campaign for row in decided if row.sent and not row.is_observed}
    if not any(span.is_ready for span in spans):
        wait = conf.outcomes.longest_window + conf.outcomes.late_days
        line = f"Nothing to measure yet: a day's outcomes are complete {wait} days after it."
        unreported = f"{wording.listed([*unseen.values()])}: not measured; {_UNREPORTED}"
        return StepResult([line, unreported] if unseen else [line], changed=False)

    log.info("Comparing with the holdouts")
    found = measure_all(workspace, decided, spans, known)
    found.skipped += [{"campaign": name, "why": _UNREPORTED} for name in sorted(unseen.values())]
    for table, rows in ((UPLIFT, found.uplift), (OFFER_RESULTS, found.offer_results)):
        workspace.replace_day(table, as_of, table.rows(rows))
    log.info("Fitting uplift models")
    learners = compare_learners(workspace, as_of, known)
    record = UpliftRecord(effect=conf.uplift.effect, faults=found.faults, skipped=found.skipped)
    return StepResult(
        [*_summary(found, conf.uplift.effect), *learners.lines],
        {"measured": len(found.uplift), **learners.counts},
        record.details() | learners.details,
    )


def is_due(workspace: Workspace, as_of: date) -> bool:
    """Once a message's window has closed, and then every few days.

    At first, while there is too little to measure, each of that many nights tries again.
    """
    conf = workspace.conf
    runs = {
        run.as_of: run for run in workspace.runs.of("uplift") if run.as_of and run.as_of <= as_of
    }
    if runs:
        last = max(runs)
        is_early = not runs[last].counts["measured"] and len(runs) < conf.uplift.every_days
        if (as_of - last).days < (1 if is_early else conf.uplift.every_days):
            return False
    spans = periods(inputs.campaign_log(workspace, as_of), conf.outcomes, as_of)
    return any(span.is_ready for span in spans)


def _summary(found: Measured, effect: float) -> list[str]:
    """A few lines for all campaigns together and then for each, and the alerts."""
    blocks: dict[str | None, list[str]] = {}
    for row in found.uplift:
        blocks[row["campaign"]] = [*wording.result_lines(row), f"  {wording.power(row, effect)}"]
    for row in found.skipped:
        blocks[row["campaign"]] = [f"{wording.name_of(row)}: not measured; {row['why']}"]
    for campaign, rows in groupby(found.offer_results, itemgetter("campaign")):
        blocks.setdefault(campaign, [f"{campaign}:"]).extend(wording.offer_lines(list(rows)))
    names = sorted(blocks, key=lambda name: name or "")
    lines = [line for name in names[:_MOST_SHOWN] for line in blocks[name]]
    if more := names[_MOST_SHOWN:]:
        lines.append(f"Of {len(more)} more campaigns, those measured are in the table uplift.")
    return lines + [
        f"ALERT: {title}. {text}" for title, text in wording.holdout_alerts(found.faults)
    ]
