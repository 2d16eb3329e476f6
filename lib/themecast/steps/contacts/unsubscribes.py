"""Keeps the outcomes that stop a customer's messages, and `themecast lift`, which ends a stop.

The files of outcomes are read for these on their own, under their own entries in `loads`, so that
`decide` and `deliver` see a new unsubscribe whether or not `learn` has run.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from themecast.ingest.damage import NoFileError
from themecast.ingest.files import Export
from themecast.ingest.loose_ids import loose_column
from themecast.ingest.profiling import ExportProfile, merged
from themecast.outcomes.kinds import LIFT, STOPS, UNKNOWN, Kinds, listed
from themecast.outcomes.reports import STOP_FIELDS, STOP_SCHEMA, Stops
from themecast.runtime.remote import frame_of
from themecast.steps.base import StepResult, step
from themecast.steps.contacts.outcome_files import profile_reports, stamp_of, with_customer_ids
from themecast.steps.sources.outputs import Loader, given_ids
from themecast.tables.decisions import MESSAGES
from themecast.tables.delivery import REPLACED_MESSAGES
from themecast.tables.lists import UNSUBSCRIBES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_MOST_WORDS = 1_000
_MOST_BROADCAST = 1_000_000


class Unsubscribes(NamedTuple):
    stops: DataFrame
    """`customer_id`, with `stopped_at` or `lifted_at` in microseconds."""
    rows: int
    unmatched: int
    """The recent ones that name no customer, and no message of ours."""
    held: DataFrame
    """`customer_id` and `stopped`, for each outcome of a kind that is still unknown."""
    unknown: Counter[str]


def load_unsubscribes(workspace: Workspace) -> list[str]:
    """Add those of new and changed files to `unsubscribes`. Needs the lock."""
    loads = Loader(workspace, "unsubscribes")
    if not (profiled := _profile_new(workspace, loads)):
        return []
    if (new := _unseen(workspace, profiled)) is not None:
        loads.append(UNSUBSCRIBES, new)  # first, since reading a file again adds nothing twice
    loads.begin(profiled, [{} for _ in profiled], finished=True)
    found, lines = merged(profiled, "stops"), []
    if any(found[kind] for kind in (*STOPS, LIFT)):
        counts = (f"{found[k]:,} {k}{'s' * (found[k] > 1)}" for k in (*STOPS, LIFT) if found[k])
        lines.append(f"Read {', '.join(counts)}.")
    if unknown := merged(profiled, UNKNOWN):
        lines.append(unknown_kinds(unknown))
    return lines


def unknown_kinds(words: Counter[str]) -> str:
    example = json.dumps(min(words, key=lambda word: (-words[word], word)), ensure_ascii=False)
    return (
        f"Outcomes of unknown kinds: {listed(words)}. Their customers get no message until each "
        f"kind is mapped under `outcomes`, as in `kinds: {{{example}: ignore}}`."
    )


def unsubscribes_now(workspace: Workspace, recent: date = date.min) -> Unsubscribes | None:
    """Those that are stored, and those in new files, which a run with the lock stores first.

    Args:
        recent: The first day whose unmatched ones are counted.
    """
    new, is_reported = None, workspace.conf.outcomes.is_reported
    if is_reported and workspace.is_locked:
        load_unsubscribes(workspace)
    elif is_reported:
        new = _unseen(workspace, _profile_new(workspace, Loader(workspace, "unsubscribes")))
    if new is None and not workspace.has_rows(UNSUBSCRIBES):
        return None
    from pyspark.sql import functions as F

    from themecast.outcomes.credit import last_moment

    rows, kinds = workspace.read(UNSUBSCRIBES), Kinds.of(workspace.conf.outcomes)
    rows = rows if new is None else rows.unionByName(workspace.scratch(new))
    word, kind = F.when(F.col("kind") == UNKNOWN, F.col("word")), F.col("kind")
    is_lost = F.col("customer_id").isNull() & (F.to_date("timestamp") >= str(recent))
    groups = rows.groupBy(kind, word.alias("word"), is_lost.alias("lost"))
    counted = groups.count().orderBy(kind == UNKNOWN, F.desc("count")).limit(_MOST_WORDS).collect()

    # A kind that was unknown when it was read may have been mapped since.
    meanings = {row.word: kinds.meaning(row.word) for row in counted if row.kind == UNKNOWN}
    stopping = [word for word, meaning in meanings.items() if meaning in STOPS]
    mapped = [word for word, meaning in meanings.items() if meaning != UNKNOWN]
    is_stop = kind.isin(*STOPS) | word.isin(stopping)
    stops = rows.where(is_stop | (kind == LIFT)).select(
        "customer_id",
        F.when(is_stop, last_moment(F.col("timestamp"))).alias("stopped_at"),
        F.when(kind == LIFT, F.unix_micros("timestamp")).alias("lifted_at"),
    )
    held = rows.where((kind == UNKNOWN) & ~word.isin(mapped))
    unknown, found = Counter[str](), Counter[bool]()
    for row in counted:
        if row.kind == UNKNOWN and row.word not in mapped:
            unknown[row.word] += row["count"]
        elif row.kind != UNKNOWN or row.word in stopping:
            found[row.lost] += row["count"]
    held = held.select("customer_id", F.lit(True).alias("stopped"))
    return Unsubscribes(stops, found.total(), found[True], held, unknown)


@step("lift")
def lift(workspace: Workspace, customers: Sequence[str]) -> StepResult:
    """End the stop that these customers' unsubscribes and complaints have put on their messages.

    Consent and suppression still bind them, and a later unsubscribe stops them again.
    """
    ids, lifted = given_ids(customers, "lifted"), 0
    if now := unsubscribes_now(workspace):
        from pyspark.sql import functions as F

        asked = frame_of(workspace.spark, pa.table({"asked": ids}))
        rows = now.stops.join(
            F.broadcast(asked), loose_column("customer_id") == loose_column("asked")
        )
        own_lift = F.when(F.col("customer_id") == F.col("asked"), F.col("lifted_at"))
        last = rows.groupBy("asked").agg(
            F.max("stopped_at").alias("at"), F.max(own_lift).alias("lift")
        )
        lifts = last.where(F.col("at") >= F.nvl("lift", F.lit(0))).select(
            F.col("asked").alias("customer_id"),
            F.lit(LIFT).alias("kind"),
            F.lit(None).cast("string").alias("word"),
            F.timestamp_micros(F.col("at") + 1).alias("timestamp"),
        )
        if lifted := len(few := lifts.toArrow()):
            workspace.append(UNSUBSCRIBES, few)
    lines = [f"Lifted the stop on {lifted:,} of {len(ids):,} customer{'s' * (len(ids) > 1)}."]
    if lifted < len(ids):
        lines.append("The others have no unsubscribe or complaint in force.")
    return StepResult(lines, {"customers": lifted}, changed=bool(lifted))


def _profile_new(workspace: Workspace, loads: Loader) -> list[ExportProfile]:
    """A place with no file does not hide the others' unsubscribes; `learn` is what refuses it."""
    source, exports = workspace.conf.outcomes, dict[str, Export]()
    places = [source.model_copy(update={"path": (place,)}) for place in source.path]
    for place in [source] if source.table else places:
        with suppress(NoFileError):
            settings = [stamp_of(source), source.columns]
            found = loads.new_exports(place, STOP_FIELDS, settings=settings)
            exports |= {export.name: export for export in found}
    stops = Stops(Kinds.of(source))
    return profile_reports(workspace, loads, list(exports.values()), STOP_FIELDS, stops.inspect)


