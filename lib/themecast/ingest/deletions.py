"""Takes back the transactions that were deleted or changed in a table, in Spark.

Rows have the form of `repeats.versions`. `start` is the start of the latest finished night, from
which every change counts.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import reduce

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from themecast.ingest.repeats import ID, as_copy, content, ended
from themecast.ingest.replacing import TAKEN_BACK
from themecast.ingest.table_state import UNDATED, TableRead

_BULK_SHARE, _BULK_ROWS = 1 / 5, 10


@dataclass(frozen=True)
class Deletions:
    """The stored rows that a table no longer has."""

    groups: DataFrame | None
    """The rows to take back, marked `is_gone`, and their equals, which `MERGE` removes too."""
    kept: int
    """How many stay stored all the same."""
    drops_old_days: bool

    def __add__(self, other: "Deletions") -> "Deletions":
        groups = [each for each in (self.groups, other.groups) if each is not None]
        return Deletions(
            reduce(lambda rows, more: rows.union(more), groups) if groups else None,
            self.kept + other.kept,
            self.drops_old_days or other.drops_old_days,
        )

    def remaining(self, current: DataFrame) -> DataFrame:
        """The stored rows without those that go. Their equals are to be stored anew."""
        if self.groups is None:
            return current
        keys = self.groups.select(_key().alias("key"))
        others = current.withColumn("key", _key()).join(keys, "key", "left_anti")
        others = others.select(current.columns)
        return others.union(as_copy(self.groups.where("NOT is_gone")).select(current.columns))

    def unrelated(self, superseded: DataFrame) -> DataFrame:
        """Without the earlier versions of the ids that go: a table may return to one of them."""
        if self.groups is None:
            return superseded
        return superseded.join(self.groups, ID, "left_anti").select(superseded.columns)

    def delayed(self, incoming: DataFrame, start: datetime | None) -> DataFrame:
        """The incoming rows. One that may replace a stored row is not known before `start`."""
        if self.groups is None or start is None:
            return incoming
        owner = F.coalesce(ID, "customer_id")
        changed = self.groups.select(owner.alias("changed")).distinct()
        rows = incoming.join(changed, owner == F.col("changed"), "left")
        floor = F.when(F.col("changed").isNotNull(), F.lit(start))
        return rows.withColumn("known_at", F.greatest("known_at", floor)).select(incoming.columns)

    def endings(self, new: DataFrame, start: datetime | None) -> DataFrame:
        """The rows of `groups`, ended. One whose id is among the new rows was corrected."""
        assert self.groups is not None
        successors = new.where("export >= 0").groupBy(ID).agg(F.min("known_at").alias("next"))
        end = F.when(F.col("is_gone"), F.greatest("next", F.lit(start).cast("timestamp")))
        rows = ended(
            self.groups.join(successors, ID, "left"), TAKEN_BACK, F.greatest("known_at", end)
        )
        reason = F.when(F.col("next").isNull(), F.col("reason")).otherwise("corrected")
        return rows.withColumn("reason", reason).select(new.columns)


NO_DELETIONS = Deletions(None, 0, drops_old_days=False)


def find_deletions(
    table: TableRead,
    stored: DataFrame,
    incoming: DataFrame,
    scratch: Callable[[DataFrame], DataFrame],
) -> Deletions:
    """Compare the rows stored from a table with those that it has on the days that were read."""
    day = F.to_date("timestamp")
    if table.extent == "days":
        dates = [F.lit(changed).cast("date") for changed in table.changed_days]
        stored = stored.where(day.between(dates[0], dates[-1]) & day.isin(dates))
    sides = stored.withColumn("is_new", F.lit(False)), incoming.withColumn("is_new", F.lit(True))
    # A changed row keeps its id, or else as a rule its customer and time.
    purchase = F.coalesce(ID, F.concat_ws(" ", "customer_id", F.unix_micros("timestamp")))
    rows = sides[0].union(sides[1]).withColumns({"purchase": purchase, "key": _key()})
    same, equal = Window.partitionBy("purchase"), Window.partitionBy("purchase", "key")
    held, copy = F.count_if("is_new"), F.row_number().over(equal.orderBy("is_new", "known_at"))
    marks = {
        "day": day.cast("string"),
        "is_gone": ~F.col("is_new") & (copy > held.over(equal)),
        "has_gone": F.count_if(~F.col("is_new")).over(equal) > held.over(equal),
        "is_replaced": held.over(same) > 0,
    }
    rows = rows.repartition("purchase").withColumns(marks)
    tests = "NOT is_new", "is_new", "is_gone", "is_gone AND NOT is_replaced"
    counts = rows.groupBy("day").agg(*(F.count_if(F.expr(test)) for test in tests)).collect()
    had, has, gone, lost = ({row[0]: row[at] for row in counts if row[at]} for at in range(1, 5))

    unread = {}
    if table.extent == "days" and table.state:
        unchanged = table.state.days.keys() - {UNDATED, *table.changed_days}
        unread = {name: table.state.days[name][0] for name in unchanged}
    first = min([*has, *unread], default="9999")
    until = last_day_kept(had | unread, lost, first)
    kept = sum(count for name, count in lost.items() if name <= until)
    groups = None
    if any(name > until for name in gone):
        groups = rows.where(F.col("has_gone") & ~F.col("is_new") & (F.col("day") > until))
        groups = scratch(groups.select(*stored.columns, "is_gone"))
    return Deletions(groups, kept, drops_old_days=any(name < first for name in lost))


def last_day_kept(had: Mapping[str, int], lost: Mapping[str, int], first: str) -> str:
    """The last day whose deleted rows stay stored; "" if none do.

    A table that holds only recent days, or was overwritten with one day's rows, must not erase
    the history. So rows stay if they are older than the table's first day, or if the table has
    lost a fifth of its rows up to their day.

    Args:
        had, lost: By ISO day, the table's rows before the load and those that it has lost.
    """
    last, rows, missing = max((day for day in lost if day < first), default=""), 0, 0
    for day in sorted(day for day in had if day >= first):
        rows, missing = rows + had[day], missing + lost.get(day, 0)
        if day in lost and missing >= max(_BULK_ROWS, _BULK_SHARE * rows):
            last = day
    return last


def _key() -> Column:
    return F.xxhash64(ID, content(), "file")
