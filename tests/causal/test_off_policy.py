import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.causal.logs import RATES, bandit_log, judge, three_columns
from themecast.causal.plain_log import Columns
from themecast.errors import ThemecastError

TRUTH = RATES @ (0.1, 0.2, 0.7)


def test_each_estimator_follows_its_formula():
    log = {
        "unit": np.arange(4),
        "reward": [1.0, 0.0, 2.0, 1.0],
        "propensity": [0.5, 0.5, 0.1, 0.8],
        "target_probability": [1.0, 0.5, 0.5, 0.0],  # the weights are 2, 1, 5 and 0
        "predicted_reward": [0.5, 0.5, 1.0, 0.0],
        "target_predicted_reward": [0.5, 0.25, 1.25, 1.0],
    }
    found = judge(log, clip=3).plain()
    t_test = stats.ttest_1samp([2, 0, 10, 0], 0).confidence_interval()

    assert (found["ips"]["value"], found["ips"]["low"]) == pytest.approx((3, t_test.low))
    assert found["ips"]["high"] > t_test.high
    assert found["clipped_ips"]["value"] == pytest.approx(8 / 4)
    assert found["snips"]["value"] == pytest.approx(12 / 8)
    assert found["dm"]["value"] == pytest.approx(3 / 4)
    assert found["dr"]["value"] == pytest.approx((3 + 1 - 0.5 + 5) / 4)
    assert found["difference"]["value"] == pytest.approx(found["dr"]["value"] - 1)
    assert found["effective_sample_size"] == pytest.approx(64 / 30)


def test_a_row_is_predicted_by_a_model_that_never_saw_its_fold():
    log = three_columns(bandit_log(0, rows=40, repeats=2))
    rewards, weights = log["reward"], log["target_probability"] / log["propensity"]
    folds = Columns().log(pa.record_batch(log)).folds
    predicted = np.array([rewards[folds != f].sum() / ((folds != f).sum() + 0.1) for f in folds])

    assert (folds[::2] == folds[1::2]).all()
    assert judge(log).estimates["dr"].value == pytest.approx(
        np.mean(predicted + weights * (rewards - predicted))
    )


@given(st.integers(0, 99), st.integers(1, 50), st.integers(1, 5), st.integers(1, 7))
def test_sums_merge_to_the_same_result_however_the_log_is_cut(seed, batch, parts, repeats):
    log = bandit_log(seed, rows=70, repeats=repeats)
    whole, cut = judge(log), judge(log, batch=batch, parts=parts)

    for name, estimate in whole.estimates.items():
        assert vars(cut.estimates[name]) == pytest.approx(vars(estimate))


@pytest.mark.parametrize("repeats", [1, 20])
def test_intervals_cover_a_known_value_about_95_times_in_100(repeats):
    findings = [judge(bandit_log(seed, repeats=repeats)) for seed in range(300)]

    for name in findings[0].estimates:
        assert 0.93 <= np.mean([f.estimates[name].covers(TRUTH) for f in findings]) <= 0.99, name


@pytest.mark.parametrize(
    ("target", "verdict"),
    [((0.1, 0.2, 0.7), "better"), ((0.9, 0.1, 0.0), "worse"), ((0.5, 0.3, 0.2), "inconclusive")],
)
def test_the_verdict_compares_the_target_with_the_logging_policy(target, verdict):
    assert judge(bandit_log(0, target=target)).verdict == verdict


@pytest.mark.parametrize("shape", [dict, three_columns])
def test_an_arm_that_was_never_logged_is_reported_and_gives_no_verdict(shape):
    found = judge(shape(bandit_log(0, logging=(0.5, 0.5, 0), target=(0.3, 0.4, 0.3)))).plain()

    assert found["verdict"] is None
    assert found["overlap"]["unsupported_share"] == pytest.approx(0.3, abs=0.01)
    assert "never logged" in found["reasons"][0]


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (bandit_log(0, logging=(0.5, 0.49, 0.01), target=(0, 0, 1.0)), "effective sample size"),
        (bandit_log(0) | {"reward": (np.arange(2_000) < 5).astype(float)}, "rests on about"),
        (bandit_log(0) | {"propensity": np.full(2_000, 0.1)}, "and not 1"),
        (bandit_log(0, repeats=200), "10 customers"),
    ],
)
def test_a_log_that_cannot_carry_a_verdict_says_why(log, reason):
    found = judge(log)

    assert found.verdict is None
    assert reason in found.lines(".3g")[0]


@pytest.mark.parametrize("propensity", [0, np.nan, 1e-3 - 1])
def test_a_missing_or_zero_propensity_is_refused(propensity):
    log = bandit_log(0)
    log["propensity"][7] = propensity

    with pytest.raises(ThemecastError, match="propensity"):
        judge(log)


def test_figures_that_do_not_exist_are_null_in_json():
    log = {"unit": [0], "reward": [1.0], "propensity": [0.5], "target_probability": [0.0]}
    found = json.loads(json.dumps(judge(log).plain(), allow_nan=False))

    assert found["ips"] == {"value": 0, "low": None, "high": None}
    assert found["snips"]["value"] is None
    assert "dm" not in found
