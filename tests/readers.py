"""Compares what delta-rs, Polars and DuckDB read of a workspace's tables with what Spark reads."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import duckdb
import polars
import pyarrow.compute as pc
from deltalake import DeltaTable

from themecast.tables.all import TABLES

_WRITTEN_BY = {
    "ingest": {"transactions", "rejected_rows", "customers", "themes", "loads"},
    "check_feed": {"feed_days"},
    "embeddings": {"customer_embeddings", "theme_embeddings"},
    "merchants": {"merchant_recommendations"},
    "products": {name for name in TABLES if name.startswith(("holdings", "product_"))},
    "uplift": {"uplift", "offer_results", "qini_curves", "uplift_models"},
    "report": {"realised_accuracy", "drift", "report_labs"},
    "deliver": {"deliveries", "withheld_messages", "delivery_batches"},
    "lists": {"contact_lists", "unsubscribes"},
    "past_campaigns": {"past_sends"},
    "replace": {"replaced_messages"},
    "forget": {"forgotten_customers", "transactions"},
}
# Any other table must have rows after some nights. Only a catalog has `lease`, which is our own.
_WRITTEN_BY["nightly"] = set(TABLES).difference(*_WRITTEN_BY.values(), {"lease"})


def assert_other_readers_agree(spark, workspace, command):
    """For each table that this command writes, in a workspace folder where it has run."""

    def compare(name):
        path = f"{workspace}/tables/{name}"
        expected = spark.read.format("delta").load(path).toArrow()
        dataset = DeltaTable(path).to_pyarrow_dataset()
        found = {
            "delta-rs": dataset.to_table(),
            "Polars": polars.read_delta(path).to_arrow(),
            "DuckDB": duckdb.connect().from_arrow(dataset).to_arrow_table(),
        }
        assert len(expected), f"{name} has no rows"
        assert set(TABLES[name].arrow_schema.names) <= set(expected.column_names), name
        for column in (c.name for c in TABLES[name].columns if c.type == "string"):
            if (text := expected[column][0]).is_valid:  # a filter meets each file's own types
                assert dataset.count_rows(pc.field(column) == text), f"{name}.{column}"
        rows = _rows(expected)
        for reader, table in found.items():
            is_same = _rows(table) == rows
            assert is_same, f"{reader} reads other rows of {name} than Spark"

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(compare, sorted(_WRITTEN_BY[command])))


def _rows(table):
    return sorted(repr(_plain(row)) for row in table.to_pylist())


def _plain(value):
    """Readers differ in the zone of an instant, and in how they spell a map's entry."""
    if isinstance(value, datetime):
        assert value.tzinfo
        return value.astimezone(UTC)
    if isinstance(value, dict):
        is_entry = list(value) == ["key", "value"]
        return _plain([*value.values()] if is_entry else sorted(value.items()))
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
