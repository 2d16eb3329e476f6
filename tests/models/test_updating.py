"""The nightly update, on made-up banks whose true rates are known."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models import bank
from themecast.config.models import Models
from themecast.features.definitions import Retention
from themecast.features.events import DAY, days_of
from themecast.features.point_in_time import NEVER, PointInTimeEvents
from themecast.models.files import POPULATION, from_files, to_files
from themecast.models.updating.panel import SMALLEST, in_panel
from themecast.models.updating.rewind import rewound
from themecast.runtime.tasks import total
from themecast.training.fit import fit
from themecast.training.splits import fitting_split
from themecast.training.updates import updates_at

START, FITTED, TONIGHT = 19_000, 19_140, 19_196
CUSTOMERS = 1200
RATES = np.outer(np.random.default_rng(0).gamma(4, 1 / 4, CUSTOMERS), [0.05, 0.03, 0.02])
"""Purchases a day, by customer and theme."""
SIZES = np.outer(np.random.default_rng(1).lognormal(0, 0.7, CUSTOMERS), [10, 50, 200])
"""Their mean amounts."""


def purchases(change=(1, 1, 1), lag=0):
    """From FITTED on the rates are multiplied by `change`. Rows post up to `lag` days late."""
    rng, days = np.random.default_rng(2), np.arange(START, TONIGHT)
    counts = rng.poisson(RATES * np.where(days[:, None, None] >= FITTED, change, 1))
    day, customer, theme = np.repeat(np.nonzero(counts), counts[counts > 0], axis=1)
    columns = {
        "customer_id": np.char.zfill(customer.astype(str), 4),
        "time": days[day] * DAY,
        "theme": theme + 1,
        "merchant": 0 * day,
        "mills": (1000 * rng.gamma(3, SIZES[customer, theme] / 3)).astype(int) + 1,
        "known": days[day] + 1 + rng.integers(0, lag + 1, len(day)),
        "until": np.full(len(day), NEVER),
    }
    return pa.table(columns)


def fitted(rows):
    shards = bank.shards_of(rows, names=bank.ABC, end=FITTED)
    return fit("frequency", shards, fitting_split(START, FITTED, 14, 7), Models())


def timeline_of(rows):
    return PointInTimeEvents.from_arrow(rows, bank.ABC, Retention(length=24))


def update_of(files, *parts):
    def over_shards(work):
        return total(work(timeline_of(rows), 0) for rows in parts)

    return updates_at(over_shards, files, [TONIGHT])[TONIGHT]


def over_truth(model, rows, change=(1, 1, 1)):
    """Each theme's predicted buyers over the true number."""
    timeline = timeline_of(rows)
    chances = model.predict(timeline.at(np.arange(len(timeline)), TONIGHT)).in_window
    return chances[:, :3].sum(axis=0) / -np.expm1(-7 * RATES * change).sum(axis=0)


def test_levels_follow_themes_that_have_risen_and_fallen():
    change = (0.5, 1, 2.5)
    model = fitted(rows := purchases(change))

    updated = update_of(to_files(model), rows).applied(model)

    assert np.abs(np.log(over_truth(model, rows, change))).max() > 0.5
    np.testing.assert_allclose(over_truth(updated, rows, change), 1, atol=0.15)


def test_rows_still_to_be_posted_are_not_taken_for_a_fall():
    model = fitted(rows := purchases(lag=12))
    unaware = replace(model.card.population, posted=np.ones_like(model.card.population.posted))
    naive = from_files(to_files(model))
    naive.card = replace(model.card, population=unaware)

    ratios = [update_of(to_files(m), rows).observed_over_expected for m in (model, naive)]

    assert ratios[0] == pytest.approx(1, abs=0.06)
    assert 1 - ratios[1] > 2 * abs(1 - ratios[0])
    np.testing.assert_allclose(model.card.population.posted[:13, 0], np.arange(1, 14) / 13, 0.15)


def test_a_feed_that_has_stopped_is_not_taken_for_a_fall():
    model = fitted(rows := purchases())
    stopped = rows.filter(rows["time"].to_numpy() < (TONIGHT - 10) * DAY)

    cut, whole = (update_of(to_files(model), each) for each in (stopped, rows))

    assert cut.observed_over_expected == pytest.approx(whole.observed_over_expected, abs=0.05)