def _unseen(workspace: Workspace, profiled: Sequence[ExportProfile]) -> DataFrame | None:
    """Their rows of `unsubscribes` that are not stored yet; None if they have none."""
    if not (plans := [found.plan for found in profiled if found.stats.counts["stops"]]):
        return None
    from pyspark.sql.pandas.types import from_arrow_schema

    from themecast.ingest.scan import scan

    stops = Stops(Kinds.of(workspace.conf.outcomes))
    rows = scan(workspace.spark, plans, stops.read, from_arrow_schema(STOP_SCHEMA))
    rows = with_customer_ids(workspace, rows, loosely=True)
    if any("message_id" in plan.layout.positions for plan in plans):
        rows = _with_receivers(
            workspace, workspace.scratch(rows), merged(profiled, "stops").total()
        )
    stored = workspace.read(UNSUBSCRIBES)
    return rows.select(stored.columns).subtract(stored)


def _with_receivers(workspace: Workspace, rows: DataFrame, size: int) -> DataFrame:
    """A row that names a message of ours, however old, gets that message's customer."""
    from pyspark.sql import functions as F

    def few(frame: DataFrame) -> DataFrame:
        return F.broadcast(frame) if size <= _MOST_BROADCAST else frame

    published, replaced = (
        workspace.read(table).select("message_id", F.col("customer_id").alias("to"))
        for table in (MESSAGES, REPLACED_MESSAGES)
    )
    sent = published.union(replaced)
    named = sent.join(few(rows.select("message_id")), "message_id", "left_semi")
    rows = workspace.scratch(rows.join(named, "message_id", "left"))
    # A no that names another customer too holds for both. Any other id is the sender's own key,
    # which `forget` could not find, so it is not kept.
    others = rows.where((F.col("customer_id") != F.col("to")) & (F.col("kind") != LIFT))
    ids = few(others.select(F.col("customer_id").alias("to")))
    ours = sent.join(ids, "to", "left_semi").select(F.col("to").alias("customer_id"))
    others = others.join(ours, "customer_id", "left_semi")
    return rows.withColumn("customer_id", F.coalesce("to", "customer_id")).unionByName(others)
