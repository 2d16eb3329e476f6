"""The Spark side, on rows that add up by eye."""

from dataclasses import replace

import numpy as np
import pytest

from tests.causal.test_periods import day, days
from themecast.allocation.rules.reasons import Reason
from themecast.causal.holdouts import Baseline
from themecast.causal.periods import Period
from themecast.causal.spark.comparison import OVERALL, earlier_spend, group_moments
from themecast.causal.spark.examples import sample
from themecast.causal.spark.replays import Census, census, replayed_rows
from themecast.config.outcomes import Outcomes
from themecast.features.events import DAY, day_number
from themecast.features.ledger import NEVER
from themecast.workspace.tables.decisions import DECISIONS

STAY = days(0, 1)[0]
SLEEP = replace(STAY, campaign="sleep", position=1, value=4, holdout=0.1)
CONVERSIONS = "customer_id string, campaign string, day date, value double"


def decisions(spark, **customers):
    usual = {"as_of": day(0), "eligible": True, "holdout": False, "campaign_holdouts": []}
    usual |= {"scores": [0.5, 0.25], "bundle": [], "cap": 2, "explored": True}
    rows = [usual | {"customer_id": name} | own for name, own in customers.items()]
    return spark.createDataFrame(DECISIONS.rows(rows)).coalesce(1)


def test_groups_count_every_conversion_in_the_period_and_only_spend_from_before_it(spark):
    periods = [Period(each, day(0), day(7), 1, 0) for each in (STAY, SLEEP)]  # the same theme
    decided = decisions(
        spark,
        open={},
        held={"holdout": True},
        own={"campaign_holdouts": ["sleep"]},
        barred={"eligible": False},
    )
    bought = [("open", 0), ("open", 6), ("open", 7), ("held", 1), ("own", -1), ("barred", 1)]
    conversions = [
        (c, p.campaign, day(n), float(p.value)) for c, n in bought for p in (STAY, SLEEP)
    ]
    spent = [(0, 1), (-1, 1), (-1, 1), (-31, 1), (-365, 1), (-366, 1), (-1, 2)]  # day, theme
    ledger = spark.createDataFrame(
        [("open", day_number(day(n)) * DAY, theme, 1_000, int(NEVER)) for n, theme in spent],
        "customer_id string, time long, theme int, mills long, until int",
    )

    groups = group_moments(
        periods,
        decided,
        spark.createDataFrame(conversions, CONVERSIONS),
        earlier_spend(periods, ledger, {"Hotels": 1}, day(0)),
    )

    assert {key: (m.count, *m.sums[:2]) for key, m in groups.items()} == {
        (0, False): (2, 2, 20),
        (0, True): (1, 1, 10),
        (1, False): (1, 2, 8),
        (1, True): (1, 0, 0),
        (OVERALL, False): (2, 2, 20),
        (OVERALL, True): (1, 1, 10),
    }
    terms = np.array([2, 20, 1, 2, 3, np.log1p(3), 20])
    assert groups[OVERALL, False].products == pytest.approx(np.outer(terms, terms))


def test_examples_are_those_sent_and_those_that_only_a_holdout_kept_back(spark):
    decided = decisions(
        spark,
        sent={"reasons": [Reason.SENT, Reason.QUOTA]},
        held={"reasons": [Reason.BELOW_COST, Reason.CONSENT], "holdout": True},
        own={"reasons": [Reason.COOLDOWN, Reason.CAMPAIGN_HOLDOUT], "campaign_holdouts": ["sleep"]},
    )
    bought = [("sent", "stay", day(6), 1.0), ("held", "stay", day(7), 1.0)]
    given = decided, spark.createDataFrame(bought, CONVERSIONS), Outcomes(window_days=7), 1_000

    found = sample([STAY, SLEEP], *given)
    without_holdouts = sample([replace(STAY, global_holdout=0)], *given)

    assert set(zip(found.campaigns, found.scores, found.sent, found.converted, strict=True)) == {
        ("stay: Hotels", 0.5, True, True),
        ("stay: Hotels", 0.5, False, False),
        ("sleep: Hotels", 0.25, False, False),
    }
    assert not Baseline.of(without_holdouts, ["stay: Hotels"]).coefficients.any()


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

    rows = replayed_rows(
        messages, decided, nothing, {day(0): ["stay", "sleep"]}, windows, ["notice"]
    )

    assert census(rows) == Census(rows=4, explored=3, differing=3, never_logged=(0.75, 0))
