"""Adds the customers who have no transactions, for the campaigns that need none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from functools import reduce
from typing import TYPE_CHECKING

from themecast.allocation.rules.rulebook import Rulebook
from themecast.config.campaigns import Campaign
from themecast.ingest.loose_ids import loose_column
from themecast.steps.decisions.decide_scores import CampaignScores, has_holdings_alone
from themecast.steps.sources.outputs import (
    forgotten_among,
    latest_customer_load,
    parts_in_force,
    rows_of,
)
from themecast.tables.ingest import CUSTOMERS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_LEAST_OVERLAP = 0.05


def needing_no_score(book: Rulebook) -> list[Campaign]:
    """The day's campaigns that may go to someone of whom no model knows."""
    return [
        c
        for c in book.campaigns
        if c.runs_on(book.as_of) and not c.product and (c.mandatory or not c.about.topics)
    ]


def with_unscored(
    workspace: Workspace,
    book: Rulebook,
    scores: CampaignScores,
    consenting: DataFrame | None,
    listed: DataFrame | None,
) -> CampaignScores:
    """With rows for those known only from the customers file, holdings, consent or an audience.

    An id that is a known one in another spelling, such as without its zeros, is no new customer:
    they would have two caps. Nor is one that was forgotten.

    Args:
        consenting: The `customer_id` of each yes in the consent list.
        listed: That of each row in the audience lists of `needing_no_score`.
    """
    if not (campaigns := needing_no_score(book)):
        return scores
    sources = {"an audience list": listed}
    if not all(campaign.audience_lists for campaign in campaigns):
        sources = _stored(workspace, book.as_of) | {"the consent list": consenting} | sources
    elif listed is not None and consenting is not None:
        sources = {"an audience list": _spelt_as(listed, consenting)}
    found = {name: rows for name, rows in sources.items() if rows is not None}
    if not found:
        return scores
    from pyspark.sql import functions as F

    people = _by_key([scores.rows, *found.values()])
    if (forgotten := forgotten_among(workspace, people.where("source > 0"))) is not None:
        people = people.join(forgotten, "customer_id", "left_anti")
    people = workspace.scratch(people.where("sources <> 1"))
    source, sums = F.col("source"), []
    for at in range(1, len(found) + 1):
        is_in = F.col("sources").bitwiseAND(1 << at) != 0
        sums += [F.count_if(source == at), F.count_if(is_in & (source == 0)), F.count_if(is_in)]
    counts = iter(people.agg(*sums).collect()[0])
    by_source = {name: (next(counts), next(counts), next(counts)) for name in found}
    if not (added := sum(new for new, *_ in by_source.values())):
        return scores
    return scores._replace(
        rows=scores.rows.unionByName(scores.of_unscored(people.where(source > 0))),
        customers=scores.customers + added,
        notes=[*scores.notes, *_notes(by_source, scores.customers)],
    )


def _stored(workspace: Workspace, as_of: date) -> dict[str, DataFrame | None]:
    """Where there are transactions, the customers file is among the features already."""
    sources: dict[str, DataFrame | None] = {}
    if has_holdings_alone(workspace) and (load := latest_customer_load(workspace)):
        rows = workspace.read(CUSTOMERS).where(f"load <= {load}")
        sources["the customers file"] = rows.where(rows["known_at"] < workspace.start_of(as_of))
    parts = parts_in_force(workspace) if workspace.conf.holdings else []
    if past := [part for part in parts if part.month < as_of.replace(day=1)]:
        sources["holdings"] = rows_of(workspace, [p for p in past if p.month == past[-1].month])
    return sources


def _spelt_as(listed: DataFrame, consenting: DataFrame) -> DataFrame:
    """A yes holds for its exact id alone, so the consent list's spelling is the customer's."""
    from pyspark.sql import functions as F

    key = loose_column("customer_id").alias("key")
    theirs = consenting.select(key, F.col("customer_id").alias("agreed"))
    rows = listed.select("customer_id", key).join(theirs, "key", "left")
    return rows.select(F.coalesce("agreed", "customer_id").alias("customer_id"))


def _by_key(frames: Sequence[DataFrame]) -> DataFrame:
    """A row per loose id: its first `source`, its `customer_id` there, and `sources` as bits."""
    from pyspark.sql import functions as F

    numbered = (
        rows.select("customer_id", F.lit(at).alias("source"), F.lit(1 << at).alias("bit"))
        for at, rows in enumerate(frames)
    )
    first = F.min(F.struct("source", "customer_id")).alias("first")
    return (
        reduce(lambda rows, more: rows.union(more), numbered)
        .where(F.col("customer_id").isNotNull())
        .groupBy(loose_column("customer_id"))
        .agg(first, F.bit_or("bit").alias("sources"))
        .select("first.*", "sources")
    )


def _notes(by_source: Mapping[str, tuple[int, int, int]], scored: int) -> list[str]:
    """From each source's ids that are added, that are scored, and all of them."""
    added = [f"{new:,} from {name}" for name, (new, *_) in by_source.items() if new]
    notes = [f"Customers with no transactions, for campaigns that need none: {', '.join(added)}"]
    for name, (_, known, ids) in by_source.items():
        # An audience such as those who never used their card may rightly have no scored customer.
        if name != "an audience list" and known < _LEAST_OVERLAP * min(ids, scored):
            notes.append(
                f"ALERT: Only {known:,} of the {ids:,} ids in {name} are those of scored "
                "customers. Check that it has the same ids as the transactions."
            )
    return notes
