"""A campaign's `audience`: lists of customers, and rules on purchases in plain words."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, PlainSerializer, PlainValidator, Tag

from themecast.config.base import listed
from themecast.config.lists import ListSource
from themecast.redaction import without_credentials

LOYAL_TIMES, LOYAL_DAYS = 3, 90
"""A loyal customer bought on at least so many days out of so many."""
MAX_DAYS = 36_500
_FORMS = (
    "`new`, `lapsed for 90 days`, `loyal`, `bought Hotels in the last 30 days`, a file such as "
    "`vip.csv` or `./vip`, or `table: crm.vip`"
)
_SPAN = r"(?P<count>\d{1,9}) ?(?P<unit>day|week)s?"
_LAST = rf"(?:with)?in (?:the )?(?:last |past )?{_SPAN}"
_TIMES = r"(?:(?:on )?(?:at least )?(?P<times>\d{1,9})\+? (?:times?|days?) )?"
_PATTERNS = [
    (kind, re.compile(pattern, re.IGNORECASE))
    for kind, pattern in (
        ("new", r"new(?: customers)?(?: to (?P<what>.+))?"),
        ("new", r"never bought(?: (?P<what>.+))?"),
        ("lapsed", rf"lapsed (?:from (?P<what>.+?) )?(?:for )?{_SPAN}"),
        ("loyal", r"loyal(?: customers)?(?: to (?P<what>.+))?"),
        ("bought", rf"bought (?:(?P<what>.+?) )??{_TIMES}{_LAST}"),
        ("not bought", rf"not bought (?:(?P<what>.+?) )?{_LAST}"),
    )
]
_FIRST_WORD = r"(?:new|never bought|lapsed|loyal|bought|not bought)\b"
_OR = re.compile(rf",? or (?={_FIRST_WORD})", re.IGNORECASE)
_AND = re.compile(rf"[;\n]|(?:,? and |, ?)(?={_FIRST_WORD})", re.IGNORECASE)
_FILE = re.compile(r".*\.(csv|tsv|txt|xls[xmb]?|ods|parquet|jsonl?|gz)", re.IGNORECASE)
_PATH = re.compile(r".*(\.[A-Za-z]\w{1,7}|/.*)")
_TABLE = re.compile(r"table\s*:\s*(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class PurchaseTest:
    """One phrase, such as `lapsed for 90 days`."""

    kind: str
    """`new`, `lapsed`, `loyal`, `bought` or `not bought`."""
    what: str = ""
    """Themes or merchants, as they were typed. Empty for what the campaign is about."""
    days: int = 0
    times: int = 1
    """The fewest days with a purchase."""

    def __str__(self) -> str:
        what, days = self.what or "it", f"{self.days} day{'s' if self.days > 1 else ''}"
        if self.kind in ("new", "loyal"):
            return f"{self.kind} to {what}" if self.what else self.kind
        if self.kind == "lapsed":
            return f"lapsed {f'from {what} ' if self.what else ''}for {days}"
        times = f" on {self.times} days" if self.times > 1 else ""
        return f"{self.kind} {what}{times} in the last {days}"


@dataclass(frozen=True)
class PurchaseRule:
    """Phrases joined by `or`."""

    tests: tuple[PurchaseTest, ...]

    def __str__(self) -> str:
        return " or ".join(map(str, self.tests))


class AudienceSource(ListSource):
    """The customers who may get a campaign."""

    COLUMNS = ("customer_id", "campaign")


def _test(phrase: str) -> PurchaseTest:
    for kind, pattern in _PATTERNS:
        if found := pattern.fullmatch(phrase):
            parts = found.groupdict()
            what = (parts["what"] or "it").strip()
            what = "" if what.casefold() == "it" else what
            if kind in ("new", "loyal"):
                span = (LOYAL_DAYS, LOYAL_TIMES) if kind == "loyal" else (0, 1)
                return PurchaseTest(kind, what, *span)
            days = int(parts["count"]) * (7 if parts["unit"].casefold() == "week" else 1)
            times = int(parts.get("times") or 1)
            if not 1 <= times <= days <= MAX_DAYS:
                raise ValueError(
                    f"{phrase!r} needs 1 to {MAX_DAYS:,} days, and between 1 and that many days "
                    "with a purchase."
                )
            return PurchaseTest(kind, what, days, times)
    raise ValueError(f"{phrase[:80]!r} is no audience. Write {_FORMS}.")


def _rule(given: Any) -> PurchaseRule:
    return PurchaseRule(tuple(map(_test, _OR.split(" ".join(str(given).split())))))


def _is_phrase(text: str) -> bool:
    return any(pattern.fullmatch(_OR.split(text)[-1]) for _, pattern in _PATTERNS)


def _read(text: str) -> list[Any]:
    """A phrase, a path or a table; or, as in `loyal, vip.csv`, several."""
    if _FILE.fullmatch(text) or "table" in text.casefold():
        for joint in re.finditer(r",? and |, ", text):
            before, after = text[: joint.start()], text[joint.end() :]
            is_last_file = not re.search(r", | and ", after) and _FILE.fullmatch(after)
            if _FILE.fullmatch(before) or (
                _is_phrase(before) and (is_last_file or _TABLE.match(after))
            ):
                return [*_read(before), *_read(after)]
    if table := _TABLE.fullmatch(text):
        return [{"table": table[1]}]
    # `new to Booking.com` and `loyal to Beers/Ales` look like paths.
    is_path = _FILE.fullmatch(text) or (_PATH.fullmatch(text) and not _is_phrase(text))
    return [{"path": text} if is_path else text]


def _terms(given: Any) -> list[Any]:
    if isinstance(given, str) and given.strip().casefold() in ("everyone", "all"):
        return []
    terms: list[Any] = []
    for item in listed(given):
        if isinstance(item, str):
            parts = [item] if "://" in item else _AND.split(item)
            terms += [term for part in parts if part.strip() for term in _read(part.strip())]
        elif item is not None:
            terms.append({"path": item} if isinstance(item, Path) else item)
    if not terms:
        raise ValueError(f"it is empty. Write `everyone`, {_FORMS}.")
    return terms


def _form(given: Any) -> str:
    return "[list]" if isinstance(given, dict | AudienceSource) else "[rule]"


def _stored(terms: tuple[PurchaseRule | AudienceSource, ...]) -> list[Any]:
    def stored(source: AudienceSource) -> dict[str, Any]:
        places = {"path": list(map(without_credentials, source.path))} if source.path else {}
        return source.model_dump(mode="json", exclude_defaults=True) | places

    return [str(term) if isinstance(term, PurchaseRule) else stored(term) for term in terms]


Audience = Annotated[
    tuple[
        Annotated[
            Annotated[PurchaseRule, PlainValidator(_rule), Tag("[rule]")]
            | Annotated[AudienceSource, Tag("[list]")],
            Discriminator(_form),
        ],
        ...,
    ],
    BeforeValidator(_terms),
    PlainSerializer(_stored),
]
