"""What `products` reads: the holdings and spending of the months before the one it predicts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING, Any

from themecast.config.products import HoldingsSource
from themecast.digests import fingerprint
from themecast.errors import ThemecastError, TryLaterError
from themecast.ingest.holdings import attribute_kinds
from themecast.ingest.text import key
from themecast.models.products.months import MonthCount, span_of
from themecast.models.products.panel import Span, month_name, month_number, month_start
from themecast.steps.features.outputs import transaction_versions
from themecast.steps.models.outputs import ModelStore
from themecast.steps.sources.outputs import Part, allowed, labelling, parts_in_force, rows_of
from themecast.tables.products import PRODUCT_MODEL_MOVES
from themecast.training.history import Version
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

_STALE_MONTHS = 3
_POSTING_DAYS = 7
_PRODUCTS_PER_CELL, _PURCHASES_PER_CELL = 25, 8


class ProductStore(ModelStore):
    """The product models, which have a registered model of their own beside the themes'."""

    SETTINGS = SCORED_BY = "products"
    MOVES, NAME_SUFFIX = PRODUCT_MODEL_MOVES, "_products"

    def __init__(self, workspace: Workspace, as_of: date) -> None:
        super().__init__(workspace)
        self._past = PastMonths(workspace, as_of)

    def basis(self) -> dict[str, Any]:
        return self._past.basis

    def missing_input(self, version: Version) -> str | None:
        return None


