"""The rows of a sender's report, checked and put in our words. No Spark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.outcomes import Outcomes
from themecast.errors import ThemecastError
from themecast.ingest.answers import each
from themecast.ingest.damage import EmptyFileError
from themecast.ingest.fields import Field
from themecast.ingest.files import Export
from themecast.ingest.plan import Block, ReadPlan, plan_for
from themecast.ingest.records import Records
from themecast.ingest.rows import TYPES, Rows
from themecast.ingest.text import flags, key, mask
from themecast.outcomes.kinds import BLANK, CREDITED, IGNORE, LIFT, STOPS, UNKNOWN, Kinds

_KIND = ("event", "event type", "event name", "outcome", "type")
_TIME = ("event time", "event date", "time", "date")
STOP_FIELDS = (
    Field("customer_id", "id", spellings=("customer", "cardholder")),
    Field("message_id"),
    Field("kind", spellings=_KIND),
    Field("timestamp", "time", required=True, spellings=_TIME, unless="kind"),
)
FIELDS = (
    *STOP_FIELDS,
    Field("campaign", spellings=("campaign name",)),
    Field("known_at", "time"),
    Field("value", "money"),
)
SCHEMA = pa.schema([(field.name, TYPES[field.kind]) for field in FIELDS])
STOP_SCHEMA = pa.schema([*list(SCHEMA)[: len(STOP_FIELDS)], ("word", pa.string())])

_LARGEST_VALUE = 1e12
_LONGEST_WORD = 80


def is_empty(export: Export, source: Outcomes) -> bool:
    """Whether a file has nothing in it, not even a header. Refuses one that lacks a column."""
    if not export.paths:
        return False
    try:
        check_columns(plan_for(export, source, FIELDS), Kinds.of(source))
    except EmptyFileError:
        return True
    return False


def check_columns(plan: ReadPlan, kinds: Kinds) -> None:
    found, name = plan.layout.positions, plan.export.name
    columns = ", ".join(repr(mask(column)[:60]) for column in plan.layout.header[:40] if column)
    if "customer_id" not in found and "message_id" not in found:
        raise ThemecastError(
            f"{name} has no column 'customer_id' or 'message_id'. Its columns are {columns}. Name "
            "one under `outcomes.columns`, as in `columns: {customer_id: Subscriber Key}`."
        )
    if "kind" not in found and not kinds.of_file(name):
        raise ThemecastError(
            f"{name} has no column 'kind'. Its columns are {columns}. Name it under "
            "`outcomes.columns`, as in `columns: {kind: Status}`; or, if the file holds one kind, "
            'say which, as in `kind_by_file: {"*Unsub*": unsubscribe}`.'
        )


@dataclass(frozen=True)
class Reports:
    """Reads the outcomes that belong to a message, given the names of our campaigns."""

    kinds: Kinds
    campaigns: Sequence[str]

    def inspect(self, rows: Rows) -> None:
        """Respell kinds and campaigns, reject what cannot be read, and count the rest."""
        values, ours = rows.values, {key(name): name for name in self.campaigns}
        words = _keep(rows, self.kinds, CREDITED)
        rows.stats.count_values("ignored", words.filter(flags(pc.equal(values["kind"], IGNORE))))
        rows.reject(flags(values["timestamp"].is_null()), "timestamp has no value")
        too_large = flags(pc.greater(pc.abs(values["value"]), _LARGEST_VALUE))
        rows.reject(too_large, "value is too large", "value")

        names = each(
            values["campaign"], lambda name: ours.get(key(name)) or mask(name), pa.string()
        )
        is_strange = ~flags(pc.is_in(names, pa.array(self.campaigns, pa.string())))
        is_unnamed = flags(values["message_id"].is_null())
        is_bounce = flags(pc.equal(values["kind"], "bounce"))
        reason = "the row has neither a campaign nor a message_id"
        rows.reject(flags(names.is_null()) & is_unnamed & ~is_bounce, reason)
        values["campaign"] = pc.if_else(is_bounce, names.fill_null(""), names)

        good = rows.good
        rows.stats.count_values("strange", names.filter(is_strange & is_unnamed & good))
        rows.stats.count_values("credited", values["kind"].filter(good))
        if good.any():
            span = pc.min_max(values["timestamp"].filter(good).cast(pa.int64())).as_py()
            rows.stats.spans["timestamp"] = span["min"], span["max"]

    def read(
        self, plan: ReadPlan, block: Block, chunks: Iterator[Records]
    ) -> Iterator[pa.RecordBatch]:
        """The good rows, in `SCHEMA`."""
        for records in chunks:
            rows = Rows(records, plan)
            self.inspect(rows)
            yield pa.record_batch(rows.values).select(SCHEMA.names).filter(rows.good)


@dataclass(frozen=True)
class Stops:
    """Reads the outcomes that stop a customer's messages, that may do so, or that lift a stop."""

    kinds: Kinds

    def inspect(self, rows: Rows) -> None:
        words = rows.values["word"] = _keep(rows, self.kinds, (*STOPS, LIFT, UNKNOWN))
        kinds, times = rows.values["kind"], rows.values["timestamp"]
        rows.reject(flags(times.is_null()) & flags(pc.equal(kinds, LIFT)), "timestamp has no value")
        rows.values["timestamp"] = times.fill_null(rows.plan.now)  # a no needs no date
        rows.stats.count_values("stops", kinds.filter(rows.good))
        rows.stats.count_values(UNKNOWN, words.filter(rows.good & flags(pc.equal(kinds, UNKNOWN))))

    def read(
        self, plan: ReadPlan, block: Block, chunks: Iterator[Records]
    ) -> Iterator[pa.RecordBatch]:
        """The good rows, in `STOP_SCHEMA`."""
        for records in chunks:
            rows = Rows(records, plan)
            self.inspect(rows)
            yield pa.record_batch(rows.values).select(STOP_SCHEMA.names).filter(rows.good)


def _keep(rows: Rows, kinds: Kinds, wanted: Sequence[str]) -> pa.Array:
    """Respell `kind`, and skip the rows of other kinds. Returns the sender's words."""
    values, of_file = rows.values, kinds.of_file(rows.plan.export.name)
    cells = values["kind"].fill_null(of_file or BLANK)
    values["kind"] = each(cells, kinds.meaning, pa.string())
    is_whole = ~np.isin(np.arange(len(cells)), list(rows.records.malformed))
    # In a row whose cells are out of place, the kind may be another column's.
    rows.skip(~flags(pc.is_in(values["kind"], pa.array(wanted))) & is_whole)
    is_nobody = flags(values["customer_id"].is_null()) & flags(values["message_id"].is_null())
    is_unknown = flags(pc.equal(values["kind"], UNKNOWN))  # such as a whole send's start
    rows.reject(is_nobody & ~is_unknown, "the row has neither a customer_id nor a message_id")
    return each(cells, lambda word: mask(word)[:_LONGEST_WORD], pa.string())
