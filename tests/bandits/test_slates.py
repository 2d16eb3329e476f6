"""The bandits' choices, as a night makes and logs them."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.allocation.world import DAY, campaign, night, rulebook
from themecast.bandits.learning import priors_for
from themecast.bandits.policies import LinUCB, Ranking
from themecast.response.policy import ResponsePolicy

TWO = [campaign("a"), campaign("b")]


def knowing(book, name, policy, **fields):
    bandit = replace(priors_for(book.conf, DAY)[name], policy=policy, **fields)
    assumed = ResponsePolicy.assumed(book.conf, book.campaigns, DAY)
    return replace(book, response=replace(assumed, bandits={name: bandit}))


def test_the_best_window_is_never_used_in_a_customers_quiet_hours():
    evening_is_best = Ranking(np.array([[2.0, 1, 3]]))
    book = knowing(rulebook([campaign("a")], channels=["sms"]), "timing", evening_is_best)
    from_five = dict.fromkeys(range(1_000), 2**48 - 2**34)

    messages = night(book, [0.5] * 2_000, quiet=from_five).messages.to_pylist()

    quiet = [message for message in messages if int(message["customer_id"][1:]) < 1_000]
    logged = {message["send_window"]: message["timing_propensity"] for message in quiet}
    assert logged == pytest.approx({"morning": 0.985, "afternoon": 0.015})
    assert sum(message["send_window"] == "evening" for message in messages) > 940


def test_two_messages_never_share_a_slot_and_each_slate_is_as_frequent_as_logged():
    slate = {"placements": ["home"], "positions": 3}
    settings = {"channels": ["sms"], "send_windows": {"day": "08:00-21:00"}}
    book = rulebook(TWO, bandits={"slate": slate, "floor": 0.3}, **settings)
    book = knowing(book, "slate", Ranking(np.array([[3.0, 2, 1], [3, 1, 2], [1, 3, 2]])))

    planned = night(book, [[0.5, 0.5]] * 8_000)

    slates = planned.messages["position"].to_numpy().reshape(-1, 2).tolist()
    chances = planned.decisions["delivery_propensity"].to_pylist()
    logged = dict(zip(map(tuple, slates), chances, strict=True))
    assert sorted(logged) == [(1, 2), (1, 3), (2, 1), (2, 3), (3, 1), (3, 2)]
    assert sum(logged.values()) == pytest.approx(1)
    frequencies = {slate: n / 8_000 for slate, n in Counter(map(tuple, slates)).items()}
    assert frequencies == pytest.approx(logged, abs=0.015)


def test_forbidden_combinations_never_go_out_and_a_message_with_no_slot_left_has_none():
    forbidden = [
        {"campaign": "a", "placement": "home"},
        {"placement": "offers", "position": 2},
        {"channel": "sms"},
    ]

    planned = night(
        rulebook(TWO, bandits={"slate": {"forbidden": forbidden}, "floor": 0.5}), [[0.5, 0.5]] * 900
    )

    messages = planned.messages.to_pylist()
    used = {(m["campaign"], m["placement"], m["position"]) for m in messages if m["placement"]}
    assert len(used) == 9 + 14
    assert not any(slot[:2] == ("a", "home") or slot[1:] == ("offers", 2) for slot in used)
    for message in messages:
        assert (message["placement"] is None) == (message["channel"] == "sms")
        assert (message["slot_propensity"] == 1) == (message["channel"] == "sms")


def test_the_slot_follows_the_customers_context_which_is_logged():
    slate = {"placements": ["home"], "positions": 2}
    book = rulebook([campaign("a")], bandits={"slate": slate, "context": ["age"], "floor": 0})
    weights = np.outer([-1, 1], [0, 0, 0, 1, 0])
    scaling = {"centre": np.array([0, 0, 0, 40]), "scale": np.ones(4)}
    book = knowing(book, "slate", LinUCB(weights, np.zeros((2, 5, 5))), **scaling)

    planned = night(book, [0.5, 0.5, 0], context={0: [20], 1: [60]})

    assert planned.messages.sort_by("customer_id")["position"].to_pylist() == [1, 2]
    logged = planned.decisions.sort_by("customer_id")["context"].to_pylist()
    assert dict(logged[1]) == {"mean_score": 0.5, "messages_last_week": 0, "age": 60}
    assert not logged[2]


def test_without_placements_messages_have_no_slot():
    planned = night(
        rulebook(TWO, bandits={"policy": "uniform", "slate": {"placements": []}}), [[0.5, 0.5]]
    )

    assert planned.messages["placement"].to_pylist() == [None, None]
    assert planned.decisions["delivery_propensity"].to_pylist() == pytest.approx([1 / 81])
