"""The rows of a sender's report, checked and put in our words."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.fields import Field
from themecast.ingest.plan import Block, Plan
from themecast.ingest.records import Records
from themecast.ingest.rows import TYPES, Rows
from themecast.ingest.text import by_value, flags, key, mask

FIELDS = (
    Field("customer_id", "id", required=True, spellings=("customer", "cardholder")),
    Field("campaign", required=True, spellings=("campaign name",)),
    Field("kind", required=True, spellings=("event", "event type", "outcome", "type")),
    Field("timestamp", "time", required=True, spellings=("event time", "time", "date")),
    Field("known_at", "time"),
    Field("value", "money"),
)
SCHEMA = pa.schema([(field.name, TYPES[field.kind]) for field in FIELDS])

_KINDS = {
    "delivery": "delivery deliveries delivered",
    "click": "click clicks clicked",
    "conversion": "conversion conversions converted redemption redeemed",
    "ignore": "send sent open opened bounce bounced unsubscribe unsubscribed",
}
_LARGEST_VALUE = 1e12


@dataclass(frozen=True)
class Reports:
    """Reads reports, given the settings' own words for kinds and the names of our campaigns."""

    kinds: Mapping[str, str]
    campaigns: Sequence[str]

    def inspect(self, rows: Rows) -> None:
        """Respell kinds and campaigns, reject what cannot be read, and count strange campaigns."""
        kinds = {word: kind for kind, words in _KINDS.items() for word in words.split()}
        kinds |= {key(word): kind for word, kind in self.kinds.items()}
        values, ours = rows.values, {key(name): name for name in self.campaigns}
        values["kind"] = _respelt(values["kind"], lambda word: kinds.get(key(word)))
        reason = "kind is not delivery, click or conversion; say which under `outcomes.kinds`"
        rows.reject(flags(values["kind"].is_null()), reason, "kind")
        too_large = flags(pc.greater(pc.abs(values["value"]), _LARGEST_VALUE))
        rows.reject(too_large, "value is too large", "value")
        rows.skip(flags(pc.equal(values["kind"], "ignore")))

        names = _respelt(values["campaign"], lambda name: ours.get(key(name)) or mask(name))
        values["campaign"], is_ours = names, pc.is_in(names, pa.array(self.campaigns, "str"))
        for found in pc.value_counts(names.filter(~flags(is_ours) & rows.good)).to_pylist():
            rows.tally.counts["strange"][found["values"]] += found["counts"]

    def read(self, plan: Plan, block: Block, chunks: Iterator[Records]) -> Iterator[pa.RecordBatch]:
        """The good rows, in `SCHEMA`."""
        for records in chunks:
            rows = Rows(records, plan)
            self.inspect(rows)
            yield pa.record_batch(rows.values).take(np.flatnonzero(rows.good))


def _respelt(names: pa.Array, spell: Callable[[str], str | None]) -> pa.Array:
    return by_value(names, lambda found: pa.array(map(spell, found.to_pylist()), "str"))
