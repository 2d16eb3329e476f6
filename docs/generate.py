"""Writes settings.md and tables.md from the code: `make docs`."""

import inspect
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from themecast.config.contact import Hours
from themecast.config.settings import Settings
from themecast.config.sources import Source
from themecast.tables.all import TABLES

_NOTE = "<!-- Written by `make docs`. Edit the code's {}, not this page. -->"
_WORDS = {"string": "text", "integer": "whole number", "number": "number", "boolean": "true/false"}
_BOUNDS = {
    "minimum": "≥",
    "exclusiveMinimum": ">",
    "maximum": "≤",
    "exclusiveMaximum": "<",
    "maxItems": "≤",
    "maxProperties": "≤",
    # Pydantic keeps its own names for bounds that follow a validator.
    "ge": "≥",
    "le": "≤",
    "maxLength": "≤",
}
_NO_REAL_BOUND = 10**9

Model = type[BaseModel]


def sections(model: Model = Settings, path: str = "") -> Iterator[tuple[str, Model]]:
    """Each group of settings with its dotted name, outermost first."""
    yield path, model
    for name, field in model.model_fields.items():
        for inner in _models_in(field.annotation):
            yield from sections(inner, f"{path}.{field.alias or name}".lstrip("."))


def described(field: FieldInfo) -> str:
    """A field's own docstring, or else that of the group which it holds."""
    return field.description or "".join(map(_summary, _models_in(field.annotation)[:1]))


def settings_page() -> str:
    found = list(sections())
    schemas = Settings.model_json_schema()["$defs"] | {"Settings": Settings.model_json_schema()}
    parts = [
        "# Settings",
        _NOTE.format("docstrings"),
        "Settings are a YAML file, or a dictionary of the same shape. Relative paths start at the "
        "file's\nfolder, and an unknown key is an error. A list of one may be written as its item. "
        "See also the\n[limits](limits.md) and [an example](../conf/themecast.yaml).",
    ]
    for path, model in found:
        shared = Source.model_fields if issubclass(model, Source) else {}
        if path:
            is_other_form = [p for p, _ in found].count(path) > 1 and shared
            parts += [f"## `{path}`" + " in a file" * bool(is_other_form), _summary(model)]
        if shared:
            columns = ", ".join(f"`{name}`" for name in model.COLUMNS)  # type: ignore[attr-defined]
            parts[-1] += " It takes the settings of [any source](#any-source)."
            parts[-1] += f" Its `columns` are {columns}." * bool(columns)
        if (first := next(p for p, other in found if other is model)) != path:
            parts[-1] += f" Its settings are those of {_link(first, first)}."
            continue
        own = {name: field for name, field in model.model_fields.items() if name not in shared}
        parts += [_fields(own, schemas[model.__name__], path)] if own else []
    parts += ["## Any source", _summary(Source)]
    parts.append(_fields(Source.model_fields, Source.model_json_schema(), ""))
    return "\n\n".join(parts) + "\n"


def tables_page() -> str:
    parts = [
        "# Tables",
        _NOTE.format("table declarations"),
        "Each is a Delta table at `WORKSPACE/tables/NAME`, or in the catalog that `schema` names. "
        "Timestamps\nare instants. Deletion vectors and column mapping are off, so no Spark is "
        "needed to read them:",
        "```python\n"
        'path = "workspace/tables/messages"\n'
        "rows = deltalake.DeltaTable(path).to_pyarrow_dataset()\n"
        "polars.read_delta(path)\n"
        'duckdb.sql("SELECT campaign, count(*) FROM rows GROUP BY ALL")\n'
        "```",
        "`customer_features` also has the columns that your [features](features.md) declare.",
        ", ".join(_link(name, name) for name in TABLES),
    ]
    for name, table in TABLES.items():
        notes = [f"It is partitioned by `{column}`." for column in table.partition_by]
        notes += [f"Its days expire by `retention.{table.expires}`."] * bool(table.expires)
        rows = ((f"`{c.name}`", f"`{c.type}`", c.comment.rstrip(".")) for c in table.columns)
        parts += [f"## `{name}`", " ".join([table.comment, *notes])]
        parts.append(_table(("Column", "Type", "Holds"), rows))
    return "\n\n".join(parts) + "\n"


PAGES = {"settings.md": settings_page, "tables.md": tables_page}


def _models_in(annotation: Any) -> list[Model]:
    if inspect.isclass(annotation) and not get_args(annotation):
        return [annotation] if issubclass(annotation, BaseModel) and annotation is not Hours else []
    return [model for part in get_args(annotation) for model in _models_in(part)]


def _link(name: str, heading: str) -> str:
    return "[`{}`](#{})".format(name, re.sub(r"\W", "", heading))


def _summary(model: Model) -> str:
    return " ".join((model.__doc__ or "").split())


def _fields(fields: dict[str, FieldInfo], schema: dict[str, Any], path: str) -> str:
    rows = []
    for name, field in fields.items():
        key = field.alias or name
        shown = _link(key, path + key) if _models_in(field.annotation) else f"`{key}`"
        rows.append((shown, _kind(schema["properties"][key]), _default(field), described(field)))
    return _table(("Setting", "Takes", "Default", "Meaning"), rows)


def _kind(schema: dict[str, Any]) -> str:
    """What a value may be, in words, from its JSON schema."""
    if options := schema.get("anyOf") or schema.get("oneOf"):
        kinds = [_kind(option) for option in options if option.get("type") != "null"]
        is_money = kinds[0].startswith("number") and kinds[1:] == ["text"]
        return " or ".join(dict.fromkeys(kinds[:1] if is_money else kinds))
    if "$ref" in schema:
        return "hours, as `21:00-08:00`" if schema["$ref"].endswith("/Hours") else "settings"
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return ", ".join(f"`{choice}`" for choice in choices)
    bounds = ", ".join(
        f"{sign} {schema[name]:,}".removesuffix(".0")
        for name, sign in _BOUNDS.items()
        if schema.get(name, _NO_REAL_BOUND) < _NO_REAL_BOUND and schema["type"] != "string"
    )
    if inner := schema.get("items") or schema.get("additionalProperties"):
        holder = "list" if "items" in schema else "map"
        return f"{holder}{f' ({bounds})' * bool(bounds)} of {_kind(inner)}"
    return f"{schema.get('format') or _WORDS[schema.get('type', 'string')]} {bounds}".strip()


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, "", (), {}) or (isinstance(value, BaseModel) and _models_in(type(value))):
        return ""
    text = yaml.safe_dump([_plain(value)], default_flow_style=True, sort_keys=False, width=999)
    return f"`{text.strip()[1:-1]}`"


def _plain(value: Any) -> Any:
    """A value as one writes it in the file."""
    if isinstance(value, Hours):
        return "-".join(f"{at // 60:02}:{at % 60:02}" for at in (value.start, value.end))
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, Decimal):
        return float(value)
    return list(map(_plain, value)) if isinstance(value, tuple) else to_jsonable_python(value)


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    def line(cells: tuple[str, ...]) -> str:
        texts = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


if __name__ == "__main__":
    for file, page in PAGES.items():
        Path(__file__).with_name(file).write_text(page(), encoding="utf-8")
