"""Settings for themes and sensitive classes."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ValidationInfo,
)

from themecast.config.base import listed, resolve
from themecast.errors import did_you_mean

SensitiveClass = Literal["health", "religion", "politics", "gambling", "adult", "legal", "debt"]
SENSITIVE_CLASSES: tuple[str, ...] = get_args(SensitiveClass)
THEME_MODES = ("builtin", "as_given", "merchants")


def _mode_or_map(themes: str, info: ValidationInfo) -> str:
    if themes in THEME_MODES:
        return themes
    if not Path(themes).suffix:
        raise ValueError(
            f"use {', '.join(THEME_MODES)} or the path of a CSV map."
            + did_you_mean(themes, THEME_MODES)
        )
    return resolve(themes, info)


def _allowed_classes(given: Any) -> Any:
    names = [str(name).strip().casefold() for name in listed(given)]
    if names in (["exclude"], ["allow"]):
        return SENSITIVE_CLASSES if names == ["allow"] else ()
    for name in names:
        if name not in SENSITIVE_CLASSES:
            raise ValueError(
                f"{name!r} is no sensitive class. Write exclude, allow, or a list of the classes "
                f"to allow: {', '.join(SENSITIVE_CLASSES)}."
            )
    return tuple(name for name in SENSITIVE_CLASSES if name in names)


Themes = Annotated[str, BeforeValidator(str), AfterValidator(_mode_or_map)]
"""One of THEME_MODES, or the path of a map."""
AllowedClasses = Annotated[tuple[SensitiveClass, ...], BeforeValidator(_allowed_classes)]
"""`exclude`, `allow` or a list, held as the sensitive classes that are allowed."""
