"""Combines what the lists say into a row per customer, with one join.

A no holds for every customer whose id matches loosely. A yes holds for the exact id alone.
"""

from collections.abc import Sequence
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from themecast.ingest.customer_zones import zone_names
from themecast.ingest.loose_ids import loose_column
from themecast.ingest.text import NO_VALUE


def by_customer(customers: DataFrame, lists: Sequence[DataFrame], by_default: int = 0) -> DataFrame:
    """A row for each customer whom any list names, with the columns that some list bears on.

    Args:
        lists: Each has `customer_id`, and columns of `STATEMENTS` or these: `stopped_at` and
            `lifted_at`, of unsubscribes; `address`, a struct that ends in a `zone` as it was
            written, of which the greatest counts.
        by_default: The channels that are open without a yes, as bits.

    Returns:
        `customer_id`; `consent`, `quiet`, `suppressed` and `timezone`, as in `FACTS`;
        `zone_in_doubt`; and `matches_N`, the rows of each list that match.
    """
    numbered = [rows.withColumn("list", F.lit(at)) for at, rows in enumerate(lists)]
    said = reduce(lambda rows, more: rows.unionByName(more, allowMissingColumns=True), numbered)
    said = said.withColumnRenamed("customer_id", "listed").withColumn("key", loose_column("listed"))
    keys = customers.select("customer_id", loose_column("customer_id").alias("key"))
    present = set(said.columns)
    # The join has partitioned the rows by `key`, so grouping by it too needs no second shuffle.
    grouped = keys.join(said, "key", "inner").groupBy("key", "customer_id")
    rows = grouped.agg(*_totals(present), *_matches(present, len(lists)))
    rows = _with_zone(rows, present)
    facts = _facts(set(rows.columns), by_default)
    counts = [f"matches_{at}" for at in range(len(lists))]
    return rows.select("customer_id", *(v.alias(name) for name, v in facts.items()), *counts)


def addresses(customers: DataFrame, attributes: Sequence[str]) -> DataFrame:
    """A statement for each row of `customers`, whose time zone is the first of these attributes."""
    written = F.coalesce(*(F.try_element_at("texts", F.lit(name)) for name in attributes))
    zone = F.when(~F.lower(written).isin(*NO_VALUE), written).alias("zone")
    return customers.select("customer_id", F.struct("known_at", "load", zone).alias("address"))


def _if_exact(name: str) -> Column:
    return F.when(F.col("listed") == F.col("customer_id"), F.col(name))


def _totals(present: set[str]) -> list[Column]:
    totals = {
        "agreed": F.bit_or(_if_exact("agreed")),
        "refused": F.bit_or("refused"),
        "quiet": F.bit_or("quiet"),
        "timezone": F.collect_set(_if_exact("timezone")),
        "stopped": F.bool_or("stopped"),
        "campaigns": F.flatten(F.collect_set("campaigns")),
        "stopped_at": F.max("stopped_at"),
        "lifted_at": F.max(_if_exact("lifted_at")),
        "address": F.max(_if_exact("address")),
    }
    return [total.alias(name) for name, total in totals.items() if name in present]


def _matches(present: set[str], lists: int) -> list[Column]:
    is_match = F.lit(True)
    if "agreed" in present:
        is_match = (F.col("listed") == F.col("customer_id")) | (F.nvl("agreed", F.lit(0)) == 0)
    return [
        F.count_if(is_match & (F.col("list") == at)).alias(f"matches_{at}") for at in range(lists)
    ]


def _with_zone(rows: DataFrame, present: set[str]) -> DataFrame:
    """Adds `zone`: that of consent, or else of the address. And whether it is in doubt."""
    if not present & {"timezone", "address"}:
        return rows
    stated = F.col("timezone") if "timezone" in present else F.array().cast("array<string>")
    zone, in_doubt = F.get(stated, 0), F.size(stated) > 1
    if "address" in present:
        names = rows.sparkSession.createDataFrame(
            list(zone_names().items()), "written string, known string"
        )
        written = F.upper(F.translate("address.zone", " _", ""))
        rows = rows.withColumn("written", written).join(F.broadcast(names), "written", "left")
        in_doubt |= zone.isNull() & F.col("written").isNotNull() & F.col("known").isNull()
        zone = F.coalesce(zone, "known")
    return rows.withColumns({"zone": F.when(~in_doubt, zone), "zone_in_doubt": in_doubt})


def _facts(present: set[str], by_default: int) -> dict[str, Column]:
    facts, stops = {}, [F.col(name) for name in ("stopped", "zone_in_doubt") if name in present]
    if "refused" in present:
        agreed = F.nvl("agreed", F.lit(0)) if "agreed" in present else F.lit(by_default)
        facts["consent"] = agreed.bitwiseAND(F.bitwise_not(F.nvl("refused", F.lit(0))))
    if "quiet" in present:
        facts["quiet"] = F.col("quiet")
    if "zone" in present:
        facts |= {"timezone": F.col("zone"), "zone_in_doubt": F.col("zone_in_doubt")}
    if "stopped_at" in present:
        is_lifted = F.nvl(F.col("lifted_at") > F.col("stopped_at"), F.lit(False))
        stops.append(F.col("stopped_at").isNotNull() & ~is_lifted)
    if stops:
        some = F.col("campaigns") if "campaigns" in present else F.array().cast("array<string>")
        is_stopped = reduce(lambda one, other: one | other, stops)
        facts["suppressed"] = F.when(is_stopped, F.array(F.lit(""))).otherwise(some)
    return facts
