import numpy as np
import pytest

from tests.models import bank
from themecast.evaluation import totals
from themecast.evaluation.counting import Counting


def test_the_figures_of_a_week_add_up_by_eye():
    spent, chances = np.array([[30.0, 0], [10, 0]]), np.array([[0.5, 0.25], [0.5, 0.25]])
    sums = totals.window_totals(spent, chances, np.full((2, 2), 0.5), 20 * chances)

    week, overall = totals.records({0: sums})

    assert week == overall | {"slice": "week of 1970-01-01"}
    assert overall == pytest.approx(
        {
            "slice": "all",
            "buyers": 2,
            "observed_over_expected": 2 / 1.5,
            "theme_gap": (1 + 0.5) / 2,
            "counting_observed_over_expected": 1,
            "counting_theme_gap": 1,
            "skill": 1 - np.log(0.5 * 0.75) / np.log(0.5 * 0.5),
            "spend_observed_over_expected": 40 / 30,
        }
    )


def test_counting_is_the_decayed_share_of_weeks_drawn_toward_everyones():
    """x bought in both of two weeks, and y in the one week since joining; one row is not posted."""
    rows = [("x", 87, 1), ("x", 95, 1), ("x", 96, 1), ("y", 99, 2), ("y", 99, 1, 101)]
    timeline = bank.events_of(*(bank.purchase(*row) for row in rows))
    two_weeks = 1 + 0.5 ** (1 / 20)
    rates = np.array([two_weeks, 1]) / (two_weeks + 1)

    chances = Counting(timeline, np.array([0, 0, 1, 1]), 2, 100, 7).chances(np.arange(2))

    expected = [([two_weeks, 0] + 2 * rates) / (two_weeks + 2), ([0, 1] + 2 * rates) / 3]
    np.testing.assert_allclose(chances, expected)
