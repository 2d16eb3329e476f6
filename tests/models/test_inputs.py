"""Vocabularies, attributes, and the baselines' arithmetic."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.models import bank
from themecast.models import attributes
from themecast.models.base import Card
from themecast.models.frequency import Frequency
from themecast.models.tabular import feature_rows
from themecast.models.vocabulary import Vocabulary

CARD = Card(
    "frequency", Vocabulary(("a", "b", "OTHER")), 7, bank.RETENTION, (0.5, 0.3, 0.2), (0.1,) * 3
)


def test_the_commonest_themes_get_columns_and_the_rest_share_the_last():
    vocabulary = Vocabulary.of_commonest({"z": 5, "OTHER": 99, "m": 7, "a": 5, "q": 1}, limit=2)

    assert vocabulary.names == ("m", "a", "OTHER")
    assert vocabulary.columns(["a", "z", "OTHER", "never seen", "m"]).tolist() == [1, 2, 2, 2, 0]


def test_rare_text_values_are_never_saved_and_odd_numbers_stay_finite():
    table = pa.table(
        {
            "region": ["north"] * 20 + ["12 Mill Lane"] * 19 + [None],
            "email": [f"{n}@example.com" for n in range(40)],
            "income": [1e4, 1e5] * 20,
            "constant": [1.0] * 40,
        }
    )
    described = attributes.describe(table)
    later = pa.table({"region": ["north", "east", None], "income": [1e5, float("inf"), None]})

    assert [(each.name, each.levels) for each in described] == [
        ("income", ()),
        ("region", ("north",)),
    ]
    np.testing.assert_allclose(
        attributes.encode(described, later, 3), [[1, 1, 1], [4, 1, 0], [0, 0, 0]], atol=1e-6
    )


def test_frequency_is_decayed_counts_smoothed_toward_popularity():
    timeline = bank.events_of(*(bank.purchase("c", *each) for each in [(72, 1), (86, 1), (86, 3)]))
    only_14_days = {"blend": np.array([0, 1, 0, 0, 2.0]), "window": np.array([1.0, 0, 0, 0, 0, 0])}

    next_theme, in_window = Frequency(CARD, only_14_days).predict(timeline.at(np.array([0]), 100))

    shares = np.array([0.25 + 0.5 + 1.0, 0.6, 0.5 + 0.4]) / 3.25
    assert next_theme[0] == pytest.approx(shares)
    assert in_window[0] == pytest.approx(shares / (1 + shares))


def test_xgboost_has_a_row_per_seen_theme_and_one_for_the_rest_and_zero_is_not_missing():
    count_30d = bank.DEFINITIONS[0]
    timeline = bank.events_of(*(bank.purchase("c", *each) for each in [(10, 1), (90, 2), (95, 2)]))

    rows = feature_rows(replace(CARD, definitions=(count_30d,)), timeline.at(np.array([0]), 100))

    popularity_count_share = [[0.5, 0, 0], [0.3, 2, 1], [np.nan] * 3]
    np.testing.assert_allclose(rows[:, :3], popularity_count_share)
    assert rows[:, -1].tolist() == [2, 2, 2]
