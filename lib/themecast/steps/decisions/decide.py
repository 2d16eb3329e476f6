"""`themecast decide`: choose the day's messages, check them, and publish them once."""

from dataclasses import replace as changed
from datetime import date
from typing import Any

from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.spark.planning import Planned
from themecast.allocation.summary import campaign_rows, change_lines
from themecast.config.settings import Settings
from themecast.digests import fingerprint
from themecast.steps.base import StepResult, step
from themecast.steps.decisions.decide_checks import check_settings, with_themes
from themecast.steps.decisions.decide_inputs import plan_day
from themecast.steps.decisions.decide_record import (
    half_replaced,
    publish,
    published,
    result_of,
    spent,
)
from themecast.steps.nights import check_not_ahead
from themecast.steps.sources.ingest_log import days_past_feed
from themecast.workspace import Workspace

__all__ = ["check_settings", "decide", "replay_day"]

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
    before = published(workspace, as_of, even_half=replace or dry_run)
    if before and not (replace or dry_run):
        return _as_published(as_of, before, version)

    if not dry_run:
        check_not_ahead(workspace, as_of, days_past_feed(workspace, as_of))
    book = Rulebook(workspace.conf, with_themes(workspace, as_of, campaigns), as_of)
    book = changed(book, spent=spent(workspace, book))
    planned, notes = plan_day(workspace, book, version)
    rows = campaign_rows(planned.night, planned.tally, version, notes)
    result = result_of(rows)
    if dry_run:
        comparable = before and not half_replaced(before[0])
        changes = change_lines(before, rows, planned.tally.unchanged) if comparable else []
        lines = ["Dry run: nothing was written", *result.lines, *changes]
        return changed(result, lines=lines, changed=False)
    publish(workspace, as_of, planned, rows)
    return result


def replay_day(workspace: Workspace, as_of: date) -> Planned:
    """The plan that these settings would have made on a past day. Nothing is written.

    Later days' messages are left out, because they depend on what that day's draws were.
    """
    campaigns = with_themes(workspace, as_of, check_settings(workspace.conf))
    book = Rulebook(workspace.conf, campaigns, as_of)
    book = changed(book, spent=spent(workspace, book, before=as_of))
    return plan_day(workspace, book, "replay", before=as_of)[0]


def _as_published(as_of: date, rows: list[dict[str, Any]], version: str) -> StepResult:
    result = result_of(rows)
    note = f"{as_of} is published under other settings. See --dry-run, or pass --replace."
    lines = result.lines + [note] * (version != rows[0]["policy_version"])
    return changed(result, lines=lines, changed=False)


def _policy_version(conf: Settings, campaigns: list[dict[str, Any]]) -> str:
    draws = conf.allocation.seed, conf.allocation.temperature, conf.uplift.allocate
    return fingerprint([campaigns, conf.model_dump(include=_POLICY), draws])
