"""Reads many audience lists in one scan, and matches their ids to customers."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from themecast.errors import ThemecastError
from themecast.ingest.audience import AudienceReader
from themecast.ingest.loose_ids import loose_column
from themecast.ingest.plan import Block, ReadPlan
from themecast.ingest.records import Records
from themecast.ingest.rows import Rows
from themecast.ingest.scan import scan


def listed_ids(
    spark: SparkSession,
    reader: AudienceReader,
    plans: Sequence[ReadPlan],
    flags: Mapping[str, Mapping[str, Sequence[int]]],
) -> DataFrame:
    """Rows of `listed`, an id as a list spells it, and `flag`.

    Args:
        flags: By the export's name and the campaign that a row names, the flags that the row sets.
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

    return scan(spark, plans, kernel, "listed string, flag int")


def matched(listed: DataFrame, customers: DataFrame) -> DataFrame:
    """The rows of `listed_ids` that name a customer, with `customer_id` in place of `listed`.

    A spreadsheet drops leading zeros, so an id need match only loosely, unless it could then be
    either of two customers.
    """
    keys = customers.select("customer_id", loose_column("customer_id").alias("key"))
    keys = keys.withColumn("is_alone", F.count("*").over(Window.partitionBy("key")) == 1)
    rows = listed.withColumn("key", loose_column("listed")).join(keys.hint("shuffle_hash"), "key")
    return rows.where("is_alone OR listed = customer_id").select("customer_id", "flag")
