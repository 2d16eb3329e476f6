"""How a load of transactions reaches the tables, and how one that was cut off is undone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import uuid4

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from themecast.ingest import replacing
from themecast.ingest.profiling import ExportProfile, total
from themecast.ingest.repeats import ID
from themecast.steps.sources.ingest_log import LoadLog, among
from themecast.tables.ingest import (
    FEED_DAYS,
    REJECTED_ROWS,
    SUPERSEDED_TRANSACTIONS,
    TRANSACTIONS,
)
from themecast.workspace import Workspace

_COLUMNS = [column.name for column in TRANSACTIONS.columns]


@dataclass(frozen=True)
class Changes:
    """What a load brings. Nothing is written until `write`."""

    added: DataFrame | None
    """New rows that change no stored one."""
    versions: DataFrame | None = None
    """The other new rows and the stored ones that end, in the form of `repeats.versions`."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Of `versions`, and of what has left a table."""

    def write(self, workspace: Workspace, log: LoadLog) -> int:
        """Returns the number of rows accepted, corrections included."""
        if self.versions is not None:
            load = F.when(F.col("is_stored"), F.col("load")).otherwise(log.next)
            rows = self.versions.withColumns({"load": load, "superseded_load": F.lit(log.next)})
            if self.counts["ended"]:
                log.append(SUPERSEDED_TRANSACTIONS, rows.where("superseded_at IS NOT NULL"))
            if self.counts["stored"]:
                same = _COLUMNS if self.counts["stored_without_id"] else [ID]
                _upsert(workspace, rows.where("is_stored OR superseded_at IS NULL"), same)
            elif self.counts["current"]:
                log.append(TRANSACTIONS, rows.where("superseded_at IS NULL"))
        added = 0 if self.added is None else log.append(TRANSACTIONS, self.added)
        return added + self.counts.get("accepted", 0)


def count_late(
    workspace: Workspace,
    load: int,
    profiled: Sequence[ExportProfile],
    changes: Changes,
    start: datetime,
) -> int:
    """How many rows of a written load count as known from `start`, later than they say."""
    may_be_late = changes.counts.get("corrected") or any(
        total([found], "without_known_at")
        and found.stats.spans["timestamp"][0] < start.timestamp() * 1e6
        for found in profiled
    )
    if not may_be_late:  # a usual night, which is spared the query
        return 0
    rows = workspace.read(TRANSACTIONS, load=load)
    said = F.greatest("timestamp", "stated_known_at")
    return rows.where((F.col("known_at") == start) & (said < start)).count()


def roll_back(workspace: Workspace, load: int) -> None:
    """Take a cut-off load out of the tables. This may itself be cut off and run again."""
    if workspace.exists(TRANSACTIONS):
        workspace.spark.sql(f"DELETE FROM {workspace.sql_name(TRANSACTIONS)} WHERE load = {load}")
    if workspace.exists(SUPERSEDED_TRANSACTIONS):
        of_load = f"superseded_load = {load}"
        ended = workspace.read(SUPERSEDED_TRANSACTIONS).where(f"{of_load} AND load < {load}")
        present = workspace.read(TRANSACTIONS).join(ended, "customer_id", "left_semi")
        workspace.append(TRANSACTIONS, ended.select(_COLUMNS).exceptAll(present.select(_COLUMNS)))
        table = workspace.sql_name(SUPERSEDED_TRANSACTIONS)
        workspace.spark.sql(f"DELETE FROM {table} WHERE {of_load}")


def purge_taken_back(workspace: Workspace, log: LoadLog) -> None:
    """Remove what the latest load took back, as far as no finished night needs it.

    That cannot be rolled back, so it follows the load's end. It may be cut off and run again.
    """
    entry = next(entry for entry in log.finished if entry["facts"].get("is_cleared") is False)
    files, start = entry["facts"]["taken_back"], entry["facts"]["night_start"]
    if workspace.exists(SUPERSEDED_TRANSACTIONS):
        rows = workspace.read(SUPERSEDED_TRANSACTIONS)
        rows = replacing.cleared(
            rows, files, entry["load"], start and datetime.fromisoformat(start)
        )
        workspace.overwrite(SUPERSEDED_TRANSACTIONS, workspace.if_few(rows))
    if any(earlier["rejected"] for earlier in log.finished if earlier["file"] in files):
        condition = f"{among('file', sorted(files))} AND load < {entry['load']}"
        workspace.replace_where(REJECTED_ROWS, condition, REJECTED_ROWS.rows([]))
    if workspace.exists(FEED_DAYS):  # the next night counts them again
        workspace.overwrite(FEED_DAYS, FEED_DAYS.rows([]))
    log.amend([entry], is_cleared=True)


def _upsert(workspace: Workspace, rows: DataFrame, same: Sequence[str]) -> None:
    """In one commit, remove the rows that are marked `is_stored` and add the others."""
    view = f"changes_{uuid4().hex}"
    rows.select(*_COLUMNS, "is_stored").createTempView(view)
    # The first is never null, and Delta skips files only by a plain equality.
    matches = [f"t.`{name}` {'<=>' if at else '='} s.`{name}`" for at, name in enumerate(same)]
    try:
        workspace.spark.sql(
            f"MERGE INTO {workspace.sql_name(TRANSACTIONS)} AS t USING {view} AS s "
            f"ON {' AND '.join(matches)} AND s.is_stored WHEN MATCHED THEN DELETE "
            "WHEN NOT MATCHED AND NOT s.is_stored THEN INSERT *"
        )
    finally:
        workspace.spark.catalog.dropTempView(view)
    workspace.wrote(TRANSACTIONS)
