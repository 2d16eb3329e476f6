"""Reads YAML settings, and words their errors with the file and the line."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from themecast.errors import ThemecastError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000
UNANSWERED = "???"
"""What `init` writes where the user must choose. Settings that hold it do not load."""
_SMALLER = "Move long lists, such as campaigns, to files of their own."
_FLATTER = "Check its brackets, indentation and aliases."

Model = TypeVar("Model", bound=BaseModel)
_Fault = tuple[int, str]
"""A line, or 0 for none, and what is wrong there."""
_TEXT, _NULL = "tag:yaml.org,2002:str", "tag:yaml.org,2002:null"


class _TextLoader(yaml.SafeLoader):
    """Leaves every value but null as it was typed, for its field to read: see `scalars`."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        is_guess = kind is yaml.ScalarNode and not tag.endswith((":null", ":merge"))
        return _TEXT if is_guess else tag


def load_yaml(model: type[Model], path: str | Path) -> Model:
    """Validate a YAML file. Relative paths in it start at its folder."""
    path = Path(path)
    root, content, faults = _parse(path)
    return _validated(model, content, str(path), path.absolute().parent, root, faults)


def read_yaml(path: str | Path) -> Any:
    """A YAML file's content, with every value as text."""
    return _parse(Path(path))[1]


def validate(model: type[Model], content: Any, *, source: str, folder: Path = Path()) -> Model:
    """Validate parsed settings, or raise one error that lists every fault."""
    return _validated(model, content, source, folder, None, [])


def _validated(
    model: type[Model],
    content: Any,
    source: str,
    folder: Path,
    root: yaml.Node | None,
    faults: list[_Fault],
) -> Model:
    try:
        settings = model.model_validate(content, context={"folder": folder})
        if not faults:
            return settings
    except ValidationError as error:
        named = {line for line, words in faults if UNANSWERED in words}
        described = (_describe(fault, root) for fault in error.errors())
        faults = faults + [fault for fault in described if fault[0] not in named]
    lines = (
        f"{source}{f', line {line}' if line else ''}: {words}"
        for line, words in sorted(dict.fromkeys(faults), key=lambda fault: fault[0])
    )
    raise ThemecastError("\n".join(lines))


def _parse(path: Path) -> tuple[yaml.Node, Any, list[_Fault]]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ThemecastError(
                f"{path}: a settings file may hold {MAX_BYTES:,} bytes at most. {_SMALLER}"
            )
        loader = _TextLoader(text)
        root = loader.get_single_node()
        if root is None:
            raise ThemecastError(f"{path} is empty. `themecast init` writes settings that run.")
        faults = _check_shape(root, path)
        return root, loader.construct_document(root), faults
    except OSError as error:
        raise ThemecastError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except RecursionError:
        raise ThemecastError(
            f"{path}: settings may nest {MAX_DEPTH} deep at most. {_FLATTER}"
        ) from None
    except yaml.MarkedYAMLError as error:
        place = f"{path}, line {error.problem_mark.line + 1}" if error.problem_mark else path
        fix = "Indent with spaces, and quote text that holds ':', '#' or '*'."
        if "sequence entries" in str(error.problem):
            fix = "`-` is no value. Give one, or remove the line to have the default."
        raise ThemecastError(f"{place}: not valid YAML ({error.problem}). {fix}") from None
    except yaml.reader.ReaderError:
        raise ThemecastError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise ThemecastError(f"{path}: an impossible date or number ({error}).") from None


def _check_shape(root: yaml.Node, path: Path) -> list[_Fault]:
    """Refuse deep nesting and runaway aliases.

    Returns:
        The open questions, and each repeated key, which YAML would drop silently.
    """
    pending, values, faults = [(root, "", 1)], 0, []
    while pending:
        node, name, depth = pending.pop()
        values += 1
        if depth > MAX_DEPTH:
            raise RecursionError
        if values > MAX_VALUES:
            raise ThemecastError(
                f"{path}: settings may hold {MAX_VALUES:,} values at most, aliases written out. "
                + _SMALLER
            )
        if node.value == UNANSWERED:
            fix = f"this is a question for you. Replace {UNANSWERED} as the comment there says."
            faults.append((node.start_mark.line + 1, f"{name.lstrip('.')}: {fix}"))
        elif isinstance(node, yaml.SequenceNode):
            pending += [(_as_word(child), name, depth + 1) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen: set[str] = set()
            for key, child in node.value:
                if not isinstance(_as_word(key), yaml.ScalarNode):
                    raise yaml.MarkedYAMLError(
                        problem="a key is no plain name", problem_mark=key.start_mark
                    )
                if key.value in seen:
                    line = key.start_mark.line + 1
                    faults.append((line, f"{key.value!r} is set twice. Keep one."))
                seen.add(key.value)
                pending.append((child, f"{name}.{key.value}", depth + 1))
    return faults


def _as_word(node: yaml.Node) -> yaml.Node:
    """As a key or in a list, NULL is a word from the user's data."""
    if node.tag == _NULL and node.value.isalpha():
        node.tag = _TEXT
    return node


def _describe(fault: Mapping[str, Any], root: yaml.Node | None) -> _Fault:
    node, line = root, 0
    for part in (*fault["loc"], fault.get("ctx", {}).get("key")):
        if isinstance(node, yaml.MappingNode):
            found = [(key, child) for key, child in node.value if key.value == part]
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            found = [(child, child) for child in node.value[part : part + 1]]
        else:
            found = []
        for marked, child in found:
            node, line = child, marked.start_mark.line + 1
    # Pydantic adds the member of a union that it tried, such as "list[str]", to the location.
    name = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "missing":
        message = "this setting is required. Add it."
    elif fault["type"] == "too_long":
        message = f"it may have {fault['ctx']['max_length']} entries at most. Remove some."
    elif fault["input"] is None:
        message = "this setting has no value. Give it one, or remove the line."
    elif fault["type"] in ("model_type", "dict_type"):
        message = "this takes settings of its own, as `{name: value}`. docs/settings.md lists them."
    elif fault["type"].startswith("date_"):
        message = f"{str(fault['input'])!r} is no day. Write one as 2025-03-31."
    elif fault["type"] in ("int_parsing", "int_from_float", "float_parsing", "decimal_parsing"):
        kind = "whole number" if fault["type"].startswith("int") else "number"
        example = "1000" if kind == "whole number" else "1000 or 0.25"
        message = (
            f"{str(fault['input'])[:40]!r} is no {kind}. Write one like {example}, or leave the "
            "setting out to have the default."
        )
    return line, f"{name + ': ' if name else ''}{message}"
