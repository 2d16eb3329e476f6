"""Works out what a load of transactions changes, comparing rows only where they could meet."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from themecast.errors import ThemecastError
from themecast.ingest import replacing
from themecast.ingest.deletions import NO_DELETIONS, Deletions, find_deletions
from themecast.ingest.feed_end import TIMES
from themecast.ingest.overlaps import may_differ_by_zeros, overlap
from themecast.ingest.profiling import ExportProfile, merged, total
from themecast.ingest.repeats import (
    COPY,
    ID,
    as_stored,
    as_versions,
    content,
    versions,
    without_repeats,
)
from themecast.ingest.reversals import reverse_by_content, reverse_by_id
from themecast.ingest.scan import scan_numbered
from themecast.ingest.table_state import TableRead
from themecast.ingest.text import mask
from themecast.ingest.transactions import ACCEPTED, ID_COLUMNS, Feed
from themecast.ingest.zeros import check_zeros
from themecast.steps.sources.ingest_files import Mending, first_loads
from themecast.steps.sources.ingest_log import Entry, LoadLog
from themecast.steps.sources.ingest_overlaps import (
    has_repeated_ids,
    in_weeks,
    overlapping,
    time_range,
    within,
)
from themecast.steps.sources.ingest_writes import Changes
from themecast.tables.ingest import SUPERSEDED_TRANSACTIONS, TRANSACTIONS
from themecast.workspace import Workspace

_AFTER_EVERY_LINE = 1 << 40
_IS_COMPLETED = "status IS NULL"


def find_changes(
    workspace: Workspace,
    log: LoadLog,
    feed: Feed,
    profiled: Sequence[ExportProfile],
    mending: Mending,
    only_lines: DataFrame | None = None,
) -> Changes:
    """What the files change. Nothing is written.

    Args:
        only_lines: `file` and `line` of the only rows that are wanted.
    """
    rows, files = _rows(workspace, feed, profiled, log.next), log.without(mending.taken_back)
    stored = [entry["facts"] for entry in files]
    for column in () if feed.source.zeros_matter or mending.is_undo else ID_COLUMNS:
        if may_differ_by_zeros(profiled, stored, column):
            kept = workspace.read(TRANSACTIONS).where(~replacing.is_among(mending.taken_back))
            check_zeros(rows, kept, column)
    if mending.taken_back or mending.first_loads:
        return _mended(
            workspace, feed, workspace.scratch(rows), mending, first_loads(files), only_lines
        )

    deletions, compared = NO_DELETIONS, _tables_read_again(profiled, files)
    rows = workspace.scratch(rows) if compared else rows
    for name, table in compared.items():
        held, read = (side.where(F.col("file") == name) for side in (_stored(workspace)[0], rows))
        deletions += find_deletions(table, held, read, workspace.scratch)
    changes = _new_rows(workspace, feed, profiled, files, rows, deletions)
    counts = {**changes.counts, "kept": deletions.kept, "drops_old_days": deletions.drops_old_days}
    if deletions.groups is not None:
        counts["deleted"] = counts["taken_back"] - counts["restored"]
    return replace(changes, counts=counts)


def _tables_read_again(
    profiled: Sequence[ExportProfile], files: Sequence[Entry]
) -> dict[str, TableRead]:
    """By name, the tables of which the load reads days that are stored."""
    names = {entry["file"] for entry in files}
    exports = (found.plan.export for found in profiled)
    return {e.name: e.table for e in exports if e.table and e.name in names and e.table.rereads}


def _new_rows(
    workspace: Workspace,
    feed: Feed,
    profiled: Sequence[ExportProfile],
    files: Sequence[Entry],
    rows: DataFrame,
    deletions: Deletions,
) -> Changes:
    """The changes of a usual load. With nothing to compare, it is a plain append."""
    exports = (found.plan.export for found in profiled)
    # An appended row without an id is another purchase, even if the table had an equal one.
    appended = [e.name for e in exports if e.table and e.table.extent == "appended"]
    spans = [entry["facts"]["spans"] for entry in files]
    others = [entry["facts"]["spans"] for entry in files if entry["file"] not in appended]
    lacking_ids = [found for found in profiled if total([found], "without_id")]
    near, near_ids = overlapping(lacking_ids, others, TIMES), overlapping(profiled, spans, [ID])
    pairs = combinations((found.stats.spans for found in lacking_ids), 2)
    rows_repeat = near or any(overlap(*pair, TIMES) for pair in pairs)
    with_id, reverses = total(profiled, "with_id"), bool(total(profiled, "reversals"))
    ids_repeat = with_id and has_repeated_ids(workspace, profiled, near_ids)
    if not (rows_repeat or ids_repeat or deletions.groups is not None):
        return Changes(rows.where(_IS_COMPLETED))

    rows = deletions.delayed(rows, feed.not_before)
    rows = workspace.scratch(rows) if with_id or reverses else rows
    plain, identified = rows.where(f"{ID} IS NULL"), rows.where(f"{ID} IS NOT NULL")
    # What takes a deleted row's place is stored in the commit that removes that row.
    changed: list[DataFrame] = []
    added = [] if deletions.groups is None else changed
    if rows_repeat:
        is_near = in_weeks(merged(profiled, "weeks")) & ~F.col("file").isin(appended)
        stored = _stored(workspace, deletions, timestamp=time_range(lacking_ids))
        held, earlier = (within(table, near, TIMES).where(is_near) for table in stored)
        new = _new_without_ids(feed, plain, held, earlier)
        if reverses or deletions.groups is not None:
            changed.append(_reversed_without_ids(feed, new, plain, held, earlier))
        else:
            added.append(new)
    elif lacking_ids:
        added.append(plain.where(_IS_COMPLETED))
    if ids_repeat:
        stored = _stored(workspace, deletions)
        current, earlier = (within(table, near_ids, [ID]) for table in stored)
        changed.append(_with_ids(workspace, feed, identified, current, earlier, reverses))
    elif with_id:
        added.append(identified.where(_IS_COMPLETED))
    if deletions.groups is None:
        found = workspace.scratch(_union(changed)) if changed else None
        return _counted(_union(added) if added else None, found)
    found = workspace.scratch(_union([rows.limit(0), *changed]))
    return _counted(None, found.union(deletions.endings(found, feed.not_before)))


def _rows(
    workspace: Workspace, feed: Feed, profiled: Sequence[ExportProfile], load: int
) -> DataFrame:
    if plans := [found.plan for found in profiled]:
        rows = scan_numbered(workspace.spark, plans, feed.accepted, ACCEPTED)
    else:
        rows = workspace.spark.createDataFrame(
            [], from_arrow_schema(ACCEPTED).add("_file", "string")
        )
    return as_versions(rows.withColumnRenamed("_file", "file").withColumn("load", F.lit(load)))


def _stored(
    workspace: Workspace, deletions: Deletions = NO_DELETIONS, **where: slice
) -> tuple[DataFrame, DataFrame]:
    """The current rows, and the superseded ones."""
    tables = TRANSACTIONS, SUPERSEDED_TRANSACTIONS
    current, earlier = (as_stored(workspace.read(table, where)) for table in tables)
    return deletions.remaining(current), deletions.unrelated(earlier)


def _mended(
    workspace: Workspace,
    feed: Feed,
    rows: DataFrame,
    mending: Mending,
    order: Mapping[str, int],
    only_lines: DataFrame | None,
) -> Changes:
    """The changes of a load that takes rows back, or reads files that were read before."""
    files, start = mending.taken_back, feed.not_before
    current, superseded = _stored(workspace)
    gone, kept = current.where(replacing.is_among(files)), current.where(~replacing.is_among(files))
    earlier = replacing.still_valid(superseded, files)
    back = replacing.restored(current, superseded, files) if files else current.limit(0)
    back = workspace.scratch(back)
    if mending.is_undo:  # of the other files, only the rows that were stored under this one's name
        theirs = gone.union(superseded.where(replacing.is_among(files)))
        shared = theirs.select(content().alias("content"))
        repeats = rows.where(_IS_COMPLETED).withColumn("content", content())
        repeats = repeats.join(shared, "content", "left_semi").select(rows.columns)
        rows = repeats.union(rows.where(f"NOT {_IS_COMPLETED}"))
    is_read_again = replacing.lookup({**files, **mending.first_loads}).isNotNull()
    is_old = is_read_again | (F.col("export") == COPY)
    floor = F.greatest("known_at", F.when(is_old, F.lit(start).cast("timestamp")))
    rows, back = (part.withColumn("known_at", floor) for part in (rows, back))
    plain, identified = rows.where(f"{ID} IS NULL"), rows.where(f"{ID} IS NOT NULL")
    if only_lines is not None:  # equal rows that are stored already must be numbered first
        identified = identified.join(only_lines, ["file", "line"], "left_semi").select(rows.columns)
        moved = only_lines.select("file", "line", F.lit(_AFTER_EVERY_LINE).alias("shift"))
        plain = plain.join(moved, ["file", "line"], "left")
        plain = plain.withColumn("line", F.expr("line + coalesce(shift, 0)")).select(rows.columns)

    held = kept.union(back.where(f"{ID} IS NULL"))
    new = _new_without_ids(feed, plain, held, earlier)
    new = new if only_lines is None else new.where(F.col("line") >= _AFTER_EVERY_LINE)
    new = workspace.scratch(new).union(back.where(f"{ID} IS NULL"))
    without_ids = _reversed_without_ids(feed, new, plain, kept, earlier)

    # A restored version is offered like a new row, so it must not pass for one that was seen.
    returning = back.select(ID, content().alias("content"))
    earlier = earlier.withColumn("content", content()).join(returning, [ID, "content"], "left_anti")
    earlier = earlier.select(kept.columns)
    completed, outranked = replacing.split_outranked(
        identified.where(_IS_COMPLETED), kept.union(_seen(earlier)), mending.first_loads, order
    )
    cancels, again = identified.where(f"NOT {_IS_COMPLETED}"), back.where(f"{ID} IS NOT NULL")
    offered = workspace.scratch(_union([completed, cancels, again]))
    with_ids = _with_ids(workspace, feed, offered, kept, earlier, reverses=True)
    found = workspace.scratch(_union([without_ids, with_ids, outranked]))
    return _counted(
        None, workspace.scratch(replacing.replacing(found, gone, start)) if files else found
    )


def _seen(superseded: DataFrame) -> DataFrame:
    """The superseded rows that make an equal row a repeat."""
    is_valid = ~F.col("reason").eqNullSafe(replacing.TAKEN_BACK)
    return superseded.where(is_valid | F.col("reversed_by").isNotNull())


def _lacking_ids(feed: Feed, rows: DataFrame) -> DataFrame:
    """A placeholder may have been stored as an id before it was declared."""
    return rows.where(F.col(ID).isNull() | F.col(ID).isin(*feed.source.placeholder_ids, ""))


def _new_without_ids(
    feed: Feed, incoming: DataFrame, current: DataFrame, earlier: DataFrame
) -> DataFrame:
    held = _lacking_ids(feed, current.union(earlier.where("reversed_by IS NOT NULL")))
    return without_repeats(incoming.where(_IS_COMPLETED), held, feed.source.files_overlap)


def _reversed_without_ids(
    feed: Feed, new: DataFrame, incoming: DataFrame, current: DataFrame, earlier: DataFrame
) -> DataFrame:
    """The new rows, and the stored ones that are reversed."""
    rows = new.union(_lacking_ids(feed, current))
    found = reverse_by_content(rows, incoming, _lacking_ids(feed, earlier), feed.not_before)
    return found.where("NOT is_stored OR superseded_at IS NOT NULL")


def _with_ids(
    workspace: Workspace,
    feed: Feed,
    incoming: DataFrame,
    current: DataFrame,
    earlier: DataFrame,
    reverses: bool,
) -> DataFrame:
    """The new versions, and the stored rows that they correct or reverse."""
    found = versions(incoming.where(_IS_COMPLETED), current, _seen(earlier), feed.not_before)
    if not reverses:
        return found
    found = workspace.scratch(found)
    cancelled = current.join(incoming.where(f"NOT {_IS_COMPLETED}"), ID, "left_semi")
    untouched = cancelled.join(found, ID, "left_anti").select(found.columns)
    rows = found.where("superseded_at IS NULL").union(untouched)
    last = reverse_by_id(rows, incoming, earlier, feed.not_before)
    last = last.where("NOT is_stored OR superseded_at IS NOT NULL OR clash IS NOT NULL")
    return found.where("superseded_at IS NOT NULL").union(last)


def _union(parts: Sequence[DataFrame]) -> DataFrame:
    return reduce(lambda rows, more: rows.unionByName(more), parts)


def _counted(added: DataFrame | None, found: DataFrame | None) -> Changes:
    if found is None:
        return Changes(added)
    is_unchanged = "is_unchanged" if "is_unchanged" in found.columns else "false"
    conditions = {
        "accepted": "export >= 0",
        "corrected": "reason = 'corrected'",
        "reversed": "reason = 'reversed'",
        "taken_back": f"reason = '{replacing.TAKEN_BACK}'",
        "unchanged": f"is_stored AND {is_unchanged}",
        "restored": f"export = {COPY} AND superseded_at IS NULL",
        "ended": "superseded_at IS NOT NULL",
        "current": "superseded_at IS NULL",
        "stored": "is_stored",
        "stored_without_id": f"is_stored AND {ID} IS NULL",
        "clashes": "clash IS NOT NULL",
    }
    first = F.min(F.when(F.col("clash").isNotNull(), F.struct("file", "line", ID, "clash")))
    counted = (F.count_if(F.expr(sql)).alias(name) for name, sql in conditions.items())
    counts = found.select(*counted, first.alias("first")).collect()[0].asDict()
    if clash := counts.pop("first"):
        more = f", and {counts['clashes'] - 1:,} more like it" if counts["clashes"] > 1 else ""
        raise ThemecastError(
            f"{clash.file}, line {clash.line:,}: {clash.clash} has the transaction_id "
            f"{mask(clash[ID])[:40]!r}{more}. The ids are not unique, so nothing was loaded. If it "
            "stands for no id, list it in quotes under `transactions.placeholder_ids`. Otherwise "
            "point `transactions.columns.transaction_id` at a unique id, or set it to [] for none."
        )
    return Changes(added, found, counts)
