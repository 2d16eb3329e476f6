"""Scores of lists and merchants, against purchases whose chances are known."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from themecast.config.subjects import NO_THEME, Subject
from themecast.features.events import DAY, EVENT
from themecast.features.ragged import Ragged
from themecast.subjects.any_of import any_of
from themecast.subjects.fitting import PurchaseSample, fit_subjects, merchant_columns
from themecast.subjects.scores import ASSUMED_SCORE, SubjectScores

TODAY, DAYS = 20_000, 91
AIR_OR_HOTELS = Subject(("Air", "Hotels"))


def events_of(bought, themes):
    """From (customers, days, merchants) Booleans that end yesterday. Merchant m has id m + 1."""
    customers, days, merchants = np.nonzero(bought)
    events = np.zeros(len(days), EVENT)
    events["time"] = (TODAY - bought.shape[1] + days) * DAY
    events["merchant"], events["theme"] = merchants + 1, np.array(themes)[merchants]
    return Ragged.of_rows(customers, events, len(bought))


def merchant_scores(events, subjects, ids):
    scoring, model = fit_subjects(subjects, [], PurchaseSample(events, TODAY, 7), {}, ids)
    table = pa.table(merchant_columns(model, events), ["probabilities", "merchant_scores"])
    return np.column_stack([scoring.of(table)(subject.name) for subject in subjects])


@given(st.lists(st.floats(0, 1, width=32), min_size=1, max_size=12), st.floats(0, 16))
def test_the_chance_of_any_is_between_the_largest_and_the_sum(chances, dependence):
    chances = np.array(chances, np.float32)[:, None]

    (found,) = any_of(chances, dependence)

    assert chances.max() <= found <= min(chances.sum(), 1)
    assert found <= 1 - np.prod(1 - chances.astype(float)) + 1e-6


def test_independent_themes_follow_the_product_rule():
    assert any_of(np.array([[0.5], [0.2]])) == pytest.approx(0.6)


@pytest.mark.parametrize("goes_out", [1.0, 0.1])
def test_a_lists_score_is_calibrated_whether_or_not_its_themes_share_baskets(goes_out):
    random = np.random.default_rng(0)
    daily = random.uniform(0.02, 0.08, (3_000, 1, 2))
    shape = (3_000, DAYS, 2)
    bought = (random.random((*shape[:2], 1)) < goes_out) & (random.random(shape) < daily / goes_out)
    weekly = 1 - (1 - daily[:, 0]) ** 7
    truth = 1 - (1 - goes_out * (1 - np.prod(1 - daily[:, 0] / goes_out, axis=1))) ** 7
    sample, ids = PurchaseSample(events_of(bought, [1, 2]), TODAY, 7), {"Air": 1, "Hotels": 2}

    scoring, _ = fit_subjects([AIR_OR_HOTELS], ["Air", "Hotels"], sample, ids, {})

    table = pa.table({"probabilities": pa.array(list(weekly), pa.list_(pa.float32()))})
    assert scoring.of(table)(AIR_OR_HOTELS.name).mean() == pytest.approx(truth.mean(), rel=0.025)
    assert (any_of(weekly.T).mean() > 1.1 * truth.mean()) == (goes_out < 1)


def test_merchant_scores_are_calibrated_and_beat_counting_where_customers_switch():
    random, customers, merchants = np.random.default_rng(0), 1_500, 12
    themes = np.arange(merchants) // 4 + 1
    habits = random.gamma(0.5, 0.1, (customers, 1, 3))[:, :, themes - 1]
    early, late = (random.dirichlet([0.3] * 4, (customers, 3)).reshape(-1, 1, 12) for _ in "ab")
    switched = np.arange(DAYS + 7)[:, None] > random.integers(0, 2 * DAYS, (customers, 1, 1))
    daily = habits * np.where(switched, late, early)
    bought = random.random(daily.shape) < daily
    past, truth = bought[:, :DAYS], bought[:, DAYS:].any(axis=1)
    ids = {f"M{at}": at + 1 for at in range(merchants)}
    subjects = [*(Subject(merchants=(name,)) for name in ids), Subject(merchants=("M0", "M1"))]

    scores = merchant_scores(events_of(past, themes), subjects, ids)

    def loss(chances):
        return -np.log(np.where(truth, chances, 1 - chances)).mean()

    def counting(half_life, prior):
        weights = 0.5 ** (np.arange(DAYS)[::-1] / half_life)
        rates = (weights @ past + prior * past.mean()) / (weights.sum() + prior)
        return 1 - (1 - rates) ** 7

    rival = min(loss(counting(days, prior)) for days in (15, 30, 60, 200) for prior in (3, 10, 30))
    assert loss(scores[:, :-1]) < 0.99 * rival
    assert scores[:, :-1].mean() == pytest.approx(truth.mean(), rel=0.08)
    assert (scores[:, :2].max(axis=1) <= scores[:, -1]).all()
    assert (scores[:, -1] <= scores[:, :2].sum(axis=1) + 1e-7).all()


@pytest.mark.parametrize("days", [1, 9, 15, 40])
def test_with_hardly_any_history_a_visitor_still_comes_before_a_stranger(days):
    bought = np.zeros((3, days, 1), bool)
    bought[0, ::2] = True
    subjects = [Subject(merchants=(name,)) for name in "AB"]

    scores = merchant_scores(events_of(bought, [1]), subjects, {"A": 1, "B": -5})

    assert 1 > scores[0, 0] > scores[1, 0] == scores[2, 0] > 0 and (scores[:, 1] > 0).all()


def test_the_mean_spend_of_a_list_is_that_of_those_who_buy_any_of_it():
    bought = np.zeros((100, 7, 2), bool)
    bought[:, 0, 0] = bought[:50, 1, 1] = True
    events, shops = events_of(bought, [1, 2]), Subject(merchants=("A", "B"))
    events.values["mills"] = 10_000
    sample, chances = PurchaseSample(events, TODAY, 7), {"probabilities": [[0.5, 0.0]]}

    scoring, _ = fit_subjects(
        [shops, AIR_OR_HOTELS], ["Air", "Hotels"], sample, {}, {"A": 1, "B": 2}
    )

    scores = scoring.of(pa.table(chances | {"expected_spends": [[20.0, 1.0]]}))
    assert scores.mean_spend(shops.name) == pytest.approx(15, abs=0.1)
    assert scores.mean_spend(AIR_OR_HOTELS.name) == pytest.approx(42)


def test_no_theme_has_one_score_for_all_and_a_notice_or_an_unknown_theme_none():
    table = pa.table({"probabilities": pa.array([[0.25], [0.5]], pa.list_(pa.float32()))})
    scores = SubjectScores.plain(["Air"]).of(table)

    assert scores("Air", np.array([1])).tolist() == [0.5]
    assert scores(NO_THEME).tolist() == pytest.approx([ASSUMED_SCORE] * 2)
    assert scores(None).tolist() == scores("Fuel").tolist() == [0, 0]
