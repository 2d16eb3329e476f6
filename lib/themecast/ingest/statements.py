"""Combines what the lists say into a row per customer, with one join.

A no holds for every customer whose id matches loosely. A yes holds for the exact id alone.
"""

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from themecast.ingest.customer_zones import zone_names
from themecast.ingest.loose_ids import loose_column
from themecast.ingest.text import NO_VALUE

_NO_ZONE, _UNKNOWN_ZONE = -1, -2


def by_customer(customers: DataFrame, lists: Sequence[DataFrame], by_default: int = 0) -> DataFrame:
    """A row for each customer whom any list names, with the columns that some list can fill.

    Args:
        customers: They may repeat.
        lists: Each has `customer_id`, and columns of `STATEMENTS` or these: `stopped_at` and
            `lifted_at`, of unsubscribes; those of `addresses`.
        by_default: The channels that are open without a yes, as bits.

    Returns:
        `customer_id`; `consent`, `quiet`, `suppressed` and `timezone`, as in `FACTS`;
        `zone_in_doubt`; and `matches_N`, the rows of each list that match.
    """
    keyed = [
        rows.withColumnRenamed("customer_id", "listed").withColumns(
            {"list": F.lit(at), "key": loose_column("listed")}
        )
        for at, rows in enumerate(lists)
    ]
    # Aggregating only numbers is twice as fast, so zones are coded and campaigns kept apart.
    said = _stacked([_with_zone_code(rows, "timezone").drop("campaigns") for rows in keyed])
    keys = customers.select("customer_id", loose_column("customer_id").alias("key"))
    keys = keys.repartition("key").distinct()
    present = set(said.columns)
    # The join has partitioned the rows by `key`, so grouping by it too needs no second shuffle.
    grouped = keys.join(said, "key", "inner").groupBy("key", "customer_id")
    rows = _with_zone(grouped.agg(*_totals(present), *_matches(present, len(lists))), present)
    if named := [rows.select("key", "campaigns") for rows in keyed if "campaigns" in rows.columns]:
        names = _stacked(named).select("key", F.explode("campaigns").alias("name"))
        names = names.groupBy("key").agg(F.collect_set("name").alias("campaigns"))
        rows = rows.join(names, "key", "left")
    facts = _facts(set(rows.columns), by_default)
    counts = [f"matches_{at}" for at in range(len(lists))]
    return rows.select("customer_id", *(v.alias(name) for name, v in facts.items()), *counts)


def addresses(customers: DataFrame, attributes: Sequence[str]) -> DataFrame:
    """A statement for each row of `customers`, whose time zone is the first of these attributes."""
    written = F.coalesce(*(F.try_element_at("texts", F.lit(name)) for name in attributes))
    zone = F.when(~F.lower(written).isin(*NO_VALUE), F.upper(F.regexp_replace(written, "[ _]", "")))
    order = F.unix_micros("known_at") + F.col("load")  # on a tie, the later load wins
    rows = customers.select("customer_id", zone.alias("address"), order.alias("address_order"))
    return _with_zone_code(rows, "address")


def _stacked(frames: Sequence[DataFrame]) -> DataFrame:
    return reduce(lambda rows, more: rows.unionByName(more, allowMissingColumns=True), frames)


def _zones() -> list[str]:
    return sorted(set(zone_names().values()))


def _with_zone_code(rows: DataFrame, column: str) -> DataFrame:
    """The column's IANA name or `zone_key`, as a place in `_zones`."""
    if column not in rows.columns:
        return rows
    places = {name: at for at, name in enumerate(_zones())}
    places |= {written: places[name] for written, name in zone_names().items()}
    codes = pa.table({column: list(places), "code": list(places.values())})
    coded = rows.join(F.broadcast(rows.sparkSession.createDataFrame(codes)), column, "left")
    code = F.when(F.col(column).isNull(), _NO_ZONE).otherwise(F.nvl("code", F.lit(_UNKNOWN_ZONE)))
    return coded.withColumn(column, code).drop("code")


def _if_exact(name: str) -> Column:
    return F.when(F.col("listed") == F.col("customer_id"), F.col(name))


def _totals(present: set[str]) -> list[Column]:
    totals = {
        "agreed": F.bit_or(_if_exact("agreed")),
        "refused": F.bit_or("refused"),
        "quiet": F.bit_or("quiet"),
        "stopped": F.bool_or("stopped"),
        "stopped_at": F.max("stopped_at"),
        "lifted_at": F.max(_if_exact("lifted_at")),
        "address": F.max_by("address", _if_exact("address_order")),
    }
    columns = [total.alias(name) for name, total in totals.items() if name in present]
    if "timezone" in present:
        zone = F.when(F.col("timezone") != _NO_ZONE, _if_exact("timezone"))
        columns += [F.min(zone).alias("first_zone"), F.max(zone).alias("last_zone")]
    return columns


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
    code = F.col("address") if "address" in present else F.lit(_NO_ZONE)
    if "timezone" in present:
        is_torn = F.col("first_zone") != F.col("last_zone")
        code = F.when(is_torn, _UNKNOWN_ZONE).otherwise(F.coalesce("first_zone", code))
    zone = F.get(F.split(F.lit(",".join(_zones())), ","), code.cast("int"))
    return rows.withColumns({"zone": zone, "zone_in_doubt": code.eqNullSafe(_UNKNOWN_ZONE)})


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
        some = F.array().cast("array<string>")
        some = F.nvl("campaigns", some) if "campaigns" in present else some
        is_stopped = reduce(lambda one, other: one | other, stops)
        facts["suppressed"] = F.when(is_stopped, F.array(F.lit(""))).otherwise(some)
    return facts
