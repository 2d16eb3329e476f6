from datetime import date

import numpy as np
import pytest
from pydantic import ValidationError

from tests.models import bank
from themecast.config.models import Models
from themecast.features.events import day_number
from themecast.models.population import MAX_LAG, SIGNALS, PopulationCounts, daily_buyers
from themecast.training.fit_population import country_of, holidays_of

YEAR = range(day_number(date(2023, 1, 1)), day_number(date(2024, 1, 1)))


def population(buyers, holidays=()):
    posted = np.ones((MAX_LAG + 1, buyers.shape[1]))
    return PopulationCounts(YEAR.start, buyers, posted, np.array(holidays, int))


def signals(of, day):
    return dict(zip(SIGNALS, of.signals(np.array([YEAR.start + day]), 7)[0][0].T, strict=True))


def test_a_customer_counts_once_a_day_in_a_theme():
    rows = [("x", 5, 1), ("x", 5, 1), ("y", 5, 1), ("x", 6, 2), ("x", 7, 1), ("x", 4, 1)]
    events = bank.events_of(*(bank.purchase(*row) for row in rows)).events

    assert daily_buyers(events, np.array([0, 0, 1, 1]), 2, range(5, 7)).tolist() == [[2, 0], [0, 1]]


def test_last_years_peak_is_foretold_a_year_later_and_only_then():
    buyers = np.full((500, 2), 1000.0)
    buyers[100:107, 0] = 3000

    due, other = signals(population(buyers), 464), signals(population(buyers), 450)

    assert np.exp(due["last_year_level"]) == pytest.approx([2, 2], rel=0.01)
    assert np.exp(due["last_year_share"]) == pytest.approx([1.5, 0.5], rel=0.01)
    assert not np.round(list(other.values()), 1).any()


def test_signals_never_read_the_cutoffs_own_day_or_later():
    buyers = np.random.default_rng(0).poisson(50, (500, 3)).astype(float)

    whole, cut = (signals(population(each), 450) for each in (buyers, buyers[:450]))

    np.testing.assert_allclose(list(whole.values()), list(cut.values()), atol=1e-6)


def test_a_theme_that_posts_slowly_does_not_seem_to_have_fallen():
    buyers, posted = np.full((100, 2), 1000.0), np.ones((MAX_LAG + 1, 2))
    buyers[-3:, 0], posted[:3, 0] = 200, 0.2

    found = signals(PopulationCounts(YEAR.start, buyers, posted, np.zeros(0, int)), 100)

    assert np.abs(found["share_7d"]).max() < 0.05


@pytest.mark.parametrize("country", ["US", "DE", "GB-ENG", "JP"])
def test_the_country_is_found_from_its_quiet_holidays(country):
    usual = np.where(np.isin(YEAR, holidays_of(country, YEAR)), 300, 1000)

    assert country_of(YEAR, np.random.default_rng(0).poisson(usual)) == country


def test_an_outage_makes_no_calendar_and_is_passed_over():
    totals = np.random.default_rng(0).poisson(1000, len(YEAR))
    totals[120:123] = 0
    cutoffs = YEAR.start + np.array([113, 114, 122, 123])

    assert country_of(YEAR, totals) == "none"
    disrupted = population(totals[:, None].astype(float)).is_disrupted(cutoffs, 7, 0.25)
    assert disrupted.tolist() == [False, True, True, False]


def test_a_named_calendar_is_checked_and_is_part_of_the_recipe():
    named, usual = Models(holidays="gb-sct"), Models().recipe("frequency")

    assert named.recipe("frequency") == usual | {"holidays": "GB-SCT"}
    assert named.with_recipe(usual).holidays == "auto"
    with pytest.raises(ValidationError, match="The regions of GB are ENG"):
        Models(holidays="GB-London")
