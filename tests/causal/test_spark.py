"""The Spark side, on rows that add up by eye."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from tests.causal.test_periods import day, days
from themecast.allocation.rules.reasons import Reason
from themecast.causal.measurement import OUTCOMES, Spending
from themecast.causal.periods import Period
from themecast.causal.spark import comparison
from themecast.causal.spark.comparison import OVERALL
from themecast.causal.spark.replays import Census, baseline, census, replayed_rows
from themecast.causal.spark.sales import markets, sales_moments
from themecast.causal.spark.spending import offer_moments, spending, with_results
from themecast.features.events import DAY, day_number
from themecast.features.point_in_time import NEVER
from themecast.tables.decisions import DECISIONS, MESSAGES

STAY = days(0, 1, themes=("Hotels",), eligible=20)[0]
SLEEP = replace(STAY, campaign="sleep", position=1, value=4, sent=60)
CONVERSIONS = (
    "customer_id string, campaign string, day date, value double, message_id string, receipt double"
)
TIMELINE = "customer_id string, time long, theme int, merchant int, mills long, until int"
OPEN, OUT = Reason.QUOTA, Reason.ELIGIBILITY


def decisions(spark, *more, **customers):
    usual = {"as_of": day(0), "eligible": True, "holdout": False, "campaign_holdouts": []}
    usual |= {"scores": [0.5, 0.25], "reasons": [OPEN, OPEN], "bundle": [], "cap": 2}
    rows = [*({"customer_id": name} | own for name, own in customers.items()), *more]
    rows = [usual | {"explored": True} | row for row in rows]
    return spark.createDataFrame(DECISIONS.rows(rows)).coalesce(1)


def period(first, count=1):
    return Period(tuple(replace(first, as_of=day(n)) for n in range(count)), day(7), day(0))


def test_a_customer_counts_from_the_first_day_in_the_audience_whatever_was_sent(spark):
    low = [0.1, 0]
    histories = {
        "leaves": [(Reason.SENT, None), (Reason.CONSENT, None)],
        "joins": [(OUT, None), (Reason.HOLDOUT, None)],
        "capped": [(Reason.EARLIER_MESSAGES, None), (OPEN, None)],
        "unwanted": [(Reason.BELOW_COST, None), (OUT, None)],
        "hidden by a cap": [(Reason.EARLIER_MESSAGES, low), (Reason.MIN_SCORE, low)],
        "never": [(Reason.SUPPRESSION, None), (OUT, None)],
    }
    rows = [
        {"customer_id": name, "as_of": day(n), "reasons": [reason, OUT], "scores": s or [0.3, 0]}
        for name, history in histories.items()
        for n, (reason, s) in enumerate(history)
    ]

    found = comparison.audiences([period(replace(STAY, min_score=0.3), 2)], decisions(spark, *rows))

    entered = {"leaves": day(0), "joins": day(1), "capped": day(0), "unwanted": day(0)}
    assert {row.customer_id: row.entered for row in found.collect()} == entered


def test_a_purchase_is_shared_among_the_campaigns_that_its_customer_is_in(spark):
    periods = [period(STAY), period(replace(SLEEP, holdout=0.1))]  # their reach is 1 to 3
    decided = decisions(
        spark,
        both={},
        one={"reasons": [OPEN, OUT]},
        held={"holdout": True},
        own={"campaign_holdouts": ["sleep"]},
        barred={"reasons": [OUT, OUT]},
    )
    bought = [("both", 0), ("both", 7), ("one", 6), ("held", 1), ("own", -1), ("barred", 1)]
    conversions = [
        (c, p.campaign, day(n), float(p.value), "m" if (c, p) == ("both", SLEEP) else None, None)
        for c, n in bought
        for p in (STAY, SLEEP)
    ]
    # Two reports with amounts of their own are two purchases.
    conversions += [("own", c, day(2), v, None, v) for c, v in (("stay", 100.0), ("sleep", 200.0))]
    spent = [(0, 1), (-1, 1), (-1, 1), (-31, 1), (-365, 1), (-366, 1), (-1, 2)]  # day, theme
    timeline = spark.createDataFrame(
        [("held", day_number(day(n)) * DAY, theme, 1, 1_000, int(NEVER)) for n, theme in spent],
        TIMELINE,
    )

    groups = comparison.group_moments(
        periods,
        comparison.audiences(periods, decided),
        spark.createDataFrame(conversions, CONVERSIONS).selectExpr("*", "string(NULL) AS theme"),
        comparison.earlier_scores([STAY, None], decided),
        comparison.earlier_spend(periods, timeline, {"Hotels": 1}, day(0)),
    )

    assert {key: (m.count, *m.sums[: len(OUTCOMES)]) for key, m in groups.items()} == {
        (0, False): (3, 2.25, 112.5, 3, 120, 1, 10, 2),
        (0, True): (1, 0.25, 2.5, 1, 10, 0, 0, 0.25),
        (1, False): (1, 0.75, 3, 1, 4, 0, 0, 0),
        (1, True): (1, 1, 200, 1, 200, 0, 0, 1),
        (OVERALL, False): (3, 4, 315.5, 5, 324, 1, 10, 3),
        (OVERALL, True): (1, 1, 5.5, 2, 14, 0, 0, 1),
    }
    daily = np.array([np.log(2), 1, 0.5, 1, 2, 3, np.log1p(3), 10 * np.log(2), 20])
    assert groups[0, True].sums[len(OUTCOMES) :] == pytest.approx(7 * daily)


def test_a_merchant_shares_a_sale_with_its_theme_and_not_with_another_merchant(spark):
    def merchant(name, position):
        about = {"theme": f"merchant: {name}", "themes": (), "merchants": (name,)}
        return replace(STAY, campaign=name, position=position, **about)

    periods = [period(each) for each in (STAY, merchant("HILTON", 1), merchant("IBIS", 2))]
    wide = {"scores": None, "reasons": None}

    def open_to(*positions):
        return wide | {"open_campaigns": [(at, {"score": 0.1, "reason": OPEN}) for at in positions]}

    decided = decisions(
        spark, a=open_to(0, 1), b=open_to(1, 2), held=open_to(1) | {"holdout": True}
    )
    members = comparison.audiences(periods, decided)
    bought = [("a", "stay"), ("a", "HILTON"), ("b", "HILTON"), ("b", "IBIS")]
    conversions = [(who, name, day(1), 10.0, None, None, "Hotels") for who, name in bought]
    spent = [  # customer, merchant, theme, day, amount
        *[("a", "HILTON", "Hotels", n, 100) for n in (-40, 0, 6, 7)],
        ("a", "HILTON", "Hotels", 6, -20),
        ("a", "CAFE", "Food", 1, 5),
        ("b", "IBIS", "Hotels", 1, 7),
        ("b", None, "Hotels", 1, 1),
    ]
    transactions = spark.createDataFrame(
        [(who, name, theme, day(n), amount) for who, name, theme, n, amount in spent],
        "customer_id string, merchant string, theme string, timestamp date, amount int",
    )

    groups = comparison.group_moments(
        periods,
        members,
        spark.createDataFrame(conversions, f"{CONVERSIONS}, theme string"),
        comparison.earlier_scores([STAY, None, None], decided),
        comparison.earlier_spend(periods, spark.createDataFrame([], TIMELINE), {}, day(0)),
    )
    sales = sales_moments(periods, markets(periods, transactions), members, transactions, day(0))

    assert [groups[at, False].sums[0] for at in (0, 1, 2, OVERALL)] == [0.5, 1.5, 1, 3]
    assert {key: (m.count, *m.sums[:3]) for key, m in sales.items()} == {
        (1, False): (2, 180, 8, 7 * 100),
        (1, True): (1, 0, 0, 0),
        (2, False): (1, 7, 1, 0),
    }


def test_rewards_are_paid_once_for_each_message_that_went_out_and_converted(spark):
    usual = {"as_of": day(0), "campaign": "stay", "cost": Decimal(1), "offer_propensity": 0.5}
    offers = {"a": "cash", "b": "cash", "c": "plain", "d": "plain", "e": "plain"}
    rows = [
        usual
        | {"message_id": name, "customer_id": name, "offer": offer}
        | {"reward_per_conversion": Decimal(3) if offer == "cash" else None}
        for name, offer in offers.items()
    ]
    rows[3]["offer_propensity"] = 1.0
    sent, withheld = (spark.createDataFrame(MESSAGES.rows(own)) for own in (rows[:4], rows[4:]))
    bought = [("a", 0, "a"), ("a", 1, "a"), ("b", 0, None), ("c", 0, "c")]
    conversions = [(who, "stay", day(n), 10.0, message, None) for who, n, message in bought]
    results = with_results(sent, spark.createDataFrame(conversions, CONVERSIONS))
    periods = [period(replace(STAY, offers=("cash", "plain"))), period(SLEEP)]

    spent = spending(periods, results, sent.select("message_id").limit(1), withheld)
    by_offer = offer_moments(periods, results)[0]

    assert spent == [Spending(messages=4, withheld=1, bounced=1, cost=4, rewards=3), Spending()]
    assert by_offer["cash"].sums.tolist() == [2, 2, 3, 1, 17, 4, 2, 34, 4]
    assert by_offer["plain"].sums.tolist() == [1, 1, 0, 1, 10, 2, 2, 20, 2]


def test_the_baseline_is_of_those_whom_only_a_holdout_kept_back(spark):
    decided = decisions(
        spark,
        sent={"reasons": [Reason.SENT, Reason.QUOTA]},
        held={"reasons": [Reason.BELOW_COST, Reason.CONSENT], "holdout": True},
        own={"reasons": [Reason.COOLDOWN, Reason.CAMPAIGN_HOLDOUT], "campaign_holdouts": ["sleep"]},
    )
    bought = [("own", "sleep", day(6), 1.0, None, None), ("held", "stay", day(7), 1.0, None, None)]
    conversions, windows = spark.createDataFrame(bought, CONVERSIONS), {"sleep": 7, "stay": 7}

    found = baseline(decided, conversions, {day(0): ["stay", "sleep"]}, windows, share=1e6)

    assert found.customers.tolist() == [1, 1]
    assert found.coefficients.reshape(2, 3) @ [1, 0.25, 0.25**2] == pytest.approx([1, 0])


def test_bundles_that_the_logged_rules_gave_no_chance_are_counted(spark):
    is_open = {"reasons": [Reason.EXPLORATION, Reason.QUOTA]}
    barred = {"reasons": [Reason.COOLDOWN, Reason.SENT], "explored": False}
    decided = decisions(spark, a=is_open, b=is_open, c=barred, d=is_open | {"cap": 1}, e=is_open)
    wanted = {"a": ["stay", "notice"], "b": ["new"], "c": ["stay"], "d": ["stay", "sleep"]}
    messages = [(day(0), who, c, "candidate") for who, bundle in wanted.items() for c in bundle]
    messages = spark.createDataFrame(
        [*messages, (day(0), "a", "stay", "current")],
        "as_of date, customer_id string, campaign string, plan string",
    )
    nothing, windows = spark.createDataFrame([], CONVERSIONS), {"stay": 7, "sleep": 7, "new": 7}

    results = with_results(spark.createDataFrame([], MESSAGES.ddl), nothing)
    names = {day(0): ["stay", "sleep"]}

    rows = replayed_rows(messages, decided, nothing, results, names, windows, ["notice"])

    assert census(rows) == Census(rows=4, explored=3, differing=3, never_logged=(0.75, 0))
