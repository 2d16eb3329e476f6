"""The `ingest` command: loads new and changed exports, and says what later steps need of them."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from themecast.config.settings import Settings
from themecast.config.transactions import TransactionSource
from themecast.errors import ThemecastError
from themecast.ingest.files import Export
from themecast.ingest.guards import check_load
from themecast.ingest.holdings import NewHoldings
from themecast.ingest.labels import Labeller
from themecast.ingest.overlaps import check_read_alike
from themecast.ingest.survey import Surveyed, merged, total
from themecast.ingest.transactions import FIELDS, Feed
from themecast.steps.base import StepResult, step
from themecast.steps.sources import customers, holdings
from themecast.steps.sources.ingest_log import LoadLog, known_from, latest_night_start
from themecast.steps.sources.ingest_summary import facts, row_counts, settings_changes, summary
from themecast.workspace import Workspace
from themecast.workspace.tables.ingest import THEMES

if TYPE_CHECKING:
    from pyspark.sql import Column

logger = logging.getLogger(__name__)


@step("ingest")
def ingest(workspace: Workspace, *, with_holdings: bool = True) -> StepResult:
    """Load the transactions, customers and holdings that are new. With none, no Spark starts.

    Args:
        with_holdings: False leaves them for later, so that a bad file holds no transactions up.
    """
    if workspace.conf.holdings and not workspace.conf.transactions:
        loaded = holdings.load(workspace, holdings.check_new(workspace))
        return loaded if loaded.changed else StepResult(["No new holdings."], changed=False)
    conf, source = workspace.conf, _source(workspace.conf)
    log, labeller = LoadLog(workspace, "transactions"), Labeller.of(conf.themes)
    _check_timezone(log, conf)
    exports = log.new_exports(source)
    workspace.incoming_bytes = sum(export.size for export in exports)
    surveyed = _survey(workspace, log, labeller, exports) if exports else []
    new_customers = customers.check_new(workspace)
    new_holdings = holdings.check_new(workspace) if with_holdings else NewHoldings()

    results = [_tidy_up(workspace, log, labeller), _load(workspace, labeller, surveyed)]
    results += [customers.load(workspace, new_customers), holdings.load(workspace, new_holdings)]
    return StepResult(
        [line for result in results for line in result.lines] + settings_changes(log, conf),
        {name: count for result in results for name, count in result.counts.items()},
        {name: detail for result in results for name, detail in result.details.items()},
        any(result.changed for result in results),
    )


def theme_names(workspace: Workspace) -> tuple[str, ...]:
    """Every theme that has an id. The index is the id; 0 is no theme, named ""."""
    return ("", *workspace.collect(THEMES).sort_by("theme_id")["theme"].to_pylist())


def latest_load(workspace: Workspace) -> int:
    """The number of the last load of transactions; 0 before the first."""
    log = LoadLog(workspace, "transactions").settled()
    _check_timezone(log, workspace.conf)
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


def _source(conf: Settings) -> TransactionSource:
    if conf.transactions is None:
        raise ThemecastError(
            "The settings name no transactions. Add `transactions: {path: ..., columns: ...}`, "
            "or let `themecast init DIR --from FILE` write them."
        )
    return conf.transactions


def _check_timezone(log: LoadLog, conf: Settings) -> None:
    """A date without a time is stored as midnight, which another zone would put on another day."""
    for zone in {entry["facts"]["timezone"] for entry in log.finished if entry["file"]}:
        if zone != conf.timezone:
            raise ThemecastError(
                f"The workspace's transactions were read in the time zone {zone}, and `timezone` "
                f"is now {conf.timezone}. Set it back, or give the settings a new `workspace`."
            )


def _survey(
    workspace: Workspace, log: LoadLog, labeller: Labeller, exports: Sequence[Export]
) -> list[Surveyed]:
    """Check every row of the new exports, and stop unless they may be loaded."""
    source = _source(workspace.conf)
    surveyed = log.survey(exports, source, FIELDS, Feed(source, labeller).inspect)
    currencies = {code for entry in log.finished for code in entry["facts"].get("currencies", ())}
    check_load(surveyed, source, currencies if log.finished else None)
    check_read_alike(surveyed, [(e["file"], e["facts"]) for e in log.finished if e["file"]])
    return surveyed


def _tidy_up(workspace: Workspace, log: LoadLog, labeller: Labeller) -> StepResult:
    """Undo a load that was cut off, and relabel the stored rows if the themes have changed."""
    stamps = [entry["facts"]["labelling"] for entry in log.finished[-1:] + log.unfinished]
    is_mislabelled = log.finished and any(stamp != labeller.stamp for stamp in stamps)
    if not (log.unfinished or is_mislabelled):
        return StepResult([], changed=False)
    from themecast.steps.sources import ingest_writes as writes

    lines = []
    if log.unfinished:
        writes.undo(workspace, log.next)
        lines.append("Undid a load that had been cut off.")
    if is_mislabelled:
        logger.info("Giving the stored transactions their new themes")
        log.begin([], [{"labelling": None}])
        counts = writes.stored_theme_counts(workspace, labeller)
        labeller = labeller.with_ids(theme_names(workspace), counts)
        _store_themes(workspace, labeller)
        writes.relabel(workspace, labeller)
        log.begin([], [{"labelling": labeller.stamp}])
        lines.append("The themes have changed, so the stored transactions were relabelled.")
    log.finish()
    return StepResult(lines)


def _load(workspace: Workspace, labeller: Labeller, surveyed: Sequence[Surveyed]) -> StepResult:
    if not surveyed:
        return StepResult(["No new transactions."], row_counts([], 0, 0), changed=False)
    from themecast.steps.sources.ingest_writes import count_late, find_changes

    log = LoadLog(workspace, "transactions")
    labeller = labeller.with_ids(theme_names(workspace), merged(surveyed, "themes"))
    feed = Feed(_source(workspace.conf), labeller, latest_night_start(workspace))
    logger.info("Loading %s rows", f"{total(surveyed, 'good'):,}")
    changes = find_changes(workspace, log, feed, surveyed)
    log.begin(surveyed, [facts(found, labeller) for found in surveyed])
    _store_themes(workspace, labeller)
    accepted = changes.write(workspace, log)
    log.write_rejections(surveyed, feed.check)
    log.finish()
    result, start = summary(surveyed, accepted, changes.corrected), feed.not_before
    if accepted and start and (late := count_late(workspace, log.next, surveyed, changes, start)):
        result.lines.append(known_from(workspace, late, start))
    return result


def _store_themes(workspace: Workspace, labeller: Labeller) -> None:
    rows = [{"theme_id": number, "theme": name} for number, name in enumerate(labeller.known)]
    if new := rows[len(theme_names(workspace)) :]:
        workspace.append(THEMES, THEMES.rows(new))
