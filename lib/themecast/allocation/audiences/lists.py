"""Reads many audience lists in one scan, and matches their ids to customers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from themecast.allocation.audiences.flags import FLAGS
from themecast.errors import ThemecastError
from themecast.ingest.audience import AudienceReader
from themecast.ingest.loose_ids import loose_column
from themecast.ingest.plan import Block, ReadPlan
from themecast.ingest.records import Records
from themecast.ingest.rows import Rows
from themecast.ingest.scan import scan
from themecast.runtime.tasks import map_partitions

_MOST_HELD = 1_000_000
"""Rows of lists that a task combines at a time."""


def listed_ids(
    spark: SparkSession,
    reader: AudienceReader,
    plans: Sequence[ReadPlan],
    flags: Mapping[str, Mapping[str, Sequence[int]]],
    columns: Sequence[str],
) -> DataFrame:
    """Rows of `listed`, an id as a list spells it, and its flags. An id may repeat.

    Args:
        flags: By the export's name and the campaign that a row names, the flags that the row sets.
        columns: Those of `Flags`.
    """

    def kernel(plan: ReadPlan, _: Block, chunks: Iterator[Records]) -> Iterator[pa.RecordBatch]:
        named = flags[plan.export.name]
        names, sets = pa.array(named, pa.string()), pa.array(named.values(), pa.list_(pa.int32()))
        for records in chunks:
            rows = Rows(records, plan)
            said = reader.statements(rows)
            if rows.rejected.any():
                raise ThemecastError(f"{plan.export.name} changed while it was read. Run again.")
            its = sets.take(pc.index_in(pc.filter(said["campaign"], said["is_in"]), names))
            ids = rows.values["customer_id"].filter(said["is_in"])
            listed = ids.take(pc.list_parent_indices(its))
            yield pa.record_batch({"listed": listed, "flag": pc.list_flatten(its)})

    schema = ", ".join(["listed string", *(f"{name} long" for name in columns)])
    return scan(spark, plans, kernel, schema, partial(_by_id, columns))


def _by_id(columns: Sequence[str], pairs: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A customer is on many of a thousand lists, and need cross to the JVM only once."""

    def packed(held: list[pa.RecordBatch]) -> pa.RecordBatch:
        rows = pa.Table.from_batches(held)
        ids, flags = rows["listed"].combine_chunks().dictionary_encode(), rows["flag"].to_numpy()
        words = np.zeros((len(columns), len(ids.dictionary)), np.int64)
        np.bitwise_or.at(words, (flags // 64, ids.indices.to_numpy()), np.int64(1) << flags % 64)
        return pa.record_batch([ids.dictionary, *words], ["listed", *columns])

    held, size = [], 0
    for batch in filter(len, pairs):
        held.append(batch)
        if (size := size + len(batch)) >= _MOST_HELD:
            yield packed(held)
            held, size = [], 0
    if held:
        yield packed(held)


def matched(listed: DataFrame, customers: DataFrame) -> DataFrame:
    """A row for each id of `listed_ids`, with the `customer_id` that it stands for, or null.

    A spreadsheet drops leading zeros, so an id need match only loosely, unless it could then be
    either of two customers.
    """
    words = [F.bit_or(name).alias(name) for name in listed.columns if name.startswith(FLAGS)]
    keyed = listed.withColumn("key", loose_column("listed")).repartition("key")
    ids = keyed.groupBy("key", "listed").agg(*words)
    keys = customers.select("customer_id", loose_column("customer_id").alias("own_key"))
    keys = keys.withColumn("is_alone", F.count("*").over(Window.partitionBy("own_key")) == 1)
    is_match = F.expr("key = own_key AND (is_alone OR listed = customer_id)")
    return ids.join(keys, is_match, "left").drop("key", "own_key", "listed", "is_alone")


def count_matches(rows: DataFrame) -> np.ndarray:
    """(2, flags), from `matched`: the ids that have each flag, and those of them that match."""
    names = [name for name in rows.columns if name.startswith(FLAGS)]

    def count(batches: Iterable[pa.RecordBatch]) -> np.ndarray:
        counts = np.zeros((2, 64 * len(names)), np.int64)
        for batch in batches:
            words = np.column_stack([batch[name].to_numpy() for name in names]).astype("<i8")
            bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
            is_match = batch["is_match"].to_numpy(zero_copy_only=False)
            counts += [some.sum(axis=0, dtype=np.int64) for some in (bits, bits[is_match])]
        return counts

    marked = rows.select(F.col("customer_id").isNotNull().alias("is_match"), *names)
    return sum(map_partitions(marked, count), count([]))
