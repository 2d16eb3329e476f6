"""Joins the sample in `sends` with its outcomes: the one path by which anything is learned."""

from __future__ import annotations

import json
import logging
from datetime import date, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from themecast import hash_random
from themecast.allocation.rules.catalogue import load_campaigns
from themecast.config.subjects import Subject
from themecast.ingest.text import key
from themecast.response.inputs import in_window
from themecast.response.policy import label
from themecast.response.sample import trials_of
from themecast.response.trials import Trials
from themecast.steps.history.outputs import half_replaced, has_unsent, unsent, with_former_names
from themecast.tables.decisions import CAMPAIGNS
from themecast.tables.learning import SENDS
from themecast.tables.outcomes import OUTCOMES
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

_KEYS = ["as_of", "customer_id", "campaign"]
_DAYS = pa.schema(
    {
        "as_of": pa.date32(),
        "campaign": "string",
        "label": "string",
        "window": "int32",
        "is_derived": "bool",
    }
)


def read_trials(workspace: Workspace, as_of: date, days: int, most: int) -> Trials:
    """Up to `most` trials of the `days` before this one, with the outcomes known when it began.

    Messages that were withheld or bounced reached nobody, and are left out.
    """
    first = as_of - timedelta(days)
    decided, within = _campaign_days(workspace, first, as_of), slice(first, as_of)
    draws = workspace.collect(SENDS, ["draw"], as_of=within)["draw"].to_numpy()
    if not (len(decided) and len(draws)):
        return Trials.of({}, sent=[])
    limit = int(np.partition(draws, most)[most]) if len(draws) > most else 2**32
    sends = workspace.collect(SENDS, as_of=within, draw=slice(0, limit))
    sends = sends.filter(pc.field("customer_id").is_valid())
    log.info("Learning from %s trials", f"{len(sends):,}")

    keys = sends.select([*_KEYS, "message_id"]).append_column("row", [np.arange(len(sends))])
    keys = keys.join(decided, ["as_of", "campaign"], join_type="inner")
    lags = _lags(workspace, keys.select([*_KEYS, "message_id", "window", "row"]), first, as_of)
    keys = keys.join(lags, "row").filter(~pc.field("is_lost").is_valid())
    keys = keys.sort_by([(name, "ascending") for name in _KEYS])
    sends = sends.take(keys["row"])
    ids = sends["customer_id"].combine_chunks().dictionary_encode()
    columns = {name: keys[name] for name in ("window", "converted", "credited", "clicked")} | {
        "customer": hash_random.text_keys(ids.dictionary.to_pylist()).view(np.int64)[ids.indices],
        "campaign": keys["label"],
        "scored_by": keys["label"],
        "sent": sends["message_id"].is_valid(),
    }
    trials = trials_of(pa.table({n: sends[n] for n in sends.column_names} | columns), as_of)
    scores = in_window(trials["score"], trials["window"] / workspace.conf.models.window_days)
    return trials.with_columns(score=scores, is_observed=_is_observed(keys))


def _campaign_days(workspace: Workspace, first: date, stop: date) -> pa.Table:
    """A row for each day and campaign that may be learned from, under today's name."""
    conf = workspace.conf
    campaigns = with_former_names(workspace, stop, load_campaigns(conf)).campaigns
    today = {key(name): c for c in campaigns for name in c.all_names}
    days = slice(first, stop)
    nights = workspace.collect(CAMPAIGNS, ["as_of", "night"], as_of=days, position=0).to_pylist()
    unsure = {row["as_of"] for row in nights if half_replaced(row)}

    @cache
    def described(name: str, rules: str) -> dict[str, Any]:
        subject, now = Subject.of(json.loads(rules)), today.get(key(name))
        return {
            "campaign": name,
            "label": label(now.all_names[0] if now else name, subject.name),
            "window": conf.outcomes.window(now.name if now else name),
            "is_derived": subject.converts_by_card and conf.outcomes.from_transactions,
        }

    stored = workspace.collect(CAMPAIGNS, ["as_of", "campaign", "rules"], as_of=days)
    rows = [
        described(row["campaign"], row["rules"]) | {"as_of": row["as_of"]}
        for batch in stored.to_batches(1_000)
        for row in batch.to_pylist()
        if row["as_of"] not in unsure
    ]
    return pa.Table.from_pylist(rows, _DAYS)


def _lags(workspace: Workspace, keys: pa.Table, first: date, as_of: date) -> pa.Table:
    """For each `row` of the keys that had an outcome: the days until each kind was first known."""
    from themecast.runtime.remote import frame_of

    spark = workspace.spark
    from pyspark.sql import functions as F

    trials, kind = frame_of(spark, keys), F.col("kind")
    pairs = _events(workspace, first, as_of).join(F.broadcast(trials), _KEYS[1:])
    lag = F.greatest(F.datediff(F.to_date("known_at"), "as_of"), F.lit(0))
    is_own = F.col("credited_to") == F.col("message_id")
    is_within = F.datediff("day", "as_of").between(0, F.col("window"))
    found = (
        pairs.where(is_own | is_within)
        .groupBy("row")
        .agg(
            F.min(F.when((kind == "conversion") & is_within, lag)).alias("converted"),
            F.min(F.when((kind == "conversion") & is_own, lag)).alias("credited"),
            F.min(F.when((kind == "click") & is_own, lag)).alias("clicked"),
            F.max(F.when((kind == "bounce") & is_own, True)).alias("is_lost"),
        )
    )
    return found.toArrow()


def _events(workspace: Workspace, first: date, as_of: date) -> DataFrame:
    from pyspark.sql import functions as F

    start, message = workspace.start_of(as_of), F.col("message_id").alias("credited_to")
    events = workspace.read(OUTCOMES, day=slice(first - timedelta(1), None)).where(
        F.col("kind").isin("conversion", "click", "bounce") & (F.col("known_at") < start)
    )
    events = events.select("customer_id", "campaign", "kind", "day", "known_at", message)
    if not has_unsent(workspace, first=first, last=as_of):
        return events
    withheld = unsent(workspace, first=first, last=as_of)
    withheld = withheld.select("customer_id", "campaign", F.lit("bounce").alias("kind"), message)
    return events.unionByName(withheld, allowMissingColumns=True)


def _is_observed(keys: pa.Table) -> pa.ChunkedArray:
    """Where conversions can only be reported and none is, a model would learn that none occur."""
    seen = keys["label"].filter(keys["converted"].is_valid()).unique()
    return pc.or_(keys["is_derived"], pc.is_in(keys["label"], seen))
