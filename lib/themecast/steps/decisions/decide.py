"""`themecast decide`: choose the day's messages, check them, and publish them once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace as changed
from datetime import date
from typing import TYPE_CHECKING, Any

from themecast.allocation.rules.rulebook import Rulebook
from themecast.allocation.spark.planning import Planned
from themecast.allocation.summary import campaign_rows, change_lines
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.digests import fingerprint
from themecast.errors import ThemecastError
from themecast.steps.base import StepResult, step
from themecast.steps.contacts.outputs import record_lists
from themecast.steps.decisions import decide_replace
from themecast.steps.decisions.decide_checks import (
    check_before_night,
    check_scores,
    check_settings,
    with_themes,
)
from themecast.steps.decisions.decide_inputs import plan_day
from themecast.steps.decisions.decide_record import publish, result_of
from themecast.steps.decisions.decide_replace import Replacement
from themecast.steps.decisions.decide_spend import spent
from themecast.steps.history.outputs import half_replaced, published, with_former_names
from themecast.steps.nights import missed_alert
from themecast.steps.sources.outputs import without_forgotten
from themecast.tables.delivery import DELIVERIES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

__all__ = ["check_settings", "decide", "replay_day", "rulebook"]

_POLICY = {"caps", "channels", "send_windows", "quiet_hours", "holdout", "exploration", "bandits"}


@step("decide")
def decide(
    workspace: Workspace,
    as_of: date,
    *,
    replace: bool = False,
    unsent: bool = False,
    dry_run: bool = False,
    allow_stale: bool = False,
    allow_shorter_lists: bool = False,
    is_checked: bool = False,
) -> StepResult:
    """Write the day's `decisions`, `campaigns` and `messages`. A published day is left alone.

    Args:
        replace: Decide a published day again. Its messages still count if they may have gone out.
        unsent: None of them has, but for those that `deliver` handed over.
        dry_run: Say what would be sent, and how that differs from what is published.
        is_checked: `nightly` has just checked the settings and the feed, and scored the day.
    """
    check_flags(replace=replace or dry_run, unsent=unsent)
    before = published(workspace, as_of, even_half=replace or dry_run)
    is_frozen = bool(before) and not (replace or dry_run)
    if is_checked:
        campaigns = check_settings(workspace.conf)
    else:
        campaigns = check_before_night(
            workspace, as_of, will_plan=not is_frozen, allow_shorter_lists=allow_shorter_lists
        )
    version = _policy_version(workspace.conf, [campaign.model_dump() for campaign in campaigns])
    if is_frozen:
        return _as_published(as_of, before, version)
    if not is_checked:
        is_accepted = allow_stale or dry_run or bool(before)  # a published day has passed
        check_scores(workspace, as_of, campaigns, allow_stale=is_accepted)

    book, renames = rulebook(workspace, as_of, campaigns)

    def plan(book: Rulebook, old: DataFrame | None = None) -> tuple[Planned, list[str], Any]:
        return plan_day(
            workspace, book, version, replaced=old, allow_shorter_lists=allow_shorter_lists
        )

    free, notes, lists = plan(book)
    new, notes = Replacement(free), [*missed_alert(workspace, as_of), *renames, *notes]
    old = decide_replace.may_have_left(workspace, as_of, unsent=unsent) if before else None
    if old is not None:
        new = decide_replace.beside(workspace, book, old, free, lambda *given: plan(*given)[0])
        is_sure = unsent or workspace.has_rows(DELIVERIES, as_of=as_of)
        notes += _replacement_lines(new, is_applied=replace, is_sure=is_sure)
        new = new if replace else Replacement(free)
    rows = campaign_rows(new.planned.night, new.planned.totals, version, notes)
    rows = without_forgotten(workspace, [_less_removed(row, new) for row in rows])
    result = result_of(rows)
    if dry_run:
        lines = ["Dry run: nothing was written", *result.lines]
        if before and not half_replaced(before[0]):
            lines += change_lines(
                before, rows, decide_replace.unchanged(workspace, book, new.planned)
            )
        return changed(result, lines=lines, changed=False)
    is_same = bool(before) and decide_replace.is_as_published(workspace, as_of, new.planned)
    record_lists(workspace, as_of, lists)
    publish(workspace, as_of, new.planned, rows, new.removed, same_messages=is_same)
    return result


def check_flags(*, replace: bool, unsent: bool) -> None:
    if unsent and not replace:
        raise ThemecastError("--unsent goes with --replace, whose old messages it speaks of.")


def rulebook(
    workspace: Workspace,
    as_of: date,
    campaigns: Sequence[Campaign],
    before: date = date.max,
    scored: date | None = None,
) -> tuple[Rulebook, list[str]]:
    """The day's rules, with what the other days `before` that one have spent; and any notes.

    Args:
        scored: The day whose model spells the themes, where `as_of` has none yet.
    """
    named = with_former_names(workspace, as_of, with_themes(workspace, scored or as_of, campaigns))
    book = Rulebook(workspace.conf, named.campaigns, as_of)
    return changed(book, spent=spent(workspace, book, before)), named.notes


def replay_day(workspace: Workspace, as_of: date) -> Planned:
    """The plan that these settings would have made on a past day. Nothing is written.

    Later days' messages are left out, because they depend on what that day's draws were.
    """
    book, _ = rulebook(workspace, as_of, check_settings(workspace.conf), before=as_of)
    return plan_day(workspace, book, "replay", before=as_of, allow_shorter_lists=True)[0]


def _replacement_lines(new: Replacement, *, is_applied: bool, is_sure: bool) -> list[str]:
    if not (new.removed_count or new.blocked):
        return []
    gone = "were handed over" if is_sure else "may have gone out"
    fix = "" if is_sure else " If no sender has read them, add --unsent."
    if not is_applied:
        return [
            f"With --replace, {new.blocked:,} of these messages would be blocked by the day's "
            f"earlier ones, which {gone}.{fix}"
        ]
    line = f"{new.blocked:,} messages are blocked by the day's earlier ones, which {gone}."
    if new.removed_count:
        line += (
            f" {new.removed_count:,} of those are no longer planned, and still count toward caps, "
            "cool-downs and budgets."
        )
    return [line + fix]


def _less_removed(row: dict[str, Any], new: Replacement) -> dict[str, Any]:
    if used := (new.removed_spend or {}).get(row["campaign"]):
        return row | {"budget_left": max(row["budget_left"] - used, 0)}
    return row


def _as_published(as_of: date, rows: list[dict[str, Any]], version: str) -> StepResult:
    result = result_of(rows)
    note = f"{as_of} is published under other settings. See --dry-run, or pass --replace."
    lines = result.lines + [note] * (version != rows[0]["policy_version"])
    return changed(result, lines=lines, changed=False)


def _policy_version(conf: Settings, campaigns: list[dict[str, Any]]) -> str:
    draws = conf.allocation.seed, conf.allocation.temperature, conf.uplift.allocate
    return fingerprint([campaigns, conf.model_dump(include=_POLICY), draws])
