"""A campaign's `value` or `reward` as a share of what the customer spends, with a ceiling."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from pydantic import PlainSerializer, ValidatorFunctionWrapHandler, WrapValidator

_WRITTEN = re.compile(
    r"(?P<percent>\d+(?:[.,]\d{1,4})?)\s*%(?:\s+of\s+(?:the\s+)?spend)?"
    r"(?:[\s,]*\(?(?:up to|max\.?|maximum|at most|capped at|cap|ceiling)[\s:]*[$€£]?\s*"
    r"(?P<ceiling>\d{1,12}(?:[.,]\d{1,2})?)\s*[$€£]?\)?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SpendShare:
    """Written `2%`, or `2% up to 15`."""

    share: Decimal
    ceiling: Decimal | None = None

    @classmethod
    def parse(cls, text: str) -> "SpendShare":
        if not (found := _WRITTEN.fullmatch(text.strip())):
            raise ValueError(
                f"{text.strip()!r} is no share of spend. Write it like `2%` or `2.5% up to 1000`, "
                "with no separator of thousands."
            )
        percent, ceiling = (
            Decimal(number.replace(",", ".")) if number else None for number in found.groups()
        )
        if not percent or percent > 100 or ceiling == 0:
            raise ValueError("a share must be above 0% and at most 100%, and its ceiling above 0.")
        return cls(percent / 100, ceiling)

    def __str__(self) -> str:
        ceiling = "" if self.ceiling is None else f" up to {self.ceiling.normalize():f}"
        return f"{(self.share * 100).normalize():f}%{ceiling}"


def _read(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(given, SpendShare):
        return given
    return SpendShare.parse(given) if isinstance(given, str) and "%" in given else handler(given)


def or_share(amount: Any) -> Any:
    """The type of a setting that is such an amount, or else a `SpendShare`."""
    written = PlainSerializer(lambda value: str(value) if isinstance(value, SpendShare) else value)
    return Annotated[amount, WrapValidator(_read), written]
