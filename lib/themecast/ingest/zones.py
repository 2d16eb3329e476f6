"""The time zones that cells state: offsets, names, and abbreviations that mean one thing."""

import re
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

_HOURS = {
    0: "Z UT UTC GMT WET",
    1: "CET MEZ WEST BST WAT",
    2: "CEST MESZ EET SAST CAT",
    3: "EEST MSK EAT",
    5: "PKT",
    7: "WIB",
    8: "HKT SGT AWST",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
    -2.5: "NDT",
    -3: "ADT BRT",
    -3.5: "NST",
    -4: "EDT",
    -5: "EST CDT",
    -6: "MDT",
    -7: "MST PDT",
    -8: "PST AKDT",
    -9: "AKST",
    -10: "HST",
}
_MINUTES = {name: round(hours * 60) for hours, names in _HOURS.items() for name in names.split()}
_REGIONS = {
    "ET": "America/New_York",
    "CT": "America/Chicago",
    "MT": "America/Denver",
    "PT": "America/Los_Angeles",
}


def meaning(zone: str, own_zone: str | None, timezone: str) -> int | str | None:
    """Minutes east of UTC, or the name of a zone; None for an unknown or ambiguous abbreviation.

    Args:
        own_zone: The source's. It settles the abbreviations that it uses, such as CST.
        timezone: The workspace's. Where it uses an abbreviation otherwise, as Manila does PST,
            that one is in doubt.
    """
    if found := re.match(r"(?i)(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?(?!\d)", zone):
        hours, minutes = int(found[2]), int(found[3] or 0)
        return int(found[1] + "1") * (hours * 60 + minutes) if hours < 15 and minutes < 60 else None
    name = zone.strip("()").upper()
    if "/" in name:
        return _names().get(name)
    if own_zone and name in _abbreviations(own_zone):
        return _abbreviations(own_zone)[name]
    if name in _REGIONS:
        return _REGIONS[name]
    usual = _MINUTES.get(name)
    return usual if _abbreviations(timezone).get(name, usual) == usual else None


@cache
def _names() -> dict[str, str]:
    return {name.upper(): name for name in available_timezones()}


@cache
def _abbreviations(zone: str) -> dict[str, int]:
    """Those that a zone has used in this century, each with its latest offset in minutes."""
    moments = (
        datetime(year, month, 15, tzinfo=ZoneInfo(zone))
        for year in range(2000, 2031)
        for month in (1, 7)
    )
    offsets = {moment.tzname() or "": moment.utcoffset() for moment in moments}
    return {
        name.upper(): round(x.total_seconds() / 60) for name, x in offsets.items() if x is not None
    }
