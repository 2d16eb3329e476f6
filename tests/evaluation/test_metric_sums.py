import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from themecast.evaluation import report
from themecast.evaluation.metric_sums import NEW_THEMES, Cases, MetricSums
from themecast.evaluation.metrics import BINS, METRICS

THEMES = 8


def sample(n, seed=0, purchases_that_day=1):
    """Cases drawn from the probabilities that come with them."""
    rng = np.random.default_rng(seed)
    next_theme = rng.dirichlet(np.ones(THEMES), n)
    in_window = rng.random((n, THEMES))
    cases = Cases(
        as_of=20_000,
        customer_ids=np.array([f"{seed}-{i}" for i in range(n)]),
        purchases=rng.integers(1, 400, n),
        seen=rng.random((n, THEMES)) < 0.5,
        targets=rng.multinomial(purchases_that_day, next_theme) / purchases_that_day,
        bought=rng.random((n, THEMES)) < in_window,
    )
    return cases, next_theme, in_window


def part(cases, next_theme, in_window, rows):
    fields = ("customer_ids", "purchases", "seen", "targets", "bought")
    some = replace(cases, **{name: getattr(cases, name)[rows] for name in fields})
    return MetricSums.of(some, next_theme[rows], in_window[rows])


def calibration_error(happened, chance):
    rate, mean = calibration_curve(happened, chance, n_bins=BINS)
    counts = np.histogram(chance, BINS, (0, 1))[0]
    return np.average(abs(rate - mean), weights=counts[counts > 0])


def test_metrics_match_scikit_learn():
    cases, next_theme, in_window = sample(500)
    label, bought = cases.targets.argmax(axis=1), cases.bought.ravel()
    expected = {
        **{f"top{k}": sk.top_k_accuracy_score(label, next_theme, k=k) for k in (1, 3, 5)},
        "mrr": sk.label_ranking_average_precision_score(cases.targets, next_theme),
        "ndcg": sk.ndcg_score(cases.targets, next_theme),
        "log_loss": sk.log_loss(label, next_theme),
        "calibration": calibration_error(next_theme.argmax(1) == label, next_theme.max(1)),
        "window_brier": sk.brier_score_loss(bought, in_window.ravel()),
        "window_calibration": calibration_error(bought, in_window.ravel()),
    }
    metric_sums = MetricSums.of(cases, next_theme, in_window)
    assert {metric: metric_sums.estimate(metric).value for metric in METRICS} == pytest.approx(
        expected
    )


def test_a_days_purchases_share_one_weight():
    cases, next_theme, in_window = sample(200, purchases_that_day=4)
    metric_sums = MetricSums.of(cases, next_theme, in_window)
    assert metric_sums.cases() == pytest.approx(200)
    assert metric_sums.estimate("ndcg").value == pytest.approx(
        sk.ndcg_score(cases.targets, next_theme)
    )
    cross_entropy = -(cases.targets * np.log(next_theme)).sum(axis=1).mean()
    assert metric_sums.estimate("log_loss").value == pytest.approx(cross_entropy)


def test_tied_themes_take_the_worst_rank():
    cases, next_theme, in_window = sample(20)
    metric_sums = MetricSums.of(cases, np.full_like(next_theme, 1 / THEMES), in_window)
    assert metric_sums.estimate("top5").value == 0
    assert metric_sums.estimate("mrr").value == pytest.approx(1 / THEMES)


def test_slices_judge_only_their_own_targets():
    cases, next_theme, in_window = sample(300)
    metric_sums = MetricSums.of(cases, next_theme, in_window)
    loss = -np.log(next_theme[cases.targets > 0])
    new = ~cases.seen[cases.targets > 0]
    middling = (cases.purchases >= 30) & (cases.purchases < 100)
    assert metric_sums.estimate("log_loss", NEW_THEMES).value == pytest.approx(loss[new].mean())
    assert metric_sums.estimate("log_loss", ("history", 30)).value == pytest.approx(
        loss[middling].mean()
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.booleans(), min_size=30, max_size=30))
def test_sums_of_any_two_parts_add_up_to_the_whole(left):
    data, left = sample(30), np.array(left)
    whole, merged = MetricSums.of(*data), part(*data, left) + part(*data, ~left)
    assert merged.sums.keys() == whole.sums.keys()
    for name, sums in whole.sums.items():
        np.testing.assert_allclose(merged.sums[name], sums, atol=1e-9)


def test_intervals_cover_the_truth_about_95_times_in_100():
    truth = sum(1 / k for k in range(1, THEMES + 1)) / THEMES  # the mean largest Dirichlet share
    found = [MetricSums.of(*sample(150, seed)).estimate("top1") for seed in range(200)]
    assert 0.91 <= np.mean([low <= truth <= high for _, low, high in found]) <= 0.98


def test_the_same_customers_in_another_week_do_not_narrow_the_interval():
    cases, *predictions = sample(100)
    once = MetricSums.of(cases, *predictions)
    twice = once + MetricSums.of(replace(cases, as_of=20_007), *predictions)
    assert twice.estimate("mrr") == pytest.approx(once.estimate("mrr"))


def test_a_paired_comparison_sees_a_gain_that_separate_intervals_hide():
    cases, next_theme, in_window = sample(300)
    good, worse = (MetricSums.of(cases, next_theme * scale, in_window) for scale in (1, 0.99))
    assert good.estimate("log_loss").high > worse.estimate("log_loss").low
    assert good.gain_over(worse, "log_loss") == pytest.approx([-math.log(0.99)] * 3)


def test_one_nan_probability_makes_every_metric_nan():
    cases, next_theme, in_window = sample(50)
    next_theme[7, 2] = np.nan
    metric_sums = MetricSums.of(cases, next_theme, in_window)
    assert all(math.isnan(metric_sums.estimate(metric).value) for metric in METRICS)


def test_the_report_names_weeks_history_lengths_and_new_themes():
    text = "\n".join(report.lines(MetricSums.of(*sample(300)), window_days=7))
    for name in ("7-day Brier", "week of 2024-10-04", "history of 30-99", "history of 300+", "new"):
        assert name in text
