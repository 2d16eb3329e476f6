"""Each customer's scores for the campaigns' themes, merchants and products, in one frame."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from themecast.allocation.rules.rulebook import Rulebook
from themecast.errors import ThemecastError
from themecast.features.events import EVENT, day_number
from themecast.features.ragged import Ragged
from themecast.ingest.merchants import merchant_ids
from themecast.runtime.samples import one_in, sample
from themecast.steps.features.outputs import stored_histories
from themecast.steps.models.outputs import scored_for, vocabulary, window_probabilities
from themecast.steps.products.outputs import product_probabilities, recommended
from themecast.steps.sources.outputs import theme_names
from themecast.subjects.fitting import PurchaseSample, fit_subjects, merchant_columns, needs_sample
from themecast.subjects.merchants import MerchantModel
from themecast.subjects.scores import SubjectScores
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

_LEAST_OVERLAP = 0.05
_MERCHANT_COLUMNS = (
    "customer_id string, for_merchants array<float>, "
    "merchant_scores array<struct<merchant:int,rate:float>>"
)


class CampaignScores(NamedTuple):
    rows: DataFrame
    """`customer_id`, `probabilities`, `model_version` and `is_fallback`; where campaigns need them,
    `merchant_scores` and `expected_spends`."""
    scoring: SubjectScores
    """How to read them."""
    customers: int
    notes: Sequence[str] = ()
    products: int = 0
    """How many of `probabilities`, from the first, are products."""

    def of_unscored(self, customers: DataFrame) -> DataFrame:
        """Rows for customers of whom no model knows: they score 0, and may hold any product."""
        from pyspark.sql import functions as F

        others = self.scoring.width - self.products
        columns = {
            "probabilities": F.concat(_repeated(_nan(), self.products), _repeated(0, others)),
            "model_version": F.lit("none"),
            "is_fallback": F.lit(True),
            "merchant_scores": F.array(),
            "expected_spends": _repeated(0, len(self.scoring.chances)),
        }
        kinds = self.rows.drop("customer_id").dtypes
        return customers.select("customer_id", *(columns[n].cast(t).alias(n) for n, t in kinds))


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
    if has_holdings_alone(workspace):
        return _of_products(workspace, book.as_of, products, None)
    cards = _of_cards(workspace, book, list(products))
    return _of_products(workspace, book.as_of, products, cards) if products else cards


def _of_cards(workspace: Workspace, book: Rulebook, products: Sequence[str]) -> CampaignScores:
    """Its `scoring` has these products first, and its `probabilities` do not yet."""
    run = scored_for(workspace, book.as_of)
    if not (customers := run.counts["customers"]):
        raise ThemecastError(f"No customer is scored for {book.as_of}. Run `themecast score`.")
    known = set(run.record.vocabulary)
    themes = list(dict.fromkeys(t for c in book.campaigns for t in c.themes if t in known))
    running = [campaign for campaign in book.campaigns if campaign.runs_on(book.as_of)]
    notes = [
        f"{c.name}: the model has no score for {theme!r}; it had too few purchases in training"
        for c in running
        for theme in c.themes
        if theme not in known
    ]
    spends = any(campaign.uses_spend and campaign.themes for campaign in running)
    rows = window_probabilities(workspace, book.as_of, themes, spends=spends)
    chances, subjects = [*products, *themes], [campaign.about for campaign in running]
    if not needs_sample(subjects):
        return CampaignScores(rows, SubjectScores.plain(chances), customers, notes)

    conf, histories = workspace.conf, stored_histories(workspace, book.as_of)
    histories = replace(histories, columns=("customer_id", "events"))
    events = _events(sample(workspace, histories, one_in(customers))["events"].combine_chunks())
    names = sorted({name for subject in subjects for name in subject.merchants})
    scoring, model = fit_subjects(
        subjects,
        chances,
        PurchaseSample(
            events, day_number(book.as_of), conf.models.window_days, conf.outcomes.late_days
        ),
        {name: at for at, name in enumerate(theme_names(workspace))},
        dict(zip(names, merchant_ids(pa.array(names, pa.string())).to_pylist(), strict=True)),
    )
    if model:
        from pyspark.sql import functions as F

        theirs = histories.frame(workspace).mapInArrow(
            partial(_merchant_rows, model), _MERCHANT_COLUMNS
        )
        rows = rows.join(theirs, "customer_id", "inner")
        rows = rows.withColumn("probabilities", F.concat("probabilities", "for_merchants"))
    return CampaignScores(rows.drop("for_merchants"), scoring, customers, notes)


def _merchant_rows(
    model: MerchantModel, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        columns = [batch["customer_id"], *merchant_columns(model, _events(batch["events"]))]
        yield pa.record_batch(columns, ["customer_id", "for_merchants", "merchant_scores"])


def _events(column: pa.Array) -> Ragged:
    return Ragged.from_binary(column, EVENT)


def _of_products(
    workspace: Workspace, as_of: date, products: dict[str, str], cards: CampaignScores | None
) -> CampaignScores:
    from pyspark.sql import functions as F

    customers = recommended(workspace, as_of).counts["customers"]
    rows = product_probabilities(workspace, as_of, list(products.values()))
    chances = F.array(*(F.coalesce(F.col("of_products")[n], _nan()) for n in range(len(products))))
    columns = {
        "probabilities": chances.cast("array<float>"),
        "model_version": F.concat(F.lit("products "), "product_model_version"),
        "is_fallback": F.lit(False),
    }
    scoring, notes = SubjectScores.plain(list(products)), list[str]()
    if cards:
        rows, scoring = rows.join(cards.rows, "customer_id", "full"), cards.scoring
        everyone = rows.count()
        both = cards.customers + customers - everyone
        notes, customers = [*cards.notes, *_overlap(cards.customers, customers, both)], everyone
        of_cards = F.coalesce("probabilities", _repeated(0, scoring.width - len(products)))
        columns = {
            "probabilities": F.concat(columns["probabilities"], of_cards),
            "model_version": F.coalesce("model_version", columns["model_version"]),
            "is_fallback": F.coalesce("is_fallback", F.lit(True)),
        }
        if "merchant_scores" in rows.columns:
            columns["merchant_scores"] = F.coalesce("merchant_scores", F.array())
        if "expected_spends" in rows.columns:
            own = F.coalesce("expected_spends", _repeated(0, len(scoring.chances) - len(products)))
            columns["expected_spends"] = F.concat(_repeated(0, len(products)), own)
    rows = rows.select("customer_id", *(column.alias(name) for name, column in columns.items()))
    return CampaignScores(rows, scoring, customers, notes, len(products))


def _nan() -> Column:
    from pyspark.sql import functions as F

    return F.lit(float("nan"))


def _repeated(value: Column | float, count: int) -> Column:
    from pyspark.sql import functions as F

    return F.array_repeat(F.lit(value).cast("float"), count)


def _overlap(with_cards: int, with_holdings: int, both: int) -> list[str]:
    """Under two ids, one person would be two customers, each with a cap of their own."""
    found = f"{both:,} of {with_cards:,} customers with cards have holdings under the same id"
    if both < _LEAST_OVERLAP * min(with_cards, with_holdings):
        raise ThemecastError(
            f"Only {found}, so product campaigns cannot share their caps. Give a customer the same "
            "`customer_id` in `transactions` and `holdings`, leading zeros included."
        )
    return [found] if both < with_cards else []
