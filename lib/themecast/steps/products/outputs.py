"""What other stages may use of the products: a month's record and recommendations."""

from __future__ import annotations

from calendar import monthrange
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from themecast.config.campaigns import Campaign
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.text import key
from themecast.runtime.runs import CachedRecord, Run
from themecast.steps.products.products_inputs import PastMonths, ProductStore
from themecast.tables import Table
from themecast.tables.products import PRODUCT_RECOMMENDATIONS
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

__all__ = [
    "PastMonths",
    "ProductStore",
    "ProductsRecord",
    "month_run",
    "product_probabilities",
    "recommended",
    "was_refreshed_since",
    "with_products",
]


class ProductsRecord(CachedRecord):
    step = "products"
    day: date
    tried: str | None
    """A digest of the recipes that have been judged; None if training failed."""
    transactions: int
    """The latest load."""
    model: str
    model_version: str
    products: list[str]
    top_products: dict[str, int]
    """For how many customers each product comes first."""
    standing: list[str]
    """The lines of the summary that hold for the whole month."""

    def rows(self, as_of: date) -> tuple[Table, dict[str, Any]]:
        month = as_of.replace(day=1)
        return PRODUCT_RECOMMENDATIONS, {"as_of": month, "model_version": self.model_version}


def month_run(workspace: Workspace, as_of: date) -> Run[ProductsRecord] | None:
    """The latest run of `products` for any day of this day's month."""
    month, runs = as_of.replace(day=1), reversed(workspace.runs.of(ProductsRecord))
    return next((run for run in runs if run.as_of and run.as_of.replace(day=1) == month), None)


def recommended(workspace: Workspace, as_of: date) -> Run[ProductsRecord]:
    """That run, whose rows must still be there."""
    run = month_run(workspace, as_of)
    if not (run and workspace.runs.is_current(run)):
        raise ThemecastError(
            f"{as_of:%Y-%m} has no product recommendations. "
            f"Run `themecast products --as-of {as_of}`."
        )
    return run


def was_refreshed_since(workspace: Workspace, day: date) -> bool:
    """Whether the month's recommendations are no longer those that this day was decided on."""
    runs, decided = workspace.runs.of(ProductsRecord), workspace.runs.latest("decide", day)
    month = [run for run in runs if run.as_of and run.as_of.replace(day=1) == day.replace(day=1)]
    then = [run for run in month if decided and run.finished_at < decided.finished_at]
    return bool(month) and (not then or then[-1].record.cache_key != month[-1].record.cache_key)


def with_products(
    workspace: Workspace, as_of: date, campaigns: Sequence[Campaign]
) -> tuple[Campaign, ...]:
    """The campaigns with their products spelt as the holdings do. Those that run must be there."""
    running = [c for c in campaigns if c.product and c.runs_on(as_of)]
    run = recommended(workspace, as_of) if running else workspace.runs.latest(ProductsRecord)
    names = {key(name): name for name in run.record.products} if run else {}
    for campaign in running:
        if campaign.product and key(campaign.product) not in names:
            hint = did_you_mean(campaign.product, names.values())
            raise ThemecastError(
                f"Campaign {campaign.name!r} names the product {campaign.product!r}, which nobody "
                f"has held.{hint or ' Products include ' + ', '.join([*names.values()][:8]) + '.'}"
            )
    return tuple(
        c.model_copy(update={"product": c.product and names.get(key(c.product), c.product)})
        for c in campaigns
    )


def product_probabilities(workspace: Workspace, as_of: date, products: Sequence[str]) -> DataFrame:
    """A row per customer with `of_products`, in this order, and `product_model_version`.

    Each is the chance of acquiring the product within the scoring window, as for a theme: the
    month's chance, at an even rate over its days. It is null for a product that is held.
    """
    from pyspark.sql import functions as F

    rows = workspace.read_day(PRODUCT_RECOMMENDATIONS, as_of.replace(day=1))
    share = workspace.conf.models.window_days / monthrange(as_of.year, as_of.month)[1]
    in_window = 1 - F.pow(1 - F.col("probability").cast("double"), share)
    each = [F.max(F.when(F.col("product") == name, in_window)) for name in products]
    return rows.groupBy("customer_id").agg(
        F.array(*each).cast("array<float>").alias("of_products"),
        F.max("model_version").alias("product_model_version"),
    )