@dataclass(frozen=True)
class PastMonths:
    """The months before that of `as_of`. Only `rows` and `span` need Spark."""

    workspace: Workspace
    as_of: date

    @property
    def source(self) -> HoldingsSource:
        if self.workspace.conf.holdings is None:
            raise ThemecastError(
                "The settings name no holdings. Add `holdings: {path: FILE}`, for a file with a "
                "row per customer_id, month and product, or with a column per product."
            )
        return self.workspace.conf.holdings

    @property
    def end(self) -> int:
        return month_number(self.as_of)

    @cached_property
    def parts(self) -> list[Part]:
        first = self.end - self.workspace.conf.products.history_months
        every = parts_in_force(self.workspace)
        parts = [part for part in every if first <= month_number(part.month) < self.end]
        if not any(part.products for part in parts):
            loaded = f"run from {every[0].month:%Y-%m} to {every[-1].month:%Y-%m}" if every else ""
            raise ThemecastError(
                f"There are no holdings in the months before {month_name(self.end)}: those loaded "
                f"{loaded or 'have no row'}. Check --as-of and the files under `holdings`."
            )
        return parts

    @cached_property
    def products(self) -> list[str]:
        names = {name for part in self.parts for name in part.products}
        wanted = set(map(key, self.source.products or names))
        return sorted(name for name in names if key(name) in wanted)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Of the attributes that the settings want and the files have."""
        given = {pair for part in self.parts for pair in part.kinds.items()}
        return dict(sorted(given & set(attribute_kinds(self.source).items())))

    @cached_property
    def basis(self) -> dict[str, Any]:
        """What gives a model's inputs and outputs their meaning."""
        conf = self.workspace.conf
        return {
            "holdings.products": self.products,
            "holdings.attributes": self.kinds,
            "themes": labelling(self.workspace) if conf.transactions else None,
            "sensitive_themes": sorted(conf.sensitive_themes) if conf.transactions else None,
        }

    @property
    def digest(self) -> str:
        """Changes when the holdings do, or how they are read."""
        parts = [(part.month, part.digest) for part in self.parts]
        return fingerprint([sorted(set(parts)), self.source.absent, self.source.complete_share])

    @cached_property
    def _holdings(self) -> DataFrame:
        """A row per customer and month. Of several files' attributes, the latest loaded count."""
        from pyspark.sql import functions as F

        rows = rows_of(self.workspace, self.parts)
        values = [
            F.try_element_at("numbers" if kind == "number" else "texts", F.lit(name))
            for name, kind in self.kinds.items()
        ]
        latest = [
            F.max_by(value, F.when(value.isNotNull(), F.struct("load", "file"))).alias(name)
            for name, value in zip(self.kinds, values, strict=True)
        ]
        held = F.array_intersect(F.lit(self.products), F.flatten(F.collect_list("products")))
        grouped = rows.groupBy("customer_id", _month_number(F.col("month")).alias("month"))
        attributes = [F.struct(*latest).alias("attributes")] if latest else []
        return self.workspace.scratch(grouped.agg(held.alias("products"), *attributes))

    @cached_property
    def counts(self) -> dict[int, MonthCount]:
        from pyspark.sql import Window
        from pyspark.sql import functions as F

        rows, by_month = self._holdings, Window.partitionBy("customer_id").orderBy("month")
        follows = F.lag("month").over(by_month) == F.col("month") - 1
        rows = rows.withColumn("before", F.when(follows, F.lag("products").over(by_month)))
        sums = rows.groupBy("month").agg(
            F.count("*"),
            F.array(*(F.count_if(F.array_contains("products", name)) for name in self.products)),
            F.sum(F.array_size("before")),
            F.sum(F.array_size(F.array_intersect("before", "products"))),
        )
        return {
            month: MonthCount(
                n, dict(zip(self.products, holders, strict=True)), had or 0, kept or 0
            )
            for month, n, holders, had, kept in sums.collect()
        }

    @cached_property
    def span(self) -> Span:
        return span_of(self.counts, self.end, self.source.absent, self.source.complete_share)

    def rows(self, with_themes: bool) -> DataFrame:
        """The rows of `Panel.from_arrow`."""
        rows = self._holdings
        if with_themes and self.workspace.conf.transactions:
            return rows.unionByName(self._spending, allowMissingColumns=True)
        return rows

    def cells(self, with_themes: bool) -> int:
        """The memory that `rows` take as a panel, counted in plain customer-months."""
        span, customers = self.span, max(count.customers for count in self.counts.values())
        cells = customers * (span.end - span.first) * ceil(len(span.products) / _PRODUCTS_PER_CELL)
        reads_themes = with_themes and self.workspace.conf.transactions
        return cells + (self._purchases // _PURCHASES_PER_CELL if reads_themes else 0)

    @cached_property
    def _purchases(self) -> int:
        return self._spending.selectExpr("sum(array_size(themes))").collect()[0][0] or 0

    @cached_property
    def _spending(self) -> DataFrame:
        """A purchase counts in the month in which it became known, as it stood at that month's end.

        One that became known more than a week after its own month is left out.
        """
        from pyspark.sql import functions as F

        rows, known = transaction_versions(self.workspace), F.col("known_at")
        month, superseded = _month_number(known), _month_number(F.col("superseded_at"))
        bought = rows.where(
            allowed(self.workspace.conf)
            & (F.col("amount") > 0)
            & (known < self.workspace.start_of(month_start(self.end)))
            & (month >= self.span.first)
            & (F.col("timestamp") >= F.date_sub(F.trunc(known, "month"), _POSTING_DAYS))
            & F.coalesce(superseded > month, F.lit(True))
        )
        grouped = bought.groupBy("customer_id", month.alias("month"))
        return self.workspace.scratch(grouped.agg(F.collect_list("theme").alias("themes")))

    def check_fresh(self) -> None:
        """Old holdings would offer people what they have acquired since."""
        latest = max(self.span.complete, default=self.span.first)
        if self.end - latest > _STALE_MONTHS:
            raise TryLaterError(
                f"The holdings look stale: the latest complete month before {month_name(self.end)} "
                f"is {month_name(latest)}. Add the missing months, or pass --as-of "
                f"{month_start(latest + 1)}. To go on all the same, set "
                "`holdings.allow_stale: true`."
            )

    def notes(self) -> list[str]:
        """Which months were not used, and what a missing row was taken to mean."""
        span, notes = self.span, []
        if gaps := [month for month in range(span.first, span.end) if month not in span.complete]:
            notes.append(
                f"Missing or incomplete, so earlier holdings stand: {_months(gaps)}. "
                "`holdings.complete_share` says what is complete."
            )
        if span.absent_holds_nothing and not self.source.absent:
            notes.append(
                "Products come and go here, so a customer without a row in a month holds nothing. "
                "If such rows are only missing, set `holdings.absent: unknown`."
            )
        return notes


def _months(months: Sequence[int]) -> str:
    return "..., " * (len(months) > 6) + ", ".join(map(month_name, months[-6:]))


def _month_number(day: Column) -> Column:
    from pyspark.sql import functions as F

    return 12 * (F.year(day) - 1970) + F.month(day) - 1
