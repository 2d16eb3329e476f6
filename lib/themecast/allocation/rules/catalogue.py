"""Loads the campaigns from the settings or their file, and checks them against each other."""

import re
from ast import literal_eval
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import RootModel, model_validator

from themecast.allocation.rules.sheet import read_sheet
from themecast.config.campaigns import MAX_CAMPAIGNS, Campaign, CampaignFile
from themecast.config.load import load_yaml, read_yaml
from themecast.config.salvage import salvage_campaigns
from themecast.config.settings import Settings
from themecast.errors import ThemecastError, did_you_mean
from themecast.ingest.text import key

_NAMED = re.compile(r"""^Campaign ('(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")""", re.MULTILINE)


class _Listed(RootModel[tuple[Campaign, ...]]):
    """A YAML file of campaigns: the list itself, or the list under `campaigns`."""

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, given: Any) -> Any:
        return _unwrapped(given)


def _unwrapped(given: Any) -> Any:
    is_wrapped = isinstance(given, dict) and list(given) == ["campaigns"]
    return given["campaigns"] if is_wrapped else given


class Catalogue(NamedTuple):
    campaigns: tuple[Campaign, ...]
    """In priority order, naming channels and each other as those are spelt."""
    places: dict[str, str]
    """By name, the file and line of those that come from a file."""
    faults: list[str]
    """If there are any, some campaigns are missing, or lack their faulty settings."""

    def placed(self, fault: str) -> str:
        """The text, with a campaign's file and line before each line that begins with its name."""

        def with_place(start: re.Match[str]) -> str:
            place = self.places.get(literal_eval(start[1]))
            return f"{place}: campaign {start[1]}" if place else start[0]

        return _NAMED.sub(with_place, fault)


def is_about_campaign(fault: str) -> bool:
    return bool(_NAMED.match(fault))


def load_campaigns(conf: Settings) -> tuple[Campaign, ...]:
    """The campaigns of `read_catalogue`. One error lists every fault."""
    catalogue = read_catalogue(conf)
    if catalogue.faults:
        raise ThemecastError("\n".join(catalogue.faults))
    return catalogue.campaigns


@contextmanager
def campaigns_placed(conf: Settings) -> Iterator[None]:
    """Say in an error about campaigns where each was written."""
    try:
        yield
    except ThemecastError as error:
        if not _NAMED.search(str(error)):
            raise
        raise type(error)(read_catalogue(conf).placed(str(error))) from None


def read_catalogue(conf: Settings) -> Catalogue:
    faults: list[str] = []
    is_whole = True
    if isinstance(conf.campaigns, CampaignFile):
        source = ", ".join(conf.campaigns.path)
        placed, is_whole = _read(conf.campaigns, faults)
    else:
        source = "settings"
        placed = [(source, campaign) for campaign in conf.campaigns]
    if len(placed) > MAX_CAMPAIGNS or (conf.campaigns and not (placed or faults)):
        raise ThemecastError(
            f"{source}: there are {len(placed):,} campaigns. Give between 1 and {MAX_CAMPAIGNS:,}."
        )
    names = _spellings(((place, campaign.name) for place, campaign in placed), faults)
    channels = _spellings((("settings: channels", name) for name in conf.channels), faults)
    for place, campaign in placed:
        _spellings(((f"{place}: offers", offer.name) for offer in campaign.offers), faults)
        faults += _add_former_names(place, campaign, names)
    campaigns = []
    for place, campaign in placed:
        # A campaign that a rule names may be one of those that could not be read.
        linked = _link(place, campaign, names if is_whole else None, channels, faults)
        campaigns.append(linked)
        if linked.budget is not None and not _spends(linked, conf):
            faults.append(
                f"{place}: campaign {linked.name!r} has a `budget`, so it needs a `cost` or a "
                "`reward`: its own, an offer's or a channel's."
            )
    campaigns.sort(key=lambda c: (c.priority is None, c.priority or 0))
    places = {campaign.name: place for place, campaign in placed if place != "settings"}
    return Catalogue(tuple(campaigns), places, faults)


