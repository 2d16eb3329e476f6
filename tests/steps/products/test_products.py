"""`products` and product campaigns, on a small simulated bank."""

import shutil
from datetime import date

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.readers import assert_other_readers_agree
from themecast import Themecast, simulation
from themecast.errors import ThemecastError, TryLaterError
from themecast.models.products.base import card_of
from themecast.simulation.holdings import PRODUCTS
from themecast.steps.learning.uplift_inputs import campaign_log
from themecast.steps.products.outputs import was_refreshed_since
from themecast.steps.products.products_inputs import ProductStore
from themecast.steps.products.products_night import products_tonight

BANK = simulation.Bank(300, 244, 30, date(2025, 1, 1))
JUNE, JULY, AUGUST, DAY = date(2025, 6, 1), date(2025, 7, 1), date(2025, 8, 1), date(2025, 7, 10)
NAMES = [product.name for product in PRODUCTS]
WITH_CARDS = 250
SETTINGS = {
    "products": {"models": ["network"], "network": {"epochs": 2}},
    "training": {"models": ["frequency"]},
    "report": {"nightly": False},
    "consent": "everyone",
    "holdout": 0,
    "exploration": 0,
}
CARD = {"name": "card", "product": "Credit Card", "value": 300}
DINE = {"name": "dine", "theme": "Restaurants", "value": 5}


@pytest.fixture(scope="module")
def held():
    wide = simulation.holdings(BANK).to_pandas()
    rows = wide.melt(["customer_id", "month", "age", "segment"], NAMES, "product", "held")
    return rows[rows.held == 1].drop(columns="held")


def open_bank(folder, spark, cards=True, **settings):
    given = {"workspace": folder / "workspace", "holdings": folder / "holdings"}
    given |= {"transactions": folder / "cards.parquet"} if cards else {}
    return Themecast(given | SETTINGS | settings, spark)


def table(folder, name, as_of=None):
    rows = (
        DeltaTable(folder / "workspace/tables" / name).to_pyarrow_dataset().to_table().to_pandas()
    )
    return rows if as_of is None else rows[rows.as_of == as_of]


def pairs(rows):
    return set(zip(rows.customer_id, rows["product"], strict=True))


def latest(held, month):
    known = held[held.month <= month]
    return known[known.month == known.groupby("customer_id").month.transform("max")]


@pytest.fixture(scope="module")
def night(spark, held, tmp_path_factory):
    """July's night. The file has July too, which must not be seen."""
    folder = tmp_path_factory.mktemp("products")
    (folder / "holdings").mkdir()
    held[held.month <= JULY].to_csv(folder / "holdings/all.csv", index=False)
    pq.write_table(simulation.transactions(BANK, range(WITH_CARDS)), folder / "cards.parquet")
    cast = open_bank(folder, spark, campaigns=[CARD, DINE], caps={"per_day": 1})
    return folder, cast, cast.nightly(DAY)


def test_every_product_not_held_last_month_is_ranked(night, held):
    rows, last = table(night[0], "product_recommendations"), latest(held, JUNE)

    everything = {(customer, name) for customer in last.customer_id for name in NAMES}
    assert pairs(rows) == everything - pairs(last) and set(rows.as_of) == {JULY}
    ordered = rows.sort_values(["customer_id", "rank"]).groupby("customer_id")
    assert (ordered.cumcount() + 1 == ordered.obj["rank"]).all()
    assert (ordered.probability.diff().dropna() <= 0).all()


def test_the_registered_model_gives_the_table_from_earlier_months_and_allowed_themes(night, held):
    import mlflow

    folder, cast, _ = night
    store = ProductStore(cast._workspace, DAY)
    version = store.history.champion()
    cards = table(folder, "transactions").query("amount > 0 and sensitive.isna()")
    cards["month"] = cards.known_at.dt.date.map(lambda day: day.replace(day=1))
    themes = cards.groupby(["customer_id", "month"]).theme.agg(list).rename("themes")
    rows = held[held.month < JULY].join(themes, ["customer_id", "month"])

    path = folder / "workspace/mlflow/runs" / version.run_id / "artifacts/model"
    found = mlflow.pyfunc.load_model(str(path)).predict(rows)

    stored = table(folder, "product_recommendations").merge(found, on=["customer_id", "product"])
    # The caller's rows carry no spending for a month in which the customer has no holdings row.
    has_gap = stored.customer_id.map(rows.groupby("customer_id").month.nunique()) < 6
    assert len(stored) == len(found) and has_gap.mean() < 0.2
    np.testing.assert_allclose(stored.probability_x[~has_gap], stored.probability_y[~has_gap], 1e-4)
    read = card_of(store.registry.files(version)).themes
    assert "Groceries" in read and "Pharmacies" not in read


def test_a_product_campaign_competes_on_the_windows_scale_and_never_reaches_a_holder(night, held):
    folder, cast, _ = night
    sent, last = table(folder, "messages"), latest(held, JUNE)
    holders = set(last.customer_id[last["product"] == "credit card"])

    cards = sent[sent.campaign == "card"].merge(
        table(folder, "product_recommendations"), on=["customer_id", "product"]
    )
    assert len(cards) == (sent.campaign == "card").sum() and not holders & set(cards.customer_id)
    np.testing.assert_allclose(
        cards.score, 1 - (1 - cards.probability.astype(float)) ** (7 / 31), 1e-4
    )
    assert cards.customer_id.astype(int).max() > WITH_CARDS
    decisions = table(folder, "decisions").merge(sent, on="customer_id")
    best = (np.stack(decisions.uplifts) * [CARD["value"], DINE["value"]]).argmax(axis=1)
    assert (decisions.campaign == np.array(["card", "dine"])[best]).all() and set(best) == {0, 1}
    assert "card: not sent: already holds the product" in str(cast.explain(min(holders), DAY))


