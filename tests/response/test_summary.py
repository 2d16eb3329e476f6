"""What `arms` claims, where the truth is known."""

import numpy as np

from tests.allocation.world import DAY, campaign, rulebook
from tests.response.world import cohort, together
from themecast.bandits.learning import learn_from
from themecast.bandits.summary import arm_rows
from themecast.response.policy import learn_response
from themecast.response.sample import bandit_log
from themecast.response.summary import arm_figures

BOOK = rulebook(
    [campaign("a")],
    channels=["email", "sms"],
    send_windows={"day": "09:00-18:00"},
    bandits={"slate": {"placements": []}},
)


def arms(seed, size, lifts, clicks=(0, 0)):
    sides = zip(BOOK.channels, lifts, clicks, strict=True)
    sends = [cohort(size, lift, channel=c, clicks=rate, seed=seed) for c, lift, rate in sides]
    trials = together(*sends, cohort(300, seed=seed))
    trials = trials.with_columns(credited=trials.rows["converted"])
    model = learn_response(trials, BOOK.conf, BOOK.campaigns, DAY)
    learned = learn_from(bandit_log(trials, BOOK.conf, DAY), BOOK.conf, DAY)
    return arm_rows(learned, 0.03, arm_figures(model, trials, BOOK.conf))


def test_without_an_effect_an_interval_seldom_claims_one():
    lows = [row["low"] for seed in range(80) for row in arms(seed, 1_500, (0, 0))]

    assert np.mean(np.array(lows) > 0) <= 0.04


def test_clicks_alone_make_no_arm_favoured_and_conversions_do():
    by_clicks = [arms(seed, 500, (0.05, 0.05), (0.2, 0.02))[0]["favoured"] for seed in range(40)]

    assert sum(by_clicks) <= 2
    assert [row["favoured"] for row in arms(0, 2_000, (0.15, 0.05))] == [True, False]
