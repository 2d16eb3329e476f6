import numpy as np
import pytest

from tests.readers import assert_other_readers_agree
from tests.steps.models.bank import BANK, FIRST_NIGHT
from themecast.errors import ThemecastError
from themecast.features.events import day_number
from themecast.features.point_in_time import PointInTimeEvents
from themecast.models.files import from_files
from themecast.steps.features.events import event_rows
from themecast.steps.features.features import features
from themecast.steps.models.champion import ModelStore, champion
from themecast.steps.models.embeddings import embeddings
from themecast.steps.models.merchants import merchants
from themecast.steps.models.why import why
from themecast.steps.sources.ingest import theme_names
from themecast.tables import training as tables
from themecast.tables.ingest import TRANSACTIONS

CUSTOMER = "000000001"


def histories(workspace):
    """Everyone's, in the order of their ids."""
    rows = event_rows(workspace, FIRST_NIGHT).toArrow()
    timeline = PointInTimeEvents.from_arrow(
        rows, theme_names(workspace), workspace.conf.features.retention()
    )
    return timeline.at(np.arange(len(timeline)), day_number(FIRST_NIGHT))


def purchases(workspace):
    rows = workspace.collect(TRANSACTIONS).to_pandas()
    known = rows.known_at < workspace.start_of(FIRST_NIGHT)
    return rows[known & (rows.amount > 0) & rows.sensitive.isna()]


def test_the_exported_embeddings_are_the_transformers(trained):
    workspace = trained()
    features(workspace, FIRST_NIGHT)
    embeddings(workspace, FIRST_NIGHT)

    store = ModelStore(workspace)
    model = from_files(store.registry.files(store.history.versions["3"]))
    customers = workspace.collect(tables.CUSTOMER_EMBEDDINGS).sort_by("customer_id")
    expected = model.customer_embeddings(histories(workspace))
    np.testing.assert_allclose(customers["embedding"].to_pylist(), expected, atol=1e-5)
    themes = workspace.collect(tables.THEME_EMBEDDINGS).to_pandas().set_index("theme").embedding
    names = list(model.card.vocabulary.names)
    np.testing.assert_array_equal(np.stack(themes[names]), model.theme_embeddings())
    assert_other_readers_agree(workspace.spark, workspace.folder, "embeddings")


def test_new_merchants_are_ranked_named_and_never_visited_or_sensitive(trained):
    workspace = trained()
    result = merchants(workspace, FIRST_NIGHT, top=5, new_only=True)
    found, bought = (
        workspace.collect(tables.MERCHANT_RECOMMENDATIONS).to_pandas(),
        purchases(workspace),
    )
    by_customer = found.sort_values("rank").groupby("customer_id")
    assert by_customer["rank"].agg(tuple).tolist() == [(1, 2, 3, 4, 5)] * BANK.customers
    assert by_customer.score.is_monotonic_decreasing.all()
    assert found.merge(bought, on=["customer_id", "merchant"]).empty
    assert found.merchant.isin(bought.merchant).all()
    assert "Recall@5, new merchants" in repr(result)
    assert_other_readers_agree(workspace.spark, workspace.folder, "merchants")


def test_why_explains_the_champions_prediction_and_stores_no_purchase(trained):
    workspace = trained()
    result = why(workspace, FIRST_NIGHT, CUSTOMER)
    model = from_files(champion(workspace, FIRST_NIGHT).files)
    expected = model.predict(histories(workspace)).next_theme[0]
    assert result.details["theme"] == model.card.vocabulary.names[expected.argmax()]
    assert result.details["probability"] == pytest.approx(expected.max(), abs=1e-6)
    own = purchases(workspace).query("customer_id == @CUSTOMER").sort_values("timestamp").tail(100)
    assert [each["merchant"] for each in result.details["purchases"]] == own.merchant.tolist()
    assert not workspace.runs.of("why")


def test_why_refuses_an_unknown_customer_without_repeating_the_id(trained):
    with pytest.raises(ThemecastError, match="leading zeros") as error:
        why(trained(), FIRST_NIGHT, "4111111111111111")
    assert "4111" not in str(error.value)
