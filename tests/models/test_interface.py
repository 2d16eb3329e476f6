"""What every next-theme model promises."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models import bank
from themecast.config.models import BUILT_IN
from themecast.errors import ThemecastError
from themecast.features.events import ThemeNames
from themecast.features.point_in_time import PointInTimeEvents
from themecast.models.base import is_fallback
from themecast.models.explain import explain
from themecast.models.files import from_files, to_files
from themecast.training.labels import Labels


@pytest.fixture(scope="module", params=[*BUILT_IN, "own"])
def model(request):
    return bank.fitted(request.param)


def assert_close(left, right):
    np.testing.assert_allclose(np.stack(left), np.stack(right), atol=2e-6)


def test_predictions_are_probabilities(model):
    next_theme, in_window = model.predict(bank.histories())

    assert next_theme.shape == in_window.shape == (len(bank.timeline()), len(model.card.vocabulary))
    np.testing.assert_allclose(next_theme.sum(axis=1), 1, atol=1e-5)
    assert next_theme.min() > 0 and in_window.min() >= 0 and in_window.max() <= 1


def test_it_beats_popularity_and_expects_as_many_purchases_as_are_made(model):
    card, histories = model.card, bank.histories()
    outcomes = Labels(bank.timeline(), 7).at(np.arange(len(histories)), bank.END)
    targets, bought = outcomes.dense(
        card.vocabulary.columns(histories.theme_names), len(card.vocabulary)
    )

    next_theme, in_window = model.predict(histories)

    assert (targets * np.log(next_theme)).sum() > (targets * np.log(card.popularity)).sum()
    assert ((in_window - bought) ** 2).sum() < ((np.array(card.base_rates) - bought) ** 2).sum()
    assert in_window.sum() == pytest.approx(bought.sum(), rel=0.25)


def test_files_give_the_same_model(model):
    again = from_files(to_files(model))

    assert again.card == model.card
    np.testing.assert_array_equal(again.predict(bank.histories()), model.predict(bank.histories()))


def test_files_of_another_format_are_refused(model):
    files = to_files(model)
    files["card.json"] = json.dumps(json.loads(files["card.json"]) | {"format": 0}).encode()

    with pytest.raises(ThemecastError, match="another version"):
        from_files(files)


@settings(max_examples=8)
@given(rows=st.lists(st.integers(0, bank.BANK.customers), min_size=1, max_size=6))
def test_a_row_does_not_depend_on_its_neighbours(model, rows):
    together = np.stack(model.predict(bank.histories()))

    assert_close(model.predict(bank.histories().take(np.array(rows))), together[:, rows])


def test_no_rows_give_no_predictions(model):
    next_theme, _ = model.predict(bank.histories().take(slice(0)))

    assert next_theme.shape == (0, len(model.card.vocabulary))


@pytest.mark.parametrize("rows", [slice(None), slice(-1, None)], ids=["among others", "alone"])
def test_a_new_customer_gets_the_flagged_fallback(model, rows):
    histories = bank.histories().take(rows)

    assert is_fallback(histories)[-1]
    assert_close(
        np.stack(model.predict(histories))[:, -1], (model.card.popularity, model.card.base_rates)
    )


def test_a_customer_idle_for_decades_is_unlikely_to_spend(model):
    recent, idle = (
        model.predict(bank.histories(day).take(slice(-1))) for day in (bank.END, 40_000)
    )

    assert np.isfinite(idle).all() and idle.in_window.mean() < recent.in_window.mean()


def test_theme_ids_do_not_matter(model):
    reversed_ids = PointInTimeEvents.from_arrow(
        *bank.renumbered(*bank.rows_and_names()), bank.RETENTION
    )

    prediction = model.predict(reversed_ids.at(np.arange(len(reversed_ids)), bank.END))

    assert_close(prediction, model.predict(bank.histories()))


def test_themes_that_it_never_saw_count_as_other(model):
    histories = bank.histories().take(slice(-1))
    names = ThemeNames(name and f"new {name}" for name in histories.theme_names)

    next_theme, _ = model.predict(replace(histories, theme_names=names))

    np.testing.assert_allclose(next_theme.sum(axis=1), 1, atol=1e-5)
    assert next_theme.mean(axis=0).argmax() == model.card.vocabulary.other


@pytest.mark.parametrize("name", ["xgboost", "transformer"])
def test_a_lost_attribute_is_refused_by_name(name):
    histories = bank.histories()
    without_age = replace(histories, attributes=histories.attributes.drop_columns("age"))

    with pytest.raises(ThemecastError, match="attribute 'age'"):
        bank.fitted(name).predict(without_age)


def test_an_effect_is_the_change_from_deleting_that_purchase(model):
    timeline, (rows, names) = bank.timeline(), bank.rows_and_names()
    customer = int(timeline.events.lengths.argmax())

    found = explain(model, timeline, customer, bank.END)

    assert len(found.events) == bank.RETENTION.length
    assert (found.attention is not None) == (model.card.name == "transformer")
    place, column = np.abs(found.effects).argmax(), model.card.vocabulary.column_of[found.theme]
    is_it = [rows[name].to_numpy() == found.events[name][place] for name in ("time", "mills")]
    deleted = PointInTimeEvents.from_arrow(
        rows.filter(pa.array(~np.all(is_it, axis=0))), names, bank.RETENTION
    )
    without = np.stack(model.predict(deleted.at(np.array([customer]), bank.END)))[:, 0, column]
    effects = found.effects[place], found.window_effects[place]
    assert_close(without + effects, (found.probability, found.probability_in_window))


def test_explaining_needs_a_known_theme_but_no_history(model):
    new = len(bank.timeline()) - 1

    assert len(explain(model, bank.timeline(), new, bank.END, "5411").effects) == 0
    with pytest.raises(ThemecastError, match="Did you mean '5411'"):
        explain(model, bank.timeline(), new, bank.END, "5411 ")
