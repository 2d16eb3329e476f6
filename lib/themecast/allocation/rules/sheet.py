"""Reads campaigns from a spreadsheet: a row for each, and lists written within one cell."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from themecast.config.base import is_uri
from themecast.config.campaigns import Campaign, CampaignFile
from themecast.config.load import validate
from themecast.config.salvage import salvage_campaign
from themecast.errors import ThemecastError
from themecast.ingest.fields import Field
from themecast.ingest.small import Row, read_small_table

_FIELDS = (
    Field("name", required=True, spellings=("campaign", "campaign name")),
    Field("formerly", spellings=("former name", "former names", "old name")),
    Field("theme", spellings=("themes",)),
    Field("merchant", spellings=("merchants",)),
    Field("product"),
    Field("value", "number", spellings=("value per conversion",)),
    Field("cost", "number", spellings=("cost per message",)),
    Field("reward", "number", spellings=("reward per conversion",)),
    Field("offer"),
    Field("offers"),
    Field("fields"),
    Field("start", "date", spellings=("start date",)),
    Field("end", "date", spellings=("end date",)),
    Field("weekdays", spellings=("weekday", "days of the week")),
    Field("channels", spellings=("channel",)),
    Field("audience"),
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


def read_sheet(source: CampaignFile, faults: list[str]) -> Iterator[tuple[str, Campaign]]:
    """Each row's place and campaign; of a faulty row, the valid part. Faults go to `faults`."""
    folder = Path() if is_uri(source.path[0]) else Path(source.path[0]).parent
    earlier = len(faults)
    rows = read_small_table(
        source, _FIELDS, others="refuse", faults=faults, percent_as_text=("value", "reward")
    )
    readable = {row.place for row in rows}
    for row in _with_faulty(source, rows) if len(faults) > earlier else rows:
        earlier = len(faults)
        cells = {}
        for name, cell in row.values.items():
            try:
                cells[name] = _READERS[name](cell) if name in _READERS else cell
            except ValueError as error:
                faults.append(f"{row.place}: write {name} like {error}.")
        cells.pop("notes", None)
        try:
            campaign: Campaign | None = validate(Campaign, cells, source=row.place, folder=folder)
        except ThemecastError as error:
            faults.append(str(error))
        if len(faults) > earlier or row.place not in readable:
            campaign = salvage_campaign(cells, row.place, folder, faults, is_faulty=True)
        if campaign:
            yield row.place, campaign


def _with_faulty(source: CampaignFile, valid: list[Row]) -> list[Row]:
    """Adds the cells of text in the rows whose numbers or dates cannot be read."""
    texts = [field for field in _FIELDS if field.kind == "text"]
    rows = {row.place: row for row in valid}
    return [
        rows.get(row.place) or Row(row.place, row.values | {"value": 0})
        for row in read_small_table(source, texts, faults=[])
    ] or valid


def _names(cell: str) -> list[str]:
    return [part.strip() for part in re.split(r"[,;|\n]", cell) if part.strip()]


def _subjects(cell: str) -> list[str]:
    """A name may hold commas, so those are judged later, against the names that exist."""
    return [part.strip() for part in re.split(r"[;|\n]", cell) if part.strip()]


def _audience(cell: str) -> Any:
    """Words and paths as they are typed. A list that has settings is written as in YAML."""
    if not cell.startswith(("{", "[")):
        return cell
    try:
        return yaml.load(cell, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        raise ValueError("`vip.csv`, or `{path: vip.csv, other_columns: [name]}`") from None


def _not_within(cell: str) -> dict[str, str]:
    pairs = [re.fullmatch(r"(.+?)\s*[:=]\s*(\d+)(?: days?)?", part) for part in _names(cell)]
    if not all(pairs):
        raise ValueError("`flights: 14; cruises: 30`")
    return {pair[1]: pair[2] for pair in pairs if pair}


def _fields(cell: str) -> dict[str, str]:
    """A comma separates only where a name and a colon follow it, so text may hold commas."""
    name = r"\s*(\w[\w .-]*?)\s*(?:=|:(?!//))"
    parts = re.split(rf"[;\n]|,(?={name.replace('(', '(?:', 1)})", cell)
    pairs = [re.fullmatch(rf"{name}(.*)", part) for part in parts if part.strip()]
    fields = {pair[1]: pair[2].strip() for pair in pairs if pair}
    if len(fields) < len(pairs):
        raise ValueError("`template: T17; language: de`, each name once")
    return fields


def _offers(cell: str) -> list[dict[str, Any]]:
    example = "`plain; cashback (reward: 5.00, cost: 0.10, template: T17)`"
    offers: list[dict[str, Any]] = []
    for part in filter(str.strip, re.findall(r"(?:\([^()]*\)|[^,;|\n])+", cell)):
        found = re.fullmatch(r"(.*)\(([^()]*(?:[:=]|cost|reward)[^()]*)\)\s*", part, re.I | re.S)
        name = found[1] if found else part
        if re.search(r"(cost|reward)\s*[:=]", name, re.I) or name.count("(") != name.count(")"):
            raise ValueError(example)
        try:
            fields = _fields(found[2]) if found else {}
        except ValueError:
            raise ValueError(example) from None
        money = {n.lower(): fields.pop(n) for n in list(fields) if n.lower() in ("cost", "reward")}
        if not all(re.fullmatch(r"\d*\.?\d+|.*%.*", amount) for amount in money.values()):
            raise ValueError(f"{example}: amounts with a decimal point, and no currency")
        if any(
            get_close_matches(field.lower(), ("cost", "reward"), cutoff=0.75) for field in fields
        ):
            raise ValueError(f"{example}: `cost` and `reward` are spelt so")
        offers.append({"name": name, **money, "fields": fields})
    return offers


_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("formerly", "channels", "groups", "never_with"), _names),
    **dict.fromkeys(("theme", "merchant"), _subjects),
    "audience": _audience,
    "not_within": _not_within,
    "fields": _fields,
    "offers": _offers,
}
