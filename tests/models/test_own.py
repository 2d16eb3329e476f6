"""A user's own classifier. test_interface.py holds the manual's example to every model's rules."""

import sys
from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from tests.models import bank
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.models import own
from themecast.models.attributes import Attribute
from themecast.models.files import from_files, to_files
from themecast.models.tabular import feature_rows
from themecast.training.fit_own import as_classes
from themecast.training.recipes import recipe_of

FLAT = """import numpy as np
class Flat:
    def fit(self, X, y, sample_weight):
        self.rate = np.average(y, weights=sample_weight)
    def predict_proba(self, X):
        return np.tile([1 - self.rate, self.rate], (len(X), 1))
"""
FOREST = """from sklearn.ensemble import RandomForestClassifier
def forest():
    return RandomForestClassifier(2, max_samples=200)
"""


def settings(file, name="mine", **given):
    models = {"own": {name: {"function": f"{file}:Flat"}}}
    return load_settings({"workspace": "w", "models": models} | given)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(FLAT)
    return tmp_path / "mine.py"


def test_columns_are_named_after_what_they_hold():
    timeline = bank.events_of(*(bank.purchase("c", *each) for each in [(10, 1), (90, 2), (95, 2)]))
    card, histories = bank.fitted("own").card, timeline.at(np.array([0]), 100)
    bare = replace(card, attributes=())

    table = own.table_of(bare, feature_rows(bare, histories))
    everyone = own.table_of(card, feature_rows(card, bank.histories()))

    expected = {
        "count_30d": [0, 2, np.nan],
        "count_90d.share": [1 / 3, 2 / 3, np.nan],
        "count_90d.total": [3, 3, 3],
        "days_since_last": [90, 5, np.nan],
        "customer.themes": [2, 2, 2],
        "day.of_week": [2, 2, 2],  # 11 April 1970 was a Saturday
    }
    np.testing.assert_allclose(table[list(expected)].T, list(expected.values()), rtol=1e-6)
    assert everyone["attribute.age.known"].eq(1).all() and everyone.columns.is_unique
    assert Attribute("age", ("<25", ">25")).columns == [
        "attribute.age.%3C25",
        "attribute.age.%3E25",
    ]


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(1, 99), st.floats(0.01, 0.99)), min_size=1))
def test_classes_have_the_log_loss_of_the_soft_labels(rows):
    shares, weights, chances = np.array(rows).T

    at, labels, split = as_classes(shares, weights)

    soft = -(shares * np.log(chances) + (1 - shares) * np.log1p(-chances))
    hard = log_loss(labels, chances[at], sample_weight=split, labels=[0, 1])
    assert hard == pytest.approx(np.average(soft, weights=weights))


def test_a_forest_without_a_seed_fits_the_same_twice_and_rules_out_no_theme():
    one, other = (bank.fitted_own(FOREST, "forest").predict(bank.histories()) for _ in range(2))

    np.testing.assert_array_equal(one, other)
    assert one.next_theme.min() > 0


def test_two_edits_of_one_class_each_keep_their_own_code():
    first = to_files(bank.fitted_own(FLAT, "Flat"))
    before = from_files(first).predict(bank.histories())

    edited = bank.fitted_own(FLAT.replace("1 - self.rate, self.rate", "0.5, 0.5"), "Flat")

    np.testing.assert_array_equal(from_files(first).predict(bank.histories()), before)
    assert edited.predict(bank.histories()).in_window.mean() > 2 * before.in_window.mean()


def test_a_class_comes_back_from_the_stored_text_and_plain_data(monkeypatch):
    model = bank.fitted_own(FLAT, "Flat")
    fitted = model.classifiers["in_window"]
    monkeypatch.delitem(sys.modules, type(fitted).__module__)  # as in another process
    own._imported.cache_clear()

    loaded = from_files(to_files(model)).classifiers["in_window"]

    assert type(loaded) is not type(fitted) and loaded.rate == fitted.rate
    members = ZipFile(BytesIO(model.weights()["in_window"].tobytes())).namelist()
    assert all(name.endswith((".json", ".npy")) for name in members)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("class Flat:", "class Flat", r"could not be made: SyntaxError.*line 2"),
        ("import numpy", "import nompy", r"line 1\) could not be made: ModuleNotFoundError"),
        ("class Flat", "class Other", "the file defines no Flat"),
        ("def predict_proba", "def predict", r"must return a classifier with fit\("),
        (", sample_weight)", ")", "could not be fitted: TypeError.*sample_weight"),
        ("np.average(y", "np.average(X.count_7d", r"line 4\) could not be fitted.*count_7d"),
        ("self.rate = ", "self.f, self.rate = lambda: 0, ", "cannot be stored|could not be loaded"),
        ("self.rate], ", "np.nan], ", "could not predict.*NaN"),
        ("self.rate], ", "1.5], ", "outside 0 to 1"),
        ("1 - self.rate, ", "", r"the shape \(1000, 1\) for 1000 rows"),
    ],
)
def test_a_fault_stops_the_fit_and_is_named(old, new, words):
    with pytest.raises(ThemecastError, match=rf"The model mine \(mine.py.*({words})"):
        bank.fitted_own(FLAT.replace(old, new), "Flat")


def test_an_edit_is_a_new_recipe_but_a_move_or_another_editor_is_not(file):
    recipe, moved = recipe_of("mine", settings(file)), file.parent / "elsewhere" / file.name
    moved.parent.mkdir()
    moved.write_text(FLAT, "utf-8-sig", newline="\r\n")
    file.write_text(FLAT + "EDITED = True")

    assert recipe_of("mine", settings(moved)) == recipe != recipe_of("mine", settings(file))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"name": "xgboost"}, "is taken"),
        ({"name": "popularity"}, "is taken"),
        ({"name": "my model"}, "is no name"),
        ({"training": {"models": ["mien"]}}, "Did you mean 'mine'"),
    ],
)
def test_names_are_checked_with_the_settings(file, given, words):
    with pytest.raises(ThemecastError, match=words):
        settings(file, **given)
