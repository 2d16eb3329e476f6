"""What every section of the settings shares."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from themecast.config.scalars import as_meant, field_types
from themecast.errors import did_you_mean
from themecast.redaction import remember


class Section(BaseModel):
    """A frozen group of settings. An unknown key is an error that suggests the right one."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _read_text(cls, given: Any, info: ValidationInfo) -> Any:
        return as_meant(given, field_types(cls, str(info.field_name)))

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        """Pydantic's own error suggests nothing. The known keys' errors are reported with ours."""
        if not (isinstance(given, dict) and cls.model_config.get("extra") == "forbid"):
            return handler(given)
        known = [field.alias or name for name, field in cls.model_fields.items()]
        faults = [_unknown(key, given, known) for key in given if key not in known]
        if not faults:
            return handler(given)
        try:
            handler({key: value for key, value in given.items() if key in known})
        except ValidationError as error:
            faults += [
                _fault(found["type"], found["msg"], found["input"], found["loc"], found.get("ctx"))
                for found in error.errors()
            ]
        raise ValidationError.from_exception_data(cls.__name__, faults, hide_input=True)


def _unknown(key: Any, given: dict[Any, Any], known: list[str]) -> InitErrorDetails:
    hint = did_you_mean(str(key), known) or f" Known: {', '.join(known)}."
    if str(key).isdigit() and given[key] is None:
        hint = " Within { }, a comma ends a value: write numbers like 1000 and 2.5."
    return _fault("unknown_key", f"unknown setting {key!r}.{hint}", given, (), {"key": key})


def _fault(
    kind: str, words: str, given: Any, place: tuple[int | str, ...], context: dict[str, Any] | None
) -> InitErrorDetails:
    error = PydanticCustomError(kind, "{words}", (context or {}) | {"words": words})
    return {"type": error, "loc": place, "input": given}


def listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


Item = TypeVar("Item")
Listed = Annotated[tuple[Item, ...], BeforeValidator(listed)]
"""A list, which may be written as its one item."""


def no_flag(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("give a number, not yes or no.")
    return given


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Names = Listed[Name]
Share = Annotated[float, BeforeValidator(no_flag), Field(ge=0, le=1)]


def is_uri(location: str) -> bool:
    """Whether a location is on storage that only Spark reaches, such as s3://… or dbfs:/…."""
    return "://" in location or location.startswith("dbfs:/")


def resolve(location: str, info: ValidationInfo) -> str:
    """Make a path absolute, starting at the settings file's folder. URIs stay as they are."""
    location = location.removeprefix("file://")
    if is_uri(location):
        remember(location)
        return location
    folder = Path((info.context or {}).get("folder", "."))
    return str((folder / Path(location).expanduser()).absolute())


Location = Annotated[
    str,
    BeforeValidator(lambda given: str(given) if isinstance(given, Path) else given),
    AfterValidator(resolve),
]
"""A path, a pattern or a URI."""


def unfit_for_tables(place: str | Path) -> str | None:
    """Why a folder cannot hold tables: delta-rs fails on some signs, and Spark sees a pattern."""
    path = "" if is_uri(str(place)) else f"{place} {Path(place).resolve()}"
    if signs := " ".join(dict.fromkeys(re.findall(r"[\[\]{}|\\]", path))):
        return f"Delta tables cannot be kept under a path that holds {signs}, as {place} does."
    return None


def _holds_tables(place: str) -> str:
    if fault := unfit_for_tables(place):
        raise ValueError(f"{fault} Rename that folder, or choose another.")
    return place


TableFolder = Annotated[Location, AfterValidator(_holds_tables)]
"""A folder or URI under which tables are kept."""


def _is_function(given: str) -> str:
    file, _, name = given.rpartition(":")
    if not (Path(file).is_file() and name.isidentifier()):
        raise ValueError(f"{given} is not an existing `file.py:function`.")
    return given


Function = Annotated[Location, AfterValidator(_is_function)]
"""A user's own code, as `file.py:function`."""
