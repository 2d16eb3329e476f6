"""A merchant's incremental sales and share, against spending whose causes are known."""

import numpy as np
import pytest

from tests.reports.night import measured, night
from themecast.causal import wording
from themecast.causal.intervals import Interval, Moments
from themecast.causal.sales import MerchantMarket, measure_sales
from themecast.reports import value


def experiment(random, switched, added, customers=6_000, held=0.1):
    """Messages move some of the others' sales to the merchant, and make some new ones."""
    habit = random.gamma(1, 1, customers)

    def spend(rate):
        return random.poisson(rate * habit) * random.lognormal(3, 0.7, customers)

    own, others = spend(0.3), spend(1.2)
    moved = others * (random.random(customers) < switched)
    treated = np.column_stack([own + moved + spend(added), others - moved, spend(2)])
    is_held = random.random(customers) < held
    control = np.column_stack([own, others, treated[:, 2]])
    after, before = treated[~is_held, :2].sum(axis=0), control[~is_held, :2].sum(axis=0)
    truth = [*(after - before), after[0] / after.sum() - before[0] / before.sum()]
    return measure_sales(Moments.of(treated[~is_held]), Moments.of(control[is_held])), truth


@pytest.mark.parametrize(("switched", "added"), [(0, 0), (0.2, 0), (0.05, 0.2)])
def test_the_intervals_hold_the_truth_at_least_19_times_in_20_and_are_not_much_wider(
    switched, added
):
    random = np.random.default_rng(0)
    runs = [experiment(random, switched, added) for _ in range(200)]

    figures = [[Interval.of(e) for e in (f.incremental, f.others, f.shift)] for f, _ in runs]
    (estimate, low, high), truth = np.transpose(figures, (2, 0, 1)), np.array([t for _, t in runs])

    assert ((low <= truth) & (truth <= high)).mean(axis=0).min() > 0.93
    assert ((high - low).mean(axis=0) < 1.5 * 2 * 1.96 * (estimate - truth).std(axis=0)).all()


def test_a_switch_between_merchants_shows_as_a_shift_of_share():
    found, truth = experiment(np.random.default_rng(0), 0.2, 0, customers=40_000)

    assert found.others.high < 0 < found.incremental.low
    assert found.shift.value == pytest.approx(truth[2], abs=0.02) and found.shift.low > 0.1


def test_a_merchant_that_is_its_whole_theme_has_sales_and_no_share():
    terms = np.column_stack([np.arange(100.0) % 7, np.zeros(100)])

    found = measure_sales(Moments.of(terms[:70]), Moments.of(terms[70:]))

    assert (found.total, found.others, found.shift) == (210, None, None)


def test_a_sideline_is_no_part_of_a_merchants_market():
    market = MerchantMarket.of([{"Groceries": 95, "Fuel": 5}, {}, {"Food": 5, "Bars": 5}])

    assert market == ({"Groceries", "Fuel", "Food", "Bars"}, {"Groceries", "Food", "Bars"})


def test_the_summary_and_the_report_give_sales_and_shift_with_their_intervals():
    figures = {
        "incremental_conversions": (10, 6, 14),
        "incremental_sales": (900, 400, 1_400),
        "other_merchants_sales": (-300, -700, 100),
        "share_shift": (0.021, 0.004, 0.038),
    }
    row = measured("hilton", 100) | {
        "withheld": 0,
        "bounced": 0,
        "shared_with": [],
        "sales": 12_000,
        "share": 0.25,
    }
    for name, numbers in figures.items():
        row |= dict(zip((name, f"{name}_low", f"{name}_high"), numbers, strict=True))

    summary = "\n".join(wording.result_lines(row))
    (view,) = value.section(night(uplift=[row])).panels[1].views

    for text in (summary, view.text):
        assert "900 EUR (400 to 1,400), of 12,000 EUR" in text
        assert "25.0%, a shift of +2.10 (+0.40 to +3.80) points" in text
