"""Migrates `sends` from format 1, which kept no holdouts and no attributes, once."""

from datetime import date, timedelta

import pyarrow as pa

from themecast.allocation.rules.reasons import Reason
from themecast.response.sample import DAILY_SAMPLE
from themecast.runtime.remote import frame_of
from themecast.tables.decisions import CAMPAIGNS, DECISIONS
from themecast.tables.learning import SENDS
from themecast.workspace import Workspace


def upgrade_sends(workspace: Workspace, as_of: date) -> None:
    """Add the days' held-out customers from `decisions`, so that old outcomes measure an effect.

    Cut off, it runs again and gives the same rows.
    """
    conf, runs = workspace.conf, workspace.runs
    first = as_of - timedelta(max(conf.bandits.memory_days, conf.uplift.history_days))
    formats = {run.as_of: run.format_version for run in runs.of("decide")}
    days = sorted(day for day, format_ in formats.items() if day and day >= first and format_ == 1)
    if not days or any(run.format_version > 1 for run in runs.of("learn")):
        return
    rows = workspace.collect(CAMPAIGNS, ["as_of", "campaign", "position", "audience"]).to_pylist()
    decided = [
        row | {"period": conf.outcomes.window(row["campaign"]) + 1}
        for row in rows
        if row["as_of"] in days
    ]
    if not (decided and workspace.exists(SENDS)):
        return
    campaigns = frame_of(workspace.spark, pa.Table.from_pylist(decided))
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    from themecast.steps.learning.past_trials import with_attributes

    at, pair = F.col("position").cast("int"), F.xxhash64("customer_id", "campaign")
    is_due = F.pmod(F.pmod(pair, "period") - F.unix_date("as_of"), "period") == 0
    size = F.col("audience") * max(conf.holdout, 0.01) / F.col("period")
    rank = F.pmod(F.xxhash64(pair, "as_of"), F.lit(2**30)) / 2**30 * size
    mean = F.aggregate("scores", F.lit(0.0), lambda a, b: a + b) / F.size("scores")
    context = {
        "score": F.get("scores", at),
        "mean_score": mean,
        "messages_last_week": F.col("messages_last_week"),
    }
    controls = (
        workspace.read(DECISIONS)
        .where(F.col("as_of").isin(days) & (F.col("holdout") | (F.size("campaign_holdouts") > 0)))
        .join(F.broadcast(campaigns), "as_of")
        .where(
            F.get("reasons", at).isin(int(Reason.HOLDOUT), int(Reason.CAMPAIGN_HOLDOUT)) & is_due
        )
        .where(rank < DAILY_SAMPLE / F.size("scores"))
        .select(
            "as_of",
            "campaign",
            "customer_id",
            (rank * 2**32 / DAILY_SAMPLE).cast("long").alias("draw"),
            F.create_map(
                *(x for n, c in context.items() for x in (F.lit(n), c.cast("float")))
            ).alias("context"),
        )
    )
    stored = workspace.read(SENDS).where(F.col("as_of").isin(days))
    stored = stored.where(F.col("message_id").isNotNull() | F.col("sends").isNotNull())
    # Format 1 drew on another scale, on which its sends would crowd out all later ones.
    in_turn = Window.partitionBy("as_of", "campaign").orderBy("draw", "message_id")
    place = F.count("message_id").over(in_turn.rowsBetween(Window.unboundedPreceding, 0))
    stored = stored.withColumn("draw", (place * 2**32 / DAILY_SAMPLE).cast("long"))
    both = with_attributes(workspace, stored.unionByName(controls, allowMissingColumns=True))
    listed = ", ".join(f"'{day}'" for day in days)
    workspace.replace_where(SENDS, f"as_of IN ({listed})", workspace.if_few(both))
