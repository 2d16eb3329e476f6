import numpy as np
import pytest

from benchmarks import late_feedback
from tests.bandits.logs import cohort, daily, everything, learned, settings, shares
from themecast.bandits.bandit import Bandit
from themecast.bandits.summary import arm_rows, lag_rows

POLICIES = ["thompson", "epsilon_greedy", "ucb1", "linucb", "neural_thompson", "uniform"]


def single_sends(channel, sends, conversions):
    """Rows with context, each at the slot home 1."""
    [like] = cohort(channel, 20, 1, {})
    return [
        like
        | {"message_id": f"{channel}{n}", "placement": "home", "position": 1}
        | {"lag": 0 if n < conversions else None, "context": [n % 7 / 7, None, 1]}
        for n in range(sends)
    ]


@pytest.mark.parametrize("policy", POLICIES)
def test_with_an_empty_log_four_arms_get_a_quarter_each(policy):
    assert shares([], settings("abcd", policy=policy)).tolist() == [0.25] * 4


@pytest.mark.parametrize("policy", POLICIES[:-1])
def test_every_policy_finds_the_better_arm_and_survives_being_stored(policy):
    rows = single_sends("a", 1_500, 100) + single_sends("b", 1_500, 600)
    fitted = learned(rows, settings(policy=policy)).fitted["timing"]
    asked = {"score": np.linspace(0, 1, 50)}, everything(50, 2)

    stored = Bandit.from_bytes(fitted.bandit.to_bytes())

    assert fitted.shares[1] > 0.9
    np.testing.assert_array_equal(*(b.probabilities(*asked) for b in (stored, fitted.bandit)))


def test_a_refit_gives_the_same_bandits():
    rows = single_sends("a", 200, 20) + single_sends("b", 200, 25) + daily("a", [1, 5], 50, {0: 4})

    one, other = learned(rows), learned(rows)

    assert arm_rows(one, 0) == arm_rows(other, 0)
    np.testing.assert_array_equal(*(x.bandits["slate"].policy.heads for x in (one, other)))


def test_an_arm_added_later_gets_traffic_and_a_retired_one_is_forgotten():
    rows = daily("a", range(1, 30), 1_000, {0: 50}) + daily("b", range(1, 30), 1_000, {0: 90})

    assert 0.15 < shares(rows, settings("abc"))[2] < 0.6
    assert [row["sends"] for row in arm_rows(learned(rows, settings("ac")), 0)[:2]] == [29_000, 0]


@pytest.mark.parametrize("days", [7, 15, 40])
def test_equal_arms_with_delays_of_1_and_6_days_are_not_told_apart(days):
    ages = range(1, days + 1)
    rows = daily("a", ages, 1_000, {1: 50}) + daily("b", ages, 1_000, {6: 50})

    assert shares(rows)[1] == pytest.approx(0.5, abs=0.15)
    assert shares(rows, settings(pending="failure"))[1] < 0.01


def test_a_channel_that_has_shown_nothing_in_its_first_days_keeps_some_traffic():
    rows = daily("a", range(1, 5), 1_000, {1: 50}) + daily("b", range(1, 5), 1_000, {6: 50})

    assert shares(rows)[1] > 0.1


def test_a_pending_send_counts_as_the_share_of_a_trial_that_has_arrived():
    rows = daily("a", range(1, 21), 10_000, {0: 250, 3: 750})

    found = learned(rows, settings("a", half_life_days=180))

    weights = 0.5 ** (np.arange(20) / 180) * np.where(np.arange(20) < 3, 0.25, 1)
    arm = arm_rows(found, 0)[0]
    assert arm["trials"] == pytest.approx(10_000 * weights.sum(), rel=2e-3)
    assert arm["low"] < 0.1 < arm["high"]
    assert [row["share"] for row in lag_rows(found)[:4]] == pytest.approx(
        [0.25] * 3 + [1], abs=0.01
    )


def test_an_outcome_later_than_the_window_and_the_usual_wait_still_counts():
    found = learned(cohort("a", 25, 100, {20: 10}), settings("a", half_life_days=12))

    assert arm_rows(found, 0)[0]["successes"] == pytest.approx(10 / 4)


def test_the_rates_intervals_cover_the_truth_while_most_outcomes_are_pending():
    random, covered = np.random.default_rng(0), 0
    chances = 0.1 * np.array([0.05, 0.05, 0.1, 0.2, 0.3, 0.3])
    for _ in range(150):
        rows = []
        for days_ago in range(1, 13):
            sends = 5_000 if days_ago < 4 else 150
            by_lag = random.multinomial(sends, [*chances, 0.9])[:-1]
            rows += cohort("a", days_ago, sends, dict(enumerate(by_lag.tolist())))
        arm = arm_rows(learned(rows, settings("a", slate={"placements": []})), 0)[0]
        covered += arm["low"] <= 0.1 <= arm["high"]

    assert covered >= 0.92 * 150


def test_after_drift_recent_sends_outweigh_old_ones():
    old, recent = range(21, 80), range(1, 21)
    rows = daily("a", old, 500, {0: 50}) + daily("a", recent, 500, {0: 25})
    rows += daily("b", old, 500, {0: 25}) + daily("b", recent, 500, {0: 50})

    assert shares(rows)[1] > 0.99
    assert shares(rows, settings(half_life_days=180))[1] < 0.01


def test_a_channel_is_not_judged_by_the_campaigns_that_it_carried():
    ages = range(1, 30)
    rows = daily("a", ages, 900, {0: 360}, "easy") + daily("b", ages, 100, {0: 50}, "easy")
    rows += daily("a", ages, 100, {0: 4}, "hard") + daily("b", ages, 900, {0: 45}, "hard")

    assert shares(rows)[1] > 0.99


def test_past_results_seed_the_priors_until_evidence_overrides_them():
    past = [
        {"sends": 10**6, "conversions": 20_000},
        {"channel": "b", "sends": 500, "conversions": 50},
    ]
    conf = settings(past=past)
    rows = daily("a", range(12, 20), 1_000, {0: 90}) + daily("b", range(12, 20), 1_000, {0: 40})

    assert [row["trials"] for row in arm_rows(learned([], conf), 0)[:2]] == [200, 200]
    assert shares([], conf)[1] > 0.99
    assert shares(rows, conf)[0] > 0.99


def test_a_slow_best_arm_is_starved_unless_pending_outcomes_are_censored():
    naive, naive_regret = late_feedback.play(0, delayed=True, nights=45, pending="failure")
    ours, regret = late_feedback.play(0, delayed=True, nights=45)

    assert naive < 0.44 < 0.75 < ours
    assert regret < naive_regret / 2
