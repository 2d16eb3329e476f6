from datetime import UTC, date, datetime

import pytest

from themecast.ingest.feed_end import DAY, feed_end

NOW = datetime(1970, 12, 1, tzinfo=UTC)
JANUARY = dict.fromkeys(range(31), 10)


def file(rows_by_day):
    span = [min(rows_by_day) * DAY, max(rows_by_day) * DAY]
    return {"spans": {"timestamp": span}, "days": {str(d): n for d, n in rows_by_day.items()}}


@pytest.mark.parametrize(
    ("files", "end"),
    [
        ([JANUARY | {50: 1, 200: 1}], date(1970, 1, 31)),
        ([JANUARY, {50: 1}], date(1970, 1, 31)),
        ([JANUARY, {340: 500}], date(1970, 1, 31)),  # after tomorrow
        ([JANUARY, {50: 9}], date(1970, 2, 20)),  # the feed is back after a gap
        ([JANUARY, {31: 1}], date(1970, 2, 1)),
        ([{0: 1, 20: 1, 50: 1}], date(1970, 2, 20)),  # a sparse feed has no strays
    ],
)
def test_stray_rows_do_not_move_the_end(files, end):
    assert feed_end([file(days) for days in files], NOW).date() == end


def test_a_file_without_counted_days_ends_with_its_span():
    assert feed_end([{"spans": {"timestamp": [0, 5 * DAY + 10**6]}}], NOW).second == 1
