"""The tables of a forecast, its curves and its split."""

import json
from datetime import timedelta

import pytest

from tests.allocation.world import DAY
from tests.planning.scenarios import recurring, scenario
from themecast.errors import ThemecastError
from themecast.planning.forecast import forecast
from themecast.planning.ranges import FIGURES
from themecast.planning.rollout import COST, GROSS, roll_out

LAST = DAY + timedelta(3)


def by_name(rows):
    return {row["campaign"]: row for row in rows}


def value(campaigns):
    totals = roll_out(scenario(campaigns, 400, 4)).totals()
    return totals[GROSS] - totals[COST]


@pytest.fixture(scope="module")
def found():
    campaigns = [
        recurring("capped", quota=20, cost=0.1),
        recurring("paid", cost=1, budget=100, end=LAST),
        recurring("open", cooldown_days=1),
        recurring("choosy", min_score=1),
        recurring("later", start=LAST + timedelta(1)),
        recurring("greedy", minimum=401),
    ]
    return forecast(scenario(campaigns, 400, 4, caps={"per_day": 3, "per_week": 9}))


def test_days_and_campaigns_add_up_and_lie_in_their_ranges(found):
    for name in ("messages", "cost", "value"):
        for rows in (found.campaigns, found.days, found.campaign_days):
            assert sum(row[name] for row in rows) == pytest.approx(found.total[name], abs=0.01)
    for row in (found.total, *found.campaigns, *found.days, *found.campaign_days):
        assert all(row[f"{n}_low"] <= row[n] <= row[f"{n}_high"] for n in FIGURES)
        assert row["reached"] <= row["messages"]
    assert json.dumps(vars(found), allow_nan=False)


def test_a_person_is_reached_once_however_many_messages_they_get(found):
    assert found.total["reached"] == 400
    assert [by_name(found.campaigns)["open"][n] for n in ("messages", "reached")] == [800, 400]


def test_a_full_quota_leaves_no_doubt_about_messages_and_cost(found):
    capped = by_name(found.campaigns)["capped"]

    assert (capped["messages_low"], capped["messages_high"]) == (80, 80)
    assert (capped["cost_low"], capped["cost_high"]) == (8, 8)
    assert capped["value_low"] < capped["value"] < capped["value_high"]


def test_each_campaign_says_what_holds_it_back(found):
    limits = [row["limited_by"] for row in found.campaigns]
    rows = by_name(found.campaigns)

    assert limits == ["quota", "budget", "audience", "audience", "dates", "minimum"]
    assert rows["choosy"]["sends_nothing_because"] == "the score is below its minimum"
    assert rows["greedy"]["sends_nothing_because"].startswith("paused")
    assert rows["greedy"]["days_paused"] == 4


def test_the_curve_is_what_a_plan_with_that_limit_gives():
    capped, paid = recurring("capped", quota=20), recurring("paid", cost=1, budget=100, end=LAST)
    campaigns = [capped, paid, recurring("open", theme="CAPPED", value=1)]

    curves = forecast(scenario(campaigns, 400, 4)).curves

    more, now = (by_name(r for r in curves if r["level"] == level) for level in (1.2, 1))
    assert (more["capped"]["messages"], more["paid"]["spend"]) == (96, 120)
    raised = [capped | {"quota": 24}, paid | {"budget": 120}, campaigns[2]]
    assert [more[n]["value"] for n in ("capped", "paid")] == pytest.approx(value(raised)[:2], 0.01)
    assert more["open"] | {"level": 1} == now["open"]


def test_a_fifth_more_of_a_quota_of_two_is_part_of_a_message_a_day():
    curve = forecast(scenario([recurring("few", quota=2)], 50, 5)).curves

    assert [row["messages"] for row in curve] == [5, 10, 12, 20]


@pytest.mark.slow
def test_the_split_earns_as_much_as_the_best_of_a_grid():
    campaigns = [
        recurring("dear", value=20, cost=2, end=LAST),
        recurring("cheap", cost=0.8, end=LAST),
    ]

    def earned(*budgets):
        return value([c | {"budget": b} for c, b in zip(campaigns, budgets, strict=True)]).sum()

    found = forecast(scenario(campaigns, 400, 4), budget=200, with_curves=False)

    budgets = [row["budget"] for row in found.split]
    assert 199 < sum(budgets) <= 200
    assert found.total_with_split["value"] == pytest.approx(earned(*budgets), rel=1e-4)
    assert earned(*budgets) > 0.99 * max(earned(b, 200 - b) for b in range(0, 201, 20))


def test_a_proposed_budget_covers_what_is_spent_and_the_days_after_the_plan():
    campaigns = [recurring("long", cost=0.5, budget=99, end=DAY + timedelta(7)), recurring("free")]

    given = scenario(campaigns, 400, 4, spent={"long": 30})
    long, free = forecast(given, budget=40, with_curves=False).split

    assert (long["spend"], long["budget"]) == pytest.approx((40, 30 + 2 * 40), abs=0.5)
    assert (free["budget"], free["messages"]) == (None, 400)


def test_minimums_and_notices_are_paid_for_first():
    notice = {"name": "notice", "mandatory": True, "cost": 0.1}
    campaigns = [
        notice,
        recurring("weak", value=5, cost=1, minimum=5),
        recurring("strong", cost=0.5),
    ]
    given = scenario(campaigns, 400, 4, caps={"per_day": 3})

    split = forecast(given, budget=80, with_curves=False).split

    assert [row["spend"] for row in split] == pytest.approx([40, 20, 20], abs=1)
    with pytest.raises(ThemecastError, match="less than the 60 that mandatory"):
        forecast(given, budget=59)
