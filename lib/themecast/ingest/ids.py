"""Finds out whether any transaction id repeats, without shuffling a row per id. No Spark."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast.ingest.cards import ids_without_cards
from themecast.ingest.files import Export, is_gzipped
from themecast.ingest.plan import Block, ReadPlan
from themecast.ingest.records import Records
from themecast.ingest.text import tidy_ids

_MOST_ON_DRIVER = 16_000_000
"""Ids, at 8 bytes each. A file's rows are estimated from its size, on the high side."""
_BUCKETS = 256
_MIX = np.uint64(0x9E3779B97F4A7C15)


def fit_the_driver(exports: Sequence[Export]) -> bool:
    """Whether the exports are small enough for the driver to hold a hash of each id."""
    rows = 0
    for export in exports:
        is_plain = export.format in ("csv", "jsonl") and not is_gzipped(export.paths[0])
        rows += export.table.most_rows if export.table else export.size // (40 if is_plain else 4)
    return rows <= _MOST_ON_DRIVER


def id_column(plan: ReadPlan, block: Block, chunks: Iterator[Records]) -> Iterator[pa.RecordBatch]:
    """Every `transaction_id` as stored, of bad rows too; far cheaper than checking the rows."""
    for ids in _given(chunks):
        yield pa.record_batch({"transaction_id": ids_without_cards(ids)})


def hash_buckets(
    plan: ReadPlan, block: Block, chunks: Iterator[Records]
) -> Iterator[pa.RecordBatch]:
    """The ids' 64-bit hashes, packed into a row per `bucket`."""
    for ids in _given(chunks):
        hashes = np.sort(id_hashes(ids))
        edges = np.searchsorted(hashes >> np.uint64(56), np.arange(1, _BUCKETS))
        packed = [part.tobytes() for part in np.split(hashes, edges)]
        yield pa.record_batch({"bucket": np.arange(_BUCKETS), "hashes": packed})


def repeats_in(buckets: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A row for each bucket, given as a list of `hashes`, in which a hash repeats."""
    for batch in buckets:
        for parts in batch["hashes"]:
            if any_repeat(np.frombuffer(b"".join(parts.as_py()), np.uint64)):
                yield pa.record_batch({"repeats": [True]})


def any_repeat(hashes: np.ndarray) -> bool:
    in_order = np.sort(hashes)
    return bool((in_order[1:] == in_order[:-1]).any())


def _given(chunks: Iterator[Records]) -> Iterator[pa.Array]:
    for records in chunks:
        if "transaction_id" in records.cells:
            yield tidy_ids(records.cells["transaction_id"])[0].drop_null()


def id_hashes(ids: pa.Array) -> np.ndarray:
    """Two ids that share a hash cost only time: the load then compares them in full."""
    if not len(ids):
        return np.empty(0, np.uint64)
    ends = pc.binary_slice(ids.cast(pa.binary()), -64, 1 << 30).view(pa.string())
    width = -(-pc.max(pc.binary_length(ends)).as_py() // 8)
    padded = pc.ascii_lpad(ends, 8 * width, "\0")
    hashes = np.zeros(len(ids), np.uint64)  # stays 0 through the padding, however wide
    for word in (
        np.frombuffer(padded.buffers()[2], np.uint64, len(ids) * width).reshape(-1, width).T
    ):
        hashes = (hashes ^ word) * _MIX
        hashes ^= hashes >> np.uint64(29)
    return hashes
