"""A night under the response model."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from tests.allocation.world import DAY, bundles, campaign, facts, night, rulebook
from tests.response.world import SCORE, cohort, together
from themecast.allocation.choosing import chances
from themecast.allocation.rules.facts import Facts
from themecast.response.policy import ResponsePolicy, label_of, learn_response

ONE_WINDOW = {"send_windows": {"day": "08:00-21:00"}, "channels": ["email", "sms"]}


def book_of(campaigns, *cohorts, **settings):
    book = rulebook(campaigns, **{"uplift": {}} | ONE_WINDOW | settings)
    if not cohorts:
        return book
    model = learn_response(together(*cohorts), book.conf, book.campaigns, DAY)
    return replace(book, response=ResponsePolicy(model))


def results(name="a", size=4_000, **lifts):
    label = label_of(rulebook([campaign(name)]).campaigns[0])
    sends = [cohort(size, lift, channel=c, campaign=label, offer=name) for c, lift in lifts.items()]
    return [*sends, cohort(size, campaign=label)]


def test_on_the_first_night_a_quota_does_not_go_to_sure_things():
    planned = night(book_of([campaign("a", quota=2)]), [0.99, 0.9, 0.4, 0.3, 0.001, 0])

    assert bundles(planned) == [[], [], ["a"], ["a"], [], []]


def test_every_choice_is_as_frequent_as_its_logged_propensity_and_a_rerun_is_the_same():
    offers = [{"name": "plain"}, {"name": "cashback", "reward": 0.3}]
    book = book_of([campaign("a", offers=offers)], *results(size=100, email=0.2, sms=0.2))

    messages = night(book, [SCORE] * 8_000).messages

    rows = messages.to_pandas()
    for columns, chance in {
        ("offer", "channel"): "timing_propensity",
        ("offer",): "offer_propensity",
        ("placement", "position"): "slot_propensity",
    }.items():
        logged = rows.groupby(list(columns))[chance]
        assert (logged.size() / len(rows)).tolist() == pytest.approx(
            logged.mean().tolist(), abs=0.015
        )
        assert logged.mean().sum() == pytest.approx(1, abs=0.01) and logged.std().max() < 0.01
    assert night(book, [SCORE] * 8_000).messages.equals(messages)


@pytest.mark.parametrize(("cost", "best"), [(0.1, "sms"), (1.5, "email")])
def test_the_channel_that_earns_most_after_its_cost_is_played(cost, best):
    channels = {"email": {}, "sms": {"cost": cost}}
    book = book_of([campaign("a")], *results(email=0.1, sms=0.2), channels=channels)

    played = Counter(night(book, [SCORE] * 500).messages["channel"].to_pylist())

    assert played[best] > 470


def test_a_campaign_that_is_assumed_to_lose_gets_a_trial_which_ends_once_it_is_known_to():
    dear = [campaign("a", cost=1)]

    first = night(book_of(dear), [SCORE] * 3_000).messages
    later = night(book_of(dear, *results(email=0.02, sms=0.02)), [SCORE] * 3_000).messages

    assert 70 < len(first) < 130 and all(first["on_trial"].to_pylist())
    assert not len(later)


def test_a_channel_without_a_carousel_gets_no_slot():
    book = book_of([campaign("a")], channels={"email": {}, "sms": {"carousel": False}})

    messages = night(book, [0.3] * 300).messages.to_pylist()

    slots = {(m["channel"], m["placement"] is None) for m in messages}
    assert slots == {("email", False), ("sms", True)}


def test_past_results_steer_the_first_night_but_prove_no_effect():
    past = [
        {"sends": 9_000, "conversions": 180},
        {"channel": "sms", "sends": 9_000, "conversions": 1_800},
    ]
    book = book_of([campaign("a")], bandits={"past": past})

    messages = night(book, [SCORE] * 500).messages

    assert Counter(messages["channel"].to_pylist())["sms"] > 450
    assert max(messages["uplift"].to_pylist()) < 0.06


def test_a_cheap_message_pays_a_toll_where_a_valuable_one_is_coming():
    label = label_of(rulebook([campaign("dear")]).campaigns[0])
    tired = [
        cohort(
            4_000,
            0.3 * 0.7**n,
            channel="sms",
            campaign=label,
            seed=n,
            traits={"messages_last_week": [n * 1.0] * 4_000},
        )
        for n in range(4)
    ]
    campaigns = [campaign("dear", value=100), campaign("cheap", value=1)]
    book = book_of(campaigns, *tired, cohort(4_000, campaign=label))

    known = Facts(facts(book, [[SCORE, SCORE], [0, SCORE]]), book)

    cheap = chances(known).tolls[known.pairs.campaigns == 1]
    tolls = dict(zip(known.table["customer_id"].to_pylist(), cheap, strict=True))
    assert tolls["c1"] == 0 and tolls["c0"] == pytest.approx(0.3 * 27 * 7 / 8, rel=0.3)


def test_a_held_out_customer_is_a_trial_once_in_each_window():
    book, seen = book_of([campaign("a")], holdout=0.5), Counter()

    for day in range(8):
        planned = night(replace(book, as_of=DAY + timedelta(day)), [0.3] * 200)
        sample = planned.totals.sends.to_pandas()
        seen.update(sample["customer_id"][sample["message_id"].isna()])
        assert set(sample["message_id"].dropna()) == set(planned.messages["message_id"].to_pylist())

    held_out = np.array(planned.decisions["customer_id"])[planned.decisions["holdout"].to_numpy()]
    assert seen == dict.fromkeys(held_out, 1)


def test_a_campaign_of_one_day_keeps_all_its_holdouts_as_trials():
    planned = night(book_of([campaign("a", start=DAY, end=DAY)], holdout=0.5), [0.3] * 200)

    assert len(planned.totals.sends) == 200


def test_the_first_trials_end_though_the_campaigns_conversions_are_never_seen():
    unseen = [part.with_columns(is_observed=[False] * len(part)) for part in results(email=0)]

    assert not len(night(book_of([campaign("a", cost=3)], *unseen), [SCORE] * 3_000).messages)
