import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from themecast.ingest.deletions import last_day_kept
from themecast.ingest.table_state import TableState

DAYS = st.dictionaries(
    st.sampled_from(["", "1", "2", "3"]), st.lists(st.integers(1, 2), min_size=2, max_size=2)
)


@given(st.lists(DAYS, min_size=1, max_size=6))
def test_the_changes_that_loads_store_add_up_to_the_latest_state(history):
    stored = []
    for days in history:
        state = TableState("settings", "columns", days, commit=[3, 0])
        stored.append(json.loads(json.dumps(state.changes_from(TableState.of(stored)))))
        assert TableState.of(stored) == state
    assert TableState.of([*stored, None]) is None


@pytest.mark.parametrize(
    ("lost", "first", "kept"),
    [
        ({"1": 1, "3": 9, "5": 2}, "1", ""),  # a customer's rows
        ({"5": 90}, "1", ""),  # a bad batch
        ({"1": 100, "4": 1}, "2", "1"),  # the oldest day, and a correction
        ({"1": 60, "2": 20, "5": 3}, "1", "2"),  # the oldest by posting date
        (dict.fromkeys("12345", 100), "4", "5"),  # overwritten with a new day and its late rows
    ],
)
def test_deleted_rows_stay_only_if_they_are_the_oldest_or_a_large_part(lost, first, kept):
    assert last_day_kept(dict.fromkeys("12345", 100), lost, first) == kept
