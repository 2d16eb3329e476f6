"""Works out who may get each campaign, by its `audience` and its `eligibility`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from themecast.allocation.rules.themes import ThemeFinder
from themecast.config.campaigns import Campaign
from themecast.config.names import regroup
from themecast.config.subjects import Subject
from themecast.errors import ThemecastError
from themecast.steps.contacts.outputs import AudienceLists, Row
from themecast.steps.decisions.decide_subjects import merchant_finder
from themecast.steps.features.outputs import transaction_versions
from themecast.steps.sources.outputs import allowed
from themecast.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_AT_MERCHANT = re.compile(r"(?:at|from|merchants?:?) (.+)", re.IGNORECASE)


@dataclass
class Audiences:
    """The rules of some campaigns on one day. A campaign with a fault is open to nobody."""

    workspace: Workspace
    as_of: date
    campaigns: Mapping[int, Campaign]
    """The targeted ones, spelt, by position."""
    lists: AudienceLists
    finder: ThemeFinder
    view_with: Callable[[Sequence[str]], DataFrame] | None
    """The day's `customer_view`, given its themes. Only conditions need it."""
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faulty: set[int] = field(default_factory=set)

    def check(self) -> None:
        """Fill in the faults and the warnings. It takes a job only where text is compared."""
        self.faults += self.lists.faults
        self.faulty |= {at for at, c in self.campaigns.items() if not self.lists.is_readable(c)}
        _ = self._named
        if conditions := self._conditions():
            from themecast.allocation.audiences.conditions import invalid

            for condition, cause in invalid(self._view, set(conditions.values())).items():
                self._refuse(
                    condition, f", `{condition}`, is not a SQL condition that can run. {cause}"
                )
            self._check_texts()

    def blame(self) -> None:
        """After a failed job: add a fault for each condition that fails on some customer."""
        from themecast.allocation.audiences.conditions import failing
        from themecast.allocation.audiences.matching import with_idle

        distinct = {with_idle(c, self._idle): c for c in self._conditions().values()}
        for sql, cause in failing(self._view, list(distinct)).items() if distinct else ():
            self._refuse(distinct[sql], f" fails for some customers {cause}")

    def open_pairs(self, customers: DataFrame) -> OpenPairs:
        """For customers given by `customer_id`, once each."""
        from pyspark.sql import functions as F

        from themecast.allocation.audiences.flags import merged
        from themecast.allocation.audiences.matching import HAS_FEATURES, open_campaigns
        from themecast.allocation.audiences.predicates import all_of
        from themecast.allocation.audiences.purchases import purchase_flags, rule_test

        flags, conditions = self.lists.flags, self._conditions()
        tests = {
            at: all_of(
                ([self.lists.test(c)] if c.audience_lists else [])
                + [rule_test(rule, c.about, self._named, flags) for rule in c.audience_rules]
            )
            for at, c in self.campaigns.items()
            if c.audience and at not in self.faulty
        }
        rows, notes, alerts = customers.select("customer_id"), list[str](), list[Row]()
        if tests:
            pairs = []
            if listed := self.lists.members(rows):
                members, notes, alerts = listed
                pairs.append(members)
            if any(self.campaigns[at].audience_rules for at in tests):
                pairs += purchase_flags(self._purchases(), flags)
            rows = rows.join(merged(pairs), "customer_id", "left")
        if conditions and tests:
            rows = rows.join(
                self._view.withColumn(HAS_FEATURES, F.lit(True)), "customer_id", "left"
            )
        elif conditions:
            rows = self._view

        def on(day: date) -> DataFrame:
            return open_campaigns(
                rows.withColumn("as_of", F.lit(day)), conditions, tests, self._idle
            )

        return OpenPairs(on, notes, alerts)

    def _conditions(self) -> dict[int, str]:
        sound = ((at, c) for at, c in self.campaigns.items() if at not in self.faulty)
        return {at: campaign.eligibility for at, campaign in sound if campaign.eligibility}

    @cached_property
    def _idle(self) -> dict[str, float | None]:
        declared = self.workspace.conf.features.definitions()
        return {d.name: 0.0 if d.is_zero_when_idle else None for d in declared if d.per == "theme"}

    @cached_property
    def _view(self) -> DataFrame:
        from pyspark.sql import functions as F

        from themecast.allocation.audiences.text_values import parse

        parsed = filter(None, map(parse, set(self._conditions().values())))
        themes = sorted({theme for condition in parsed for theme in condition.unbracketed})
        assert self.view_with
        return self.view_with(themes).withColumn("as_of", F.lit(self.as_of))

    def _refuse(self, condition: str, words: str) -> None:
        for at, campaign in self.campaigns.items():
            if campaign.eligibility == condition:
                self.faults.append(f"Campaign {campaign.name!r}: its eligibility{words}")
                self.faulty.add(at)

    def _check_texts(self) -> None:
        from themecast.allocation.audiences.conditions import real_values
        from themecast.allocation.audiences.text_values import THEMES, judge, parse

        conditions = self._conditions()
        parsed = {c: found for c in dict.fromkeys(conditions.values()) if (found := parse(c))}
        columns = {name.lower() for name, kind in self._view.dtypes if kind == "string"}
        texts = defaultdict(set)
        for comparison in (each for found in parsed.values() for each in found.comparisons):
            if comparison.column in columns - {"customer_id"}:
                texts[comparison.column].add(comparison.text)
        values = real_values(self._view, texts) if texts else {}
        values[THEMES] = set(self.finder.known or ())
        for condition, found in parsed.items():
            for comparison in (c for c in found.comparisons if c.column in values):
                beside = [c.text for c in found.comparisons if c.column == comparison.column]
                if not (verdict := judge(comparison, values[comparison.column], beside)):
                    continue
                if verdict.is_mistake:
                    self._refuse(condition, f" {verdict.words}")
                else:
                    self.warnings += [
                        f"Campaign {self.campaigns[at].name!r}: its eligibility {verdict.words}"
                        for at in conditions
                        if conditions[at] == condition
                    ]

    @cached_property
    def _named(self) -> dict[str, Subject]:
        """What each name in a rule means: themes if they exist, and otherwise merchants."""
        named, others = {}, list[tuple[int, str, str]]()
        for at, what in self._names():
            themes = regroup([what], self.finder.exists)
            if all(self.finder.exists(name) or self.finder.forbidden(name) for name in themes):
                with self._catching(at):
                    found = [self.finder.find(name, self.campaigns[at]) for name in themes]
                    named[what] = Subject.of({"theme": found})
            else:
                others.append(
                    (at, what, shop[1] if (shop := _AT_MERCHANT.fullmatch(what)) else what)
                )
        merchants = merchant_finder(self.workspace, {name for *_, name in others}, self.as_of)
        for at, what, name in others:
            campaign = self.campaigns[at]
            with self._catching(at):
                shops = regroup([name], lambda each: merchants.match(each) is not None)
                if what == name and not any(map(merchants.match, shops)):
                    for theme in regroup([what], self.finder.exists):
                        self.finder.find(theme, campaign)  # its hint is the likelier one
                found = merchants.spell([name], f"Campaign {campaign.name!r}")
                named[what] = Subject.of({"merchant": found})
        return named

    @contextmanager
    def _catching(self, at: int) -> Iterator[None]:
        try:
            yield
        except ThemecastError as error:
            who = f"Campaign {self.campaigns[at].name!r}"
            self.faults.append(
                str(error).replace(f"{who} names", f"{who}: its `audience` names", 1)
            )
            self.faulty.add(at)

    def _names(self) -> Iterator[tuple[int, str]]:
        for at, campaign in self.campaigns.items():
            tests = (test for rule in campaign.audience_rules for test in rule.tests)
            yield from ((at, what) for what in dict.fromkeys(t.what for t in tests if t.what))

    def _purchases(self) -> DataFrame:
        """Those that the features count too, as they were known when the day began."""
        from pyspark.sql import functions as F

        start, superseded = self.workspace.start_of(self.as_of), F.col("superseded_at")
        is_known = (F.col("known_at") < start) & (superseded.isNull() | (superseded >= start))
        is_purchase = allowed(self.workspace.conf) & (F.col("amount") > 0)
        age = F.datediff(F.lit(self.as_of), "timestamp")
        purchases = transaction_versions(self.workspace).where(is_known & is_purchase)
        return purchases.select("customer_id", "theme", "merchant", age.alias("age"))


class OpenPairs(NamedTuple):
    on: Callable[[date], DataFrame]
    """`customer_id` and `meets`, given the day that `as_of` stands for in `eligibility`."""
    notes: list[str]
    alerts: list[Row]
    """For `record_lists`."""
