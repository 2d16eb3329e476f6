"""The campaigns' audience lists: checked row by row, and read together however many there are."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING

import numpy as np

from themecast.config.audiences import AudienceSource
from themecast.config.campaigns import Campaign
from themecast.config.settings import Settings
from themecast.errors import ThemecastError
from themecast.ingest import unread
from themecast.ingest.audience import NAMED, AudienceReader
from themecast.ingest.files import find_exports
from themecast.ingest.profiling import ExportProfile, merged
from themecast.ingest.text import key
from themecast.steps.contacts.list_checks import Row, check_columns, profile_list
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from themecast.allocation.audiences.flags import Flags
    from themecast.allocation.audiences.predicates import Call

_Part = tuple[str, str]
"""A list's settings as JSON, and the `key` of the campaign that its rows name, or ""."""


def audience_file_faults(conf: Settings, campaigns: Sequence[Campaign]) -> list[str]:
    """Missing files and columns, without Spark."""
    faults = []
    for source, users in _users(campaigns).values():
        try:
            check_columns(AudienceReader(source, list(conf.channels)))
        except ThemecastError as error:
            faults.append(_fault(users, error))
    return faults


class AudienceLists:
    """The lists of some campaigns. One that cannot be read is in `faults`, and holds nobody."""

    def __init__(self, workspace: Workspace, campaigns: Sequence[Campaign]) -> None:
        self._workspace, self._campaigns = workspace, [c for c in campaigns if c.audience_lists]
        self._users = _users(campaigns)
        channels = list(workspace.conf.channels)
        self._readers = {n: AudienceReader(s, channels) for n, (s, _) in self._users.items()}
        self._profiled: dict[str, list[ExportProfile]] = {}
        self.faults: list[str] = []
        for alike in self._alike(self._users):
            try:
                self._profile(alike)
            except ThemecastError:
                self._profile_each(alike)

    def is_readable(self, campaign: Campaign) -> bool:
        return all(_settings(source) in self._profiled for source in campaign.audience_lists)

    @cached_property
    def flags(self) -> Flags:
        """The lists' flags come first; the caller may add others."""
        from themecast.allocation.audiences.flags import Flags

        flags = Flags()
        for campaign in self._campaigns:
            for part in self._parts(campaign):
                flags.number(part)
        return flags

    def test(self, campaign: Campaign) -> Call:
        """Whether a customer is on one of the campaign's lists."""
        from themecast.allocation.audiences.predicates import any_of

        return any_of([self.flags.is_set(part) for part in self._parts(campaign)])

    def members(self, customers: DataFrame) -> tuple[DataFrame, list[str], list[Row]] | None:
        """Rows of `customer_id` with the lists' flags; notes; and alerts, for `record_lists`."""
        from themecast.allocation.audiences.lists import count_matches, matched

        if (listed := self._listed(self._campaigns)) is None:
            return None
        rows = self._workspace.scratch(matched(listed, customers))
        matches = count_matches(rows)
        notes = [
            note
            for name, profiled in self._profiled.items()
            for note in unread.notes(self._readers[name].source, profiled)
            + self._readers[name].notes(profiled)
        ]
        alerts = (
            self._alert(campaign, name, matches)
            for campaign in self._campaigns
            for name in map(_settings, campaign.audience_lists)
            if name in self._profiled
        )
        return rows.where("customer_id IS NOT NULL"), notes, list(filter(None, alerts))

    def ids(self, campaigns: Sequence[Campaign]) -> DataFrame | None:
        """`customer_id` for each row of these campaigns' lists, as it is spelt there."""
        listed = self._listed(campaigns)
        return None if listed is None else listed.selectExpr("listed AS customer_id")

    def _alike(self, names: Iterable[str]) -> Iterable[list[str]]:
        """The lists, in groups that differ only in their place. One job reads a group."""
        groups = defaultdict(list)
        for name in names:
            groups[self._readers[name].source.model_dump_json(exclude={"path", "table"})].append(
                name
            )
        return groups.values()

    def _profile(self, names: Sequence[str]) -> None:
        exports = {name: find_exports(self._readers[name].source) for name in names}
        distinct = {export.name: export for own in exports.values() for export in own}
        reader = self._readers[names[0]]
        profiled = profile_list(self._workspace, reader, [*distinct.values()], reader.widened)
        by_name = {found.plan.export.name: found for found in profiled}
        lists = {name: [by_name[export.name] for export in own] for name, own in exports.items()}
        for name, own in lists.items():
            self._readers[name].check([found.plan for found in own])
            for found in own:
                self._readers[name].refuse_doubt(found)
        self._profiled |= lists

    def _profile_each(self, names: Sequence[str]) -> None:
        for name in names:
            try:
                self._profile([name])
            except ThemecastError as error:
                self.faults.append(_fault(self._users[name][1], error))

    def _parts(self, campaign: Campaign, only: str | None = None) -> list[_Part]:
        """The rows that name no campaign, and those that name this one by any of its names."""
        parts = []
        for name in [only] if only else map(_settings, campaign.audience_lists):
            named = self.rows.get(name, Counter())
            own = [each for each in ("", *map(key, campaign.all_names)) if named[each]]
            parts += [(name, each) for each in dict.fromkeys(own or [""])]
        return parts

    @cached_property
    def rows(self) -> dict[str, Counter[str]]:
        """The counts of each list's rows, by the campaign that they name."""
        return {name: merged(profiled, NAMED) for name, profiled in self._profiled.items()}

    def _listed(self, campaigns: Sequence[Campaign]) -> DataFrame | None:
        from themecast.allocation.audiences.lists import listed_ids

        wanted: dict[str, set[str]] = defaultdict(set)
        for name, named in (part for campaign in campaigns for part in self._parts(campaign)):
            if name in self._profiled:
                wanted[name].add(named)
        frames = []
        for names in self._alike(wanted):
            plans, flags = {}, defaultdict[str, dict[str, list[int]]](dict)
            for name in names:
                for found in self._profiled[name]:
                    plans[found.plan.export.name] = found.plan
                    for named in wanted[name]:
                        number = self.flags.number((name, named))
                        flags[found.plan.export.name].setdefault(named, []).append(number)
            reader = self._readers[names[0]]
            frames.append(
                listed_ids(
                    self._workspace.spark, reader, [*plans.values()], flags, self.flags.columns
                )
            )
        return reduce(lambda rows, more: rows.union(more), frames) if frames else None

    def _alert(self, campaign: Campaign, name: str, matches: np.ndarray) -> Row | None:
        reader, parts = self._readers[name], self._parts(campaign, name)
        rows, found = matches[:, [self.flags.number(part) for part in parts]].sum(axis=1)
        if not rows:
            whose = " whose `campaign` is this one" if self.rows[name] else ""
            alert = (
                f"its audience {reader.name} has no rows{whose}, so nobody gets it through that."
            )
        elif found < reader.source.min_matched * rows:
            alert = (
                f"only {found:,} of the {rows:,} ids in its audience {reader.name} match a "
                "customer. Check that it has the same ids as the transactions."
            )
        else:
            return None
        return {"list": "audience", "name": reader.name, "alert": f"{campaign.name}: {alert}"}


def _settings(source: AudienceSource) -> str:
    return source.model_dump_json()


def _users(campaigns: Sequence[Campaign]) -> dict[str, tuple[AudienceSource, list[str]]]:
    """Each distinct list with the names of its campaigns, by its settings."""
    users: dict[str, tuple[AudienceSource, list[str]]] = {}
    for campaign in campaigns:
        for source in campaign.audience_lists:
            users.setdefault(_settings(source), (source, []))[1].append(campaign.name)
    return users


def _fault(users: Sequence[str], error: ThemecastError) -> str:
    more = f" (and {len(users) - 1:,} more)" if len(users) > 1 else ""
    return f"Campaign {users[0]!r}{more}: its `audience` cannot be read. {error}"
