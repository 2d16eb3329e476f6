"""With every customer in the sample, a forecast is the nights themselves."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from tests.allocation.world import DAY, campaign
from tests.planning.scenarios import daily, recurring, scenario
from themecast.allocation.rules.past import PAST, with_past
from themecast.allocation.spark.planning import plan_here
from themecast.planning.rollout import COST, GROSS, REWARDS, roll_out


def test_it_sends_and_earns_what_audited_nights_do():
    campaigns = [
        recurring("a", quota=30, cooldown_days=2, holdout=0.2),
        recurring("b", cost=0.5, reward=1, budget=90, end=DAY + timedelta(5)),
        recurring("c", not_within={"a": 1}, channels="sms"),
    ]
    channels = {"email": {}, "sms": {"capacity": 25}}
    given = scenario(campaigns, 200, 6, channels=channels, exploration=0.1, holdout=0.1)
    facts, book, sent, rollout = given.sample.facts, given.book, [], roll_out(given)
    identities = dict(
        zip(*facts.select(["customer_id", "identity"]).to_pydict().values(), strict=True)
    )

    for night, day in enumerate(given.dates):
        past = pa.Table.from_pylist([row | {"days": row["days"] - night} for row in sent], PAST)
        planned = plan_here(with_past(facts, past), replace(book, as_of=day), "test")
        totals, messages = planned.totals, planned.messages.to_pylist()
        sent += [m | {"identity": identities[m["customer_id"]], "days": night} for m in messages]
        spent = book.spent.get("b", 0) + totals.costs[1] + totals.rewards[1]
        book = replace(book, spent={"b": spent})

        for at, name in enumerate("abc"):
            cost, rewards, gross = (daily(rollout, at, n)[night] for n in (COST, REWARDS, GROSS))
            assert daily(rollout, at)[night] == totals.by_campaign[name] > 0
            assert gross - cost - rewards == pytest.approx(totals.values[at], rel=1e-4)


def test_messages_already_sent_start_their_cool_down():
    past = [(row, "a", -2) for row in range(4)] + [(4, "gone", -1)]

    rollout = roll_out(scenario([recurring("a", cooldown_days=3)], 10, 7, past=past))

    assert daily(rollout).tolist() == [6, 0, 4, 0, 6, 0, 4]


def test_the_weekly_cap_counts_earlier_nights():
    given = scenario([recurring("a", cooldown_days=0)], 10, 9, caps={"per_week": 2})

    assert daily(roll_out(given)).tolist() == [10, 10, 0, 0, 0, 0, 0, 10, 10]


def test_dates_and_weekdays_count():
    rules = {"start": DAY + timedelta(1), "end": DAY + timedelta(7), "weekdays": "Mon-Wed"}

    rollout = roll_out(scenario([recurring("a", quota=3, **rules)], 30, 9))

    assert DAY.weekday() == 0
    assert daily(rollout).tolist() == [0, 3, 3, 0, 0, 0, 0, 3, 0]


def test_what_is_left_of_a_budget_is_paced_to_its_end():
    paced = recurring("a", cost=0.1, budget=10, end=DAY + timedelta(7))

    rollout = roll_out(scenario([paced], 100, 4, spent={"a": Decimal(2)}))

    assert daily(rollout, figure=COST) == pytest.approx([1, 1, 1, 1])


@pytest.mark.parametrize(("is_seen", "left"), [(True, 0.7), (False, 1)])
def test_those_who_convert_get_no_second_message_where_conversions_are_seen(is_seen, left):
    past = [(row, "a", None) for row in range(100)]
    outcomes = {"from_transactions": is_seen}

    sent = daily(roll_out(scenario([campaign("a")], 1_100, 9, 0.3, past, outcomes=outcomes)))

    assert sent[0] == 1_000
    assert sent[8] == pytest.approx(1_000 * left, rel=0.06)


def test_a_message_whose_window_is_open_may_still_convert():
    past = [(row, "a", -1) for row in range(1_000)]

    sent = daily(roll_out(scenario([campaign("a")], 1_000, 8, 0.3, past)))

    assert np.flatnonzero(sent).tolist() == [7]
    assert sent[7] == pytest.approx(1_000 * 0.7 ** (6 / 7), rel=0.06)