def test_an_update_ignores_what_was_not_yet_known_and_how_customers_are_split():
    files = to_files(fitted(rows := purchases(lag=5)))
    known = rows.filter(rows["known"].to_numpy() <= TONIGHT)
    is_odd = known["customer_id"].to_numpy().astype(int) % 2 == 1

    whole, split = update_of(files, rows), update_of(files, *map(known.filter, (is_odd, ~is_odd)))

    np.testing.assert_allclose(split.levels, whole.levels, rtol=1e-5)
    np.testing.assert_allclose(split.spend.weights, whole.spend.weights, atol=1e-5)


def test_expected_spend_is_nearer_the_truth_than_the_customers_own_average():
    model = fitted(rows := purchases())
    update, timeline = update_of(to_files(model), rows), timeline_of(rows)
    histories = timeline.at(np.arange(len(timeline)), TONIGHT)
    truth = (7 * RATES * SIZES)[timeline.customer_ids.to_numpy(False).astype(int)]
    own = np.zeros_like(truth)
    events = timeline.events
    np.add.at(own, (events.rows, events.values["theme"] - 1), events.values["mills"] / 1000 / 28)

    chances = update.applied(model).predict(histories).in_window[:, :3]
    spend = update.spend.predict(model.card, histories, np.indices(truth.shape)[1], chances)

    np.testing.assert_allclose(spend.sum(axis=0), truth.sum(axis=0), rtol=0.12)
    assert np.abs(spend - truth).mean() < 0.85 * np.abs(own - truth).mean()


def test_a_model_saved_without_a_population_keeps_its_answers_and_gains_spend():
    model = fitted(rows := purchases((0.5, 1, 2.5)))
    files = {name: content for name, content in to_files(model).items() if name != POPULATION}
    old, update = from_files(files), update_of(files, rows)

    np.testing.assert_array_equal(over_truth(update.applied(old), rows), over_truth(old, rows))
    assert update.spend.usual[0, :3] == pytest.approx(SIZES.mean(axis=0), rel=0.15)


@pytest.mark.parametrize("name", ["frequency", "xgboost", "own", "transformer"])
def test_every_model_takes_its_levels(name):
    model, histories = bank.fitted(name), bank.histories().take(slice(20))
    levels = np.ones((2, len(model.card.vocabulary)), np.float32)
    levels[:, 0] = 2, 3
    update = updates_at(lambda work: work(bank.timeline(), 0), to_files(model), [bank.END])
    before, after = (
        np.array(replace(update[bank.END], levels=each).applied(model).predict(histories), float)
        for each in (None, levels)
    )

    rise = (after / (1 - after) / (before / (1 - before)))[..., 0]

    np.testing.assert_allclose(rise, np.broadcast_to([[2], [3]], rise.shape), rtol=1e-3)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(10, 99), st.integers(1, 3)), min_size=1, max_size=30))
def test_rewinding_a_whole_history_gives_what_was_known_then(bought):
    timeline = bank.events_of(*(bank.purchase("c", day, theme) for day, theme in bought))
    tonight, then = (timeline.at(np.array([0]), day) for day in (100, 70))

    found = rewound(tonight, 70, days_of(tonight.events.values) >= 70)

    assert found.events.values.tolist() == then.events.values.tolist()
    for name in then.themes.values.dtype.names:
        np.testing.assert_allclose(found.themes.values[name], then.themes.values[name], rtol=1e-6)


def test_rewinding_a_cut_history_keeps_its_counts_exact():
    tonight, day = bank.histories(), bank.END - 21
    known = bank.timeline().at(np.arange(len(tonight)), bank.END + 100).themes
    assert (tonight.events.lengths < np.bincount(known.rows, known.values["count"], 201)).any()
    undone = days_of(tonight.events.values) >= day

    found = rewound(tonight, day, undone).themes.values

    assert found["count"].sum() == tonight.themes.values["count"].sum() - undone.sum()
    assert (found["first_day"] <= found["last_day"]).all() and (found["last_day"] < day).all()


def test_a_small_bank_is_its_own_panel_and_a_large_one_is_sampled():
    ids = pa.array(map(str, range(60_000)), pa.string())

    assert in_panel(ids, SMALLEST).all()
    assert in_panel(ids, len(ids)).sum() == pytest.approx(SMALLEST, rel=0.05)
