from functools import cache

import numpy as np
import pytest

from tests.models import bank
from themecast.errors import ThemecastError
from themecast.features.events import days_of
from themecast.training.recall import recall
from themecast.training.retrieval import fit_two_tower

CONF = bank.settings(two_tower={"epochs": 3, "batch_size": 64, "merchants": 400})


@cache
def model():
    return fit_two_tower(bank.shards(), bank.SPLIT, CONF)


def test_new_merchants_are_ranked_by_the_product_of_the_embeddings():
    histories = bank.histories()
    products = model().customer_embeddings(histories) @ model().merchant_embeddings().T
    weights = np.exp(products) * model().catalogue.popularity
    for row in range(len(histories)):
        weights[
            row,
            np.isin(
                model().merchants, histories.events.take(slice(row, row + 1)).values["merchant"]
            ),
        ] = 0

    merchants, chances = model().retrieve(histories, 5, new_only=True)

    weights /= weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(chances, -np.sort(-weights)[:, :5], rtol=1e-4)
    np.testing.assert_allclose(
        np.take_along_axis(weights, model().catalogue.find(merchants), 1), chances, rtol=1e-4
    )


def test_recall_agrees_with_counting_customer_by_customer():
    timeline, found = bank.timeline(), {"all": [], "new": []}
    for customer in range(len(timeline)):
        own = slice(*timeline.events.offsets[customer : customer + 2])
        merchants, days = (
            timeline.events.values["merchant"][own],
            days_of(timeline.events.values[own]),
        )
        before = set(merchants[timeline.known[own] <= bank.END])
        visited = set(merchants[(days >= bank.END) & (days < bank.END + 7)])
        for kind, wanted in {"all": visited, "new": visited - before}.items():
            if before and wanted:
                best, _ = model().retrieve(
                    timeline.at(np.array([customer]), bank.END), 10, kind == "new"
                )
                found[kind].append(len(wanted & set(best[0])) / len(wanted))

    result = recall(model(), timeline, bank.END, ks=(10,))

    for kind, shares in found.items():
        assert (result + result).value(kind, "two-tower", 10) == pytest.approx(np.mean(shares))
    assert result.value("all", "two-tower", 10) > 0.9 * result.value("all", "frequency", 10) > 0.1
    assert len(result.lines()) == 2


def test_a_week_without_purchases_has_no_cases():
    assert recall(model(), bank.timeline(), bank.END + 100).lines() == []


def test_a_feed_without_merchants_is_refused():
    rows = bank.rows_and_names()[0]
    nameless = bank.shards_of(bank.with_column(rows, "merchant", np.zeros(len(rows), np.int32)))

    with pytest.raises(ThemecastError, match=r"transactions\.columns\.merchant"):
        fit_two_tower(nameless, bank.SPLIT, CONF)
