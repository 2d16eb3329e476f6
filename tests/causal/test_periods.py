from dataclasses import replace
from datetime import date, timedelta

from themecast.causal.periods import CampaignDay, closed, periods, sampling_rates, spread_days
from themecast.config.outcomes import Outcomes

OUTCOMES = Outcomes(window_days=7, late_days=3)


def day(n):
    return date(2025, 3, 1) + timedelta(n)


def days(first, stop, **changes):
    usual = CampaignDay(day(0), "stay", 0, "Hotels", True, 10, 0, 0.05, 1_000, 100, 20, 2.0)
    return [replace(usual, as_of=day(n), **changes) for n in range(first, stop)]


def spans(log, known):
    return [(p.first, p.stop, p.messages) for p in periods(log, OUTCOMES, day(known))]


def test_a_day_is_used_once_its_window_and_its_late_outcomes_are_in():
    assert closed(days(0, 9), OUTCOMES, day(9)) == []
    assert closed(days(0, 11), OUTCOMES, day(11)) == days(0, 2)
    assert spans(days(0, 9), 9) == []
    assert spans(days(0, 10), 10) == [(day(0), day(7), 140)]


def test_a_campaign_counts_from_its_first_day_to_the_end_of_its_last_window():
    idle = {"is_measurable": False, "sent": 0}

    assert spans(days(0, 2, **idle) + days(2, 5) + days(5, 30, **idle), 30) == [
        (day(2), day(11), 60)
    ]


def test_a_new_holdout_share_or_theme_starts_a_new_period():
    for change in ({"global_holdout": 0.1}, {"holdout": 0.2}, {"theme": "Airlines"}):
        assert spans(days(0, 10) + days(10, 30, **change), 30) == [(day(10), day(27), 340)]


def test_without_a_holdout_nothing_is_measured():
    assert spans(days(0, 30, global_holdout=0), 30) == []


def test_a_large_bank_is_sampled_to_the_bound_and_a_small_one_is_read_whole():
    large = spread_days(days(0, 180, audience=10**7, sent=10**5))

    assert (len(large), large[0].as_of, large[-1].as_of) == (14, day(0), day(179))
    assert sampling_rates(large, 14_000) == {"stay: Hotels": (0.005, 0.001)}
    assert spread_days(days(0, 180)) == days(0, 180)
    assert sampling_rates(days(0, 30), 14_000) == {"stay: Hotels": (1, 1)}
