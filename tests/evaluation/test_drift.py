import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from tests.models import bank
from themecast.evaluation.drift import REST, Shift, prediction_shifts, purchase_shifts
from themecast.features.point_in_time import PointInTimeEvents


def shifts_of(rows, as_of=bank.END):
    timeline = PointInTimeEvents.from_arrow(rows, bank.rows_and_names()[1], bank.RETENTION)
    histories = timeline.at(np.arange(len(timeline)), as_of)
    return {shift.measure: shift for shift in purchase_shifts(histories)}


@given(st.lists(st.tuples(st.integers(1, 10**6), st.integers(0, 10**6)), min_size=1, max_size=12))
def test_the_index_is_the_symmetric_divergence(pairs):
    now, before = np.array([*pairs, (0, 1)]).T

    shift = Shift.of("any", list("abcdefghijklm"), [now, before], [10, 10])

    both_ways = entropy(now + 0.5, before + 0.5) + entropy(before + 0.5, now + 0.5)
    assert shift.psi == pytest.approx(both_ways, abs=1e-12)


def test_counts_are_those_of_the_purchases_known_on_the_day():
    rows, names = bank.rows_and_names()
    cards = rows.to_pandas().query("theme > 0 and known <= @bank.END")
    cards = cards.assign(age=bank.END - cards.time // 86_400, name=[names[t] for t in cards.theme])
    now, before = cards.query("age <= 7"), cards.query("7 < age <= 35")

    themes, amounts, activity = shifts_of(rows).values()

    assert themes.bins[-1] == REST
    for counts, own in ((themes.current, now), (themes.reference, before)):
        assert counts[:-1] == [(own.name == name).sum() for name in themes.bins[:-1]]
        assert sum(counts) == len(own)
    edge = float(amounts.bins[0].removeprefix("under "))
    assert amounts.current[0] == (now.mills < 1000 * edge).sum()
    assert amounts.reference[0] == pytest.approx(len(before) / 8, rel=0.2)
    assert activity.current[1] == (now.groupby("customer_id").size() == 1).sum()
    weekly = before.groupby(["customer_id", (before.age - 1) // 7]).size()
    assert activity.reference[0] == 4 * rows["customer_id"].to_pandas().nunique() - len(weekly)
    assert not any(shift.has_drifted for shift in (themes, amounts, activity))


@pytest.mark.parametrize("measure", ["themes", "amounts", "activity"])
def test_a_broken_feed_shows_in_its_own_measure(measure):
    rows = bank.rows_and_names()[0]
    lately = rows["time"].to_numpy() // 86_400 >= bank.END - 7
    half = lately & (np.arange(len(rows)) % 2 == 0)
    broken = {
        "themes": bank.with_column(rows, "theme", np.where(half, 1, rows["theme"])),
        "amounts": bank.with_column(rows, "mills", rows["mills"].to_numpy() * (1 + 99 * lately)),
        "activity": rows.filter(~lately),
    }

    shifts = shifts_of(broken[measure])

    assert [name for name, shift in shifts.items() if shift.has_drifted] == [measure]


def test_a_first_week_has_nothing_to_compare_with():
    shifts = shifts_of(bank.rows_and_names()[0], bank.START + 9)

    assert [shift.psi for shift in shifts.values()] == [None] * 3


def test_chance_alone_is_not_drift_among_few_customers():
    random = np.random.default_rng(0)

    def night():
        themes = random.choice(list("abcdefgh"), 60)
        return pa.table(pd.DataFrame({"theme": themes, "probability": random.random(60)}))

    shifts = [shift for _ in range(100) for shift in prediction_shifts(night(), night())]

    assert np.mean([shift.psi > 0.1 for shift in shifts]) > 0.5
    assert sum(shift.has_drifted for shift in shifts) <= 2
