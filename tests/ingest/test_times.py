from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from themecast.errors import ThemecastError
from themecast.ingest.times import parse_times

CHICAGO = ZoneInfo("America/Chicago")


def parsed(*cells, order="dmy"):
    return parse_times(pa.array(cells), CHICAGO.key, order).values.to_pylist()


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-15", "2024/3/15", "15.03.2024", "20240315", "15 Mar 2024", "15-MAR-24"),
        *("March 15, 2024", "Fri, 15 Mar 2024", "45366", "15/03/2024 12:00:00 AM"),
        *("2024-03-15T05:00:00Z", "2024-03-15 10:30:00+05:30", "15/03/2024 07:00 +0200"),
        *("1710478800", "1710478800000", "20240315000000", 20240315, date(2024, 3, 15)),
    ],
)
def test_spellings_of_one_midnight(cell):
    assert parsed(cell) == [datetime(2024, 3, 15, tzinfo=CHICAGO)]


@pytest.mark.parametrize(
    "cell",
    ["31/02/2024", "2024-03-15 25:00", "9999-12-31", "1900-01-01", "March 2024", "Mon 03/04/2024"],
)
def test_what_is_no_date_is_never_read_as_one(cell):
    assert parsed(cell) == [None]


def test_one_column_may_mix_times_with_and_without_offsets():
    assert parsed("2024-07-01T12:00:00", "2024-07-01T12:00:00.25Z") == [
        datetime(2024, 7, 1, 17, tzinfo=UTC),
        datetime(2024, 7, 1, 12, 0, 0, 250_000, tzinfo=UTC),
    ]


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2036, 1, 1)),
    st.sampled_from([("%m/%d/%Y %I:%M:%S %p", "mdy"), ("%d.%m.%y %H:%M:%S", "dmy")]),
)
def test_formatted_times_come_back(moment, spelling):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    cells = pa.array([moment.strftime(spelling[0])])
    assert parse_times(cells, "UTC", spelling[1]).values.to_pylist() == [moment]


@pytest.mark.parametrize(("last", "month"), [("03/25/2024", 3), ("25/03/2024", 4)])
def test_the_last_row_of_a_long_file_settles_day_and_month(read, last, month):
    lines = ["a,03/04/2024,1,5411,x"] * 200 + [f"a,{last},1,5411,x"]
    assert read(*lines, block_bytes=1000)["timestamp"][0].month == month


@pytest.mark.parametrize("others", [[], ["25/03/2024", "03/25/2024"]])
def test_a_file_that_shows_neither_order_or_both_needs_date_format(read, others):
    lines = [f"a,{day},1,5411,x" for day in ["03/04/2024", *others]]
    with pytest.raises(ThemecastError, match=r"line 2: '03/04/2024' is ambiguous.*`date_format`"):
        read(*lines)
    for date_format in ("%m/%d/%Y", "MM/dd/yyyy HH:mm", "mdy"):
        assert read(*lines, date_format=date_format, max_rejected=1)["timestamp"][0].month == 3
