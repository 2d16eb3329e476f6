from datetime import date

import numpy as np
import pytest

from themecast.config.training import Gate
from themecast.evaluation.metric_sums import Cases, MetricSums
from themecast.training.gate import Contender, judge, run_gate
from themecast.training.history import ModelRecipe, Origin, Version

DAY = date(2025, 6, 2)
CUSTOMERS = 1_000


def contender(number, model, *, right=500, sure=0.6, window=0.8, settings=None, flip=False):
    """Everyone buys the first of two themes. The model leans to it for `right` customers."""
    bought = np.tile([True, False], (CUSTOMERS, 1))
    ids = [str(customer) for customer in range(CUSTOMERS)]
    cases = Cases(0, ids, np.ones(CUSTOMERS), bought, bought * 1.0, bought)
    first = np.where(np.arange(CUSTOMERS) < right, sure, 0.4)[:: -1 if flip else 1]
    in_window = np.tile([window, 0.1], (CUSTOMERS, 1))
    metric_sums = MetricSums.of(cases, np.column_stack([first, 1 - first]), in_window)
    origin = Origin(ModelRecipe(model, settings or {}), DAY, DAY, {}, "")
    return Contender(Version(str(number), "run", origin), metric_sums)


def new_recipe(**figures):
    return contender(2, "transformer", settings={"width": 128}, **figures)


TRANSFORMER, BASELINE = contender(1, "transformer"), contender(1, "xgboost")


@pytest.mark.parametrize(("right", "passes"), [(529, False), (530, True), (470, False)])
def test_a_new_recipe_must_win_by_three_points(right, passes):
    verdict = judge(new_recipe(right=right), TRANSFORMER, Gate())
    assert verdict.passes == passes
    assert verdict.inside_gate == (right == 529)
    assert verdict.gain == pytest.approx((right - 500) / CUSTOMERS)


def test_the_metric_and_the_margin_are_settings():
    surer = new_recipe(sure=0.7)  # log loss falls by ln(7/6) / 2 = 0.077; top-1 stays
    assert not judge(surer, TRANSFORMER, Gate()).passes
    assert judge(surer, TRANSFORMER, Gate(metric="log_loss", margin=0.07)).passes
    assert not judge(surer, TRANSFORMER, Gate(metric="log_loss", margin=0.08)).passes


def test_a_baseline_yields_to_a_clear_win_on_log_loss_and_not_to_a_lucky_one():
    assert judge(new_recipe(sure=0.61), BASELINE, Gate()).passes
    assert not judge(new_recipe(right=505, flip=True), BASELINE, Gate()).passes


@pytest.mark.parametrize(("sure", "passes"), [(0.601, True), (0.6, True), (0.599, False)])
def test_the_champions_own_recipe_replaces_it_when_not_worse(sure, passes):
    assert judge(contender(2, "transformer", sure=sure), TRANSFORMER, Gate()).passes == passes


@pytest.mark.parametrize("champion", [TRANSFORMER, BASELINE])
def test_a_clearly_worse_brier_score_blocks_any_win(champion):
    verdict = judge(new_recipe(right=900, window=0.7), champion, Gate())
    assert not verdict.passes
    assert "Brier" in verdict.reason


@pytest.mark.parametrize("champion", [None, TRANSFORMER, contender(1, "xgboost", sure=np.nan)])
@pytest.mark.parametrize("broken", [{"sure": np.nan}, {"window": np.nan}, {"sure": np.inf}])
def test_nan_never_passes(champion, broken):
    verdict = judge(new_recipe(right=900, **broken), champion, Gate())
    assert not verdict.passes
    assert "not finite" in verdict.reason


def test_a_champion_that_scores_zero_or_nan_gets_a_stated_verdict():
    against_zero = judge(new_recipe(), contender(1, "transformer", right=0), Gate())
    against_nan = judge(new_recipe(), contender(1, "transformer", sure=np.nan), Gate())
    assert against_zero.passes
    assert "top-1 better by 0.5000" in against_zero.reason
    assert against_nan.passes
    assert "champion's figures" in against_nan.reason


def test_without_a_champion_the_best_log_loss_wins():
    field = [
        contender(1, "frequency", sure=np.nan),
        contender(2, "xgboost", sure=0.9),
        contender(3, "transformer", right=600),
    ]
    moves = run_gate(field, None, Gate(), DAY)
    assert {move.version: move.action for move in moves} == {
        "1": "reject",
        "2": "promote",
        "3": "reject",
    }


def test_a_challenger_that_fails_the_gate_does_not_block_one_that_passes():
    field = [new_recipe(sure=0.9), contender(3, "transformer", sure=0.61)]
    moves = run_gate(field, TRANSFORMER, Gate(), DAY)
    assert [(move.version, move.action) for move in moves] == [("3", "promote"), ("2", "reject")]
