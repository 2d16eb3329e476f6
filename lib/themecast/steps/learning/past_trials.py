"""Gives past sends what a night records of its own: a score, attributes and an outcome."""

from datetime import date

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from themecast.quoting import quoted
from themecast.steps.features.outputs import transaction_versions
from themecast.steps.sources.outputs import allowed, attribute_map, attribute_versions, latest_load
from themecast.tables.learning import PAST_SENDS
from themecast.workspace import Workspace

_HALF_LIFE, _PRIOR_DAYS = 60, 20
_KEYS = ["customer_id", "campaign", "as_of"]


def described(workspace: Workspace, sends: DataFrame, until: date) -> DataFrame:
    """Rows of `past_sends`. Where the source has no score, decayed frequency stands in for it.

    A campaign that says who converted is believed, and a blank is then a no. For any other the
    transactions tell, if they reach back that far and the customer was in them by then.
    """
    campaign = Window.partitionBy("campaign")
    rows = _with_purchases(workspace, workspace.scratch(sends), until)
    is_told = F.count("converted").over(campaign) > 0
    outcome = F.when(is_told, F.coalesce("converted", F.lit(False))).otherwise(F.col("bought"))
    rows = rows.withColumn("converted", outcome).where(F.col("converted").isNotNull())

    usual = F.try_divide(F.sum("count").over(campaign), F.sum("days").over(campaign))
    rate = (F.col("count") + usual * _PRIOR_DAYS) / (F.col("days") + _PRIOR_DAYS)
    unprompted = F.avg(F.when(~F.col("sent"), F.col("converted").cast("int"))).over(campaign)
    by_history = F.when(usual > 0, -F.expm1(-F.coalesce(rate, usual) * F.col("window")))
    score = F.greatest(F.coalesce("score", by_history, unprompted), F.lit(0.001))
    waited = F.col("window") + workspace.conf.outcomes.late_days + 1
    context = F.create_map(F.lit("score"), F.round(score, 6).cast("float"))
    rows = rows.withColumns({"context": context, "known_on": F.date_add("as_of", waited)})
    return with_attributes(workspace, rows).select(PAST_SENDS.arrow_schema.names)


def with_attributes(workspace: Workspace, rows: DataFrame) -> DataFrame:
    """The rows with their customers' attributes on `as_of`: in `context` and `attributes`."""
    if (versions := attribute_versions(workspace)) is None:
        return rows.withColumn("attributes", attribute_map({}, "string"))
    numbers, texts = dict[str, Column](), dict[str, Column]()
    for field in versions.schema.fields[3:]:
        kind = texts if isinstance(field.dataType, StringType) else numbers
        kind[field.name] = F.col(quoted(field.name))
    versions = versions.select(
        F.col("customer_id").alias("whose"),
        "known_at",
        "superseded_at",
        attribute_map(numbers, "float").alias("numbers"),
        attribute_map(texts, "string").alias("texts"),
    )
    start = F.col("as_of").cast("timestamp")
    stood = (F.col("known_at") < start) & F.coalesce(F.col("superseded_at") >= start, F.lit(True))
    joined = rows.join(versions, (F.col("customer_id") == F.col("whose")) & stood, "left")
    new = F.map_filter("numbers", lambda name, _: ~F.map_contains_key("context", name))
    context = F.coalesce(F.map_concat("context", new), "context")
    own = [name for name in rows.columns if name not in ("context", "attributes")]
    return joined.select(*own, context.alias("context"), F.col("texts").alias("attributes"))


def _with_purchases(workspace: Workspace, sends: DataFrame, until: date) -> DataFrame:
    """With `bought` within the window, and the decayed `count` of purchases over so many `days`.

    All three are null where the transactions cannot tell.
    """
    if not latest_load(workspace):
        nothing = {"bought": "boolean", "count": "double", "days": "double"}
        return sends.withColumns({name: F.lit(None).cast(kind) for name, kind in nothing.items()})
    is_purchase = F.col("superseded_at").isNull() & (F.col("amount") > 0) & allowed(workspace.conf)
    purchases = (
        transaction_versions(workspace)
        .where(is_purchase)
        .select(
            "customer_id", F.col("theme").alias("spent_on"), F.to_date("timestamp").alias("day")
        )
    )
    after, in_theme = F.datediff("day", "as_of"), F.col("spent_on") == F.col("theme")
    history = F.datediff("as_of", F.min("day"))
    found = (
        purchases.where(F.col("day") < until)
        .join(F.broadcast(sends.where(F.col("theme").isNotNull())), "customer_id")
        .groupBy(*_KEYS)
        .agg(
            F.max(in_theme & after.between(0, F.col("window"))).alias("bought"),
            F.sum(F.when(in_theme & (after < 0), 0.5 ** (-after / _HALF_LIFE)).otherwise(0)).alias(
                "count"
            ),
            ((1 - 0.5 ** (history / _HALF_LIFE)) * _HALF_LIFE / F.log(F.lit(2.0))).alias("days"),
        )
    )
    return sends.join(found.where(F.col("days") > 0), _KEYS, "left")
