"""On which days each campaign's conversions count, and the purchases that are conversions."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from themecast.allocation.rules.payments import PaymentTerms
from themecast.config.subjects import Subject
from themecast.runtime.remote import frame_of
from themecast.steps.features.outputs import standing_purchases
from themecast.steps.sources.outputs import allowed
from themecast.tables.decisions import CAMPAIGNS
from themecast.tables.learning import SENDS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MOST_IN_FULL = 200
"""On a day with more campaigns, a purchase would be a row for each of dozens. `outcomes` then has
it only for the campaigns that had sent to the customer, or had them as a control."""

_ROWS = pa.schema(
    {
        "day": pa.date32(),
        "campaign": "string",
        "topics": pa.list_(pa.string()),
        "value": pa.decimal128(24, 6),
        "share": "double",
        "ceiling": "double",
        "is_crowded": "bool",
    }
)


def first_running_day(workspace: Workspace) -> date | None:
    days = workspace.collect(CAMPAIGNS, ["as_of"], status="running")["as_of"]
    return min(days.unique().to_pylist(), default=None)


@dataclass(frozen=True)
class Calendar:
    """A row per campaign and day within the window of a day on which it ran, as it last ran."""

    workspace: Workspace
    since: date
    until: date

    @cached_property
    def frame(self) -> DataFrame:
        return frame_of(self.workspace.spark, self._rows)

    @property
    def is_crowded(self) -> bool:
        """Whether some day has more than `MOST_IN_FULL` campaigns."""
        return bool(self._rows["is_crowded"].to_numpy().any())

    def conversions(self, messages: DataFrame) -> DataFrame:
        """The purchases that `outcomes` holds, as events, given the messages of their windows."""
        from pyspark.sql import functions as F

        from themecast.outcomes.purchases import purchases

        events = purchases(self._bought(), self.frame.where("NOT is_crowded"))
        if not self.is_crowded:
            return events
        reach, keys = self.workspace.conf.outcomes.longest_window + 1, ["customer_id", "campaign"]
        days = slice(self.since - timedelta(reach), self.until)
        controls = self.workspace.read(SENDS, as_of=days).where("message_id IS NULL")
        pairs = messages.select(*keys, "as_of").union(controls.select(*keys, "as_of"))
        pairs = pairs.groupBy(*keys).agg(F.collect_list("as_of").alias("days"))
        return events.unionByName(self.on_crowded_days(pairs.withColumn("reach", F.lit(reach))))

    def on_crowded_days(self, among: DataFrame) -> DataFrame:
        """The events of some pairs of `customer_id` and `campaign`."""
        from themecast.outcomes.purchases import purchases

        return purchases(self._bought(), self.frame.where("is_crowded"), among)

    def valued(self, rows: DataFrame) -> DataFrame:
        """With the `value` that follows from `spend`, where a campaign's is a share of it."""
        from themecast.outcomes.purchases import with_share_values

        has_shares = self._rows["share"].to_numpy().any()
        return with_share_values(rows, self.frame) if has_shares else rows

    def _bought(self) -> DataFrame:
        workspace = self.workspace
        rows = standing_purchases(workspace, workspace.start_of(self.since))
        is_early = rows["timestamp"] < workspace.start_of(self.until)
        return rows.where(is_early & allowed(workspace.conf))

    @cached_property
    def _rows(self) -> pa.Table:
        outcomes, described = self.workspace.conf.outcomes, cache(_described)
        ran = self.workspace.collect(
            CAMPAIGNS,
            ["as_of", "campaign", "rules"],
            as_of=slice(self.since - timedelta(outcomes.longest_window), self.until),
            status="running",
        ).sort_by("as_of")
        days = {}
        for day, campaign, rules in zip(*(part.to_pylist() for part in ran.columns), strict=True):
            first, stop = max(day, self.since), day + timedelta(outcomes.window(campaign) + 1)
            for later in range((min(stop, self.until) - first).days):
                days[first + timedelta(later), campaign] = described(rules)
        counts = Counter(day for day, _ in days)
        rows = [
            own | {"day": day, "campaign": campaign, "is_crowded": counts[day] > MOST_IN_FULL}
            for (day, campaign), own in days.items()
        ]
        return pa.Table.from_pylist(rows, _ROWS)


def _described(stored: str) -> dict[str, Any]:
    rules = json.loads(stored)
    subject, terms = Subject.of(rules), PaymentTerms.of(rules["value"])
    return {
        "topics": sorted(subject.topics) if subject.converts_by_card else [],
        "value": None if terms.share else round(Decimal(rules["value"] or 0), 6),
        "share": terms.share,
        "ceiling": terms.ceiling,
    }
