"""Keeps the valid part of faulty settings, so that one fault does not hide the others."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from themecast.config.campaigns import Campaign
from themecast.config.load import read_yaml
from themecast.config.settings import Settings, load_settings
from themecast.errors import ThemecastError


class SalvagedCampaign(Campaign):
    """What is left of a faulty campaign. It may be checked further, and must never be run."""


class SalvagedSettings(NamedTuple):
    conf: Settings | None
    """None where nothing could be read."""
    faults: list[str]
    dropped: set[str]
    """The top-level settings that were left out as faulty."""


def salvage_settings(given: Settings | dict[str, Any] | str | Path) -> SalvagedSettings:
    try:
        return SalvagedSettings(load_settings(given), [], set())
    except ThemecastError as error:
        faults = str(error).splitlines()
    content, folder, source = given, Path(), "settings"
    if isinstance(given, str | Path):
        folder, source = Path(given).absolute().parent, str(given)
        with suppress(ThemecastError):
            content = read_yaml(given)
    if not isinstance(content, dict):
        return SalvagedSettings(None, faults, set())
    content, dropped = dict(content), set[str]()
    if isinstance(content.get("campaigns"), list):
        content["campaigns"] = salvage_campaigns(content["campaigns"], source, folder, faults)
    while True:
        try:
            conf = Settings.model_validate(content, context={"folder": folder})
            return SalvagedSettings(conf, faults, dropped)
        except ValidationError as error:
            faulty = _faulty_keys(error) or {"retention", "workspace"} - dropped
        if not faulty:
            return SalvagedSettings(None, faults, dropped)
        dropped |= faulty
        content = {name: value for name, value in content.items() if str(name) not in faulty}
        if "workspace" in faulty:
            content["workspace"] = "workspace"


def salvage_campaigns(
    given: list[Any], source: str, folder: Path, faults: list[str]
) -> list[Campaign]:
    salvaged = (salvage_campaign(c, source, folder, faults) for c in given if isinstance(c, dict))
    return [campaign for campaign in salvaged if campaign]


def salvage_campaign(
    given: Mapping[str, Any],
    place: str,
    folder: Path,
    faults: list[str],
    *,
    is_faulty: bool = False,
) -> Campaign | None:
    """The campaign with those of its settings that are valid together; None without a valid name.

    Pydantic compares settings with each other only if each is valid. What it would then have
    found is added to `faults`.
    """

    def validated(settings: Mapping[str, Any]) -> Campaign | ValidationError:
        try:
            return Campaign.model_validate(dict(settings), context={"folder": folder})
        except ValidationError as error:
            return error

    whole = validated(given)
    if isinstance(whole, Campaign):
        return SalvagedCampaign.model_construct(**dict(whole)) if is_faulty else whole
    faulty = _faulty_keys(whole)
    rest = {name: value for name, value in given.items() if name not in faulty}
    was_compared = not any(fault["loc"] for fault in whole.errors())
    if (
        not was_compared
        and "name" in rest
        and isinstance(error := validated(rest), ValidationError)
    ):
        words = error.errors()[0]["msg"].removeprefix("Value error, ")
        if not any(f"`{name}`" in words for name in faulty):
            faults.append(f"{place}: {words}")
    kept = {"name": rest.get("name"), "value": 0}
    for name in rest:
        # A budget would be refused for want of a cost that was left out.
        if name != "budget" and isinstance(validated(kept | {name: rest[name]}), Campaign):
            kept[name] = rest[name]
    left = validated(kept)
    return SalvagedCampaign.model_construct(**dict(left)) if isinstance(left, Campaign) else None


def _faulty_keys(error: ValidationError) -> set[str]:
    places = (fault["loc"] or [fault.get("ctx", {}).get("key")] for fault in error.errors())
    return {str(place[0]) for place in places if place[0] is not None}