def _read(source: CampaignFile, faults: list[str]) -> tuple[list[tuple[str, Campaign]], bool]:
    """Each campaign with its place, and whether every file could be read."""
    if source.table:
        raise ThemecastError("settings: campaigns come from a file, not a table. Give a `path`.")
    placed: list[tuple[str, Campaign]] = []
    is_whole = True
    for path in source.path:
        earlier = len(placed)
        try:
            if Path(path).suffix.lower() in (".yaml", ".yml"):
                placed += [(path, campaign) for campaign in _read_yaml(path, faults)]
            else:
                placed += read_sheet(source.model_copy(update={"path": (path,)}), faults)
        except ThemecastError as error:
            faults.append(str(error))
        is_whole &= len(placed) > earlier
    return placed, is_whole


def _read_yaml(path: str, faults: list[str]) -> Sequence[Campaign]:
    try:
        return load_yaml(_Listed, path).root
    except ThemecastError as error:
        content = _unwrapped(read_yaml(path))
        faults.append(str(error))
        given = content if isinstance(content, list) else []
        return salvage_campaigns(given, path, Path(path).parent, faults)


def _spellings(placed: Iterable[tuple[str, str]], faults: list[str]) -> dict[str, str]:
    """Names by their letters and digits, which is how lists and earlier days refer to them."""
    names: dict[str, str] = {}
    for place, name in placed:
        if not key(name):
            faults.append(f"{place}: the name {name!r} needs a letter or a digit.")
        elif key(name) in names:
            faults.append(
                f"{place}: the name {name!r} repeats {names[key(name)]!r}; case and punctuation "
                "do not count. Rename one."
            )
        names.setdefault(key(name), name)
    return names


def _add_former_names(place: str, campaign: Campaign, names: dict[str, str]) -> Iterator[str]:
    """Let its former names stand for the campaign. Yields the faults."""
    for old in campaign.formerly:
        if not key(old):
            yield f"{place}: the former name {old!r} needs a letter or a digit."
        elif (owner := names.setdefault(key(old), campaign.name)) != campaign.name:
            yield (
                f"{place}: campaign {campaign.name!r} was formerly {old!r}, but that name belongs "
                f"to {owner!r}. One campaign carries a name's past: remove it from the other."
            )


def _spends(campaign: Campaign, conf: Settings) -> bool:
    offers = any(offer.cost or offer.reward for offer in campaign.all_offers)
    return offers or any(conf.channels[name].cost for name in campaign.channels)


def _link(
    place: str,
    campaign: Campaign,
    names: dict[str, str] | None,
    channels: dict[str, str],
    faults: list[str],
) -> Campaign:
    def spelt(setting: str, given: Sequence[str], known: dict[str, str], fix: str) -> list[str]:
        faults.extend(
            f"{place}: campaign {campaign.name!r} has {name!r} in {setting}, which is "
            f"{fix}.{did_you_mean(name, known.values())}"
            for name in given
            if key(name) not in known
        )
        return [known[key(name)] for name in given if key(name) in known]

    not_a_channel = f"none of the settings' `channels` ({', '.join(channels.values())})"
    its_channels = spelt("channels", campaign.channels, channels, not_a_channel)
    update: dict[str, Any] = {"channels": tuple(its_channels or channels.values())}
    if names is not None and (campaign.not_within or campaign.never_with):
        others = {folded: name for folded, name in names.items() if name != campaign.name}
        not_a_campaign = "no other campaign. Keep an ended campaign listed while rules name it"
        apart = spelt("not_within", list(campaign.not_within), others, not_a_campaign)
        update["not_within"] = dict(zip(apart, campaign.not_within.values(), strict=False))
        update["never_with"] = tuple(
            spelt("never_with", campaign.never_with, others, not_a_campaign)
        )
    return campaign.model_copy(update=update)
