from datetime import date, timedelta

import pandas as pd
import pytest

from themecast.ingest.freshness import quiet_days

FRIDAY = date(2024, 6, 28)


def feed(silent=(), rows=100, share=0):
    """Half a year of weekdays up to FRIDAY, with these numbers of days before it thinned out."""
    days = {back: FRIDAY - timedelta(back) for back in range(1, 180)}
    counts = {day: int(rows * (share if n in silent else 1)) for n, day in days.items()}
    return {day: count for day, count in counts.items() if count and day.weekday() < 5}


@pytest.mark.parametrize("share", [0, 0.1])
def test_three_quiet_usual_days_are_named(share):
    assert [quiet.day.day for quiet in quiet_days(feed([1, 2, 3], share=share), FRIDAY)] == [
        25,
        26,
        27,
    ]


def test_a_feed_that_stopped_months_ago_is_still_stale():
    assert len(quiet_days(feed(), FRIDAY + timedelta(weeks=20))) == 100


@pytest.mark.parametrize(
    ("counts", "as_of"),
    [
        (feed([1, 2]), FRIDAY),
        (feed(), FRIDAY + timedelta(4)),
        (feed(range(3, 40)), FRIDAY),
        (feed([1, 2, 3], rows=2), FRIDAY),
        (feed(range(4, 180)), FRIDAY + timedelta(9)),
    ],
    ids=["posting delay", "long weekend", "old gap", "tiny feed", "too new to judge"],
)
def test_what_stops_nothing(counts, as_of):
    assert quiet_days(counts, as_of) == []


def test_real_feeds_stop_only_in_their_gaps(shared_data):
    def stale_months(days):
        counts = pd.to_datetime(days.value_counts().index).date, days.value_counts()
        by_day = dict(zip(*counts, strict=True))
        nights = pd.date_range(min(by_day), max(by_day)).date
        return {f"{night:%Y-%m}" for night in nights if quiet_days(by_day, night)}

    posted = pd.read_csv(shared_data / "oklahoma_export.csv.gz", usecols=["Posted Date"])
    assert stale_months(posted["Posted Date"].str[:10]) == set()
    council = pd.read_parquet(shared_data / "birmingham.parquet")["date"]
    assert stale_months(council) == {"2015-04", "2015-05", "2017-12", "2018-01"}