def test_a_product_campaign_without_reported_conversions_teaches_uplift_nothing(night):
    log = campaign_log(night[1]._workspace, AUGUST)

    assert {row.label: row.is_measurable for row in log} == {
        "card: productcreditcard": False,
        "dine: restaurants": True,
    }


def test_similar_customers_are_the_nearest_by_cosine(night):
    rows = table(night[0], "product_customer_embeddings").set_index("customer_id").embedding
    cosines = pd.Series(np.stack(rows) @ rows.iloc[0], rows.index).iloc[1:]

    found = night[1].similar(rows.index[0], DAY, top=3).details["similar"]

    assert [row["customer_id"] for row in found] == list(cosines.nlargest(3).index)


def test_another_day_of_the_month_changes_nothing(night):
    assert not any(night[1].products(day).changed for day in (JULY, date(2025, 7, 20)))


def test_settings_that_cannot_work_are_refused(night, spark, tmp_path):
    misspelt = open_bank(night[0], spark, campaigns=[CARD | {"product": "credit cart"}])
    with pytest.raises(ThemecastError, match="Did you mean 'credit card'"):
        misspelt.decide(DAY, dry_run=True)
    with pytest.raises(ThemecastError, match="need card transactions"):
        open_bank(tmp_path, spark, cards=False, campaigns=[DINE]).nightly(DAY)
    with pytest.raises(ThemecastError, match="no holdings in the months before 2024-01"):
        night[1].products("2024-01-15")
    with pytest.raises(TryLaterError, match="pass --as-of 2025-08-01"):
        night[1].products("2026-01-15")


def test_holdings_alone_run_a_night_and_a_new_month_refreshes_it(
    spark, held, tmp_path, monkeypatch
):
    """July first arrives in part. Then the file is written again, with July alone."""
    monkeypatch.setattr(
        "themecast.steps.models.shards.ROWS_PER_SHARD", 800
    )  # enough to judge in Spark
    (tmp_path / "holdings").mkdir()
    july = held[held.month == JULY]
    part = july[july.customer_id < "000000100"]
    pd.concat([held[held.month < JULY], part, part]).to_parquet(tmp_path / "holdings/h.parquet")
    settings = {"products": {"models": ["frequency"]}, "campaigns": [CARD]}
    cast = open_bank(tmp_path, spark, cards=False, **settings)

    first = cast.products(AUGUST)

    assert "Missing or incomplete, so earlier holdings stand: 2025-07" in str(first)
    offered = pairs(table(tmp_path, "product_recommendations"))
    assert not offered & (pairs(latest(held, JUNE)) | pairs(part))

    july.to_parquet(tmp_path / "holdings/h.parquet")
    second = cast.nightly(AUGUST)

    assert second.counts["products.trained"] == 1 and "incomplete" not in str(second)
    last = latest(held, JULY)
    everything = {(customer, name) for customer in last.customer_id for name in NAMES}
    assert pairs(table(tmp_path, "product_recommendations")) == everything - pairs(last)
    lacks = set(last.customer_id) - set(last.customer_id[last["product"] == "credit card"])
    assert set(table(tmp_path, "messages").customer_id) == lacks


def test_bad_holdings_or_a_failed_training_need_not_stop_a_night(night, spark, monkeypatch):
    folder, ended = night[0], CARD | {"end": JUNE}
    (bad := folder / "bad.csv").write_text("customer_id,month,product\n1,soon,card\n")

    def tonight(campaign, **settings):
        cast = open_bank(folder, spark, campaigns=[campaign], **settings)
        return products_tonight(cast._workspace, DAY, allow_stale=False)

    assert "PRODUCTS FAILED" in str(tonight(ended, holdings=bad))
    with pytest.raises(ThemecastError, match="would be rejected"):
        tonight(CARD, holdings=bad)
    monkeypatch.setattr("themecast.steps.products.products_train.train", lambda *_: 1 / 0)
    result = tonight(CARD, products={"models": ["network"], "network": {"epochs": 3}})
    assert "TRAINING FAILED" in str(result) and result.counts["recommendations"]
    assert not was_refreshed_since(night[1]._workspace, DAY)


def test_a_forgotten_customer_is_not_loaded_again(night, spark, held, tmp_path):
    (tmp_path / "holdings").mkdir()
    cast = open_bank(tmp_path, spark, cards=False)
    held[held.month == JUNE].to_parquet(tmp_path / "holdings/june.parquet")
    cast.ingest()
    cast.forget("000000007")

    shutil.copy(night[0] / "holdings/all.csv", tmp_path / "holdings")
    cast.ingest()

    assert set(held.customer_id[held.month <= JULY]) - set(
        table(tmp_path, "holdings").customer_id
    ) == {"000000007"}


def test_other_readers_see_the_rows_that_spark_sees(night, spark):
    assert_other_readers_agree(spark, night[0] / "workspace", "products")
