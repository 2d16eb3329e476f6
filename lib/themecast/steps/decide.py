"""`themecast decide`: choose the day's messages, check them, and publish them once."""

import json
from collections import defaultdict
from dataclasses import replace as changed
from datetime import date
from decimal import Decimal
from typing import Any

from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.spark.planning import Planned
from themecast.allocation.summary import campaign_rows, change_lines, summary_lines
from themecast.config.settings import Settings
from themecast.ingest.text import key
from themecast.steps.base import StepResult, fingerprint, step
from themecast.steps.decide_inputs import check_settings, plan_day, with_themes
from themecast.workspace import Workspace
from themecast.workspace.tables.decisions import CAMPAIGNS, DECISIONS, MESSAGES

__all__ = ["check_settings", "decide", "published", "replay_day"]

_POLICY = {"caps", "channels", "send_windows", "quiet_hours", "holdout", "exploration", "bandits"}


@step("decide")
def decide(
    workspace: Workspace, as_of: date, *, replace: bool = False, dry_run: bool = False
) -> StepResult:
    """Write the day's `decisions`, `campaigns` and `messages`. A published day is left alone.

    Args:
        replace: Decide a published day again. Messages that already went out cannot be recalled.
        dry_run: Say what would be sent, and how that differs from what is published.
    """
    campaigns = check_settings(workspace.conf)
    version = _policy_version(workspace.conf, [campaign.model_dump() for campaign in campaigns])
    before = published(workspace, as_of)
    if before and not (replace or dry_run):
        return _as_published(workspace, as_of, before, version)

    book = Rulebook(workspace.conf, with_themes(workspace, as_of, campaigns), as_of)
    book = changed(book, spent=_spent(workspace, book))
    planned, notes = plan_day(workspace, book, version)
    rows = campaign_rows(planned.night, planned.tally, version, notes)
    result = _result(rows)
    if dry_run:
        changes = change_lines(before, rows, planned.tally.unchanged) if before else []
        lines = ["Dry run: nothing was written", *result.lines, *changes]
        return changed(result, lines=lines, changed=False)
    _publish(workspace, as_of, planned, rows)
    return result


def replay_day(workspace: Workspace, as_of: date) -> Planned:
    """The plan that these settings would have made on a past day. Nothing is written.

    Later days' messages are left out, because they depend on what that day's draws were.
    """
    campaigns = with_themes(workspace, as_of, check_settings(workspace.conf))
    book = Rulebook(workspace.conf, campaigns, as_of)
    book = changed(book, spent=_spent(workspace, book, before=as_of))
    return plan_day(workspace, book, "replay", before=as_of)[0]


def published(workspace: Workspace, as_of: date) -> list[dict[str, Any]]:
    """The day's rows of `campaigns`, if its messages are out or it has none to send."""
    rows = workspace.collect(CAMPAIGNS, as_of=as_of).sort_by("position").to_pylist()
    pending = any(row["sent"] for row in rows) and not workspace.has_rows(MESSAGES, as_of=as_of)
    return [] if pending else rows


def _publish(
    workspace: Workspace, as_of: date, planned: Planned, rows: list[dict[str, Any]]
) -> None:
    """Write in an order that leaves the day unpublished wherever it is cut off."""
    for table in (MESSAGES, CAMPAIGNS):
        if workspace.has_rows(table, as_of=as_of):
            workspace.replace_day(table, as_of, table.rows([]))
    workspace.replace_day(DECISIONS, as_of, planned.decisions)
    workspace.replace_day(CAMPAIGNS, as_of, CAMPAIGNS.rows(rows))
    workspace.replace_day(MESSAGES, as_of, planned.messages)


def _as_published(
    workspace: Workspace, as_of: date, rows: list[dict[str, Any]], version: str
) -> StepResult:
    result, run = _result(rows), workspace.runs.latest("decide", as_of)
    if run is None or run.details != result.details:  # it was cut off before it was recorded
        return result
    note = f"{as_of} is published under other settings. See --dry-run, or pass --replace."
    lines = result.lines + [note] * (version != rows[0]["policy_version"])
    return changed(result, lines=lines, changed=False)


def _result(rows: list[dict[str, Any]]) -> StepResult:
    details = json.loads(rows[0]["night"])
    details["paused"] = {row["campaign"]: row["shortfall"] for row in rows if row["shortfall"]}
    details["sent"] = {row["campaign"]: row["sent"] for row in rows}
    details["policy_version"] = rows[0]["policy_version"]
    counts = details.pop("customers")
    counts = {
        "customers": counts.pop("scored"),
        "messages": sum(details["sent"].values()),
        **counts,
    }
    return StepResult(summary_lines(rows), counts, details)


def _spent(workspace: Workspace, book: Rulebook, before: date = date.max) -> dict[str, Decimal]:
    """What each campaign with a budget has spent on its other days, earlier or later."""
    budgeted = {key(c.name): c for c in book.campaigns if c.budget is not None}
    spent: dict[str, Decimal] = defaultdict(Decimal)
    rows = (
        workspace.collect(CAMPAIGNS, ["as_of", "campaign", "spend"]).to_pylist() if budgeted else []
    )
    recorded = {run.as_of for run in workspace.runs.of("decide")}
    for row in rows:
        day, campaign = row["as_of"], budgeted.get(key(row["campaign"]))
        counts = campaign and day != book.as_of and day < before and campaign.runs_on(day)
        if campaign and counts and (day in recorded or workspace.has_rows(MESSAGES, as_of=day)):
            spent[campaign.name] += row["spend"]
    return dict(spent)


def _policy_version(conf: Settings, campaigns: list[dict[str, Any]]) -> str:
    draws = conf.allocation.seed, conf.allocation.temperature, conf.uplift.allocate
    return fingerprint([campaigns, conf.model_dump(include=_POLICY), draws])
