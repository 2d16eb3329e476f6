from datetime import timedelta

import numpy as np
import pytest

from tests.allocation.world import (
    DAY,
    bundles,
    by_customer,
    campaign,
    night,
    reasons,
    rulebook,
    sent,
)
from themecast.allocation.rules.reasons import Reason
from themecast.errors import ThemecastError

EMAIL = 0b001


def others(*days, channel="email"):
    return [sent("gone", day, channel) for day in days]


@pytest.mark.parametrize(
    ("rules", "fact", "reason"),
    [
        ({"start": DAY, "end": DAY}, {}, Reason.SENT),
        ({"start": DAY + timedelta(1)}, {}, Reason.NOT_RUNNING),
        ({"end": DAY - timedelta(1)}, {}, Reason.NOT_RUNNING),
        ({"eligibility": "age > 30"}, {}, Reason.ELIGIBILITY),
        ({"eligibility": "age > 30"}, {"meets": [1]}, Reason.ELIGIBILITY),
        ({"eligibility": "age > 30"}, {"meets": [0]}, Reason.SENT),
        ({}, {"consent": 0}, Reason.CONSENT),
        ({"channels": ["sms", "push"]}, {"consent": EMAIL}, Reason.CONSENT),
        ({}, {"suppressed": [""]}, Reason.SUPPRESSION),
        ({}, {"suppressed": [" A "]}, Reason.SUPPRESSION),
        ({}, {"suppressed": ["another"]}, Reason.SENT),
        ({}, {"quiet": 2**42 - 1}, Reason.QUIET_HOURS),
        ({}, {"converted": ["a"]}, Reason.CONVERTED),
        ({"stop_after_conversion": False}, {"converted": ["a"]}, Reason.SENT),
        ({}, {"history": [sent("a", -7)]}, Reason.COOLDOWN),
        ({}, {"history": [sent("a", +7)]}, Reason.COOLDOWN),
        ({}, {"history": [sent("a", -8), sent("a", 0), sent("a", 8)]}, Reason.SENT),
        ({"cooldown_days": 0}, {"history": [sent("a", -1)]}, Reason.SENT),
        ({"not_within": {"b": 3}}, {"history": [sent("b", -3)]}, Reason.NOT_WITHIN),
        ({"not_within": {"b": 3}}, {"history": [sent("b", -4)]}, Reason.SENT),
        ({"never_with": "b"}, {"history": [sent("b", -1)]}, Reason.SENT),
        ({}, {"history": others(-6, -6, -3, -2, -1)}, Reason.EARLIER_MESSAGES),
        ({}, {"history": others(-7, -6, -3, -2, -1)}, Reason.SENT),
        ({}, {"history": others(-2, -2, 1, 4, 4)}, Reason.EARLIER_MESSAGES),
        ({}, {"history": others(-3, -3, 1, 4, 4)}, Reason.SENT),
        ({"channels": "sms"}, {"history": others(-6, channel="sms")}, Reason.EARLIER_MESSAGES),
        ({}, {"history": others(-6, channel="sms")}, Reason.SENT),
        ({"min_score": 0.5}, {}, Reason.SENT),
        ({"min_score": 0.51}, {}, Reason.MIN_SCORE),
        ({"cost": 4.99}, {}, Reason.SENT),
        ({"cost": 5.01}, {}, Reason.BELOW_COST),
        ({"holdout": 1}, {}, Reason.CAMPAIGN_HOLDOUT),
    ],
)
def test_each_rule_on_its_edge(rules, fact, reason):
    channels = {"email": {}, "push": {}, "sms": {"per_week": 1}}
    book = rulebook([campaign("a", **rules), campaign("b", quota=0)], channels=channels)

    planned = night(book, [[0.5, 0.5]], **{name: {0: value} for name, value in fact.items()})

    assert reasons(planned)[0][0] == reason


def test_a_customer_without_transactions_is_told_from_one_who_would_not_pay():
    planned = night(rulebook([campaign("a")]), [0, 0, 0.5], is_fallback={0: True, 2: True})

    assert reasons(planned) == [[Reason.NO_TRANSACTIONS], [Reason.BELOW_COST], [Reason.SENT]]
    assert by_customer(planned, "eligible") == [False, False, True]


def test_spacing_holds_in_both_directions():
    book = rulebook([campaign("a", not_within={"b": 3}), campaign("b")])

    assert bundles(night(book, [[0.1, 0.9]] * 2, history={0: [sent("a", -2)]})) == [[], ["b"]]


def test_holdouts_are_stable_nested_and_independent_of_each_other():
    def held_out(day, share):
        campaigns = [campaign("a", holdout=0.5), campaign("b", holdout=0.5)]
        planned = night(rulebook(campaigns, day, holdout=share), np.zeros((4_000, 2)))
        own = by_customer(planned, "campaign_holdouts")
        return np.array([by_customer(planned, "holdout"), *([c in of for of in own] for c in "ab")])

    today, larger = held_out(DAY, 0.05), held_out(DAY, 0.2)

    assert (today == held_out(DAY + timedelta(30), 0.05)).all()
    assert larger[0][today[0]].all()
    assert today.mean(axis=1) == pytest.approx([0.05, 0.5, 0.5], abs=0.025)
    assert np.abs(np.corrcoef(larger) - np.eye(3)).max() < 0.05


def test_a_large_cap_under_many_overlapping_rules_is_refused():
    campaigns = [campaign(f"k{n}", never_with=f"k{(n + 1) % 30}") for n in range(30)]

    with pytest.raises(ThemecastError, match="can be 5 at most"):
        night(rulebook(campaigns, caps={"per_day": 9, "per_week": 20}), np.ones((1, 30)))
