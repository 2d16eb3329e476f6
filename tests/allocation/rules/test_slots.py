from collections import Counter
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo, available_timezones

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.allocation.world import DAY, campaign, night, reasons, rulebook
from themecast.allocation.rules.reasons import Reason


def local_times(planned, column, zone):
    return [at.astimezone(ZoneInfo(zone)) for at in planned.messages[column].to_pylist()]


def test_channels_and_windows_are_all_tried_where_consent_allows():
    planned = night(
        rulebook([campaign("a")]), [0.5] * 3_000, consent=dict.fromkeys(range(3_000), 0b101)
    )

    messages = planned.messages.to_pylist()
    slots = Counter((message["channel"], message["send_window"]) for message in messages)
    assert {channel for channel, _ in slots} == {"email", "sms"}
    assert len(slots) == 6
    assert min(slots.values()) > 200
    assert len({message["message_id"] for message in messages}) == 3_000


def test_a_full_channel_passes_its_customers_to_another():
    channels = {"sms": {"capacity": 5}, "email": {"capacity": 35}}

    planned = night(rulebook([campaign("a")], channels=channels), [0.5] * 40)

    assert planned.totals.by_channel == {"sms": 5, "email": 35}


def test_messages_go_out_and_expire_before_quiet_hours_in_the_banks_zone():
    book = rulebook([campaign("a")], timezone="America/Chicago", quiet_hours="18:30-09:00")
    before_four = dict.fromkeys(range(200), 2**32 - 1)

    planned = night(book, [0.5] * 200, quiet=before_four)

    sends = [at.time() for at in local_times(planned, "send_at", "America/Chicago")]
    assert time(16) <= min(sends) < max(sends) < time(18, 30)
    ends = {at.time() for at in local_times(planned, "expires_at", "America/Chicago")}
    assert ends == {time(17), time(18, 30)}


def test_the_hour_that_a_clock_change_skips_is_never_chosen():
    early = {"send_windows": {"night": "01:00-03:00"}, "quiet_hours": None}
    book = rulebook([campaign("a")], date(2025, 3, 9), timezone="America/Chicago", **early)

    planned = night(book, [0.5] * 50)

    assert {at.hour for at in local_times(planned, "send_at", "America/Chicago")} == {1}


ZONES = st.sampled_from(sorted(available_timezones()))


@given(ZONES, st.lists(ZONES, min_size=1, max_size=4), st.dates(date(2025, 3, 8), date(2025, 4, 7)))
def test_messages_keep_the_customers_own_hours_and_never_precede_the_day(bank, zones, day):
    planned = night(
        rulebook([campaign("a")], day, timezone=bank),
        [0.5] * 40,
        timezone=dict(enumerate(zones * 9)),
    )

    assert len(planned.messages) == 40
    for message in planned.messages.to_pylist():
        row = int(message["customer_id"][1:])
        zone = ZoneInfo((zones * 9 + [bank] * 40)[row])
        sent, expires = (message[name].astimezone(zone) for name in ("send_at", "expires_at"))
        assert time(8) <= sent.time() < expires.time() <= time(21)
        began = datetime.combine(day, time(), ZoneInfo(bank)).astimezone(UTC)
        assert sent >= began
        assert sent.date() == day or datetime.combine(day, time(20, 30), zone) < began


@pytest.mark.parametrize(
    ("weekdays", "sent"), [("Monday", [1, 0]), ("Tue", [0, 1]), ("Wed-Sun", [0, 0])]
)
def test_weekdays_are_those_of_the_customers_own_day(weekdays, sent):
    assert f"{DAY:%A}" == "Monday"
    book = rulebook([campaign("a", weekdays=weekdays)], timezone="Pacific/Honolulu")

    planned = night(book, [0.5] * 2, timezone={1: "Pacific/Auckland"})

    assert reasons(planned) == [[Reason.SENT if one else Reason.NOT_RUNNING] for one in sent]


def test_a_minimum_does_not_pause_a_campaign_on_its_days_off():
    planned = night(rulebook([campaign("a", weekdays="Friday", minimum=1)]), [0.5])

    assert not planned.night.shortfalls.any()


def test_nothing_is_timed_before_the_plan_is_ready():
    book = rulebook([campaign("a")], allocation={"ready_hour": 6})

    planned = night(book, [0.5] * 50, timezone=dict.fromkeys(range(50), "Asia/Tokyo"))

    assert {at.hour for at in local_times(planned, "send_at", "Asia/Tokyo")} <= set(range(15, 21))
