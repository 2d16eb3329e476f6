from collections import Counter
from datetime import date, time
from zoneinfo import ZoneInfo

import pytest

from tests.allocation.world import campaign, night, rulebook


def local_times(planned, column, zone):
    return [at.astimezone(ZoneInfo(zone)) for at in planned.messages[column].to_pylist()]


def test_channels_and_windows_are_used_evenly_where_consent_allows():
    planned = night(
        rulebook([campaign("a")]), [0.5] * 3_000, consent=dict.fromkeys(range(3_000), 0b101)
    )

    messages = planned.messages.to_pylist()
    slots = Counter((message["channel"], message["send_window"]) for message in messages)
    assert {channel for channel, _ in slots} == {"email", "sms"}
    assert list(slots.values()) == pytest.approx([500] * 6, abs=80)
    assert len({message["message_id"] for message in messages}) == 3_000


def test_a_full_channel_passes_its_customers_to_another():
    channels = {"sms": {"capacity": 5}, "email": {"capacity": 35}}

    planned = night(rulebook([campaign("a")], channels=channels), [0.5] * 40)

    assert planned.tally.by_channel == {"sms": 5, "email": 35}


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
