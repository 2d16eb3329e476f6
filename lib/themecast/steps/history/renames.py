"""Follows campaigns through changes of name, whether or not the settings declare them."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache
from typing import Any, NamedTuple

from themecast.config.base import listed
from themecast.config.campaigns import Campaign
from themecast.ingest.text import key
from themecast.tables.decisions import CAMPAIGNS
from themecast.workspace import Workspace

Rules = Mapping[str, Any]

_IDENTIFYING = ("theme", "merchant", "product", "offer")
_REMEMBERED_DAYS = 31


class Named(NamedTuple):
    campaigns: tuple[Campaign, ...]
    notes: list[str]


def with_former_names(workspace: Workspace, as_of: date, campaigns: Sequence[Campaign]) -> Named:
    """The campaigns with every name that they have had under `formerly`.

    Those are the declared ones, those that earlier nights stored, and likely renames: a new
    campaign for the same thing as one that left the list before its end.
    """
    days: dict[str, set[date]] = defaultdict(set)
    for row in workspace.collect(CAMPAIGNS, ["as_of", "campaign"]).to_pylist():
        days[key(row["campaign"])].add(row["as_of"])

    @cache
    def listed_on(day: date) -> dict[str, Rules]:
        rows = workspace.collect(CAMPAIGNS, ["campaign", "rules"], as_of=day).to_pylist()
        return {key(row["campaign"]): json.loads(row["rules"]) for row in rows}

    def last_rules(name: str) -> Rules:
        return listed_on(max(days[name]))[name]

    owners = {key(name): c.name for c in campaigns for name in c.all_names}

    def complete(campaign: Campaign, more: Sequence[str] = ()) -> Campaign:
        names = [*campaign.formerly, *more, campaign.name]
        stored = [key(name) for name in names if days.get(key(name))]
        if stored:  # first, so that the name which keys the holdout and the ids stays
            latest = last_rules(max(stored, key=lambda name: max(days[name])))
            names = [*latest.get("formerly", ()), latest["name"], *names]
        own = [name for name in names if owners.get(key(name), campaign.name) == campaign.name]
        kept = {key(name): name for name in reversed(own)}
        ordered = [kept[name] for name in dict.fromkeys(map(key, names)) if name in kept]
        if key(ordered[-1]) == key(campaign.name):
            ordered.pop()
        return campaign.model_copy(update={"formerly": tuple(ordered)})

    named, notes = [complete(campaign) for campaign in campaigns], []
    claimed = {key(name) for campaign in named for name in campaign.all_names}
    gone = sorted(days.keys() - claimed, key=lambda name: (max(days[name]), name), reverse=True)
    latest = max((day for listed_days in days.values() for day in listed_days), default=date.min)
    new = [at for at, c in enumerate(named) if latest not in _days_of(c, days)]
    for name in gone if new else ():
        rules = last_rules(name)
        end = rules.get("end") and date.fromisoformat(rules["end"])
        last_run = end or max(days[name])
        if name in claimed or (as_of - last_run).days > _days_remembered(workspace, rules):
            continue
        heirs = [at for at in new if not _days_of(named[at], days) & days[name]]
        likeness = {at: _likeness(rules, named[at]) for at in heirs}
        if not (heirs := [at for at in heirs if likeness[at]]):
            continue
        at = max(heirs, key=lambda at: (named[at].formerly == (), likeness[at]))
        if end and end < as_of:
            notes.append(
                f"{named[at].name} starts afresh, as {rules['name']} has ended. If it is that "
                f"campaign under a new name, give it `formerly: {rules['name']}`."
            )
            continue
        named[at] = complete(named[at], [rules["name"]])
        claimed |= set(map(key, named[at].all_names))
        notes.append(
            f"ALERT: {named[at].name} is taken for {rules['name']} under a new name, so its "
            f"cool-downs, spend and holdout carry over. If it is a new campaign, keep "
            f"{rules['name']} in the list with an `end` in the past."
        )
    return Named(tuple(named), notes)


def _days_of(campaign: Campaign, days: Mapping[str, set[date]]) -> set[date]:
    return {day for name in campaign.all_names for day in days.get(key(name), ())}


def _days_remembered(workspace: Workspace, rules: Rules) -> int:
    """For how long after its end, or with none its last night, a campaign may return renamed."""
    return max(rules.get("cooldown_days") or 0, workspace.conf.caps.cooldown_days, _REMEMBERED_DAYS)


def _likeness(rules: Rules, campaign: Campaign) -> int:
    """0 unless both are for the same thing; else the more settings they share, the higher."""
    now = json.loads(campaign.model_dump_json())

    def subjects(settings: Rules) -> set[tuple[str, str]]:
        given = (name for name in _IDENTIFYING if settings.get(name))
        return {(name, key(value)) for name in given for value in listed(settings[name])}

    were, are = subjects(rules), subjects(now)
    is_same = bool(were & are) or not (were or are)
    return is_same * (1 + sum(now.get(name) == value for name, value in rules.items()))
