from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.models import bank
from themecast.config.models import BUILT_IN, Models
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.models.files import to_files
from themecast.training import shards as shards_module
from themecast.training.fit import fit
from themecast.training.recipes import recipe_of
from themecast.training.splits import Split


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_fit_ignores_later_rows_row_order_and_theme_ids(name):
    rows, names = bank.rows_and_names()
    earlier = rows.filter(pc.field("known") <= bank.END)
    shuffled = earlier.take(np.random.default_rng(0).permutation(len(earlier)))
    other_rows, other_names = bank.renumbered(shuffled, (*names, "first seen later"))

    one, other = (
        to_files(fit(name, shards, bank.SPLIT, bank.settings(), bank.DEFINITIONS))
        for shards in (bank.shards(), bank.shards_of(other_rows, names=other_names))
    )

    assert len(earlier) < len(rows) and one == other


@pytest.mark.parametrize("name", BUILT_IN)
def test_rare_themes_share_other_and_keep_their_probability(name):
    model = fit(
        name,
        bank.shards(),
        bank.SPLIT,
        bank.settings(max_themes=5, xgboost={"trees": 30, "rows": 9000}),
    )

    next_theme, _ = model.predict(bank.histories())

    assert len(model.card.vocabulary) == 6
    assert next_theme[:, -1].mean() == pytest.approx(model.card.popularity[-1], abs=0.12)


@pytest.mark.parametrize("name", BUILT_IN)
def test_four_rows_train_or_are_refused_at_once(name):
    def attempt(days):
        rows = pa.Table.from_pylist([bank.purchase("x", day, 1) for day in days])
        shards = bank.shards_of(rows, names=bank.ABC, end=40)
        return fit(name, shards, Split(1, 30, 40), bank.settings(), bank.DEFINITIONS)

    history = bank.events_of(bank.purchase("x", 1, 2)).at(np.array([0]), 40)
    assert np.isfinite(attempt([1, 8, 16, 35]).predict(history)).all()
    with pytest.raises(ThemecastError, match="Too little data"):
        attempt([39] * 4)


def test_shards_past_the_memory_bound_are_read_again_and_give_the_same_model(monkeypatch):
    kept = fit("transformer", bank.shards(), bank.SPLIT, bank.settings())
    monkeypatch.setattr(shards_module, "_KEPT_ROWS", 100)
    shards = replace(bank.shards())

    streamed = fit("transformer", shards, bank.SPLIT, bank.settings())

    assert shards.timeline(0) is not shards.timeline(0) and to_files(streamed) == to_files(kept)


@pytest.mark.parametrize("name", ["xgboost", "transformer"])
def test_attributes_that_arrived_too_late_to_learn_from_have_no_effect(name):
    rows = bank.rows_and_names()[0]
    late = np.where(rows["theme"].to_numpy() == 0, bank.END, rows["known"].to_numpy())
    shards = bank.shards_of(bank.with_column(rows, "known", late))
    model, histories = fit(name, shards, bank.SPLIT, bank.settings()), bank.histories()

    blank = replace(
        histories, attributes=histories.attributes.take(pa.nulls(len(histories), "int64"))
    )

    assert model.card.attributes
    np.testing.assert_array_equal(model.predict(histories), model.predict(blank))


def test_an_unknown_model_is_refused_with_a_hint():
    with pytest.raises(ThemecastError, match="Did you mean 'xgboost'"):
        recipe_of("xgbost", load_settings({"workspace": "w"}))


def test_a_recipe_holds_one_models_settings_and_no_hardware():
    earlier = Models(transformer={"width": 32}, xgboost={"depth": 2}, workers=4)

    again = Models(workers=2).with_recipe(earlier.recipe("transformer"))

    assert again == Models(transformer={"width": 32}, workers=2)
