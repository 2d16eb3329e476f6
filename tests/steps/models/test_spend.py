import numpy as np
import pytest

from tests.steps.models.bank import FIRST_NIGHT
from themecast.steps.decisions.decide import decide
from themecast.steps.features.features import features
from themecast.steps.models.outputs import window_probabilities
from themecast.steps.models.score import score
from themecast.steps.models.why import why
from themecast.tables.decisions import MESSAGES
from themecast.tables.scores import THEME_PREDICTIONS

CASHBACK = {"name": "shop", "theme": "Groceries", "value": "60%", "reward": "1% up to 0.50"}


def spends(workspace):
    rows = window_probabilities(workspace, FIRST_NIGHT, ["Groceries"], spends=True).toPandas()
    return rows.set_index("customer_id").expected_spends.str[0].sort_index()


@pytest.mark.slow
def test_the_published_spend_prices_a_campaigns_share(trained):
    plain, priced = trained(), trained(campaigns=[CASHBACK], consent="everyone")
    features(plain, FIRST_NIGHT)
    score(plain, FIRST_NIGHT)
    on_the_spot = spends(plain)

    score(priced, FIRST_NIGHT)
    decide(priced, FIRST_NIGHT)

    published = priced.collect(THEME_PREDICTIONS, theme="Groceries").to_pandas()
    published = published.set_index("customer_id")
    np.testing.assert_allclose(spends(priced), on_the_spot, 1e-5)
    np.testing.assert_allclose(published.expected_spend, on_the_spot[published.index], 1e-5)
    sent = priced.collect(MESSAGES).to_pandas().join(published, "customer_id", "inner", "_sent")
    uncapped = 0.01 * sent.expected_spend / sent.probability_in_window
    assert len(sent) and (uncapped > 0.5).any()
    np.testing.assert_allclose(
        sent.reward_per_conversion.astype(float), -uncapped * np.expm1(-0.5 / uncapped), 1e-3
    )
    explained = why(priced, FIRST_NIGHT, published.index[0], "Groceries").details
    chance = published.probability_in_window.iloc[0]
    assert explained["probability_in_window"] == pytest.approx(chance, rel=1e-4)
