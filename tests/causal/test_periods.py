from dataclasses import replace
from datetime import date, timedelta

from themecast.causal.periods import CampaignDay, closed, families, periods, scored_before, sharers
from themecast.config.campaigns import Campaign
from themecast.config.outcomes import Outcomes
from themecast.config.subjects import NO_THEME
from themecast.response.policy import label_of

OUTCOMES = Outcomes(window_days=7, late_days=3)


def day(n):
    return date(2025, 3, 1) + timedelta(n)


def days(first, stop, **changes):
    usual = CampaignDay(day(0), "stay", 0, "Hotels", True, 10, 0, 0.05, 1_000, 100, 20, 2.0)
    return [replace(usual, as_of=day(n), **changes) for n in range(first, stop)]


def spans(log, known):
    ready = [period for period in periods(log, OUTCOMES, day(known)) if period.is_ready]
    return [(p.first, p.stop, sum(row.sent for row in p.days)) for p in ready]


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


def test_a_renamed_campaign_keeps_its_period():
    log = days(0, 10) + days(10, 30, campaign="sleep", first_name="Stay")

    (period,) = periods(log, OUTCOMES, day(30))

    assert (period.first, period.latest.campaign, period.names) == (
        day(0),
        "sleep",
        ["sleep", "stay"],
    )


def test_offers_are_compared_on_the_complete_days_with_the_latest_set():
    log = days(0, 5, offers=("a", "b")) + days(5, 30, offers=("a", "b", "c"))

    assert periods(log, OUTCOMES, day(20))[0].offer_days == log[5:11]


def test_campaigns_are_a_family_if_their_themes_overlap_through_any_chain():
    themes = {"a": ("Air",), "b": ("Hotels",), "c": ("Fuel",), "d": ("Air", "Hotels")}
    log = [days(0, 1, campaign=n, theme=str(t), themes=t)[0] for n, t in themes.items()]

    a, b, c, d = families(periods(log, OUTCOMES, day(20)))

    assert a == b == d != c


def test_purchases_are_shared_within_a_theme_and_with_a_merchants_theme_alone():
    about = {
        "air": {"theme": "Air", "themes": ("Air",)},
        "hilton": {"theme": "merchant: HILTON", "merchants": ("HILTON",)},
        "ibis": {"theme": "merchant: IBIS", "merchants": ("IBIS",)},
        "join": {"theme": NO_THEME},
        "pay": {"theme": NO_THEME},
        "trip": {"theme": "Air; Hotels", "themes": ("Air", "Hotels")},
    }
    log = [days(0, 1, campaign=name, **own)[0] for name, own in about.items()]

    found = sharers(periods(log, OUTCOMES, day(20)), {1: {"Hotels"}, 2: {"Hotels"}})

    assert found == [["trip"], ["trip"], ["trip"], [], [], ["air", "hilton", "ibis"]]


def test_a_day_under_a_former_name_has_the_label_of_the_renamed_campaign():
    renamed = Campaign(name="sleep", formerly="Stay", theme="Hotels", value=1)
    before, after = days(0, 1)[0], days(1, 2, campaign="sleep", first_name="Stay")[0]

    assert before.label == after.label == label_of(renamed)


def test_scores_are_taken_from_before_any_message_that_the_holdout_kept_back():
    late = days(5, 9, campaign="late"), days(5, 9, campaign="own", holdout=0.1)
    log = sorted(days(0, 9) + late[0] + late[1], key=lambda row: row.as_of)
    found = periods(log, OUTCOMES, day(20))

    assert scored_before(found, log, day(0)) == [log[0], late[1][0], log[0]]
    assert scored_before(found, log, day(-1)) == [None] * 3
