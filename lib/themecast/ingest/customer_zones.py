"""The ways in which a customer's time zone may be written."""

from functools import cache
from zoneinfo import available_timezones

ZONE_HINT = "Write a name such as America/Chicago, or whole hours such as UTC-06:00"

# Most who write EST or MST mean a zone with summer time, and IANA's zones of those names have none.
_MISLEADING = {"EST", "MST", "Factory", "localtime"}


def zone_key(text: str) -> str:
    return text.upper().replace(" ", "").replace("_", "")


@cache
def zone_names() -> dict[str, str]:
    """The IANA name for the `zone_key` of each name and offset."""
    zones = {zone_key(name): name for name in sorted(available_timezones() - _MISLEADING)}
    for hours in range(-12, 15):
        name = f"Etc/GMT{-hours:+d}" if hours else "UTC"  # IANA reverses the sign
        for offset in (f"{hours:+d}", f"{hours:+03d}"):
            zones |= {f"{offset}:00": name}
            zones |= {
                f"{base}{offset}{end}": name for base in ("UTC", "GMT") for end in ("", ":00")
            }
    return zones
