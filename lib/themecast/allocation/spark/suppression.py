"""Reads the suppression lists: which campaigns each customer must not get."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from themecast.allocation.spark.consent import CUSTOMER
from themecast.config.lists import SuppressionSource
from themecast.errors import did_you_mean
from themecast.ingest.fields import Field
from themecast.ingest.lists import read_list
from themecast.ingest.rows import Rows
from themecast.ingest.text import NO_VALUE, flags, key, mask

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

FIELDS = (CUSTOMER, Field("campaign"))

_EVERY = {"all", "allcampaigns", *map(key, NO_VALUE)}
_STARTS_WITH_ALL = re.compile(r"[\W_]*all[\W_]", re.IGNORECASE)
_MOST_SHOWN = 10


class CampaignCells:
    """What a list's `campaign` cells mean, given the names that they may hold."""

    def __init__(self, names: Iterable[str], renamed: Mapping[str, str] | None = None) -> None:
        self._renamed = {key(old): new for old, new in (renamed or {}).items()}
        self._names = {key(name): name for name in (*(renamed or ()), *names)}

    def meaning(self, cell: str) -> list[str]:
        """The names in a cell, known or not, and their new ones; "" stands for every campaign."""
        names = self._written(cell)
        return names + [self._one(new) for name in names if (new := self._renamed.get(key(name)))]

    def _written(self, cell: str) -> list[str]:
        parts = [self._one(part.strip()) for part in re.split(r"[,;|\n]", cell) if part.strip()]
        if key(cell) not in self._names:
            return parts or [""]
        # A name may itself hold a comma. Where the cell reads both ways, both count.
        whole = [self._one(cell)]
        return whole if len(parts) < 2 or self._unknown(parts) else whole + parts

    def inspect(self, rows: Rows) -> None:
        """Reject the rows that name an unknown campaign."""
        cells = rows.values["campaign"]
        distinct = cells.filter(rows.good).drop_null().unique().to_pylist()
        faults = [(cell, name) for cell in distinct for name in self._unknown(self.meaning(cell))]
        for cell, name in faults[:_MOST_SHOWN]:
            hint = did_you_mean(name, self._names.values())
            reason = (
                f"there is no campaign {mask(name)[:80]!r}.{hint} Write `all` for every campaign. "
                "If it has a new name, give this list `renamed: {old: new}`; if it has ended or "
                "is not ours, name it under the list's `other_campaigns`"
            )
            rows.reject(flags(pc.equal(cells, cell)), reason)

    def resolve(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Rows of `FIELDS`, with one for each name in a cell."""
        for batch in batches:
            coded = batch["campaign"].fill_null("").dictionary_encode()
            meanings = map(self.meaning, coded.dictionary.to_pylist())
            names = pa.array(meanings, pa.list_(pa.string())).take(coded.indices)
            customers = batch["customer_id"].take(pc.list_parent_indices(names))
            yield pa.record_batch({"customer_id": customers, "campaign": names.flatten()})

    def _one(self, name: str) -> str:
        is_all = _STARTS_WITH_ALL.match(name) and key(name) not in self._names
        return "" if is_all or key(name) in _EVERY else self._names.get(key(name), name)

    def _unknown(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name and key(name) not in self._names]


def known_names(current: Sequence[str], decided: pa.Table) -> list[str]:
    """The campaigns that a list may name: today's, and former ones that surely just ended.

    A former one may have been renamed if any of today's was not yet set on its last day.

    Args:
        decided: `as_of` and `campaign`, for every decided day.
    """
    days = decided.group_by("as_of").aggregate([("campaign", "list")]).sort_by("as_of")
    set_with = {name: names for names in days["campaign_list"].to_pylist() for name in names}
    today = set(map(key, current))
    return [*sorted(n for n, names in set_with.items() if today <= set(map(key, names))), *current]


def read_suppressions(
    spark: SparkSession, sources: Sequence[SuppressionSource], campaigns: Sequence[str]
) -> DataFrame:
    """A row per listed customer: `suppressed`, as in `FACTS`. `campaigns` are the known names."""
    from pyspark.sql import functions as F

    def read(source: SuppressionSource) -> DataFrame:
        cells = CampaignCells([*source.other_campaigns, *campaigns], source.renamed)
        rows = read_list(spark, source, FIELDS, inspect=cells.inspect)
        return rows.mapInArrow(cells.resolve, rows.schema)

    rows = reduce(lambda rows, more: rows.unionByName(more), map(read, sources))
    return rows.groupBy("customer_id").agg(F.collect_set("campaign").alias("suppressed"))
