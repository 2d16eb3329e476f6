"""Each customer's scores for the campaigns' themes and products, in one frame."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from themecast.allocation.rules.rulebook import Rulebook
from themecast.errors import ThemecastError
from themecast.steps.models.outputs import scored_for, vocabulary, window_probabilities
from themecast.steps.products.outputs import product_probabilities, recommended
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


_LEAST_OVERLAP = 0.05


class CampaignScores(NamedTuple):
    rows: DataFrame
    """`customer_id`, `probabilities`, `model_version` and `is_fallback`."""
    subjects: list[str]
    """Those of `probabilities`, in order."""
    customers: int
    notes: Sequence[str] = ()


def scored_themes(workspace: Workspace, as_of: date) -> list[str]:
    """The themes that the day's model knows; none where there are only holdings."""
    return [] if has_holdings_alone(workspace) else vocabulary(workspace, as_of)


def has_holdings_alone(workspace: Workspace) -> bool:
    return not workspace.conf.transactions and bool(workspace.runs.of("products"))


def day_scores(workspace: Workspace, book: Rulebook) -> CampaignScores:
    """With a product campaign, customers who have holdings and no card are scored too.

    They score 0 in every theme. A product scores NaN unless the customer is known to lack it.
    """
    running = [campaign for campaign in book.campaigns if campaign.runs_on(book.as_of)]
    products = {str(c.subject): c.product for c in running if c.product}
    themes = None if has_holdings_alone(workspace) else _of_themes(workspace, book)
    if themes and not products:
        return themes
    from pyspark.sql import functions as F

    customers = recommended(workspace, book.as_of).counts["customers"]
    rows = product_probabilities(workspace, book.as_of, list(products.values()))
    nan = F.lit(float("nan"))
    chances = [F.coalesce(F.col("of_products")[at], nan) for at in range(len(products))]
    version, is_fallback = F.concat(F.lit("products "), "product_model_version"), F.lit(False)
    subjects, notes = list(products), list[str]()
    if themes:
        rows = rows.join(themes.rows, "customer_id", "full")
        everyone, subjects = rows.count(), subjects + themes.subjects
        notes = _overlap(themes.customers, customers, themes.customers + customers - everyone)
        customers = everyone
        stored = (F.col("probabilities")[at] for at in range(len(themes.subjects)))
        chances += [F.coalesce(chance, F.lit(0)) for chance in stored]
        version, is_fallback = (
            F.coalesce("model_version", version),
            F.coalesce("is_fallback", F.lit(True)),
        )
    rows = rows.select(
        "customer_id",
        F.array(*chances).cast("array<float>").alias("probabilities"),
        version.alias("model_version"),
        is_fallback.alias("is_fallback"),
    )
    return CampaignScores(rows, subjects, customers, notes)


def _overlap(with_cards: int, with_holdings: int, both: int) -> list[str]:
    """Under two ids, one person would be two customers, each with a cap of their own."""
    found = f"{both:,} of {with_cards:,} customers with cards have holdings under the same id"
    if both < _LEAST_OVERLAP * min(with_cards, with_holdings):
        raise ThemecastError(
            f"Only {found}, so product campaigns cannot share their caps. Give a customer the same "
            "`customer_id` in `transactions` and `holdings`, leading zeros included."
        )
    return [found] * (both < with_cards)


def _of_themes(workspace: Workspace, book: Rulebook) -> CampaignScores:
    run = scored_for(workspace, book.as_of)
    if not run.counts["customers"]:
        raise ThemecastError(f"No customer is scored for {book.as_of}. Run `themecast score`.")
    themes = [theme for theme in book.subjects if theme in run.record.vocabulary]
    rows = window_probabilities(workspace, book.as_of, themes)
    return CampaignScores(rows, themes, run.counts["customers"])
