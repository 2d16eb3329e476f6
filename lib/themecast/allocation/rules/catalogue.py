"""Loads the campaigns from the settings or their file, and checks them against each other."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import RootModel, model_validator

from themecast.config.campaigns import MAX_CAMPAIGNS, Campaign, CampaignFile
from themecast.config.load import load_yaml, validate
from themecast.config.settings import Settings
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.fields import Field
from themecast.ingest.small import Row, read_small_table
from themecast.ingest.text import key

_FIELDS = (
    Field("name", required=True, spellings=("campaign", "campaign name")),
    Field("formerly", spellings=("former name", "former names", "old name")),
    Field("theme"),
    Field("product"),
    Field("value", "number", spellings=("value per conversion",)),
    Field("cost", "number", spellings=("cost per message",)),
    Field("reward", "number", spellings=("reward per conversion",)),
    Field("offer"),
    Field("offers"),
    Field("fields"),
    Field("start", "date", spellings=("start date",)),
    Field("end", "date", spellings=("end date",)),
    Field("channels", spellings=("channel",)),
    Field("eligibility"),
    Field("min_score", "number", spellings=("minimum score",)),
    Field("quota", "integer", spellings=("daily maximum", "daily quota", "quota per day")),
    Field("minimum", "integer", spellings=("daily minimum",)),
    Field("budget", "number", spellings=("total budget",)),
    Field("cooldown_days", "integer"),
    Field("stop_after_conversion"),
    Field("groups", spellings=("group",)),
    Field("never_with"),
    Field("not_within"),
    Field("holdout", "number"),
    Field("mandatory"),
    Field("priority", "integer"),
    Field("notes", spellings=("note", "comment", "comments", "remarks", "description")),
)


class _Listed(RootModel[tuple[Campaign, ...]]):
    """A YAML file of campaigns: the list itself, or the list under `campaigns`."""

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, given: Any) -> Any:
        wrapped = isinstance(given, dict) and list(given) == ["campaigns"]
        return given["campaigns"] if wrapped else given


def load_campaigns(conf: Settings) -> tuple[Campaign, ...]:
    """The campaigns in priority order, naming channels and each other as those are spelt."""
    if isinstance(conf.campaigns, CampaignFile):
        source = ", ".join(conf.campaigns.path)
        placed = _read(conf.campaigns)
    else:
        source = "settings"
        placed = [(source, campaign) for campaign in conf.campaigns]
    if conf.campaigns and not 0 < len(placed) <= MAX_CAMPAIGNS:
        raise ThemecastError(
            f"{source}: there are {len(placed):,} campaigns. Give between 1 and {MAX_CAMPAIGNS}."
        )
    names = _spellings((place, campaign.name) for place, campaign in placed)
    channels = _spellings(("settings: channels", name) for name in conf.channels)
    campaigns = [_link(place, campaign, names, channels) for place, campaign in placed]
    return tuple(sorted(campaigns, key=lambda c: (c.priority is None, c.priority or 0)))


def _read(source: CampaignFile) -> list[tuple[str, Campaign]]:
    if source.table:
        raise ThemecastError("settings: campaigns come from a file, not a table. Give a `path`.")
    placed: list[tuple[str, Campaign]] = []
    for path in source.path:
        if Path(path).suffix.lower() in (".yaml", ".yml"):
            placed += [(path, campaign) for campaign in load_yaml(_Listed, path).root]
        else:
            one = source.model_copy(update={"path": (path,)})
            rows = read_small_table(one, _FIELDS, others="refuse")
            placed += [(row.place, _from_row(row)) for row in rows]
    return placed


def _from_row(row: Row) -> Campaign:
    cells = {name: cell for name, cell in row.values.items() if name != "notes"}
    for name in {"formerly", "channels", "groups", "never_with", "not_within"} & set(cells):
        cells[name] = [part.strip() for part in re.split(r"[,;|\n]", cells[name]) if part.strip()]
    if "not_within" in cells:
        pairs = [re.fullmatch(r"(.+?)\s*[:=]\s*(\d+)(?: days?)?", p) for p in cells["not_within"]]
        if not all(pairs):
            raise ThemecastError(f"{row.place}: write not_within like `flights: 14; cruises: 30`.")
        cells["not_within"] = {pair[1]: pair[2] for pair in pairs if pair}
    if "fields" in cells:
        cells["fields"] = _pairs(cells["fields"])
    if "offers" in cells:
        cells["offers"] = [
            _offer(part) for part in re.findall(r"(?:\(.*?\)|[^;|\n])+", cells["offers"])
        ]
    return validate(Campaign, cells, source=row.place)


def _pairs(cell: str) -> dict[str, str]:
    pairs = [part.partition(":") for part in re.split(r"[;\n]", cell) if part.strip()]
    return {name.strip(): text.strip() for name, _, text in pairs}


def _offer(cell: str) -> dict[str, Any]:
    if not (found := re.fullmatch(r"(.*)\((.*:.*)\)\s*", cell)):
        return {"name": cell}
    fields = _pairs(found[2])
    money = {name: fields.pop(name) for name in ("cost", "reward") if name in fields}
    return {"name": found[1], **money, "fields": fields}


def _spellings(placed: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Names by their letters and digits, which is how lists and earlier days refer to them."""
    names: dict[str, str] = {}
    for place, name in placed:
        if not key(name):
            raise ThemecastError(f"{place}: the name {name!r} needs a letter or a digit.")
        if key(name) in names:
            raise ThemecastError(
                f"{place}: the name {name!r} repeats {names[key(name)]!r}; case and punctuation "
                "do not count. Rename one."
            )
        names[key(name)] = name
    return names


def _link(
    place: str, campaign: Campaign, names: dict[str, str], channels: dict[str, str]
) -> Campaign:
    others = {folded: name for folded, name in names.items() if name != campaign.name}

    def spelt(setting: str, given: Sequence[str], known: dict[str, str], fix: str) -> list[str]:
        for name in given:
            if key(name) not in known:
                raise ThemecastError(
                    f"{place}: campaign {campaign.name!r} has {name!r} in {setting}, which is "
                    f"{fix}.{did_you_mean(name, known.values())}"
                )
        return [known[key(name)] for name in given]

    not_a_channel = f"none of the settings' `channels` ({', '.join(channels.values())})"
    not_a_campaign = "no other campaign. Keep an ended campaign listed while rules name it"
    apart = spelt("not_within", list(campaign.not_within), others, not_a_campaign)
    return campaign.model_copy(
        update={
            "channels": tuple(spelt("channels", campaign.channels, channels, not_a_channel))
            or tuple(channels.values()),
            "never_with": tuple(spelt("never_with", campaign.never_with, others, not_a_campaign)),
            "not_within": dict(zip(apart, campaign.not_within.values(), strict=True)),
        }
    )
