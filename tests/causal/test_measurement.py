from decimal import Decimal

import numpy as np
import pytest

from themecast.causal.intervals import Moments
from themecast.causal.measurement import Spending, days_until, measure, outcomes_fault, share_fault

SPENT = Spending(messages=1_000, cost=Decimal(100), rewards=Decimal(400))
PLAIN = {"alone": False, "shares": False, "doubt": False}


def groups(seed=0, effect=0.2, share=1.0, rival=0.0, kept=1.0, rate=0.2, days=1):
    """5,000 customers and 500 held out, of whose conversions the share `kept` is reported."""
    random, held = np.random.default_rng(seed), np.arange(5_500) < 500
    usual = random.poisson(days * rate * np.where(held, kept, 1))
    caused = random.poisson(days * effect * ~held)
    whole = usual + caused
    parts = [share * whole, whole, rival * caused]
    terms = np.column_stack([*(k * part for part in parts for k in (1, 10)), share * usual])
    return Moments.of(terms[~held]), Moments.of(terms[held])


def test_the_net_value_is_what_was_added_less_costs_and_rewards():
    found = measure(*groups(), SPENT, **PLAIN)

    assert 0 < found.value.low < 10_000 < found.value.high
    assert found.net_value == pytest.approx([end - 500 for end in found.value])


def test_a_campaign_claims_only_its_share_of_a_theme_and_may_have_done_none_of_it():
    whole = measure(*groups(), SPENT, **PLAIN).value
    idle, minor = (
        measure(*groups(share=0.5, rival=rival), SPENT, **PLAIN | {"shares": True})
        for rival in (1, 0.01)
    )
    alone = measure(*groups(share=0.5), SPENT, **PLAIN | {"shares": True, "alone": True})

    assert idle.value == pytest.approx((whole.value / 2, 0, whole.high))
    assert idle.joint_value == whole == alone.value
    assert minor.value.low > 0


def test_a_doubtful_holdout_shows_neither_a_gain_nor_a_loss():
    for spent in (SPENT, Spending(cost=Decimal(10**6))):
        found = measure(*groups(), spent, **PLAIN | {"doubt": True})

        for interval in (found.conversions, found.value, found.net_value):
            assert interval.low <= 0 <= interval.high


def test_an_effect_shows_about_four_times_in_five_after_the_wait_that_is_given():
    detectable = measure(*groups(effect=0.02), SPENT, **PLAIN).detectable / 5_000
    days = 1 + days_until(0.02, detectable, days=1)

    later = [measure(*groups(seed, 0.02, days=days), SPENT, **PLAIN) for seed in range(150)]

    assert days > 5
    assert 0.72 <= np.mean([found.conversions.low > 0 for found in later]) <= 0.95
    assert days_until(0.5, detectable, days=1) == 0


def test_a_share_is_off_only_beyond_chance():
    assert "400 of 10,000 customers are held out (4.0%)" in share_fault(400, 10_000, 0.05)
    assert share_fault(0, 300, 0.05) and share_fault(600, 10_000, 0.05)
    assert not any(share_fault(*fine) for fine in [(450, 10_000, 0.05), (0, 20, 0.05), (0, 9, 0)])
    assert not share_fault(0, 0, 0.05)


def test_missing_outcomes_are_told_from_a_large_effect():
    assert "none of 500" in outcomes_fault(*groups(kept=0))
    assert "without a message" in outcomes_fault(*groups(kept=0.4))
    assert not any(outcomes_fault(*groups(seed, effect=2, rate=0.05)) for seed in range(100))
    assert not outcomes_fault(*groups(effect=0, rate=0.002, kept=0))


def test_at_a_merchant_it_is_no_fault_that_only_the_messaged_buy():
    prompted, nobody = np.zeros((2, 500, 7))
    prompted[:100, :4] = 1
    both = Moments.of(prompted), Moments.of(nobody)

    assert outcomes_fault(*both) and not outcomes_fault(*both, may_be_none=True)
