"""Features in Spark: DataFrames in, DataFrames out."""

from collections.abc import Sequence
from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from themecast.features.columns import FeatureColumns
from themecast.features.definitions import Definition
from themecast.features.events import DAY, MILLS
from themecast.features.partitions import RESTART, requested_features
from themecast.features.point_in_time import NEVER
from themecast.quoting import quoted

EVENT_COLUMNS = ("time", "theme", "merchant", "mills")


def purchase_rows(versions: DataFrame, allowed: Column, timezone: str) -> DataFrame:
    """A timeline row for each version of a transaction, which has a nullable `superseded_at`.

    Refunds and rows that are not allowed keep only their customer: their theme is 0.
    """
    is_purchase = allowed & (F.col("amount") > 0)
    return versions.select(
        "customer_id",
        _clock("timestamp", timezone).alias("time"),
        F.when(is_purchase, F.col("theme_id")).otherwise(0).alias("theme"),
        F.col("merchant_id").alias("merchant"),
        _mills("amount").alias("mills"),
        *_visibility(timezone),
    )


def attribute_rows(versions: DataFrame, timezone: str) -> DataFrame:
    """A timeline row for each version of a customer's attributes that some cutoff sees."""
    names = [c for c in versions.columns if c not in ("customer_id", "known_at", "superseded_at")]
    columns = [F.col(quoted(name)) for name in names]
    attributes = [F.struct(*columns).alias("attributes")] if names else []
    rows = versions.select("customer_id", *_no_event(), *_visibility(timezone), *attributes)
    return rows.where(F.col("known") < F.col("until"))


def restart_rows(customers: DataFrame) -> DataFrame:
    """Timeline rows that tell a night to forget these customers' state."""
    return customers.select("customer_id", *_no_event()).withColumn("theme", F.lit(RESTART))


def for_spine(
    spine: DataFrame, rows: DataFrame, columns: FeatureColumns, partitions: int
) -> DataFrame:
    """Each spine row, repeats included, with its own columns and the features at its `as_of`."""
    keyed = spine.withColumn("requested", F.unix_date("as_of"))
    requests = keyed.select("customer_id", "requested").distinct()
    zeros = [*_no_event(), F.lit(0).alias("known"), F.lit(0).alias("until")]
    features = (
        rows.join(requests, "customer_id", "left_semi")
        .unionByName(requests.select("*", *zeros), allowMissingColumns=True)
        .repartition(partitions, "customer_id")
        .mapInArrow(
            partial(requested_features, columns=columns),
            f"customer_id string, requested int, {_attributes_ddl(rows)} {columns.ddl}",
        )
    )
    return keyed.join(features, ["customer_id", "requested"], "inner").drop("requested")


def by_theme(features: DataFrame, definitions: Sequence[Definition]) -> DataFrame:
    """One row per row of features and theme that has history."""
    arrays = [d.name for d in definitions if d.per == "theme"]
    zipped = F.arrays_zip(F.col("themes").alias("theme"), *arrays)
    others = [F.col(quoted(name)) for name in features.columns if name not in ("themes", *arrays)]
    return features.select(*others, F.inline(zipped))


def as_maps(
    features: DataFrame, definitions: Sequence[Definition], themes: Sequence[str]
) -> DataFrame:
    """Per-theme features as maps by theme. Counts and sums of the given themes are never null."""
    absent = F.array_except(F.lit(list(themes)).cast("array<string>"), "themes")

    def column(d: Definition) -> Column:
        if d.per == "customer":
            return F.col(d.name)
        if not d.is_zero_when_idle:
            return F.map_from_arrays("themes", d.name).alias(d.name)
        values = F.concat(d.name, F.array_repeat(F.lit(0), F.size(absent)))
        return F.map_from_arrays(F.concat("themes", absent), values).alias(d.name)

    return features.withColumns({d.name: column(d) for d in definitions})


def _mills(name: str) -> Column:
    """Exact below four trillion, and several times quicker than Spark's decimal arithmetic."""
    return F.rint(F.col(name).cast("double") * MILLS).cast("long")


def _clock(name: str, timezone: str) -> Column:
    """Seconds since 1970 on the zone's clock."""
    instant = F.col(name)
    return F.unix_seconds(instant if timezone == "UTC" else F.from_utc_timestamp(instant, timezone))


def _visibility(timezone: str) -> list[Column]:
    def next_day(name: str) -> Column:
        return F.least(F.floor(_clock(name, timezone) / DAY) + 1, F.lit(NEVER)).cast("int")

    return [
        F.greatest(next_day("known_at"), F.lit(0)).alias("known"),
        next_day("superseded_at").alias("until"),  # `least` skips a null
    ]


def _no_event() -> list[Column]:
    return [F.lit(0).alias(name) for name in EVENT_COLUMNS]


def attributes_type(rows: DataFrame) -> str | None:
    """The SQL type of the struct `attributes`, where the rows have it."""
    if "attributes" not in rows.columns:
        return None
    fields = rows.select("attributes.*").dtypes
    return "struct<{}>".format(", ".join(f"{quoted(name)}: {kind}" for name, kind in fields))


def _attributes_ddl(rows: DataFrame) -> str:
    return f"attributes {kind}," if (kind := attributes_type(rows)) else ""
