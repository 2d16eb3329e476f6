"""Customers' messages and conversions as flat rows, which Spark moves far faster than lists."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.allocation.rules.facts import FACTS

PAST = pa.schema(
    [
        ("identity", pa.int64()),
        ("campaign", pa.string()),
        ("channel", pa.string()),
        ("days", pa.int32()),  # as in the history of `FACTS`; null for a conversion
    ]
)


def with_past(facts: pa.Table, past: pa.Table) -> pa.Table:
    """Rows of `FACTS`: `history` and `converted` from rows of `PAST`, and null where absent."""
    owners = pc.index_in(past["identity"], facts["identity"].combine_chunks()).fill_null(-1)
    owners, is_message = owners.to_numpy(), past["days"].is_valid().to_numpy()

    def lists(items: pa.Array, wanted: np.ndarray) -> pa.Array:
        rows = np.flatnonzero(wanted & (owners >= 0))
        rows = rows[np.argsort(owners[rows])]
        offsets = np.searchsorted(owners[rows], np.arange(len(facts) + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, items.take(rows))

    fields = {name: past[name].combine_chunks() for name in ("campaign", "channel", "days")}
    sent = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    columns = {field.name: pa.nulls(len(facts), field.type) for field in FACTS}
    columns |= {name: facts[name] for name in facts.column_names if name in columns}
    columns["history"] = lists(sent, is_message)
    columns["converted"] = lists(fields["campaign"], ~is_message)
    return pa.table(columns)
