"""The `ingest` command: loads new and changed exports, and says what later steps need of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.ingest import unread
from themecast.ingest.files import Export
from themecast.ingest.holdings import NewHoldings
from themecast.ingest.labels import Labeller
from themecast.ingest.transactions import FIELDS, Feed
from themecast.ingest.unused import unused_columns
from themecast.ingest.watched import unwatched
from themecast.steps.base import StepResult, step
from themecast.steps.sources import customers, holdings, relabel
from themecast.steps.sources import ingest_load as loading
from themecast.steps.sources.ingest_files import Mending, half_written, listed_exports, undone
from themecast.steps.sources.ingest_load import Load
from themecast.steps.sources.ingest_log import LoadLog
from themecast.steps.sources.ingest_mending import load_rejected, to_reload, to_undo
from themecast.steps.sources.ingest_summary import combined, row_counts, settings_changes, some
from themecast.steps.sources.loader import Loader
from themecast.steps.sources.relabel import theme_names
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import Column

__all__ = ["allowed", "ingest", "labelling", "latest_load", "theme_names"]

Files = str | Path | Sequence[str | Path]


@step("ingest")
def ingest(
    workspace: Workspace,
    *,
    with_holdings: bool = True,
    undo: Files = (),
    reload: bool | Files = False,
) -> StepResult:
    """Load the transactions, customers and holdings that are new. With none, no Spark starts.

    Args:
        with_holdings: False leaves them for later, so that a bad file holds no transactions up.
        undo: Files of transactions to take back. Nothing else is loaded.
        reload: Read the transactions again under today's settings: these files, or if True, all.
    """
    if undo and reload:
        raise ThemecastError("Give either --undo or --reload, and then run the other.")
    if workspace.conf.holdings and not (workspace.conf.transactions or undo or reload):
        loaded = holdings.load(workspace, holdings.check_new(workspace))
        return loaded if loaded.changed else StepResult(["No new holdings."], changed=False)
    conf, log = workspace.conf, Loader(workspace, "transactions")
    feed = Feed(loading.source_of(conf), Labeller.of(conf.themes, conf.not_sensitive))
    exports = listed_exports(log, feed.source)
    if undo:
        recovered, log = _recover(workspace, log, feed), Loader(workspace, "transactions")
        load = to_undo(workspace, log, feed, exports, _listed(undo))
        return combined([recovered, loading.write(workspace, load)])

    results = []
    if reload:
        results, log = [_recover(workspace, log, feed)], Loader(workspace, "transactions")
        load = to_reload(workspace, log, feed, exports, _listed(reload))
    else:
        load = _new_files(workspace, log, feed, exports)
    new_customers = customers.check_new(workspace)
    new_holdings = holdings.check_new(workspace) if with_holdings else NewHoldings()

    results.append(_recover(workspace, log, feed))
    results += [loading.write(workspace, load)] if load.profiled else []
    results.append(load_rejected(workspace, feed, exports))
    if not any("read" in result.counts for result in results):
        results.append(StepResult(["No new transactions."], changed=False))
    results.append(_passed_over(workspace, load, exports))
    results += [customers.load(workspace, new_customers), holdings.load(workspace, new_holdings)]
    return combined(results)


@step("ingest")
def ingest_holdings(workspace: Workspace) -> StepResult:
    """Load the holdings that are new, and nothing else."""
    return holdings.load(workspace, holdings.check_new(workspace))


def latest_load(workspace: Workspace) -> int:
    """The number of the last load of transactions; 0 before the first."""
    log = LoadLog(workspace, "transactions").settled()
    loading.check_timezone(log.files, workspace.conf)
    return log.latest


def labelling(workspace: Workspace) -> str:
    """A text that changes whenever the stored rows get other themes."""
    finished = LoadLog(workspace, "transactions").settled().finished
    return finished[-1]["facts"]["labelling"] if finished else ""


def allowed(conf: Settings) -> Column:
    """True for the transactions that `sensitive_themes` lets through."""
    from pyspark.sql import functions as F

    sensitive = F.col("sensitive")
    return sensitive.isNull() | sensitive.isin(*conf.sensitive_themes, "")


def _listed(files: bool | Files) -> list[str | Path]:
    return [] if isinstance(files, bool) else [files] if isinstance(files, str | Path) else [*files]


def _new_files(workspace: Workspace, log: Loader, feed: Feed, exports: Sequence[Export]) -> Load:
    """Check every row of the new and changed exports, and stop unless they may be loaded."""
    loading.check_timezone(log.files, workspace.conf)
    new = log.new_exports(feed.source, FIELDS, loading.watched, listed=exports)
    load = loading.profile(workspace, log, feed, new)
    if new:
        load = replace(load, mending=Mending(half_written(log, new)))
        loading.check(workspace.conf, log, load)
    return load


def _recover(workspace: Workspace, log: LoadLog, feed: Feed) -> StepResult:
    """Roll back a load that was cut off, and relabel the stored rows if the themes have changed."""
    is_uncleared = any(entry["facts"].get("is_cleared") is False for entry in log.finished)
    is_outdated = relabel.is_outdated(log, feed.labeller)
    if not (log.unfinished or is_outdated or is_uncleared):
        return StepResult([], changed=False)
    from themecast.steps.sources import ingest_writes as writes

    lines = []
    if is_uncleared:
        writes.purge_taken_back(workspace, log)
    if log.unfinished:
        writes.roll_back(workspace, log.next)
        lines.append("Undid a load that had been cut off.")
    if is_outdated:
        lines += relabel.relabel(workspace, log, feed.labeller)
    log.finish()
    return StepResult(lines)


def _passed_over(workspace: Workspace, load: Load, exports: Sequence[Export]) -> StepResult:
    """Names the files, columns and settings that had no effect."""
    log = LoadLog(workspace, "transactions")
    lines = unread.notes(load.feed.source, load.profiled)
    lines += unused_columns([unwatched(found.plan) for found in load.profiled])
    if left_out := undone(log, exports):
        names = some([export.name for export in left_out])
        lines.append(f"Left out since --undo: {names}. To load one, name it after --reload.")
    if not exports:
        lines.append("No export is at `transactions.path` now; the loaded ones stay stored.")
    lines += settings_changes(log, workspace.conf)
    return StepResult(lines, row_counts([], 0, {}), changed=False)
