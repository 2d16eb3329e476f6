"""Reads a setting's text as the number or the yes or no that its field takes.

YAML would guess from the text alone, and so read `0500` as octal and the offer `no` as false.
"""

import re
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel

_FLAGS = {"yes": True, "true": True, "on": True, "no": False, "false": False, "off": False}
_WHOLE = re.compile(r"[+-]?[0-9][0-9_]{0,40}(?<!_)")
_FRACTION = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,][0-9]{3})+")
_ROUND_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]00")


@cache
def field_types(model: type[BaseModel], name: str) -> frozenset[Any]:
    """The types of the values that a field holds, within any unions, lists and mappings."""
    return frozenset(_types(model.model_fields[name].annotation))


def as_meant(given: Any, types: frozenset[Any]) -> Any:
    """The value with its text read as one of these types. Text stays where text is taken."""
    if isinstance(given, str):
        return _read(given, types)
    if any(isinstance(kind, type) and issubclass(kind, BaseModel) for kind in types):
        return given  # a section reads its own values
    if isinstance(given, list):
        return [as_meant(item, types) for item in given]
    if isinstance(given, dict):
        return {name: as_meant(item, types) for name, item in given.items()}
    return given


def _read(text: str, types: frozenset[Any]) -> Any:
    if text.lower() in _FLAGS and (bool in types or not types & {str, Literal, Any}):
        return _FLAGS[text.lower()]
    if not types & {int, float, Decimal}:
        return text
    may_be_thousands = (
        _GROUPED.fullmatch(text) and ("," in text or not types & {float, Decimal})
    ) or (Decimal in types and _ROUND_THOUSANDS.fullmatch(text))
    if may_be_thousands:
        whole, small = re.sub("[.,]", "", text), text.replace(",", ".").rstrip("0").rstrip(".")
        other = f" or {small}" if len(re.findall("[.,]", text)) == 1 else ""
        raise ValueError(f"does {text} mean {whole}{other}? Write it that way.")
    if _WHOLE.fullmatch(text):
        return int(text.replace("_", ""))
    return float(text) if _FRACTION.fullmatch(text) else text


def _types(annotation: Any) -> set[Any]:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        words = {part.lower() for part in parts if isinstance(part, str)}
        others = {type(part) for part in parts if not isinstance(part, str)}
        return others | ({Literal} if words & set(_FLAGS) else set())
    if origin is Annotated:
        return _types(parts[0])
    if origin is dict:
        return _types(parts[1])
    return set().union(*map(_types, parts)) if parts else {annotation}
