import pytest
from hypothesis import given
from hypothesis import strategies as st

from themecast.errors import ThemecastError
from themecast.training.splits import Split, fitting_split


def test_validation_takes_the_last_days_or_a_quarter_of_a_short_history():
    assert fitting_split(0, 365, validation_days=28, window_days=7) == Split(0, 337, 365)
    assert fitting_split(0, 60, validation_days=28, window_days=7) == Split(0, 45, 60)


@given(st.integers(1, 30), st.integers(1, 90), st.integers(0, 400))
def test_both_sides_always_hold_a_whole_window(window, validation, spare):
    split = fitting_split(100, 100 + 2 * window + 1 + spare, validation, window)
    assert split.train_end - split.start > window
    assert split.end - split.train_end >= window


def test_too_short_a_history_is_refused_with_its_length():
    with pytest.raises(ThemecastError, match=r"needs 15 days .* has 14"):
        fitting_split(0, 14, validation_days=28, window_days=7)
