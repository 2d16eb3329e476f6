"""The response model against rates that are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.response.world import SCORE, cohort, effect, fitted, together
from themecast.config.subjects import NO_THEME
from themecast.response import fitting
from themecast.response.curvature import Covariance
from themecast.response.design import Design
from themecast.response.inputs import ResponseInputs
from themecast.response.model import DRAWN, ResponseModel
from themecast.response.policy import label
from themecast.response.sample import DAILY_SAMPLE, draws_of
from themecast.response.terms import Cell, lay_out
from themecast.subjects.scores import ASSUMED_SCORE

HELD_OUT = cohort(6_000)


def test_each_channel_gets_the_effect_that_it_has_and_a_stored_model_the_same():
    model = fitted(HELD_OUT, cohort(6_000, 0.2, channel="sms"), cohort(6_000, 0.05, channel="push"))

    found = [effect(model, channel)[0] for channel in ("sms", "push")]

    assert found == pytest.approx([0.2 * (1 - SCORE), 0.05 * (1 - SCORE)], abs=0.02)
    assert effect(ResponseModel.from_bytes(model.to_bytes()), "sms") == found[0]
    assert model.is_measured and not fitted(cohort(6_000, 0.2, channel="sms")).is_measured


def test_a_slow_channel_is_not_judged_by_the_outcomes_that_are_still_pending():
    days = range(8)
    sends = [cohort(1_500, 0.2, age=age, delay=5, channel="slow") for age in days]
    sends += [cohort(1_500, 0.12, age=age, channel="fast") for age in days]
    so_far = together(*sends).rows.to_pandas().groupby("channel")["converted"].count()

    model = fitted(*sends, *(cohort(1_500, age=age) for age in days))

    assert so_far["slow"] < so_far["fast"]
    assert effect(model, "slow") > effect(model, "fast")


def test_a_new_campaign_borrows_from_the_others_and_a_few_lucky_sends_do_not_sway_it():
    known = [cohort(3_000, 0.1, channel="sms", campaign=name) for name in "abc"]
    lucky = cohort(5, 1, channel="sms", campaign="lucky")

    model = fitted(HELD_OUT, *known, lucky, open_cells=[Cell("new", True, "new", "", "sms", "day")])

    assert effect(model, "sms", "new") == pytest.approx(0.09, abs=0.025)
    assert effect(model, "sms", "lucky") < 0.2
    assert (
        effect(model, "sms", "lucky", values=DRAWN).std() > effect(model, "sms", values=DRAWN).std()
    )


def test_the_best_channel_may_differ_by_customer():
    rates = {
        ("young", "push"): 0.3,
        ("young", "email"): 0.1,
        ("old", "push"): 0.05,
        ("old", "email"): 0.2,
    }
    sends = [
        cohort(2_000, rate, channel=channel, traits={"age": [age] * 2_000}, seed=len(age))
        for (age, channel), rate in rates.items()
    ]

    model = fitted(*sends, cohort(4_000, traits={"age": ["young", "old"] * 2_000}))

    found = {(age, channel): effect(model, channel, age=age)[0] for age, channel in rates}
    assert found == pytest.approx(
        {key: rate * (1 - SCORE) for key, rate in rates.items()}, abs=0.03
    )


def test_it_follows_a_change_in_the_best_channel():
    def weeks(channel, then, now):
        return [
            cohort(2_000, now if age < 21 else then, age=age, channel=channel)
            for age in range(7, 70, 7)
        ]

    model = fitted(HELD_OUT, *weeks("sms", 0.2, 0.08), *weeks("push", 0.08, 0.2))

    assert effect(model, "push") > 1.3 * effect(model, "sms")


def test_clicks_decide_while_conversions_are_pending_and_not_once_they_are_in():
    def model(age, size):
        return fitted(
            cohort(size, age=age),
            cohort(size, 0.03, age=age, delay=6, clicks=0.3, channel="bait"),
            cohort(size, 0.1, age=age, delay=6, clicks=0.05, channel="plain"),
        )

    early, late = model(0, 500), model(12, 5_000)

    assert effect(early, "bait") > effect(early, "plain")
    assert effect(late, "plain") > 1.7 * effect(late, "bait")


@pytest.mark.parametrize("kept", [1, 0.8])
def test_fatigue_is_priced_only_where_it_shows(kept):
    sends = [
        cohort(
            5_000,
            0.3 * kept**count,
            channel="sms",
            seed=count,
            traits={"messages_last_week": [count * 1.0] * 5_000},
        )
        for count in range(4)
    ]

    assert fitted(*sends, HELD_OUT).fatigue() == pytest.approx(1 - kept, abs=0.05)
    assert fitted(cohort(0)).fatigue() == 0


@pytest.mark.parametrize("dense_campaigns", [0, 1, 24])
def test_the_posterior_is_that_of_the_whole_design_matrix(dense_campaigns):
    random = np.random.default_rng(0)
    parts = [
        cohort(
            40,
            0.2,
            campaign=name,
            channel=channel,
            offer=offer,
            traits={"x": random.normal(size=40)},
        )
        for name in ("a", "b", "c: -")
        for channel in ("sms", "push")
        for offer in ("big", "small")[: 1 + (name == "a")]
    ]
    trials, cells, starts = fitting._by_cell(together(*parts, cohort(40)))
    inputs = ResponseInputs.fit(trials)
    terms, _ = lay_out([(c, 1) for c in [*cells, Cell("new", True, "new")]], inputs, {})
    data = fitting._data(trials, cells, starts, inputs, fitting.FitOptions(14))
    cell_of = np.arange(len(cells)).repeat(np.diff(starts))
    applies = np.array([np.isin(terms.level, terms.of_cell(cell)) for cell in cells])[cell_of]
    whole = applies * data.columns.T[:, terms.column]
    values, scales, residuals = (
        random.normal(size=s) for s in (len(terms.side), (2, len(trials)), len(trials))
    )

    design = Design(data, terms, dense_campaigns)
    gram, gradient = design.normal_equations(scales, residuals)

    by_side = [whole @ (values * (terms.side == side)) for side in range(2)]
    np.testing.assert_allclose(design.log_rates(values), by_side, atol=1e-4)
    scaled = whole * scales.T[:, terms.side]
    np.testing.assert_allclose(gradient, scaled.T @ residuals, atol=1e-3)
    precision = random.uniform(2, 9, len(values))
    found, inverse = (
        Covariance(gram, precision),
        np.linalg.inv(scaled.T @ scaled + np.diag(precision)),
    )
    root = found.spread(np.eye(len(values)))
    np.testing.assert_allclose(root @ root.T, inverse, atol=1e-3)
    np.testing.assert_allclose(found.diagonal(), inverse.diagonal(), atol=1e-3)
    np.testing.assert_allclose(found.times(values), inverse @ values, atol=3e-3)


def test_campaigns_beyond_the_dense_ones_get_their_own_effects():
    lifts = {f"c{at}": 0.3 if at % 2 else 0.03 for at in range(40)}
    sent = [cohort(500, lift, campaign=name, channel="sms") for name, lift in lifts.items()]

    model = fitted(*sent, *(cohort(300, campaign=name) for name in lifts))

    found = [effect(model, "sms", name)[0] for name in lifts]
    assert max(found[::2]) < 0.1 and min(found[1::2]) > 0.15
    assert np.mean(found) == pytest.approx(0.165 * (1 - SCORE), abs=0.02)


def test_a_campaign_with_no_theme_learns_its_own_level_and_whom_it_persuades():
    name, kinds = label("activate", NO_THEME), {"new": 0.3, "old": 0.0}
    alike = [
        cohort(3_000, lift, campaign=name, channel="sms", traits={"kind": [kind] * 3_000})
        for kind, lift in kinds.items()
    ]
    held = cohort(3_000, campaign=name, traits={"kind": list(kinds) * 1_500})
    trials = together(*alike, held)  # they convert five times as often as the score assumes

    model = fitted(trials.with_columns(score=np.full(len(trials), ASSUMED_SCORE)))

    found = [effect(model, "sms", name, score=ASSUMED_SCORE, kind=kind)[0] for kind in kinds]
    assert found == pytest.approx([0.3 * (1 - SCORE), 0], abs=0.03)


@given(st.lists(st.integers(0, 60_000), min_size=1, max_size=6))
def test_a_days_sample_is_bounded_and_cuts_only_the_largest_strata(sizes):
    sizes = np.array(sizes)
    stratum = np.arange(len(sizes)).repeat(sizes)
    luck = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])

    draws = draws_of(luck, stratum, sizes)

    kept = np.bincount(stratum[draws >= 0], None, len(sizes))
    assert kept.sum() == pytest.approx(min(sizes.sum(), DAILY_SAMPLE), abs=len(sizes))
    assert (kept == np.minimum(sizes, kept.max())).all() and draws.max(initial=0) < 2**32
