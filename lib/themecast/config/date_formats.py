"""Turns a `date_format`, in strftime's codes or in pattern letters, into a regular expression."""

import re
from functools import cache

ORDERS = ("dmy", "mdy", "ymd")
NUMBERS = ("serial", "unix")
"""Formats for a spreadsheet's day numbers, and for seconds or milliseconds since 1970."""
ZONE = (
    r"(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?(?: ?[(\[]?[A-Z][\w/+ -]*[)\]]?)?"
    r"|[A-Z]+(?:/[\w+-]+)+|\(?[A-Z]{1,5}\)?"
)
"""An offset, which a name may follow; a name such as Europe/Paris; or an abbreviation."""

_CODES = {
    "Y": ("year", r"\d{4}"),
    "y": ("year", r"\d\d"),
    "m": ("month", r"\d\d?"),
    "b": ("month", "[A-Z]{3,9}"),
    "d": ("day", r"\d\d?"),
    "j": ("ordinal", r"\d{3}"),
    "H": ("hour", r"\d\d?"),
    "M": ("minute", r"\d\d?"),
    "S": ("second", r"\d\d?"),
    "f": ("fraction", r"\d+"),
    "p": ("half", r"[AP]\.?M?\.?"),
    "z": ("zone", ZONE),
    "a": ("weekday", "[A-Z]{2,9}"),
}
_DATE = ("year", "month", "day", "ordinal")
_SYNONYMS = str.maketrans("BheIklZA", "bbdHHHza")
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%D": "%m/%d/%y", "%R": "%H:%M"}
_PLAIN = re.compile(r"(?i)((%-?[dmy]|dd?|mm?|yy|yyyy)([-/.]|$)){3}")
_LETTERS = re.compile(
    r"(?i)'[^']*'|AM/PM|[AP]M|HH[12][24]|MONTH|MON|MI|UTC|GMT|TZ[DR]?|tt|([a-z])\1*|.", re.DOTALL
)
_LETTER_CODES = (
    ("y{3,4}|u{4}", "Y"),
    ("yy?|rr", "y"),
    ("m{3,}|mon|month", "b"),
    ("dd?", "d"),
    ("j{3}", "j"),
    ("e+|d{4}", "a"),
    ("hh?|hh12|hh24", "H"),
    ("mi|nn?", "M"),
    ("s{3,}|f+", "f"),
    ("ss?", "S"),
    ("a|tt|[ap]m|am/pm", "p"),
    ("z+|x+|tz[dr]?|utc|gmt", "z"),
)


def field_order(date_format: str) -> str:
    """The order of day, month and year that a format shows, such as "dmy"; else empty."""
    if date_format.lower() in ORDERS:
        return date_format.lower()
    order = "".join(name[0] for name, _ in _parts(date_format) if name in _DATE)
    return order if order in ORDERS else ""


def is_valid(date_format: str) -> bool:
    """Whether it gives a whole date, and no part twice."""
    names = [name for name, _ in _parts(date_format) if name]
    date = {name for name in names if name in _DATE}
    is_whole = date in ({"year", "month", "day"}, {"year", "ordinal"})
    return date_format.lower() in (*ORDERS, *NUMBERS) or (
        is_whole and len(names) == len(set(names))
    )


@cache
def pattern(date_format: str) -> str | None:
    """Has a group per part, as in `_CODES`. A time of day that follows the date may be absent.

    None for a format of which the order says all, such as DD/MM/YYYY.
    """
    is_plain = field_order(date_format) and _PLAIN.fullmatch(date_format)
    if is_plain or date_format.lower() in (*ORDERS, *NUMBERS):
        return None
    parts, pieces = _parts(date_format), []
    for at, (name, text) in enumerate(parts):
        # Where no separator parts two numbers, only the very first may lack its leading zero.
        touches = any(other.startswith(r"\d") for _, other in parts[max(at - 1, 0) : at + 2 : 2])
        fixed = text.removesuffix("?") if at and touches and text == r"\d\d?" else text
        pieces.append(f"(?P<{name}>{fixed})" if name else text)
    end = 1 + max(at for at, (name, _) in enumerate(parts) if name in _DATE)
    return f"(?i)^{''.join(pieces[:end])}(?:{''.join(pieces[end:])})?$"


def _parts(date_format: str) -> list[tuple[str, str]]:
    """A name and a pattern for each part in turn. Literal text has no name."""
    if date_format.lower() in NUMBERS:
        return []
    codes = date_format if "%" in date_format else _as_codes(date_format)
    for short, long in _SHORTHANDS.items():
        codes = codes.replace(short, long)
    if not re.search("%:?[zZ]", codes):  # written out, it still states the zone
        codes = re.sub("(?<!%)(Z|UTC|GMT)$", "%z", codes)
    codes = re.sub(r"(%:?z) ?\(?%Z\)?", r"\1", codes)
    parts = []
    for code, literal in re.findall(r"%[-#:]?([A-Za-z])|%?(\s+|.)", codes):
        if code:
            parts.append(_CODES.get(code.translate(_SYNONYMS), ("year", "unknown code")))
        else:
            parts.append(("", r"\s*" if literal.isspace() else re.escape(literal)))
    return parts


def _as_codes(letters: str) -> str:
    """DD/MM/YYYY HH:mm as %d/%m/%Y %H:%M. An M is a minute where it follows the hour."""
    tokens = [found[0] for found in _LETTERS.finditer(letters)]
    has_day = any(token.lower() in ("d", "dd") for token in tokens)
    codes, last = [], ""
    for token in tokens:
        lower = token.lower()
        code = next((code for form, code in _LETTER_CODES if re.fullmatch(form, lower)), "")
        if lower in ("m", "mm"):
            code = "M" if last == "H" else "m"
        elif lower == "ddd":
            code = "a" if has_day else "j"
        elif code == "S" and "%S" in codes:
            code = "f"
        codes.append(f"%{code}" if code else token.strip("'"))
        last = code or last
    return "".join(codes)
