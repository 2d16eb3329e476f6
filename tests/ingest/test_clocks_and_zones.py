"""Times in two columns, a source's own zone, stated formats, and numbers that are no dates."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.ingest.helpers import load
from themecast.config.sources import Source
from themecast.errors import ThemecastError
from themecast.ingest.times import parse_times

SPLIT = "customer_id,Day,Clock,amount,category"
EVENING = datetime(2024, 3, 15, 19, 5, tzinfo=UTC)


def row(cell):
    return f'a,"{cell}",1,5411,x'


def parsed(cell, timezone="UTC", **how):
    return parse_times(pa.array([cell]), timezone, **how).values[0].as_py()


@pytest.mark.parametrize("day", ["2024-03-15", "15.03.2024", "3/15/2024 12:00:00 AM", "45366"])
@pytest.mark.parametrize(
    "clock",
    [
        *("19:05", "19:05:00", "7:05 pm", "190500", "1905", "19.05", "19h05", "0.795138889"),
        *("1899-12-30 19:05:00", "20:05+01:00", "15:05 EDT"),
    ],
)
def test_a_date_and_a_time_column_are_joined(read, day, clock):
    loaded = read(f"a,{day},{clock},1,5411", header=SPLIT, columns={"timestamp": "Day + Clock"})
    assert loaded["timestamp"] == [EVENING]


@pytest.mark.parametrize("names", [["Day", "Clock"], ["Clock", "Day"]])
def test_two_listed_columns_are_joined_where_one_holds_the_time(read, names):
    how = {"header": SPLIT, "columns": {"timestamp": names}}
    assert read("a,2024-03-15,19:05,1,5411", **how)["timestamp"] == [EVENING]
    days = read("a,2024-03-15,2024-03-16,1,5411", **how)["timestamp"]
    assert days[0].day == (15 if names[0] == "Day" else 16)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_typed_dates_and_times_are_joined(tmp_path, suffix):
    cells = [["a", date(2024, 3, 15), time(19, 5), 1, 5411]]
    frame = pd.DataFrame(cells, columns=["customer_id", "Date", "Time", "amount", "category"])
    (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(tmp_path / f"a.{suffix}")
    assert load(tmp_path, columns={"timestamp": ["Date", "Time"]})["timestamp"] == [EVENING]


def test_the_whole_column_shows_whether_times_have_seconds(read):
    lines = [f"a,2024-03-15,{clock},1,5411" for clock in ["930"] * 9 + ["93000", "", "25:00"]]
    how = {"header": SPLIT, "columns": {"timestamp": "Day + Clock"}, "max_rejected": 1}
    loaded = read(*lines, block_bytes=60, **how)
    assert [x.time() for x in loaded["timestamp"][-3:]] == [time(0, 9, 30), time(9, 30), time(0)]
    assert "line 13: timestamp has no valid time of day ('25:00')" in loaded.faults[0]
    assert read(lines[0], **how)["timestamp"][0].time() == time(9, 30)


@pytest.mark.parametrize("days", [("2024-03-15", "2024-03-15"), ("15 Mar 2024", "45366")])
def test_a_sources_zone_moves_times_but_no_bare_date(days):
    cells = [f"{days[0]} 04:00", days[1]]
    own = parse_times(pa.array(cells), "America/Denver", own_zone="Asia/Tokyo").values
    assert own.to_pylist() == [
        datetime(2024, 3, 15, 4, tzinfo=ZoneInfo("Asia/Tokyo")),
        datetime(2024, 3, 15, tzinfo=ZoneInfo("America/Denver")),
    ]


def test_a_workbooks_midnight_is_a_time_among_times(tmp_path):
    moments = [datetime(2024, 3, 15), datetime(2024, 3, 15, 1)]
    frame = pd.DataFrame({"customer_id": "a", "timestamp": moments, "amount": 1, "category": 1})
    frame.to_excel(tmp_path / "a.xlsx")
    loaded = load(tmp_path, timezone="Asia/Tokyo", own_zone="UTC")
    assert loaded["timestamp"] == [moment.replace(tzinfo=UTC) for moment in moments]


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-15 12:05:00 PDT", "15 Mar 2024 20:05 CET", "3/15/2024 3:05 PM ET"),
        *("2024-03-15 20:05 Europe/Paris", "2024-03-15T20:05+01:00[Europe/Paris]"),
        *("2024-03-16 04:05 jst", "2024-03-15 13:05:00 -0600 CST", "2024-03-15 7:05 PM UTC"),
    ],
)
def test_zones_that_cells_name(cell):
    assert parsed(cell, "Asia/Kolkata", order="mdy") == EVENING


@pytest.mark.parametrize(
    "zone", ["Asia/Shanghai", "America/Chicago", "Asia/Kolkata", "Asia/Manila"]
)
def test_an_ambiguous_abbreviation_needs_the_sources_zone(read, zone):
    moment = datetime(2024, 1, 15, 12, tzinfo=ZoneInfo(zone))
    line = row(f"{moment:%F %T %Z}")
    with pytest.raises(ThemecastError, match="the source's `timezone`"):
        read(line, timezone=zone)
    assert read(line, own_zone=zone)["timestamp"] == [moment]


@pytest.mark.parametrize(
    ("date_format", "cell"),
    [
        ("%d-%m-%Y / %H:%M", "15-03-2024 / 19:05"),
        ("DD-MM-YYYY / HH:mm", "15-03-2024 / 19:05"),
        ("HH:mm 'on' d/M/yy", "19:05 on 15/3/24"),
        ("YYDDDHHMM", "240751905"),
        ("yyMMddHHmm", "2403151905"),
        ("DD-MON-RR HH24.MI.SS", "15-MAR-24 19.05.00"),
        ("%a %b %d %T %Z %Y", "Fri Mar 15 15:05:00 EDT 2024"),
        ("%Y%m%dT%H%M%SZ", "20240315T190500Z"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-03-15T21:05:00.000+02:00"),
        ("%Y-%d-%m %I.%M%p", "2024-15-03 7.05pm"),
        ("MM/DD/YYYY", "2024-03-15 19:05"),
    ],
)
def test_a_stated_format_is_used_whole(read, date_format, cell):
    assert read(row(cell), date_format=date_format)["timestamp"] == [EVENING]


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2036, 1, 1)),
    st.permutations(["%Y", "%m", "%d", "%H", "%M", "%S"]),
    st.sampled_from(["", "-", " / ", "."]),
)
def test_any_order_of_parts_comes_back(moment, parts, separator):
    moment, date_format = moment.replace(microsecond=0, tzinfo=UTC), separator.join(parts)
    assert parsed(moment.strftime(date_format), date_format=date_format) == moment


def test_a_stated_format_outranks_iso():
    assert parsed("2024-03-04", date_format="YYYY-DD-MM").date() == date(2024, 4, 3)


@pytest.mark.parametrize(
    "setting", [{"date_format": x} for x in ("%d/%m", "%Y%m%d%Q", "%d%m%Y%d")] + [{"timezone": "X"}]
)
def test_settings_that_cannot_be_used_are_refused(setting):
    with pytest.raises(ValidationError, match=r"write it like|no time zone"):
        Source(path="a.csv", **setting)


@pytest.mark.parametrize(
    ("cell", "date_format"),
    [
        *(("24075", "YYDDD"), ("2024075", "%Y%j"), ("2024031519", "YYYYMMDDHH")),
        *(("1503241905", "DDMMYYHHmm"), ("0315202419", "MMDDYYYYHH"), ("31524", "MMDDYY")),
    ],
)
def test_a_number_that_only_looks_like_a_date_needs_its_format(read, cell, date_format):
    with pytest.raises(ThemecastError, match=r"only looks like a date.*`date_format`"):
        read(row(cell))
    assert read(row(cell), date_format=date_format)["timestamp"][0].date() == EVENING.date()


def test_other_rows_or_a_setting_show_that_a_lookalike_is_a_day_number(read):
    assert read(row(41524), max_rejected=1).counts["rejected"] == 1  # 4/15/24?
    for loaded in (read(row(41524), row(41540)), read(row(41524), date_format="serial")):
        assert loaded["timestamp"][0].date() == date(2013, 9, 7)


def test_a_row_far_in_the_future_is_rejected(read):
    soon, far = (date.today() + timedelta(days) for days in (3, 200))
    loaded = read(row(soon), row(far), max_rejected=1)
    assert loaded.counts["good"] == 1 and "31 days in the future" in loaded.faults[0]


@pytest.mark.parametrize(("other", "right"), [("19.05", time(0, 25)), ("0.8125", time(6))])
def test_the_whole_column_shows_whether_times_are_shares_of_a_day(read, other, right):
    lines = [f"a,2024-03-15,{clock},1,5411" for clock in ("0.25", other)]
    loaded = read(*lines, header=SPLIT, columns={"timestamp": "Day + Clock"})
    assert loaded["timestamp"][0].time() == right
