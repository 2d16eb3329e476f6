"""The rows of a source of past campaigns, checked and put in our words. No Spark."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.config.past_campaigns import PastCampaigns
from themecast.ingest.fields import Field
from themecast.ingest.plan import Block, ReadPlan
from themecast.ingest.records import Records
from themecast.ingest.rows import TYPES, Rows
from themecast.ingest.text import by_value, flags, key

FIELDS = (
    Field("customer_id", "id", required=True, spellings=("customer", "cardholder")),
    Field("campaign", required=True, spellings=("campaign name",)),
    Field("date", "time", required=True, spellings=("sent at", "sent on", "send date", "day")),
    Field("group", required=True, spellings=("arm", "sent", "treatment")),
    Field("theme"),
    Field("converted", "flag"),
    Field("score", "number"),
)
SCHEMA = pa.schema([(f.name, pa.bool_() if f.name == "group" else TYPES[f.kind]) for f in FIELDS])

_SENT = "sent yes true 1 treated treatment test target targeted contacted mailed"
_HELD_OUT = "heldout holdout control no false 0 notsent"


@dataclass(frozen=True)
class PastRows:
    source: PastCampaigns

    def inspect(self, rows: Rows) -> None:
        """Turn `group` into whether it was sent, and reject what cannot be read."""
        words = dict.fromkeys(_SENT.split(), True) | dict.fromkeys(_HELD_OUT.split(), False)
        words |= {key(word): is_sent for word, is_sent in self.source.groups.items()}
        values = rows.values
        values["group"] = by_value(
            values["group"],
            lambda found: pa.array([words.get(key(w)) for w in found.to_pylist()], "bool"),
        )
        reason = "group is neither `sent` nor `held out`; say which under `past_campaigns.groups`"
        rows.reject(flags(values["group"].is_null()), reason, "group")
        is_wrong = pc.or_(pc.less(values["score"], 0), pc.greater(values["score"], 1))
        rows.reject(flags(is_wrong), "score is no chance from 0 to 1", "score")

    def read(
        self, plan: ReadPlan, block: Block, chunks: Iterator[Records]
    ) -> Iterator[pa.RecordBatch]:
        """The good rows, in `SCHEMA`."""
        for records in chunks:
            rows = Rows(records, plan)
            self.inspect(rows)
            yield pa.record_batch(rows.values).take(np.flatnonzero(rows.good))
