import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.features.oracle import DECLARED, feature
from themecast.config.features import Features
from themecast.errors import ThemecastError
from themecast.features.aggregates import evaluate
from themecast.features.events import DAY
from themecast.features.point_in_time import NEVER, PointInTimeEvents, events_of

NAMES = ("", "Cafes", "Fuel", "Hotels")
START = 20_000
COLUMNS = ["customer_id", "time", "theme", "merchant", "mills", "known", "until"]
SCHEMA = pa.schema({"customer_id": pa.string()} | dict.fromkeys(COLUMNS[1:], pa.int64()))


@st.composite
def row(draw, delays, lifetimes):
    day = START + draw(st.integers(0, 12) | st.integers(0, 120))
    known = day + 1 + draw(st.sampled_from(delays))
    return (
        draw(st.sampled_from("ab")),
        day * DAY + draw(st.sampled_from([0, 0, 3600, DAY - 1])),
        draw(st.integers(1, 3)),
        draw(st.integers(-1, 2)),
        draw(st.integers(1, 4)) * 1250,
        known,
        min(NEVER, known + draw(st.sampled_from(lifetimes))),
    )


def table(rows):
    return pa.Table.from_pandas(pd.DataFrame(rows, columns=COLUMNS), SCHEMA, preserve_index=False)


def timeline_of(rows, names=NAMES, declared=DECLARED):
    return PointInTimeEvents.from_arrow(table(rows), names, declared.retention())


@given(
    st.lists(row([0, 0, 2, 60], [NEVER, NEVER, 1, 9]), min_size=1, max_size=40),
    st.lists(st.integers(START, START + 130), min_size=1, max_size=3),
)
def test_any_cutoff_matches_pandas_with_late_and_corrected_rows(rows, cutoffs):
    timeline, frame = timeline_of(rows), pd.DataFrame(rows, columns=COLUMNS)
    customers = np.tile(np.arange(len(timeline)), len(cutoffs))
    histories = timeline.at(customers, np.repeat(cutoffs, len(timeline)))

    for number, as_of in enumerate(histories.as_of):
        one = histories.take(slice(number, number + 1))
        values = evaluate(DECLARED.definitions(), one)
        own = frame[frame.customer_id == timeline.customer_ids[customers[number]].as_py()]
        seen = own[(own.known <= as_of) & (as_of < own.until)]
        seen = seen.assign(age=as_of - seen.time // DAY, amount=seen.mills / 1000)
        by_theme = [group for _, group in seen.groupby("theme")]
        for d in DECLARED.definitions():
            expected = [feature(d, group) for group in (by_theme if d.per == "theme" else [seen])]
            np.testing.assert_allclose(values[d.name], expected, 1e-12, 1e-20, err_msg=d.name)
        kept = max(4, (seen.age <= 40).sum())
        assert list(one.events.values["time"]) == sorted(seen.time)[-kept:]
        for record, group in zip(one.themes.values, by_theme, strict=True):
            days = [0, *sorted(set(as_of - group.age))]
            assert record.item()[:7] == (
                group.theme.iloc[0],
                len(group),
                len(days) - 1,
                days[1],
                days[-1],
                days[-2],
                group.mills[group.age == group.age.min()].sum(),
            )


@given(
    st.lists(row([0, 0, 2, 30], [NEVER]), min_size=1, max_size=50),
    st.sets(st.integers(START, START + 130), min_size=2, max_size=8),
)
def test_night_by_night_equals_a_full_build_whichever_nights_are_skipped(rows, nights):
    timeline, arrived = timeline_of(rows), table(rows)
    everyone = np.arange(len(timeline))
    customers = np.searchsorted(timeline.customer_ids.to_pylist(), arrived["customer_id"])
    known = arrived["known"].to_numpy()
    state, previous = timeline.at(everyone, 0), 0

    for night in sorted(nights):
        new = (previous < known) & (known <= night)
        state, previous = state.advance(customers[new], events_of(arrived)[new], night), night

        full = timeline.at(everyone, night)
        assert state.events.to_binary() == full.events.to_binary()
        assert list(state.themes.offsets) == list(full.themes.offsets)
        for name in state.themes.values.dtype.names:
            np.testing.assert_allclose(state.themes.values[name], full.themes.values[name], 1e-13)


def test_a_days_untimed_rows_are_ordered_by_neither_theme_nor_theme_id():
    rows = [
        ("a", (START + day) * DAY, theme, 0, 1000, START + day + 1, NEVER)
        for day in range(20)
        for theme in (1, 3)
    ]
    swapped = [(*r[:2], 4 - r[2], *r[3:]) for r in rows]

    order = timeline_of(rows).events.values["theme"]
    renumbered = timeline_of(swapped, ("", "Hotels", "Fuel", "Cafes")).events.values["theme"]

    assert set(order[::2]) == {1, 3}
    assert list(renumbered) == list(4 - order)


def test_attributes_are_those_known_at_the_cutoff():
    rows = table([("a", 0, 0, 0, 0, 10, NEVER), ("a", 0, 0, 0, 0, 20, NEVER), ("b", *[0] * 6)])
    rows = rows.append_column("attributes", pa.array([{"age": 30.0}, {"age": 31.0}, None]))
    timeline = PointInTimeEvents.from_arrow(rows, NAMES, DECLARED.retention())

    histories = timeline.at(np.array([0, 0, 0, 1]), np.array([9, 19, 20, 20]))

    assert histories.attributes["age"].to_pylist() == [None, 30, 31, None]


def test_a_function_of_the_users_own_sees_one_window_and_may_not_change_unnoticed(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("def middle(purchases):\n    return purchases.amount.median()\n")
    declared = Features(
        aggregates=[{"type": "python", "function": f"{file}:middle", "windows": [5]}]
    )
    spends = [(0, 1, 900), (6, 1, 1), (7, 1, 2), (8, 1, 9), (0, 2, 5)]
    rows = [("a", (START + d) * DAY, t, 0, a * 1000, START + d + 1, NEVER) for d, t, a in spends]
    histories = timeline_of(rows, declared=declared).at(np.array([0]), START + 10)

    np.testing.assert_equal(evaluate(declared.definitions(), histories), {"middle_5d": [2, np.nan]})

    file.write_text("def middle(purchases):\n    return purchases.amount.mean()\n")
    trained_with = declared.definitions()
    file.write_text("def middle(purchases):\n    return purchases.amount.max()\n")
    with pytest.raises(ThemecastError, match="has changed since the model was trained"):
        evaluate(trained_with, histories)


def test_a_model_whose_window_is_no_longer_kept_refuses():
    histories = timeline_of([("a", START * DAY, 1, 0, 1, START + 1, NEVER)]).at(
        np.array([0]), START
    )

    with pytest.raises(ThemecastError, match="count_60d"):
        evaluate(Features().definitions(), histories)
