"""What a Spark task does with a partition that holds all the rows of its customers.

The partition is held whole, so it needs no sort, and is worked through in cache-sized chunks.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.features.columns import FeatureColumns
from themecast.features.events import EVENT
from themecast.features.histories import Histories
from themecast.features.point_in_time import PointInTimeEvents, events_of
from themecast.features.ragged import offsets_of, run_starts

CHUNK_EVENTS = 150_000
RESTART = -1
_NO_IDS = pa.array([], pa.string())
_STATE = pa.schema({"events": pa.binary(), "summary": pa.binary()})


def nightly_features(
    rows: pa.Table | None, state: pa.Table | None, columns: FeatureColumns, as_of: int
) -> Iterator[pa.RecordBatch]:
    """A row of features and state for each customer.

    Args:
        rows: Timeline rows that are visible at `as_of` and not yet in the state. Those with theme
            RESTART drop their customer's state, and the customer too unless other rows follow.
        state: `customer_id`, `events` and `summary` from an earlier night.
    """
    if state is None:
        state = pa.table({"customer_id": _NO_IDS} | _nulls(0))
    if rows is None:
        rows = pa.table(
            dict.fromkeys(EVENT.names or (), np.zeros(0, int)) | {"customer_id": _NO_IDS}
        )
    restarts = pc.equal(rows["theme"], RESTART)
    if pc.any(restarts).as_py():
        dropped = pc.is_in(state["customer_id"], rows["customer_id"].filter(restarts))
        state, rows = state.filter(pc.invert(dropped)), rows.filter(pc.invert(restarts))
    if not len(state) + len(rows):
        return

    # Customers are numbered as they first appear, so stored rows keep their places.
    everyone = pa.concat_arrays([*state["customer_id"].chunks, *rows["customer_id"].chunks])
    numbered = everyone.dictionary_encode()
    ids, customers = numbered.dictionary, numbered.indices.to_numpy()[len(state) :]
    newcomers = pa.table(_nulls(len(ids) - len(state)))
    state = pa.concat_tables([state.select(_STATE.names), newcomers])
    carried = {"customer_id": ids}
    if "attributes" in rows.column_names:
        holders = np.flatnonzero(pc.is_valid(rows["attributes"]).to_numpy())
        place = np.full(len(ids), -1)
        place[customers[holders]] = holders
        attributes = rows["attributes"].take(pa.array(place, mask=place < 0))
        carried["attributes"] = attributes.combine_chunks()

    events = events_of(rows)
    del rows, everyone
    sizes = np.bincount(customers, minlength=len(ids)) + columns.retention.length // 4
    bounds = _chunk_bounds(sizes)
    chunk_of = np.repeat(np.arange(len(bounds) - 1, dtype=np.uint16), np.diff(bounds))[customers]
    order = np.argsort(chunk_of, kind="stable")
    ends = offsets_of(np.bincount(chunk_of, minlength=len(bounds) - 1))
    for (start, stop), (first, last) in zip(pairwise(bounds), pairwise(ends), strict=True):
        added, at = events.take(order[first:last]), order[first:last]
        bought = np.flatnonzero(added["theme"])
        stored = state[start:stop].combine_chunks().to_batches()[0]
        histories = Histories.from_columns(stored, as_of, columns.theme_names, columns.retention)
        histories = histories.advance(customers[at[bought]] - start, added.take(bought), as_of)
        own = {name: column[start:stop] for name, column in carried.items()}
        yield pa.record_batch(own | columns.of(histories) | histories.to_columns())


def requested_features(
    batches: Iterable[pa.RecordBatch], columns: FeatureColumns
) -> Iterator[pa.RecordBatch]:
    """A row of features for each request.

    The input has timeline rows, and requests: rows with theme 0 and a cutoff in `requested`.
    """
    if not (parts := list(batches)):
        return
    rows = pa.Table.from_batches(parts)
    timeline = PointInTimeEvents.from_arrow(rows, columns.theme_names, columns.retention)
    requests = rows.filter(pc.is_valid(rows["requested"]))
    customers = pc.index_in(requests["customer_id"], timeline.customer_ids).to_numpy()
    cutoffs = requests["requested"].to_numpy()
    if not len(customers):
        return
    for start, stop in pairwise(_chunk_bounds(timeline.events.lengths[customers] // 4 + 25)):
        histories = timeline.at(customers[start:stop], cutoffs[start:stop])
        keys = {
            "customer_id": timeline.customer_ids.take(customers[start:stop]),
            "requested": pa.array(histories.as_of),
        }
        if histories.attributes is not None:
            keys["attributes"] = histories.attributes.to_struct_array().combine_chunks()
        yield pa.record_batch(keys | columns.of(histories))


def _chunk_bounds(sizes: np.ndarray) -> np.ndarray:
    """Cuts rows of these sizes into runs of about CHUNK_EVENTS."""
    return np.append(run_starts(offsets_of(sizes)[:-1] // CHUNK_EVENTS), len(sizes))


def _nulls(count: int) -> dict[str, pa.Array]:
    return {field.name: pa.nulls(count, field.type) for field in _STATE}
